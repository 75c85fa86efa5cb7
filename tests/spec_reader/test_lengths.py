"""The golden side files of lengths, as read by the reader written from SPEC.md."""

import json
from pathlib import Path

import numpy as np
import pytest
from lengths import bucket_key, read_keys, read_lengths, read_sizes, read_totals, size
from reader import read, read_fields

import recshard

TESTDATA = Path(__file__).parents[2] / "testdata"


@pytest.mark.parametrize("name", ["lengths-v1", "lengths-visible"])
def test_the_side_files_hold_the_lengths_of_the_records(name):
    golden = TESTDATA / name
    totals, found = read_totals(golden, "tokens"), []
    for shard in json.loads((golden / "manifest.json").read_text())["shards"]:
        identity = int(shard["identity"], 16)
        lengths = read_lengths(golden, "tokens", identity)
        assert totals.pop(identity) == sum(lengths)
        found += lengths
    assert not totals
    assert found == [n * n % 150 for n in range(40)]
    assert found == [read_fields(record)["tokens"][1][0] for record in read(golden).records]


def stored(read_words, folder, field):
    shards = json.loads((folder / "manifest.json").read_text())["shards"]
    return [word for s in shards for word in read_words(folder, field, int(s["identity"], 16))]


def test_version_2_holds_the_sizes_and_keys_of_the_records():
    golden = TESTDATA / "lengths-v2"
    rows = [read_fields(record) for record in read(golden).records]
    assert stored(read_sizes, golden, "seconds") == [n * n % 150 / 4 for n in range(40)]
    assert stored(read_sizes, golden, "seconds") == [size(row["seconds"]) for row in rows]
    for field in ["seconds", "shape"]:
        assert stored(read_keys, golden, field) == [bucket_key(row[field]) for row in rows]
    assert bucket_key(1) == 0xE065B0BFDF57B3D5
    assert bucket_key([480, 640]) == 0x5DA5F0766858DC1F


def test_equal_values_and_no_others_share_a_key(tmp_path):
    nan, pair = float("nan"), [480, 640]
    equals = [
        [0, 0.0, -0.0, np.array(0, "u1"), np.array(-0.0, "f2")],
        [1, 1.0, np.array(1, "f4")],
        [-(2**63), -(2.0**63)],
        [2**63, 2.0**63],
        [0.5, np.array(0.5, "f4")],
        [nan, np.array(-nan, "f4")],
        [True, np.array(True)],
        ["é", np.array("é", "U4")],
        ["é".encode(), np.array("é".encode(), "S4")],
        [pair, [480.0, 640], np.array(pair, "u2"), np.array(pair, "f8")],
        [[pair], np.array([pair])],
        [[], np.zeros(0)],
        [{"h": 1, "w": 2}, {"w": 2.0, "h": 1}],
    ]
    alone = [None, False, -1, 2**53, 2**53 + 1, 2**64 - 1, 2.0**64, float("inf"), "", b"", "1", {}]
    alone += [[640, 480], [[480], 640], ["a", "b"], ["ab"], np.zeros((2, 0)), np.array(1 + 2j)]
    alone += [np.array(1, "M8[s]"), np.array(1, "m8[s]"), np.array([-1], "m8[D]")]
    groups = equals + [[value] for value in alone]
    values = [value for group in groups for value in group]
    recshard.convert([{"x": value} for value in values], tmp_path / "set")
    recshard.index(tmp_path / "set", "x")
    keys = stored(read_keys, tmp_path / "set", "x")
    assert keys == [bucket_key(group[0]) for group in groups for _ in group]
    assert keys == [bucket_key(value) for value in values]
    assert len(set(keys)) == len(groups)


def test_a_shard_of_lengths_and_numbers_has_sizes(tmp_path):
    sized = ["né", [1, 2, 3]] * 600 + [0.1, -0.0, 2**53, 1e300, np.array(0.1, "f4"), np.array(7)]
    unsized = [None, -1, -0.5, float("nan"), float("inf"), True, {}, np.array("a")]
    rows = [{"x": value} for value in sized + unsized]
    recshard.convert(rows, tmp_path / "set", chunk_size=1024)
    recshard.index(tmp_path / "set", "x")
    expected = [size(value) for value in sized] + [None] * len(unsized)
    assert stored(read_sizes, tmp_path / "set", "x") == expected
