"""What a worker does with one task of `map`, `add_columns` or `filter`."""

import array
import contextlib
import functools
import pickle
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cloudpickle

from . import _errors
from ._errors import Error, FunctionError, RecordError, RecordTypeError
from ._native import Dataset, MapPart, merge_parts
from ._signals import is_interruption

_REPORT_SECONDS = 0.2


class PartTask(NamedTuple):
    """Runs the function on the records from `start` to `end`. Without a plan, nothing is stored."""

    plan: str | None
    number: int
    start: int
    end: int
    threads: int


class MergeTask(NamedTuple):
    plan: str
    merge: str
    threads: int


class PartResult(NamedTuple):
    # What the run needs to publish the part, or for a filter the indices that it keeps.
    outcome: Any
    lost: int
    warnings: list[str]


@dataclass
class Work:
    """All that the tasks of one run have in common. It goes to each worker once."""

    kind: Literal["map", "add_columns", "filter"]
    fn: Callable[[Any], Any]
    source: Dataset
    fields: list[str] | None
    batch_size: int | None
    pickles: bool = False
    # Whether the caller's own thread runs it, where a signal handler may raise within `fn`.
    is_inline: bool = False
    # Tells the tasks in this process that nobody waits for them any more.
    is_stopped: bool = False

    @functools.cached_property
    def input(self) -> Dataset:
        return self.source if self.fields is None else self.source.select_columns(self.fields)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "input"}

    def __call__(self, task: PartTask | MergeTask, report: Callable[[int], None]) -> Any:
        """Runs `task`. Now and then, `report` gets the number of its records that are done."""
        if isinstance(task, MergeTask):
            return merge_parts(task.plan, task.merge, self.source, task.threads)
        with contextlib.closing(MapPart(self.input, *task)) as part:
            kept, reported = array.array("q"), time.monotonic()
            while indices := part.advance(self.batch_size):
                if self.batch_size is None:
                    self._run_each(part, indices, kept)
                else:
                    self._run_batch(part, indices, kept)
                if self.is_stopped:
                    raise Error("the run has ended")
                if (now := time.monotonic()) - reported > _REPORT_SECONDS:
                    reported = now
                    report(indices[-1] + 1 - task.start)
            return PartResult(kept if task.plan is None else part.finish(), *part.losses())

    def _run_each(self, part: MapPart, indices: list[int], kept: "array.array[int]") -> None:
        fn, filters, pickles = self.fn, self.kind == "filter", self.pickles
        for place, record in enumerate(part.records()):
            try:
                result = fn(record)
                if filters:
                    result = bool(result)
                elif type(result) is not dict and isinstance(result, Iterator):
                    result = list(result)
            except (Exception, SystemExit) as error:
                raise self._failure(error, [indices[place]]) from None
            if filters:
                if result:
                    kept.append(indices[place])
            elif type(result) is not dict:
                self._store(part, result, place, indices)
            elif refusal := part.write(result, place, pickles):
                raise self._refusal(*refusal, [indices[place]])

    def _run_batch(self, part: MapPart, indices: list[int], kept: "array.array[int]") -> None:
        records = part.records()
        try:
            results = self._call_with_batch(records.copy())
        except (Exception, SystemExit) as error:
            raise self._failure(*self._narrow_down(part, error, indices)) from None
        if not isinstance(results, list):
            problem = f"with batch_size the function must give a list, not a {_kind(results)}"
            raise self._located(RecordTypeError, problem, indices)
        is_aligned = len(results) == len(records)
        if self.kind != "map" and not is_aligned:
            problem = f"the function gave {len(results)} results for {len(records)} records"
            raise self._located(RecordError, problem, indices)
        if self.kind == "filter":
            kept.extend(index for index, keeps in zip(indices, results, strict=True) if keeps)
            return
        # A dict that is given back says which record it is, wherever it stands in the list.
        places = {id(record): place for place, record in enumerate(records) if type(record) is dict}
        for place, result in enumerate(results):
            origin = places.get(id(result), place if is_aligned else None)
            if origin != place and self.kind == "add_columns":
                problem = "the function has changed the order of the batch, which must stay"
                raise self._located(RecordError, problem, indices)
            if type(result) is not dict:
                self._store(part, result, origin, indices)
            elif refusal := part.write(result, origin, self.pickles):
                raise self._refusal(*refusal, indices if origin is None else [indices[origin]])

    def _call_with_batch(self, records: list[Any]) -> Any:
        """The function's results as a list, or else what it gave."""
        results = self.fn(records)
        if isinstance(results, Mapping | str | bytes) or not isinstance(results, Iterable):
            return results
        if self.kind == "filter":
            return list(map(bool, results))
        return [r if type(r) is dict or not isinstance(r, Iterator) else list(r) for r in results]

    def _store(self, part: MapPart, result: Any, origin: int | None, indices: list[int]) -> None:
        """Stores any result that the function has made of the block's record at `origin`."""
        own = indices if origin is None else [indices[origin]]
        if self.kind == "add_columns" and not isinstance(result, Mapping):
            problem = f"the function must give a dict of new fields, not a {_kind(result)}"
            raise self._located(RecordTypeError, problem, own)
        for record in result if isinstance(result, list) else [result]:
            if isinstance(record, Mapping) and not self.pickles:
                record = dict(record)
            if record is not None and (refusal := part.write(record, origin, self.pickles)):
                raise self._refusal(*refusal, own)

    def _narrow_down(
        self, part: MapPart, error: BaseException, indices: list[int]
    ) -> tuple[BaseException, list[int]]:
        """Halves a batch for as long as one half fails in the same way."""
        self._pass_on_interruption(error)
        start, end = 0, len(indices)
        while end - start > 1:
            middle = (start + end) // 2
            for half in (start, middle), (middle, end):
                try:
                    self._call_with_batch(part.records()[slice(*half)])
                except (Exception, SystemExit) as again:
                    self._pass_on_interruption(again)
                    if _signature(again) == _signature(error):
                        start, end = half
                        break
            else:
                break
        return error, indices[start:end]

    def _pass_on_interruption(self, error: BaseException) -> None:
        if self.is_inline and not isinstance(error, TimeoutError) and is_interruption(error):
            raise error

    def _failure(self, error: BaseException, indices: Sequence[int]) -> Error:
        self._pass_on_interruption(error)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        summary = traceback.format_exception_only(error)[0].strip()
        details = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        problem = f"the function raised {summary}\n\n{details}"
        failure = self._located(FunctionError, problem, indices)
        # A cause is not pickled with its error, and one that fails to load must not hide that.
        with contextlib.suppress(Exception):
            vars(failure)["_pickled_cause"] = cloudpickle.dumps(error)
        return failure

    def _refusal(self, kind: str, problem: str, indices: Sequence[int]) -> Error:
        problem = f"the function's result cannot be stored: {problem}"
        return self._located(getattr(_errors, kind), problem, indices)

    def _located(self, kind: type[Error], problem: str, indices: Sequence[int]) -> Error:
        return located(kind, self.source, range(indices[0], indices[-1] + 1), problem)


def located(kind: type[Error], source: Dataset, records: range, problem: str) -> Error:
    """An error about these `records` of `source`."""
    first, last = records[0], records[-1]
    which = f"record {first}" if first == last else f"records {first} to {last}"
    error = kind(f"{source._name}: {which}: {problem}")
    error.file, error.records = source._name, records
    return error


def restore_cause(error: BaseException) -> None:
    """Gives a FunctionError from a worker what the function raised as its cause."""
    if pickled := vars(error).pop("_pickled_cause", None):
        with contextlib.suppress(Exception):
            error.__cause__ = pickle.loads(pickled)


def _signature(error: BaseException) -> object:
    """What two errors share if they have one reason: their class, and the lines that led there."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame.f_code, line) for frame, line in frames if frame.f_globals is not globals()]
    return type(error), lines


def _kind(value: object) -> str:
    return type(value).__name__
