"""Datasets as Dask bags and data frames."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.bag

from ._job import Job, partition
from ._native import Dataset, arrow_notes, open

__all__ = ["read", "read_dataframe", "write"]

_Path = str | os.PathLike[str]


def read(path: _Path, partitions: int | None = None, **options: Any) -> Any:
    """Returns a dataset's records as a Dask bag.

    Args:
        path: The folder or URL of a dataset or a saved view.
        partitions: How many partitions to make. By default each has about 64 MiB, unless cores
            would then be idle.
        **options: The options of `recshard.open`.

    Example:
        >>> _ = recshard.convert([{"n": n} for n in range(4)], "numbers")
        >>> recshard.dask.read("numbers").pluck("n").sum().compute(scheduler="threads")
        6
    """
    parts = partition(open(path, **options), partitions)
    return dask.bag.from_delayed([dask.delayed(list)(part) for part in parts])


def read_dataframe(path: _Path, partitions: int | None = None, **options: Any) -> Any:
    """Returns a dataset as a Dask data frame. Only the columns that a computation uses are decoded.

    Each field is a column. Records without fields are the one binary column `record`.

    Args:
        path: The folder or URL of a dataset or a saved view.
        partitions: How many partitions to make. By default each has about 64 MiB, unless cores
            would then be idle.
        **options: The options of `recshard.open`.

    Example:
        >>> _ = recshard.convert([{"n": n} for n in range(4)], "numbers")
        >>> int(recshard.dask.read_dataframe("numbers")["n"].sum().compute())
        6
    """
    import dask.dataframe

    dataset = open(path, **options)
    notes = arrow_notes(dataset)
    return dask.dataframe.from_map(
        _to_frame,
        partition(dataset, partitions),
        # As text, Dask takes the notes for one value and does not search them for tasks.
        notes=json.dumps(notes),
        meta=_to_frame(dataset[:0], [note["name"] for note in notes], json.dumps(notes)),
        label="read-recshard",
        enforce_metadata=False,
    )


def write(
    collection: Any,
    path: _Path,
    *,
    like: Dataset | None = None,
    compute: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Writes a bag of records or a data frame as one dataset, in order, and opens it.

    Args:
        collection: The bag or the frame. A frame's index is written too, unless it is unnamed
            integers.
        path: The dataset's folder or URL.
        like: The dataset that a frame was read from, so that its columns become the same fields
            again. A value that its field cannot hold exactly is an error. Without it, arrays are
            written as lists, and absent fields as None.
        compute: Keywords for `dask.compute`, such as `retries`.
        **options: The options of `recshard.Job`.

    Example:
        >>> import dask.bag
        >>> bag = dask.bag.from_sequence([b"a", b"b"])
        >>> list(recshard.dask.write(bag, "letters", compute={"scheduler": "threads"}))
        [b'a', b'b']
    """
    if like is not None:
        options.setdefault("encoding", like.encoding)
    job = Job(path, **options)
    try:
        parts = enumerate(collection.to_delayed())
        tasks = [dask.delayed(_write_part)(job, number, part, like) for number, part in parts]
        published = job._publish(len(tasks), dask.compute(*tasks, **(compute or {})))
    except BaseException:
        job.abort()
        raise
    dataset = open(path)
    published.confirm()
    return dataset


def _to_frame(part: Dataset, columns: Sequence[str], notes: str) -> Any:
    """Dask passes the `columns` that it needs, because there is a parameter of that name."""
    import pandas
    import pyarrow

    from . import _arrow

    by_name = {note["name"]: note for note in json.loads(notes)}
    chosen = [by_name[name] for name in columns]
    table = pyarrow.Table.from_batches(_arrow.to_batches(part, chosen), _arrow.schema(chosen))
    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def _write_part(job: Job, number: int, part: Any, like: Dataset | None) -> str:
    if not hasattr(part, "columns"):
        return job.write(number, part)
    import pyarrow

    from . import _arrow

    # An index is data, unless it is unnamed integers, which only number the rows.
    frame = part.reset_index() if any(part.index.names) else part
    table = pyarrow.Table.from_pandas(frame, preserve_index=frame.index.dtype.kind not in "iu")
    names = set(table.schema.names)
    notes = [] if like is None else [note for note in arrow_notes(like) if note["name"] in names]
    return job.write(number, _arrow.table_rows(table, notes))
