"""`delete` rewrites what it must, leaves the bytes nowhere, and survives a kill."""

import contextlib
import json
import random
import warnings

import numpy as np
import pytest
from mock_store import refusal
from places import Bucket, Folder, dictionaries, flip, holders, rebuildable, reset, shards
from support import command
from xxhash import xxh3_128_hexdigest

import recshard

SECRET = "Wilhelmina Quartermaine of 17 Larkspur Terrace"
RAW = {"compression": "none", "chunk_size": 600}


@pytest.fixture(params=["disk", "bucket"])
def place(request, out):
    if request.param == "disk":
        return Folder(out)
    return Bucket(request.getfixturevalue("store"), "bucket/set")


def people(numbers, secret=()):
    """Those with the numbers `secret` have it in their text, and as a name in a map."""
    text = lambda n: SECRET if n in secret else f"person {n}"  # noqa: E731
    return [{"id": n, "text": text(n), "seen": {text(n)[:6]: n}} for n in numbers]


def prose(numbers, secret=(), words=30):
    """Records for which a dictionary pays. It is sure to take up a secret that is repeated."""
    pool = [f"{random.Random(n).getrandbits(48):x}" for n in range(150)]
    text = lambda n: " ".join(random.Random(n).choices(pool, k=words))  # noqa: E731
    return [{"id": n, "text": SECRET * 40 if n in secret else text(n)} for n in numbers]


def without(records, ids):
    return [record for record in records if record["id"] not in ids]


def check_clean(place, records):
    """The dataset has exactly `records`, and its folder has nothing of any other version."""
    files = place.files()
    assert list(recshard.open(place.url)) == records
    assert list(recshard.open(f"{place.url}/*.recs")) == records
    assert not holders(files, SECRET.encode()) and not holders(files, b"Wilhel")
    assert rebuildable(files) <= {shard["identity"] for shard in shards(files)}
    assert not [name for name in files if name.startswith(".recshard-cleanup")]
    report = recshard.validate(place.url)
    assert report["ok"] and not {"index_problems", "parity_warnings"} & report.keys()


def rewritten(before, after):
    old, new = shards(before), shards(after)
    places = [at for at in range(len(old)) if old[at]["identity"] != new[at]["identity"]]
    for shard in (shard for at, shard in enumerate(old) if at not in places):
        assert shard in new and after[shard["name"]] == before[shard["name"]]
    return places


def test_only_the_shards_with_the_records_change_and_side_files_are_renewed(place):
    records = people(range(100), secret=[30, 31, 99])
    recshard.convert(records, place.url, shards=4, metadata={"licence": "CC0"}, **RAW)
    recshard.protect(place.url, "50%")
    recshard.index(place.url, "text", key="id")
    before = place.files()
    assert len(holders(before, b"Wilhel")) >= 7

    planned = recshard.delete(place.url, {"text": SECRET}, dry_run=True)
    assert place.files() == before
    report = recshard.delete(place.url, {"text": SECRET})
    assert report == planned | {"dry_run": False}
    assert (report["matched"], report["remaining"], report["rewritten_shards"]) == (3, 97, 2)

    records, ds = without(records, [30, 31, 99]), recshard.open(place.url)
    check_clean(place, records)
    assert rewritten(before, place.files()) == [1, 3] and len(place.files()) == len(before)
    assert ds.metadata == {"licence": b"CC0"} and ds.protection["percent"] == 50
    assert recshard.index(place.url, "text", key="id")["scanned_shards"] == 0
    assert ds.find("id", 32) == [30]
    with pytest.raises(recshard.ArgumentError, match="no record matches"):
        recshard.delete(place.url, {"text": SECRET})
    # Whatever the parity gives back is the new shard.
    after = place.files()
    place.remove(shards(after)[1]["name"])
    recshard.restore(place.url)
    assert place.files() == after


def test_local_shards_keep_their_names_and_permissions(out):
    recshard.convert(people(range(40)), out, shards=4)
    names = sorted(out.glob("*.recs"))
    names[1].chmod(0o600)
    mode = names[1].stat().st_mode
    for number in (10, 11):
        recshard.delete(out, {"id": number})
    assert sorted(out.iterdir()) == [*names, out / "manifest.json"]
    assert names[1].stat().st_mode == mode
    assert list(recshard.open(names)) == without(people(range(40)), [10, 11])


