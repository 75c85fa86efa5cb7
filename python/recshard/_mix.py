"""Several datasets, drawn from in given shares."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError
from ._native import Dataset, Epoch, Mixture, concat

Weights = Sequence[float] | Mapping[int, Sequence[float]]


class Mix:
    """An order that draws from several datasets in given shares, as `mix` makes it.

    It has `len` and `epoch`, and can be pickled.

    Args:
        sources: The datasets, which must have one encoding and agreeing class names.
        weights: A number for each source, by default its length. A dict gives such lists by the
            position from which they hold, starting at 0.
        length: The records of an epoch, by default the sum of the sources' lengths. A source that
            runs out starts again in a new order.

    Attributes:
        sources: The datasets, as a tuple.
        records: The sources one after another. An epoch's indices refer to this dataset.

    Example:
        >>> web, code = recshard.convert([b"web"], "web"), recshard.convert([b"code"], "code")
        >>> mixed = recshard.Mix([web, code], weights=[3, 1], length=100)
        >>> len(mixed), len(mixed.records)
        (100, 2)
    """

    sources: tuple[Dataset, ...]
    records: Dataset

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
        self._drawn = self.records._drawn_by(self._mixture)

    def __len__(self) -> int:
        return len(self._mixture)

    def epoch(self, *arguments: Any, **options: Any) -> Epoch:
        """Returns one rank's share of a pass over the mix.

        Args:
            *arguments, **options: Those of `Dataset.epoch`.

        Example:
            >>> len(mixed.epoch(seed=1, rank=0, world_size=4))
            25
        """
        return self._drawn.epoch(*arguments, **options)

    def _suggested_lanes(self, is_grouped: bool) -> tuple[int, int] | None:
        return self._drawn._suggested_lanes(is_grouped)

    def _as_saved(self, state: dict[str, Any], shuffle: bool) -> "Mix":
        sources = self._drawn._sources_as_saved(state, shuffle)
        return Mix(sources, *self._arguments[1:]) if sources else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, self._arguments

    def __repr__(self) -> str:
        return f"<recshard.Mix of {len(self.sources)} sources: {len(self)} records>"


def mix(
    sources: Iterable[Dataset], weights: Weights | None = None, length: int | None = None
) -> Mix:
    """Draws records from several datasets in given shares.

    A saved state is accepted by any mix that has the same records before its `start`. So later
    weights and the length may change on resume, and a last source may be added whose weight was 0
    until then.

    Args:
        sources: The datasets, which must have one encoding and agreeing class names.
        weights: A number for each source, by default its length. A dict gives such lists by the
            position from which they hold, starting at 0.
        length: The records of an epoch, by default the sum of the sources' lengths. A source that
            runs out starts again in a new order.

    Example:
        >>> web, code = recshard.convert([b"web"], "web"), recshard.convert([b"code"], "code")
        >>> list(recshard.mix([web, code], weights=[3, 1], length=100).epoch()).count(b"web")
        75
    """
    return Mix(sources, weights, length)
