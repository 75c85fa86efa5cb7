"""The golden side files of lengths, as read by the reader written from SPEC.md."""

import json
from pathlib import Path

import pytest
from lengths import read_lengths, read_totals
from reader import read, read_fields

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
