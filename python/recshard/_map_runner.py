"""Runs the tasks of a map: in worker processes, on the caller's executor, or in this process."""

import concurrent.futures
import functools
import itertools
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any, Self

import cloudpickle

from ._errors import ArgumentError, Error, FunctionError
from ._map_progress import Progress
from ._map_work import MergeTask, PartTask, Work, located, restore_cause
from ._signals import is_interruption
from ._worker_processes import WorkerDied, WorkerProcesses

Task = PartTask | MergeTask

# An executor does not say how many workers it has, and each waiting task may hold a copy of `fn`.
_TASKS_FOR_AN_EXECUTOR = 256
_REFRESH_SECONDS = 0.2


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Leaving its `with` block ends the tasks that still run, as far as an executor allows."""

    def __init__(self, work: Work, workers: int | None, executor: Executor | None) -> None:
        self._work, self._executor = work, executor
        self._running: dict[Future[Any], Task] = {}
        self._processes = None
        # How many threads a task may use.
        self.threads = 1
        if executor is not None:
            self._limit, self._shipment = workers or _TASKS_FOR_AN_EXECUTOR, _Shipment(work)
        elif workers == 0:
            work.is_inline, self.threads = True, _cores()
        else:
            workers = workers or _cores()
            self._limit, self.threads = 2 * workers, max(1, _cores() // workers)
            self._processes = WorkerProcesses(_pickle(work), self.threads)
            self._executor = ThreadPoolExecutor(workers, "recshard-map")

    def run(self, tasks: Sequence[Task], progress: Progress) -> Iterator[tuple[Task, Any]]:
        """Each task with its result, as they finish."""
        try:
            if self._executor is None:
                for task in tasks:
                    yield task, self._work(task, functools.partial(progress.note_and_show, task))
                    progress.show()
                return
            waiting = iter(tasks)
            while True:
                for task in itertools.islice(waiting, self._limit - len(self._running)):
                    self._running[self._submit(task, progress)] = task
                if not self._running:
                    return
                done, _ = concurrent.futures.wait(
                    self._running, _REFRESH_SECONDS, concurrent.futures.FIRST_COMPLETED
                )
                for future in [future for future in self._running if future in done]:
                    task = self._running.pop(future)
                    yield task, future.result()
                progress.show()
        except WorkerDied as death:
            problem = f"a worker process has died ({death})"
            if isinstance(task, MergeTask):
                raise Error(f"{problem} while it merged results") from None
            problem += "; it may have run out of memory, or the function may have crashed"
            records = range(task.start, task.end)
            raise located(FunctionError, self._work.source, records, problem) from None
        except FunctionError as error:
            restore_cause(error)
            raise

    def _submit(self, task: Task, progress: Progress) -> Future[Any]:
        assert self._executor is not None
        if self._processes is None:
            return self._executor.submit(run_recshard_task, self._shipment, task)
        report = functools.partial(progress.note, task)
        return self._executor.submit(self._processes.run, task, report)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._work.is_stopped = True
        started = [future for future in self._running if not future.cancel()]
        if self._processes is None:
            # Tasks that went on would write after the clean-up, but Ctrl-C must not wait for them.
            if error is None or not is_interruption(error):
                concurrent.futures.wait(started)
            return
        assert self._executor is not None
        try:
            if error is None:
                self._processes.dismiss()
        finally:
            self._processes.kill()
            self._executor.shutdown(cancel_futures=True)
            self._processes.close()


def _pickle(work: Work) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(work)
    except Exception as error:
        if is_interruption(error):
            raise
        raise ArgumentError(
            f"the function cannot be sent to worker processes: {error}; make such an object inside "
            "the function, or give workers=0 or a ThreadPoolExecutor as the executor"
        ) from error
    return pickled


class _Shipment:
    """Takes work to an executor's workers. It is pickled only if they are other processes."""

    # Each thread of another process keeps the work that it loaded last, which may hold a model.
    _loaded = threading.local()

    def __init__(self, work: Work) -> None:
        self._work: Work | None = work
        self._key, self._pickled = os.urandom(16), b""

    def __getstate__(self) -> dict[str, Any]:
        if self._work is not None and not self._pickled:
            self._pickled = _pickle(self._work)
        return vars(self) | {"_work": None}

    def open(self) -> Work:
        if self._work is not None:
            return self._work
        if getattr(self._loaded, "key", None) != self._key:
            vars(self._loaded).clear()
            self._loaded.work, self._loaded.key = pickle.loads(self._pickled), self._key
        work: Work = self._loaded.work
        return work


def run_recshard_task(shipment: _Shipment, task: Task) -> Any:
    """Dask shows this name for the tasks."""
    return shipment.open()(task, lambda done: None)
