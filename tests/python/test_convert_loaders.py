"""The datasets of other loaders, as their own writers made them: see testdata/loaders/make.py."""

import gzip
import json
import math
import re
import shutil
import struct
import zipfile

import numpy as np
import pytest
from support import ROOT
from test_resume import files, run
from test_resume_folders import FLAGS, kill_after_shards

import recshard

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*pickles, which are stored as bytes")

with zipfile.ZipFile(ROOT / "testdata" / "loaders" / "loaders.zip") as archive:
    FILES = {name: archive.read(name) for name in archive.namelist()}
NAMES = [name.removesuffix(".expected") for name in FILES if name.endswith(".expected")]
ONE_OF_EACH = ["mds-zstd", "mds-merged", "litdata-frames", "litdata-rows", "megatron-u2"]


def expected(name):
    return eval(FILES[f"{name}.expected"], {"inf": math.inf})


def files_of(name):
    return {path.split("/", 1)[1]: data for path, data in FILES.items() if f"{name}/" in path}


def plain(value):
    if isinstance(value, np.ndarray):
        return (value.dtype.name, value.shape, value.tolist())
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    return [plain(item) for item in value] if isinstance(value, list) else value


@pytest.fixture
def put(tmp_path):
    def run(name, folder="in"):
        for path, data in files_of(name).items():
            (tmp_path / folder / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / path).write_bytes(data)
        return tmp_path / folder

    return run


@pytest.fixture
def rows(out):
    def run(inputs, **options):
        return plain(list(recshard.convert_files(inputs, out, overwrite=True, **options)))

    return run


def refused(rows, inputs, *words, **options):
    with pytest.raises(recshard.Error) as caught:
        rows(inputs, **options)
    assert all(word in str(caught.value) for word in words), caught.value
    return str(caught.value)


def edit_index(folder, edit):
    index = json.loads((folder / "index.json").read_text())
    edit(index)
    (folder / "index.json").write_text(json.dumps(index))


@pytest.mark.parametrize("name", NAMES)
def test_samples_are_those_of_the_own_reader(name, put, rows):
    # Their text tells 1 from 1.0 and from True.
    assert repr(rows(put(name))) == repr(plain(expected(name)))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_container_gives_the_same_rows(name, put, rows, tmp_path, store):
    folder = put(name)
    store.objects.update({f"bucket/in/{path}": data for path, data in files_of(name).items()})
    archives = [
        shutil.make_archive(tmp_path / kind, kind, tmp_path, "in")
        for kind in ("zip", "tar", "gztar")
    ]
    named = sorted(path for path in folder.rglob("*") if path.is_file())
    for inputs in [f"{folder}/*", named, "s3://bucket/in", "s3://bucket/in/*", *archives]:
        assert rows(inputs) == expected(name), inputs


def test_a_shard_that_is_named_alone_is_read_by_its_index(put, rows):
    for name, shard in [("mds-br", "shard.00000.mds.br"), ("litdata-plain", "chunk-0-0.bin")]:
        folder = put(name, name)
        found = rows(folder / shard)
        assert found and found == expected(name)[: len(found)]
        refused(rows, folder / "index.json", "give the folder")
        (folder / "index.json").unlink()
        refused(rows, folder / shard, shard, "index.json")
        refused(rows, folder, shard, "index.json")


@pytest.mark.parametrize(
    ("path", "what"),
    [
        ("mds-plain/shard.00000.mds", "an MDS shard"),
        ("mds-zstd/shard.00000.mds.zstd", "an MDS shard"),
        ("litdata-plain/chunk-0-0.bin", "a LitData chunk"),
        ("litdata-frames/chunk-0-0.bin", "a LitData chunk"),
        ("megatron-u2/text_document.idx", "Megatron's index"),
    ],
)
def test_a_renamed_shard_is_recognised(path, what, rows, tmp_path):
    (tmp_path / "download").write_bytes(FILES[path])
    refused(rows, tmp_path / "download", what)


