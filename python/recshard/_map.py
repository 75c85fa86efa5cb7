"""`Dataset.map`, `add_columns` and `filter`, whose docstrings describe the arguments."""

import contextlib
import inspect
import json
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from ._errors import ArgumentError, DamageWarning
from ._map_progress import Progress
from ._map_runner import Runner
from ._map_work import MergeTask, PartTask, Work
from ._native import Dataset, MapRun, check_map_losses, map_parts
from ._signals import is_interruption

_Function = Callable[[Any], Any]
_Fields = str | Iterable[str] | None
_WantedProgress = bool | Callable[[int, int], object] | None

_WRITER_OPTIONS = (
    "compression solid sync shards shard_size chunk_size name shuffle seed pickle encoding metadata"
).split()
_MAX_WARNINGS = 10


def map_records(
    source: Dataset, /, fn: _Function, out: str | os.PathLike[str], **options: Any
) -> Dataset:
    return _store("map", source, fn, out, **options)


def add_columns(
    source: Dataset, /, fn: _Function, out: str | os.PathLike[str], **options: Any
) -> Dataset:
    return _store("add_columns", source, fn, out, **options)


def filter_records(
    source: Dataset,
    /,
    fn: _Function,
    *,
    workers: int | None = None,
    batch_size: int | None = None,
    fields: _Fields = None,
    executor: Executor | None = None,
    progress: _WantedProgress = None,
) -> Dataset:
    work = _describe_work("filter", source, fn, fields, batch_size)
    parts = [(number, *part) for number, part in enumerate(map_parts(work.input, work.batch_size))]
    with (
        Runner(work, _count("workers", workers, 0), executor) as runner,
        contextlib.closing(Progress(progress, "filter", len(source), 0)) as shown,
    ):
        kept = dict(_run_parts(runner, source, None, parts, shown))
    pieces = [np.frombuffer(kept.pop(number), np.int64) for number, _, _ in parts]
    indices = np.concatenate([np.empty(0, np.int64), *pieces])
    pieces.clear()
    name = getattr(fn, "__name__", "<lambda>")
    return source.select(indices)._with_note("filter" if name == "<lambda>" else f"filter {name}")


def _store(
    kind: Literal["map", "add_columns"],
    source: Dataset,
    fn: _Function,
    out: str | os.PathLike[str],
    /,
    *,
    workers: int | None = None,
    batch_size: int | None = None,
    fields: _Fields = None,
    resume: bool = False,
    overwrite: bool = False,
    executor: Executor | None = None,
    progress: _WantedProgress = None,
    **options: Any,
) -> Dataset:
    for name in options.keys() - _WRITER_OPTIONS:
        raise TypeError(f"{kind}() got an unexpected keyword argument {name!r}")
    work = _describe_work(kind, source, fn, fields, batch_size)
    work.pickles = bool(options.get("pickle"))
    settings = {name: value for name, value in options.items() if value is not None} | {
        "adds_columns": kind == "add_columns",
        "fields": work.fields,
        "batch_size": work.batch_size,
        "resume": bool(resume),
        "overwrite": bool(overwrite),
        "metadata": _as_json_bytes(options.get("metadata") or {}),
    }
    runner = Runner(work, _count("workers", workers, 0), executor)
    # An executor may fork, and its processes would then keep the lock after a kill.
    run = MapRun(source, out, json.dumps(settings, default=operator.index), executor is None)
    try:
        if (plan := run.plan) is None:
            return run.finish([])
        parts = run.pending_parts()
        done = len(source) - sum(end - start for _, start, end in parts)
        with runner, contextlib.closing(Progress(progress, kind, len(source), done)) as shown:
            for _, part in _run_parts(runner, source, plan, parts, shown):
                run.add_part(part)
            merges = run.plan_merges()
            threads = runner.threads if len(merges) > 1 else 0
            tasks = [MergeTask(plan, merge, threads) for merge in merges]
            receipts = [receipt for _, receipt in runner.run(tasks, shown)]
        return run.finish(receipts)
    except BaseException as error:
        run.stop(is_interruption(error))
        raise


def _run_parts(
    runner: Runner,
    source: Dataset,
    plan: str | None,
    parts: Sequence[tuple[int, int, int]],
    progress: Progress,
) -> Iterator[tuple[int, Any]]:
    """The number and the outcome of each part, as they finish. The losses of all count together."""
    lost, warned = 0, set[str]()
    progress.show()
    tasks = [PartTask(plan, *part, runner.threads) for part in parts]
    for task, result in runner.run(tasks, progress):
        assert isinstance(task, PartTask)
        lost += result.lost
        check_map_losses(source, lost)
        for message in result.warnings:
            if message not in warned and len(warned) < _MAX_WARNINGS:
                warned.add(message)
                warnings.warn(message, DamageWarning, stacklevel=3 if plan is None else 4)
        progress.finish(task, task.end - task.start)
        yield task.number, result.outcome
    if lost > 1:
        message = f"this pass has skipped {lost} damaged records"
        warnings.warn(message, DamageWarning, stacklevel=3 if plan is None else 4)


def _describe_work(
    kind: Literal["map", "add_columns", "filter"],
    source: Dataset,
    fn: _Function,
    fields: _Fields,
    batch_size: int | None,
) -> Work:
    if not callable(fn) or inspect.iscoroutinefunction(fn):
        raise ArgumentError(f"{kind} takes a function that is not async, and {fn!r} is none")
    names = None if fields is None else sorted({fields} if isinstance(fields, str) else set(fields))
    return Work(kind, fn, source, names, _count("batch_size", batch_size, 1))


def _count(name: str, value: int | None, least: int) -> int | None:
    if value is not None and operator.index(value) < least:
        raise ArgumentError(f"{name} must be at least {least}, not {value}")
    return None if value is None else operator.index(value)


def _as_json_bytes(notes: Mapping[str, str | bytes]) -> dict[str, list[int]]:
    return {k: list(v.encode() if isinstance(v, str) else memoryview(v)) for k, v in notes.items()}
