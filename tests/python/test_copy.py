"""`copy` gives the same bytes, checks them, skips what is there, and survives a kill."""

import json
import random

import pytest
from places import Bucket, Folder, flip, reset, shards
from support import command

import recshard


@pytest.fixture(params=["disk", "bucket"])
def target(request, tmp_path):
    if request.param == "disk":
        return Folder(tmp_path / "copies" / "set")
    return Bucket(request.getfixturevalue("store"), "bucket/copies/set")


@pytest.fixture
def source(out):
    """Four shards, with parity and both kinds of index."""
    recshard.convert(rows(range(200)), out, shards=4, chunk_size=500)
    recshard.protect(out, "60%")
    recshard.index(out, "text", key="id")
    return Folder(out)


def rows(numbers):
    return [{"id": n, "text": f"row {n} " * 3} for n in numbers]


def puts(store):
    return [request.key for request in store.requests if request.method == "PUT"]


def test_every_file_arrives_and_a_repeat_brings_only_what_is_new(source, target, tmp_path):
    calls = []
    report = recshard.copy(source.url, target.url, progress=lambda *both: calls.append(both))
    assert target.files() == source.files()
    assert calls[-1] == (report["bytes"],) * 2 and report["files"] == len(source.files()) - 2
    assert recshard.copy(source.url, target.url)["files"] == 0

    before = source.files()
    recshard.convert(rows(range(200, 210)), source.url, append=True)
    new = source.files().keys() - before.keys()
    assert recshard.copy(source.url, target.url)["files"] == len(new)
    assert target.files() == source.files()
    recshard.copy(target.url, tmp_path / "back")
    assert Folder(tmp_path / "back").files() == source.files()


def test_the_manifest_is_put_last_and_nothing_is_put_twice(source, store):
    recshard.copy(source.url, "s3://bucket/a")
    assert puts(store)[-1] == "bucket/a/manifest.json"
    store.requests.clear()
    recshard.copy(source.url, "s3://bucket/a")
    assert not puts(store)
    recshard.copy("s3://bucket/a", "s3://other/b")
    assert Bucket(store, "other/b").files() == source.files()


def test_side_files_are_found_on_a_web_server(source, store, tmp_path):
    recshard.convert(rows([200]), source.url, append=True)
    recshard.copy(source.url, "s3://bucket/a")
    recshard.copy(f"{store.endpoint}/bucket/a", tmp_path / "fetched")
    assert Folder(tmp_path / "fetched").files() == source.files()
    with pytest.raises(recshard.ArgumentError, match="can only be read"):
        recshard.copy(source.url, f"{store.endpoint}/bucket/b")


@pytest.mark.parametrize("options", [{"compression": "none"}, {}, {"solid": True}])
def test_no_changed_byte_of_a_shard_is_copied(tmp_path, options):
    recshard.convert([b"abc" * 9, b"", b"de", b"f"], tmp_path / "a", chunk_size=50, **options)
    (shard,) = (tmp_path / "a").glob("*.recs")
    sound = shard.read_bytes()
    flips = (sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :] for at in range(len(sound)))
    (tmp_path / "b").mkdir()
    for damaged in [*list(flips)[::3], sound[:-1], sound + b"\0", b""]:
        shard.write_bytes(damaged)
        with pytest.raises(recshard.CorruptError):
            recshard.copy(tmp_path / "a", tmp_path / "b")
    assert not list((tmp_path / "b").iterdir())


def test_parity_heals_the_source_on_the_way(source, target):
    sound, names = source.files(), [shard["name"] for shard in shards(source.files())]
    flip(source, names[0], 400)
    source.remove(names[2])
    source.remove("manifest.json")
    with pytest.warns(recshard.DamageWarning) as warned:
        recshard.copy(source.url, target.url)
    assert target.files() == sound and len(warned) == 3


