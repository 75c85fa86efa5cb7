"""`fields` chooses among the fields of any input."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recshard

ROWS = [{"a": 1, "b": "x", "c": 0.5}, {"a": 2, "b": "y", "c": 1.5}]


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet", "dataset"])
def test_only_the_named_fields_are_kept(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("a,b,c\n1,x,0.5\n2,y,1.5\n")
    (tmp_path / "in.jsonl").write_text("\n".join(map(str, ROWS)).replace("'", '"'))
    pq.write_table(pa.Table.from_pylist(ROWS), "in.parquet")
    recshard.convert_files("in.csv", "dataset")
    options = {"parse_json": name == "in.jsonl"}
    out = recshard.convert_files(name, "out", fields="c,a", shards=2, **options)
    assert list(out) == [{"a": 1, "c": 0.5}, {"a": 2, "c": 1.5}]
    for fields in ("a,d", "d"):
        with pytest.raises(recshard.ArgumentError, match='no record has the field "d"'):
            recshard.convert_files(name, "none", fields=fields, **options)
    assert not (tmp_path / "none" / "manifest.json").exists()
