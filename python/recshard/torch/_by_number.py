"""The `sampler` and the `dataset` that a `Loader` shows to trainers.

Accelerate's `skip_first_batches`, by which Hugging Face's Trainer resumes, builds a plain
DataLoader from these two and drops the sampler's first items. Here an item is only the number of a
batch, so nothing is read for those. The others come from the loader itself, with its own workers.
"""

from collections.abc import Generator, Iterator
from typing import Any

from torch.utils import data

from ._passes import Passes
from ._trainers import is_fabric_counting, set_batch_count, set_batches_done


class BatchesByNumber(data.Dataset[Any]):
    """The `dataset`. Its length is in records, since that is what trainers report."""

    def __init__(self, passes: Passes, arguments: dict[str, Any]) -> None:
        # Lightning makes a loader again from its `dataset`, which takes the first one's arguments.
        self.passes, self.arguments = passes, arguments
        self._batches: Generator[Any, None, None] | None = None

    def __len__(self) -> int:
        return len(self.passes.progress.source)

    def __getitems__(self, number: int) -> Any:
        """The next batch. The first `number` of a pass says where that begins."""
        if self._batches is None:
            progress = self.passes.progress
            # A state that was loaded knows its place better than a count of batches does.
            if not (progress.loaded and progress.reached):
                progress.seek(self.passes.steps.after(progress.whole(), number)[0].start)
            self._batches = self.passes.run()
        return next(self._batches)

    def end_pass(self) -> None:
        if self._batches is not None:
            self._batches.close()
            self._batches = None


class BatchNumbers(data.DistributedSampler[int], data.BatchSampler):
    """The `sampler`. By its bases, trainers see that it is sharded and batched already."""

    def __init__(self, dataset: BatchesByNumber) -> None:
        self.data_source = dataset

    def __len__(self) -> int:
        return len(self.data_source.passes)

    def __iter__(self) -> Iterator[int]:  # type: ignore[override]
        """More numbers than there are batches, so that the loader's own pass decides on the end."""
        self.data_source.end_pass()
        try:
            yield from range(2 * len(self) + 1)
        finally:
            self.data_source.end_pass()

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self.data_source.passes.progress.epoch

    def set_epoch(self, epoch: int) -> None:
        passes = self.data_source.passes
        if not is_fabric_counting():
            passes.progress.set_epoch(epoch)
            if passes.progress.is_planned:
                set_batch_count(self)
            if passes.progress.loaded:
                set_batches_done(self, len(passes) - passes.count_left())
