"""Datasets and views as Arrow streams."""

import os
import signal
import threading
import time
import warnings

import numpy as np
import pytest
from engines import row
from support import damage, need, numbered

import recshard

pa = need("pyarrow")


def plain(n):
    return {"id": n, "text": "é" * (n % 7), "x": None if n % 5 == 0 else n / 2}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Large enough for several batches."""
    path = tmp_path_factory.mktemp("table") / "table"
    return recshard.convert(map(plain, range(30_000)), path, shards=3, chunk_size=50_000)


def test_every_kind_of_view_gives_its_records(table, tmp_path):
    tokens = [{"t": np.arange(n % 9, dtype="u2")} for n in range(500)]
    tokens = recshard.convert(tokens, tmp_path / "tokens")
    views = [
        table,
        table[5:25_000:7],
        table[::-3],
        table[:0],
        table.select([29_999, 0, 0, 17_000]),
        table.select_columns(["x", "id"]),
        recshard.concat([table[-3:], table[:2]]),
        recshard.zip([table[100:600], tokens]),
        tokens.pack("t", 16, separator=99, segments=True),
    ]
    for view in views:
        expected = [{k: np.asarray(v).tolist() for k, v in record.items()} for record in view]
        streamed = pa.table(view)
        streamed.validate(full=True)
        assert streamed.to_pylist() == expected
        assert streamed.schema == pa.schema(view)
    assert pa.table(table).schema.types == [pa.int64(), pa.string(), pa.float64()]
    assert pa.table(table)["id"].num_chunks > 1


def test_polars_and_duckdb_read_it(table):
    polars, duckdb = need("polars"), need("duckdb")
    assert polars.DataFrame(table[:50]).to_dicts() == list(table[:50])
    answer = duckdb.connect().sql('select sum(id), count(x) from "table"').fetchall()
    assert answer == [(sum(range(30_000)), 24_000)]


def test_what_arrow_cannot_say_comes_back(out, tmp_path):
    names = [name for name in row(1) if name not in ("mixed", "either")]
    dataset = recshard.convert(map(row, range(60)), out).select_columns(names)
    assert recshard.convert(pa.table(dataset), tmp_path / "copy").digest == dataset.digest


def test_a_column_that_was_cast_is_written_as_it_is(out, tmp_path):
    read = pa.table(recshard.convert([{"a": np.array([1], "u1")}], out))
    cast = read.cast(pa.schema([read.field("a").with_type(pa.list_(pa.float64()))]))
    assert repr(list(recshard.convert(cast, tmp_path / "copy"))) == "[{'a': [1.0]}]"


def test_a_field_keeps_its_type_if_it_is_null_here_and_absent_there(out):
    records = [{"a": 1, "m": {"b": 1}}, {"a": None, "m": {"b": None}}, {"m": {}}]
    assert pa.table(recshard.convert(records, out)).to_pydict() == {
        "a": [1, None, None],
        "m": [{"b": 1}, {"b": None}, {"b": None}],
    }


def test_other_encodings_are_one_binary_column(out, tmp_path):
    streamed = pa.table(recshard.convert(numbered(9), out, encoding="text"))
    assert streamed.to_pydict() == {"record": numbered(9)}
    copy = recshard.convert(streamed, tmp_path / "copy")
    assert (copy.encoding, list(copy)) == ("text", numbered(9))


def test_shards_without_a_manifest_are_scanned_for_their_columns(out):
    records = [{"a": n} for n in range(50)] + [{"a": 50, "late": "x"}]
    recshard.convert(records, out, shards=2)
    streamed = pa.table(recshard.open(out / "*.recs"))
    assert streamed.to_pydict() == {"a": list(range(51)), "late": [None] * 50 + ["x"]}


@pytest.mark.parametrize(
    ("usual", "odd", "problem"),
    [
        (1, True, "'x': it is bool here, but int in"),
        ("a", b"a", "'x': it is bytes here, but text in"),
        (np.zeros(2, "u1"), np.zeros(2, "b1"), r"'x': it is array b1\[2\] here, but array u1"),
        ({"y": [1]}, {"y": ["a"]}, "'x.y.item': it is text here"),
        ([1], [1, "a"], "'x.item': it is text here, but int in"),
    ],
)
def test_a_field_whose_type_differs_names_the_record(out, usual, odd, problem):
    records = [{"id": n, "x": odd if n == 70 else usual} for n in range(100)]
    dataset = recshard.convert(records, out, shards=2)
    with pytest.raises(recshard.RecordError, match=f"00001.*: record 70: field {problem}"):
        pa.table(dataset[10:])
    assert len(pa.table(dataset[:70])) == 70
    assert len(pa.table(dataset.select_columns("id"))) == 100


def test_damage_names_the_file_and_never_looks_like_the_end(out, hundred):
    shard = damage(out, b"record 000050")
    reader = pa.RecordBatchReader.from_stream(recshard.open(out))
    for _ in range(2):
        with pytest.raises(pa.ArrowInvalid, match=f"{shard}: byte \\d+: record 50"):
            reader.read_all()


def test_skipped_damage_is_warned_of_and_counted(out, hundred):
    shard = damage(out, b"record 000050")
    dataset = recshard.open(out, skip_damaged=True)
    with pytest.warns(recshard.DamageWarning, match=str(shard)):
        assert pa.table(dataset)["record"].to_pylist() == numbered(50) + numbered(100)[51:]
    with warnings.catch_warnings(action="error"), pytest.raises(pa.ArrowInvalid, match="lost"):
        pa.table(dataset)
    with pytest.raises(pa.ArrowInvalid, match=str(shard)):
        pa.table(recshard.open(out, skip_damaged=True, max_lost=0))


def test_a_requested_schema_is_left_to_the_consumer_or_refused(table):
    narrow = pa.schema({"id": pa.int32(), "text": pa.large_string(), "x": pa.float32()})
    assert pa.table(table[:3], schema=narrow).schema == narrow
    with pytest.raises(recshard.ArgumentError, match="select_columns"):
        table.__arrow_c_stream__(pa.schema({"id": pa.int64()}).__arrow_c_schema__())


@pytest.mark.parametrize("record", [{"a\0b": 1}, {"list": [{"a\0b": 1}]}])
def test_a_name_with_a_nul_is_refused(out, record):
    with pytest.raises(recshard.ArgumentError, match="NUL"):
        pa.table(recshard.convert([record], out))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_stream_survives_a_fork_and_its_threads_end_with_it(table):
    reader = pa.RecordBatchReader.from_stream(table)
    left = len(table) - len(reader.read_next_batch())
    if (child := os.fork()) == 0:
        try:
            is_whole = sum(map(len, reader)) == left
            early = pa.RecordBatchReader.from_stream(table)
            early.read_next_batch()
            del reader, early
            for _ in range(200):
                if len(os.listdir("/proc/self/task")) == 1:
                    os._exit(0 if is_whole else 1)
                time.sleep(0.01)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert sum(map(len, reader)) == left


def test_a_bucket_streams_and_a_signal_stops_the_wait(store):
    url = "s3://bucket/table"
    recshard.convert(map(plain, range(100)), url, shards=2)
    assert pa.table(recshard.open(url)).to_pylist() == list(map(plain, range(100)))
    reader = pa.RecordBatchReader.from_stream(recshard.open(url))
    store.hook = store.stall
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(pa.ArrowInvalid, match="KeyboardInterrupt"):
        reader.read_all()


@pytest.mark.parametrize("nests", [False, True])
def test_a_batch_is_bounded_by_the_size_of_its_columns(out, nests):
    rows = ({f"w{n % 900}": n} for n in range(6000))
    dataset = recshard.convert(({"x": [row]} if nests else row for row in rows), out)
    batches = list(pa.RecordBatchReader.from_stream(dataset))
    assert max(batch.nbytes for batch in batches) < 30 << 20 < sum(b.nbytes for b in batches)
    table = pa.Table.from_batches(batches)
    found = table["x"].combine_chunks().flatten().field("w7") if nests else table["w7"]
    assert found.to_pylist() == [n if n % 900 == 7 else None for n in range(6000)]
