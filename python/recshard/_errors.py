"""The errors. Each takes just a message, as PyTorch needs to raise it again from a worker."""

from typing import NamedTuple


class Error(Exception):
    """The base of all recshard's errors, with the place of the fault where that is known."""

    file: str | None = None
    offset: int | None = None
    records: range | None = None


class CorruptError(Error):
    """Stored bytes are wrong, cut off, missing or not recshard's."""


class StorageError(Error, OSError):
    """Storage failed or refused, or another writer is at work. The data may be fine."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no dataset at the path."""


class ExistsError(Error, FileExistsError):
    """There is already a dataset at the path."""


class ChangedError(Error):
    """The dataset is no longer the one that was opened, pickled or being resumed."""


class RecordError(Error, ValueError):
    """A record cannot be stored, or is not what a reader asked for."""


class RecordTypeError(RecordError, TypeError):
    """A record or a field has a type that cannot be stored."""


class FunctionError(Error):
    """The function of `map`, `add_columns` or `filter` has raised, or its process has died.

    `records` has the record's index, the message has the traceback, and the cause is its error.
    """


class OutOfRangeError(Error, IndexError):
    """There is no record with that index."""


class ArgumentError(Error, ValueError):
    """An argument cannot be used."""


class DamageWarning(UserWarning):
    """`skip_damaged` has passed over lost records, or a damaged file is being read from parity."""


class Gap(NamedTuple):
    """Records that damage has made unreadable. If `open_ended`, an unknown number more are."""

    file: str
    bytes: range
    records: range
    open_ended: bool
    cause: str
