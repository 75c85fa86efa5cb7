"""Records as pyarrow's batches and back, for Spark and Dask. The native module converts them.

A column keeps a note: its field's summary from the manifest. With that, what Arrow cannot say
(an array's type, whether a null was an absent field) is restored on the way back.
"""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ._native import ArrowBatches, Dataset, empty_arrow_batch
from ._tables import Rows, open_stream

Note = dict[str, Any]

_BINARY = (pa.binary(), pa.large_binary())


def schema(notes: list[Note]) -> Any:
    return pa.record_batch(empty_arrow_batch(json.dumps(notes))).schema


def to_batches(dataset: Dataset, notes: list[Note]) -> Iterator[Any]:
    return map(pa.record_batch, ArrowBatches(dataset, json.dumps(notes)))


def is_opaque(columns: list[tuple[str, bool]], notes: list[Note]) -> bool:
    """Whether the one column is the records themselves, and not a field of that name.

    `columns` has the name of each column, and whether it is binary.
    """
    return columns == [("record", True)] and all("encoding" in note for note in notes)


def table_rows(table: Any, notes: list[Note]) -> Rows:
    """A table of pyarrow's, whose columns were read from fields with these `notes`."""
    columns = [(field.name, field.type in _BINARY) for field in table.schema]
    return Rows([open_stream(table)], json.dumps(notes), is_opaque(columns, notes))
