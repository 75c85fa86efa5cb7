"""Brings batches to a device, so that each copy overlaps the model's step before it."""

import copy
import dataclasses
import time
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

import torch

from .._errors import ArgumentError
from .._images import Images
from .._native import BufferRing
from ._images import finish_images
from ._stats import Stats
from ._workers import BatchResult


def parse_device(name: Any) -> torch.device | None:
    """None for the processor itself, to which nothing is copied."""
    try:
        device = torch.device("cpu" if name is None else name)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"device is {name!r}, which PyTorch refuses: {error}") from None
    if not getattr(_module_of(device), "is_available", lambda: True)():
        raise ArgumentError(f"device is {name!r}, but PyTorch finds no such device here")
    return None if device.type == "cpu" else device


def _module_of(device: torch.device) -> Any:
    """Such as `torch.cuda`, or None."""
    return getattr(torch, device.type, None)


def has_streams(device: torch.device | None) -> bool:
    return device is not None and hasattr(_module_of(device), "Stream")


class _Copy(NamedTuple):
    """A batch on its way. It keeps the memory that it is copied from."""

    source: BatchResult
    moved: BatchResult
    # Happens when the copy has ended. It is None if the device has no streams.
    event: Any


class Transfer:
    """The copies of one pass."""

    def __init__(self, device: torch.device, stats: Stats) -> None:
        self._device, self._stats = device, stats
        self._module = _module_of(device) if has_streams(device) else None
        self._stream = self._module.Stream(device) if self._module else None
        # The pinned buffers that the reading threads fill. It grows until none is missed.
        self.ring = BufferRing() if self._module else None

    def run(self, results: Iterator[BatchResult]) -> Iterator[BatchResult]:
        """Each of `results` on the device. The copy of the next has begun when one is given."""
        copies: list[_Copy] = []
        try:
            try:
                for result in results:
                    copies.append(self._begin(result))
                    del result
                    if len(copies) > 1 or self._stream is None:
                        yield self._end(copies.pop(0))
            except Exception:
                # The batch before a failure is still due.
                while copies:
                    yield self._end(copies.pop(0))
                raise
            while copies:
                yield self._end(copies.pop(0))
        finally:
            # No buffer may be reused or freed while a copy reads it.
            if self._stream is not None:
                self._stream.synchronize()

    def _begin(self, result: BatchResult) -> _Copy:
        started, device = time.perf_counter(), self._device
        batch = [result.items, torch.from_numpy(result.is_filler)]
        if self._module is None or self._stream is None or self.ring is None:
            moved, event = _map(batch, lambda tensor: tensor.to(device)), None
        else:
            for size in self.ring.take_wanted():
                self.ring.add(_pinned_words(size // 8).numpy())
            with self._module.stream(self._stream):
                moved = _map(batch, lambda tensor: tensor.to(device, non_blocking=True))
            event = self._stream.record_event()
        self._stats["copy"] += time.perf_counter() - started
        return _Copy(result, result._replace(items=moved[0], is_filler=moved[1]), event)

    def _end(self, copied: _Copy) -> BatchResult:
        started, moved = time.perf_counter(), copied.moved
        if copied.event is not None and self._module is not None:
            copied.event.synchronize()
            # The device's memory belongs to the copying stream, which must not reuse it too early.
            own = self._module.current_stream(self._device)
            _map([moved.items, moved.is_filler], lambda tensor: _used_on(tensor, own))
        moved = moved._replace(items=_map(moved.items, None, self._finish))
        self._stats["copy"] += time.perf_counter() - started
        return moved

    def _finish(self, value: Any) -> Any:
        """Deals with what is no tensor, on the caller's own stream."""
        if isinstance(value, Images):
            return finish_images(value)
        # Batches of graphs and the like move themselves.
        return value.to(self._device) if callable(getattr(value, "to", None)) else value


def _pinned_words(count: int) -> torch.Tensor:
    return torch.empty(count, dtype=torch.int64, device="cpu", pin_memory=True)


def _used_on(tensor: torch.Tensor, stream: Any) -> torch.Tensor:
    tensor.record_stream(stream)
    return tensor


def _map(
    value: Any,
    of_tensor: Callable[[torch.Tensor], torch.Tensor] | None,
    of_other: Callable[[Any], Any] | None = None,
) -> Any:
    """A copy of the nested `value`, with these functions applied to its leaves."""

    def inner(item: Any) -> Any:
        return _map(item, of_tensor, of_other)

    if isinstance(value, torch.Tensor):
        return of_tensor(value) if of_tensor else value
    if isinstance(value, Images):
        return of_other(value) if of_other else value._replace(pixels=inner(value.pixels))
    # A PackedSequence is a tuple, but knows which of its parts must stay on the processor.
    if isinstance(value, list | tuple) and not hasattr(value, "to"):
        make = getattr(type(value), "_make", type(value))
        return make(map(inner, value))
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        mapped.update({key: inner(item) for key, item in value.items()})
        return mapped
    if dataclasses.is_dataclass(type(value)) and not hasattr(value, "to"):
        mapped = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(mapped, field.name, inner(getattr(value, field.name)))
        return mapped
    return of_other(value) if of_other else value
