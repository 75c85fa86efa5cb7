"""Carries records to the workers through shared memory, since a pipe is slow for large ones."""

import collections
import itertools
import multiprocessing
from typing import Any, NamedTuple

# Batches that are smaller than this on average go through the pipe.
_MIN_BATCH_BYTES = 32 << 10
_MAX_RING_BYTES = 1 << 30


def shared_memory(batch_bytes: int, batches: int) -> Any:
    """Room for so many batches of that mean size. A worker can get it only as it starts."""
    if batch_bytes < _MIN_BATCH_BYTES:
        return bytearray()
    return multiprocessing.RawArray("B", min(batch_bytes * batches * 5 // 4, _MAX_RING_BYTES))


class RawRecords(NamedTuple):
    """Undecoded records one after another, or where they lie in the shared memory."""

    data: bytearray | slice
    ends: list[int]

    def split(self, memory: Any) -> list[bytes]:
        data = self.data
        view = memoryview(memory)[data] if isinstance(data, slice) else memoryview(data)
        return [view[start:end].tobytes() for start, end in itertools.pairwise([0, *self.ends])]


class Ring:
    """Gives each step of a pass a part of the shared memory, until its batch has come back."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory
        # One for each step that a worker may still read, oldest first.
        self._lent: collections.deque[bytearray | slice] = collections.deque()

    def allocate(self, size: int) -> memoryview | bytearray:
        """Room for the records of the next step. If none is free, they go through the pipe."""
        used = [part for part in self._lent if isinstance(part, slice)]
        for start in (0, used[-1].stop if used else 0):
            stop = start + size
            is_free = all(stop <= part.start or part.stop <= start for part in used)
            if is_free and stop <= len(self.memory):
                self._lent.append(slice(start, stop))
                return memoryview(self.memory).cast("B")[start:stop]
        self._lent.append(private := bytearray(size))
        return private

    def lend(self, ends: list[int]) -> RawRecords:
        """What to send to a worker, once the room that was last allocated is filled."""
        return RawRecords(self._lent[-1], ends)

    def take_back(self) -> None:
        """Notes that the batch of the oldest step has come."""
        self._lent.popleft()