def test_either_file_of_a_megatron_pair_stands_for_both(put, rows):
    tokens, index = sorted(put("megatron-i4").iterdir())
    for inputs in [tokens, index, [index, tokens]]:
        assert rows(inputs) == expected("megatron-i4")
    (tokens.parent / "more.bin").write_bytes(b"1234")
    refused(rows, tokens.parent, "more.idx is missing")
    tokens.unlink()
    refused(rows, index, "text_document.bin is missing")
    index.rename(tokens)
    refused(rows, tokens.parent, "text_document.idx is missing")


def write_megatron(folder, count, length):
    """Document `n` is the number `n`, `length` times."""
    folder.mkdir()
    np.repeat(np.arange(count, dtype="<i4"), length).tofile(folder / "corpus.bin")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, count, count + 1)
    starts = np.arange(count + 1, dtype="<i8")
    tables = [np.full(count, length, "<i4"), starts[:-1] * 4 * length, starts]
    (folder / "corpus.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))
    return folder


def test_a_compressed_tar_of_a_large_pair_is_no_webdataset(rows, tmp_path):
    folder = write_megatron(tmp_path / "in", 3, 100_000)
    found = rows(shutil.make_archive(folder, "gztar", folder))
    assert found == [{"tokens": ("int32", (100_000,), [n] * 100_000)} for n in range(3)]


def test_a_killed_run_ends_with_the_same_bytes(tmp_path, out):
    inputs = [write_megatron(tmp_path / "in", 4000, 100)]
    run(inputs, tmp_path / "plain", *FLAGS)
    kill_after_shards(4, inputs, out, *FLAGS)
    assert "starts again" not in run(inputs, out, "--resume", *FLAGS)
    assert files(out) == files(tmp_path / "plain")


def test_false_counts_in_a_megatron_index_are_refused(put, rows):
    index = put("megatron-u2") / "text_document.idx"
    data = index.read_bytes()
    # These are the numbers of sequences and of documents, a length, an offset and a boundary.
    for place in [25, 33, 37, 66, 121]:
        index.write_bytes(data[:place] + b"\x7f" + data[place + 1 :])
        refused(rows, index, "text_document.")


def test_fields_can_be_chosen_and_typed(put, rows):
    for name in ["mds-plain", "litdata-plain", "litdata-rows"]:
        found = rows(put(name, name), fields=["n"], type={"n": "float"})
        assert repr(found) == repr([{"n": float(row["n"])} for row in expected(name)])


@pytest.mark.parametrize("name", ["mds-plain", "litdata-plain", "megatron-u2"])
def test_folders_of_splits_are_marked(name, put, rows):
    root = put(name, "in/train").parent
    put(name, "in/val")
    marked = [row | {"split": split} for split in ("train", "val") for row in expected(name)]
    assert rows(root) == marked
    assert rows(root, include=["val/*"]) == expected(name)


def test_subsets_are_not_joined_but_the_folders_of_parallel_writers_are(put, rows, tmp_path):
    for folder in ["in/de/0", "in/de/1", "in/en"]:
        put("mds-plain", folder)
    refused(rows, tmp_path / "in", "de, en", "--subset")
    assert rows(tmp_path / "in", subset="de") == 2 * expected("mds-plain")


def test_a_cache_with_both_forms_of_a_shard_gives_each_sample_once(put, rows):
    shard = put("mds-gz") / "shard.00000.mds.gz"
    shard.with_suffix("").write_bytes(gzip.decompress(shard.read_bytes()))
    assert rows(shard.parent) == expected("mds-gz")


@pytest.mark.parametrize("name", ["mds-plain", "mds-snappy", "litdata-zstd-chunk"])
def test_a_missing_shard_is_an_error(name, put, rows):
    folder = put(name)
    shard = max(folder.glob("*[.-]0*"))
    shard.unlink()
    for inputs in [folder, f"{folder}/*", sorted(folder.iterdir())]:
        refused(rows, inputs, shard.name, "missing")
    assert 0 < len(rows(folder, partial=True)) < len(expected(name))


@pytest.mark.parametrize("name", [name for name in NAMES if "merged" not in name])
def test_a_file_that_is_cut_or_goes_on_is_an_error(name, put, rows):
    folder = put(name)
    shards = sorted(path for path in folder.iterdir() if path.name != "index.json")
    for shard in shards if "megatron" in name else shards[-1:]:
        data = shard.read_bytes()
        for wrong in [b"", data[: len(data) // 2], data[:-1], data + b"\0"]:
            shard.write_bytes(wrong)
            refused(rows, folder, shard.name, skip_bad=True)
        shard.write_bytes(data)


@pytest.mark.parametrize("name", ["mds-gz", "litdata-plain", "litdata-frames", "litdata-rows"])
def test_a_count_that_differs_from_the_index_is_an_error(name, put, rows):
    def miscount(index):
        entries, key = ("shards", "samples") if "mds" in name else ("chunks", "chunk_size")
        index[entries][1][key] = 2**40

    edit_index(folder := put(name), miscount)
    assert re.search(r"1\.(mds|bin)", refused(rows, folder, f"its index says {2**40}"))


def test_every_hash_is_checked(put, rows):
    hashes = json.loads(FILES["mds-hashes/index.json"])["shards"][0]["hashes"]
    assert len(hashes) == 17
    for name in hashes:
        folder = put("mds-hashes")
        edit_index(folder, lambda i, n=name: i["shards"][0]["raw_data"]["hashes"].update({n: "0"}))
        refused(rows, folder, "shard.00000.mds", f"its {name} hash differs")
    for name, shard in [("mds-hashes", "shard.00000.mds"), ("mds-br", "shard.00001.mds.br")]:
        path = put(name, name) / shard
        path.write_bytes(path.read_bytes()[:-2] + b"zz")
        refused(rows, path.parent, shard, "hash differs")


def test_pickles_stay_bytes_with_a_warning(put, rows):
    with pytest.warns(UserWarning, match='"pkl" holds pickles'):
        assert rows(put("mds-encodings"))[0]["pkl"].startswith(b"\x80")


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_streaming_shards_of_text_are_refused_by_name(kind, put, rows):
    refused(rows, put(f"streaming-{kind}"), f"{kind.upper()} shards", "recshard.convert(")


@pytest.mark.parametrize(
    ("config", "word"),
    [
        ({"encryption": {"algorithm": "fernet"}}, "encrypted"),
        ({"data_format": ["int", "mine"]}, '"mine"'),
        ({"item_loader": "TemporalArrayLoader"}, "TemporalArrayLoader"),
    ],
)
def test_litdata_that_needs_its_own_code_is_refused(config, word, put, rows):
    edit_index(folder := put("litdata-plain"), lambda index: index["config"].update(config))
    refused(rows, folder, "index.json", word, "recshard.convert(")


LMDB = bytes(16) + b"\xde\xc0\xef\xbe" + bytes(100)
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(100)


@pytest.mark.parametrize(
    ("path", "data", "module"),
    [
        ("data.mdb", LMDB, "lmdb"),
        ("train_db", LMDB, "lmdb"),
        ("train.h5", HDF5, "h5py"),
        ("train.mat", bytes(512) + HDF5, "h5py"),
        ("data/0.lance", b"1,2\nLANC", "lance"),
        ("a.array_record-00000-of-00001", b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "array_record"),
        ("a.bagz", b"one\ntwo\n", "bagz"),
        ("a.bag", b"one\ntwo\n", "bagz"),
    ],
)
def test_other_stores_are_refused_with_a_line_of_python(path, data, module, rows, tmp_path):
    (file := tmp_path / "in" / path).parent.mkdir(parents=True)
    file.write_bytes(data)
    for inputs in [file, tmp_path / "in"]:
        code = refused(rows, inputs, module).split("in Python: ")[1]
        assert "recshard" in compile(code, "recipe", "exec").co_names
    assert [row["data"] for row in rows(tmp_path / "in", blobs=True)] == [data]
