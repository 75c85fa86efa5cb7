"""Inputs whose few bytes stand for a huge row are converted or refused, and never abort."""

import io
import struct
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tfrecord.writer import TFRecordWriter

import recshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

CAPPED = """
import os, recshard, resource, sys
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[1]) << 20),) * 2)
sys.exit(recshard._native.run_command(["recshard", "convert", "--threads", "1", *sys.argv[2:]]))
"""


def convert_capped(spare, path, *flags):
    """The exit status and the messages, with this many MiB to spare."""
    arguments = [str(spare), path, "-o", path.with_name("out"), "--overwrite", *flags]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True
    )
    return done.returncode, done.stderr


def lists(*lengths):
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), np.zeros(sum(lengths), "i8"))


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (lambda: lists(8_000_000), {}),
        (lambda: lists(*[1] * 5000, 8_000_000, 1), {"data_page_version": "2.0"}),
        (lambda: pa.array([[bytes(1 << 20)] * 100]), DELTA),
        (lambda: pa.array([[None] * 100], pa.list_(pa.binary(1 << 20))), {}),
    ],
)
def test_a_parquet_row_that_does_not_fit_is_an_error(tmp_path, column, options):
    pq.write_table(pa.table({"x": column()}), tmp_path / "in.parquet", **options)
    status, message = convert_capped(64, tmp_path / "in.parquet")
    assert status == 3 and "in.parquet: row group 0: not enough memory" in message


def test_a_parquet_page_of_many_short_lists_needs_only_the_memory_of_a_batch(tmp_path):
    pq.write_table(pa.table({"x": lists(*[1000] * 8000)}), tmp_path / "in.parquet")
    assert convert_capped(64, tmp_path / "in.parquet", "--arrays")[0] == 0


def test_parquet_text_with_shared_prefixes_is_read(tmp_path, out):
    words = [None, *(f"{'word' * 50}{number}" for number in range(5000))]
    pq.write_table(pa.table({"x": words}), tmp_path / "in.parquet", **DELTA)
    assert [row["x"] for row in recshard.convert_files(tmp_path / "in.parquet", out)] == words


def test_a_parquet_row_over_the_limit_is_refused_before_it_is_decoded(tmp_path):
    # Nulls take no room, so the length of their type can be raised in the footer, to 2^24.
    column, file = pa.array([[], [None] * 65], pa.list_(pa.binary(1 << 20))), io.BytesIO()
    pq.write_table(pa.table({"x": column}), file, store_schema=False)
    patched = file.getvalue().replace(b"\x15\x80\x80\x80\x01", b"\x15\x80\x80\x80\x10")
    (tmp_path / "in.parquet").write_bytes(patched)
    status, message = convert_capped(64, tmp_path / "in.parquet")
    assert status == 1 and 'column "x" of row 1 is over the limit of 1 GiB' in message


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(("length", "limit"), [(100_000, "64 KiB"), (50 << 20, "16 MiB")])
def test_a_long_name_in_a_tar_is_refused(tmp_path, format, length, limit):
    with tarfile.open(tmp_path / "in.tar", "w", format=format) as archive:
        for name in ("a.txt", "b" * length + ".txt"):
            archive.addfile(tarfile.TarInfo(name))
    status, message = convert_capped(64, tmp_path / "in.tar")
    assert status == 1 and "in.tar: offset" in message and limit in message and len(message) < 500


def test_what_a_tar_skips_does_not_count_as_headers(tmp_path, out):
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        unmatched = tarfile.TarInfo("no-extension")
        unmatched.size = 17 << 20
        archive.addfile(unmatched, io.BytesIO(b"x" * unmatched.size))
        archive.addfile(tarfile.TarInfo("a.txt"))
        archive.addfile(tarfile.TarInfo("b.txt"))
    whole = (tmp_path / "in.tar").read_bytes()
    (tmp_path / "in.tar").write_bytes(whole + bytes(17 << 20) + whole)
    with pytest.warns(UserWarning):
        assert len(recshard.convert_files(tmp_path / "in.tar", out)) == 4


def test_a_huge_number_in_a_table_is_not_copied(tmp_path):
    (tmp_path / "in.csv").write_text(f"x;y\n1;2,5\n1;1{'.000' * (2 << 20)},5\n")
    for spare in (44, 52):
        status, message = convert_capped(spare, tmp_path / "in.csv", "--thousands", ".")
        assert status in (0, 3), message


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_number_over_the_limit_is_text(tmp_path):
    for length, kind in [(4096, float), (4097, str)]:
        (tmp_path / "in.csv").write_text(f"x,y\n1,{'0.5'.ljust(length, '0')}\n")
        table = recshard.convert_files(tmp_path / "in.csv", tmp_path / str(length))
        assert type(table[0]["y"]) is kind


def test_an_example_with_millions_of_features_is_refused(tmp_path):
    def delimited(payload):
        size, prefix = len(payload), b"\n"
        while size > 127:
            size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
        return prefix + bytes([size]) + payload

    record = delimited(b"".join(b"\n\x09\n\x07%07d" % number for number in range(1_100_000)))
    length, crc = struct.pack("<Q", len(record)), TFRecordWriter.masked_crc
    (tmp_path / "in.tfrecord").write_bytes(length + crc(length) + record + crc(record))
    status, message = convert_capped(256, tmp_path / "in.tfrecord", "--parse-example")
    assert status == 1 and "record 0 is a tf.Example with more than the 1048576" in message
    status, message = convert_capped(48, tmp_path / "in.tfrecord", "--parse-example")
    assert status == 3 and "not enough memory" in message
