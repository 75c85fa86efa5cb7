"""What `map`, `add_columns` and `filter` give. Processes and kills are in test_map_processes.py."""

import collections
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, command, damage

import recshard

FEATURES = {"image": {"media_type": "image/*"}, "label": {"classes": ["cat", "dog"]}}


def row(n):
    return {"id": n, "image": b"picture %06d" % n, "label": n % 2}


@pytest.fixture
def source(tmp_path):
    notes = {"features": json.dumps(FEATURES)}
    rows = map(row, range(200))
    return recshard.convert(rows, tmp_path / "source", 3, compression="none", metadata=notes)


def files(folder):
    found = sorted(folder.rglob("*"))
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in found}


def described(dataset):
    return json.loads(dataset.metadata.get("features", "{}"))


def fail_at(index, fn=lambda record: record):
    return lambda record: 1 / 0 if record["id"] == index else fn(record)


def test_a_function_gives_a_record_none_or_several(source, tmp_path):
    def fn(record):
        n = record["id"]
        many = [{"n": n}, None, {"n": -n}]
        return [{"n": n}, None, many, iter(many), collections.UserDict(n=n)][n % 5]

    expected = [{"n": m} for n in range(200) for m in [[n], [], [n, -n], [n, -n], [n]][n % 5]]
    one = source.map(fn, tmp_path / "one", workers=0)
    batched = source.map(lambda rs: map(fn, [*rs]), tmp_path / "nested", workers=0, batch_size=7)
    assert list(one) == list(batched) == expected
    assert len(list((tmp_path / "one").iterdir())) == 2  # The small parts are one shard.


def test_batches_do_not_depend_on_the_parts(source, out):
    first = source.map(lambda rs: [{"ids": [r["id"] for r in rs]}], out, workers=0, batch_size=30)
    assert [r["ids"] for r in first] == [[*range(n, min(n + 30, 200))] for n in range(0, 200, 30)]


def test_other_encodings_and_no_results(source, tmp_path):
    text = source.map(lambda r: str(r["id"]), tmp_path / "text", workers=0, encoding="text")
    assert (text.encoding, text[7]) == ("text", b"7")
    assert text.map(lambda b: b + b"!", tmp_path / "bytes", workers=0)[7] == b"7!"
    source.map(lambda r: {r["id"]}, tmp_path / "sets", workers=0, pickle=True)
    sets = recshard.open(tmp_path / "sets", unpickle=True)
    assert list(sets.filter(lambda s: 7 in s, workers=0)) == [{7}]
    for name, empty in ("none", source), ("empty", source[:0]):
        nothing = empty.map(lambda r: None, tmp_path / name, workers=0)
        assert (len(nothing), nothing.encoding) == (0, "fields")
    assert len(source[:0].filter(bool)) == 0
    assert len(source[:0].add_columns(dict, tmp_path / "columns", workers=0)) == 0
    with pytest.raises(recshard.RecordError, match="both fields and bytes"):
        source.map(lambda r: r if r["id"] < 100 else b"", tmp_path / "mixed", workers=0)


def test_the_options_of_a_writer_apply_to_the_whole(source, tmp_path):
    options = {"shards": 3, "shuffle": True, "seed": 5, "solid": True, "name": "part"}
    mapped = source.map(dict, tmp_path / "mapped", workers=0, metadata={"by": "me"}, **options)
    assert list(mapped) == list(recshard.convert(source, tmp_path / "converted", **options))
    assert (tmp_path / "mapped" / "part-00002-of-00003.recs").exists()
    assert mapped.metadata["by"] == b"me"


def test_views_and_packs_are_sources(source, tmp_path):
    tokens = source.map(lambda r: {"t": np.arange(r["id"] % 9)}, tmp_path / "t", workers=0)
    views = [tokens.pack("t", 8), recshard.concat([tokens[::-3], tokens.select([5, 5, 1])])]
    for number, view in enumerate(views):
        sums = [int(r["t"].sum()) for r in view]
        fn, out = lambda r: {"sum": r["t"].sum()}, tmp_path / f"added{number}"
        assert view.map(fn, tmp_path / f"{number}", workers=0).column("sum").tolist() == sums
        view.add_columns(fn, out, workers=0)
        assert [(r["t"].sum(), r["sum"]) for r in recshard.open(out)] == [(s, s) for s in sums]
        assert len(view.filter(lambda r: r["t"].sum() > 9, workers=0)) == sum(s > 9 for s in sums)


