import pickle

import numpy as np
import pytest
from support import ROOT, damage, numbered

import recshard

PICKLES = [pickle.dumps(([0.0, n], b"\0" * n), protocol) for n in (0, 256) for protocol in range(6)]
AWKWARD = [b"", b"\0", b"", b"\x89RCS\r\n\x1a\n", *PICKLES, bytes(range(256)) * 9000, b""]


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("solid", [False, True])
@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_binary_pickles_and_empty_records_come_back_whole(out, compression, solid, mmap):
    recshard.convert(lambda: iter(AWKWARD), out, shards=2, compression=compression, solid=solid)
    dataset = recshard.open(out, mmap=mmap)
    everything = range(len(AWKWARD))
    assert list(dataset) == [dataset[n] for n in everything] == dataset.take(everything) == AWKWARD
    assert sorted(dataset.epoch()) == sorted(AWKWARD)
    assert {type(record) for record in [*dataset, *dataset.take(everything)]} == {bytes}


def test_indices_and_slices_work_as_for_a_list(hundred):
    records = numbered(100)
    assert hundred[-1] == hundred[np.int64(99)] == records[99]
    assert hundred.take(np.array([5, -1, 5])) == [records[5], records[99], records[5]]
    cuts = [
        slice(30, 70),
        slice(None, None, -7),
        slice(5, 5),
        slice(-3, 999),
        slice(1, None, 2**62),
    ]
    for outer in cuts:
        for inner in cuts:
            view, expected = hundred[outer][inner], records[outer][inner]
            assert (len(view), list(view), list(reversed(view))) == (
                len(expected),
                expected,
                expected[::-1],
            )
            assert sorted(view.epoch(seed=1)) == sorted(expected)
    for index in (100, -101, 2**70):
        with pytest.raises(IndexError, match=f"no record {index}"):
            hundred[index]


@pytest.mark.parametrize("mmap", [False, True])
def test_damage_raises_and_is_never_the_end(out, hundred, mmap):
    shard = damage(out, b"record 000050")
    dataset = recshard.open(out, mmap=mmap)
    records, seen = iter(dataset), []
    reads = [lambda: seen.extend(records), lambda: next(records), lambda: dataset[50]]
    reads += [
        lambda: dataset.take([1, 50]),
        lambda: list(dataset.epoch()),
        lambda: list(dataset.batches(7)),
    ]
    for read in reads:
        with pytest.raises(recshard.CorruptError, match=shard.name) as caught:
            read()
        assert (caught.value.file, caught.value.records) == (str(shard), range(50, 51))
    assert seen == numbered(50)


def test_a_cut_or_missing_shard_is_damage(out, hundred):
    last = sorted(out.glob("*.recs"))[-1]
    for spoil in (lambda: last.write_bytes(last.read_bytes()[:-1]), last.unlink):
        spoil()
        with pytest.raises(recshard.CorruptError, match=last.name):
            list(recshard.open(out))
    with pytest.raises(FileNotFoundError):
        recshard.open(out / "nothing")


def test_skipped_damage_is_reported(out, hundred):
    shard = damage(out, b"record 000050")
    records = iter(recshard.open(out, skip_damaged=True))
    with pytest.warns(recshard.DamageWarning, match="record 50"):
        assert list(records) == numbered(50) + numbered(100)[51:]
    assert [(gap.file, gap.records) for gap in records.gaps] == [(str(shard), range(50, 51))]
    with pytest.raises(recshard.CorruptError, match="budget"):
        list(recshard.open(out, skip_damaged=True, max_lost=0))


def test_nothing_is_unpickled_unless_asked(out):
    dataset = recshard.convert([{1, 2}, None, b"x"], out, pickle=True)
    assert (dataset.encoding, type(dataset[0])) == ("pickle", bytes)
    assert list(recshard.open(out, unpickle=True)) == [{1, 2}, None, b"x"]
    recshard.convert([b""], out, overwrite=True)
    with pytest.raises(recshard.RecordError, match="not a whole pickle"):
        list(recshard.open(out, unpickle=True))


def test_golden_fields_and_lists_of_shards_open():
    golden = ROOT / "testdata" / "v1"
    assert recshard.open(golden / "fields")[3]["range"] == {"min": -(2**63), "max": 2**64 - 1}
    shards = recshard.open(sorted(golden.glob("dataset/*.recs")))
    assert (len(shards), shards.metadata) == (1200, {"origin": b"golden"})


def test_an_epoch_pads_with_marked_fillers_and_resumes(hundred):
    epochs = [hundred.epoch(seed=4, rank=rank, world_size=3, tail="pad") for rank in range(3)]
    assert [len(epoch) for epoch in epochs] == [34] * 3
    seen = [next(epoch) for epoch in epochs for _ in range(5)]
    state = epochs[0].state_dict()
    rest = [r for rank in range(2) for r in hundred.epoch(rank=rank, world_size=2, resume=state)]
    assert sorted(seen + rest) == numbered(100)
    assert sorted(rest) == sorted(hundred.epoch(seed=4, start=15))
    assert [sum(epoch.is_filler for _ in epoch) for epoch in epochs] == [0, 1, 1]
    with pytest.raises(recshard.ChangedError):
        hundred[1:].epoch(resume=state)
    for bad in ({"tail": "wrap"}, {"rank": 1}, {"start": 101}, {"resume": {}}, {"world_size": 0}):
        with pytest.raises(recshard.ArgumentError):
            hundred.epoch(**bad)


@pytest.mark.parametrize("read", [iter, lambda ds: ds.epoch(), lambda ds: ds.batches(7)])
def test_a_pass_that_skips_damage_ends_with_the_count(out, hundred, read):
    for number in range(0, 100, 8):
        damage(out, b"record %06d" % number)
    with pytest.warns(recshard.DamageWarning) as caught:
        list(read(recshard.open(out, skip_damaged=True)))
    assert len(caught) == 11 and "has skipped 13 damaged records" in str(caught[-1].message)
