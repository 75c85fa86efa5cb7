"""What a loader takes from an epoch, and how records reach its workers."""

import zlib

import numpy as np
import pytest
from support import need

import recshard


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    """Sizes vary so much that some batches go through the pipe, and buffers must grow."""
    random = np.random.default_rng(0)
    sizes = random.choice([0, 100, 60_000, 400_000], 96)
    rows = ({"n": n, "blob": random.bytes(size)} for n, size in enumerate(sizes))
    return recshard.convert(rows, tmp_path_factory.mktemp("blobs") / "data")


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
def test_workers_get_the_right_bytes_from_buffers_that_are_used_again(blobs, lanes):
    Loader = need("recshard.torch").Loader
    options = dict(num_workers=2, persistent_workers=True, prefetch_factor=3)
    loader = Loader(blobs, 3, transform=checksum, lanes=lanes, **options)
    # The workers still have steps of this pass when the next begins.
    next(iter(loader))
    found = [pair for batch in loader for pair in zip(batch["n"], batch["sum"], strict=True)]
    expected = map(checksum, blobs.epoch(epoch=1, lanes=lanes))
    assert found == [(record["n"], record["sum"]) for record in expected]
