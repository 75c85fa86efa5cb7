"""Takes the tables of other libraries through Arrow's C stream interface."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentError, RecordTypeError
from ._native import ArrowInput, ArrowTable, Dataset

if TYPE_CHECKING:
    from ._native import ArrowBatch

_HUGGING_FACE = ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")


@dataclass
class Rows:
    """Arrow streams, which the native module writes a batch at a time."""

    streams: Iterable[Iterable[ArrowBatch]]
    # The notes of the fields that the columns were read from, as JSON.
    notes: str = "[]"
    # Whether the one column is the records themselves.
    is_opaque: bool = False


@dataclass
class _Part:
    """Streams that have one schema."""

    # A stream with that schema, which may have no batches.
    first: ArrowInput
    streams: Iterable[ArrowInput]
    rows: int | None = None


def prepare_table(source: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """Returns the rows of a table, and the options with its encoding and its notes.

    None for what is iterated instead: a dataset, one column, or anything without a stream.
    """
    if is_hugging_face(source):
        from . import _huggingface

        splits = _huggingface.parts(source)
        if splits is None:
            return _huggingface.rows(source), options
        parts = [_part_of_batches(schema, batches) for schema, batches in splits]
    elif (part := _open_table(source)) and part.first.names is not None:
        parts = [part]
    else:
        return None
    tables = [ArrowTable(part.first, part.rows) for part in parts]
    features = None
    for table in tables:
        features = table.features(features)
        if table.warning:
            warnings.warn(table.warning, UserWarning, stacklevel=4)
    # These are the notes that a conversion of a file writes.
    encoding = options.get("encoding") or parts[0].first.encoding
    columns = json.dumps(tables[0].names, ensure_ascii=False, separators=(",", ":"))
    metadata = {"columns": columns} if encoding == "fields" else {}
    metadata |= {"features": features} if features and metadata else {}
    metadata |= options.get("metadata") or {}
    rows = Rows(map(_complete, tables, parts))
    return rows, options | {"encoding": encoding, "metadata": metadata}


def is_hugging_face(source: Any) -> bool:
    # A project's own module of this name is common, and has no `arrow_dataset`.
    is_loaded = "datasets.arrow_dataset" in sys.modules
    return is_loaded and any(_is_instance(source, "datasets", name) for name in _HUGGING_FACE)


def _complete(table: ArrowTable, part: _Part) -> Iterator[ArrowBatch]:
    for stream in part.streams:
        for batch in stream:
            yield table.complete(batch)
    table.finish()


def _open_table(source: Any) -> _Part | None:
    """Only a pandas frame needs pyarrow."""
    if _is_instance(source, "pandas", "DataFrame"):
        import pyarrow

        # As in `to_parquet`, an index becomes a column, or a range in the schema's metadata.
        source = pyarrow.Table.from_pandas(source)
    if isinstance(source, Dataset) or _is_instance(source, "pandas", "Series"):
        return None
    if _is_instance(source, "pyarrow", "RecordBatchReader"):
        # What its batches raise, a Ctrl-C too, would come out of a C stream as mere text.
        return _part_of_batches(source.schema, source)
    if not hasattr(source, "__arrow_c_stream__"):
        return None
    if _is_instance(source, "polars", "DataFrame") or _is_instance(source, "polars", "LazyFrame"):
        _refuse_objects(source.collect_schema())
    stream = open_stream(source)
    return _Part(stream, [stream], source.num_rows if _is_of_pyarrow(source) else None)


def _part_of_batches(schema: Any, batches: Iterable[Any]) -> _Part:
    first = open_stream(sys.modules["pyarrow"].Table.from_batches([], schema))
    return _Part(first, (open_stream(batch) for batch in batches))


def _decode_categories(table: Any) -> Any:
    """The C interface loses the extension type of categories, such as periods or intervals."""
    pyarrow = sys.modules["pyarrow"]
    for place, field in enumerate(table.schema):
        is_categorical = pyarrow.types.is_dictionary(field.type)
        if is_categorical and isinstance(field.type.value_type, pyarrow.BaseExtensionType):
            table = pyarrow.table(table)
            chunks = [chunk.dictionary_decode() for chunk in table.column(place).chunks]
            values = pyarrow.chunked_array(chunks, field.type.value_type)
            table = table.set_column(place, field.name, values)
    return table


def _refuse_objects(schema: Any) -> None:
    """The stream of a Polars column of Python objects holds only their addresses."""
    for name, dtype in schema.items():
        if dtype == sys.modules["polars"].Object:
            raise RecordTypeError(
                f"the Polars column {name!r} has the type Object, which Arrow cannot carry; "
                "drop it, or convert `frame.iter_rows(named=True)`"
            )


def open_stream(source: Any) -> ArrowInput:
    if _is_of_pyarrow(source):
        # The C interface would cut such a name short, at any depth.
        if "\0" in str(sys.modules["pyarrow"].struct(source.schema)):
            raise ArgumentError("the name of a column has a NUL character; rename it")
        source = _decode_categories(source)
    return ArrowInput(source)


def _is_of_pyarrow(source: Any) -> bool:
    return any(_is_instance(source, "pyarrow", name) for name in ("Table", "RecordBatch"))


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a module that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
