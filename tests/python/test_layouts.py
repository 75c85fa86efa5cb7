"""What the files of a folder are taken for, and where `convert` stops instead of guessing."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from trees import decoded, put, put_tar, put_zip

import recshard

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


def row(number):
    return [{"id": number}]


def card(*configs):
    return f"---\n{json.dumps({'configs': configs})}\n---\n# Rows\n"


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Converts `inputs`, by default the folder `in` that it puts `files` into."""
    monkeypatch.chdir(tmp_path)

    def run(files, inputs="in", column=None, **options):
        put(Path("in"), files)
        rows = decoded(recshard.convert_files(inputs, "out", overwrite=True, **options))
        return [row.get(column) for row in rows] if column else rows

    return run


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["test_easy", "test_hard", "train"], ["test_easy", "test_hard", "train"]),
        (["c4-train.1", "c4-train.2", "c4-validation.1"], ["train", "train", "validation"]),
        (["human_eval/test", "human_eval/train"], ["test", "train"]),
        (["test/a", "train/test_tube"], ["test", "train"]),
        (["extra-0-of-1", "train-0-of-1"], ["extra", "train"]),
        (["TestSet", "trainset"], ["Test", "train"]),
        (["test2014", "test2015"], ["test2014", "test2015"]),
        (["holdout", "train"], [None, "train"]),
        (["train_a", "train_b"], [None, None]),
        (["contest", "latest"], [None, None]),
    ],
)
def test_paths_tell_the_splits(convert, names, splits):
    files = {f"{name}.jsonl": row(number) for number, name in enumerate(names)}
    assert convert(files, column="split") == splits
    assert convert({}, [f"in/{name}" for name in files], "split") == splits
    assert convert({}, column="split", unmarked=True) == [None] * len(names)


def test_folders_and_archives_that_are_named_for_splits_mark_their_rows(convert):
    files = {"train/a.csv": "id\n1\n", "test/a.csv": "id\n0.5\n"}
    rows = [{"id": 1.0, "split": "train"}, {"id": 0.5, "split": "test"}]
    assert repr(convert(files, ["in/train", "in/test"])) == repr(rows)
    archives = [put_zip(Path("train.zip"), {"a.csv": files["train/a.csv"]})]
    archives += [put_tar(Path("b.tar.gz"), {"test/a.csv": files["test/a.csv"]})]
    assert repr(convert({}, archives)) == repr(rows)


def test_records_with_no_room_for_a_split_are_not_joined_unasked(convert):
    put(Path("in"), {"train.txt": "1\n", "test.txt": "2\n"})
    np.save("x_train.npy", [1])
    np.save("x_test.npy", [2])
    for pattern in ("in/*.txt", "x_*.npy"):
        with pytest.raises(recshard.ArgumentError, match=r"differ in their split.*--unmarked"):
            recshard.convert_files(pattern, "out")
    assert convert({}, "in/*.txt", unmarked=True) == [2, 1]
    with pytest.warns(UserWarning, match="joined unmarked"):
        assert convert({}, ["in/train.txt", "in/test.txt"]) == [1, 2]


def test_numbers_sort_as_numbers_also_after_a_shell(convert):
    files = {f"x_{number}.jsonl": row(number) for number in range(12)}
    in_order = [f"in/{name}" for name in files]
    assert convert(files, "in/x_*.jsonl", "id") == list(range(12))
    assert convert({}, sorted(in_order), "id") == list(range(12))
    assert convert({}, in_order[::-1], "id") == list(range(12))[::-1]


@pytest.mark.parametrize("first", [0, 1])
def test_a_set_of_parts_must_be_whole(convert, first):
    files = {f"a-{first + n}-of-3.jsonl": row(n) for n in range(3)}
    assert convert(files, column="id") == [0, 1, 2]
    assert convert({}, f"in/a-[{first}2]-of-3.jsonl", "id") == [0, 2 - first]
    Path(f"in/a-{first + 1}-of-3.jsonl").unlink()
    for inputs in ("in", "in/*.jsonl", [str(path) for path in Path("in").iterdir()]):
        with pytest.raises(recshard.RecordError, match=f"number {first + 1} is missing"):
            convert({}, inputs)
    assert convert({}, column="id", partial=True) == [0, 2]
    assert convert({}, f"in/a-{first}-of-3.jsonl", "id") == [0]


