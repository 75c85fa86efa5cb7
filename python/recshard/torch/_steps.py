"""What the rank's own process sends to the workers for each batch."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._errors import Error
from ._progress import Pass


class Step(NamedTuple):
    """All that a batch is made from, so that even a persistent worker needs no other news."""

    seed: int
    epoch: int
    positions: range
    is_filler: Any
    keeps_fillers: bool
    # The indices to read, or else what has been read: arrays, or numbers and stored records.
    indices: list[int] | None
    contents: list[Any]

    def count_damaged(self, total: int) -> int:
        """How many of its fillers stand in for damaged records, in an epoch of `total`."""
        return sum(self.positions[at] < total for at in self.is_filler.nonzero()[0])


class Steps:
    """The DataLoader's sampler. It runs in the rank's own process, ahead of the training loop."""

    def __init__(self, batch_size: int, drop_last: bool, columns: dict[str, Any]) -> None:
        self.batch_size, self.drop_last, self.columns = batch_size, drop_last, columns
        # Whether the trainer joins the batches of all ranks, as Accelerate's `gather` does.
        self.are_gathered = False
        self.current: Pass
        self.workers_read = False
        # The error that ended the current pass. The batches before it are still to be delivered.
        self.errors: list[Error] = []

    def begin(self, current: Pass, workers_read: bool) -> list[Error]:
        """Sets what the next iteration reads. Its error, if any, will appear in the result."""
        self.current, self.workers_read, self.errors = current, workers_read, []
        return self.errors

    def count(self, current: Pass) -> int:
        return len(self._batches(current, self.batch_size))

    def __iter__(self) -> Iterator[Step]:
        return self._steps(self.current, self.workers_read, self.errors)

    def _batches(self, current: Pass, size: int) -> Any:
        epoch = current.epoch()
        if self.columns["features"] is None and self.columns["labels"] is None:
            return epoch._stored_batches(size, self.drop_last)
        return epoch.batches(size, drop_last=self.drop_last, mark_fillers=True, **self.columns)

    def _parts(self, current: Pass) -> list[tuple[Pass, int, int]]:
        """The parts of a pass that are each dealt out in one way, with their batch size and count.

        Ranks usually take single records in turn. If their batches are gathered, the fillers must
        come last in the result, and an unshuffled epoch must come in order. For that they take
        whole batches in turn, which leaves each step with the same records.
        """
        size, count, ranks = self.batch_size, self.count(current), current.world_size
        if not self.are_gathered or ranks == 1:
            return [(current, size, count)]
        is_ordered = not (current.options["shuffle"] or current.options["lanes"])
        whole_steps, rest = divmod(len(current.source) - current.start, size * ranks)
        parts = [(dataclasses.replace(current, turn=size if is_ordered else 1), size, whole_steps)]
        if count > whole_steps:
            tail, turn = current.options["tail"], 1
            if tail == "pad" and (is_ordered or rest % ranks):
                turn = size if is_ordered else -(-rest // ranks)
            elif is_ordered and (tail == "drop" or rest % ranks == 0):
                turn = rest // ranks
            last = dataclasses.replace(current, start=len(current.source) - rest, turn=turn)
            parts.append((last, size if turn == 1 else turn, 1))
        return parts

    def _steps(self, current: Pass, workers_read: bool, errors: list[Error]) -> Iterator[Step]:
        try:
            for part, size, count in self._parts(current):
                yield from self._steps_of_part(part, size, count, workers_read)
        except Error as error:
            errors.append(error)

    def _steps_of_part(
        self, part: Pass, size: int, count: int, workers_read: bool
    ) -> Iterator[Step]:
        seed, epoch = part.options["seed"], part.options["epoch"]
        batches, all_indices = self._batches(part, size), part.indices()
        for taken in range(0, count * size, size):
            indices, contents = None, []
            if workers_read:
                indices = list(itertools.islice(all_indices, size))
                positions = part.positions(taken, len(indices))
                is_filler = np.array(positions) >= len(part.source)
            else:
                *contents, is_filler = next(batches)
                positions = part.positions(taken, len(is_filler))
            yield Step(seed, epoch, positions, is_filler, part.keeps_fillers, indices, contents)
