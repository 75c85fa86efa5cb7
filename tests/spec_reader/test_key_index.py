"""The golden key indexes, as read by the reader written from SPEC.md and by the library."""

import json
import shutil
from pathlib import Path

from keys import KeyIndex, key_hash
from reader import read, read_fields

import recshard

GOLDEN = Path(__file__).parents[2] / "testdata" / "keys-v1"


def test_the_indexes_list_each_record_that_has_the_field():
    rows = [read_fields(record) for record in read(GOLDEN).records]
    shards = json.loads((GOLDEN / "manifest.json").read_text())["shards"]
    for field, levels in [("id", 2), ("tag", 1)]:
        index = KeyIndex(GOLDEN, field)
        assert len(index.levels) == levels
        assert index.shards == [(int(shard["identity"], 16), shard["records"]) for shard in shards]
        expected = [(key_hash(row[field]), n) for n, row in enumerate(rows) if field in row]
        assert index.entries() == sorted(expected)
    assert [KeyIndex(GOLDEN, "id").look_up(7 * n) for n in (0, 999, 1000)] == [[0], [999], []]
    assert KeyIndex(GOLDEN, "tag").look_up("b") == list(range(10, 1000, 30))
    assert key_hash(1) == 0xE065B0BFDF57


def test_the_library_takes_them_and_writes_the_same_bytes(tmp_path):
    copy = shutil.copytree(GOLDEN, tmp_path / "set")
    assert "index_problems" not in recshard.validate(copy)
    assert [recshard.index(copy, key=field)["scanned_shards"] for field in ("id", "tag")] == [0, 0]
    for file in copy.glob("recshard.keys-*"):
        file.unlink()
    assert [recshard.index(copy, key=field)["scanned_shards"] for field in ("id", "tag")] == [2, 2]
    for file in GOLDEN.iterdir():
        assert (copy / file.name).read_bytes() == file.read_bytes()


def test_a_run_of_one_value_crosses_leaves(tmp_path):
    recshard.convert(({"x": n % 3} for n in range(9000)), tmp_path / "set")
    recshard.index(tmp_path / "set", key="x")
    index = KeyIndex(tmp_path / "set", "x")
    assert [index.look_up(x) for x in range(3)] == [list(range(x, 9000, 3)) for x in range(3)]
