"""What a loader takes from an epoch, and how records reach its workers."""

import zlib

import numpy as np
import pytest
from support import damage, need, numbered

import recshard


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    """Sizes vary so much that some batches find no room in the shared memory."""
    random = np.random.default_rng(0)
    sizes = random.choice([0, 100, 60_000, 400_000], 96)
    rows = ({"n": n, "blob": random.bytes(size)} for n, size in enumerate(sizes))
    folder = tmp_path_factory.mktemp("blobs") / "data"
    recshard.convert(rows, folder)
    # With a loss budget to share, workers cannot read by index.
    return recshard.open(folder, skip_damaged=True)


def checksum(record):
    return {"n": record["n"], "sum": zlib.crc32(record["blob"])}


def test_raw_batches_decode_to_the_records_of_the_epoch(blobs):
    view, options = blobs[90:3:-2], dict(seed=4, rank=1, world_size=3, tail="pad")
    batches, found, positions = view.epoch(**options).raw_batches(4, bytearray), [], []
    for data, ends, _ in batches:
        for start, end, index in zip([0, *ends], ends, batches.indices, strict=False):
            found.append(view.decode(bytes(data[start:end]), index))
            assert found[-1] == view[index]
        positions += batches.positions
    assert found == list(view.epoch(**options))
    assert positions == list(range(1, 45, 3))


@pytest.mark.parametrize("allocate", [bytes, lambda size: bytearray(size - 1)])
def test_a_buffer_that_is_read_only_or_short_is_refused_and_nothing_counts_as_taken(
    blobs, allocate
):
    epoch = blobs.epoch()
    with pytest.raises(recshard.ArgumentError, match="writable buffer"):
        next(epoch.raw_batches(4, allocate))
    assert epoch.start == epoch.state_dict()["start"] == 0


def test_records_and_batches_of_several_sizes_may_take_turns(blobs):
    epoch, found = blobs.epoch(seed=2, lanes=2), []
    while epoch.start < 96:
        found += next(epoch.batches(3, "n")).tolist()
        found += [record["n"] for record in next(epoch.batches(2))]
        found.append(next(epoch)["n"])
    assert found == blobs.epoch(seed=2, lanes=2).indices().tolist()


def test_whole_batches_join_in_order_with_the_fillers_last(blobs):
    options = dict(world_size=3, tail="pad", shuffle=False, whole_batches=4)
    ranks = [blobs[:17].epoch(rank=rank, **options) for rank in range(3)]
    steps = zip(*(epoch.batches(4, "n", mark_fillers=True) for epoch in ranks), strict=True)
    numbers, is_filler = np.concatenate([batch for step in steps for batch in step], axis=1)
    assert numbers[:17].tolist() == list(range(17))
    assert is_filler.tolist() == [0] * 17 + [1] * 7


def test_failures_count_against_the_loss_budget(tmp_path):
    recshard.convert([b"a", b"b"], tmp_path / "data")
    epoch = recshard.open(tmp_path / "data", skip_damaged=True, max_lost=1).epoch()
    epoch.count_failure("too dark")
    assert epoch.skipped == 1
    with pytest.raises(recshard.RecordError, match="budget of 1; too bright"):
        epoch.count_failure("too bright")


def test_a_slice_has_an_identity_of_its_own(blobs):
    assert blobs[:].identity == blobs.identity != blobs[1:].identity
    assert blobs[1:][:5].identity == blobs[1:6].identity


@pytest.mark.parametrize("lanes", [None, 4])
def test_workers_get_the_right_bytes_from_memory_that_is_used_again(blobs, lanes):
    Loader = need("recshard.torch").Loader
    options = dict(num_workers=2, persistent_workers=True, prefetch_factor=3)
    loader = Loader(blobs, 3, transform=checksum, lanes=lanes, **options)
    # The workers still have steps of this pass when the next begins.
    next(iter(loader))
    found = [pair for batch in loader for pair in zip(batch["n"], batch["sum"], strict=True)]
    expected = map(checksum, blobs.epoch(epoch=1, lanes=lanes))
    assert found == [(record["n"], record["sum"]) for record in expected]


def test_two_passes_at_once_do_not_share_memory(blobs):
    loader = need("recshard.torch").Loader(blobs, 3, transform=checksum, num_workers=1)
    pairs = list(zip(loader, loader, strict=True))
    for epoch, batches in enumerate(zip(*pairs, strict=True)):
        expected = [checksum(record)["sum"] for record in blobs.epoch(epoch=epoch)]
        assert [value for batch in batches for value in batch["sum"]] == expected


def test_spawned_workers_get_the_shared_memory(blobs):
    options = dict(collate_fn=list, num_workers=1, multiprocessing_context="spawn")
    loader = need("recshard.torch").Loader(blobs, 3, **options)
    assert [record for batch in loader for record in batch] == list(blobs.epoch())


def test_fillers_that_are_read_again_for_batches_count_once(tmp_path):
    recshard.convert(numbered(20), tmp_path / "data")
    for number in (4, 5, 6):
        damage(tmp_path / "data", numbered(20)[number])
    epoch = recshard.open(tmp_path / "data", skip_damaged=True).epoch(shuffle=False, tail="pad")
    with pytest.warns(recshard.DamageWarning):
        assert len([next(epoch) for _ in range(5)] + list(epoch.batches(5))) == 8
    assert epoch.skipped == 3


@pytest.mark.parametrize("order", [{}, {"lanes": 4}, {"by_length": "blob", "group": 6}])
def test_index_batches_are_those_that_would_be_read(blobs, order):
    options = dict(seed=3, rank=2, world_size=5, tail="pad", **order)
    read, unread = blobs.epoch(**options), blobs.epoch(**options)
    pairs = zip(read.batches(3, "n", mark_fillers=True), unread.index_batches(3), strict=True)
    for (numbers, is_filler), (indices, is_marked) in pairs:
        assert (indices, is_marked.tolist()) == (numbers.tolist(), is_filler.tolist())
        assert unread.state_dict() == read.state_dict()
    assert is_marked[-1]


def test_reading_by_index_suits_only_what_shares_no_read(tmp_path):
    large = recshard.convert([bytes(70_000)] * 20, tmp_path / "large")
    small = recshard.convert(numbered(20), tmp_path / "small")
    solid = recshard.convert(numbered(999), tmp_path / "solid", compression="zstd", solid=True)
    unmapped = recshard.open(tmp_path / "large", mmap=False)
    datasets = [large, small, unmapped, solid, recshard.mix([large, solid])]
    assert [one.epoch().suits_reading_by_index for one in datasets] == [1, 1, 1, 0, 0]
    assert [one.epoch(lanes=2).suits_reading_by_index for one in datasets] == [1, 0, 1, 0, 0]
