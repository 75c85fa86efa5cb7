"""What each rank and each step gets of a mix, and that every record has its turn."""

import numpy as np
import pytest
from support import damage, numbered

import recshard


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixes") / "records"
    return recshard.convert(numbered(12_000), folder, shards=3, chunk_size=4000, sync=False)


def parts(dataset, sizes):
    ends = np.cumsum(sizes).tolist()
    return [dataset[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def assert_about(counts, draws, share):
    """Each count is within 5.5 standard deviations of a fair draw, and one more record."""
    assert (abs(counts - draws * share) <= 1 + 5.5 * np.sqrt(draws * share * (1 - share))).all()


@pytest.mark.parametrize("lanes", [None, 3, 64])
@pytest.mark.parametrize("weights", [[1, 1], [3, 1], [2, 3], [1, 1, 1, 1], [5, 2, 1]])
def test_each_rank_and_each_step_gets_the_shares(records, weights, lanes):
    mix = recshard.mix(parts(records, [3000] * len(weights)), weights, 1 << 16)
    sources = mix.epoch(seed=len(weights), lanes=lanes, shuffle=weights != [3, 1]).indices() // 3000
    for source, share in enumerate(np.array(weights) / sum(weights)):
        is_of_source = sources == source
        for ranks in range(1, 257):
            by_rank = is_of_source[: len(sources) // ranks * ranks].reshape(-1, ranks)
            assert_about(by_rank.sum(0), len(by_rank), share)
            steps = by_rank[: len(by_rank) // 16 * 16].reshape(-1, 16 * ranks)
            assert_about(steps.sum(1), 16 * ranks, share)


def test_a_rank_reads_its_positions_of_that_order(records):
    mix = recshard.mix(parts(records, [3000, 3000]))
    for lanes in (None, 64):
        whole = mix.epoch(lanes=lanes).indices()
        for rank, ranks in [(1, 2), (6, 7), (255, 256)]:
            own = mix.epoch(rank=rank, world_size=ranks, lanes=lanes).indices()
            assert own.tolist() == whole[rank::ranks].tolist()


def test_a_rare_source_reaches_every_rank(records):
    mix = recshard.mix(parts(records, [3000, 3000]), [127, 1], 1 << 18)
    by_rank = (mix.epoch().indices() >= 3000).reshape(-1, 128).sum(0)
    assert_about(by_rank, 2048, 1 / 128)
    assert by_rank.min() > 0


@pytest.mark.parametrize("lanes", [None, 1, 5, 64, 1000])
@pytest.mark.parametrize("sizes", [[700, 150, 5], [50] * 200, [1, 4000, 63, 65]])
def test_a_mix_by_lengths_has_each_record_once(records, sizes, lanes):
    found = recshard.mix(parts(records, sizes)).epoch(seed=3, lanes=lanes).indices()
    assert sorted(found) == list(range(sum(sizes)))


@pytest.mark.parametrize("lanes", [4, 64])
def test_with_lanes_the_records_of_a_source_come_about_equally_often(records, lanes):
    sizes = [1000, 130, 7]
    found = recshard.mix(parts(records, sizes), [5, 3, 1], 30_000).epoch(lanes=lanes).indices()
    counts = np.split(np.bincount(found), np.cumsum(sizes)[:-1])
    # The lanes are up to two draws apart, which for a tiny source is several passes.
    assert all(np.ptp(one) <= 2 + 2 * lanes // len(one) for one in counts)


def test_short_epochs_reach_all_of_a_source_that_has_one_chunk(records):
    mix = recshard.mix(parts(records, [40, 3000]), [1, 15], 128)
    found = [mix.epoch(epoch=epoch, lanes=64).indices() for epoch in range(60)]
    assert set(range(40)) <= set(np.concatenate(found))


def test_no_filler_is_of_a_source_whose_weight_is_zero(out):
    recshard.convert(numbered(300), out, compression="none")
    for number in range(200, 290):
        damage(out, b"record %06d" % number)
    sources = parts(recshard.open(out, skip_damaged=True), [100] * 3)
    mix = recshard.mix(sources, {0: [0, 1, 0], 20: [0, 0, 1]}, 61)
    for ranks in (2, 20):
        for rank in range(ranks):
            with pytest.warns(recshard.DamageWarning):
                found = list(mix.epoch(rank=rank, world_size=ranks, tail="pad", shuffle=False))
            in_first_phase = len(range(rank, 20, ranks))
            hundreds = [int(record[7:]) // 100 for record in found]
            assert hundreds == [1] * in_first_phase + [2] * (len(found) - in_first_phase)


def test_too_many_lanes_for_the_sources_are_refused(records):
    with pytest.raises(recshard.ArgumentError, match="65536 lanes for each of 100 sources"):
        recshard.mix(parts(records, [50] * 100)).epoch(lanes=65_536)
