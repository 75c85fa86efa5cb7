"""The worker processes of `map`, and what signals and kills leave of a run."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import need

import recshard

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, or forks")


@pytest.fixture
def source(tmp_path):
    rows = ({"id": n, "text": f"a b c {n} d e"} for n in range(300))
    return recshard.convert(rows, tmp_path / "source", shards=2)


def files(folder):
    found = sorted(folder.rglob("*"))
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in found}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_any_number_of_workers_gives_the_same_files(source, tmp_path, capfd):
    factor = 3

    def fn(record):
        if record["id"] == 7:
            print("printed in a worker")
        return {"n": factor * record["id"], "words": list(set(record["text"].split()))}

    for workers in 1, 3:
        mapped = source.map(fn, tmp_path / f"{workers}", workers=workers)
        assert mapped.column("n").tolist() == list(range(0, 900, 3))
    assert files(tmp_path / "1") == files(tmp_path / "3")
    assert capfd.readouterr() == ("", "printed in a worker\n" * 2)


def test_an_error_comes_back_even_if_it_cannot_be_pickled(source, out):
    class Stubborn(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def inner(record):
        if record["id"] == 211:
            raise Stubborn("bad", "record")
        return record

    with pytest.raises(
        recshard.FunctionError, match="record 211: .*Stubborn: bad record"
    ) as raised:
        source.map(lambda rs: [inner(r) for r in rs], out, workers=2, batch_size=16)
    assert "in inner" in str(raised.value) and raised.value.records == range(211, 212)
    assert not out.exists()


def test_a_worker_that_dies_ends_the_run(source, out):
    def fn(record):
        return os.kill(os.getpid(), signal.SIGKILL) if record["id"] == 101 else record

    with pytest.raises(recshard.FunctionError, match=r"records 100 to 104: .* died \(Killed"):
        source.map(fn, out, workers=2)
    assert not out.exists()


def test_what_cannot_be_pickled_runs_on_threads(source):
    lock = threading.Lock()
    with pytest.raises(recshard.ArgumentError, match="workers=0 or a ThreadPoolExecutor"):
        source.filter(lambda r: lock)
    with ThreadPoolExecutor(2) as threads:
        assert len(source.filter(lambda r: lock and r["id"] < 9, executor=threads)) == 9


def test_a_script_needs_no_guard_and_may_have_used_a_tokenizer(source, tmp_path):
    need("tokenizers")
    (tmp_path / "script.py").write_text("""
import recshard, tokenizers
print("started")
tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "b": 1}, "?"))
tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
tokenizer.encode_batch(["a b"] * 1000)
def encode(records):
    return [{"ids": one.ids} for one in tokenizer.encode_batch([r["text"] for r in records])]
print(recshard.open("source").map(encode, "out", workers=2, batch_size=10)[299])
""")
    reader, terminal = os.openpty()
    options = {"cwd": tmp_path, "env": os.environ | {"TOKENIZERS_PARALLELISM": "true"}}
    printed = subprocess.check_output(
        [sys.executable, "script.py"], stderr=terminal, timeout=120, **options
    )
    assert printed == b"started\n{'ids': [0, 1, 0, 0, 0, 0]}\n"
    assert b"\rmap: 100%, 300 of 300 records" in os.read(reader, 1 << 16)
    os.close(reader), os.close(terminal)


def test_a_module_that_maps_when_imported_starts_no_endless_workers(source, tmp_path):
    text = (
        "import recshard\ndef keep(r): return True\nrecshard.open('source').filter(keep, workers=1)"
    )
    (tmp_path / "eager.py").write_text(text)
    done = subprocess.run([sys.executable, "-c", "import eager"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"starts workers again" in done.stderr


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(source, tmp_path, out, number):
    script = """
import os, recshard, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def hold_the_gil(record):
    if record["id"] >= 100:
        open(f"{os.getpid()}.pid", "w").close()
        sum(range(10**15))
    return record
recshard.open("source").map(hold_the_gil, "out", workers=2)
"""
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], **options) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        finally:
            (os.killpg if number == signal.SIGINT else os.kill)(parent.pid, number)
        assert parent.communicate(timeout=60)[1].count(b"Traceback") == (number == signal.SIGINT)
    wait_until(lambda: not any(is_alive(file.stem) for file in tmp_path.glob("*.pid")))
    assert not (out if number == signal.SIGINT else out / "manifest.json").exists()
    rest = source.map(lambda r: r | {"late": 1}, out, workers=0, resume=True)
    assert sum("late" in r for r in rest) == (300 if number == signal.SIGINT else 200)


def run_and_kill(run, chance):
    """Kills `run` after a random number of records or, more often, soon after the last."""
    context = multiprocessing.get_context("fork")
    reached, threshold = context.Event(), chance.choice([0, chance.randrange(40), 40, 40, 40])
    process = context.Process(target=run, args=[lambda n, _: n >= threshold and reached.set()])
    process.start()
    assert reached.wait(60)
    time.sleep(chance.expovariate(100))
    process.kill()
    process.join()


@linux_only
@pytest.mark.parametrize("method", ["map", "add_columns"])
def test_a_kill_at_a_random_moment_loses_nothing(source, tmp_path, method):
    chance, call = random.Random(25), getattr(source[:40], method)

    def version(value, out, progress=None, **options):
        fn = lambda rs: [r | {"x": value} for r in rs]  # noqa: E731
        with ThreadPoolExecutor(2) as threads:
            call(fn, out, executor=threads, batch_size=8, progress=progress, **options)

    def values(out):
        assert recshard.validate(out)["ok"] and len(dataset := recshard.open(out)) == 40
        return {record["x"] for record in dataset}

    version(0, tmp_path / "whole")
    for attempt in range(12):
        out = tmp_path / f"{attempt}"
        run_and_kill(lambda seen, out=out: version(0, out, seen, resume=True), chance)
        assert not (out / "manifest.json").exists() or values(out) == {0}
        version(0, out, resume=True)
        assert files(out) == files(tmp_path / "whole")

        run_and_kill(lambda seen, out=out: version(1, out, seen, overwrite=True), chance)
        assert values(out) in ({0}, {1})
        version(2, out, overwrite=True)
        assert values(out) == {2} and len(files(out)) == len(files(tmp_path / "whole"))
