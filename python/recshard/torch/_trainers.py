"""Keeps a loader in agreement with Lightning's Trainer, Fabric and Accelerate.

Trainers hand a loader nothing: they rebuild a DataLoader around their own settings, which would
lose a `Loader`'s order and state. So a `Loader` looks up the call stack for those settings instead,
and imports no trainer that is not running.
"""

import contextlib
import sys
from collections.abc import Iterator, Sized
from typing import Any

from torch.utils import data

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_FABRIC = ("lightning.fabric", "lightning_fabric")


def calls(*modules: str, function: str | None = None) -> Iterator[dict[str, Any]]:
    """The variables of each running method of these `modules`, from the innermost outwards."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        # Reading a frame's variables keeps them alive, so only those of a match are read.
        if frame.f_globals.get("__name__") in modules and function in (None, frame.f_code.co_name):
            if "self" in frame.f_locals:
                yield frame.f_locals


def caller(packages: tuple[str, ...], module: str, function: str | None = None) -> Any:
    """The object of the innermost such method, in `module` of one of `packages`, or None."""
    modules = (f"{package}.{module}" for package in packages)
    return next((call["self"] for call in calls(*modules, function=function)), None)


def is_called_from(package: str) -> bool:
    """Whether the code that has called into this package belongs to `package`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")


def ranks_of_lightning() -> tuple[int, int] | None:
    """The rank and the world size that Lightning's Trainer would give a DistributedSampler."""
    return _ranks_of(caller(_LIGHTNING, "trainer.trainer"))


def ranks_of_fabric() -> tuple[int, int] | None:
    """Likewise for a Fabric that is setting up the loader."""
    return _ranks_of(caller(_FABRIC, "fabric", "setup_dataloaders"))


def _ranks_of(trainer: Any) -> tuple[int, int] | None:
    if trainer is None:
        return None
    share = getattr(trainer.strategy, "distributed_sampler_kwargs", None)
    return (share["rank"], share["num_replicas"]) if share else (0, 1)


def is_fabric_counting() -> bool:
    """Whether Fabric is setting the epoch. It counts from 0 in each run, even after a resume."""
    return caller(_FABRIC, "wrappers", "__iter__") is not None


def is_saving_within_step() -> bool:
    """Whether Lightning is saving a checkpoint before it has trained on the latest batch."""
    loop = caller(_LIGHTNING, "loops.fit_loop", "on_save_checkpoint")
    if loop is None or loop._data_fetcher is None:
        return False
    counts = loop.epoch_loop.batch_progress.current
    return bool(counts.ready > counts.processed or loop._data_fetcher.fetched == counts.ready + 1)


def set_batch_count(sampler: Sized) -> None:
    """Tells Lightning's Trainer, as an epoch starts, how many batches that has.

    The Trainer counts them only once, and the epochs of a mix with a budget or a bucket differ.
    """
    loop = _starting_loop(sampler)
    # A limit of 1.0 means all the batches, and a limit of 1 means one.
    if loop is None or repr(loop.trainer.limit_train_batches) != "1.0":
        return
    count, trainer = len(sampler), loop.trainer
    loop._combined_loader.limits = [count]
    loop.max_batches = loop._data_fetcher.length = count
    if isinstance(trainer.val_check_interval, float) and trainer.val_check_batch is not None:
        trainer.val_check_batch = max(1, int(count * trainer.val_check_interval))


def _starting_loop(sampler: object) -> Any:
    """The loop of a Trainer that is starting an epoch with this `sampler` alone, or None.

    With several loaders, the Trainer counts the batches of the longest.
    """
    loop = caller(_LIGHTNING, "loops.fit_loop", "on_advance_start")
    loaders = loop._combined_loader.flattened if loop else []
    return loop if [getattr(loader, "sampler", None) for loader in loaders] == [sampler] else None


def set_batches_done(sampler: object, done: int) -> None:
    """Tells Lightning's Trainer, as it resumes, how many of the epoch's batches are behind it.

    The Trainer ends an epoch and validates by its own count. That count is off if the ranks or the
    batch size have changed, and after a checkpoint from within a step or between two epochs.
    """
    loop = _starting_loop(sampler)
    if loop is not None and loop.restarting:
        progress = loop.epoch_loop.batch_progress
        progress.current.increment_by(done - progress.current.processed)
        if done < loop.max_batches:
            progress.is_last_batch = False


def is_accelerate_sharding() -> bool:
    """Whether a sampler is being read by a DataLoader that Accelerate shards by itself."""
    readers = {type(call["self"]).__name__ for call in calls("accelerate.data_loader")}
    return not readers.isdisjoint({"BatchSamplerShard", "DataLoaderDispatcher"})


class Accelerated:
    """Does for a `Loader` what Accelerate's own wrapper does for a DataLoader.

    That wrapper would rebuild the loader from its parts. So `prepare` returns a `Loader` as it is,
    and this keeps the accelerator's settings and tells it where a pass is.
    """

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
