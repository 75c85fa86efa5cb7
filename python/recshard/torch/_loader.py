"""Batches of tensors for one rank."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from torch.utils import data

from .._errors import ArgumentError
from .._mix import Mix
from .._native import Dataset
from . import _trainers
from ._by_number import BatchesByNumber, BatchNumbers
from ._collate import Pad
from ._device import has_streams, parse_device
from ._passes import Passes
from ._progress import Progress, Ranks
from ._stats import Stats
from ._steps import Steps
from ._trainers import Accelerated, caller, calls, is_called_from
from ._workers import BatchResult, ColumnBatches, RecordBatches, with_small_floats


def _as_is(batch: Any) -> Any:
    return batch


class Loader(data.DataLoader[Any]):
    """A `DataLoader` for one rank, which stops and resumes on any number of ranks and workers.

    Each pass is the next epoch. With `features`, the library's threads fill the tensors and no
    workers are started. Otherwise each record goes through `transform`, and each batch through
    `collate_fn`. While those two run, the global generators of Python, NumPy and PyTorch's CPU are
    seeded from the seed, the epoch and the position.

    Args:
        dataset: A dataset, a view or a mix.
        batch_size: The records of a batch, 1 by default. With a `budget` it is the most records,
            and has no default.
        features, labels: The fields that become tensors, as for `Epoch.batches`.
        dtype: The type to cast `features` to, of NumPy or PyTorch. A value beyond the range of
            bfloat16 or float8 is an error. PyTorch before 2.3 gets uint16 as int32, and wider
            unsigned types as int64.
        pad: The number that fills tensors up to the longest of the batch, or a dict with one for
            each field that needs it.
        drop_last: Leave out a last batch that is short.
        mark_fillers: Add a mask of the fillers to each batch, as its last item. Under Hugging
            Face's `Trainer`, it is the key "is_filler".
        seed: The seed of the shuffle.
        shuffle: False keeps the stored order.
        window, lanes: As for `Dataset.epoch`. If neither is given, remote and solid data get 192,
            96, 48, 24 or 8 lanes, whose windows together mix about 192 MiB. There are fewer for a
            small dataset, large chunks, many sources or `by_length`. `lanes=False` asks for a full
            shuffle all the same.
        by_length, budget, bucket: As for `Dataset.epoch`. A state resumes only with the same
            `budget`, `bucket` and `batch_size`.
        group: With `by_length`, how many records to keep together. The default is the records of
            one step of all ranks.
        exclude: Indices of records to leave out. A state that was saved without them still loads.
        tail: "pad" repeats some records as fillers, so that all ranks take as many steps. "drop"
            leaves the last records out, and "keep" reads each once.
        rank, world_size: The data-parallel rank and the number of such ranks. By default they come
            from the trainer, from `torch.distributed`, or from RANK and WORLD_SIZE, and are looked
            up for each pass. SLURM_PROCID stands in for RANK if SLURM_NTASKS equals WORLD_SIZE.
        transform: A function of one record.
        collate_fn: A function of a list of records. By default numbers, arrays and lists of numbers
            become tensors, dicts and tuples keep their form, and other values become lists. Shapes
            that differ without `pad`, or a field that only some records have, are a `RecordError`.
        on_error: "skip" puts a filler in the place of a record whose transform raises or whose
            image cannot be decoded, and lists it in `skipped`. Such records count against the
            dataset's `max_lost`.
        device: Where the tensors arrive, such as "cuda". Each batch is copied from pinned memory
            during the step before it. Images get their `mean`, `std` and `dtype` there.
        pin_memory: Give the tensors in pinned memory.
        **loader_options: Other keywords of `DataLoader`, such as `num_workers`.

    Example:
        >>> from recshard.torch import Loader
        >>> ds = recshard.convert([{"x": [n, n], "y": n} for n in range(6)], "points")
        >>> loader = Loader(ds, 2, "x", "y", shuffle=False)
        >>> next(iter(loader))[1]
        tensor([0, 1])
    """

    # With this, Accelerate's `save_state` and `load_state` include the loader.
    use_stateful_dataloader = True

    def __init__(
        self,
        dataset: Dataset | Mix,
        batch_size: int | None = None,
        features: Any = None,
        labels: Any = None,
        *,
        dtype: Any = None,
        pad: Pad = None,
        drop_last: bool = False,
        mark_fillers: bool = False,
        seed: int = 0,
        shuffle: bool = True,
        window: int | None = None,
        lanes: int | None = None,
        by_length: str | None = None,
        group: int | None = None,
        budget: float | None = None,
        bucket: str | None = None,
        exclude: Iterable[int] | None = None,
        tail: Literal["keep", "drop", "pad"] = "pad",
        rank: int | None = None,
        world_size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        device: Any = None,
        pin_memory: bool = False,
        **loader_options: Any,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in _NO_ARGUMENTS}
        if "sampler" in loader_options:
            Loader.__init__(self, **_arguments_of_copy(loader_options["sampler"]))
            return
        if features is not None and (transform or collate_fn):
            raise ArgumentError("transform and collate_fn work on records, so leave out features")
        if pad is not None and collate_fn:
            raise ArgumentError("pad is part of the default collation, so leave out collate_fn")
        if on_error not in ("raise", "skip"):
            raise ArgumentError(f'on_error is {on_error!r}, but must be "raise" or "skip"')
        if not loader_options.get("in_order", True):
            raise ArgumentError("batches must stay in order, or they could not be resumed")
        order: dict[str, Any] = dict(window=window, lanes=lanes, by_length=by_length, group=group)
        order |= dict(seed=seed, shuffle=shuffle, tail=tail, exclude=exclude)
        if budget is None and bucket is None:
            batch_size = 1 if batch_size is None else batch_size
        elif group is not None:
            raise ArgumentError("batches by budget or by bucket have no group, so leave it out")
        else:
            order |= dict(budget=budget, bucket=bucket, batch_size=batch_size, drop_last=drop_last)
        progress = Progress(dataset, Ranks(rank, world_size), **order)
        progress.batch_size, arguments["exclude"] = batch_size, progress.options["exclude"]
        device = parse_device(device)
        columns = dict(features=features, labels=labels, dtype=with_small_floats(dtype), pad=pad)
        columns |= dict(on_error=on_error, for_device=device is not None)
        if features is None and labels is None:
            columns = {}
        steps = Steps(None if progress.is_planned else batch_size, drop_last, columns)
        steps.count(progress.whole())  # Bad arguments fail here, and not in a worker.

        arguments |= loader_options
        self._num_workers: int = loader_options.get("num_workers", 0)
        maker: data.Dataset[BatchResult]
        if features is None:
            maker = RecordBatches(dataset, transform, collate_fn, pad, on_error == "skip")
            pin_memory = pin_memory or has_streams(device)
        else:
            # The library's threads fill the arrays, which leaves nothing for workers to do.
            maker, pin_memory = ColumnBatches(device is not None), pin_memory and device is None
            data.DataLoader(maker, **loader_options)  # Wrong options still fail.
            loader_options = {}
        workers = data.DataLoader(
            maker, None, sampler=steps, collate_fn=_as_is, pin_memory=pin_memory, **loader_options
        )
        self._passes = Passes(progress, steps, workers, mark_fillers, device)

        # Trainers take this DataLoader apart, so its parts are stand-ins that lead back to it.
        by_number = BatchesByNumber(self._passes, arguments)
        super().__init__(by_number, None, sampler=BatchNumbers(by_number), collate_fn=_as_is)
        vars(self).update(batch_size=batch_size, drop_last=drop_last)

    def __len__(self) -> int:
        """The number of batches in a whole epoch, also after a resume."""
        self._join_trainer()
        return len(self._passes)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._join_trainer()
        return self._passes.run()

    @property
    def epoch(self) -> int:
        """The number of the current epoch, or of the one at which a loaded state goes on.

        Example:
            >>> _ = list(loader)
            >>> loader.epoch
            1
        """
        return self._passes.progress.epoch

    @property
    def skipped(self) -> list[tuple[int, str]]:
        """The index and the error of each record that `on_error` has skipped in the latest pass.

        Example:
            >>> careful = Loader(ds, transform=lambda r: 1 / r["y"], on_error="skip", shuffle=False)
            >>> _ = list(careful)
            >>> [index for index, error in careful.skipped]
            [0]
        """
        return self._passes.skipped

    @property
    def stats(self) -> Stats:
        """How many seconds the loop has `waited` in the latest pass, for how many `batches`.

        That is the sum of the waits for `storage`, for `decoding`, which includes transforms and
        collation, and for the `copy` to the device. Work that overlaps the model's step is no wait.

        Example:
            >>> _ = list(loader)
            >>> loader.stats["batches"]
            3
        """
        stats = self._passes.stats.copy()
        stats["waited"] = stats["storage"] + stats["decoding"] + stats["copy"]
        return stats

    def indices(self, step: int, *, epoch: int | None = None, rank: int | None = None) -> list[int]:
        """Returns the indices of the records in the batch of a step. No record is read.

        They refer to the dataset, or to the `records` of a mix. `Dataset.origin` leads on to the
        stored records, and `exclude` takes them as they are.

        Args:
            step: Counts from 0 at the start of the epoch, also after a resume.
            epoch: By default the current epoch.
            rank: By default this rank.

        Example:
            >>> loader.indices(2)
            [4, 5]
        """
        return self._passes.indices(step, epoch, rank)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass. A state that was loaded for it keeps its place.

        Args:
            epoch: Its number. One before that of a loaded state is an error, since it would repeat
                epochs.

        Example:
            >>> loader.set_epoch(5)
            >>> loader.epoch
            5
        """
        self._passes.progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Returns the loader's place as a few numbers, for a checkpoint.

        It counts the batches that were returned, not those that were read ahead.

        Example:
            >>> loader.state_dict()["start"]
            2
        """
        progress = self._passes.progress
        if _trainers.is_saving_within_step():
            return progress.state_dict(progress.reached_before)
        return progress.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Goes on from a checkpoint, on the same dataset and any number of ranks and workers.

        Only the next pass starts in the middle. A state from after the end of a pass goes on with
        the next epoch.

        Args:
            state: A `state_dict()`. It brings its own seed, epoch, window, lanes and grouping.

        Example:
            >>> resumed = Loader(ds, 2, "y", shuffle=False)
            >>> resumed.load_state_dict(loader.state_dict())
            >>> list(resumed)
            [tensor([2, 3]), tensor([4, 5])]
        """
        self._passes.progress.load_state_dict(state)

    # The rest is what trainers look for in a DataLoader.

    def _join_trainer(self) -> None:
        """Hugging Face's Trainer relies on Accelerate, whether or not the loader was prepared."""
        if is_called_from("transformers") and (trainer := caller(("transformers",), "trainer")):
            from . import _transformers

            _transformers.attach(trainer)
            self._passes.needs_dicts = True
            if self._passes.accelerated is None:
                self._accelerate(trainer.accelerator, moves_batches=False)

    def _accelerate(self, accelerator: Any, moves_batches: bool | None) -> None:
        self._passes.accelerate(Accelerated(accelerator, self.batch_size or 1, moves_batches))

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate's `prepare` asks this first, and then takes the loader as it is."""
        for call in calls("accelerate.accelerator", function="prepare_data_loader"):
            self._accelerate(call["self"], call["device_placement"])
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    @property
    def total_batch_size(self) -> int:
        """The records of one step of all ranks.

        Example:
            >>> Loader(ds, 2, "y", rank=0, world_size=3).total_batch_size
            6
        """
        return self._passes.step_size

    @property
    def total_dataset_length(self) -> int:
        """The records of one epoch of all ranks.

        Example:
            >>> loader.total_dataset_length
            6
        """
        return len(self._passes.progress.source)

    @property
    def num_workers(self) -> int:
        """The number of workers that was asked for.

        Accelerate sees 0, since it copies this to a `DataLoader` that must start none.

        Example:
            >>> Loader(ds, num_workers=2).num_workers
            2
        """
        return 0 if is_called_from("accelerate") else self._num_workers

    @num_workers.setter
    def num_workers(self, _: int) -> None:
        pass

    @property
    def worker_init_fn(self) -> Callable[[int], None] | None:
        """The function that each worker calls first, as in `DataLoader`.

        Fabric asks for it before it copies the loader, which is when the loader learns its rank.

        Example:
            >>> loader.worker_init_fn is None
            True
        """
        if ranks := _trainers.ranks_of_fabric():
            self._passes.progress.ranks.of_trainer = ranks
            methods = ("set_epoch", "state_dict", "load_state_dict")
            vars(self).update({name: getattr(self, name) for name in methods})
        return self._passes.workers.worker_init_fn

    @worker_init_fn.setter
    def worker_init_fn(self, function: Callable[[int], None] | None) -> None:
        self._passes.workers.worker_init_fn = function or self._passes.workers.worker_init_fn


_NO_ARGUMENTS = ("self", "loader_options", "__class__")


def _arguments_of_copy(sampler: Any) -> dict[str, Any]:
    """To predict or to overfit, Lightning makes a loader again, unshuffled and with a `sampler`."""
    original = getattr(sampler, "data_source", None)
    if not isinstance(original, BatchesByNumber):
        raise ArgumentError("a Loader has an order of its own, so leave out sampler")
    arguments = original.arguments | {"shuffle": False}
    if isinstance(sampler, BatchNumbers):
        # Each record is predicted once, and the ranks need not keep in step.
        arguments |= {"tail": "keep", "drop_last": False}
    return arguments