def test_counted_names_in_a_bucket_still_add_up(store, out):
    bucket = Bucket(store, "bucket/set")
    recshard.convert(people(range(40), secret=[10, 11]), out, shards=4, **RAW)
    recshard.copy(out, bucket.url)
    for number in (10, 11):
        recshard.delete(bucket.url, {"id": number})
    check_clean(bucket, without(people(range(40)), [10, 11]))
    assert len(recshard.open(f"{bucket.url}/data-*-of-00004.recs")) == 38
    bucket.put("data-00001-of-00004.recs", (out / "data-00001-of-00004.recs").read_bytes())
    with pytest.raises(recshard.CorruptError, match="two versions"):
        recshard.open(f"{bucket.url}/*.recs")


@pytest.mark.parametrize(
    "options",
    [RAW, {"compression": "snappy", "chunk_size": 900}, {"solid": True, "chunk_size": 900}, {}],
)
def test_a_shard_keeps_its_codec_layout_and_chunks(out, options):
    def chunks():
        facts = json.loads(command("inspect", out, "--chunks", "--json").stdout)
        return [chunk for shard in facts["shards"] for chunk in shard["chunks"]]

    recshard.convert(prose(range(300), words=12), out, shards=2, **options)
    before = chunks()
    recshard.delete(out, {"id": 1})
    before[0]["records"] -= 1
    form = lambda c: [c[key] for key in ("records", "codec", "dictionary", "layout")]  # noqa: E731
    assert list(map(form, chunks())) == list(map(form, before))


def test_a_dictionary_goes_from_all_the_shards_of_its_writer_and_no_others(place):
    first, second = prose(range(900)), prose(range(900, 1800), secret=range(905, 1100, 10))
    recshard.convert(first, place.url, shards=3)
    job = recshard.Job(place.url, append=True, shards=3)
    job.commit(2, [job.write(0, second), job.write(1, prose(range(1800, 2700)))])
    before = place.files()
    assert len(holders(before, SECRET.encode())) == 3
    recshard.delete(place.url, {"text": SECRET * 40})
    after = place.files()
    assert rewritten(before, after) == [3, 4, 5]
    assert all(list(dictionaries(after[shard["name"]])) for shard in shards(after))
    check_clean(place, first + without(second, range(905, 1100, 10)) + prose(range(1800, 2700)))


def test_only_the_first_stored_records_are_training_records(out):
    place, records = Folder(out), prose(range(2000), words=240)
    for record in records[::200]:
        record["text"] *= 30
    recshard.convert(records, out, shards=8, shuffle=True, sync=False)
    stored = list(recshard.open(out))
    ids, sizes = [r["id"] for r in stored], np.cumsum([len(r["text"]) + 22 for r in stored])
    border, long = int(np.searchsorted(sizes, 4 << 20)), min(map(ids.index, range(0, 2000, 200)))
    assert long < border < 1750
    # A record past the border, one that is too long to train on, and the same shards again.
    for at, is_trained in [(border + 2, False), (long, False), (border - 2, True)]:
        before = place.files()
        recshard.delete(out, {"id": ids[at]})
        after = place.files()
        assert rewritten(before, after) == (list(range(8)) if is_trained else [at // 250])
        assert len({next(dictionaries(after[shard["name"]])) for shard in shards(after)}) == 1


ODD = {
    "a rare field": {"extra": 1},
    "a rare name in a map": {"tags": {"alice": [1]}},
    "another type": {"label": "cat"},
    "a huge integer": {"label": 2**63},
    "another shape": {"pixels": np.zeros((3, 2), "u1")},
    "another type of element": {"pixels": np.zeros((2, 2), "f4")},
    "the only value": {"empty": 1.5, "items": ["a"]},
    "a null": {"label": None},
}


@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
@pytest.mark.parametrize("also_at", [[], [29]])
def test_the_summary_is_that_of_a_new_dataset(tmp_path, odd, also_at):
    usual = {"label": 1, "tags": {}, "pixels": np.ones((2, 2), "u1"), "empty": None, "items": []}
    records = [usual | {"id": n} | (odd if n in [3, *also_at] else {}) for n in range(30)]
    recshard.convert(records, tmp_path / "a", shards=3, sync=False)
    recshard.delete(tmp_path / "a", {"id": 3})
    new = recshard.convert(without(records, [3]), tmp_path / "b", sync=False)
    assert recshard.open(tmp_path / "a").fields == new.fields


def test_a_whole_shard_and_the_whole_dataset(place):
    records = prose(range(600), secret=range(0, 200, 10))
    recshard.convert(records, place.url, shards=3, metadata={"note": "kept"})
    recshard.protect(place.url)
    recshard.index(place.url, "text", key="id")
    recshard.delete(place.url, {"id": range(200)})
    check_clean(place, records[200:])
    assert recshard.delete(place.url, {"id": np.arange(200, 600)})["remaining"] == 0
    check_clean(place, [])
    ds = recshard.open(place.url)
    assert (ds.metadata, ds.fields) == ({"note": b"kept"}, [])
    assert not any(list(dictionaries(data)) for n, data in place.files().items() if ".recs" in n)
    assert list(recshard.convert(records[1:3], place.url, append=True)) == records[1:3]


def test_leftovers_go_if_they_may_hold_the_records_and_a_running_job_stays(place, tmp_path):
    records = people(range(40), secret=[5])
    recshard.convert(records, place.url, shards=2, **RAW)
    running, same, older = (recshard.Job(place.url, append=True, **RAW) for _ in range(3))
    receipt = running.write(0, people([50, 51]))
    same.write(0, records[:10])
    older.write(0, [{"id": 5, "text": f"Dr {SECRET}"}])
    first = place.files()[shards(place.files())[0]["name"]]
    place.put("data.7-00000-of-00002.recs", first[: first.index(SECRET.encode()) + 20])
    place.put(".data-00000-of-00002.recs.partial-1", first)
    place.put(".restore-1", first)
    place.put("README.md", b"mine")
    place.put("backup.recs", first)
    before = place.files()
    with pytest.raises(recshard.ArgumentError, match=r"backup\.recs.*remove it"):
        recshard.delete(place.url, {"id": 5})
    assert place.files() == before
    place.remove("backup.recs")

    assert len(recshard.delete(place.url, {"id": 5})["leftovers"]) == 5
    running.commit(1, [receipt])
    check_clean(place, without(records, [5]) + people([50, 51]))
    assert place.files()["README.md"] == b"mine"


def test_staged_and_kept_shards_go_and_a_finished_append_is_not_repeated(place, tmp_path):
    records, rows = people(range(40), secret=[25]), tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps(record) + "\n" for record in records[20:]))
    recshard.convert(records[:20], place.url, **RAW)
    append = lambda: recshard.convert_files(  # noqa: E731
        rows, place.url, append=True, resume=True, parse_json=True, compression="none"
    )
    append()
    if isinstance(place, Folder):
        for folder in (".recshard-staging", ".recshard-kept"):
            place.put(f"{folder}/1-000000.recs", SECRET.encode())
    recshard.delete(place.url, {"id": 25})
    with warnings.catch_warnings(action="ignore"):
        append()
    check_clean(place, without(records, [25]))


