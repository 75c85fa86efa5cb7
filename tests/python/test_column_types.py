"""Columns have one type across parts, and `--parse-json` reads what `cat` writes."""

import datetime
import io
import json
import math
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_resume import files, run
from test_resume_folders import FLAGS, kill_after_shards

import recshard

INEXACT = 2**53 + 1


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


def convert(inputs, **options):
    return recshard.convert_files(inputs, "out", overwrite=True, **options)


def command(*arguments, stdin=None):
    line = [sys.executable, "-m", "recshard", *arguments]
    return subprocess.run(line, input=stdin, capture_output=True, check=True).stdout


def lines(values):
    return "".join(json.dumps({"x": value}) + "\n" for value in values)


def from_json(*parts, **options):
    """Converts a file for each list of values of the field `x`."""
    for number, values in enumerate(parts):
        with open(f"in/{number}.jsonl", "w") as file:
            file.write(lines(values))
    return convert("in", parse_json=True, **options)


def from_parts(*columns, write=pq.write_table, **options):
    for number, column in enumerate(columns):
        write(pa.table({"x": column}), f"in/part-{number}")
    return convert("in/part-*", **options)


def stored(dataset):
    def show(x):
        return (x.dtype.name, x.shape, x.tolist()) if isinstance(x, np.ndarray) else x

    return repr([show(row["x"]) for row in dataset])


def write_arrow(table, path, start=pa.ipc.new_file):
    with start(path, table.schema) as writer:
        writer.write_table(table)


def write_stream(table, path):
    write_arrow(table, path, pa.ipc.new_stream)


def write_tar(members):
    with tarfile.open("in.tar", "w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return "in.tar"


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (7, 3.5, [7.0, 3.5]),
        ([[1, 2], []], [[0.5, None]], [[[1.0, 2.0], []], [[0.5, None]]]),
        ([{"box": [1, 2]}], [{"box": [0.5]}], [[{"box": [1.0, 2.0]}], [{"box": [0.5]}]]),
        ([], [1, 0.5], [[], [1.0, 0.5]]),
        ([[1, 2], [3, 4]], [[1], [0.5, 2]], [[[1.0, 2.0], [3.0, 4.0]], [[1.0], [0.5, 2.0]]]),
    ],
)
@pytest.mark.parametrize("arrays", [False, True])
def test_integers_among_floats_are_exported_as_floats(first, last, expected, arrays):
    dataset = from_json([first] * 300, [last, first], arrays=arrays)
    assert repr(pa.table(dataset)["x"].to_pylist()[299:301]) == repr(expected)
    command("cat", "out", "--to", "parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["x"].to_pylist()[299:301] == expected


def test_written_arrays_and_times_meet_in_arrow():
    records = [
        {"a": [], "t": np.array(1, "M8[s]")},
        {"a": np.array([1], "u1"), "t": np.array(1, "M8[ms]")},
        {"a": np.array([0.5], "f4"), "t": None},
    ]
    table = pa.table(recshard.convert(records, "out"))
    assert repr(table["a"].to_pylist()) == "[[], [1.0], [0.5]]"
    assert table["t"].cast("int64").to_pylist() == [1000, 1, None]


def test_an_integer_that_no_float_holds_names_its_record():
    with pytest.raises(pa.ArrowInvalid, match=f"record 1: field 'x': .*{INEXACT}"):
        pa.table(from_json([1, INEXACT, 0.5]))
    with pytest.raises(recshard.RecordError, match=f"0.jsonl: row 1: x: .*{INEXACT}"):
        from_json([[1], [INEXACT]], [[0.5]], arrays=True)
    with pytest.warns(recshard.DamageWarning):
        dataset = from_json([[1], [INEXACT]], [[0.5]], arrays=True, skip_bad=True, shards=2)
    assert [row["x"].tolist() for row in dataset] == [[1], [0.5]]


def test_maps_that_are_keyed_by_data_are_json_text():
    maps = [{f"word{n}": n} for n in range(1100)]
    table = pa.table(from_json(maps))
    assert list(map(json.loads, table["x"].to_pylist())) == maps
    assert [row["x"] for row in recshard.convert(table, "again")] == maps


def test_an_empty_list_takes_the_type_of_its_column_in_a_pipe_too():
    values = [[], [[1, 2]], [[0.5, 3]]]
    expected = [("float64", (0, 2), []), ("float64", (1, 2), [[1.0, 2.0]])]
    dataset = from_json(values, arrays=True)
    assert stored(dataset[:2]) == repr(expected)
    flags = ["--parse-json", "--arrays", "-o", "piped"]
    command("convert", "-", *flags, stdin=lines(values).encode())
    assert stored(recshard.open("piped")) == stored(dataset)


@pytest.mark.parametrize("write", [pq.write_table, write_arrow, write_stream])
def test_the_types_of_parts_meet(write):
    assert stored(from_parts([None], [7], [3.5], write=write)) == "[None, 7.0, 3.5]"
    lists = [pa.array([[1]], pa.list_(kind)) for kind in (pa.int8(), pa.int8(), pa.int32())]
    assert stored(from_parts(*lists, write=write, arrays=True)) == repr([("int64", (1,), [1])] * 3)
    times = [pa.array([1], pa.timestamp(unit)) for unit in ("ms", "us", "ms")]
    ticks = [row["x"].astype("i8") for row in from_parts(*times, write=write)]
    assert ticks == [1000, 1, 1000]


def test_int96_times_have_one_unit_in_all_parts():
    def write(table, path):
        pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)

    times = [datetime.datetime(year, 12, 31) for year in (2024, 9999)]
    assert [row["x"].item() for row in from_parts(*([t] for t in times), write=write)] == times


