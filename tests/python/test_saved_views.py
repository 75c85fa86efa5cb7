"""`drop`, `unique` and `join` against lists, and views that are saved."""

import json
import pickle
import random
import shutil

import numpy as np
import pytest
import xxhash
from support import ROOT, command

import recshard


def rows(count, **more):
    return [{"id": n} | {name: of(n) for name, of in more.items()} for n in range(count)]


@pytest.fixture
def raw(tmp_path):
    records = rows(1500, text=lambda n: f"text {n % 400}", tokens=lambda n: np.arange(1 + n % 7))
    options = dict(shards=3, chunk_size=1000, compression="none")
    return recshard.convert(records, tmp_path / "data" / "raw", **options)


def ids(records):
    return [record["id"] for record in records]


@pytest.mark.parametrize("count", [0, 1, 20, 30, 700, 1499, 1500])
def test_drop_is_a_selection_of_the_rest(raw, count):
    dropped = random.Random(count).sample(range(1500), count)
    view, kept = raw.drop(dropped + dropped[:3]), sorted(set(range(1500)) - set(dropped))
    assert ids(view) == ids(view.take(range(len(view)))) == kept
    assert ids(pickle.loads(pickle.dumps(view))[::-3]) == kept[::-3]
    for order in ({}, {"lanes": 4}, {"window": 2}):
        assert ids(view.epoch(3, **order)) == ids(raw.select(kept).epoch(3, **order))
    assert raw.drop(np.isin(np.arange(1500), dropped)).identity == view.identity
    with pytest.raises(recshard.OutOfRangeError):
        view.drop([len(view)])


@pytest.mark.parametrize("seed", range(3))
def test_unique_keeps_the_first_of_each_value(out, seed):
    values = [1, 1.0, True, "1", b"1", None, [1], "x" * 500, "x" * 499 + "y", "", "z" * 127]
    pick = random.Random(seed).choice
    records = [{"a": pick(values), "b": pick([0, 1]), "c": pick([0, 1])} for _ in range(300)]
    stored = recshard.convert(records, out, solid=True, chunk_size=2000)
    order = random.Random(seed).sample(range(300), 300)
    for view, listed in [(stored, records), (stored.select(order), [records[n] for n in order])]:
        for fields in ("a", ["b", "a"], None):
            first = {}
            for record in listed:
                first.setdefault(repr([record[name] for name in fields or "abc"]), record)
            assert repr(list(view.unique(fields))) == repr(list(first.values()))


def test_unique_refuses_what_it_cannot_compare(raw, out, tmp_path):
    with pytest.raises(recshard.RecordError, match='record 1: the field "a" is missing'):
        recshard.convert([{"a": 1}, {"b": 1}], out).unique("a")
    with pytest.raises(recshard.ArgumentError, match='no field "a"'):
        raw.unique("a")
    next((tmp_path / "data" / "raw").glob("*.recs")).unlink()
    with pytest.raises(recshard.CorruptError):
        recshard.open(tmp_path / "data" / "raw", skip_damaged=True).unique("text")


@pytest.mark.parametrize("key_of", [int, lambda n: "k" * 200 + str(n)])
@pytest.mark.parametrize("missing", ["drop", "null"])
def test_join_agrees_with_a_dict(tmp_path, key_of, missing):
    rng = random.Random(1)
    left = rows(400, key=lambda _: key_of(rng.randrange(90)) if rng.random() < 0.9 else None)
    right = [{"key": key_of(rng.randrange(70)), "value": n} for n in range(120)]
    right += [{"key": None, "value": -1}] * 2
    a, b = recshard.convert(left, tmp_path / "a"), recshard.convert(right, tmp_path / "b")
    for repeated, ordered in [("last", right[:120]), ("first", right[:120][::-1])]:
        values = {record["key"]: record["value"] for record in ordered}
        expected = [record | {"value": values.get(record["key"])} for record in left]
        expected = [one for one in expected if missing == "null" or one["value"] is not None]
        joined = recshard.join(a, b, "key", missing=missing, repeated=repeated)
        joined.save(tmp_path / repeated)
        for view in (
            joined,
            pickle.loads(pickle.dumps(joined)),
            recshard.open(tmp_path / repeated),
        ):
            assert list(view) == sorted(view.epoch(lanes=2), key=lambda one: one["id"]) == expected
        assert joined.column("value").tolist() == [one["value"] for one in expected]
        origins = [len(joined.origin(n)) for n in range(len(joined))]
        assert origins == [1 + (one["value"] is not None) for one in expected]


