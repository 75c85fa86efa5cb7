import os

import pytest
from engines import row
from support import damage, need, numbered

import recshard

distributed, engine = need("distributed"), need("recshard.dask")


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(processes=True, **cluster) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_read_then_write_keeps_the_digest(out, tmp_path):
    dataset = recshard.convert(map(row, range(300)), out, chunk_size=2000)
    bag, frame = engine.read(out, partitions=3), engine.read_dataframe(out, partitions=3)
    assert (bag.npartitions, frame["id"].sum().compute()) == (3, sum(range(300)))
    assert engine.write(bag, tmp_path / "bag").digest == dataset.digest
    assert engine.write(frame, tmp_path / "frame", like=dataset).digest == dataset.digest


def test_plain_tables_and_opaque_records_need_no_model(out, hundred, tmp_path):
    assert list(engine.write(engine.read_dataframe(out), tmp_path / "opaque")) == numbered(100)
    table = (
        need("pandas").DataFrame({"a": [1, 2], "b": ["x", None], "c": [0.5, 1.5]}).set_index("a")
    )
    dataset = engine.write(need("dask.dataframe").from_pandas(table, 2), tmp_path / "table")
    assert list(dataset) == [{"a": 1, "b": "x", "c": 0.5}, {"a": 2, "b": None, "c": 1.5}]
    assert (
        engine.write(engine.read_dataframe(tmp_path / "table"), tmp_path / "again").digest
        == dataset.digest
    )


def test_a_dataset_in_a_closure_works_on_the_workers(client, hundred):
    assert client.submit(lambda: list(hundred[90:])).result() == numbered(100)[90:]


def test_damage_reaches_the_driver_and_nothing_is_published(out, hundred, tmp_path):
    shard = damage(out, b"record 000050")
    with pytest.raises(recshard.CorruptError) as caught:
        engine.write(engine.read(out), tmp_path / "copy")
    assert (caught.value.file, caught.value.records) == (str(shard), range(50, 51))
    assert not (tmp_path / "copy" / "manifest.json").exists()


def test_a_retried_task_leaves_each_record_once(out, hundred, tmp_path):
    class FailsOnce(list):
        """It fails inside the task that writes, when some shards are already there."""

        def __iter__(self):
            yield from self[:20]
            if self[0] == b"record 000000" and not (tmp_path / "failed").exists():
                (tmp_path / "failed").touch()
                raise OSError("the first attempt")
            yield from self[20:]

        def __reduce__(self):
            return type(self), (self[:],)

    bag = engine.read(out, partitions=2).map_partitions(lambda part: FailsOnce(part))
    copy = engine.write(
        bag, tmp_path / "copy", compute={"retries": 1}, compression="none", shard_size=1
    )
    assert list(copy) == numbered(100)
    assert (tmp_path / "failed").exists() and len(os.listdir(tmp_path / "copy")) == 101