def test_parts_in_a_bucket_are_downloaded_again_only_if_their_types_differ(store):
    def put(name, first):
        file, noise = io.BytesIO(), np.random.default_rng(0).bytes(1 << 20)
        pq.write_table(pa.table({"x": [first], "noise": [noise]}), file, write_statistics=False)
        store.objects[f"bucket/table/{name}.parquet"] = file.getvalue()

    put("part-0", 1)
    put("part-1", 2)
    assert stored(convert("s3://bucket/table")) == "[1, 2]"
    assert store.bytes_sent < 2.5 * (1 << 20)
    put("part-2", 0.5)
    assert stored(convert("s3://bucket/table")) == "[1.0, 2.0, 0.5]"


def test_a_resumed_run_keeps_the_common_type(tmp_path, out):
    for part in range(6):
        column = [0.5] if part == 5 else range(20_000)
        pq.write_table(pa.table({"x": column}), f"in/part-{part}.parquet")
    run(["in"], tmp_path / "plain", *FLAGS, "--threads", "1")
    kill_after_shards(8, ["in"], out, *FLAGS)
    run(["in"], out, "--resume", *FLAGS)
    assert files(out) == files(tmp_path / "plain")
    assert stored(recshard.open(out)[99_999:]) == "[19999.0, 0.5]"


def test_the_metadata_of_splits_has_one_type(tmp_path):
    for split, x in {"test": 7, "train": 3.5}.items():
        (folder := tmp_path / "in" / split).mkdir()
        (folder / "a.png").write_bytes(b"png")
        (folder / "metadata.jsonl").write_text(json.dumps({"file_name": "a.png", "x": x}))
    assert stored(convert("in")) == "[7.0, 3.5]"
    assert stored(convert("in", type={"x": "text"})) == "['7.0', '3.5']"