@pytest.mark.parametrize(
    ("kind", "remedy"), [("parity-", "restore"), ("keys", "index"), ("lengths", "index")]
)
def test_a_damaged_side_file_is_an_error(source, tmp_path, kind, remedy):
    flip(source, min(name for name in source.files() if kind in name), 70)
    with pytest.raises(recshard.CorruptError, match=f"recshard {remedy}"):
        recshard.copy(source.url, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_a_repeat_mends_the_copy(source, target):
    recshard.copy(source.url, target.url)
    for name in source.files():
        flip(target, name, 40)
    recshard.copy(source.url, target.url)
    assert target.files() == source.files()


@pytest.mark.parametrize("name", ["00001-of-00004.recs", "keys"])
def test_a_bad_write_is_repeated_and_then_reported(source, store, name):
    def spoil(request):
        if request.method == "PUT" and name in request.key and faults:
            request.body = request.body[:90] + bytes([faults.pop()]) * 4 + request.body[94:]
        return store.apply(request)

    store.hook, faults = spoil, [7]
    recshard.copy(source.url, "s3://bucket/a")
    assert Bucket(store, "bucket/a").files() == source.files()
    faults += [7, 7]
    with pytest.raises(recshard.StorageError, match="reads back differently"):
        recshard.copy(source.url, "s3://bucket/b")
    assert not [key for key in Bucket(store, "bucket/b").files() if name in key or "json" in key]


def test_another_dataset_is_replaced_only_on_request(source, target):
    recshard.copy(source.url, target.url)
    old = target.files()
    recshard.delete(source.url, {"id": 199})
    for lost in ([], ["manifest.json"]):
        reset(target, {name: data for name, data in old.items() if name not in lost})
        before = target.files()
        with pytest.raises(recshard.ExistsError):
            recshard.copy(source.url, target.url)
        assert target.files() == before
        recshard.copy(source.url, target.url, overwrite=True)
        assert target.files() == source.files()
    recshard.convert(rows([500]), target.url, append=True)
    with pytest.raises(recshard.ExistsError):
        recshard.copy(source.url, target.url)
    target.put("manifest.json", b'{"name": "an app"}')
    with pytest.raises(recshard.ExistsError, match="not recshard's"):
        recshard.copy(source.url, target.url, overwrite=True)


def test_parity_that_only_the_copy_has_follows_an_append(out, target):
    recshard.convert(rows(range(50)), out, shards=2)
    recshard.copy(out, target.url)
    recshard.protect(target.url, "50%")
    recshard.convert(rows([50]), out, append=True)
    recshard.copy(out, target.url)
    assert recshard.open(target.url).protection["unprotected"] == []


@pytest.mark.parametrize("replaces", [False, True])
def test_a_kill_at_a_random_moment_loses_nothing(source, target, tmp_path, replaces):
    old, rng = {}, random.Random(25)
    if replaces:
        recshard.convert(rows(range(1000, 1040)), tmp_path / "old", shards=4)
        recshard.protect(tmp_path / "old")
        old = Folder(tmp_path / "old").files()
    for _ in range(8):
        reset(target, old)
        code = f"recshard.copy({source.url!r}, {target.url!r}, overwrite={replaces})"
        target.kill_during(code, rng)
        left = target.files()
        if replaces or "manifest.json" in left:
            assert list(recshard.open(target.url)) in (rows(range(200)), rows(range(1000, 1040)))
        report = recshard.copy(source.url, target.url, overwrite=replaces)
        assert target.files() == source.files()
        arrived = [s for s in shards(source.files()) if s["name"] in left and not replaces]
        assert report["skipped_files"] >= len(arrived)


def test_a_saved_view_takes_the_sources_inside_its_folder(source, target, tmp_path):
    view = tmp_path / "view"
    inner = recshard.convert(({"more": n} for n in range(200)), view / "columns")
    recshard.convert(({"loose": n} for n in range(200)), view / "files", shards=2)
    parts = [recshard.open(source.url), inner, recshard.open(view / "files" / "*.recs")]
    made = recshard.zip(parts).select([n * 7 % 200 for n in range(400)])
    made.save(view)
    (view / "files" / "manifest.json").unlink()
    with pytest.raises(recshard.ArgumentError, match=r"first copy .*out to .*copies.out"):
        recshard.copy(view, target.url)
    assert not target.files()
    recshard.copy(source.url, target.url.removesuffix("set") + "out")
    recshard.copy(view, target.url)
    assert target.files() == Folder(view).files() and list(recshard.open(target.url)) == list(made)
    assert recshard.copy(view, target.url)["files"] == 0
    with pytest.raises(recshard.ExistsError):
        recshard.copy(source.url, target.url)


def test_the_command(source, tmp_path):
    to = tmp_path / "copy"
    assert json.loads(command("copy", source.url, to, "--json").stdout)["skipped_files"] == 0
    recshard.convert(rows([1]), to, overwrite=True)
    assert b"add --overwrite" in command("copy", source.url, to, status=2).stderr
    assert b"copied" in command("copy", source.url, to, "--overwrite").stderr
    assert Folder(to).files() == source.files()
    for wrong, problem in [(to, "onto itself"), (to / "*.recs", "whole dataset")]:
        with pytest.raises(recshard.ArgumentError, match=problem):
            recshard.copy(wrong, to)
