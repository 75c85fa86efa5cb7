"""Tables, which are packed by default, give what their uncompressed records give."""

import datetime
import sys

import numpy as np
import pytest
from support import ROOT, command, need

import recshard

pa = need("pyarrow")
pq = need("pyarrow.parquet")
sys.path.append(str(ROOT / "tests" / "spec_reader"))
second_reader = need("reader")

ROWS = 20_000


def make_table(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    prices = (rng.standard_normal(rows) * 10).round(2)
    odd = rng.choice([np.nan, -0.0, np.inf, 1e300, 5e-324], rows)
    return pa.table(
        {
            "id": np.arange(rows),
            "price": prices,
            "odd": pa.array(np.where(rng.random(rows) < 0.02, odd, prices), mask=prices > 15),
            "double": rng.standard_normal(rows),
            "single": rng.standard_normal(rows, "f4"),
            "weight": prices.astype("f4"),
            "count": pa.array(rng.lognormal(3, 2, rows).astype(int), mask=prices < -12),
            "hash": rng.integers(0, 1 << 64, rows, "u8"),
            "time": rng.integers(17e8, 18e8, rows).astype("M8[s]").astype("M8[us]"),
            "day": pa.array(rng.integers(18_000, 20_000, rows).astype("M8[D]"), mask=prices > 20),
            "sold": pa.array(prices > 0, mask=prices < -20),
            "city": pa.array(rng.choice(["Oslo", "Zürich", "", "Lima"], rows), mask=prices > 9),
            "nothing": pa.nulls(rows),
        }
    )


def shards_in(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.recs"))]


def versions(folder):
    return [shard[-24] for shard in shards_in(folder)]


def bits(table):
    """Arrow's own comparison takes no NaN for equal to itself, and -0.0 for equal to 0.0."""
    return table.schema, repr(table.to_pydict())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, options in {"packed": {}, "raw": {"compression": "none"}}.items():
        recshard.convert(make_table(), folder / name, shards=2, chunk_size=300_000, **options)
    return folder


@pytest.fixture
def both(folder):
    return recshard.open(folder / "packed"), recshard.open(folder / "raw")


def test_the_records_and_the_digest_are_those_of_any_layout(folder, both):
    packed, raw = both
    assert (versions(folder / "packed"), versions(folder / "raw")) == ([2, 2], [1, 1])
    assert packed.digest == raw.digest
    assert (
        second_reader.read(folder / "packed").records == second_reader.read(folder / "raw").records
    )
    assert packed[7]["day"] == raw[7]["day"] and packed[7]["time"].item() > datetime.datetime.min
    assert b"packed" in command("inspect", folder / "packed").stdout


def test_it_is_about_as_small_as_parquet(folder, tmp_path):
    pq.write_table(make_table(), tmp_path / "table.parquet", compression="zstd")
    size = sum(map(len, shards_in(folder / "packed")))
    assert size < 1.15 * (tmp_path / "table.parquet").stat().st_size


VIEWS = {
    "whole": lambda data: data,
    "slice": lambda data: data[777:-13],
    "backwards": lambda data: data[::-7],
    "columns": lambda data: data.select_columns(["id", "price", "odd", "single"]),
    "concat": lambda data: recshard.concat([data[15_000:], data[:3000]]),
    "zip": lambda data: recshard.zip(
        [data.select_columns(["id", "odd"]), data[::-1].select_columns(["single", "price"])]
    ),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_arrow_and_columns(both, view):
    packed, raw = map(view, both)
    assert bits(pa.table(packed)) == bits(pa.table(raw))
    assert packed.column("price").tobytes() == raw.column("price").tobytes()


def batches(epoch):
    return [
        (features.tobytes(), ids.tolist())
        for features, ids in epoch.batches(100, ["price", "single"], "id", dtype="float32")
    ]


@pytest.mark.parametrize("order", [{}, {"window": 2}, {"lanes": 6, "rank": 1, "world_size": 3}])
def test_a_mix_gives_the_same_batches_and_resumes(both, order):
    packed, raw = (recshard.mix([data[:9000], data[9000:]], [2, 1]) for data in both)
    expected = batches(raw.epoch(**order))
    assert batches(packed.epoch(**order)) == expected
    stopped = packed.epoch(**order)
    for _ in range(1700):
        next(stopped)
    assert batches(packed.epoch(resume=stopped.state_dict(), **order)) == expected[17:]


@pytest.mark.parametrize(("ranks", "lanes"), [(2, 4), (4, 24)])
def test_ranks_download_a_table_about_once(store, ranks, lanes):
    table = make_table(3 * ROWS)
    recshard.convert(table, "s3://bucket/table", shards=3)
    store.bytes_sent, seen = 0, {}
    for rank in range(ranks):
        epoch = recshard.open("s3://bucket/table").epoch(rank=rank, world_size=ranks, lanes=lanes)
        for doubles, ids in epoch.batches(500, "double", "id"):
            seen.update(zip(ids.tolist(), doubles.tolist(), strict=True))
    assert store.bytes_sent < 1.2 * sum(map(len, store.objects.values()))
    assert seen == dict(enumerate(table["double"].to_pylist()))


def test_a_bucket_gives_single_rows_batches_and_arrow(store, both):
    remote = recshard.convert(make_table(), "s3://bucket/table", chunk_size=8 << 20)
    store.bytes_sent = 0
    assert repr(remote[12_345]) == repr(both[1][12_345])
    assert store.bytes_sent < 50_000
    assert repr(remote.take([19_999, 3, 3])) == repr(both[1].take([19_999, 3, 3]))
    assert bits(pa.table(remote)) == bits(pa.table(both[1]))


def test_appends_mix_the_versions_and_every_rewrite_keeps_them(out, tmp_path):
    table = make_table(3000)
    recshard.convert(table[:1000], out, compression="none", parity=0.2)
    recshard.convert(table[1000:], out, append=True)
    recshard.index(out, key="id")
    assert sorted(versions(out)) == [1, 2]
    recshard.delete(out, {"id": 2000})
    expected = bits(pa.table(recshard.convert(table, tmp_path / "all").drop([2000])))
    recshard.copy(out, tmp_path / "copy")
    command("repair", out, "-o", tmp_path / "repaired")
    for path in (out, tmp_path / "copy", tmp_path / "repaired"):
        assert sorted(versions(path)) == [1, 2]
        assert bits(pa.table(recshard.open(path))) == expected