@pytest.mark.parametrize(
    ("types", "values", "expected"),
    [
        ({"x": "float"}, [7, "1e3", None, [1, [2]]], [7.0, 1000.0, None, [1.0, [2.0]]]),
        ({"x": "int"}, [7.0, " 007", True, ""], [7, 7, 1, None]),
        ({"x": "bool"}, [0, "Yes", True], [False, True, True]),
        ({"x": "text"}, [7, "a", [1, "b"], {"k": 0.5}], ["7", "a", '[1,"b"]', '{"k":0.5}']),
        ({"x.item": "text"}, [[1, "b"]], [["1", "b"]]),
        ({"x.k": "float"}, [{"k": 1, "l": 2}, [{"k": 3}]], [{"k": 1.0, "l": 2}, [{"k": 3.0}]]),
        ("float", [1], [1.0]),
    ],
)
def test_type_applies_to_parsed_json(types, values, expected):
    assert stored(from_json(values, type=types)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "value"), [("int", 0.5), ("int", "a"), ("float", INEXACT), ("bool", 2), ("int", {})]
)
def test_a_value_that_type_would_change_is_a_bad_row(kind, value):
    with pytest.raises(recshard.RecordError, match="0.jsonl: row 1: x: .*--type"):
        from_json([1, value], type={"x": kind})


def test_type_applies_to_every_format_with_fields(tmp_path):
    assert stored(from_parts([1, 2], type={"x": "float"})) == "[1.0, 2.0]"
    again = recshard.convert_files("out", "again", type={"x": "int"})
    assert stored(again) == "[1, 2]"
    np.savez("in.npz", x=np.array([[1, 2]], "u1"))
    assert stored(convert("in.npz", type={"x": "float"})) == "[('float64', (2,), [1.0, 2.0])]"
    assert stored(convert(write_tar({"a.x": b"12\n"}), type={"x": "int"})) == "[12]"
    (folder := tmp_path / "hive/x=3").mkdir(parents=True)
    (folder / "part-0.csv").write_text("a,b\n1,2\n")
    assert stored(convert("hive", type={"x": "float"})) == "[3.0]"


def test_a_type_that_applies_to_nothing_is_wrong_usage():
    with pytest.raises(recshard.ArgumentError, match='--type: no record has the field "y"'):
        from_json([1], type={"y": "int"})
    with pytest.raises(recshard.ArgumentError, match="--type needs records with fields"):
        convert("in", type={"x": "int"})


def test_parse_json_reads_back_what_cat_writes(tmp_path):
    maps = [{tag: value} for tag in ("$bytes", "$float", "$map") for value in ("NaN", "YQ==", {})]
    records = [{"x": [b"\xff", -math.inf, *maps]}, *maps, {"$map": {}, "b": b""}]
    recshard.convert(records, "first")
    (tmp_path / "in.jsonl").write_bytes(command("cat", "first"))
    assert list(convert("in.jsonl", parse_json=True)) == records


def test_parse_json_decodes_the_members_of_a_webdataset(tmp_path):
    members = {"cls": b"3\n", "jpg": b"\xff", "json": b'"a"', "meta.json": b'{"n": 1}', "txt": b"b"}
    tar = write_tar({f"s.{name}": data for name, data in members.items()})
    decoded = {"cls": 3, "jpg": b"\xff", "json": "a", "meta.json": {"n": 1}, "txt": "b"}
    assert list(convert(tar, parse_json=True)) == [{"__key__": "s", **decoded}]
    (tmp_path / tar).write_bytes(command("cat", "out", "--to", "tar"))
    assert list(convert(tar, parse_json=True)) == [{"__key__": "s", **decoded}]
    for name, data in {"s.cls": b"cat", "s.json": b"{", "s.txt": b"\xff"}.items():
        with pytest.raises(recshard.RecordError, match=f"in.tar: {name}: .*--skip-bad"):
            convert(write_tar({name: data}), parse_json=True)


def test_an_object_whose_array_starts_on_its_first_line_names_json_path(tmp_path):
    (tmp_path / "in.json").write_text('{"items": [{"a": 1},\n{"a": 2}]}\n')
    with pytest.raises(recshard.RecordError, match="line 1.*--json-path"):
        convert("in.json")
