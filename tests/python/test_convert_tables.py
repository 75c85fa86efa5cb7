"""`convert` takes Arrow streams and pandas frames, and gives what a Parquet file of them does."""

import datetime
import decimal
import pickle

import numpy as np
import pytest
from support import need

import recshard

pa, pq, pandas = need("pyarrow"), need("pyarrow.parquet"), need("pandas")


def every_type():
    seconds = pa.timestamp("s")
    day = datetime.date(2024, 2, 29)
    columns = {
        "null": pa.nulls(3),
        "bool": pa.array([True, None, False]),
        "big": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "half": pa.array(np.array([0.5, np.nan, -1], "f2")),
        "single": pa.array([0.1, None, np.inf], pa.float32()),
        "category": pa.array(["a", None, "a"]).dictionary_encode(),
        "view": pa.array(["a text beyond twelve bytes", None, ""], pa.string_view()),
        "large": pa.array([b"\0", None, b""], pa.large_binary()),
        "fixed": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "decimal": pa.array([decimal.Decimal("-1.50"), None, 7], pa.decimal128(5, 2)),
        "wide": pa.array([decimal.Decimal(10**50), None, 7], pa.decimal256(60, 1)),
        "date32": pa.array([day, None, day]),
        "date64": pa.array([day, None, day], pa.date64()),
        "clock": pa.array([1, None, 3], pa.time32("s")),
        "fine clock": pa.array([1, None, 3], pa.time64("ns")),
        "zoned": pa.array([1, None, 3], pa.timestamp("s", "Asia/Tokyo")),
        "nested": pa.array([[{"at": 1}, None], None, []], pa.list_(pa.struct({"at": seconds}))),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), seconds)),
        "entries": pa.array([[(1, "v")], None, []], pa.map_(pa.int8(), pa.string())),
        "pairs": pa.array([[1, 2], [3, None], [5, 6]], pa.list_(pa.int16(), 2)),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 4), "f4")),
    }
    for unit in ("s", "ms", "us", "ns"):
        columns[f"at {unit}"] = pa.array([-1, None, 3], pa.timestamp(unit))
        columns[f"for {unit}"] = pa.array([-1, None, 3], pa.duration(unit))
    return pa.table(columns)


class OnlyAStream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


@pytest.mark.filterwarnings("ignore:.*--arrays")
@pytest.mark.parametrize("wrap", [OnlyAStream, pa.Table.to_reader, lambda table: lambda: table])
def test_every_type_is_stored_as_through_parquet(tmp_path, wrap):
    table = pa.concat_tables([every_type()[1:], every_type()])
    pq.write_table(table, tmp_path / "table.parquet")
    expected = recshard.convert_files(tmp_path / "table.parquet", tmp_path / "file")
    dataset = recshard.convert(wrap(table), tmp_path / "stream")
    assert repr(list(dataset)) == repr(list(expected))
    assert (dataset.digest, dataset.metadata) == (expected.digest, expected.metadata)
    assert pa.schema(dataset).names == table.schema.names


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame[1:],
        lambda frame: frame.iloc[[2, 0, 1]],
        lambda frame: frame.set_index(["id", "kind"]),
        lambda frame: frame.rename_axis("row"),
    ],
)
def test_a_pandas_frame_is_stored_as_through_parquet(tmp_path, change):
    columns = {"id": [5, 3, 9], "x": [0.5, np.nan, 1], "kind": pandas.Categorical(list("aba"))}
    frame = change(pandas.DataFrame(columns | {"at": np.arange(3).astype("M8[s]")}))
    frame.to_parquet(tmp_path / "frame.parquet")
    expected = recshard.convert_files(tmp_path / "frame.parquet", tmp_path / "file")
    assert recshard.convert(frame, tmp_path / "frame").digest == expected.digest


def test_polars_and_duckdb_are_taken(tmp_path):
    rows = [{"a": 1, "b": "x", "c": None}, {"a": None, "b": "y", "c": None}]
    assert list(recshard.convert(need("polars").DataFrame(rows), tmp_path / "polars")) == rows
    relation = need("duckdb").connect().sql("select range as n from range(5000)")
    assert recshard.convert(relation, tmp_path / "duckdb").column("n").tolist() == [*range(5000)]


@pytest.mark.parametrize("value", [[], [None], {"inner": None}, {"inner": [[None]]}])
def test_polars_nulls_are_taken_at_any_depth(out, value):
    rows = [{"a": value}, {"a": None}]
    assert list(recshard.convert(need("polars").DataFrame(rows), out)) == rows


def test_a_series_and_a_dataset_are_still_iterated(tmp_path):
    records = [{"a": 1}, {"a": "mixed", "b": 2}]
    dataset = recshard.convert(pandas.Series(records), tmp_path / "series")
    assert list(recshard.convert(dataset[::-1], tmp_path / "copy")) == records[::-1]


def test_an_encoding_takes_one_column_as_whole_records(out, tmp_path):
    assert list(recshard.convert(pa.table({"line": ["a"]}), out, encoding="text")) == [b"a"]
    for unfit in ({"line": ["a", None]}, {"a": ["a"], "b": ["b"]}):
        with pytest.raises(recshard.RecordError, match="one column of bytes or text"):
            recshard.convert(pa.table(unfit), tmp_path / "unfit", encoding="text")


def test_an_empty_table_is_a_dataset_of_fields(out):
    dataset = recshard.convert(every_type()[:0], out)
    assert (len(dataset), dataset.encoding) == (0, "fields")


def test_a_failing_stream_publishes_nothing(out):
    def reader():
        def batches():
            yield pa.record_batch({"a": [1]})
            raise TimeoutError("the source is gone")

        return pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches())

    with pytest.raises(TimeoutError):
        recshard.convert(reader(), out)
    with pytest.raises(recshard.Error, match="the source is gone"):
        recshard.convert(OnlyAStream(reader()), out)
    assert not (out / "manifest.json").exists()


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (pa.table([[1], [2]], names=["a", "a"]), 'two columns have the name "a"'),
        (pa.table({"a\0b": [1]}), "NUL"),
        (pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), "UTF"),
        (pa.table({"a": [None, pa.MonthDayNano([1, 2, 3])]}), "record 1: column 'a'.*cast it"),
        (pa.table({"a": pa.array([2**62], pa.timestamp("s"))}), "milliseconds"),
        (pa.chunked_array([[{"a": 1}, None]]), "whole row"),
    ],
)
def test_what_cannot_be_stored_is_refused(out, table, problem):
    with pytest.raises(recshard.Error, match=problem):
        recshard.convert(table, out)


def test_a_job_takes_tables_and_dask_can_pickle_rows(out, tmp_path):
    job = recshard.Job(out)
    job.commit(2, [job.write(n, pa.table({"n": [n]})) for n in range(2)])
    assert list(recshard.open(out)) == [{"n": 0}, {"n": 1}]
    engine = need("recshard.dask")
    frame, options = engine.read_dataframe(out), {"compute": {"scheduler": "sync"}}
    pickles = engine.write(frame, tmp_path / "pickles", pickle=True, **options)
    assert list(map(pickle.loads, pickles)) == [{"n": 0}, {"n": 1}]
