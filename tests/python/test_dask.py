import json
import os

import numpy as np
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


@pytest.mark.parametrize(("index", "kept"), [(["x", "y"], True), ([3, 7], False)])
def test_an_unnamed_index_is_kept_unless_it_numbers_the_rows(out, index, kept):
    frame = need("dask.dataframe").from_pandas(need("pandas").DataFrame({"a": [1, 2]}, index), 2)
    first = {"a": 1, "__index_level_0__": "x"} if kept else {"a": 1}
    assert engine.write(frame, out)[0] == first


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


def rewrite(tmp_path, old, cells):
    """Writes a column of `cells` like a dataset whose field held `old`."""
    pandas, column = need("pandas"), need("pyarrow").array(cells)
    like = recshard.convert([{"x": old}], tmp_path / "like")
    table = pandas.DataFrame({"x": pandas.arrays.ArrowExtensionArray(column)})
    frame = need("dask.dataframe").from_pandas(table, 1)
    written = engine.write(frame, tmp_path / "new", like=like, compute={"scheduler": "sync"})
    return [record["x"] for record in written]


@pytest.mark.parametrize(
    ("old", "cell"),
    [
        (np.array(1, "u1"), 0.98),
        (np.array(1, "u1"), 256),
        (np.array([1], "u2"), [-1]),
        (np.array(1, "i8"), "7"),
        (np.array(1, "f4"), 0.1),
        (np.array(1, "f2"), 1e6),
        (np.array(1, "f8"), 2**53 + 1),
        (np.array(True), 2),
        (np.array([True]), [True, None]),
        (np.array([1], "f4"), [1.0, None]),
        (np.array([1], "i4"), [1, None]),
        (np.array([[1]], "i4"), [[1], [2, 3]]),
        (np.array(1, "M8[s]"), np.datetime64(1500, "ms")),
        (np.array(1, "M8[s]"), 5),
        (np.array(1, "M8[ns]"), np.datetime64("9999-01-01", "s")),
        (np.array(1, "m8[s]"), np.datetime64(1, "s")),
        ({"inner": [np.array(1, "u1")]}, {"inner": [0.5]}),
        (np.array(1j), "not JSON"),
    ],
)
def test_like_refuses_a_value_that_the_field_cannot_hold(tmp_path, old, cell):
    with pytest.raises(recshard.RecordError, match="column 'x'.*rename it"):
        rewrite(tmp_path, old, [cell])
    assert not (tmp_path / "new" / "manifest.json").exists()


@pytest.mark.parametrize(
    ("old", "cell", "expected"),
    [
        (np.array(1, "u1"), 255.0, np.array(255, "u1")),
        (np.array([1], "f4"), [0.5, np.nan], np.array([0.5, np.nan], "f4")),
        (np.array([1], "u1"), 3, np.array(3, "u1")),
        (np.array(1, "M8[s]"), np.datetime64(2000, "ms"), np.array(2, "M8[s]")),
        (2**63, 0.5, 0.5),
        (1, np.datetime64(1, "ns"), np.array(1, "M8[ns]")),
        (1, {"at": [np.timedelta64(1, "ns")]}, {"at": [np.array(1, "m8[ns]")]}),
        (np.array(1j), 5, 5),
        ([np.array(1, "u1")], "text", "text"),
        ({"a": np.array(1, "u1")}, {"b": 0.5}, {"b": 0.5}),
    ],
)
def test_like_keeps_the_values_of_a_changed_column(tmp_path, old, cell, expected):
    assert repr(rewrite(tmp_path, old, [cell])) == repr([expected])


def test_times_after_the_year_9999_come_back(out, tmp_path):
    dataset = recshard.convert([{"at": np.array("12000-01-01", "M8[s]")}], out)
    frame = engine.read_dataframe(out)
    assert engine.write(frame, tmp_path / "copy", like=dataset).digest == dataset.digest


def test_a_frame_leaves_out_the_records_that_damage_has_cost(out, hundred):
    damage(out, b"record 000050")
    frame = engine.read_dataframe(out, partitions=1, skip_damaged=True)
    with pytest.warns(recshard.DamageWarning):
        records = frame.compute(scheduler="sync")["record"].tolist()
    assert records == numbered(100)[:50] + numbered(100)[51:]


def test_json_columns_hold_strict_json(out):
    values = [1e-5, 1e16, 1.5e300, -0.0, 'é\n"\x01', {"a": [1, None]}]
    recshard.convert(({"x": value} for value in [*values, float("-inf"), float("nan")]), out)
    texts = engine.read_dataframe(out).compute(scheduler="sync")["x"].tolist()
    tagged = [{"$float": "-Infinity"}, {"$float": "NaN"}]
    assert repr([json.loads(text) for text in texts]) == repr(values + tagged)


def test_a_name_is_not_cut_short_at_a_nul(tmp_path):
    with pytest.raises(recshard.ArgumentError, match="NUL"):
        rewrite(tmp_path, 1, [{"a\0b": 1}])


def test_only_the_columns_that_are_used_are_decoded(out):
    # No timestamp column can hold this time, so decoding it fails.
    recshard.convert([{"at": np.array(2**62, "M8[s]"), "n": n} for n in range(10)], out)
    frame = engine.read_dataframe(out, partitions=2)
    assert (frame["n"].sum().compute(), len(frame[[]].compute())) == (45, 10)
    with pytest.raises(recshard.RecordError, match="field 'at'"):
        frame.compute()


def test_a_cluster_runs_map_add_columns_and_filter(client, out, tmp_path):
    source, step = recshard.convert(({"n": n} for n in range(24)), out), 3
    options = {"executor": client.get_executor(), "batch_size": 4}

    def scale(records):
        return [{"m": step * record["n"]} for record in records]

    here = source.map(scale, tmp_path / "here", workers=0, batch_size=4)
    assert source.map(scale, tmp_path / "there", **options).identity == here.identity
    assert source.add_columns(scale, tmp_path / "added", **options)[23] == {"n": 23, "m": 69}
    parent = os.getpid()
    in_workers = source.filter(lambda rs: [os.getpid() != parent for _ in rs], **options)
    assert len(in_workers) == 24
    with pytest.raises(recshard.FunctionError, match="record 17: .* ZeroDivisionError"):
        source.map(lambda rs: [{"x": 1 / (r["n"] - 17)} for r in rs], tmp_path / "no", **options)
    assert not (tmp_path / "no" / "manifest.json").exists()
