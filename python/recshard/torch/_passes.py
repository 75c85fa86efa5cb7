"""Runs the passes of a `Loader`: starts its workers, and accounts for each batch that they give."""

import contextlib
import dataclasses
import warnings
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import torch
from torch.utils import data

from .._errors import ArgumentError, DamageWarning
from .._mix import Mix
from .._native import Epoch
from ._device import Transfer
from ._progress import Progress
from ._ring import Ring, shared_memory
from ._seeding import derive_seed
from ._stats import no_waits, timed
from ._steps import Reading, Steps
from ._trainers import Accelerated
from ._workers import BatchResult

_MAX_WARNINGS = 10


class Passes:
    """The part of a `Loader` that its `dataset` and its `sampler` share with it."""

    def __init__(
        self,
        progress: Progress,
        steps: Steps,
        workers: data.DataLoader[Any],
        mark_fillers: bool,
        device: torch.device | None,
    ) -> None:
        self.progress, self.steps, self.workers = progress, steps, workers
        self._mark_fillers, self._device = mark_fillers, device
        self.stats = no_waits()
        # Set once Hugging Face's Trainer, which takes no tuples, has taken the loader.
        self.needs_dicts = False
        self.skipped: list[tuple[int, str]] = []
        self._kept_memory: Any = None
        # Set once Accelerate or the Trainer has taken the loader.
        self.accelerated: Accelerated | None = None

    def __len__(self) -> int:
        return self.steps.count(self.progress.upcoming())

    @property
    def step_size(self) -> int:
        """The records of one step of all ranks. With planned batches, that is a mean."""
        whole = self.progress.whole()
        size = self.steps.batch_size or len(whole.epoch()) // max(self.steps.count(whole), 1)
        return size * whole.world_size

    def indices(self, step: int, epoch: int | None, rank: int | None) -> list[int]:
        """See `Loader.indices`."""
        whole = self.progress.whole(needs_rank=rank is None)
        began_at, whole.rank = self.progress.began_at, whole.rank if rank is None else rank
        number = self.progress.epoch if epoch is None else epoch
        if number != whole.options["epoch"]:
            whole.options["epoch"], whole.resumed_from, began_at = number, None, 0
        count, resumed = self.steps.count(whole), dataclasses.replace(whole, start=began_at)
        if not 0 <= step < count:
            raise ArgumentError(f"there is no step {step}, since the epoch has {count}")
        # After a resume on other ranks, the batches may start elsewhere than in a whole epoch.
        before = count - self.steps.count(resumed)
        current, skipped = (resumed, step - before) if step >= before else (whole, step)
        indices, _ = next(self.steps.after(current, skipped)[1])
        return list(indices)

    def count_left(self) -> int:
        """How many batches of the current epoch are still to come."""
        rest = self.progress.whole()
        rest.start = self.progress.reached
        return self.steps.count(rest)

    def accelerate(self, accelerated: Accelerated) -> None:
        self.accelerated, self.progress.ranks.of_trainer = accelerated, accelerated.ranks
        if not self.progress.is_planned:
            self.steps.batch_size = self.progress.batch_size = accelerated.batch_size
        self.steps.are_gathered = True

    def run(self) -> Generator[Any, None, None]:
        """The batches of the next pass, which begins when the first is asked for."""
        current, accelerated = self.progress.begin(), self.accelerated
        stats = self.stats = no_waits()
        transfer = Transfer(self._device, stats) if self._device else None
        make_ring = self._ring if self.workers.num_workers else None
        reading = Reading(self.steps, current, make_ring, transfer.ring if transfer else None)
        epoch, number = reading.epoch, current.options["epoch"]
        self.skipped, epoch.warns_at_end = [], False
        skipped = self.skipped
        results = self._results(reading, derive_seed(current.options["seed"], number, current.rank))
        results = timed(results, epoch, stats)
        results = transfer.run(results) if transfer else results
        # The library decodes the images of `features`, and counts their failures itself.
        skips_images = self.steps.columns.get("on_error") == "skip"
        failed = "the image could not be decoded" if self.steps.columns else "the transform failed"
        groups: Iterable[tuple[list[BatchResult], bool]]
        if epoch.keeps_fillers:
            count = len(reading.batches)
            groups = (([result], place == count) for place, result in enumerate(results, 1))
        else:
            groups = _with_empty_successors(results)
        reached, step_size = current.start, (self.steps.batch_size or 0) * current.world_size
        with accelerated.during_pass() if accelerated else contextlib.nullcontext():
            for group, is_last in groups:
                for result in group:
                    _admit_failures(epoch, result.failures, skipped)
                if skips_images:
                    skipped += epoch._failures(len(skipped))
                left = len(current.source) - reached
                reached = epoch.start if is_last else group[-1].reached
                self.progress.advance(current, reached)
                # Trainers take the last batch and ask for no more, so the count comes before that.
                if is_last:
                    _report_losses(epoch, number, failed, len(skipped))
                if group[0].items:
                    batch = self._assemble(group[0])
                    stats["batches"] += 1
                    remainder = left if is_last and left < step_size else 0
                    yield accelerated.hand_over(batch, is_last, remainder) if accelerated else batch
        if reached == current.start:
            # No batch came, which may be because damage has taken all the records.
            self.progress.advance(current, epoch.start)
            skipped += epoch._failures(len(skipped))
            _report_losses(epoch, number, failed, len(skipped))
        self.progress.finish(current)

    def _assemble(self, result: BatchResult) -> Any:
        mask = [torch.as_tensor(result.is_filler)] if self._mark_fillers else []
        items = (*result.items, *mask)
        if self.needs_dicts and mask and self.steps.columns and len(items) == 2:
            if isinstance(items[0], dict) and "is_filler" not in items[0]:
                return items[0] | {"is_filler": items[1]}
        return items if len(items) > 1 else items[0]

    def _ring(self) -> Ring:
        workers, source = self.workers, self.progress.source
        # Persistent workers keep the memory that they started with.
        memory = self._kept_memory
        if memory is None:
            records = source.records if isinstance(source, Mix) else source
            record_bytes = records.record_bytes // max(len(records), 1)
            batches = workers.num_workers * (workers.prefetch_factor or 1) + 1
            batch_bytes = record_bytes * min(
                self.step_size // self.progress.whole().world_size, len(source)
            )
            memory = shared_memory(batch_bytes, batches)
            self._kept_memory = memory if workers.persistent_workers else None
        return Ring(memory)

    def _results(self, reading: Reading, seed: int) -> Iterator[BatchResult]:
        self.steps.pending = reading
        for result in self._start_workers(seed, reading.ring):
            if reading.ring is not None:
                reading.ring.take_back()
            yield result
        if reading.error is not None:
            raise reading.error

    def _start_workers(self, seed: int, ring: Ring | None) -> Iterator[BatchResult]:
        """Lends the DataLoader a generator, without which it would draw from the caller's."""
        given = self.workers.generator
        self.workers.generator = given or torch.Generator().manual_seed(seed)
        maker: Any = self.workers.dataset
        maker.memory = ring.memory if ring else b""
        if ring is None and self.workers.persistent_workers and self._kept_memory is None:
            # These workers start with none, so a later pass that needs it must use the pipe.
            self._kept_memory = bytearray()
        try:
            return iter(self.workers)
        finally:
            maker.memory = b""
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


def _admit_failures(
    epoch: Epoch, failures: list[tuple[int, str]], skipped: list[tuple[int, str]]
) -> None:
    """Adds the failures of a batch to `skipped`. The epoch holds them to its loss budget."""
    for index, cause in failures:
        skipped.append((index, cause))
        reason = f"the transform failed for record {index}: {cause}"
        if len(skipped) <= _MAX_WARNINGS:
            warnings.warn(f"lost: {reason}", DamageWarning, stacklevel=3)
        epoch.count_failure(reason)


def _report_losses(epoch: Epoch, number: int, cause: str, failed: int) -> None:
    if epoch.skipped:
        warnings.warn(
            f"epoch {number} has skipped {epoch.skipped} of this rank's {len(epoch)} records: "
            f"{cause} for {failed}, and {epoch.skipped - failed} are damaged",
            DamageWarning,
            stacklevel=3,
        )
