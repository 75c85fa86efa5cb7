"""Does for a `Loader` what Accelerate's own wrapper does for a DataLoader.

That wrapper rebuilds a DataLoader from its parts, which would lose the order and the state. So
`prepare` returns a `Loader` as it is, and the loader itself tells Accelerate where a pass is.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch.utils import data

from ._callers import calls


def is_sharding() -> bool:
    """Whether a sampler is being read by a DataLoader that Accelerate shards by itself."""
    readers = {type(call["self"]).__name__ for call in calls("accelerate.data_loader")}
    return not readers.isdisjoint({"BatchSamplerShard", "DataLoaderDispatcher"})


class Accelerated:
    """The settings of the accelerator that has taken a loader, and its view of the current pass."""

    def __init__(self, accelerator: Any, batch_size: int, moves_batches: bool | None) -> None:
        from accelerate.data_loader import prepare_data_loader

        # How Accelerate shards a stand-in shows the data-parallel ranks of any device mesh.
        stand_in = prepare_data_loader(
            data.DataLoader(data.Dataset(), batch_size, sampler=()),
            num_processes=accelerator.num_processes,
            process_index=accelerator.process_index,
            split_batches=accelerator.split_batches,
            torch_device_mesh=accelerator._prepare_device_mesh(),
        )
        shard = stand_in.batch_sampler
        self.ranks = getattr(shard, "process_index", 0), getattr(shard, "num_processes", 1)
        self.batch_size = batch_size // self.ranks[1] if accelerator.split_batches else batch_size
        if moves_batches is None:
            moves_batches = accelerator.device_placement
        self.device = accelerator.device if moves_batches else None
        self._non_blocking = accelerator.non_blocking
        # `accumulate` and `gather_for_metrics` read these two from the active loader.
        self.end_of_dataloader = False
        self.remainder = -1

    @contextlib.contextmanager
    def during_pass(self) -> Iterator[None]:
        from accelerate.state import GradientState

        self.end_of_dataloader, self.remainder = False, -1
        GradientState()._add_dataloader(self)
        try:
            yield
        finally:
            GradientState()._remove_dataloader(self)

    def hand_over(self, batch: Any, is_last: bool, remainder: int) -> Any:
        """`remainder` is how many records of a short last step are no fillers, and otherwise 0."""
        from accelerate.utils import send_to_device

        self.end_of_dataloader, self.remainder = is_last, remainder
        if self.device is None:
            return batch
        return send_to_device(batch, self.device, non_blocking=self._non_blocking)