def test_a_set_may_be_spread_over_folders_but_another_set_fills_no_gap(convert):
    assert convert({f"{n}/a-{n}-of-2.jsonl": row(n) for n in range(2)}, column="id") == [0, 1]
    with pytest.raises(recshard.RecordError, match="number 0 is missing"):
        convert({"0/a-1-of-2.jsonl": row(2)})


@pytest.mark.parametrize(
    ("files", "options", "remedy"),
    [
        (["a-0-of-1.jsonl", "a-0-of-2.jsonl", "a-1-of-2.jsonl"], {}, "different sets.*--include"),
        (["a-0-of-1-3f.jsonl", "a-0-of-1-9c.jsonl"], {}, "different sets.*--include"),
        (["a.jsonl", "a.jsonl.gz"], {}, "the same rows.*--include"),
        (["a.csv", "a.parquet"], {}, "different formats.*--include"),
        (["index.csv", "a.txt", "b.txt"], {}, "--include.*--blobs"),
        (["a.jsonl"], {"include": "*.csv"}, "no file matches --include"),
        (["train/0.png", "test/0.png"], {"labels": True}, "like splits.*--label-depth 1"),
        ([f"{a}/{b}/0.png" for a in "ab" for b in "xy"], {"labels": True}, "--label-depth"),
        (["0.png"], {"labels": True}, "a folder for each class"),
        (["0.png", "metadata.csv"], {}, "no column file_name.*--blobs"),
    ],
)
def test_a_doubt_names_the_flag(convert, files, options, remedy):
    with pytest.raises(recshard.ArgumentError, match=remedy):
        convert(dict.fromkeys(files, row(1)), **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jsonl", {"delimiter": ";"}),
        ("a.jsonl", {"null": "NA"}),
        ("a.jsonl", {"arrays": True}),
        ("a.jsonl", {"subset": "en"}),
        ("a.csv", {"parse_json": True}),
        ("a.csv", {"parse_example": True}),
        ("a.parquet", {"encoding": "latin1"}),
        ("a.parquet", {"field": "x=id"}),
        ("a.png", {"no_header": True}),
    ],
)
def test_a_flag_that_does_not_apply_is_wrong_usage(convert, name, options):
    (flag,) = options
    with pytest.raises(recshard.ArgumentError, match=f"--{flag.replace('_', '-')} does not apply"):
        convert({name: row(1)}, **options)
    assert not Path("out").exists()


def test_a_flag_may_apply_to_only_some_of_the_inputs(convert):
    files = {"a.parquet": row(1), "b.jsonl": row(2)}
    assert convert(files, ["in/a.parquet", "in/b.jsonl"], "id", parse_json=True) == [1, 2]


def test_subsets_are_never_joined(convert):
    files = {"2023.jsonl": row(1), "no.jsonl": row(2)}
    readme = "\ufeff---\r\nconfigs:\r\n- config_name: 2023\r\n  data_files: 2023.jsonl\r\n"
    readme += "- config_name: no\r\n  data_files: ['**no.jsonl']\r\n"
    with pytest.raises(recshard.ArgumentError, match=r"2 subsets \(2023, no\).*--subset"):
        convert(files | {"README.md": readme + "---\r\n"})
    assert [convert({}, column="id", subset=name) for name in ("2023", "no")] == [[1], [2]]
    assert convert({}, "in/n*.jsonl", "id") == [2]
    with pytest.raises(recshard.ArgumentError, match="--subset takes 2023, no"):
        convert({}, subset="yes")
    with pytest.warns(UserWarning, match='took the subset "no"'):
        assert convert({"README.md": readme + "  default: true\r\n---\r\n"}, column="id") == [2]


