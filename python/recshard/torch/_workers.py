"""Makes a batch of each step. These are the DataLoader's datasets, and so run in its workers."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import data

from .._errors import ArgumentError, RecordError
from .._images import Images
from .._mix import Mix
from .._native import Dataset
from .._signals import is_interruption
from .._values import SmallFloat, numpy_lacks
from ._collate import Pad, collate, to_tensor
from ._images import finish_images
from ._ring import RawRecords
from ._seeding import derive_seed, generators_restored, seed_generators
from ._steps import Step

# How many other records to try as a filler, when the transform fails for all of a batch.
_FILLER_TRIES = 100


class BatchResult(NamedTuple):
    # The batch, or its features and labels. Empty if all its records were left out.
    items: list[Any]
    is_filler: Any
    reached: int
    # The index of each record that the transform failed for, and what it raised.
    failures: list[tuple[int, str]]
    # The share of its time that a worker has spent on reading the records.
    reading_share: float = 0.0


class ColumnBatches(data.Dataset[BatchResult]):
    """For a loader with `features`, whose arrays the library has filled already."""

    def __init__(self, is_for_device: bool) -> None:
        self._is_for_device = is_for_device

    def __getitem__(self, step: Step) -> BatchResult:
        return BatchResult(self._convert(step.contents), step.is_filler, step.reached, [])

    def _convert(self, arrays: Any) -> Any:
        if isinstance(arrays, Images):
            images = arrays._replace(pixels=torch.from_numpy(arrays.pixels))
            return images if self._is_for_device else finish_images(images)
        if isinstance(arrays, list):
            return [self._convert(array) for array in arrays]
        if isinstance(arrays, dict):
            return {key: self._convert(array) for key, array in arrays.items()}
        return arrays if isinstance(arrays, torch.Tensor) else to_tensor(arrays)


def with_small_floats(dtype: Any) -> Any:
    """`dtype` as `Epoch.batches` takes it, even if it has types that NumPy lacks."""
    if isinstance(dtype, Mapping):
        return {key: with_small_floats(one) for key, one in dtype.items()}
    return SmallFloat(dtype, _narrow) if numpy_lacks(dtype) else dtype


def _narrow(array: Any, dtype: torch.dtype) -> torch.Tensor:
    """Casts to a small float. That may round, but PyTorch would also clamp in silence."""
    values = to_tensor(array)
    narrowed, limits = values.to(dtype), torch.finfo(dtype)
    is_beyond = (values > limits.max) | (values < limits.min)
    if is_beyond.any():
        # Only some of these types have an infinity.
        lost = values[is_beyond & (narrowed.float() != values)]
        if len(lost):
            raise RecordError(
                f"the value {lost[0].item():g} does not fit {dtype}, which holds {limits.min:g} to "
                f"{limits.max:g}; scale the values, or give a wider dtype"
            )
    return narrowed


class RecordBatches(data.Dataset[BatchResult]):
    """Decodes, transforms and collates."""

    def __init__(
        self,
        source: Dataset | Mix,
        transform: Callable[[Any], Any] | None,
        collate_fn: Callable[[list[Any]], Any] | None,
        pad: Pad,
        skips_errors: bool,
    ) -> None:
        self.source, self.skips_errors = source, skips_errors
        self.transform, self.collate_fn, self.pad = transform, collate_fn, pad
        # The shared memory of a worker. The rank's own process sets it only while workers start.
        self.memory: Any = b""
        if isinstance(pad, Mapping) and transform is None and (fields := self.records.fields):
            for key in pad.keys() - {field["name"] for field in fields}:
                raise ArgumentError(f"pad has the key {key!r}, which is no field of the records")

    @property
    def records(self) -> Dataset:
        return self.source.records if isinstance(self.source, Mix) else self.source

    def __getitem__(self, step: Step) -> BatchResult:
        try:
            return self._make(step)
        except StopIteration as error:
            # A DataLoader would take this for the end of the epoch.
            raise RuntimeError("the transform or collate_fn raised StopIteration") from error

    def _make(self, step: Step) -> BatchResult:
        (records,), started, reading = step.contents, time.perf_counter(), 0.0
        if records is None:
            records = self.records.take(step.indices)
            reading = time.perf_counter() - started
        elif isinstance(records, RawRecords):
            records = list(map(self.records.decode, records.split(self.memory), step.indices))
        with generators_restored():
            values, failures = self._transform_all(step, records)
            is_filler = step.is_filler.copy()
            is_filler[[at for at in range(len(records)) if at not in values]] = True
            batch = list(values.values())
            if not step.keeps_fillers:
                is_filler = is_filler[~is_filler]
            elif len(batch) < len(records):
                spare = batch or [self._find_filler(step)]
                batch = [values.get(at, spare[at % len(spare)]) for at in range(len(records))]
            items = [self._collate(step, batch)] if batch else []
        share = reading and reading / (time.perf_counter() - started)
        return BatchResult(items, is_filler, step.reached, failures, share)

    def _transform_all(
        self, step: Step, records: list[Any]
    ) -> tuple[dict[int, Any], list[tuple[int, str]]]:
        """The values by their place in the batch, and the failures."""
        values, failures = {}, []
        for at, is_filler in enumerate(step.is_filler.tolist()):
            try:
                values[at] = self._transform(step, step.positions[at], records[at])
            except Exception as error:
                if not self._may_skip(error):
                    raise
                # A filler repeats a record that is reported in its own place.
                if not is_filler:
                    failures.append((step.indices[at], repr(error)))
        return values, failures

    def _transform(self, step: Step, position: int, record: Any) -> Any:
        if self.transform is None:
            return record
        seed_generators(step.seed, step.epoch, position)
        return self.transform(record)

    def _collate(self, step: Step, batch: list[Any]) -> Any:
        if self.collate_fn is None:
            return collate(batch, self.pad)
        seed_generators(step.seed, step.epoch, step.positions[0], "collate")
        return self.collate_fn(batch)

    def _may_skip(self, error: Exception) -> bool:
        return self.skips_errors and not (isinstance(error, MemoryError) or is_interruption(error))

    def _find_filler(self, step: Step) -> Any:
        position, cause = step.positions[0], None
        for attempt in range(_FILLER_TRIES):
            seed = derive_seed(step.seed, step.epoch, position, attempt)
            # Another order has another record here, and in a mix one of a source with a weight.
            others = self.source.epoch(seed, start=min(position, len(self.source) - 1))
            try:
                return self._transform(step, position, self.records[others.indices(1)[0]])
            except Exception as error:
                if not self._may_skip(error):
                    raise
                cause = error
        raise RecordError(
            f"the transform failed for a whole batch and for {_FILLER_TRIES} other records, "
            f"so there is no filler; the last error was {cause!r}"
        ) from cause
