"""The Spark data source `recshard`, for PySpark 4."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark import TaskContext
from pyspark.sql import SparkSession
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import BinaryType, DataType, StructField, StructType

from . import _arrow
from ._errors import ArgumentError
from ._job import Job, partition
from ._native import Dataset, arrow_notes, is_remote, open
from ._tables import Rows, open_stream

__all__ = ["register"]

_NOTE = "recshard"
# Hadoop spells a local path `file:/path`, with nothing escaped.
_LOCAL = re.compile("^file:(//(localhost)?)?(?=/)")
_FLAG = {"true": True, "false": False}.__getitem__
_READ_OPTIONS = {
    "partitions": int,
    "skip_damaged": _FLAG,
    "max_lost": int,
    "cache": str,
    "cache_size": int,
}
_WRITE_OPTIONS = {"compression": str, "solid": _FLAG, "shard_size": int, "chunk_size": int}
_WRITE_OPTIONS |= {"name": str, "encoding": str, "sync": _FLAG}


def register(spark: SparkSession) -> None:
    """Makes `format("recshard")` work for reading and writing.

    Reading takes the options `partitions`, `skip_damaged`, `max_lost`, `cache` and `cache_size`.
    Writing takes `compression`, `solid`, `shard_size`, `chunk_size`, `name`, `encoding` and `sync`,
    in the mode "overwrite" or "append".

    Args:
        spark: The session.

    Example:
        >>> _ = recshard.convert([{"n": n} for n in range(4)], "numbers")
        >>> recshard.spark.register(spark)
        >>> spark.read.format("recshard").load(os.path.abspath("numbers")).count()
        4
    """
    spark.dataSource.register(_Source)


def _parse(options: Mapping[str, str], known: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    try:
        given = {name: known[name](text) for name, text in options.items() if name != "path"}
        return _LOCAL.sub("", options["path"]), given
    except (KeyError, ValueError) as error:
        raise ArgumentError(
            f"{error}: give one path, and options among {', '.join(known)}"
        ) from None


def _spark_type(note: _arrow.Note) -> DataType:
    return from_arrow_type(_arrow.schema([note]).types[0], prefer_timestamp_ntz=True)


class _Source(DataSource):
    @classmethod
    def name(cls) -> str:
        return "recshard"

    def schema(self) -> StructType:
        notes = arrow_notes(self._open()[0])
        return StructType(
            [StructField(n["name"], _spark_type(n), True, {_NOTE: json.dumps(n)}) for n in notes]
        )

    def reader(self, schema: StructType) -> DataSourceReader:
        dataset, parts = self._open()
        notes = {note["name"]: note for note in arrow_notes(dataset)}
        for field in schema:
            if (
                field.name not in notes
                or field.dataType.simpleString() != _spark_type(notes[field.name]).simpleString()
            ):
                raise ArgumentError(
                    f"the dataset has no column {field.simpleString()}; give no schema"
                )
        return _Reader(dataset, parts, [notes[field.name] for field in schema])

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        path, options = _parse(self.options, _WRITE_OPTIONS)
        notes = []
        for field in schema:
            note = json.loads(field.metadata.get(_NOTE, "null"))
            if note and field.dataType.simpleString() == _spark_type(note).simpleString():
                notes.append(note | {"name": field.name})
        is_opaque = _arrow.is_opaque([(f.name, f.dataType == BinaryType()) for f in schema], notes)
        own = notes[0]["encoding"] if is_opaque and notes else "bytes" if is_opaque else "fields"
        options = {"encoding": own, "overwrite": overwrite, "append": not overwrite} | options
        return _Writer(Job(path, **options), json.dumps(notes), is_opaque)

    def _open(self) -> tuple[Dataset, int | None]:
        path, options = _parse(self.options, _READ_OPTIONS)
        parts = options.pop("partitions", None)
        # Spark runs a task on each core already.
        return open(path, threads=0 if is_remote(path) else 1, **options), parts


class _Reader(DataSourceReader):
    def __init__(self, dataset: Dataset, parts: int | None, notes: list[_arrow.Note]) -> None:
        self.dataset, self.parts, self.notes = dataset, parts, notes

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(part) for part in partition(self.dataset, self.parts)]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        return _arrow.to_batches(partition.value, self.notes)


@dataclass
class _Receipt(WriterCommitMessage):
    text: str


class _Writer(DataSourceArrowWriter):
    def __init__(self, job: Job, notes: str, is_opaque: bool) -> None:
        self.job, self.notes, self.is_opaque = job, notes, is_opaque

    def write(self, iterator: Iterator[Any]) -> WriterCommitMessage:
        task = TaskContext.get()
        assert task is not None
        rows = Rows(map(open_stream, iterator), self.notes, self.is_opaque)
        return _Receipt(self.job.write(task.partitionId(), rows))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        self.job.commit(len(messages), [m.text for m in messages if isinstance(m, _Receipt)])

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self.job.abort()
