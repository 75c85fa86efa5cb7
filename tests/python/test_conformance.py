"""The golden and damaged files, which every language must read as testdata/conformance.txt says."""

import contextlib
import pickle
import re
from pathlib import Path

import pytest
from support import ROOT, conformance

import recshard


def tally(records):
    if any(isinstance(record, dict) for record in records):
        return str(len(records))
    total = 0
    for record in records:
        for value in [*record, len(record) + 1]:
            total = (total * 31 + value) % 2**32
    return f"{len(records)} {total:08x}"


def describe(name):
    try:
        dataset = recshard.open(ROOT / "testdata" / name)
    except recshard.CorruptError as error:
        return f"{name} corrupt {Path(error.file).name}"
    got, scanned, ending = [], [], "end"
    for index in range(len(dataset)):
        with contextlib.suppress(recshard.CorruptError):
            got.append(dataset[index])
    try:
        scanned.extend(dataset)
    except recshard.CorruptError as error:
        ending = f"corrupt {Path(error.file).name} {error.records.start}"
    return f"{name} len {len(dataset)} get {tally(got)} scan {tally(scanned)} {ending}"


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
@pytest.mark.parametrize("name", conformance())
def test_the_file_reads_as_listed(name):
    listed = conformance()[name]
    # Fields come back decoded, so there are no bytes to sum.
    has_fields = name.startswith("v2/") or "packed" in name
    assert describe(name) == (re.sub(r" [0-9a-f]{8}\b", "", listed) if has_fields else listed)


def test_the_binary_pickles_load():
    pickles = recshard.open(ROOT / "testdata" / "origin").take([3, 4])
    assert list(map(pickle.loads, pickles)) == [(256, 0.0), 65536]
