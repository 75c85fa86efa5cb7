"""Comparing two datasets."""

import json
import random
from collections import Counter

import pytest
from support import command, damage

import recshard


def rows(count):
    return [{"id": n, "text": f"note {n:03}"} for n in range(count)]


def counts(report):
    return report["added"], report["removed"], report["changed"]


def listed(report):
    return [tuple(difference.values()) for difference in report["differences"]]


@pytest.mark.parametrize("seed", range(5))
def test_without_a_key_the_records_are_multisets(tmp_path, seed):
    rng = random.Random(seed)
    a, b = ([b"%d" % rng.randrange(30) for _ in range(rng.randrange(5, 90))] for _ in "ab")
    recshard.convert(a, tmp_path / "a", shards=3)
    report = recshard.diff(tmp_path / "a", recshard.convert(b, tmp_path / "b", shards=2))
    removed = Counter(a[at] for change, at, _, _ in listed(report) if change == "removed")
    added = Counter(b[at] for change, _, at, _ in listed(report) if change == "added")
    assert (removed, added) == (Counter(a) - Counter(b), Counter(b) - Counter(a))
    assert counts(report) == (added.total(), removed.total(), 0)
    assert len(set(listed(report))) == sum(counts(report))


def test_a_key_pairs_the_records(tmp_path):
    a, b, later = tmp_path / "a", tmp_path / "b", rows(10)
    later[4]["text"], later[7]["id"] = "new", "\x1b"
    recshard.convert(rows(10), a)
    recshard.convert(later[::-1], b, shards=2)
    report = recshard.diff(a, b, key="id")
    assert listed(report) == [
        ("removed", 7, None, 7),
        ("changed", 4, 5, 4),
        ("added", None, 2, "\x1b"),
    ]
    assert counts(report) == (1, 1, 1) and counts(recshard.diff(a, b)) == (2, 2, 0)
    assert json.loads(command("diff", a, b, "--key", "id", "--json").stdout) == report
    short = json.loads(command("diff", a, b, "--json", "--limit", 1).stdout)
    assert short == recshard.diff(a, b, limit=1) and short["unlisted"] == 3
    assert command("diff", a, b, "--key", "id", "--exit-code", status=5).stdout.splitlines() == [
        b"removed A[7] id=7",
        b"changed A[4] B[5] id=4",
        rb'added B[2] id="\u001b"',
        b"1 added, 1 removed, 1 changed",
    ]
    assert counts(json.loads(command("diff", a, a, "--json", "--exit-code").stdout)) == (0, 0, 0)


def test_shards_that_both_have_are_not_read(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    ds = recshard.convert(rows(90), a, shards=3, compression="none")
    recshard.convert(rows(90)[::-1], b, shards=3, compression="zstd")
    recshard.convert(rows(92)[90:], b, append=True)
    ds.drop([85]).save(tmp_path / "view")
    damage(a, b"note 005")
    assert counts(recshard.diff(a, b, key="id")) == (2, 0, 0)
    assert listed(recshard.diff(a, tmp_path / "view", key="id")) == [("removed", 85, None, 85)]
    # This has the first and the last record of a shard, and as many as that has.
    repeating = ds.select([*range(31), 30, *range(32, 90)])
    assert listed(recshard.diff(ds, repeating)) == [
        ("removed", 31, None, None),
        ("added", None, 31, None),
    ]
    with pytest.raises(recshard.CorruptError):
        recshard.diff(recshard.open(a, skip_damaged=True), ds[1:])


def test_a_key_that_is_repeated_or_missing_is_named(tmp_path):
    good = recshard.convert(rows(5), tmp_path / "good")
    for last, problem in [
        ({"id": 3.0}, 'bad: the key "id" is repeated: records 3 and 5 both have 3'),
        ({"text": ""}, 'record 5: the key "id" is missing'),
        ({"id": None}, 'record 5: the key "id" is null'),
    ]:
        bad = recshard.convert([*rows(5), last], tmp_path / "bad", overwrite=True)
        for pair in [(good, bad), (bad, good)]:
            with pytest.raises(recshard.RecordError, match=problem):
                recshard.diff(*pair, key="id")
    command("diff", tmp_path / "good", tmp_path / "bad", "--key", "id", status=1)
    with pytest.raises(recshard.ArgumentError, match='no field "nope"'):
        recshard.diff(good, good, key="nope")
    with pytest.raises(recshard.ArgumentError, match="one encoding"):
        recshard.diff(good, recshard.convert([b"x"], tmp_path / "bytes"))
