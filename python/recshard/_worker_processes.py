"""Processes that run the tasks of one map, and never outlive it.

Each is a new interpreter. A forked one would hang in any library whose threads the parent has
used, such as OpenMP or a tokenizer, and `multiprocessing` would run the parent's script again.
"""

import contextlib
import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any

from ._errors import ArgumentError, Error

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from recshard._worker_processes import serve; serve()"
)
# What Python's start-up has printed comes before this line.
_GREETING = b"recshard worker\n"
_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 10
# Set in a worker while it imports what the function needs.
_is_loading = threading.Event()


class WorkerDied(Exception):
    """Says how the process ended."""


class WorkerProcesses:
    """Gives each thread that calls `run` a process of its own, which loads the pickled `work`."""

    def __init__(self, work: bytes, threads: int) -> None:
        if _is_loading.is_set():
            raise ArgumentError(
                "a worker has imported the function's module, which starts workers again; "
                "move that call into a function, or the function into another module"
            )
        self._work = work
        # Sums of floats and the order of sets must not depend on the process or on their number.
        defaults = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        self._environment = defaults | {"RAYON_NUM_THREADS": str(threads)} | dict(os.environ)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._lock, self._is_killed = threading.Lock(), False

    def run(self, task: object, report: Callable[[int], None]) -> Any:
        """The result of `work(task, report)` in this thread's process."""
        is_new = threading.get_ident() not in self._processes
        process = self._start() if is_new else self._processes[threading.get_ident()]
        assert process.stdin and process.stdout
        try:
            if is_new:
                _send(process.stdin, self._work)
                while (line := process.stdout.readline()) and not line.endswith(_GREETING):
                    pass
            _send(process.stdin, task)
            while (message := pickle.load(process.stdout))[0] == "progress":
                report(message[1])
        except (OSError, EOFError, pickle.UnpicklingError):
            status = _wait_or_kill(process)
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerDied(how) from None
        if message[0] == "error":
            raise message[1]
        return message[1]

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        with self._lock:
            if self._is_killed:
                raise WorkerDied("the run has ended")
            process = self._processes[threading.get_ident()] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._environment
            )
        return process

    def dismiss(self) -> None:
        """Lets idle processes end in the usual way, so that their files are flushed."""
        for process in self._processes.values():
            assert process.stdin
            with contextlib.suppress(OSError):
                _send(process.stdin, None)
        for process in self._processes.values():
            _wait_or_kill(process)

    def kill(self) -> None:
        """Ends the processes at once, and with them every call of `run`."""
        with self._lock:
            self._is_killed = True
        for process in self._processes.values():
            process.kill()

    def close(self) -> None:
        """Frees the ended processes, once no thread is in `run`."""
        for process in self._processes.values():
            assert process.stdin and process.stdout
            process.wait()
            process.stdout.close()
            with contextlib.suppress(OSError):
                process.stdin.close()


def _wait_or_kill(process: subprocess.Popen[bytes]) -> int:
    # A wait with a time limit polls, and would notice the end late.
    timer = threading.Timer(_EXIT_SECONDS, process.kill)
    timer.start()
    try:
        return process.wait()
    finally:
        timer.cancel()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The life of a worker process."""
    # The parent deals with Ctrl-C. Unlike ignoring it, a handler is not passed on to programs.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    if sys.platform == "linux":
        # This works even while a function holds the GIL, which the thread below needs.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    replies.write(_GREETING)
    replies.flush()
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, messages), daemon=True).start()

    pickled, work = messages.get(), None
    while (task := messages.get()) is not None:
        try:
            if work is None:
                work, pickled = _load(pickled), None
            reply = "result", work(task, lambda done: _send(replies, ("progress", done)))
        except Error as error:
            reply = "error", error
        except Exception:
            reply = "error", Error(f"a worker process has failed\n\n{traceback.format_exc()}")
        _send(replies, reply)


def _load(pickled: bytes) -> Any:
    _is_loading.set()
    try:
        return pickle.loads(pickled)
    finally:
        _is_loading.clear()


def _receive(requests: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """Passes on the parent's messages, and ends the process if the parent has gone."""
    try:
        while (message := pickle.load(requests)) is not None:
            messages.put(message)
        messages.put(None)
    except BaseException:
        os._exit(1)
