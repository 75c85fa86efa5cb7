"""The library's orders, for PyTorch's own loaders."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from torch.utils.data import DistributedSampler

from .._mix import Mix
from .._native import Dataset
from ._progress import Progress, Ranks
from ._trainers import is_accelerate_sharding, is_fabric_counting


class Sampler(DistributedSampler[int]):
    """One rank's indices, for PyTorch's own loaders. It has the orders and the state of `Loader`.

    A `DataLoader` takes indices ahead of its batches, so save the state through torchdata's
    `StatefulDataLoader`. Each pass is the next epoch, until `set_epoch` is first called. Where
    Accelerate shards the `DataLoader`, the sampler gives it all the indices. It derives from
    `DistributedSampler` only so that Lightning does not shard it again.

    Args:
        dataset: A dataset, a view or a mix. For a mix, the indices refer to its `records`.
        seed: The seed of the shuffle.
        shuffle: False keeps the stored order.
        window, lanes: As for `Loader`.
        by_length, group: As for `Dataset.epoch`. Give both.
        exclude, tail, rank, world_size: As for `Loader`.

    Example:
        >>> from recshard.torch import Sampler
        >>> ds = recshard.convert([b"%d" % n for n in range(6)], "numbers")
        >>> sampler = Sampler(ds, shuffle=False, rank=1, world_size=2)
        >>> list(sampler)
        [1, 3, 5]
    """

    def __init__(
        self,
        dataset: Dataset | Mix,
        seed: int = 0,
        *,
        shuffle: bool = True,
        window: int | None = None,
        lanes: int | None = None,
        by_length: str | None = None,
        group: int | None = None,
        exclude: Iterable[int] | None = None,
        tail: Literal["keep", "drop", "pad"] = "pad",
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        order = dict(window=window, lanes=lanes, by_length=by_length, group=group, exclude=exclude)
        self._progress = Progress(
            dataset, Ranks(rank, world_size), seed=seed, shuffle=shuffle, tail=tail, **order
        )
        # The epoch that `set_epoch` has chosen for the next pass.
        self._chosen: int | None = None
        self._counts_epochs = True
        len(self)  # Bad arguments fail here.

    def __len__(self) -> int:
        """The number of this rank's indices in a whole epoch, also after a resume."""
        self._join_trainer()
        return len(self._progress.whole().epoch())

    def __iter__(self) -> Iterator[int]:
        self._join_trainer()
        current, self._chosen = self._progress.begin(), None
        # A StatefulDataLoader starts passes that it never uses, which must not undo `set_epoch`.
        self._progress.moves_on = self._counts_epochs
        batches = current.epoch().index_batches(1024)
        for indices, _ in batches:
            for index, position in zip(indices, batches.positions, strict=True):
                self._progress.advance(current, position - current.rank + current.world_size)
                yield index
        self._progress.finish(current)

    def _join_trainer(self) -> None:
        """Accelerate shards every DataLoader that it prepares, and so needs all the indices."""
        if is_accelerate_sharding():
            self._progress.ranks.of_trainer = (0, 1)

    @property
    def epoch(self) -> int:  # type: ignore[override]
        """The number of the current epoch.

        Example:
            >>> sampler.epoch
            0
        """
        return self._progress.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order. A state that was loaded for the same epoch keeps its place.

        Args:
            epoch: Its number.

        Example:
            >>> sampler.set_epoch(3)
            >>> sampler.epoch
            3
        """
        if not is_fabric_counting():
            self._progress.set_epoch(epoch)
            self._chosen, self._counts_epochs = epoch, False

    def state_dict(self) -> dict[str, Any]:
        """Returns the sampler's place, which counts the indices that it has given out.

        Example:
            >>> _ = next(iter(sampler))
            >>> sampler.state_dict()["start"]
            2
        """
        return self._progress.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Goes on from a checkpoint, in the epoch that `set_epoch` has just chosen, if any.

        Args:
            state: The `state_dict()` of a sampler or of a `Loader`.

        Example:
            >>> _ = next(iter(sampler))
            >>> resumed = Sampler(ds, shuffle=False)
            >>> resumed.load_state_dict(sampler.state_dict())
            >>> list(resumed)
            [2, 3, 4, 5]
        """
        self._progress.load_state_dict(state)
        # StatefulDataLoader hands over its state only as a pass begins, after `set_epoch`.
        if self._chosen is not None:
            self._progress.set_epoch(self._chosen)
