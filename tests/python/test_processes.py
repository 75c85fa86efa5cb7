"""Datasets in other processes: pickled, forked, spawned and interrupted."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys

import cloudpickle
import pytest
from support import damage, numbered

import recshard


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_pickle_is_small_and_loads_from_another_folder(out, hundred, monkeypatch, dumps):
    monkeypatch.chdir(out.parent)
    dataset = recshard.open("out")
    list(dataset)
    whole, part = dumps(dataset), dumps(dataset[90:10:-20])
    monkeypatch.chdir(out)
    assert len(whole) < 400 + len(str(out))
    assert list(pickle.loads(whole)) == list(copy.deepcopy(dataset)) == numbered(100)
    assert list(pickle.loads(part)) == numbered(100)[90:10:-20]
    recshard.convert(numbered(100), out, overwrite=True, shuffle=True)
    with pytest.raises(recshard.ChangedError, match="since it was pickled"):
        pickle.loads(whole)


def test_errors_survive_pickling(out, hundred):
    damage(out, b"record 000007")
    for fail in (lambda: recshard.open(out)[7], lambda: recshard.open(out / "nothing")):
        with pytest.raises(recshard.Error) as caught:
            fail()
        error = caught.value
        for again in (pickle.loads(cloudpickle.dumps(error)), copy.deepcopy(error)):
            assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_used_dataset_works_in_a_child(hundred, method):
    list(hundred)
    with multiprocessing.get_context(method).Pool(2) as pool:
        halves = pool.map_async(list, [hundred[:50], hundred[50:]]).get(60)
    assert halves[0] + halves[1] == numbered(100)


def test_iterators_go_on_after_a_fork_and_writers_stay_with_the_parent(hundred, tmp_path):
    records, epoch, order = iter(hundred), hundred.epoch(window=2), list(hundred.epoch(window=2))
    next(records), next(epoch)
    writers = [recshard.Writer(tmp_path / name) for name in ("idle", "busy")]
    writers[1].write(b"kept")

    def child():
        assert (list(records), list(epoch)) == (numbered(100)[1:], order[1:])
        with pytest.raises(recshard.ArgumentError, match="fork"):
            writers[1].finish()
        writers.clear()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    for writer in writers:
        writer.finish()
    assert list(recshard.open(tmp_path / "busy")) == [b"kept"]


@pytest.mark.parametrize(
    "endless",
    [
        "collections.deque(itertools.chain.from_iterable(itertools.repeat(dataset)), 0)",
        "recshard.convert(itertools.repeat(b'x'), 'new')",
    ],
)
def test_ctrl_c_stops_a_loop(out, hundred, endless):
    script = "import collections, itertools, recshard, signal; dataset = recshard.open('out');"
    script += f"signal.signal(2, signal.default_int_handler); print(flush=True); {endless}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen([sys.executable, "-c", script], cwd=out.parent, **pipes)
    try:
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.2)
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
    finally:
        child.kill()
    assert os.listdir(out.parent) == ["out"]
