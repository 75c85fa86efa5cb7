"""Writes a dataset from Python's iterables and tables."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from ._errors import RecordTypeError
from ._native import Dataset, Epoch, Records, Writer, open, parity_share, protect
from ._tables import Rows, as_table


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = Iterable[Any] | ArrowStream


def convert(
    records: Source | Callable[[], Source],
    path: str | os.PathLike[str],
    shards: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    *,
    parity: str | float | None = None,
    **options: Any,
) -> Dataset:
    """Writes `records`, or what that function returns, as a dataset, and opens it.

    A pandas frame, or a table that has `__arrow_c_stream__`, gives a record for each row.
    `parity` is a share for `protect`, such as "10%".
    The options are those of `Writer`. If the records raise an error, nothing is published.
    """
    if isinstance(records, str | bytes | os.PathLike | Mapping):
        raise RecordTypeError(
            f"expected an iterable of records, not one {type(records).__name__}; "
            "put it in a list, or convert a file with `recshard.convert_files`"
        )
    share = None if parity is None else parity_share(parity)
    rows, options = prepare(records() if callable(records) else records, options)
    with Writer(path, shards=shards, shuffle=shuffle, seed=seed, **options) as writer:
        write_all(writer, rows)
        published = writer._publish()
    if share:
        protect(path, share, threads=options.get("threads", 0))
    dataset = open(path)
    published.confirm()
    return dataset


def prepare(records: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns what `write_all` takes, and the options with the encoding that the records have."""
    if options.get("pickle"):
        return records, options
    if table := as_table(records):
        return table, table.complete(options)
    if isinstance(records, Dataset | Records | Epoch) and not options.get("encoding"):
        return records, options | records._copy_options
    return records, options


def write_all(writer: Writer, records: Iterable[Any] | Rows) -> None:
    if isinstance(records, Rows):
        records.write_to(writer)
    else:
        for record in records:
            writer.write(record)
