"""Indexes, extension types, calendars and versions of Parquet and Arrow tables."""

import uuid
from pathlib import Path

import numpy as np
import pytest

import recshard

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")

SPARK = Path(__file__).parents[2] / "testdata" / "spark"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def of_file(path, **options):
    return list(recshard.convert_files(path, "out", overwrite=True, **options))


def write_arrow(table, new=None, path="in.arrow", **options):
    new = new or pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return path


def each_way(table):
    """The rows of the table, which are the same directly and through each kind of file."""
    direct = recshard.convert(table, "direct", overwrite=True)
    reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(2))
    assert recshard.convert(reader, "reader", overwrite=True).digest == direct.digest
    pq.write_table(table, "in.parquet", row_group_size=2)
    for path in (
        "in.parquet",
        write_arrow(table),
        write_arrow(table, pa.ipc.new_stream, "s.arrows"),
    ):
        dataset = recshard.convert_files(path, "out", overwrite=True)
        assert (dataset.digest, dataset.metadata) == (direct.digest, direct.metadata), path
    return list(direct)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(20, 5, -3, name="id"), {"id": [20, 17, 14, 11, 8]}),
        (pd.RangeIndex(5), {}),
        (pd.RangeIndex(1, 6, name="x"), {"__index_level_0__": [1, 2, 3, 4, 5]}),
        (
            pd.MultiIndex.from_arrays([pd.RangeIndex(5), list("abcde")], names=["n", "key"]),
            {"n": [0, 1, 2, 3, 4], "key": list("abcde")},
        ),
    ],
)
def test_a_named_index_is_a_field(index, expected):
    frame = pd.DataFrame({"x": [7] * 5}, index=index)
    rows = each_way(pa.Table.from_pandas(frame))
    assert {name: [row[name] for row in rows] for name in rows[0]} == expected | {"x": [7] * 5}
    assert list(recshard.convert(frame, "frame")) == rows


def test_an_index_can_be_the_only_field():
    pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(10, 12, name="id")).to_parquet("in.parquet")
    assert of_file("in.parquet", fields=["id"]) == [{"id": 10}, {"id": 11}]
    assert of_file("in.parquet", fields=["x"]) == [{"x": 1}, {"x": 2}]


def test_a_range_that_no_longer_fits_gives_no_ids():
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=pd.RangeIndex(10, 13, name="id"))
    table = pa.Table.from_pandas(frame).slice(1)
    pq.write_table(table, "in.parquet")
    for convert in (lambda: of_file("in.parquet"), lambda: list(recshard.convert(table, "d"))):
        with pytest.warns(UserWarning, match="range of 3, but there are 2 rows"):
            assert convert() == [{"x": 2}, {"x": 3}]
    with pytest.raises(recshard.RecordError, match="range of 3, but there are 2 rows"):
        of_file(write_arrow(table))


def test_extension_types_give_their_values_at_any_depth():
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 5, None], pa.int8()))
    key = uuid.UUID(int=7).bytes
    table = pa.table(
        {
            "flag": flags,
            "list": pa.ListArray.from_arrays([0, 2, 2, 3], flags),
            "map": pa.MapArray.from_arrays([0, 1, 2, 3], pa.array(list("abc")), flags),
            "uuid": pa.array([key] * 3, pa.uuid()),
            "json": pa.array(["{}"] * 3, pa.json_()),
        }
    )
    rows = each_way(table)
    assert repr([row["flag"] for row in rows]) == "[False, True, None]"
    assert repr([row["list"] for row in rows]) == "[[False, True], [], [None]]"
    assert repr(rows[1]["map"]) == "{'b': True}"
    assert (rows[0]["uuid"], rows[0]["json"]) == (key, "{}")


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype)")
def test_a_period_is_its_start():
    names = "Y Y-JUN Q Q-NOV M 2M W W-TUE W-SAT B D h min s ms us ns".split()
    times = ["1912-04-15 02:20:01", "1969-12-31", "2024-03-15 10:11:12", None]
    frame = pd.DataFrame({name: pd.PeriodIndex(times, freq=name) for name in names})
    rows = each_way(pa.Table.from_pandas(frame))
    for name in names:
        starts = [period.start_time.to_datetime64() for period in frame[name][:3]]
        assert [row[name] for row in rows] == [*starts, None], name
    categories = recshard.convert(frame[["M"]].astype("category"), "categories")
    assert categories[2]["M"] == np.datetime64("2024-03-01")
    frame[["M"]].astype("category").to_feather("in.feather")
    assert of_file("in.feather") == list(categories)