def test_an_unfinished_append_is_not_doubled_after_a_delete(store):
    bucket, added = Bucket(store, "bucket/set"), people(range(10, 20), secret=[15])
    recshard.convert(people(range(10)), bucket.url, **RAW)
    recshard.convert(added, bucket.url, append=True, **RAW)
    # This is what the append leaves if it is killed just before its last step.
    (note,) = (r for r in store.requests if r.method == "PUT" and "-append-" in r.key)
    store.apply(note)
    for number in (15, 16):
        recshard.delete(bucket.url, {"id": number})
    recshard.convert(added, bucket.url, append=True, **RAW)
    check_clean(bucket, without(people(range(20)), [15, 16]))


def test_a_note_that_names_other_files_is_refused(out):
    recshard.convert(people(range(3)), out)
    (out / "README.md").write_text("mine")
    covered = b'recshard cleanup 1\n{"base":null,"files":["README.md"],"deletion":null}\n'
    (out / ".recshard-cleanup-1").write_bytes(covered + f"{xxh3_128_hexdigest(covered)}\n".encode())
    with pytest.raises(recshard.CorruptError, match="not recshard's"):
        recshard.delete(out, {"id": 1})
    assert (out / "README.md").exists()


def test_damage_is_an_error_or_is_healed(place):
    records = people(range(60), secret=[5])
    recshard.convert(records, place.url, shards=3, **RAW)
    recshard.index(place.url, key="id")
    plain, names = place.files(), [shard["name"] for shard in shards(place.files())]
    recshard.protect(place.url, "50%")
    protected = place.files()
    # The parity that is about to go is all that has the bytes of a damaged shard that would stay.
    for files, name, word, remedy in [(plain, 0, 15, "repair"), (protected, 2, 45, "restore`")]:
        reset(place, files)
        flip(place, names[name], files[names[name]].index(b"person %d" % word))
        damaged = place.files()
        with pytest.raises(recshard.CorruptError, match=remedy):
            recshard.delete(place.url, {"id": 5})
        assert place.files() == damaged
    reset(place, protected)
    flip(place, names[0], protected[names[0]].index(b"person 15"))
    with pytest.warns(recshard.DamageWarning):
        recshard.delete(place.url, {"id": 5})
    check_clean(place, without(records, [5]))


