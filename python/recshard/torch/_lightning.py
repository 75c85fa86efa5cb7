"""Keeps a loader in agreement with Lightning's Trainer and Fabric, neither of which is imported."""

from typing import Any

from ._callers import caller

_TRAINERS = ("lightning.pytorch", "pytorch_lightning")
_FABRICS = ("lightning.fabric", "lightning_fabric")


def _caller(packages: tuple[str, ...], module: str, function: str | None = None) -> Any:
    return caller(*(f"{package}.{module}" for package in packages), function=function)


def ranks_of_trainer() -> tuple[int, int] | None:
    """The rank and the world size that the running Trainer would give a DistributedSampler."""
    return _ranks_of(_caller(_TRAINERS, "trainer.trainer"))


def ranks_of_fabric() -> tuple[int, int] | None:
    """Likewise for a Fabric that is setting up the loader."""
    return _ranks_of(_caller(_FABRICS, "fabric", "setup_dataloaders"))


def _ranks_of(trainer: Any) -> tuple[int, int] | None:
    if trainer is None:
        return None
    share = getattr(trainer.strategy, "distributed_sampler_kwargs", None)
    return (share["rank"], share["num_replicas"]) if share else (0, 1)


def is_fabric_counting() -> bool:
    """Whether Fabric is setting the epoch. It counts from 0 in each run, even after a resume."""
    return _caller(_FABRICS, "wrappers", "__iter__") is not None


def is_saving_within_step() -> bool:
    """Whether a checkpoint is being saved while the latest batch has not yet been trained on."""
    loop = _caller(_TRAINERS, "loops.fit_loop", "on_save_checkpoint")
    if loop is None or loop._data_fetcher is None:
        return False
    counts = loop.epoch_loop.batch_progress.current
    return bool(counts.ready > counts.processed or loop._data_fetcher.fetched == counts.ready + 1)


def set_batches_done(sampler: object, done: int) -> None:
    """Tells a Trainer that is resuming how many of the epoch's batches are behind it.

    The Trainer ends an epoch and validates by its own count. That count is off if the ranks or the
    batch size have changed, and after a checkpoint from within a step or between two epochs.
    """
    loop = _caller(_TRAINERS, "loops.fit_loop", "on_advance_start")
    loaders = loop._combined_loader.flattened if loop and loop.restarting else []
    # With several loaders, the count is that of the longest.
    if [getattr(loader, "sampler", None) for loader in loaders] == [sampler]:
        progress = loop.epoch_loop.batch_progress
        progress.current.increment_by(done - progress.current.processed)
        if done < loop.max_batches:
            progress.is_last_batch = False
