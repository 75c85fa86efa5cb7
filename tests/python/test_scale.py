import pytest
from support import store_manifest

import recshard


def write_manifest(folder, shards, records_each):
    """Of a dataset whose shards are not there."""
    entry = {"records": records_each, "bytes": 1 << 28, "record_bytes": 1 << 29, "stamp": "1" * 16}
    entries = [
        entry
        | {"name": f"data-{n:05}-of-{shards}.recs", "digest": f"{n:032x}", "identity": f"{n:032x}"}
        for n in range(shards)
    ]
    fields = {"format": "recshard", "version": 1, "encoding": "bytes", "shards": entries}
    store_manifest(folder, fields)


def test_a_huge_dataset_opens_and_plans_an_epoch_with_no_shard(tmp_path):
    write_manifest(tmp_path, 100_000, 100_000)
    dataset = recshard.open(tmp_path)
    for window in (None, 64):
        epoch = dataset.epoch(rank=7, world_size=1000, start=9 * 10**9, window=window)
        assert (len(dataset), len(epoch)) == (10**10, 10**6)
        with pytest.raises(recshard.CorruptError, match="missing"):
            next(epoch)
    assert [len(part) for part in dataset.split(10)] == [10**9] * 10
