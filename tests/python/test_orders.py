"""Lanes, mixes and grouping by length, for any number of ranks and any point of resume."""

import itertools
import json
import os
import pickle
import random

import numpy as np
import pytest

import recshard


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, rng, made = tmp_path_factory.mktemp("orders"), np.random.default_rng(0), []
    for name, count, shards in [("a", 700, 20), ("b", 150, 2), ("c", 5, 1)]:
        rows = [{"s": name, "n": n, "t": np.ones(rng.integers(9), "u2")} for n in range(count)]
        made.append(
            recshard.convert(rows, folder / name, shards=shards, chunk_size=300, sync=False)
        )
    return made


def names(records):
    return [(record["s"], record["n"]) for record in records]


@pytest.mark.parametrize("seed", range(6))
def test_any_ranks_share_one_order_and_resume_anywhere(sources, seed):
    rng = random.Random(seed)
    for _ in range(12):
        weights = {0: [3, 1, 1], rng.randrange(1, 600): [rng.random(), 2, 0]}
        source = rng.choice([sources[0], sources[0][::-3], recshard.mix(sources, weights, 900)])
        order = rng.choice([{"lanes": rng.choice([1, 4, 6, 64])}, {"lanes": 8, "window": 1}, {}])
        order |= rng.choice([{}, {}, {"by_length": "t", "group": rng.choice([1, 6, 16])}])
        shuffle = rng.random() < 0.8
        whole = names(source.epoch(seed, 3, shuffle=shuffle, **order))
        assert len(whole) == len(source)
        assert isinstance(source, recshard.Mix) or sorted(whole) == sorted(names(source))

        before, steps = rng.randint(1, 5), rng.randrange(len(whole) // 5)
        for rank in range(before):
            epoch = source.epoch(seed, 3, rank, before, shuffle=shuffle, **order)
            assert names(itertools.islice(epoch, steps)) == whole[rank : steps * before : before]
        state, rest = json.loads(json.dumps(epoch.state_dict())), whole[steps * before :]
        after, source = rng.randint(1, 7), pickle.loads(pickle.dumps(source))
        last_phase = max(weights) if isinstance(source, recshard.Mix) else 0
        padded = rest + whole[last_phase:][: -len(rest) % after]
        for rank in range(after):
            epoch = source.epoch(0, 0, rank, after, tail="pad", shuffle=shuffle, resume=state)
            records = getattr(source, "records", source).take(epoch.indices())
            assert names(epoch) == names(records) == padded[rank::after]
            assert len(epoch.indices()) == 0


def test_each_epoch_and_seed_has_its_own_order(sources):
    for source in (sources[0], recshard.mix(sources)):
        for order in ({"lanes": 4}, {"by_length": "t", "group": 8}):
            epochs = [source.epoch(*key, **order) for key in itertools.product([0, 1], repeat=2)]
            assert len({tuple(epoch.indices()) for epoch in epochs}) == 4


def test_an_epoch_with_lanes_goes_on_after_a_fork(sources):
    epoch = sources[0].epoch(lanes=4, window=1)
    next(epoch)
    rest = names(sources[0].take(epoch.indices()))
    if (child := os.fork()) == 0:
        os._exit(names(epoch) != rest)
    assert os.waitpid(child, 0)[1] == 0 and names(epoch) == rest


WEIGHTS = [[3, 1, 0], [0.7, 0.25, 0.05], [1, 1, 1], [1e-3, 1, 5]]


@pytest.mark.parametrize("lanes", [None, 4])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_every_prefix_of_a_lane_has_the_shares(sources, weights, lanes):
    whole = names(recshard.mix(sources, weights, 4000).epoch(lanes=lanes))
    for lane in range(step := lanes or 1):
        own = whole[lane::step]
        for name, weight in zip("abc", weights, strict=True):
            counts = np.cumsum([found == name for found, _ in own])
            assert abs(counts - np.arange(1, len(own) + 1) * weight / sum(weights)).max() < 3


@pytest.mark.parametrize("weights", WEIGHTS)
def test_no_record_comes_again_before_all_of_its_source_have(sources, weights):
    whole = names(recshard.mix(sources, weights, 4000).epoch())
    for name, size in zip("abc", map(len, sources), strict=True):
        numbers = [number for found, number in whole if found == name]
        passes = [numbers[at : at + size] for at in range(0, len(numbers), size)]
        assert all(len(set(one)) == len(one) for one in passes)
        assert size < 20 or len(set(map(tuple, passes))) == len(passes)


@pytest.mark.parametrize("order", [{}, {"lanes": 6, "window": 2}])
def test_weights_sources_and_length_may_change_on_resume(sources, order):
    a, b, c = sources
    first = recshard.mix([a, b], [3, 1], 400).epoch(**order)
    seen = names(itertools.islice(first, 203))
    later = recshard.mix([a, b, c], {0: [0.75, 0.25, 0], 203: [0, 1, 1]}, 353)
    rest = names(later.epoch(resume=first.state_dict()))
    assert seen + rest == names(later.epoch(**order))
    assert {name for name, _ in rest} == {"b", "c"}
    from_b = [number for name, number in seen + rest if name == "b"]
    assert len(set(from_b)) == len(from_b)
    for other in ([a, b], {0: [3, 1], 202: [1, 1]}), ([b, a], [3, 1]), ([a, b[1:]], [3, 1]):
        with pytest.raises(recshard.ChangedError, match="before position 203"):
            recshard.mix(*other).epoch(resume=first.state_dict())


def test_a_mix_seeks_to_the_end_of_ten_billion_positions(sources):
    huge = recshard.mix(sources, {0: [1, 2, 3], 10**9: [5, 1, 0]}, 10**10)
    for order in ({}, {"lanes": 8}):
        tail = names(huge.epoch(start=10**10 - 96, **order))
        assert [name for name, _ in tail].count("a") in range(72, 89)
        assert names(huge.epoch(start=10**10 - 5, **order)) == tail[-5:]


def test_grouping_cuts_the_padding(out):
    lengths = np.random.default_rng(0).lognormal(3, 0.9, 40_000).astype(int) + 1
    dataset = recshard.convert(({"t": [1] * n} for n in lengths), out, compression="none")

    def padding(**order):
        groups = lengths[dataset.epoch(**order).indices()].reshape(-1, 64)
        return 1 - groups.sum() / (64 * groups.max(1).sum())

    grouped = {"by_length": "t", "group": 64}
    assert padding() > 0.78 and padding(**grouped) < 0.06 and padding(**grouped, lanes=8) < 0.09
    assert padding(**grouped, lanes=64) < 0.2


def test_batches_are_padded_to_their_longest(out):
    rows = [{"t": np.arange(n, dtype="u2"), "y": [7] * n, "n": n} for n in (1, 3, 0, 2)]
    dataset = recshard.convert(rows, out)
    batches = list(dataset.batches(2, ["t"], "n", pad=9))
    assert [t.tolist() for t, _ in batches] == [[[0, 9, 9], [0, 1, 2]], [[9, 9], [0, 1]]]
    assert (batches[0][0].dtype, batches[0][1].tolist()) == (np.uint16, [1, 3])
    tokens, labels = next(dataset.batches(2, "t", "y", pad={"t": 0, "y": -100}))
    assert (tokens[0].tolist(), labels[0].tolist()) == ([0, 0, 0], [7, -100, -100])
    with pytest.raises(recshard.RecordError, match='"t" cannot be padded with -1 as u2'):
        next(dataset.batches(2, "t", pad=-1))


@pytest.mark.parametrize(
    "make, problem",
    [
        (lambda a, b: recshard.mix([a, b], [1, -1]), "weight of source 1 is -1"),
        (lambda a, b: recshard.mix([a, b], [1, float("nan")]), "weight of source 1 is NaN"),
        (lambda a, b: recshard.mix([a, b], [0, 0]), "weights from 0 on are zero"),
        (lambda a, b: recshard.mix([a, b], [1]), "1 weights for 2 sources"),
        (lambda a, b: recshard.mix([a, b], {5: [1, 1]}), "position 0"),
        (lambda a, b: recshard.mix([a, b[:0]]), "source 1 of the mix is empty"),
        (lambda a, b: recshard.mix([]), "from 1 to"),
        (lambda a, b: recshard.mix([a], length=-1), "length is -1"),
        (lambda a, b: a.epoch(lanes=0), "number of lanes"),
        (lambda a, b: a.epoch(lanes=-4), "number of lanes"),
        (lambda a, b: a.epoch(by_length="t"), "by_length with a budget, a bucket, or the group"),
        (lambda a, b: a.epoch(by_length="t", group=0), "group must be"),
        (
            lambda a, b: recshard.mix([a], length=10**9).epoch(by_length="t", group=1 << 20),
            "smaller group or fewer lanes",
        ),
        (lambda a, b: a.epoch(by_length="x", group=4), 'no field "x"'),
        (lambda a, b: a.batches(2, pad=0), "needs features"),
    ],
)
def test_a_wrong_argument_is_named_at_once(sources, make, problem):
    with pytest.raises(recshard.ArgumentError, match=problem):
        make(*sources[:2])
