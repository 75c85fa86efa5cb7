"""The rows of a Delta table follow its log and its schema."""

import datetime
import decimal
import json
import shutil
import struct
import uuid
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recshard

DELTA = Path(__file__).parents[2] / "testdata" / "delta"
EXPECTED = json.loads((DELTA / "expected.json").read_text())
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows(source, out, **flags):
    return list(recshard.convert_files(source, out, overwrite=True, **flags))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_table_gives_the_rows_that_deltalake_reads(tmp_path, out, name):
    shutil.unpack_archive(DELTA / "tables.zip", tmp_path)
    table, expected = tmp_path / name, EXPECTED[name]
    zipped = shutil.make_archive(str(table), "zip", tmp_path, name)
    for source in (table, table / "**" / "*.parquet", zipped):
        assert sorted(rows(source, out), key=lambda row: row["id"]) == expected
    column = list(expected[0])[1]
    chosen = sorted(rows(table, out, fields=["id", column]), key=lambda row: row["id"])
    assert chosen == [{"id": row["id"], column: row[column]} for row in expected]


def commit(table, name, *actions):
    (table / "_delta_log").mkdir(parents=True, exist_ok=True)
    (table / "_delta_log" / name).write_text("".join(json.dumps(one) + "\n" for one in actions))


def metadata(types, partitions=()):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = json.dumps({"type": "struct", "fields": fields})
    return {"metaData": {"schemaString": schema, "partitionColumns": list(partitions)}}


def one_part(out, columns, types, **add):
    table = out.with_name("in")
    description = metadata(types, add.get("partitionValues", ()))
    commit(table, f"{0:020}.json", description, {"add": {"path": "a.parquet", **add}})
    pq.write_table(pa.table(columns), table / "a.parquet", row_group_size=100)
    return table


def test_older_values_have_the_widened_types_in_the_order_of_the_schema(out):
    columns = {
        "COUNT": pa.array([3], pa.int32()),
        "whole": [5],
        "price": [decimal.Decimal("1.5")],
        "day": [datetime.date(2024, 1, 2)],
        "ids": pa.array([[-1, 2]], pa.list_(pa.int16())),
        "keyed": pa.array([[(1, 2)]], pa.map_(pa.int32(), pa.int32())),
        "_change_type": ["insert"],
    }
    types = {
        "whole": "decimal(22,2)",
        "rate": "decimal(10,8)",
        "count": "double",
        "price": "decimal(9,3)",
        "day": "timestamp_ntz",
        "ids": {"type": "array", "elementType": "long"},
        "keyed": {"type": "map", "keyType": "long", "valueType": "double"},
    }
    table = one_part(out, columns, types, partitionValues={"rate": "-1.5E-7"})
    dataset = recshard.convert_files(table, out, arrays=True)
    row = dataset[0]
    assert pa.table(dataset).column_names == list(types)
    assert repr([row[name] for name in ("whole", "rate", "count", "price", "keyed")]) == repr(
        ["5.00", "-0.00000015", 3.0, "1.500", [{"key": 1, "value": 2.0}]]
    )
    assert (row["day"].dtype, row["day"]) == ("M8[us]", np.datetime64("2024-01-02"))
    assert (row["ids"].dtype, row["ids"].tolist()) == ("i8", [-1, 2])


def test_a_value_of_another_type_is_an_error(out):
    with pytest.raises(recshard.RecordError, match='a.parquet: row 0: in "id"'):
        rows(one_part(out, {"id": ["x"]}, {"id": "long"}), out)


def z85(data):
    data += bytes(-len(data) % 4)
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(Z85[word // 85**place % 85] for word in words for place in range(4, -1, -1))


def bitmap(deleted):
    """Delta's magic number, then one Roaring bitmap with one array container."""
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16)
    return header + struct.pack(f"<{len(deleted)}H", *deleted)


@pytest.mark.parametrize("storage", "iu")
def test_the_rows_of_a_deletion_vector_are_left_out(out, storage):
    data, name = bitmap(deleted := [0, 99, 100, 101, 299]), uuid.UUID(int=7)
    vector = {"storageType": storage, "sizeInBytes": len(data), "cardinality": len(deleted)}
    vector["pathOrInlineDv"] = z85(data if storage == "i" else name.bytes)
    table = one_part(out, {"id": range(300)}, {"id": "long"}, deletionVector=vector)
    file = table / f"deletion_vector_{name}.bin"
    framed = struct.pack(">BI", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data))
    file.write_bytes(framed)
    for flags in ({"threads": 1}, {"threads": 3, "shards": 2}):
        for source in (table, table / "*.parquet"):
            kept = [row["id"] for row in rows(source, out, **flags)]
            assert kept == [n for n in range(300) if n not in deleted]
    pq.write_table(pa.table({"id": range(299)}), table / "a.parquet")
    with pytest.raises(recshard.RecordError, match="deletes rows that this file lacks"):
        rows(table, out)
    if storage == "u":
        file.write_bytes(framed[:-6] + b"\0\0" + framed[-4:])
        with pytest.raises(recshard.RecordError, match="deletion vector in .* is damaged"):
            rows(table, out)
        file.unlink()
        with pytest.raises(recshard.RecordError, match="which is missing"):
            rows(table, out)


def test_a_v2_checkpoint_goes_on_in_its_sidecars(out):
    table = one_part(out, {"id": [1]}, {"id": "long"})
    shutil.rmtree(table / "_delta_log")
    checkpoint = f"{5:020}.checkpoint.{uuid.UUID(int=7)}.json"
    commit(table, checkpoint, metadata({"id": "long"}), {"sidecar": {"path": "s.parquet"}})
    with pytest.raises(recshard.RecordError, match="s.parquet, which is missing"):
        rows(table, out)
    (sidecars := table / "_delta_log" / "_sidecars").mkdir()
    pq.write_table(pa.table({"add": [{"path": "a.parquet"}]}), sidecars / "s.parquet")
    assert rows(table, out) == rows(table / "*.parquet", out) == [{"id": 1}]
