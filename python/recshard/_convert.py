"""Writes a dataset from Python's iterables and tables."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from ._errors import CorruptError, RecordTypeError
from ._native import Dataset, Epoch, Records, Writer, open, parity_share, protect
from ._tables import Rows, is_hugging_face, prepare_table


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
    """Writes records as a dataset, and opens it. If the records raise, nothing is published.

    Args:
        records: An iterable of records, a table, or a function that returns either. A table gives a
            record for each row. It is a pandas frame, a Hugging Face dataset, or anything that has
            `__arrow_c_stream__`. Records that come straight from a dataset or an epoch keep their
            encoding.
        path: The dataset's folder or URL.
        shards: Write this many shards. By default a new one starts at every 256 MiB.
        shuffle: Shuffle all the records.
        seed: The seed of that shuffle.
        parity: Protect the dataset with parity of this share, such as "10%".
        **options: The other options of `Writer`, such as `compression` and `overwrite`.

    Example:
        >>> ds = recshard.convert(({"n": n} for n in range(10)), "numbers", shards=2)
        >>> ds[3]
        {'n': 3}
    """
    if isinstance(records, str | bytes | os.PathLike | Mapping) and not is_hugging_face(records):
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
        if is_hugging_face(records):
            from ._huggingface import rows

            records = rows(records)
        return records, options
    if table := prepare_table(records, options):
        return table
    if isinstance(records, Dataset | Records | Epoch) and not options.get("encoding"):
        dataset = records if isinstance(records, Dataset) else records._dataset
        if dataset.encoding == "fields" and (features := _features(dataset)):
            options = options | {"metadata": features | dict(options.get("metadata") or {})}
        if not dataset._unpickles:
            return records, options | {"encoding": dataset.encoding}
        if dataset is records:
            return records, options | {"pickle": True}
    return records, options


def _features(dataset: Dataset) -> dict[str, bytes]:
    """The note of the class names and media types, for a copy of the dataset's records."""
    try:
        return {key: note for key, note in dataset.metadata.items() if key == "features"}
    except CorruptError:
        return {}  # Reading the records reports the damage, or skips it.


def write_all(writer: Writer, records: Iterable[Any] | Rows) -> None:
    if isinstance(records, Rows):
        for stream in records.streams:
            for batch in stream:
                writer._write_batch(batch, records.notes, records.is_opaque)
    else:
        for record in records:
            writer.write(record)
