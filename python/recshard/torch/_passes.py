"""Runs the passes of a `Loader`: starts its workers, and accounts for each batch that they give."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import torch
from torch.utils import data

from .._mix import Mix
from ._accelerate import Accelerated
from ._losses import Losses
from ._progress import Pass, Progress
from ._seeding import derive_seed
from ._steps import Steps
from ._workers import BatchResult


class Passes:
    """The part of a `Loader` that its `dataset` and its `sampler` share with it."""

    def __init__(
        self,
        progress: Progress,
        steps: Steps,
        workers: data.DataLoader[Any],
        mark_fillers: bool,
    ) -> None:
        self.progress, self.steps, self.workers = progress, steps, workers
        self._mark_fillers = mark_fillers
        self.losses = Losses(None)
        # Set once Accelerate or the Trainer has taken the loader.
        self.accelerated: Accelerated | None = None

    def __len__(self) -> int:
        return self.steps.count(self.progress.whole())

    @property
    def step_size(self) -> int:
        """The records of one step of all ranks."""
        return self.steps.batch_size * self.progress.whole().world_size

    def count_left(self) -> int:
        """How many batches of the current epoch are still to come."""
        rest = self.progress.whole()
        rest.start = self.progress.reached
        return self.steps.count(rest)

    def accelerate(self, accelerated: Accelerated) -> None:
        self.accelerated, self.progress.ranks.of_trainer = accelerated, accelerated.ranks
        self.steps.batch_size = self.progress.batch_size = accelerated.batch_size
        self.steps.are_gathered = True

    def run(self) -> Generator[Any, None, None]:
        """The batches of the next pass, which begins when the first is asked for."""
        current, taken = self.progress.begin(), 0
        skip_damaged, max_lost = current.epoch()._loss_limits()
        losses = self.losses = Losses(max_lost)
        results = self._results(current, skip_damaged)
        if current.keeps_fillers:
            count = self.steps.count(current)
            groups: Iterable[tuple[list[BatchResult], bool]]
            groups = (([result], number == count) for number, result in enumerate(results, 1))
        else:
            groups = _with_empty_successors(results)
        accelerated, step_size = self.accelerated, self.steps.batch_size * current.world_size
        with accelerated.during_pass() if accelerated else contextlib.nullcontext():
            for group, is_last in groups:
                left = len(current.source) - current.start - taken * current.world_size
                for result in group:
                    losses.admit(result)
                    taken += result.covered
                self.progress.advance(current, taken)
                # Trainers take the last batch and ask for no more, so the count comes before that.
                if is_last:
                    losses.report(current.options["epoch"], taken)
                if group[0].items:
                    batch = self._assemble(group[0])
                    remainder = left if is_last and left < step_size else 0
                    yield accelerated.hand_over(batch, is_last, remainder) if accelerated else batch
        self.progress.finish(current)

    def _assemble(self, result: BatchResult) -> Any:
        mask = [torch.from_numpy(result.is_filler)] if self._mark_fillers else []
        items = (*result.items, *mask)
        return items if len(items) > 1 else items[0]

    def _results(self, current: Pass, skip_damaged: bool) -> Iterator[BatchResult]:
        options, source = current.options, current.source
        # Workers read only what they can without sharing a chunk, a filler or a loss budget.
        is_plain = not (options["window"] or options["lanes"] or options["by_length"])
        workers_read = self.workers.num_workers > 0 and is_plain and not skip_damaged
        sources = source.sources if isinstance(source, Mix) else [source]
        workers_read = workers_read and not any(one._needs_windows for one in sources)
        errors = self.steps.begin(current, workers_read)
        yield from self._start_workers(derive_seed(options["seed"], options["epoch"], current.rank))
        if errors:
            raise errors.pop()

    def _start_workers(self, seed: int) -> Iterator[BatchResult]:
        """Lends the DataLoader a generator, without which it would draw from the caller's."""
        given = self.workers.generator
        self.workers.generator = given or torch.Generator().manual_seed(seed)
        try:
            return iter(self.workers)
        finally:
            # An older PyTorch cannot pickle a generator, and so could not pickle this loader.
            self.workers.generator = given


def _with_empty_successors(
    results: Iterator[BatchResult],
) -> Iterator[tuple[list[BatchResult], bool]]:
    """Each result with those after it that have lost all their records, and whether it is last.

    Where lost records are left out, only reading ahead shows which batch ends the pass.
    """
    group: list[BatchResult] = []
    try:
        for result in results:
            if result.items and group:
                yield group, False
                group = []
            group.append(result)
    except Exception:
        if group:
            yield group, False
        raise
    if group:
        yield group, True
