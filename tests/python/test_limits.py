"""Limits on open files and on memory."""

import subprocess
import sys

import numpy as np
import pytest
from support import numbered

import recshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


def run(script, *arguments):
    prelude = "import os, recshard, resource, sys\nif True:"
    done = subprocess.run([sys.executable, "-c", prelude + script, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


@pytest.mark.parametrize("mmap", ["", "yes"])
def test_all_datasets_share_one_budget_of_files(out, mmap):
    recshard.convert(numbered(100), out, shards=100, sync=False)
    script = """
        list(recshard.open(sys.argv[1]))
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        options = dict(mmap=bool(sys.argv[2]), threads=2)
        datasets = [recshard.open(sys.argv[1], **options) for _ in range(20)]
        print(sum(len(list(dataset)) for dataset in 2 * datasets))
        print(len(os.listdir("/proc/self/fd")))
        del datasets
        print(len(os.listdir("/proc/self/fd")))"""
    records, while_open, afterwards = map(int, run(script, out, mmap))
    assert records == 4000 and 8 < while_open - afterwards < 20


CAP = """
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[2]) << 20),) * 2)"""


@pytest.mark.parametrize("spare", [40, 100, 170])
def test_a_huge_field_under_a_memory_cap_is_read_or_refused(out, spare):
    size = 64 << 20
    recshard.convert([{"x": np.zeros(size, "u1")}, {"x": "a" * size}, {"x": bytes(size)}], out)
    script = f"""
        import numpy
        dataset = recshard.open(sys.argv[1], threads=1){CAP}
        reads = [lambda n=n: dataset[n]["x"] for n in range(3)]
        reads += [lambda: dataset.take([1])[0]["x"], lambda: next(iter(dataset))["x"]]
        reads += [lambda: next(dataset.batches(1))[0]["x"]]
        reads += [lambda: next(dataset.batches(1, "x"))[0]]
        for read in reads:
            try:
                print(len(read()))
            except (MemoryError, recshard.RecordError):
                print("refused")"""
    outcomes = run(script, out, str(spare))
    assert len(outcomes) == 7 and set(outcomes) <= {"refused", str(size)}
    assert spare > 64 or set(outcomes) == {"refused"}


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("solid", ["", "yes"])
def test_a_huge_field_under_a_memory_cap_is_written_or_refused(tmp_path, compression, solid):
    script = f"""
        import numpy
        record = {{"x": os.urandom(32 << 20)}}
        {CAP}
        try:
            options = dict(compression=sys.argv[3], solid=bool(sys.argv[4]), sync=False, threads=1)
            with recshard.Writer(sys.argv[1], **options) as writer:
                writer.write(record)
            print("written")
        except (MemoryError, recshard.RecordError):
            print("refused")"""
    spares = [16, 48, 80, 112, 144, 400]
    outcomes = [run(script, tmp_path / str(n), str(n), compression, solid)[0] for n in spares]
    assert (outcomes[0], outcomes[-1]) == ("refused", "written")


@pytest.mark.parametrize("to", ["jsonl", "tar", "tfrecord"])
def test_cat_of_a_huge_field_under_a_memory_cap_works_or_fails_cleanly(out, to):
    recshard.convert([{"x": bytes(48 << 20)}], out)
    script = f"""
        {CAP}
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = recshard._native.run_command(["recshard", "cat", sys.argv[1], "--to", "{to}"])
        assert status == {3 if to == "tfrecord" else 0}, status"""
    assert run(script, out, "80") == []


@pytest.mark.parametrize(
    ("size", "chunk_size", "order"),
    [
        (1 << 20, 1 << 20, "lanes=64, window=4"),
        (1 << 20, 1 << 20, "lanes=64, window=4, by_length='clip', group=8"),
        (1 << 18, 1 << 25, "lanes=2, window=8"),
        (1 << 18, 1 << 25, "window=16"),
    ],
)
def test_windows_are_bounded_in_bytes(out, size, chunk_size, order):
    count = (320 << 20) // size
    clips = ({"clip": bytes(size)} for _ in range(count))
    recshard.convert(clips, out, chunk_size=chunk_size, compression="zstd", sync=False)
    script = f"""
        import numpy
        dataset = recshard.open(sys.argv[1], threads=1){CAP}
        print(sum(1 for _ in dataset.epoch({order})))"""
    assert run(script, out, "250") == [str(count)]


def test_a_huge_batch_or_pack_is_refused_or_fails_cleanly(out):
    recshard.convert([{"t": np.ones(5, "u1"), "n": n} for n in range(10)], out)
    script = f"""
        import itertools, numpy
        dataset = recshard.open(sys.argv[1], threads=1)
        endless = recshard.mix([dataset], length=10**12){CAP}
        reads = [
            lambda: dataset.pack("t", 10**9),
            lambda: next(dataset.batches(sys.maxsize, "n")),
            lambda: dataset.pack("t", 10**10),
            lambda: endless.epoch().batches(10**10),
            lambda: dataset.take(range(10**10)),
            lambda: next(endless.epoch().batches(10**8, "n")),
            lambda: next(endless.epoch().batches(10**6, ["n"] * 100)),
            lambda: dataset.take(itertools.repeat(0)),
            lambda: dataset.take(numpy.zeros(2 * 10**6, int)),
            lambda: dataset.take([0] * 200_000),
        ]
        for read in reads:
            try:
                print(len(read()))
            except recshard.ArgumentError:
                print("refused")
            except (MemoryError, recshard.RecordError):
                print("failed")"""
    assert run(script, out, "40") == ["0", "10"] + ["refused"] * 3 + ["failed"] * 5
