"""Has the package `deltalake` write the tables in `tables.zip`, and read their rows back.

The files here were written by deltalake 1.7.0.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake

HERE = Path(__file__).resolve().parent


def nested(*members: str) -> pa.Table:
    point, kind = dict.fromkeys(members, 1), pa.struct([(name, pa.int64()) for name in members])
    return pa.table(
        {
            "id": [len(members)],
            "point": pa.array([point], kind),
            "path": pa.array([[point, None]], pa.list_(kind)),
            "named": pa.array([[("a", point)]], pa.map_(pa.string(), kind)),
            "day": ["mon"],
        }
    )


def write(root: Path) -> None:
    write_deltalake(root / "evolved", nested("x"), partition_by="day")
    wider = nested("x", "y").append_column("added", pa.array(["new"]))
    write_deltalake(root / "evolved", wider, mode="append", schema_mode="merge")

    rows = pa.table({"id": [1, 2, 3, 4], "text": list("abcd")})
    write_deltalake(root / "changes", rows, configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(root / "changes").update({"text": "'z'"}, predicate="id = 2")
    DeltaTable(root / "changes").create_checkpoint()
    DeltaTable(root / "changes").delete("id = 3")

    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(root / "mapped", nested("x"), partition_by="day", configuration=mapping)


def read(table: Path) -> list[dict[str, object]]:
    # Only Arrow's reader fills in a member within a map, and only the other knows column mapping.
    if table.name == "evolved":
        return (
            DeltaTable(table).to_pyarrow_table().sort_by("id").to_pylist(maps_as_pydicts="strict")
        )
    query = QueryBuilder().register("t", DeltaTable(table)).execute("select * from t order by id")
    return pa.table(query.read_all()).to_pylist(maps_as_pydicts="strict")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        rows = {table.name: read(table) for table in sorted(Path(folder).iterdir())}
        (HERE / "expected.json").write_text(json.dumps(rows) + "\n")
        shutil.make_archive(str(HERE / "tables"), "zip", folder)