def test_filter_gives_a_view_with_all_the_fields(source, out):
    expected = [row(n) for n in range(0, 200, 3)]
    view = source.filter(lambda r: r.keys() == {"id"} and r["id"] % 3 == 0, workers=0, fields="id")
    masks = lambda rs: np.array([r["id"] for r in rs]) % 3 == 0  # noqa: E731
    assert list(view) == list(source.filter(masks, workers=0, batch_size=16)) == expected
    view.save(out)
    assert list(recshard.open(out)) == expected and described(view) == FEATURES


@pytest.mark.parametrize(
    ("fn", "batch_size", "kept"),
    [
        (lambda r: r | {"more": 1}, None, "image label"),
        (lambda r: [dict(r), {"label": None}], None, "image label"),
        (lambda r: {"image": r["image"]}, None, "image"),
        (lambda r: r.update(label=1 - r["label"]) or r, None, "image"),
        (lambda r: r | {"label": 0} if r["id"] == 199 else r, None, "image"),
        (lambda r: r | {"image": b"other"}, None, "label"),
        (lambda rs: [dict(r) for r in rs], 8, "image label"),
        (lambda rs: rs[::-3], 8, "image label"),
        (lambda rs: [r | {"label": 1 - r["label"]} for r in rs[1:]], 8, "image"),
    ],
)
def test_features_stay_only_with_values_that_stay(source, out, fn, batch_size, kept):
    mapped = source.map(fn, out, workers=0, batch_size=batch_size)
    assert described(mapped) == {name: FEATURES[name] for name in kept.split()}


def test_a_large_part_keeps_its_shard_unless_another_part_outdates_it(source, tmp_path):
    def grow(record):
        return record | {"large": bytes(17 << 20)} if record["id"] == 5 else record

    def relabel(record):
        return grow(record) | ({"label": 1} if record["id"] == 150 else {})

    options = {"workers": 0, "compression": "snappy"}
    for fn, shards, features in (grow, 3, FEATURES), (relabel, 1, {"image": FEATURES["image"]}):
        out = tmp_path / fn.__name__
        assert list(source.map(fn, out, **options)) == [fn(row(n)) for n in range(200)]
        assert len(list(out.glob("*.recs"))) == shards
        assert described(recshard.open(out)) == features


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize("method", ["map", "add_columns", "filter"])
def test_an_error_names_its_record_and_leaves_nothing(source, out, method, batch_size):
    fn = fail_at(137)
    arguments = [(lambda rs: [fn(r) for r in rs]) if batch_size else fn, out]
    with pytest.raises(recshard.FunctionError, match="record 37: .* ZeroDivisionError") as raised:
        call = getattr(source[100:], method)
        call(*arguments[: 1 if method == "filter" else 2], workers=0, batch_size=batch_size)
    assert raised.value.records == range(37, 38) and "test_map.py" in str(raised.value)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert not out.exists()


@pytest.mark.parametrize(
    ("method", "fn", "options", "message"),
    [
        ("map", lambda r: {"x": {1} if r["id"] == 9 else 1}, {}, 'record 9: .* field "x": a set'),
        ("map", lambda r: "text", {}, "record 0: .* a str is not a record"),
        ("map", lambda rs: {"x": [1]}, {"batch_size": 4}, "records 0 to 3: .* list, not a dict"),
        ("map", lambda rs: rs[3] and rs[9], {"batch_size": 4}, "records 0 to 3: .* IndexError"),
        ("map", lambda r: next(iter(())), {}, "record 0: .* StopIteration"),
        ("map", dict, {"batch_size": 0}, "batch_size must be at least 1"),
        ("map", dict, {"fields": ["nope"]}, 'no field "nope"'),
        ("map", dict, {"compression": "nope"}, "nope"),
        ("map", "id", {}, "takes a function"),
        ("add_columns", lambda r: None, {}, "record 0: .* dict of new fields, not a NoneType"),
        ("add_columns", lambda rs: rs[1:], {"batch_size": 4}, "3 results for 4 records"),
        ("add_columns", lambda rs: rs[::-1], {"batch_size": 4}, "changed the order"),
        ("add_columns", dict, {"shuffle": True}, "leave out shuffle"),
    ],
)
def test_mistakes_are_explained(source, out, method, fn, options, message):
    with pytest.raises(recshard.Error, match=message):
        getattr(source, method)(fn, out, workers=0, **options)
    assert not out.exists()