def test_an_interval_says_where_it_is_closed():
    frame = pd.DataFrame({"bin": pd.interval_range(0, 1, closed="left")})
    expected = [{"bin": {"left": 0, "right": 1, "closed": "left"}}]
    assert each_way(pa.Table.from_pandas(frame)) == expected
    assert list(recshard.convert(frame.astype("category"), "categories")) == expected


@pytest.mark.parametrize(
    ("name", "metadata", "words"),
    [
        ("my.money", "", "my.money"),
        ("arrow.opaque", '{"type_name": "hugeint", "vendor_name": "DuckDB"}', "hugeint.*DuckDB"),
    ],
)
def test_other_extension_types_are_refused_by_name(name, metadata, words):
    marks = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    odd = pa.list_(pa.field("item", pa.binary(), metadata=marks))
    table = pa.table([[1], [[b"x"]]], schema=pa.schema([("id", pa.int8()), ("odd", odd)]))
    for convert in (lambda: recshard.convert(table, "d"), lambda: of_file(write_arrow(table))):
        with pytest.raises(recshard.RecordError, match=f"odd.*{words}"):
            convert()
    assert of_file("in.arrow", fields=["id"]) == [{"id": 1}]


def test_variants_are_refused_by_name():
    for column in ("v", "vs"):
        with pytest.raises(recshard.RecordError, match=f"{column}: a variant"):
            of_file(SPARK / "variant.parquet", fields=[column])
    assert of_file(SPARK / "variant.parquet", fields=["id"]) == [{"id": 1}]


@pytest.mark.parametrize("name", ["legacy_int96", "legacy_micros"])
def test_sparks_julian_times_are_those_that_spark_shows(name):
    times = "0001-01-01T00:00:00 1000-02-28T23:59:59 1000-03-01T00:00:00 1500-01-01T12:30:00"
    times += " 1582-10-04T23:00:00 1582-10-15T00:00:00 1850-06-01T00:00:00 2024-02-29T01:02:03"
    *rows, last = of_file(SPARK / f"{name}.parquet")
    for row, time in zip(rows, times.split(), strict=True):
        day, local = np.datetime64(time[:10]), np.datetime64("1500-01-01T12")
        assert row == {"t": np.datetime64(time), "day": day, "days": [day], "local": local}
    assert last["t"] is None


def test_early_legacy_times_of_another_zone_are_refused():
    with pytest.raises(recshard.RecordError, match="t: a time before 1900.*Julian"):
        of_file(SPARK / "legacy_zone.parquet")
    rows = of_file(SPARK / "legacy_zone.parquet", fields=["day", "local"])
    assert str(rows[3]["day"]) == "1500-01-01"


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_version_4_is_read(new, legacy):
    table = pa.table({"id": [1, 2, 3], "kind": pa.array(list("aba")).dictionary_encode()})
    version = pa.ipc.MetadataVersion.V4
    path = write_arrow(table, new, metadata_version=version, use_legacy_format=legacy)
    assert of_file(path) == table.to_pylist()


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_big_endian_data_is_refused(new):
    path = Path(write_arrow(pa.table({"x": [1]}), new))
    # This points the schema's absent `endianness` at its count of fields, since 1 means big.
    little, big = bytes.fromhex("0800080000000400"), bytes.fromhex("08000c0008000400")
    path.write_bytes(path.read_bytes().replace(little, big))
    with pytest.raises(recshard.RecordError, match="big-endian"):
        of_file(path)


def test_polars_objects_are_refused():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"thing": pl.Series([object()], dtype=pl.Object)})
    with pytest.raises(recshard.RecordTypeError, match="'thing' has the type Object"):
        recshard.convert(frame, "data")


def test_half_floats_reach_duckdb_and_come_back():
    duckdb = pytest.importorskip("duckdb")
    halves = np.array([0.1, -65504], "f2")
    dataset = recshard.convert([{"x": halves, "in": {"y": [halves]}}], "data")
    assert duckdb.from_arrow(dataset).select("x").fetchall() == [(halves.tolist(),)]
    assert recshard.convert(pa.table(dataset), "again").digest == dataset.digest
