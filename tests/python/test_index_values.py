"""The index of numbers and small values, from which `by_length`, `budget` and `bucket` plan."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import command, damage

import recshard

GOLDEN = Path(__file__).parents[2] / "testdata" / "lengths-v2"
ROWS = [
    {"id": n, "seconds": n * n % 151 / 7, "language": ["en", "de", None][n * n % 7 % 3]}
    for n in range(3000)
]


def write(path, rows=ROWS, fields=("seconds", "language"), **options):
    recshard.convert(rows, path, **options)
    return [recshard.index(path, field)["scanned_shards"] for field in fields]


def plan(view, bucket="language"):
    return list(view.epoch(by_length="seconds", budget=200, bucket=bucket).indices())


def side_files(folder):
    return sorted(folder.glob("*.lengths-*"))


def test_plans_are_the_same_with_a_sound_a_damaged_or_no_index(out):
    def plans():
        ds = recshard.open(out)
        views = [
            ds,
            ds[::-3],
            recshard.concat([ds[2000:], ds[:7]]),
            ds.select_columns(list(ROWS[0])),
        ]
        return [plan(view) for view in views]

    recshard.convert(ROWS, out, shards=2, chunk_size=4096)
    scanned = plans()
    assert sorted(scanned[0]) == list(range(3000))
    command("index", out, "--lengths", "seconds", "--lengths", "language")
    sound = {file: file.read_bytes() for file in side_files(out)}
    assert (len(sound), plans()) == (8, scanned)
    for at in [20, 70, -1]:  # In the header, the table and the last block.
        for file, data in sound.items():
            file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at:][1:])
        assert plans() == scanned
        assert command("validate", out).stderr.count(b"run `recshard index` again") == 8
    assert [recshard.index(out, f)["scanned_shards"] for f in ["seconds", "language"]] == [2, 2]
    assert {file: file.read_bytes() for file in side_files(out)} == sound


def test_a_plan_reads_no_record_and_downloads_the_index_once(store):
    url = "s3://bucket/speech"
    write(url, ROWS * 9, shards=2)
    ds = recshard.open(url)
    store.requests.clear()
    store.bytes_sent = 0
    for epoch in range(2):
        ds.epoch(epoch=epoch, by_length="seconds", budget=200, bucket="language").indices()
    keys = [request.key for request in store.requests if ".lengths-" in request.key]
    assert len(set(keys)) == 4 and len(keys) <= 4 * 4
    assert store.bytes_sent < sum(len(store.objects[key]) for key in set(keys)) + 8 * 4096


def test_an_append_indexes_only_new_shards_and_an_overwrite_deletes_the_index(out):
    assert write(out, ROWS[:100], shards=2) == [2, 2]
    before = {file: file.stat().st_mtime_ns for file in side_files(out)}
    recshard.convert(ROWS[100:200], out, append=True)
    partly_indexed = plan(recshard.open(out))
    for scanned in [1, 0]:
        for field in ["seconds", "language"]:
            assert recshard.index(out, field)["scanned_shards"] == scanned
    assert plan(recshard.open(out)) == partly_indexed
    assert {file: file.stat().st_mtime_ns for file in before} == before
    recshard.convert(ROWS[200:300], out, overwrite=True)
    assert side_files(out) == []


@pytest.mark.parametrize(
    ("value", "has_keys"),
    [
        (np.zeros(8), True),
        (np.zeros(9), False),
        (np.zeros((3, 4, 4)), False),
        ([0] * 8, True),
        ([0] * 9, False),
        ([[0]], False),
        ("é" * 256, True),
        (bytes(257), False),
    ],
    ids=range(8),
)
def test_only_small_values_get_keys(out, value, has_keys):
    assert write(out, [{"x": value}], ["x"]) == [1]
    assert len(side_files(out)) == 2 + has_keys
    assert recshard.index(out, "x")["scanned_shards"] == 0


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    ("value", "why"),
    [
        (-1.0, "negative"),
        (np.nan, "NaN"),
        (np.inf, "infinite"),
        (None, "null"),
        (True, "no number"),
    ],
)
def test_a_record_with_no_size_is_named(out, value, why, is_indexed):
    rows = [ROWS[0], ROWS[1] | {"seconds": value}, ROWS[2]]
    write(out, rows, ["seconds"] if is_indexed else [])
    with pytest.raises(recshard.RecordError, match=f'record 1: .*"seconds" .*it is {why}'):
        plan(recshard.open(out))
    assert sorted(plan(recshard.open(out)[::2])) == [0, 1]


def test_what_cannot_be_planned_is_refused(out):
    rows = [{"seconds": 1, "flag": True, "rare": 1, "text": "a" * 300}]
    write(out, [*rows, {"seconds": 2, "flag": False, "text": None}], ["seconds", "flag"])
    ds = recshard.open(out)
    for refused in [lambda: ds.lengths("seconds"), lambda: ds.pack("seconds", 2)]:
        with pytest.raises(ValueError, match="seconds"):
            refused()
    with pytest.raises(ValueError, match='"flag" is no number'):
        ds.epoch(by_length="flag", budget=9)
    with pytest.raises(recshard.RecordError, match=r'record 1: .*"rare" has no bucket'):
        plan(ds, bucket="rare")
    for field, why in [("rare", "missing"), ("text", "null")]:
        with pytest.raises(recshard.RecordError, match=f"record 1: .*it is {why}"):
            recshard.index(out, field)


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
def test_the_index_keeps_the_place_of_a_lost_record(out):
    write(out, [row | {"name": f"<{row['id']}>"} for row in ROWS[:99]], compression="none")
    expected = plan(recshard.open(out))
    damage(out, b"<50>")
    assert plan(recshard.open(out, skip_damaged=True)) == expected
    for file in side_files(out):
        file.unlink()
    assert sorted(plan(recshard.open(out, skip_damaged=True))) == sorted(expected)


def test_a_shard_of_several_segments_is_looked_up_sparsely_and_densely(out):
    sizes = np.arange(2**18 + 2000) * 7919 % 1009 / 4
    table = pa.table({"seconds": sizes})
    write(out, table, ["seconds"], shards=1)
    ds = recshard.open(out)
    for part in [slice(5, None, 9001), slice(2**18 - 2000, None), slice(None, None, 101)]:
        view = ds[part]
        groups = view.epoch(shuffle=False, by_length="seconds", group=10).indices()
        own = recshard.convert(
            [{"seconds": s} for s in sizes[part].tolist()], out.parent / str(part.start)
        )
        assert list(groups) == list(
            own.epoch(shuffle=False, by_length="seconds", group=10).indices()
        )


def test_the_golden_index_is_sound_and_complete(tmp_path):
    copy = Path(shutil.copytree(GOLDEN, tmp_path / "copy"))
    expected = plan(recshard.open(copy), "shape")
    assert [recshard.index(copy, field)["scanned_shards"] for field in ["seconds", "shape"]] == [
        0,
        0,
    ]
    for file in side_files(copy):
        file.unlink()
    assert plan(recshard.open(copy), "shape") == expected
