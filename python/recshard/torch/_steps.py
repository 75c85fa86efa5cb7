"""What the rank's own process sends to the workers for each batch."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._errors import Error
from .._native import Batches, BufferRing, Epoch
from ._progress import Pass
from ._ring import Ring


class Step(NamedTuple):
    """All that a batch is made from, so that even a persistent worker needs no other news."""

    seed: int
    epoch: int
    keeps_fillers: bool
    # The arrays, or one item: the records, their bytes, or None if a worker is to read them.
    contents: list[Any]
    indices: list[int]
    positions: list[int]
    is_filler: Any
    # How many records all the ranks together have had after this step.
    reached: int


class Steps:
    """The DataLoader's sampler. It runs in the rank's own process, ahead of the training loop."""

    def __init__(self, batch_size: int | None, drop_last: bool, columns: dict[str, Any]) -> None:
        """`batch_size` is None if the epochs plan their batches."""
        self.batch_size, self.drop_last, self.columns = batch_size, drop_last, columns
        # Whether the trainer joins the batches of all ranks, as Accelerate's `gather` does.
        self.are_gathered = False
        # The reading that the next iteration takes over.
        self.pending: Reading | None = None

    def epoch(self, current: Pass) -> Epoch:
        if not self.are_gathered or self.batch_size is None:
            return current.epoch()
        # A padded last batch would be full, and so would not be dropped.
        tail = "drop" if self.drop_last and current.world_size > 1 else current.options["tail"]
        return current.epoch(whole_batches=self.batch_size, tail=tail)

    def batches(self, epoch: Epoch, pinned: BufferRing | None = None) -> Batches:
        size, drop_last = self.batch_size, self.drop_last
        if self.columns:
            return epoch._loader_batches(size, drop_last=drop_last, ring=pinned, **self.columns)
        return epoch.batches(size, drop_last=drop_last, mark_fillers=True)

    def count(self, current: Pass) -> int:
        return len(self.batches(self.epoch(current)))

    def after(self, current: Pass, count: int) -> tuple[Epoch, Batches]:
        """The epoch of a pass once `count` batches are over, and the indices of the others."""
        epoch = self.epoch(current)
        batches = epoch.index_batches(self.batch_size, drop_last=self.drop_last)
        batches.skip(count)
        return epoch, batches

    def __iter__(self) -> Iterator[Step]:
        # A DataLoader may make an iterator that it never starts.
        reading, self.pending = self.pending, None
        yield from reading or ()


class Reading:
    """The steps of one pass."""

    def __init__(
        self,
        steps: Steps,
        current: Pass,
        make_ring: Callable[[], Ring] | None,
        pinned: BufferRing | None,
    ) -> None:
        """`make_ring` is given if there are workers, and is called if they cannot read by index.

        Arrays go into the buffers of `pinned`.
        """
        self._options, epoch = current.options, steps.epoch(current)
        self.epoch, size, drop_last = epoch, steps.batch_size, steps.drop_last
        self._sends_indices = make_ring is not None and epoch.suits_reading_by_index
        self.ring = make_ring() if make_ring and not self._sends_indices else None
        if self._sends_indices:
            self.batches = epoch.index_batches(size, drop_last=drop_last)
        elif self.ring:
            self.batches = epoch.raw_batches(size, self.ring.allocate, drop_last=drop_last)
        else:
            self.batches = steps.batches(epoch, pinned)
        # The error that ended the pass. The batches before it are still to be delivered.
        self.error: Error | None = None

    def __iter__(self) -> Iterator[Step]:
        epoch, batches = self.epoch, self.batches
        of_pass = self._options["seed"], self._options["epoch"], epoch.keeps_fillers
        try:
            for *contents, is_filler in batches:
                if self._sends_indices:
                    contents = [None]
                elif self.ring:
                    contents = [self.ring.lend(ends=contents[1])]
                places = batches.indices, batches.positions
                yield Step(*of_pass, contents, *places, is_filler, epoch.start)
        except Error as error:
            self.error = error