def test_join_names_a_missing_or_repeated_key_and_unlike_sides(tmp_path):
    def table(name, ids, field="value"):
        return recshard.convert(({"id": n, field: 0} for n in ids), tmp_path / name)

    left = table("left", range(4), "text")
    assert ids(recshard.join(left, table("floats", [3.0, 1.0, 0.0, 2.0, 2.5]), on="id")) == [
        0,
        1,
        2,
        3,
    ]
    assert ids(recshard.join(left, left[2:].select_columns("id"), "id", missing="drop")) == [2, 3]
    for right, message in [
        (table("short", [3, 0]), "record 1: .* no record with id = 1; 2 of 4"),
        (table("twice", [0, 1, 2, 3, 1]), "records 1 and 4 both have id = 1"),
        (table("texts", "0123"), "holds int.*holds text"),
        (left, 'the field "text" is in'),
    ]:
        with pytest.raises(recshard.Error, match=message):
            recshard.join(left, right, on="id")


VIEWS = {
    "whole": lambda raw: raw,
    "slice": lambda raw: raw[900:20:-7],
    "empty": lambda raw: raw[:0],
    "long lists": lambda raw: raw.unique("text").select(range(399, 0, -1)).drop([5]),
    "zip": lambda raw: recshard.zip(
        [raw[:9].select_columns("id"), raw[9:18].select_columns("text")]
    ),
    "concat": lambda raw: recshard.concat([raw[:5], raw.drop([0]), raw[3:4]]),
    "pack": lambda raw: raw.drop([1]).pack("tokens", 16, separator=9, segments=True),
    "whole pack": lambda raw: raw.pack("tokens", 6, whole=True, overlong="drop", positions=True)[
        3:
    ],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_saved_view_moves_with_its_source_and_keeps_its_records_and_states(raw, tmp_path, kind):
    view, data = VIEWS[kind](raw), tmp_path / "data"
    expected, rest = repr(list(view)), view.epoch(5, start=min(len(view), 4))
    state, rest = rest.state_dict(), repr(list(rest))
    view.save(data / "views" / "one")
    data = data.rename(tmp_path / "moved")
    for _ in range(2):
        opened = recshard.open(data / "views" / "one")
        opened.save(data / "again", overwrite=True)
        for own in (opened, pickle.loads(pickle.dumps(opened)), recshard.open(data / "again")):
            assert (repr(list(own)), own.identity) == (expected, view.identity)
            assert repr(list(own.epoch(resume=state))) == rest
        recshard.convert(
            [raw_record() | {"id": len(list(data.glob("raw/*")))}], data / "raw", append=True
        )
    copied = recshard.convert_files(data / "views" / "one", tmp_path / "copy")
    assert repr(list(copied)) == expected


def raw_record():
    return {"id": -1, "text": "new", "tokens": np.arange(2)}


def test_a_view_of_shard_files_or_behind_links_opens(raw, tmp_path):
    recshard.open(f"{tmp_path}/data/raw/*.recs").drop([0]).save(tmp_path / "data" / "a[1]")
    (tmp_path / "link").symlink_to(tmp_path / "data" / "a[1]")
    assert ids(recshard.open(tmp_path / "link")) == list(range(1, 1500))
    raw[:2].save(tmp_path / "link" / "inner")
    assert ids(recshard.open(tmp_path / "data" / "a[1]" / "inner")) == [0, 1]


def test_a_changed_or_missing_source_is_refused_by_every_reader(raw, tmp_path, out):
    view, source = tmp_path / "data" / "clean", tmp_path / "data" / "raw"
    raw.drop([1]).save(view)
    recshard.convert(list(raw), source, overwrite=True, shuffle=True)
    with pytest.raises(recshard.ChangedError, match="raw has changed"):
        recshard.open(view)
    assert not recshard.validate(view)["ok"]
    shutil.rmtree(source)
    with pytest.raises(recshard.NotFoundError, match="move or copy the two together"):
        recshard.open(view)
    assert b"../raw" in command("inspect", view, status=3).stdout
    assert b"two together" in command("convert", view, "-o", out, status=3).stderr


def test_nothing_is_replaced_unasked(raw, tmp_path):
    view = tmp_path / "clean"
    raw.select(range(999)).save(view)
    for path, overwrite in [(view, False), (tmp_path / "data" / "raw", True)]:
        with pytest.raises(recshard.ExistsError):
            raw[:1].save(path, overwrite=overwrite)
    for options in ({}, {"append": True}):
        with pytest.raises(recshard.Error, match="saved view|already"):
            recshard.convert([raw_record()], view, **options)
    assert len(recshard.open(view)) == 999
    raw.drop([7, 70, 700]).save(view, overwrite=True)
    (manifest,) = view.iterdir()
    assert b'{"drop":[7,70,700]}' in manifest.read_bytes()
    assert len(recshard.convert([raw_record()], view, overwrite=True)) == 1


def test_the_commands_take_a_saved_view(raw, tmp_path):
    view, source = tmp_path / "clean", tmp_path / "data" / "raw"
    raw.unique("text")[10:13].save(view)
    assert ids(map(json.loads, command("cat", view).stdout.splitlines())) == [10, 11, 12]
    assert ids(map(json.loads, command("cat", view, "--range", "1..").stdout.splitlines())) == [
        11,
        12,
    ]
    shown = command("inspect", view).stdout.decode()
    assert (
        "data/raw" in shown
        and "1100 of the records (unique text)" in shown
        and "#1[10:13]" in shown
    )
    facts = json.loads(command("inspect", view, "--json").stdout)
    assert facts["records"] == facts["fields"][0]["count"] == 3 and "digest" not in facts
    assert [step["kind"] for step in facts["view"]] == ["source", "drop", "result"]
    assert command("validate", view).stdout == b"ok: 3 records\n"
    command("index", view, "--lengths", "tokens"), command("protect", view, "--parity", "50%")
    assert recshard.index(source, "tokens")["scanned_shards"] == 0
    next(source.glob("*.recs")).unlink()
    assert b"restorable" in command("validate", view, status=1).stderr
    command("restore", view)
    assert recshard.validate(view)["ok"]


def test_any_damage_to_a_views_files_is_noticed(raw, tmp_path):
    raw.select(range(300)).save(view := tmp_path / "clean")
    for file in view.iterdir():
        whole = file.read_bytes()
        flips = (
            whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(0, len(whole), 7)
        )
        for changed in (*flips, whole[:-1], whole + b"\0"):
            file.write_bytes(changed)
            with pytest.raises(recshard.CorruptError, match=file.name):
                recshard.open(view)
        file.write_bytes(whole)


def forged(manifest, old, new):
    """The manifest with a change, and the checksum that it then needs."""
    assert old in manifest
    covered = manifest.replace(old, new)[: -len(b'"\n}\n') - 32]
    return covered + xxhash.xxh3_128_hexdigest(covered).encode() + b'"\n}\n'


def test_views_in_a_bucket_name_no_local_file(raw, store, tmp_path):
    remote = recshard.convert(raw, "s3://bucket/sets/raw")
    remote.select(range(400, 0, -1)).save("s3://bucket/sets/views/back")
    remote.drop([0]).save(tmp_path / "local")
    assert ids(recshard.open("s3://bucket/sets/views/back")) == list(range(400, 0, -1))
    assert recshard.open(tmp_path / "local")[0]["id"] == 1
    with pytest.raises(recshard.ExistsError):
        remote.save("s3://bucket/sets/views/back")
    with pytest.raises(recshard.ArgumentError, match="no relative path"):
        raw.save("s3://bucket/of-local")

    raw.save(tmp_path / "data" / "view")
    manifest, source = (
        (tmp_path / "data" / "view" / "manifest.json").read_bytes(),
        tmp_path / "data" / "raw",
    )
    for path in (f"{source}", f"file://{source}", f"file:{source}", "../" * 9 + f"{source}"[1:]):
        store.objects["bucket/forged/manifest.json"] = forged(manifest, b"../raw", path.encode())
        with pytest.raises(recshard.ArgumentError, match="no relative path"):
            recshard.open("s3://bucket/forged")


def test_a_view_from_a_newer_release_or_with_false_steps_is_refused(raw, tmp_path):
    raw.drop([4]).save(view := tmp_path / "data" / "view")
    manifest = (view / "manifest.json").read_bytes()
    for old, new, message in [
        (b'{"version":1', b'{"version":2', "newer"),
        (b'"drop":[4]', b'"drop":[5]', "other records"),
        (b'"drop":[4]', b'"drop":[1500]', "no record 1500"),
        (b'"step":0', b'"step":1', "before it is made"),
        (b'"first":0', b'"first":9', "does not have"),
    ]:
        (view / "manifest.json").write_bytes(forged(manifest, old, new))
        with pytest.raises(recshard.Error, match=message):
            recshard.open(view)


def test_the_golden_view_opens():
    view = recshard.open(ROOT / "testdata" / "views-v1" / "joined")
    kept = [n for n in range(299, -1, -1) if n not in (7, 290)]
    assert [(one["id"], one["half"]) for one in view] == [
        (n, None if n % 2 else n // 2) for n in kept
    ]
    packs = recshard.open(ROOT / "testdata" / "views-v1" / "packed")
    assert [one["tokens"].tolist() for one in packs] == [[1, 1, 9, 9], [0, 2, 2, 2]]
