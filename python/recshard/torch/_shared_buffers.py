"""Carries records to the workers through shared memory, since a pipe is slow for large ones."""

import collections
import itertools
from typing import Any, NamedTuple

import torch

# Fewer bytes than this go through the pipe, which then costs less than passing a handle.
_MIN_SHARED_SIZE = 256 << 10


class RawRecords(NamedTuple):
    """Undecoded records, one after another."""

    data: bytearray | torch.Tensor
    ends: list[int]

    def split(self) -> list[bytes]:
        data: Any = self.data if isinstance(self.data, bytearray) else self.data.numpy()
        view = memoryview(data)
        return [view[start:end].tobytes() for start, end in itertools.pairwise([0, *self.ends])]


class SharedBuffers:
    """The buffers of one pass. Each is used again, since new shared memory is slow to fill."""

    def __init__(self) -> None:
        self._free: list[torch.Tensor] = []
        # One for each step whose batch has not come back yet, oldest first.
        self._lent: collections.deque[bytearray | torch.Tensor] = collections.deque()

    def allocate(self, size: int) -> Any:
        """Room for the records of the next step."""
        if size < _MIN_SHARED_SIZE:
            self._lent.append(bytearray(size))
            return self._lent[-1]
        buffer = self._free.pop() if self._free else None
        if buffer is None or len(buffer) < size:
            buffer = torch.empty(size + size // 8, dtype=torch.uint8, device="cpu").share_memory_()
        self._lent.append(buffer)
        return buffer.numpy()

    def lend(self, ends: list[int]) -> RawRecords:
        """What to send to a worker, once the room that was last allocated is filled."""
        return RawRecords(self._lent[-1], ends)

    def take_back(self) -> None:
        """Notes that the batch of the oldest step has come, so no worker reads its records."""
        if isinstance(buffer := self._lent.popleft(), torch.Tensor):
            self._free.append(buffer)
