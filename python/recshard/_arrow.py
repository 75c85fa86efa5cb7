"""Records as Arrow batches and back, for Spark and Dask.

A column keeps a note: its field's summary from the manifest. With that, what Arrow cannot say
(an array's type, whether a null was an absent field) is restored on the way back.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from . import _tagged
from ._errors import ArgumentError
from ._native import Dataset

Note = dict[str, Any]
OPAQUE = "record"
BATCH_SIZE = 8 << 20

_UNSIGNED = pa.decimal128(20, 0)
_PLAIN = {"null": pa.string(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}
_PLAIN |= {"text": pa.string(), "bytes": pa.binary()}
# Spark has no unsigned integers and no half floats.
_ELEMENTS = {
    "b1": pa.bool_(),
    "i1": pa.int8(),
    "i2": pa.int16(),
    "i4": pa.int32(),
    "i8": pa.int64(),
}
_ELEMENTS |= {"u1": pa.int16(), "u2": pa.int32(), "u4": pa.int64(), "u8": _UNSIGNED}
_ELEMENTS |= {"f2": pa.float32(), "f4": pa.float32(), "f8": pa.float64(), "M8[D]": pa.date32()}
_ELEMENTS |= {f"M8[{unit}]": pa.timestamp("us") for unit in ("s", "ms", "us")}


def _same(value: Any) -> Any:
    return value


class Column(NamedTuple):
    """A type, and how values other than None pass to it and back."""

    type: Any
    to_arrow: Callable[[Any], Any] = _same
    to_field: Callable[[Any], Any] = _same
    # A field that is null in some records and absent from others is text, where "null" is a value.
    spells_null: bool = False

    def cell(self, record: dict[str, Any], name: str) -> Any:
        value = record.get(name)
        return (
            self.to_arrow(value)
            if value is not None or self.spells_null and name in record
            else None
        )


def notes(dataset: Dataset) -> list[Note]:
    """One for each column."""
    if dataset.encoding != "fields":
        return [{"name": OPAQUE, "type": "bytes", "encoding": dataset.encoding, "absent": False}]
    if dataset.fields is None:
        raise ArgumentError(
            "the columns are unknown without a manifest; open the dataset's folder, "
            "or make one with `recshard convert`"
        )
    return _mark_absent(dataset.fields, len(dataset))


def _mark_absent(fields: list[Note], count: int) -> list[Note]:
    return [field | {"absent": field["count"] < count} for field in fields]


def column(note: Note) -> Column:
    kind, inner = note["type"], note.get("fields", [])
    if note.get("absent") and note["nulls"]:
        return Column(pa.string(), _tagged.dumps, _tagged.loads, spells_null=True)
    if kind == "int" and "dtype" in note:
        return Column(_UNSIGNED, _same, int)
    if kind in _PLAIN:
        return Column(_PLAIN[kind])
    if kind == "array" and (note["dtype"] in _ELEMENTS or note["dtype"][0] in "Mm"):
        return _array(note["dtype"], note["shape"])
    if kind == "list":
        item = column(inner[0]) if inner else Column(pa.string())
        return Column(pa.list_(item.type), _each(item.to_arrow), _each(item.to_field))
    if kind == "map" and inner:
        members = _mark_absent(inner, note["count"] - note["nulls"])
        columns = {member["name"]: column(member) for member in members}
        return Column(
            pa.struct([(name, member.type) for name, member in columns.items()]),
            lambda value: {name: member.cell(value, name) for name, member in columns.items()},
            _restorer(members),
        )
    return Column(pa.string(), _tagged.dumps, _tagged.loads)


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if convert is _same:
        return _same
    return lambda items: [None if item is None else convert(item) for item in items]


def _array(dtype: str, shape: list[int | None]) -> Column:
    """Nested lists. Times that Spark's would round are counts of their unit."""
    kind, passing = _ELEMENTS.get(dtype, pa.int64()), dtype if dtype in _ELEMENTS else "i8"
    for _ in shape:
        kind = pa.list_(kind)

    def to_field(value: Any) -> Any:
        array = np.array(value, passing).view(dtype)
        # An empty list hides the dimensions below it.
        return array.reshape([*array.shape, *(length or 0 for length in shape[array.ndim :])])

    return Column(kind, lambda array: array.view(passing).tolist(), to_field)


def _restorer(members: list[Note]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    columns = [(note["name"], column(note).to_field, note["absent"]) for note in members]
    columns = [entry for entry in columns if entry[1] is not _same or entry[2]]

    def restore(row: dict[str, Any]) -> dict[str, Any]:
        for name, to_field, may_be_absent in columns:
            if row[name] is not None:
                row[name] = to_field(row[name])
            elif may_be_absent:
                del row[name]
        return row

    return restore


def schema(notes: list[Note]) -> Any:
    return pa.schema([(note["name"], column(note).type) for note in notes])


def to_batches(dataset: Dataset, notes: list[Note], record_size: int) -> Iterator[Any]:
    columns = {note["name"]: column(note) for note in notes}
    for records in dataset.batches(max(1, min(8192, BATCH_SIZE // max(1, record_size)))):
        if dataset.encoding != "fields":
            records = [{OPAQUE: record} for record in records]
        arrays = [
            pa.array([c.cell(r, name) for r in records], c.type) for name, c in columns.items()
        ]
        yield pa.RecordBatch.from_arrays(arrays, list(columns))


def is_opaque(schema: Any, notes: list[Note]) -> bool:
    """Whether the one column is the records themselves, and not a field of that name."""
    is_binary = schema.names == [OPAQUE] and schema.types[0] in (pa.binary(), pa.large_binary())
    return is_binary and all("encoding" in note for note in notes)


def to_records(batches: Iterable[Any], notes: list[Note]) -> Iterator[Any]:
    """`notes` are those of the columns that are still as they were read."""
    restore, noted = _restorer(notes), {note["name"] for note in notes}
    for batch in batches:
        if is_opaque(batch.schema, notes):
            yield from batch.column(0).to_pylist()
            continue
        if len(set(batch.schema.names)) < batch.num_columns:
            raise ArgumentError("two columns have one name; rename one")
        others = [(f.name, _from_arrow(f.type)) for f in batch.schema if f.name not in noted]
        others = [(name, convert) for name, convert in others if convert is not _same]
        for row in batch.to_pylist():
            row.update(
                (name, convert(row[name])) for name, convert in others if row[name] is not None
            )
            yield restore(row)


def _from_arrow(kind: Any) -> Callable[[Any], Any]:
    """As for Parquet: decimals become text, and maps with text keys dicts."""
    if pa.types.is_decimal(kind):
        return lambda number: format(number, "f")
    if pa.types.is_map(kind):
        entries = _each(_from_arrow(pa.struct([("key", kind.key_type), ("value", kind.item_type)])))
        if not pa.types.is_string(kind.key_type):
            return lambda pairs: entries([{"key": key, "value": value} for key, value in pairs])
        values = _each(_from_arrow(kind.item_type))
        return lambda pairs: dict(zip(dict(pairs), values(dict(pairs).values()), strict=True))
    if pa.types.is_struct(kind):
        members = {field.name: _from_arrow(field.type) for field in kind}
        return lambda row: {k: None if v is None else members[k](v) for k, v in row.items()}
    return _each(_from_arrow(kind.value_type)) if pa.types.is_nested(kind) else _same
