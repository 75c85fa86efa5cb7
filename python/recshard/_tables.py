"""Takes tables through Arrow's C stream interface. Only a pandas frame needs pyarrow for that."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._errors import ArgumentError
from ._native import ArrowInput, Dataset, Writer


class Rows(ABC):
    """Records that the native module writes a batch at a time."""

    @abstractmethod
    def write_to(self, writer: Writer) -> None: ...


@dataclass
class Table(Rows):
    """The streams of one table, and the options of `Writer` that it calls for."""

    streams: Iterable[ArrowInput]
    names: list[str]
    encoding: str | None

    def write_to(self, writer: Writer) -> None:
        for stream in self.streams:
            for batch in stream:
                writer._write_batch(batch)

    def complete(self, options: dict[str, Any]) -> dict[str, Any]:
        """Adds the encoding, and the order of the columns as a conversion of a file notes it."""
        encoding = options.get("encoding") or self.encoding
        columns = json.dumps(self.names, ensure_ascii=False, separators=(",", ":"))
        metadata = {"columns": columns} if encoding == "fields" else {}
        metadata |= options.get("metadata") or {}
        return options | {"encoding": encoding, "metadata": metadata}


def as_table(source: Any) -> Table | None:
    """None for what is iterated instead: a dataset, one column, or anything without a stream."""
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
    return None if first.names is None else Table(streams, first.names, first.encoding)


def open_stream(source: Any, as_parquet: bool = False) -> ArrowInput:
    # The C interface would cut such a name short, at any depth.
    if _is_instance(source, "pyarrow", "Table") or _is_instance(source, "pyarrow", "RecordBatch"):
        if "\0" in str(sys.modules["pyarrow"].struct(source.schema)):
            raise ArgumentError("the name of a column has a NUL character; rename it")
    return ArrowInput(source, as_parquet)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a module that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
