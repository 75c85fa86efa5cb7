"""Class names and media, from Hugging Face's tables to a dataset's note and back."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import need

import recshard

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

MEDIA = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
THING = pa.struct([("kind", pa.int64()), ("mask", MEDIA), ("size", pa.float64())])
SCHEMA = {"image": MEDIA, "label": pa.int64(), "clips": pa.list_(MEDIA), "things": pa.list_(THING)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def media(data, path=None):
    return {"bytes": data, "path": path}


def classes(*names):
    return {"_type": "ClassLabel", "names": list(names)}


FEATURES = {
    "image": {"_type": "Image"},
    "label": classes("cat", "dog"),
    "clips": {"_type": "List", "feature": {"_type": "Audio", "sampling_rate": 8000}},
    "things": {
        "_type": "List",
        "feature": {
            "kind": classes("ear"),
            "mask": {"_type": "Image", "mode": "L"},
            "size": {"_type": "Value", "dtype": "float64"},
        },
    },
}
ROWS = [
    {
        "image": media(b"one", "1.png"),
        "label": 1,
        "clips": [media(b"a"), media(b"b", "b.wav")],
        "things": [{"kind": 0, "mask": media(b"m"), "size": 0.5}],
    },
    {"image": media(b"two"), "label": 0, "clips": [], "things": []},
    {"image": None, "label": -1, "clips": None, "things": None},
]
RECORDS = [
    {
        "image": b"one",
        "image_path": "1.png",
        "label": 1,
        "clips": [b"a", b"b"],
        "clips_path": [None, "b.wav"],
        "things": [{"kind": 0, "mask": b"m", "size": 0.5}],
    },
    {"image": b"two", "label": 0, "clips": [], "clips_path": [], "things": []},
    {"image": None, "label": -1, "clips": None, "things": None},
]


def table(rows=ROWS, features=FEATURES, schema=SCHEMA):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.Table.from_pylist(rows, pa.schema(schema, metadata))


def labels(path, *names, rows=1):
    part = table([{"id": 0, "label": 0}] * rows, {"label": classes(*names)}, LABELS)
    pq.write_table(part, path)
    return part


LABELS = {"id": pa.int64(), "label": pa.int64()}


def note(dataset):
    return json.loads(dataset.metadata["features"])


def described(exported):
    return json.loads(exported.schema.metadata[b"huggingface"])["info"]["features"]


def command(*arguments):
    command = [sys.executable, "-m", "recshard", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def test_features_are_noted_and_exported():
    pq.write_table(table(), "in.parquet", row_group_size=1)
    dataset = recshard.convert_files("in.parquet", "data")
    assert list(dataset) == RECORDS
    assert note(dataset)["label"] == {"classes": ["cat", "dog"]}
    assert note(dataset)["clips"]["media_type"] == "audio/*"
    assert note(dataset)["things"]["fields"]["mask"]["media_type"] == "image/*"
    direct = recshard.convert(table(), "direct")
    assert (direct.digest, direct.metadata) == (dataset.digest, dataset.metadata)
    assert note(recshard.convert(dataset[1:], "copy")) == note(dataset)

    for kind, read in {"parquet": pq.read_table, "arrow": pa.ipc.open_file}.items():
        Path(kind).write_bytes(command("cat", "data", "--to", kind))
        assert described(read(kind)) == FEATURES
        again = recshard.convert_files(kind, f"{kind}-again")
        assert (list(again), again.metadata) == (RECORDS, dataset.metadata)
    assert pa.table(dataset).to_pylist() == ROWS
    assert pa.schema(dataset).equals(pa.table(dataset).schema, check_metadata=True)
    assert described(pa.table(dataset.select_columns(["label"]))).keys() == {"label"}

    shown = command("inspect", "data").decode()
    assert "classes: 0 cat, 1 dog" in shown and "things.mask  image/*" in shown


def test_fields_narrow_the_note():
    pq.write_table(table(), "in.parquet")
    dataset = recshard.convert_files("in.parquet", "data", fields=["label", "image_path"])
    assert (dataset[0], list(note(dataset))) == ({"image_path": "1.png", "label": 1}, ["label"])


def test_the_descriptions_of_older_releases_are_read():
    features = {
        "tags": {"_type": "Sequence", "feature": classes("a")},
        "boxes": {"_type": "Sequence", "feature": {"kind": classes("b")}},
        "things": [{"kind": classes("c")}],
        "cast": classes("d"),
        "gone": classes("e"),
    }
    row = {"tags": [0], "boxes": {"kind": [0]}, "things": [{"kind": 0}], "cast": "d"}
    schema = pa.Table.from_pylist([row]).schema
    assert note(recshard.convert(table([row], features, schema), "data")) == {
        "tags": {"classes": ["a"]},
        "boxes": {"fields": {"kind": {"classes": ["b"]}}},
        "things": {"fields": {"kind": {"classes": ["c"]}}},
    }


def test_media_without_bytes_is_refused():
    rows = [ROWS[1] | {"clips": [media(None, "/far/a.wav")]}]
    pq.write_table(table(rows), "in.parquet")
    with pytest.raises(recshard.RecordError, match="clips.*only the path .*a.wav"):
        recshard.convert_files("in.parquet", "data")
    with pytest.raises(recshard.RecordError, match="clips.*only the path .*a.wav"):
        recshard.convert(table(rows), "data")
    assert recshard.convert_files("in.parquet", "data", fields=["image"])[0] == {"image": b"two"}


def test_labels_of_other_classes_are_not_joined():
    labels("a.parquet", "cat", "dog")
    other = labels("b.parquet", "dog", "cat")
    differ = pytest.raises(recshard.Error, match='0 is "dog" here, but "cat"')
    with differ:
        recshard.convert_files("*.parquet", "data")
    assert len(recshard.convert_files("*.parquet", "ids", fields=["id"])) == 2
    for name in "ab":
        recshard.convert_files(f"{name}.parquet", name)
    with differ:
        recshard.convert_files(["a", "b"], "data")
    with differ:
        recshard.convert_files("b.parquet", "a", append=True)
    with differ:
        recshard.convert(other, "a", append=True)
    assert len(recshard.convert(other, "b", append=True)) == 2


def test_a_resumed_run_remembers_the_classes():
    for name, first in {"a": "cat", "b": None, "c": "dog"}.items():
        part = labels(f"{name}.parquet", first, rows=4000)
        part = part.append_column("text", pa.repeat("x" * 1000, 4000))
        pq.write_table(part if first else part.replace_schema_metadata(), f"{name}.parquet")
    options = {"shard_size": 1 << 19, "chunk_size": 1 << 16, "compression": "none", "threads": 1}
    for _ in range(2):
        with pytest.raises(recshard.RecordError, match="c.parquet: the class names"):
            recshard.convert_files("*.parquet", "data", resume=True, **options)
        # The kept shards reach into the second part, so the first is not read again.
        kept = Path("data", ".recshard-checkpoint").read_bytes().count(b".recs")
        assert kept > 9


@pytest.mark.parametrize(
    ("folders", "expected", "names"),
    [
        (["cat", "dog"], {"classes": ["cat", "dog"]}, ["cat", "dog"]),
        (["1", "03"], {"classes": ["1", "03"], "labels": [1, 3]}, ["0", "1", "2", "03"]),
    ],
)
def test_class_folders_are_noted(folders, expected, names):
    for folder in folders:
        Path("in", folder).mkdir(parents=True)
        Path("in", folder, "1.png").write_bytes(b"picture")
    dataset = recshard.convert_files("in", "data", labels=True)
    assert note(dataset) == {"label": expected}
    assert described(pa.table(dataset)) == {"label": classes(*names)}
    assert note(recshard.convert(pa.table(dataset), "again")) == note(dataset)


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USE_TORCH", "0")
    return need("datasets")


@pytest.fixture
def photos(datasets):
    for number in range(40):
        Path(f"{number}.png").write_bytes(b"picture %d" % number)
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["even", "odd"])}
    columns = {"image": [f"{n}.png" for n in range(40)], "label": [n % 2 for n in range(40)]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def photo(number):
    return {"image": b"picture %d" % number, "image_path": f"{number}.png", "label": number % 2}


def test_a_hugging_face_dataset_gives_its_rows_undecoded(photos):
    odd = photos.filter(lambda label: label == 1, input_columns="label")
    shuffled = photos.add_column("n", range(40)).shuffle(seed=1)
    cases = [
        (photos, range(40)),
        (photos.select([5, 3]), [5, 3]),
        (odd.with_format("numpy"), range(1, 40, 2)),
        (shuffled.remove_columns("n"), shuffled["n"]),
        (photos.to_iterable_dataset(num_shards=2).skip(30), range(30, 40)),
        (photos.select([]), []),
    ]
    for source, numbers in cases:
        dataset = recshard.convert(source, "data", overwrite=True)
        assert list(dataset) == [photo(number) for number in numbers]
        assert note(dataset)["label"] == {"classes": ["even", "odd"]}


def test_a_format_chooses_columns_and_a_transform_is_run(photos):
    chosen = recshard.convert(photos.with_format("numpy", columns=["label"]), "chosen")
    assert (chosen[1], list(note(chosen))) == ({"label": 1}, ["label"])
    only_labels = photos.select_columns("label")
    doubled = only_labels.with_transform(lambda rows: {"n": [2 * n for n in rows["label"]]})
    assert recshard.convert(doubled, "doubled")[1] == {"n": 2}
    mapped = only_labels.to_iterable_dataset().map(lambda row: {"n": 3})
    assert recshard.convert(mapped, "mapped")[1] == {"label": 1, "n": 3}


def test_a_dict_of_datasets_keeps_its_splits(datasets, photos):
    splits = datasets.DatasetDict(train=photos.select([0, 1]), test=photos.select([2]))
    expected = [photo(n) | {"split": split} for n, split in enumerate(["train", "train", "test"])]
    assert list(recshard.convert(splits, "data")) == expected
    splits.save_to_disk("saved")
    assert sorted(recshard.convert_files("saved", "files"), key=str) == expected
    splits["test"] = splits["test"].cast_column("label", datasets.ClassLabel(names=["a", "b"]))
    with pytest.raises(recshard.ArgumentError, match="class names"):
        recshard.convert(splits, "other")


def test_datasets_sees_the_features_of_an_export(datasets):
    source = datasets.Dataset(table())
    dataset = recshard.convert(source, "data")
    assert list(dataset) == RECORDS
    Path("out.parquet").write_bytes(command("cat", "data", "--to", "parquet"))
    assert (
        datasets.Dataset.from_parquet("out.parquet", cache_dir="cache").features == source.features
    )
    assert datasets.Dataset(pa.table(dataset)).features == source.features