def test_a_card_may_give_a_folder_and_a_file_of_two_splits(convert):
    files = {"en/train.csv": "id\n1\n", "en/test.csv": "id\n2\n", "de/x.csv": "id\n3\n"}
    both = [{"split": split, "path": ["x.csv"]} for split in ("a", "b")]
    configs = [{"config_name": "en", "data_dir": "en"}]
    configs += [{"config_name": "de", "data_dir": "de", "data_files": both}]
    files["README.md"] = card(*configs)
    assert convert(files, column="split", subset="en") == ["test", "train"]
    assert convert({}, column="split", subset="de") == ["a", "b"]


def test_a_card_counts_from_above_and_from_below(convert):
    configs = [{"config_name": name, "data_files": f"data/{name}.jsonl"} for name in "ab"]
    files = {"r/README.md": card(*configs), "r/data/a.jsonl": row(1), "r/data/b.jsonl": row(2)}
    with pytest.raises(recshard.ArgumentError, match="r in it is a Hub repository"):
        convert(files)
    for inputs in ("in/r/data", "in/r/data/*.jsonl"):
        with pytest.raises(recshard.ArgumentError, match="2 subsets"):
            convert({}, inputs)
        assert convert({}, inputs, "id", subset="b") == [2]


def test_an_older_card_has_a_folder_for_each_subset(convert):
    readme = "---\ndataset_info:\n- config_name: en\n- config_name: de\n---\n"
    files = {"README.md": readme, "en/train.jsonl": row(1), "de/train.jsonl": row(2)}
    assert convert(files, column="id", subset="en") == [1]


def test_different_tables_of_parquet_are_not_joined(convert):
    assert len(convert({"a/0.parquet": [{"u": 1}], "a/1.parquet": [{"u": 2, "v": 3}]})) == 2
    with pytest.raises(recshard.ArgumentError, match=r"different tables.*--include"):
        convert({"b/0.parquet": [{"w": 1}]})


def test_a_set_may_be_numbered_after_its_extension(convert):
    assert convert({f"a.jsonl-0000{n}-of-00002": row(n) for n in range(2)}, column="id") == [0, 1]


def test_a_card_that_cannot_be_followed_is_an_error(convert):
    with pytest.raises(recshard.RecordError, match=r"README\.md: the YAML"):
        convert({"a.jsonl": row(1), "README.md": "---\nconfigs: [\n---\n"})
    with pytest.raises(recshard.ArgumentError, match=r"`field`.*--json-path"):
        convert({"README.md": card({"data_files": "a.jsonl", "field": "data"})})


def test_a_stream_of_spark_gives_what_its_log_lists(convert):
    def batch(*numbers):
        paths = [f"s3a://moved/t/day%3D1/part-{number}.jsonl" for number in numbers]
        return "\n".join(["v1", *(json.dumps({"path": p, "action": "add"}) for p in paths)])

    files = {f"day=1/part-{number}.jsonl": row(number) for number in range(4)}
    log = {"_spark_metadata/9.compact": batch(0, 1), "_spark_metadata/10": batch(3)}
    assert convert(files | log, column="id") == convert({}, "in/*/*.jsonl", "id") == [0, 1, 3]
    with pytest.raises(recshard.RecordError, match=r"part-4\.jsonl, which is missing"):
        convert({"_spark_metadata/11": batch(4)})
    with pytest.raises(recshard.RecordError, match="batch 12 is missing"):
        convert({"_spark_metadata/11": batch(), "_spark_metadata/13": batch()})


@pytest.mark.parametrize(
    ("spellings", "values"),
    [
        (["0.00001", "1.0E-4", "1e-06", "2"], [1e-5, 1e-4, 1e-6, 2.0]),
        (["1.9", "1.10"], ["1.9", "1.10"]),
        (["12e3", "14"], ["12e3", "14"]),
    ],
)
def test_a_partition_is_a_float_only_as_programs_print_one(convert, spellings, values):
    files = {f"v={spelling}/a.jsonl": row(0) for spelling in spellings}
    assert sorted(map(repr, convert(files, column="v"))) == sorted(map(repr, values))


