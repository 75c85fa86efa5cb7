"""The planned batches of SPEC.md are its vectors, and are what the library gives."""

import random

import pytest
from lengths import bucket_key
from order import Options, derive, joined, mixed
from planned import Rule, planned, pools_of_dataset, pools_of_mix
from test_order import chunks_on_disk, even_shards, vector_options, vectors

import recshard


def vector(sizes, budget, size, buckets, lanes):
    numbers, options = range(sum(sizes)), vector_options(lanes, 0)
    keys = [bucket_key(n % buckets) if buckets else 0 for n in numbers]
    rule = Rule([7 * n % 31 for n in numbers], keys, budget or None, size or None)
    if len(sizes) == 1:
        pools = pools_of_dataset(even_shards(sizes[0]), 100, 42, rule, options)
    else:
        order = mixed([even_shards(size) for size in sizes], {0: sizes}, len(numbers), options)
        pools = pools_of_mix(order, 100, options)
    batches = planned(pools, len(sizes) > 1, rule, options)
    return [len(batches), batches[0][:3], sum(p * n for p, n in enumerate(joined(batches)))]


def test_the_vectors_follow_from_the_text():
    for row in vectors("Planned batches"):
        assert vector(*row[:5]) == row[5:]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    rng, folder = random.Random(1), tmp_path_factory.mktemp("planned") / "rows"
    rows = [
        {"seconds": rng.lognormvariate(0, 1) % 20, "shape": rng.randrange(4)} for _ in range(900)
    ]
    return recshard.convert(rows, folder, shards=20, chunk_size=500), rows, chunks_on_disk(folder)


@pytest.mark.parametrize("seed", range(24))
def test_the_library_gives_the_batches_of_the_text(stored, seed):
    (dataset, rows, shards), rng = stored, random.Random(seed)
    budget, size = rng.choice([(50.0, None), (20.5, 9), (None, 16)])
    bucket = rng.choice(["shape", None]) if budget else "shape"
    field = "seconds" if budget else rng.choice(["seconds", None])
    lanes, window = rng.choice([(None, None), (None, 2), (3, None), (8, 1)])
    options = Options(derive(seed, 3), lanes, window, shuffle=rng.random() < 0.8)
    lengths = [row["seconds"] if field else 0 for row in rows] * 2
    keys = [bucket_key(row["shape"]) if bucket else 0 for row in rows] * 2
    rule = Rule(lengths, keys, budget, size, drop_last=not budget and rng.random() < 0.5)
    record_size, is_mix = dataset.record_bytes // len(rows), seed % 3 == 0
    if is_mix:
        source = recshard.mix([dataset, dataset], [3, 1], 1000)
        pools = pools_of_mix(mixed([shards] * 2, {0: [3, 1]}, 1000, options), record_size, options)
    else:
        source, pools = dataset, pools_of_dataset(shards, record_size, seed, rule, options)
    arguments = dict(budget=budget, bucket=bucket, by_length=field, lanes=lanes, window=window)
    epoch = source.epoch(seed, 3, shuffle=options.shuffle, **arguments)
    found = [indices for indices, _ in epoch.index_batches(size, drop_last=rule.drop_last)]
    assert found == planned(pools, is_mix, rule, options)


def test_the_library_gives_the_batches_of_several_rounds(tmp_path):
    rows = [{"n": 7 * n % 31} for n in range(70_000)]
    dataset = recshard.convert(rows, tmp_path / "rows", shards=2, compression="none")
    rule, options = Rule([row["n"] for row in rows], [0] * len(rows), 999), Options(derive(1, 2), 2)
    pools = pools_of_dataset(chunks_on_disk(tmp_path / "rows"), 9, 1, rule, options)
    batches = dataset.epoch(1, 2, lanes=2, by_length="n", budget=999).index_batches()
    assert len(pools) == 4
    assert [indices for indices, _ in batches] == planned(pools, False, rule, options)
