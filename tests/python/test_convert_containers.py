"""Arrow files and streams, bzip2, xz, ZIP and tars, as other libraries write them."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest

import recshard

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [{"n": i, "word": f"w{i % 3}"} for i in range(6)]
LINES = [json.dumps(row).encode() + b"\n" for row in ROWS]


@pytest.fixture
def convert(tmp_path):
    def run(*contents, name="in", **options):
        paths = [tmp_path / f"{i}-{name}" for i in range(len(contents))]
        for path, data in zip(paths, contents, strict=True):
            path.write_bytes(data)
        out = recshard.convert_files(paths, tmp_path / "out", overwrite=True, **options)
        return [json.loads(row) if out.encoding == "json" else row for row in out]

    return run


def ipc(new, compression=None):
    table = pa.Table.from_pylist(ROWS)
    table = table.set_column(1, "word", table["word"].dictionary_encode())
    out = io.BytesIO()
    with new(out, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=4)
    return out.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(names, pax=None, data=b"x"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size, member.pax_headers = len(data), pax or {}
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_arrow_gives_its_rows(convert, new, compression):
    data = ipc(new, compression)
    assert convert(data, gzip.compress(data)) == ROWS * 2
    assert convert(data, fields=["word"]) == [{"word": row["word"]} for row in ROWS]


def test_joined_arrow_streams_are_read_and_joined_files_refused(convert):
    assert convert(ipc(pa.ipc.new_stream) * 2) == ROWS * 2
    with pytest.raises(recshard.RecordError, match="files are joined"):
        convert(ipc(pa.ipc.new_file) * 2)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_cut_arrow_data_is_refused(convert, new):
    data = ipc(new)
    for end in range(8, len(data), 8):
        with pytest.raises(recshard.RecordError, match="cut short"):
            convert(data[:end], format="arrow")


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_every_stream_is_read_and_a_cut_one_refused(convert, compress):
    first = compress(b"".join(LINES[:2]))
    data = first + compress(b"") + compress(b"".join(LINES[2:]))
    assert convert(data) == ROWS
    for end in [*range(10, len(first)), *range(len(first) + 1, len(first) + 14), len(data) - 1]:
        with pytest.raises(recshard.RecordError, match=r"stream is (cut short|damaged)"):
            convert(data[:end])
    with pytest.raises(recshard.RecordError, match=r"stream is (cut short|damaged)"):
        convert(data + LINES[0])


def test_text_may_start_as_bzip2_does(convert):
    assert convert(b"BZh9 is a word\n", name="a.txt") == [b"BZh9 is a word"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_gives_every_member_or_names_it(convert, method):
    members = {"a/1.jsonl": b"".join(LINES[:2]), "a/2.jsonl.gz": gzip.compress(b"".join(LINES[2:]))}
    others = {"README.txt": b"Hello", "__MACOSX/a/._1.jsonl": b"\0", "logo.png": b"\x89PNG"}
    with pytest.warns(UserWarning, match=r"1 other file \(logo\.png\)"):
        assert convert(zipped(members | others, method)) == ROWS
    assert convert(zipped(members, method), include="*.gz") == ROWS[2:]


def test_zipped_tables_share_their_types(convert):
    whole, half = b"x,y\n1,a\n", b"x,y\n0.5,b\n"
    for archives in (
        [zipped({"a.csv": whole, "b.csv": half})],
        [zipped({"a.csv": whole}), zipped({"b.csv": half})],
    ):
        assert [repr(row["x"]) for row in convert(*archives)] == ["1.0", "0.5"]


def test_a_bad_zip_is_refused(convert):
    data = zipped({"a.jsonl": LINES[0], "b.jsonl": LINES[1]}, zipfile.ZIP_STORED)
    for bad, problem in [
        (data[:-1], "cut short"),
        (data[:60], "cut short"),
        (data * 2, "joined"),
        (data.replace(b"w1", b"w2"), "checksum"),
        (data.replace(b"b.jsonl", b"a.jsonl"), "share a name"),
        (zipped({"[Content_Types].xml": b"", "a.xml": b""}), "workbook"),
        (zipped({"a.jsonl": LINES[0]}, zipfile.ZIP_LZMA), "unpack the archive"),
    ]:
        with pytest.raises(recshard.RecordError, match=problem):
            convert(bad)


def test_an_npz_is_not_taken_for_an_archive_of_inputs(convert):
    out = io.BytesIO()
    np.savez_compressed(out, x=np.arange(2), y=np.arange(2) * 2)
    assert convert(out.getvalue()) == [{"x": 0, "y": 0}, {"x": 1, "y": 2}]


def test_members_of_a_tar_that_lie_apart_are_reported(convert):
    with pytest.warns(UserWarning, match='"a" are not adjacent'):
        assert len(convert(tarred(["a.cls", "b.cls", "a.png", "b.png"]))) == 4
    assert len(convert(tarred(["a.cls", "a.png", "b.cls", "b.png"]) * 2)) == 4


def test_apple_double_files_are_left_out(convert):
    fork = b"\0\5\x16\7\0\2\0\0"
    with pytest.warns(UserWarning, match="2 AppleDouble files"):
        rows = convert(tarred(["d/._a.cls", "d/a.cls", "d/._a.png", "d/a.png"], data=fork))
    assert rows == [{"__key__": "d/a", "cls": fork, "png": fork}]
    assert convert(tarred(["d/._a"], data=b"not a fork")) == [
        {"__key__": "d/", "_a": b"not a fork"}
    ]


def test_a_sparse_member_of_a_pax_tar_is_refused(convert):
    with pytest.raises(recshard.RecordError, match="sparse"):
        convert(tarred(["a.bin"], {"GNU.sparse.size": "9", "GNU.sparse.map": "8,1"}))
