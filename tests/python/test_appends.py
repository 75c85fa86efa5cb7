"""An append that is repeated, wherever it was stopped, leaves each record once."""

import itertools
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from mock_store import refusal
from support import ROOT

import recshard

URL = "s3://bucket/set"
SPLIT = {"split": "train=0.8,val=0.2"}


def lines(tag):
    return [f"{tag} {number}".encode() for number in range(20)]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "0.000001")
    for tag in ("old", "new", "odd"):
        (tmp_path / f"{tag}.txt").write_bytes(b"\n".join(lines(tag)))


def once(*tags):
    return sorted(line for tag in tags for line in lines(tag))


def records(datasets):
    return sorted(record for dataset in datasets for record in dataset)


def append(source, out, **options):
    found = recshard.convert_files(source, out, append=True, **options)
    return list(found.values()) if isinstance(found, dict) else [found]


def fail_from(store, step, is_applied):
    """From this request on the store refuses, which is like a kill of the writer."""
    steps = itertools.count()

    def hook(request):
        number = next(steps)
        if number < step:
            return store.apply(request)
        if number == step and is_applied:
            store.apply(request)
            return refusal(500, "InternalError")
        return refusal(403, "AccessDenied")

    store.hook = hook
    return lambda: next(steps) > step


def write_records(source, out):
    return [recshard.convert(lines(source[:3]), out, append=True)]


def run_job(source, out):
    job = recshard.Job(out, append=True)
    job.commit(1, [job.write(0, lines(source[:3]))])
    return map(recshard.open, [out])


def with_options(**options):
    return lambda source, out: append(source, out, **options)


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize(
    ("first", "again"),
    [
        (write_records, write_records),
        (run_job, run_job),
        (with_options(**SPLIT), with_options(split="val=0.2,train=0.8", shuffle=True)),
        (with_options(resume=True), with_options(resume=True)),
        (with_options(resume=True), with_options()),
        (with_options(), with_options(resume=True)),
    ],
)
def test_a_failure_at_any_request_and_a_repeat(store, first, again, is_applied):
    first("old.txt", URL)
    before, repeats = dict(store.objects), 0
    for step in itertools.count():
        store.objects = dict(before)
        was_reached = fail_from(store, step, is_applied)
        try:
            datasets = first("new.txt", URL)
        except recshard.Error:
            store.hook, repeats = store.apply, repeats + 1
            datasets = again("new.txt", URL)
            assert not any("-append-" in key for key in store.objects)
        store.hook = store.apply
        assert records(datasets) == once("old", "new"), step
        if not was_reached():
            break
    assert repeats > 4


@pytest.mark.filterwarnings("ignore:.*larger than the parity")
@pytest.mark.parametrize(
    "repeat",
    [
        partial(append, "new.txt", URL, parity="50%"),
        partial(recshard.convert, lines("new"), URL, append=True, parity="50%"),
    ],
)
def test_an_append_is_unfinished_until_it_has_its_parity(store, repeat):
    def hook(request):
        is_refused = request.method == "PUT" and "parity" in request.key
        return refusal(403, "AccessDenied") if is_refused else store.apply(request)

    store.hook = hook
    with pytest.raises(recshard.StorageError):
        repeat()
    store.hook = store.apply
    repeat()
    assert records([recshard.open(URL)]) == once("new")


@pytest.mark.parametrize("write", [write_records, run_job, with_options(), with_options(**SPLIT)])
def test_an_append_that_has_finished_can_be_made_again(write):
    write("new.txt", "out")
    assert records(write("new.txt", "out")) == once("new", "new")
    assert not list(Path("out").rglob(".*"))


def test_so_it_can_by_a_role_that_may_not_delete(store):
    store.hook = lambda r: refusal(403, "AccessDenied") if "delete" in r.query else store.apply(r)
    write_records("new.txt", URL)
    assert records(write_records("new.txt", URL)) == once("new", "new")


@pytest.fixture
def half_appended(store):
    """`new.txt` has reached the split `train`, but not `val`."""

    def hook(request):
        is_refused = request.method == "PUT" and request.key.endswith("val/manifest.json")
        return refusal(403, "AccessDenied") if is_refused else store.apply(request)

    append("old.txt", URL, **SPLIT)
    store.hook = hook
    with pytest.raises(recshard.StorageError, match="repeat the append"):
        append("new.txt", URL, **SPLIT)
    store.hook = store.apply


def test_the_repeat_may_come_from_a_pipe_and_after_other_appends(half_appended):
    append("odd.txt", URL, **SPLIT)
    arguments = f"convert - --from lines -o {URL} --append --split {SPLIT['split']}".split()
    done = subprocess.run(
        [sys.executable, "-m", "recshard", *arguments],
        input=Path("new.txt").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert b"train: an earlier run added 16" in done.stderr and b"val: added 4" in done.stderr
    splits = [recshard.open(f"{URL}/{name}") for name in ("train", "val")]
    assert records(splits) == once("old", "new", "odd")


def test_a_repeat_that_splits_otherwise_is_refused(half_appended):
    with pytest.raises(recshard.ArgumentError, match="same shares and seed"):
        append("new.txt", URL, seed=1, **SPLIT)
    assert records(append("new.txt", URL, **SPLIT)) == once("old", "new")


def test_a_put_that_arrives_during_the_repeat_counts_once(store):
    held = []

    def hook(request):
        if request.method != "PUT" or not request.key.endswith("manifest.json"):
            return store.apply(request)
        held.append(request)
        if len(held) == 1:
            return refusal(500, "InternalError")
        store.apply(held[0])
        return store.apply(request)

    write_records("old.txt", URL)
    store.hook = hook
    for _ in range(2):
        with pytest.raises(recshard.Error):
            write_records("new.txt", URL)
    assert records(write_records("new.txt", URL)) == once("old", "new")


@pytest.mark.parametrize("out", ["out", URL])
def test_resume_knows_an_input_by_its_contents(store, out):
    append("new.txt", out, resume=True)
    os.utime("new.txt", (5, 5))
    Path("copies").mkdir()
    store.objects["bucket/new.txt"] = Path("new.txt").read_bytes()
    copies = [shutil.copy("new.txt", to) for to in ("copies", "renamed.txt")]
    for source in ["new.txt", *copies, "s3://bucket/new.txt"]:
        assert records(append(source, out, resume=True)) == once("new")
    shutil.copy("odd.txt", "new.txt")
    os.utime("new.txt", (5, 5))
    assert records(append("new.txt", out, resume=True)) == once("new", "odd")


@pytest.mark.filterwarnings("ignore:.*hidden file")
def test_resume_knows_a_folder_by_the_files_that_it_takes():
    Path("files").mkdir()
    Path("files/a.jpg").write_text("one")
    append("files", "out", resume=True)
    shutil.copytree("files", "copy", copy_function=shutil.copy)
    Path("copy/.downloaded").write_text("today")
    assert len(append("copy", "out", resume=True)[0]) == 1
    Path("copy/a.jpg").write_text("two")
    assert [row["data"] for row in append("copy", "out", resume=True)[0]] == [b"one", b"two"]


def test_an_append_by_the_first_release_is_recognised():
    shutil.copytree(ROOT / "testdata" / "resume-v1" / "appended", "out")
    assert records(append("new.txt", "out", resume=True)) == once("new")
    assert records(append("odd.txt", "out", resume=True)) == once("new", "odd")