def test_leftovers_are_no_samples_and_no_classes(convert):
    samples = ["cat/0.png", "cat/_DSC0001.JPG", "dog/0.png"]
    litter = ["cat/Thumbs.db", "dog/desktop.ini", "__MACOSX/cat/._0.png", "_cache/0.png"]
    litter += ["README.md", "__pycache__/a.pyc", "dog/1.png.crdownload"]
    rows = convert(dict.fromkeys(samples + litter, b"x"), labels=True)
    assert [(row["path"], row["label"]) for row in rows] == list(zip(samples, [0, 0, 1]))  # noqa: B905


def test_the_classes_lie_below_splits_and_wrappers(convert):
    paths = [f"data/img_{s}/{c}/images/0.png" for s in ("test", "train") for c in ("cat", "dog")]
    rows = convert(dict.fromkeys(paths, b"x"), labels=True)
    assert [(row["split"], row["class"]) for row in rows[1:3]] == [
        ("test", "dog"),
        ("train", "cat"),
    ]
    assert convert({}, column="class", labels=True, label_depth=2)[0] == "img_test"
    assert convert({}, column="label", labels=True, include="*/dog/*") == [1, 1]


def test_a_tar_is_a_webdataset_unless_it_holds_a_folder(convert):
    samples = {"0.csv": "a\n", "0.png": b"x", "1.csv": "b\n", "1.png": b"y"}
    assert convert({}, put_tar(Path("a.tar"), samples), "__key__") == ["0", "1"]
    pictures = {f"{number}.png": b"x" for number in range(70)}
    assert len(convert({}, put_tar(Path("b.tar"), pictures), "png")) == 70
    described = pictures | {"metadata.jsonl": [{"file_name": name, "n": 1} for name in pictures]}
    assert convert({}, put_tar(Path("c.tar"), described), "n") == [1] * 70
    with pytest.raises(recshard.ArgumentError, match=r"metadata\.jsonl is a table.*--include"):
        convert({}, ["b.tar", "c.tar"])


def test_an_archive_may_come_through_a_pipe(convert):
    files = {"test.csv": "id\n1\n", "train.csv": "id\n2\n"}
    for archive in (put_zip(Path("a.zip"), files), put_tar(Path("a.tar.gz"), files)):
        command = [sys.executable, "-m", "recshard", "convert", "-", "-o", "out", "--overwrite"]
        subprocess.run(command, input=archive.read_bytes(), check=True, capture_output=True)
        assert [row["split"] for row in recshard.open("out")] == ["test", "train"]


def test_a_cut_tar_of_tables_is_refused(convert):
    whole = put_tar(Path("a.tar"), {"a.jsonl": row(1), "b.jsonl": row(2)}).read_bytes()
    for end in (1024, 1100, 1540, 2048):
        Path("a.tar").write_bytes(whole[:end])
        with pytest.raises(recshard.RecordError, match="cut short"):
            convert({}, "a.tar")


def test_a_dry_run_tells_the_plan_and_writes_nothing(convert):
    put(Path("in"), {f"{s}/{c}/0.png": b"x" for s in ("test", "train") for c in ("cat", "d\x1bg")})
    put(Path("in"), {"Thumbs.db": b""})
    plan = recshard.convert_files("in", "out", labels=True, dry_run=True)
    expected = ["in: 4 files", "in/test/cat/0.png", "train: 2 files", "1  d\\x1bg", "label: int"]
    assert [text for text in [*expected, "1 system file (Thumbs.db)"] if text not in plan] == []
    command = [sys.executable, "-m", "recshard", "convert", "in", "--labels", "--dry-run"]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == plan
    assert not Path("out").exists()
