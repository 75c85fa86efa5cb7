"""Batches by budget and by bucket, against a naive list, and what finds and drops a bad sample."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from support import need

import recshard

COUNT = 1500


def make_rows(count):
    rng = random.Random(0)
    lengths = [min(int(rng.lognormvariate(3, 0.8)), 300) for _ in range(count)]
    shapes = [[4, 3], [3, 4], [1, 1]]
    return [
        {"n": n, "tokens": np.full(length, n, "i4"), "seconds": length / 7, "shape": shapes[n % 3]}
        for n, length in enumerate(lengths)
    ]


ROWS = make_rows(COUNT)
PLANS = [
    {"budget": 600, "by_length": "tokens"},
    {"budget": 60.5, "by_length": "seconds", "batch_size": 20, "bucket": "shape"},
    {"bucket": "shape", "batch_size": 32},
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return recshard.convert(
        ROWS, tmp_path_factory.mktemp("rows") / "rows", shards=3, chunk_size=4000
    )


def read(epoch, *size):
    batches = epoch.batches(*size, features="n", mark_fillers=True)
    found = [(numbers.tolist(), is_filler.tolist()) for numbers, is_filler in batches]
    assert len(found) == len(batches)
    return found


@pytest.mark.parametrize("seed", range(18))
def test_any_ranks_take_the_batches_of_one_list_in_turn(dataset, seed):
    rng, plan = random.Random(seed), PLANS[seed % 3]
    source = rng.choice([dataset, dataset[::-1], recshard.mix([dataset[:99], dataset[99:]])])
    options = plan | {"seed": seed, "lanes": rng.choice([None, 1, 6])}
    whole = [numbers for numbers, _ in read(source.epoch(**options))]
    assert sorted(n for batch in whole for n in batch) == list(range(COUNT))
    for batch in whole:
        rows = [ROWS[n] for n in batch]
        lengths = [
            len(r["tokens"]) if plan.get("by_length") == "tokens" else r["seconds"] for r in rows
        ]
        assert len(batch) * max(lengths) <= plan.get("budget", np.inf)
        assert len(batch) <= plan.get("batch_size", np.inf)
        assert "bucket" not in plan or len({tuple(row["shape"]) for row in rows}) == 1

    ranks = rng.randint(1, 7)
    steps, epoch = rng.randint(0, len(whole) // ranks), source.epoch(world_size=ranks, **options)
    batches = epoch.batches(features="n")
    assert [next(batches).tolist() for _ in range(steps)] == whole[: steps * ranks : ranks]
    state, rest = json.loads(json.dumps(epoch.state_dict())), whole[steps * ranks :]
    ranks, tail = rng.randint(1, 7), rng.choice(["keep", "drop", "pad"])
    each = [
        read(source.epoch(resume=state, rank=r, world_size=ranks, tail=tail)) for r in range(ranks)
    ]
    assert tail == "keep" or len({len(own) for own in each}) == 1
    for rank, own in enumerate(each):
        expected = rest[: len(rest) - len(rest) % ranks if tail == "drop" else None][rank::ranks]
        assert [numbers for numbers, is_filler in own if not any(is_filler)] == expected
        assert all(all(is_filler) for _, is_filler in own[len(expected) :])


@pytest.mark.parametrize("lanes", [None, 2])
def test_each_epoch_has_as_many_batches_and_uses_its_budget(dataset, lanes):
    epochs = [read(dataset.epoch(epoch=n, lanes=lanes, **PLANS[0])) for n in range(3)]
    assert len({len(batches) for batches in epochs}) == 1
    assert sum(len(row["tokens"]) for row in ROWS) > 0.85 * 600 * len(epochs[0])
    first, second = ({frozenset(numbers) for numbers, _ in batches} for batches in epochs[:2])
    assert len(first & second) < len(first) / 2


def test_epoch_and_batches_take_the_same_arguments(dataset):
    expected = read(dataset.epoch(**PLANS[2]))
    assert read(dataset.epoch(bucket="shape"), 32) == expected
    batches = dataset.epoch().batches(32, "n", bucket="shape")
    assert [batch.tolist() for batch in batches] == [numbers for numbers, _ in expected]
    assert {len(batch) for batch in dataset.batches(32, bucket="shape", drop_last=True)} == {32}
    padded = list(dataset.batches(features="tokens", budget=600, by_length="tokens", pad=0))
    assert max(batch.size for batch in padded) <= 600
    assert sum(map(len, padded)) == COUNT
    seconds = np.concatenate(list(dataset.batches(8, "seconds", by_length="seconds")))
    assert seconds.tolist() == sorted(row["seconds"] for row in ROWS)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 600}, "by_length"),
        ({"budget": 0, "by_length": "tokens"}, "budget is 0"),
        ({"budget": float("nan"), "by_length": "tokens"}, "budget is NaN"),
        ({"budget": 100, "by_length": "tokens"}, r"record \d+.*over the budget of 100"),
        ({"budget": 600, "by_length": "tokens", "drop_last": True}, "drop_last"),
        ({"budget": 600, "by_length": "tokens", "group": 8}, "group"),
        ({"budget": 600, "by_length": "tokens", "start": 1}, "within a planned batch"),
        ({"bucket": "colour", "batch_size": 8}, "colour"),
        ({"bucket": "shape", "batch_size": 0}, "batch size"),
        ({"bucket": "shape"}, "batch_size"),
        ({"exclude": [COUNT]}, "exclude"),
        ({"exclude": ["one"]}, "exclude"),
    ],
)
def test_a_wrong_argument_is_named(dataset, options, words):
    with pytest.raises(recshard.ArgumentError, match=words):
        dataset.epoch(**options).batches()


def test_a_state_is_refused_by_another_plan(dataset):
    planned, plain = dataset.epoch(**PLANS[0]).state_dict(), dataset.epoch().state_dict()
    for state, options in [(planned, {"budget": 500}), (plain, PLANS[0])]:
        with pytest.raises(recshard.ChangedError, match="budget"):
            dataset.epoch(resume=state, **options)


def test_a_mix_may_grow_after_the_round_that_has_begun(dataset):
    def epoch(length, **options):
        return recshard.mix([dataset, dataset[:9]], [1, 1], length).epoch(**options)

    first = epoch(66_000, **PLANS[0])
    batches = first.index_batches()
    batches.skip(5)
    resumed = epoch(70_000, resume=first.state_dict()).index_batches()
    assert next(resumed)[0] == next(batches)[0]


@pytest.mark.parametrize("plan", [{}, {"lanes": 4}, *PLANS])
@pytest.mark.parametrize("tail", ["keep", "pad"])
def test_excluded_records_go_and_the_others_keep_their_places(dataset, plan, tail):
    size = [] if "budget" in plan or "bucket" in plan else [7]
    whole = read(dataset.epoch(tail=tail, **plan), *size)
    bad = {0, *whole[3][0][1:], whole[4][0][0]} | (set(whole[5][0]) if tail == "pad" else set())
    state = dataset.epoch(**plan).state_dict()
    epoch = dataset.epoch(resume=state, tail=tail, exclude=sorted(bad))
    found = read(epoch, *size)
    assert epoch.skipped == 0
    assert bad.isdisjoint(n for numbers, _ in found for n in numbers)
    for (numbers, is_filler), (before, _) in zip(found, whole, strict=True):
        assert is_filler == [n in bad for n in before if tail == "pad" or n not in bad]
        kept = [n for n, fills in zip(numbers, is_filler, strict=True) if not fills]
        assert kept == [n for n in before if n not in bad]
    unread = dataset.epoch(resume=state, tail=tail, exclude=sorted(bad))
    assert bad.isdisjoint(unread.indices().tolist())
    assert [(own, mask.tolist()) for own, mask in unread.index_batches(*size)] == found


def test_the_fillers_of_an_excluded_batch_fit_the_budget(dataset):
    longest_first = dataset.select(np.argsort(-dataset.column("seconds")))
    largest = max((own for own, _ in longest_first.epoch(**PLANS[0]).index_batches()), key=len)
    epoch = longest_first.epoch(tail="pad", exclude=largest, **PLANS[0])
    assert max(batch.size for batch in epoch.batches(features="tokens", pad=0)) <= 600


def test_a_damaged_record_may_be_excluded_or_skipped(tmp_path):
    recshard.convert(ROWS[:200], tmp_path / "rows", compression="none")
    recshard.index(tmp_path / "rows", "tokens")
    (shard,) = (tmp_path / "rows").glob("*.recs")
    whole = read(recshard.open(tmp_path / "rows").epoch(tail="pad", **PLANS[0]))
    shard.write_bytes(shard.read_bytes().replace(ROWS[77]["tokens"][:2].tobytes(), b"damaged!", 1))
    damaged = recshard.open(tmp_path / "rows")
    with pytest.raises(recshard.CorruptError):
        read(damaged.epoch(exclude=[76], **PLANS[0]))
    excluded = read(damaged.epoch(tail="pad", exclude=[77], **PLANS[0]))
    with pytest.warns(recshard.DamageWarning):
        skipping = recshard.open(tmp_path / "rows", skip_damaged=True)
        assert read(skipping.epoch(tail="pad", **PLANS[0])) == excluded
    assert [mask for _, mask in excluded] == [[n == 77 for n in numbers] for numbers, _ in whole]


@pytest.mark.parametrize("plan", [*PLANS[:2], PLANS[2] | {"drop_last": True}])
@pytest.mark.parametrize("is_mix", [False, True])
def test_the_ranks_together_download_each_record_once(store, plan, is_mix):
    rows = [row | {"data": random.Random(row["n"]).randbytes(2000)} for row in ROWS]
    recshard.convert(rows, "s3://bucket/rows", shards=2, chunk_size=30_000, compression="none")
    for field in ("tokens", "seconds", "shape"):
        recshard.index("s3://bucket/rows", field)
    stored, before = (
        sum(len(v) for k, v in store.objects.items() if k.endswith(".recs")),
        store.bytes_sent,
    )
    seen = Counter()
    for rank in range(4):
        dataset = recshard.open("s3://bucket/rows")
        source = recshard.mix([dataset[:900], dataset[900:]]) if is_mix else dataset
        batches = read(source.epoch(rank=rank, world_size=4, lanes=4, **plan))
        seen.update(n for numbers, _ in batches for n in numbers)
    assert set(seen.values()) == {1}
    assert store.bytes_sent - before < 1.2 * stored


def numbers_of(batch):
    return batch["n"].tolist()


@pytest.mark.parametrize("plan", [{"batch_size": 9, "lanes": 4}, *PLANS[:2]])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_resumes_and_names_the_records_of_a_step(dataset, plan, workers):
    need("torch")
    from recshard.torch import Loader

    def make(rank, ranks, **options):
        options |= plan | {"pad": {"tokens": 0}, "num_workers": workers}
        return Loader(dataset[:500], rank=rank, world_size=ranks, **options)

    loader = make(1, 2)
    for _ in range(2):
        count, batches = len(loader), list(map(numbers_of, loader))
        assert batches == [loader.indices(step) for step in range(count)]
    assert loader.indices(0, epoch=0) != batches[0] == make(0, 2).indices(0, epoch=1, rank=1)
    with pytest.raises(recshard.ArgumentError, match="no step"):
        loader.indices(count)

    next(iter(loader))
    seen = loader.indices(0) + loader.indices(0, rank=0)
    bad = loader.indices(1)[0]
    for rank in range(3):
        resumed = make(rank, 3, exclude={bad}, mark_fillers=True)
        resumed.load_state_dict(loader.state_dict())
        rest = [(numbers_of(batch), mask) for batch, mask in resumed]
        assert rest[-1][0] == resumed.indices(len(resumed) - 1)
        seen += [n for own, mask in rest for n, fills in zip(own, mask, strict=True) if not fills]
    assert sorted(seen) == [n for n in range(500) if n != bad]
