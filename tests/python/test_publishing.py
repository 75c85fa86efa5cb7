"""Publishing when an answer is lost, a process forks, or a signal comes."""

import contextlib
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading

import pytest
from mock_store import refusal

import recshard

URL = "s3://bucket/set"
COMMAND = [sys.executable, "-m", "recshard"]
OLD, NEW = [b"old"] * 3, [b"new"] * 2


def puts_manifest(request):
    return request.method == "PUT" and request.key.endswith("/manifest.json")


def hold_manifest(store):
    """The first put of a manifest loses its connection, and its retries meet a conflict."""
    held = []

    def hook(request):
        if not puts_manifest(request):
            return store.apply(request)
        held.append(request)
        return refusal(409, "ConditionalRequestConflict") if len(held) > 1 else None

    store.hook = hook
    return held


@pytest.fixture(autouse=True)
def brief_retries(monkeypatch):
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "1")


def test_a_writer_keeps_the_shards_of_a_put_that_may_still_arrive(store):
    held = hold_manifest(store)
    with pytest.raises(recshard.StorageError, match="may be published"):
        recshard.convert(NEW, URL)
    store.apply(held[0])
    assert list(recshard.open(URL)) == NEW


@pytest.mark.parametrize("is_job", [False, True])
def test_a_refused_put_leaves_nothing_behind(store, is_job):
    store.hook = lambda r: refusal(403, "AccessDenied") if puts_manifest(r) else store.apply(r)
    job = recshard.Job(URL)
    with pytest.raises(recshard.StorageError):
        job.commit(1, [job.write(0, NEW)]) if is_job else recshard.convert(NEW, URL)
    job.abort()
    assert not store.objects


@pytest.mark.parametrize("then", ["abort", "commit", "overtaken"])
def test_a_commit_with_no_answer_is_neither_undone_nor_doubled(store, then):
    recshard.convert(OLD, URL)
    job = recshard.Job(URL, append=True)
    receipt, held = job.write(0, NEW), hold_manifest(store)
    with pytest.raises(recshard.StorageError, match="may be published"):
        job.commit(1, [receipt])
    store.hook = store.apply
    if then == "overtaken":
        recshard.convert(NEW, URL, append=True)
    pickle.loads(pickle.dumps(job)).abort()
    store.apply(held[0])
    if then == "commit":
        job.commit(1, [job.write(0, NEW)])
    assert list(recshard.open(URL)) == OLD + NEW
    job.abort()
    # Only the note of an append that has not been repeated stays.
    assert len(store.objects) == 3 + (then == "abort")


def interleave(store, outer, inner, start, length):
    """Runs `outer`. Before its request `start`, `inner` begins and makes `length` requests, and it
    makes the rest once `outer` has ended. Returns whether each had that many."""
    outer_steps, inner_steps = itertools.count(), itertools.count()
    paused, released = threading.Event(), threading.Event()

    def run_inner():
        with contextlib.suppress(recshard.Error):
            inner()
        paused.set()

    def hook(request):
        if thread.is_alive() and not paused.is_set():
            if next(inner_steps) == length:
                paused.set()
                released.wait()
        elif not released.is_set() and next(outer_steps) == start:
            thread.start()
            paused.wait()
        return store.apply(request)

    thread, store.hook = threading.Thread(target=run_inner), hook
    with contextlib.suppress(recshard.Error):
        outer()
    released.set()
    if thread.ident:
        thread.join()
    store.hook = store.apply
    return bool(thread.ident), next(inner_steps) > length


@pytest.mark.parametrize(("mode", "commit_is_outer"), [("append", False), ("overwrite", True)])
def test_an_abort_and_a_commit_at_once_leave_the_old_dataset_or_the_new(
    store, mode, commit_is_outer
):
    recshard.convert(OLD, URL)
    job = recshard.Job(URL, **{mode: True})
    receipt, committed, outcomes = job.write(0, NEW), [], set()
    before, new = dict(store.objects), OLD + NEW if mode == "append" else NEW
    steps = [
        pickle.loads(pickle.dumps(job)).abort,
        lambda: committed.append(job.commit(1, [receipt])),
    ]
    for start in itertools.count():
        for length in itertools.count(1):
            store.objects = dict(before)
            committed.clear()
            has_started, was_paused = interleave(
                store, steps[commit_is_outer], steps[not commit_is_outer], start, length
            )
            assert list(recshard.open(URL)) == (new if committed else OLD), (start, length)
            job.abort()
            assert len(store.objects) == 2 + (mode == "append" and len(committed))
            outcomes.add(bool(committed))
            if not was_paused:
                break
        if not has_started:
            break
    assert outcomes == {False, True}


@pytest.mark.parametrize("refused", range(4))
def test_remote_splits_are_never_new_beside_old(store, tmp_path, refused):
    def convert(word):
        (tmp_path / "in.txt").write_text(f"{word}\n" * 4)
        arguments = [tmp_path / "in.txt", "-o", URL, "--split", "a=0.5,b=0.5", "--overwrite"]
        return subprocess.run([*COMMAND, "convert", *arguments], capture_output=True).returncode

    def readable():
        found = []
        for split in "ab":
            if not store.objects[f"bucket/set/{split}/manifest.json"].startswith(b"retired"):
                found.append(recshard.open(f"{URL}/{split}")[0].decode())
        return found

    def hook(request):
        if puts_manifest(request) and next(numbers) == refused:
            return refusal(403, "AccessDenied")
        return store.apply(request)

    assert convert("old") == 0
    numbers, store.hook = iter(range(99)), hook
    assert convert("new") == 3
    assert readable() == [["old", "old"], ["old", "old"], [], ["new"]][refused]
    assert convert("last") == 0
    assert readable() == ["last", "last"] and len(store.objects) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("options", [{}, {"shuffle": True}])
def test_the_first_write_of_a_forked_child_raises_and_harms_nothing(tmp_path, options):
    with recshard.Writer(tmp_path, **options) as writer:
        writer.write(b"before")
        if (child := os.fork()) == 0:
            try:
                with pytest.raises(recshard.ArgumentError, match="fork"):
                    writer.write(b"child")
                writer.abort()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        with pytest.raises(recshard.Error, match="another writer is at work"):
            recshard.Writer(tmp_path)
        writer.write(b"after")
    assert sorted(recshard.open(tmp_path)) == [b"after", b"before"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("arguments", "stalls", "number", "message"),
    [
        (f"convert local -o {URL}", ".recs", signal.SIGTERM, "nothing was published"),
        (f"convert local -o {URL}", "PUT manifest", signal.SIGINT, "may be published"),
        (f"repair local -o {URL}", ".recs", signal.SIGINT, "nothing was published"),
        ("repair s3://bucket/in -o out", ".recs", signal.SIGTERM, "nothing was published"),
    ],
)
def test_a_signal_ends_a_stalled_command(store, tmp_path, arguments, stalls, number, message):
    def hook(request):
        stall = puts_manifest(request) if stalls == "PUT manifest" else request.key.endswith(stalls)
        return store.stall() if stall else store.apply(request)

    recshard.convert(OLD, tmp_path / "local")
    recshard.convert(OLD, "s3://bucket/in")
    store.hook = hook
    with subprocess.Popen(
        [*COMMAND, *arguments.split()], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert store.stalled.wait(30)
            process.send_signal(number)
            assert message in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert not (tmp_path / "out").exists()
