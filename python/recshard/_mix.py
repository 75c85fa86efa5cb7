"""Several datasets, drawn from in given shares."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError
from ._native import Dataset, Epoch, Mixture, concat

Weights = Sequence[float] | Mapping[int, Sequence[float]]


class Mix:
    """An order over several sources, from `recshard.mix`. It has `len` and `epoch`, and pickles."""

    sources: tuple[Dataset, ...]
    records: Dataset
    """The sources one after another. An epoch's `number` and `indices()` refer to this."""

    def __init__(
        self, sources: Iterable[Dataset], weights: Weights | None = None, length: int | None = None
    ) -> None:
        if isinstance(sources, Dataset):
            raise ArgumentError("give a list of datasets, as from recshard.open")
        given = weights if isinstance(weights, Mapping) else {0: weights}
        phases = {operator.index(at): list(row) for at, row in given.items() if row is not None}
        if weights is not None and min(phases, default=None) != 0:
            raise ArgumentError("the first weights must be for position 0")
        if length is not None and length < 0:
            raise ArgumentError(f"the length is {length}, but must not be negative")
        self.sources = tuple(sources)
        self._arguments = (self.sources, phases or None, length)
        self._mixture = Mixture(self.sources, list(phases.items()), length)
        self.records = concat(self.sources)

    def __len__(self) -> int:
        return len(self._mixture)

    def epoch(self, *arguments: Any, **options: Any) -> Epoch:
        """One rank's records of an epoch. The arguments are those of `Dataset.epoch`."""
        options["_mix"] = self._mixture
        return self.records.epoch(*arguments, **options)

    def _suggested_lanes(self, is_grouped: bool) -> tuple[int, int] | None:
        return self.records._suggested_lanes(is_grouped, self._mixture)

    def _as_saved(self, state: dict[str, Any], shuffle: bool) -> "Mix":
        sources = self.records._sources_as_saved(state, shuffle, self._mixture)
        return Mix(sources, *self._arguments[1:]) if sources else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, self._arguments

    def __repr__(self) -> str:
        return f"<recshard.Mix of {len(self.sources)} sources: {len(self)} records>"


def mix(
    sources: Iterable[Dataset], weights: Weights | None = None, length: int | None = None
) -> Mix:
    """Draws records from `sources` in the shares that `weights` give, by default their lengths.

    weights: a number for each source, or a dict of those by the position from which they hold.
    length: the positions of an epoch, by default the sum of the lengths. A source that runs out
        starts again in a new order.

    A saved state is accepted by any mix that has the same records before its `start`, so later
    weights and the length may change on resume.
    """
    return Mix(sources, weights, length)