def test_the_output_is_neither_the_source_nor_replaced_unasked(source, tmp_path, out):
    (tmp_path / "link").symlink_to("source")
    shards = recshard.open(str(tmp_path / "source" / "*.recs"))
    source.add_columns(lambda r: {"x": 1}, out, workers=0)
    source[:5].save(tmp_path / "view")
    before = files(tmp_path)
    same = [(source[::2], "link"), (shards, "source"), (recshard.open(out)[1:][:9], "out")]
    for view, name in [*same, (recshard.open(tmp_path / "view").drop([]), "source")]:
        for method in view.map, view.add_columns:
            with pytest.raises(recshard.ArgumentError, match="where the source is stored"):
                method(dict, tmp_path / name, workers=0, overwrite=True)
    for method in source.map, source.add_columns:
        with pytest.raises(recshard.Error, match="saved view|already"):
            method(fail_at(0), out, workers=0, resume=True, fields="id")
        with pytest.raises(TypeError, match="columns"):
            method(dict, out, columns=["id"])
    assert files(tmp_path) == before


def test_a_second_writer_is_refused_meanwhile(source, out):
    def fn(record):
        if record["id"] == 100:
            with pytest.raises(recshard.StorageError, match="another writer"):
                source.map(dict, out, workers=0)
        return record

    assert source.map(fn, out, workers=0).digest == source.digest


def test_add_columns_stores_only_what_is_new(source, tmp_path, out):
    added = source.add_columns(
        lambda r: r | {"seen": sorted(r)}, out, workers=0, fields=["image", "id"]
    )
    expected = [row(n) | {"seen": ["id", "image"]} for n in range(200)]
    assert list(added) == list(recshard.open(out)) == expected
    assert added.identity == recshard.open(out).identity and described(added) == FEATURES
    assert recshard.open(out / "recshard.columns-1")[0].keys() == {"seen"}
    command("validate", out)

    recshard.convert(source, tmp_path / "source", shuffle=True, overwrite=True)
    with pytest.raises(recshard.ChangedError):
        recshard.open(out)
    shuffled = recshard.open(tmp_path / "source")
    shuffled.add_columns(lambda r: {"twice": 2 * r["id"]}, out, workers=0, overwrite=True)
    assert all(r["twice"] == 2 * r["id"] for r in recshard.open(out))
    assert {path.name for path in out.iterdir()} == {"manifest.json", "recshard.columns-2"}


def test_a_new_field_replaces_an_old_one_where_it_is_given(source, tmp_path):
    fn, options = lambda r: {"label": 7} if r["id"] % 90 == 3 else {}, {"workers": 0}
    fixed = source.add_columns(fn, tmp_path / "fixed", fields="id", **options)
    assert list(recshard.open(tmp_path / "fixed")) == [row(n) | fn(row(n)) for n in range(200)]
    assert described(fixed) == {"image": FEATURES["image"]}
    named = source.add_columns(fn, tmp_path / "named", metadata=source.metadata, **options)
    assert described(named) == FEATURES
    alone = source.select_columns("id")
    negated = alone.add_columns(lambda r: {"id": -r["id"]}, tmp_path / "alone", **options)
    assert list(negated) == list(recshard.open(tmp_path / "alone"))
    assert negated.column("id").tolist() == [-n for n in range(200)]


def test_skipped_damage_moves_no_column_and_no_mask(source, tmp_path):
    lost = [0, 77, 79, 199]
    for n in lost:
        damage(tmp_path / "source", row(n)["image"])
    with pytest.raises(recshard.CorruptError):
        recshard.open(tmp_path / "source").map(dict, tmp_path / "strict", workers=0)
    with pytest.raises(recshard.CorruptError, match="budget of 3"), pytest.warns(UserWarning):
        recshard.open(tmp_path / "source", skip_damaged=True, max_lost=3).filter(bool, workers=0)
    tolerant, ids = recshard.open(tmp_path / "source", skip_damaged=True), range(200)
    ids = [n for n in ids if n not in lost]
    with pytest.warns(recshard.DamageWarning) as warned:
        assert [r["id"] for r in tolerant.map(dict, tmp_path / "mapped", workers=0)] == ids
        assert "skipped 4 damaged records" in str(warned[-1].message)
        odd = tolerant.filter(lambda rs: [r["id"] % 2 for r in rs], workers=0, batch_size=9)
        assert [r["id"] for r in odd] == [n for n in ids if n % 2]
        fn = lambda r: {"n": r["id"]} | ({"label": 5} if r["id"] == 78 else {})  # noqa: E731
        added = tolerant.add_columns(fn, tmp_path / "added", workers=0)
        assert list(added) == [row(n) | fn(row(n)) for n in ids] and len(added) == 200


