"""Where a record of a view is stored."""

from typing import NamedTuple

from ._native import Dataset


class Origin(NamedTuple):
    """A stored record, from `Dataset.origin`.

    Two origins are equal if they name the same record of the same shards.

    Attributes:
        dataset: All of the stored dataset, as it was opened.
        index: The record's index in that dataset.

    Example:
        >>> (origin,) = recshard.convert([b"a", b"b"], "letters")[1:].origin(0)
        >>> origin.dataset[origin.index]
        b'b'
    """

    dataset: Dataset
    index: int  # type: ignore[assignment]

    @property
    def path(self) -> str:
        """The path or URL by which the dataset was opened.

        Example:
            >>> origin.path
            'letters'
        """
        return self.dataset._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Origin) and self._key() == other._key()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str, int]:
        return self.dataset.identity, self.index

    def __repr__(self) -> str:
        return f"Origin(path={self.path!r}, index={self.index})"
