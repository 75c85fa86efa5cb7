"""What a signal handler raises comes out as itself, and the interpreter can always end."""

import functools
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import numbered

import recshard


class Preempted(Exception):
    pass


class Signalling:
    """Takes a signal in the middle of being converted."""

    def __array__(self, *_, **__):
        signal.raise_signal(signal.SIGUSR1)

    __reduce__ = __fspath__ = __index__ = __array__


def plain(kind):
    def handler(number, frame):
        raise kind

    return handler


def self_removing(kind):
    def handler(*arguments):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise kind

    return handler


def deleting_arguments(kind):
    def handler(kind, number, frame):
        del number, frame
        raise kind

    return functools.partial(handler, kind)


@pytest.fixture
def on_signal():
    yield functools.partial(signal.signal, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)


@pytest.mark.parametrize("make", [plain, self_removing, deleting_arguments])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError, Preempted, TypeError, EOFError])
def test_a_handlers_exception_is_never_turned_into_ours(out, tmp_path, on_signal, make, kind):
    load = pickle.dumps(Loading())
    pickles = recshard.convert([load], tmp_path / "pickles", encoding="pickle")
    with recshard.Writer(out) as fields, recshard.Writer(tmp_path / "any", pickle=True) as objects:
        calls = [
            lambda: fields.write({"a": [{"b": Signalling()}]}),
            lambda: objects.write(Signalling()),
            lambda: recshard.open(tmp_path / "pickles", unpickle=True)[0],
            lambda: recshard.open([Signalling()]),
            lambda: pickles.take([Signalling()]),
        ]
        for call in calls:
            on_signal(make(kind))
            with pytest.raises(kind) as raised:
                call()
            assert raised.type is kind
        fields.write({"a": 1})
    assert list(recshard.open(out)) == [{"a": 1}]


class Loading:
    def __reduce__(self):
        return signal.raise_signal, (int(signal.SIGUSR1),)


def test_a_values_own_exception_is_still_a_record_error(out, on_signal):
    class Broken:
        def __array__(self, *_, **__):
            raise Preempted("no data")

    on_signal(plain(Preempted))
    with recshard.Writer(out) as writer, pytest.raises(recshard.RecordError, match='"x": no data'):
        writer.write({"x": Broken()})


def write_and_finish(url):
    recshard.convert(numbered(3), url)


def write_much(url):
    recshard.convert((bytes(1 << 20) for _ in range(10_000)), url, compression="none")


def commit_or_abort(url):
    job = recshard.Job(url)
    try:
        job.commit(1, [job.write(0, numbered(3))])
    except BaseException:
        job.abort()
        raise


@pytest.mark.parametrize(
    "action, stalls_at",
    [
        (write_and_finish, ".recs"),
        (write_and_finish, "manifest.json"),
        (write_much, ".recs"),
        (commit_or_abort, "manifest.json"),
    ],
)
def test_a_stalled_store_yields_to_a_signal(store, on_signal, action, stalls_at):
    stalled, over, main = threading.Event(), threading.Event(), threading.get_ident()

    def hook(request):
        if request.method == "PUT" and request.key.endswith(stalls_at) and not stalled.is_set():
            stalled.set()
            signal.pthread_kill(main, signal.SIGUSR1)
        if not stalled.is_set():
            return store.apply(request)
        # The store answers only once the call has ended, or has plainly failed to.
        if not over.wait(30):
            gave_up.append(request.key)
        return None

    store.hook, gave_up = hook, []
    on_signal(plain(Preempted))
    try:
        with pytest.raises(Preempted):
            action("s3://bucket/data")
    finally:
        over.set()
    assert not gave_up


@pytest.mark.parametrize(
    "work",
    [
        "list(dataset.batches(16, features='x', dtype='float16'))",
        "list(recshard.open(sys.argv[2], unpickle=True))",
        "writer.write({'x': numpy.ones(50_000, '>f4')[::2]})",
    ],
)
def test_the_interpreter_ends_cleanly_while_a_daemon_thread_works(out, tmp_path, work):
    recshard.convert([{"x": np.ones(100_000, "u1")}] * 32, out, compression="none")
    recshard.convert([np.ones(3)] * 1000, tmp_path / "pickles", pickle=True)
    script = f"""if True:
        import numpy, recshard, sys, threading, time
        dataset, writer = recshard.open(sys.argv[1]), recshard.Writer(sys.argv[3], sync=False)
        def work():
            while True:
                {work}
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)"""
    for attempt in range(3):
        places = [out, tmp_path / "pickles", tmp_path / f"written{attempt}"]
        done = subprocess.run([sys.executable, "-c", script, *places], capture_output=True)
        assert done.returncode == 0, done.stderr


def test_the_command_starts_without_numpy():
    program = "import sys, recshard.__main__; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"False"


def test_a_first_write_imports_nothing(out):
    """An import can swallow what a signal handler raises."""
    program = """
import datetime, sys, numpy as np, recshard
with recshard.Writer(sys.argv[1]) as writer:
    before = set(sys.modules)
    writer.write({"x": [np.float32(1)], "day": datetime.date(2024, 1, 1), "a": np.ones(2)})
    print(sorted(set(sys.modules) - before))
"""
    assert subprocess.check_output([sys.executable, "-c", program, out]).strip() == b"[]"
