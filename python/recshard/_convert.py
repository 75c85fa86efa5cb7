"""Writes a dataset from Python's iterables and tables."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ._errors import ArgumentError, RecordTypeError
from ._native import ArrowInput, Dataset, Epoch, Records, Writer, open, parity_share, protect


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = Iterable[Any] | ArrowStream


@dataclass
class Rows:
    """Arrow streams, which the native module writes a batch at a time."""

    streams: Iterable[ArrowInput]
    # The notes of the fields that the columns were read from, as JSON.
    notes: str = "[]"
    # Whether the one column is the records themselves.
    is_opaque: bool = False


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
    if table := _prepare_table(records, options):
        return table
    if isinstance(records, Dataset | Records | Epoch) and not options.get("encoding"):
        dataset = records if isinstance(records, Dataset) else records._dataset
        if not dataset._unpickles:
            return records, options | {"encoding": dataset.encoding}
        if dataset is records:
            return records, options | {"pickle": True}
    return records, options


def write_all(writer: Writer, records: Iterable[Any] | Rows) -> None:
    if isinstance(records, Rows):
        for stream in records.streams:
            for batch in stream:
                writer._write_batch(batch, records.notes, records.is_opaque)
    else:
        for record in records:
            writer.write(record)


def _prepare_table(source: Any, options: dict[str, Any]) -> tuple[Rows, dict[str, Any]] | None:
    """Takes a table through Arrow's C stream interface. Only a pandas frame needs pyarrow for that.

    None for what is iterated instead: a dataset, one column, or anything without a stream.
    """
    if _is_instance(source, "pandas", "DataFrame"):
        import pyarrow

        # As in `to_parquet`, any index but a plain range becomes a column.
        source = pyarrow.Table.from_pandas(source)
    if isinstance(source, Dataset) or _is_instance(source, "pandas", "Series"):
        return None
    if _is_instance(source, "pyarrow", "RecordBatchReader"):
        # What its batches raise, a Ctrl-C too, would come out of a C stream as mere text.
        first = open_stream(sys.modules["pyarrow"].Table.from_batches([], source.schema))
        streams: Iterable[ArrowInput] = (open_stream(batch, as_parquet=True) for batch in source)
    elif hasattr(source, "__arrow_c_stream__"):
        first = open_stream(source, as_parquet=True)
        streams = [first]
    else:
        return None
    if first.names is None:
        return None
    # The metadata has the order of the columns, as a conversion of a file notes it.
    encoding = options.get("encoding") or first.encoding
    columns = json.dumps(first.names, ensure_ascii=False, separators=(",", ":"))
    metadata = {"columns": columns} if encoding == "fields" else {}
    metadata |= options.get("metadata") or {}
    return Rows(streams), options | {"encoding": encoding, "metadata": metadata}


def open_stream(source: Any, as_parquet: bool = False) -> ArrowInput:
    # The C interface would cut such a name short, at any depth.
    if _is_instance(source, "pyarrow", "Table") or _is_instance(source, "pyarrow", "RecordBatch"):
        if "\0" in str(sys.modules["pyarrow"].struct(source.schema)):
            raise ArgumentError("the name of a column has a NUL character; rename it")
    return ArrowInput(source, as_parquet)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a module that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