@pytest.mark.parametrize("method", ["map", "add_columns"])
def test_a_resumed_run_does_only_the_rest_and_gives_the_same_files(source, tmp_path, out, method):
    run, calls = getattr(source, method), []

    def fn(record):
        calls.append(record["id"])
        return record | {"twice": 2 * record["id"]}

    with ThreadPoolExecutor(3) as threads:
        run(fn, tmp_path / "whole", executor=threads)
    with pytest.raises(recshard.FunctionError):
        run(fail_at(150, fn), out, workers=0, resume=True)
    with pytest.raises(recshard.NotFoundError):
        recshard.open(out)
    with pytest.raises(recshard.ArgumentError, match="differs in: .*source"):
        getattr(source[1:], method)(fn, out, workers=0, resume=True)
    with pytest.raises(recshard.ArgumentError, match="differs in: compression"):
        run(fn, out, workers=0, resume=True, compression="none")
    shard, note = min(out.rglob("*.recs")), sorted(out.rglob("*.part"))[1]
    shard.write_bytes(shard.read_bytes()[:-1]), note.write_bytes(note.read_bytes()[:-1])
    calls.clear()
    seen = []
    for _ in range(2):
        run(fn, out, workers=0, resume=True, progress=lambda *counts: seen.append(counts))
        assert calls == [*range(8), *range(148, 200)]
        assert files(out) == files(tmp_path / "whole")
    assert (seen[0], seen[-1]) == ((140, 200), (200, 200))


def test_a_run_without_resume_or_with_overwrite_uses_nothing_earlier(source, out):
    with pytest.raises(recshard.FunctionError):
        source.map(fail_at(150), out, workers=0, resume=True)
    assert set(source.map(lambda r: b"a", out, workers=0)) == {b"a"}
    assert len(files(out)) == 2
    assert set(source.map(lambda r: b"b", out, workers=0, resume=True, overwrite=True)) == {b"b"}


def test_the_golden_run_is_resumed(tmp_path):
    folder = shutil.copytree(ROOT / "testdata" / "map-v1", tmp_path / "copy")
    source = recshard.open(folder / "source")
    resumed = source.map(lambda r: {"n": -r["n"]}, folder / "stopped", workers=0, resume=True)
    assert resumed.column("n").tolist() == [0, 1, -2, -3]


def test_in_a_bucket(source, tmp_path, store):
    remote = source[:6].map(dict, "s3://bucket/raw", workers=0)
    stored = set(store.objects)
    assert list(remote) == list(source[:6]) and len(stored) == 2
    with pytest.raises(recshard.FunctionError):
        remote.map(fail_at(4), "s3://bucket/mapped", workers=0)
    assert set(store.objects) == stored
    with pytest.raises(recshard.FunctionError):
        remote.map(fail_at(4), "s3://bucket/mapped", workers=0, resume=True)
    resumed = remote.map(fail_at(3), "s3://bucket/mapped", workers=2, resume=True)
    assert resumed.identity == remote.map(dict, tmp_path / "local", workers=0).identity
    assert len(store.objects) == 4
    for value in 1, 2:
        fn = lambda r, value=value: {"x": value}  # noqa: E731
        remote.add_columns(fn, "s3://bucket/added", workers=0, overwrite=True)
        assert list(recshard.open("s3://bucket/added")) == [r | fn(r) for r in source[:6]]
        assert len(store.objects) == 7
    with pytest.raises(recshard.ArgumentError, match="no relative path"):
        source.add_columns(fail_at(0), "s3://bucket/other", workers=0)
    with pytest.raises(recshard.ArgumentError, match="where the source is stored"):
        remote.map(dict, "s3://bucket/raw/", workers=0, overwrite=True)
