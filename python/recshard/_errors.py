"""The errors. Each takes just a message, as PyTorch needs to raise it again from a worker."""

from typing import NamedTuple


class Error(Exception):
    """The base of all recshard's errors.

    Attributes:
        file: The path or URL of the file at fault, or None.
        offset: Where in that file the fault starts, or None.
        records: The range of the records concerned, or None.

    Example:
        >>> try:
        ...     recshard.open("nowhere")
        ... except recshard.Error as error:
        ...     print(error.file)
        nowhere
    """

    file: str | None = None
    offset: int | None = None
    records: range | None = None


class CorruptError(Error):
    """Stored bytes are wrong, cut off, missing or not recshard's.

    An iterator raises it again at each step, and never just ends.

    Example:
        >>> _ = recshard.convert([b"a", b"b"], "letters", shards=2)
        >>> os.remove("letters/data-00001-of-00002.recs")
        >>> try:
        ...     recshard.open("letters")[1]
        ... except recshard.CorruptError as error:
        ...     print(os.path.basename(error.file))
        data-00001-of-00002.recs
    """


class StorageError(Error, OSError):
    """Storage failed or refused, or another writer is at work. The data may be fine.

    Example:
        >>> writer = recshard.Writer("busy")
        >>> try:
        ...     recshard.Writer("busy")
        ... except recshard.StorageError:
        ...     print("caught")
        caught
    """


class NotFoundError(StorageError, FileNotFoundError):
    """There is no dataset at the path.

    Example:
        >>> try:
        ...     recshard.open("nowhere")
        ... except recshard.NotFoundError:
        ...     print("caught")
        caught
    """


class ExistsError(Error, FileExistsError):
    """There is already a dataset at the path. Give `overwrite=True` or `append=True`.

    Example:
        >>> ds = recshard.convert([{"n": 0}], "one")
        >>> try:
        ...     recshard.convert([{"n": 1}], "one")
        ... except recshard.ExistsError:
        ...     print("caught")
        caught
    """


class ChangedError(Error):
    """The dataset is no longer the one that was opened, pickled, saved or checkpointed.

    Example:
        >>> ds = recshard.convert([{"n": 0}], "one")
        >>> ds.save("view")
        >>> _ = recshard.convert([{"n": 1}], "one", overwrite=True)
        >>> try:
        ...     recshard.open("view")
        ... except recshard.ChangedError:
        ...     print("caught")
        caught
    """


class RecordError(Error, ValueError):
    """A record cannot be stored, or is not what a reader asked for.

    Example:
        >>> ds = recshard.convert([{"n": 300}], "large")
        >>> try:
        ...     next(ds.batches(1, "n", dtype="uint8"))
        ... except recshard.RecordError:
        ...     print("caught")
        caught
    """


class RecordTypeError(RecordError, TypeError):
    """A record or a field has a type that cannot be stored.

    Example:
        >>> try:
        ...     recshard.convert([{"x": object()}], "objects")
        ... except recshard.RecordTypeError:
        ...     print("caught")
        caught
    """


class FunctionError(Error):
    """The function of `map`, `add_columns` or `filter` has raised, or its process has died.

    `records` has the record's index, the message has the traceback, and the cause is the function's
    own error.

    Example:
        >>> ds = recshard.convert([{"n": 0}], "one")
        >>> try:
        ...     ds.filter(lambda r: 1 / r["n"], workers=0)
        ... except recshard.FunctionError as error:
        ...     print(error.records)
        range(0, 1)
    """


class OutOfRangeError(Error, IndexError):
    """There is no record with that index.

    Example:
        >>> ds = recshard.convert([{"n": 0}], "one")
        >>> try:
        ...     ds[1]
        ... except recshard.OutOfRangeError:
        ...     print("caught")
        caught
    """


class ArgumentError(Error, ValueError):
    """An argument cannot be used.

    Example:
        >>> ds = recshard.convert([{"n": 0}], "one")
        >>> try:
        ...     ds.epoch(rank=2, world_size=2)
        ... except recshard.ArgumentError:
        ...     print("caught")
        caught
    """


class DamageWarning(UserWarning):
    """Lost records were skipped, or a damaged file is being read from parity.

    Example:
        >>> _ = recshard.convert([b"a", b"b"], "letters", shards=2)
        >>> os.remove("letters/data-00001-of-00002.recs")
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=recshard.DamageWarning):
        ...     list(recshard.open("letters", skip_damaged=True))
        [b'a']
    """


class Gap(NamedTuple):
    """Records that damage has made unreadable.

    Attributes:
        file: The path or URL of the shard.
        bytes: The range of that file which holds the damage.
        records: The range of the lost records, by their indices in the stored dataset.
        open_ended: Whether an unknown number more are lost, as from a cut shard with no manifest.
        cause: What is wrong.

    Example:
        >>> _ = recshard.convert([b"a", b"b"], "letters", shards=2)
        >>> os.remove("letters/data-00001-of-00002.recs")
        >>> records = iter(recshard.open("letters", skip_damaged=True))
        >>> list(records), records.gaps[0].records
        ([b'a'], range(1, 2))
    """

    file: str
    bytes: range
    records: range
    open_ended: bool
    cause: str
