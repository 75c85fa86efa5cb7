"""A shard that is cut or copied over while it is open. Each test runs in a process of its own,
since a failure would be a SIGBUS."""

import random
import signal
import subprocess
import sys

import pytest
from support import need

import recshard

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="no open file can be cut there")

PRELUDE = """
import faulthandler, mmap, os, pathlib, resource, signal, sys, warnings
import pytest, recshard

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
warnings.simplefilter("ignore")
path = pathlib.Path(sys.argv[1])
shard = sorted(path.glob("*.recs"))[1]
whole, rows = shard.read_bytes(), list(recshard.open(path, mmap=False))
numbers = list(range(len(rows)))
READS = [
    list,
    lambda data: [data[n] for n in numbers],
    lambda data: data.take(numbers[::-1])[::-1],
    lambda data: [r for _, r in sorted(zip(data.epoch().indices(), data.epoch()))],
    lambda data: [r for _, r in sorted(zip(data.epoch(lanes=2).indices(), data.epoch(lanes=2)))],
    lambda data: [r for batch in data.batches(7) for r in batch],
    lambda data: list(recshard.concat([data]).select(numbers)),
]
if isinstance(rows[0], dict):
    READS.append(lambda data: [{"x": x} for x in data.column("x")])


def opened(**options):
    data = recshard.open(path, **{"mmap": True, "threads": 2} | options)
    assert list(data) == rows
    return data


def bus_error_elsewhere():
    other = path.parent / "other"
    other.write_bytes(bytes(mmap.PAGESIZE))
    with other.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
    memory[0]


if __name__ == "__main__":
"""

LAYOUTS = {
    "small": (100, {"compression": "none"}),
    "large": (20_000, {"compression": "none"}),
    "compressed": (500, {}),
    "solid": (500, {"solid": True}),
}


def write(path, layout="small", seed=0, **options):
    size, own = LAYOUTS[layout]
    rng, count = random.Random(seed), 24 if layout == "large" else 600
    records = (rng.randbytes(size // 2).hex().encode() for _ in range(count))
    records = records if "compression" in own else ({"x": record} for record in records)
    recshard.convert(records, path, shards=4, chunk_size=40 * size, sync=False, **own | options)


def run(path, script, *arguments, status=0):
    file = path.parent / "script.py"
    file.write_text(PRELUDE + script)
    done = subprocess.run(
        [sys.executable, file, path, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_read_reports_a_cut_and_works_once_the_file_is_back(out, layout):
    write(out, layout)
    script = """
    for read in READS:
        for size, options in [(0, {}), (5000, {"skip_damaged": True}), (0, {"mmap": False})]:
            data = opened(**options)
            # As PyTorch does, this displaces our handler without passing signals on.
            signal.signal(signal.SIGBUS, signal.SIG_DFL)
            os.truncate(shard, size)
            with pytest.raises(recshard.ChangedError, match="was cut") as raised:
                read(data)
            assert raised.value.file == str(shard)
            shard.write_bytes(whole)
            assert read(data) == rows"""
    run(out, script)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_read_heals_a_cut_from_parity(out, layout):
    write(out, layout, parity="50%")
    script = """
    for read in READS:
        data = opened()
        for file, size in [(shard, 0), (sorted(path.glob("*.recs"))[2], 5000)]:
            before = file.read_bytes()
            os.truncate(file, size)
            assert read(data) == rows
            file.write_bytes(before)"""
    run(out, script)


@pytest.mark.parametrize("other", ["small", "large", "solid"])
def test_another_shard_in_its_place_is_never_read_or_skipped(out, tmp_path, other):
    write(out, parity="50%")
    write(tmp_path / "new", other, seed=1)
    script = """
    for read in READS:
        data = opened(skip_damaged=True)
        shard.write_bytes(pathlib.Path(sys.argv[2], shard.name).read_bytes())
        with pytest.raises(recshard.ChangedError, match=shard.name):
            read(data)
        shard.write_bytes(whole)"""
    run(out, script, tmp_path / "new")


def test_reads_during_copies_give_the_right_records_or_an_error(out):
    write(out, "compressed")
    script = """
    import threading
    done = threading.Event()
    def copy():
        while not done.wait(0.001):
            shard.write_bytes(whole)
    threading.Thread(target=copy, daemon=True).start()
    for read in READS * 20:
        try:
            assert read(recshard.open(path, mmap=True, threads=2)) == rows
        except (recshard.ChangedError, recshard.CorruptError) as error:
            assert error.file == str(shard)
    done.set()"""
    run(out, script)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loaders_workers_report_a_cut(out, start):
    need("torch")
    write(out)
    script = """
    import torch
    loader = torch.utils.data.DataLoader(
        opened(), None, num_workers=1, persistent_workers=True, multiprocessing_context=sys.argv[2]
    )
    assert list(loader) == rows
    os.truncate(shard, 0)
    with pytest.raises(recshard.ChangedError, match=shard.name):
        list(loader)
    shard.write_bytes(whole)
    assert list(loader) == rows"""
    run(out, script, start)


@pytest.mark.parametrize("fault", ["bus_error_elsewhere()", "os.kill(os.getpid(), signal.SIGBUS)"])
@pytest.mark.parametrize(
    ("steps", "is_dumped"),
    [
        ("data = opened()", False),
        ("faulthandler.enable(); data = opened()", True),
        ("data = opened(); faulthandler.enable(); list(data)", True),
        ("data = opened(); faulthandler.enable(); list(data); faulthandler.disable()", False),
    ],
)
def test_another_bus_error_reaches_the_handler_from_before(out, fault, steps, is_dumped):
    write(out)
    script = f"""
    {steps}
    os.truncate(shard, 0)
    pytest.raises(recshard.ChangedError, list, data)
    print("survived", flush=True)
    {fault}"""
    done = run(out, script, status=-signal.SIGBUS)
    assert (done.stdout, done.stderr.count("Fatal Python error")) == ("survived\n", is_dumped)