def test_an_append_is_never_lost(store, out):
    recshard.convert(people(range(10)), out)
    with recshard.Writer(out, append=True) as writer:
        writer.write(people([10])[0])
        with pytest.raises(recshard.StorageError, match="another writer"):
            recshard.delete(out, {"id": 5})
    assert len(recshard.open(out)) == 11

    bucket = Bucket(store, "bucket/set")
    recshard.convert(people(range(10), secret=[5]), bucket.url, **RAW)

    def append_first(request):
        if request.method == "PUT" and request.key.endswith("manifest.json"):
            store.hook = store.apply
            recshard.convert(people([10]), bucket.url, append=True)
        return store.apply(request)

    store.hook = append_first
    with pytest.raises(recshard.StorageError, match="another writer"):
        recshard.delete(bucket.url, {"id": 5})
    assert len(recshard.open(f"{bucket.url}/*.recs")) == 11
    recshard.delete(bucket.url, {"id": 5})
    check_clean(bucket, without(people(range(11)), [5]))


def test_a_clean_up_that_failed_is_finished_by_the_same_delete(store):
    bucket, records = Bucket(store, "bucket/set"), people(range(20), secret=[5])
    recshard.convert(records, bucket.url, shards=2, **RAW)
    recshard.protect(bucket.url, "30%")
    removes = lambda request: request.method == "DELETE" or "delete" in request.query  # noqa: E731
    store.hook = lambda r: refusal(403, "AccessDenied") if removes(r) else store.apply(r)
    with pytest.raises(recshard.StorageError, match="run the same delete again"):
        recshard.delete(bucket.url, {"id": 5})
    store.hook, stopped = store.apply, bucket.files()
    with pytest.raises(recshard.ArgumentError, match="interrupted delete was finished"):
        recshard.delete(bucket.url, {"id": 77})
    reset(bucket, stopped)
    recshard.convert(people([20]), bucket.url, append=True)
    report = recshard.delete(bucket.url, {"id": 5})
    assert (report["is_repeat"], report["matched"], report["unmatched"]) == (True, 1, [])
    check_clean(bucket, without(records, [5]) + people([20]))
    assert recshard.open(bucket.url).protection["percent"] == 30


def test_a_kill_at_a_random_moment_loses_nothing(place):
    records, rng = people(range(200), secret=[70, 160]), random.Random(25)
    recshard.convert(records, place.url, shards=4, **RAW)
    recshard.protect(place.url, "100%")
    recshard.index(place.url, "text", key="text")
    start, remaining = place.files(), without(records, [70, 160])
    for _ in range(12):
        reset(place, start)
        place.kill_during(f"recshard.delete({place.url!r}, dict(id=[70, 160]))", rng)
        assert list(recshard.open(place.url)) in (records, remaining)
        with contextlib.suppress(recshard.CorruptError):
            assert list(recshard.open(f"{place.url}/*.recs")) in (records, remaining)
        # A run that was killed after its last step has left nothing to do.
        with contextlib.suppress(recshard.ArgumentError):
            recshard.delete(place.url, {"id": [70, 160]})
        check_clean(place, remaining)
        assert len(place.files()) == len(start)


def test_the_command(out, tmp_path):
    recshard.convert(people(range(20)), out, shards=2, metadata={"thanks": "to person 7"})
    (ids := tmp_path / "ids.txt").write_text("3\n7\n99\n")
    done = command("delete", out, "--where", f"id=@{ids}", "--dry-run")
    assert b"would delete 2 records, leaving 18, and rewrite 1 of 2 shards" in done.stderr
    done = command("delete", out, "--where", f"id=@{ids}", "--json")
    report = json.loads(done.stdout)
    assert (report["matched"], report["unmatched"]) == (2, ["99"])
    assert b'"99"' in done.stderr and b'the note "thanks"' in done.stderr
    assert b"no record matches" in command("delete", out, "--where", "id=3", status=2).stderr


def test_what_is_refused(out, tmp_path):
    ds = recshard.convert(people(range(20)), out)
    ds[:5].save(tmp_path / "view")
    for path, where, problem in [
        (tmp_path / "view", {"id": 1}, "saved view, whose records lie in .*out"),
        (out / "*.recs", {"id": 1}, "whole dataset"),
        (out, {"name": 1}, "name"),
        (out, {"id": 1, "text": "a"}, "one field"),
        (out, {"id": []}, "no record matches"),
    ]:
        with pytest.raises(recshard.ArgumentError, match=problem):
            recshard.delete(path, where)
    with pytest.raises(recshard.NotFoundError):
        recshard.delete(tmp_path / "nothing", {"id": 1})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "view"]
    with pytest.warns(UserWarning, match="1 of the 2 values, such as 99"):
        recshard.delete(out, {"id": [19, 99]})
    with pytest.raises(recshard.ChangedError):
        recshard.open(tmp_path / "view")
