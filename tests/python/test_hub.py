"""`hf://` as an input of `convert` and as a stored dataset, against a mock of the Hub."""

import json
import os
import pickle
import random
import subprocess
import sys
import time

import pytest
from mock_hub import MockHub, refusal
from mock_store import Response
from support import command, need, numbered

import recshard

NAMES = ["data/a 1%.jsonl", "data/b#é.jsonl", "data/c.jsonl", "data/d.jsonl", "data/more/e.jsonl"]


def put(folder, name, data):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)


@pytest.fixture
def hub(tmp_path, monkeypatch, no_real_credentials):
    """A repository with a row in each file of `NAMES`."""
    for name in NAMES:
        put(tmp_path / "repository", name, json.dumps({"name": name}).encode())
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING_FACE_")):
            monkeypatch.delenv(name)
    with MockHub(tmp_path / "repository") as mock:
        for name, value in mock.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        yield mock


@pytest.fixture
def convert(out):
    def convert(*inputs, **options):
        recshard.convert_files(list(inputs), out, overwrite=True, parse_json=True, **options)
        return [row["name"] for row in recshard.open(out)]

    return convert


def requests_for(action, hub):
    return [request for request in hub.requests if f"/{action}/" in request.target]


def test_the_real_client_accepts_the_mock(hub, tmp_path):
    need("huggingface_hub")
    put(hub.folder, "large.bin", random.Random(0).randbytes(5000))
    hub.restriction, hub.branches["refs/convert/parquet"] = "gated", hub.commit()
    script = """
import sys, pytest, huggingface_hub as hf
api, options = hf.HfApi(), {"repo_type": "dataset"}
hf.snapshot_download("owner/name", local_dir=sys.argv[1], **options)
assert not api.verify_repo_checksums("owner/name", local_dir=sys.argv[1], **options).mismatches
files = hf.HfFileSystem()
assert len(files.glob("datasets/owner/name@refs/convert/parquet/data/**/*.jsonl")) == 5
assert len(files.cat_file("datasets/owner/name/large.bin", start=10, end=30)) == 20
with pytest.raises(hf.errors.GatedRepoError):
    hf.hf_hub_download("owner/name", "large.bin", token=False, **options)
with pytest.raises(hf.errors.RevisionNotFoundError):
    api.dataset_info("owner/name", revision="other")
with pytest.raises(hf.errors.RepositoryNotFoundError):
    api.dataset_info("owner/other")
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "copy"], check=True)
    for name in [*NAMES, "large.bin"]:
        assert (tmp_path / "copy" / name).read_bytes() == (hub.folder / name).read_bytes()


def test_a_repository_a_folder_a_file_and_a_glob(hub, convert):
    assert convert(hub.url) == convert(f"{hub.url}/data/") == NAMES
    assert convert(f"{hub.url}/{NAMES[1]}", f"{hub.url}/{NAMES[0]}") == [NAMES[1], NAMES[0]]
    assert (
        convert(f"{hub.url}/*/[cd].jsonl") == convert(f"{hub.url}/data/{{c,d}}.jsonl") == NAMES[2:4]
    )
    assert {request.headers["Accept-Encoding"] for request in hub.requests} == {"identity"}
    assert {(one.method, one.headers["Range"]) for one in hub.requests} == {("GET", None)}


@pytest.mark.parametrize("spelling", ["v1", "refs/convert/parquet", "refs/pr/3", "fix%2Fa", None])
def test_revisions(hub, convert, spelling):
    commit = hub.commit()
    hub.branches = dict.fromkeys(["v1", "refs/convert/parquet", "refs/pr/3", "fix/a"], commit)
    (hub.folder / NAMES[0]).unlink()
    url = f"{hub.url}@{spelling or commit}"
    assert convert(url) == convert(f"{url}/data") == NAMES
    assert convert(hub.url) == NAMES[1:]


def test_one_run_sees_one_commit_and_the_next_sees_the_next(hub, convert):
    def push_meanwhile(request):
        response = hub.apply(request)
        put(hub.folder, NAMES[3], b'{"name": "new"}')
        return response

    hub.hook, inputs = push_meanwhile, [f"{hub.url}/{NAMES[2]}", f"{hub.url}@main/data/d*"]
    assert convert(*inputs) == NAMES[2:4]
    assert len(requests_for("revision", hub)) == 1
    assert convert(*inputs) == [NAMES[2], "new"]


def test_the_token_stays_with_the_hub(hub, convert):
    put(hub.folder, "data/large.bin", b'{"name": "large"}')
    hub.restriction = "private"

    def link_elsewhere(request):
        response = hub.apply(request)
        if "Link" in response.headers:
            response.headers["Link"] = response.headers["Link"].replace(
                hub.endpoint, hub.cdn.endpoint
            )
        return response

    def redirect_to_itself(request):
        if "/tree/" in request.target:
            request.headers = hub.requests[0].headers
            return link_elsewhere(request)
        if "again" not in request.query:
            return Response(302, headers={"Location": f"{request.target}?again"})
        return hub.cdn.apply(request)

    seen = []
    hub.hook = link_elsewhere
    hub.cdn.hook = lambda one: seen.append(one.headers["Authorization"]) or redirect_to_itself(one)
    assert convert(f"{hub.url}/data/large.bin", format="jsonl") == ["large"]
    assert len(seen) >= 3 and set(seen) == {None}
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_dummy"}


def test_the_token_of_a_login_counts_at_once(hub, convert, monkeypatch, tmp_path):
    hub.restriction = "private"
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(FileNotFoundError, match=r"private.*HF_TOKEN"):
        convert(hub.url)
    put(tmp_path / "home", "token", b"hf_dummy\n")
    assert convert(hub.url) == NAMES
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    with pytest.raises(FileNotFoundError, match="private"):
        convert(hub.url)


@pytest.mark.parametrize(
    ("url", "restriction", "variables", "words"),
    [
        ("datasets/owner/name", "gated", {"HF_TOKEN": "hf_secret"}, "accept its terms"),
        ("datasets/owner/name", "private", {"HF_TOKEN": "hf_secret"}, "must have access"),
        ("datasets/owner/name", None, {"HF_TOKEN": "hf_secret\n1"}, "token has a character"),
        ("datasets/owner/name", None, {"HF_ENDPOINT": "http://a:secret@127.0.0.1"}, "HF_ENDPOINT"),
        ("datasets/owner/other", None, {}, "no such dataset"),
        ("datasets/owner/name@refs/convert/parquet", None, {}, "no such revision"),
        (f"datasets/owner/name@{'a' * 40}", None, {}, "no such revision"),
        ("datasets/owner/name/data/z.jsonl", None, {}, "no such file"),
        ("datasets/owner/name/other", None, {}, "no such file"),
        ("datasets/name", None, {}, "hf://datasets/OWNER/NAME"),
        ("owner/name", None, {}, "hf://datasets/OWNER/NAME"),
    ],
)
def test_refusals_name_the_remedy(hub, convert, monkeypatch, url, restriction, variables, words):
    hub.restriction = restriction
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((OSError, ValueError), match=words) as caught:
        convert(f"hf://{url}")
    assert "secret" not in str(caught.value)


def test_writing_is_refused(hub):
    for options in ({}, {"append": True}, {"overwrite": True}):
        with pytest.raises(ValueError, match="can only be read"):
            recshard.convert([b"a"], f"{hub.url}/new", **options)
    done = command("convert", hub.folder, "-o", hub.url, "--resume", status=2)
    assert b"can only be read" in done.stderr
    assert all(request.method == "GET" for request in hub.requests)


def test_the_rate_limit_is_heeded(hub, convert):
    limits = [{"RateLimit": '"api";r=0;t=1'}, {}]
    times = []

    def limit(request):
        times.append(time.monotonic())
        return Response(429, headers=limits.pop(0)) if limits else hub.apply(request)

    hub.hook = limit
    assert convert(hub.url) == NAMES and times[1] - times[0] >= 1
    limits.append({"Retry-After": 9000})
    with pytest.raises(OSError, match="9000 s"):
        convert(hub.url)


@pytest.mark.parametrize("fault", ["missing", "circle", "web page"])
def test_a_listing_is_whole_or_fails(hub, convert, fault):
    def spoil(request):
        if "cursor" not in request.query:
            return hub.apply(request)
        return {
            "missing": refusal(404, "EntryNotFound"),
            "circle": Response(200, b"[]", {"Link": f'<{request.target}>; rel="next"'}),
            "web page": Response(200, b"<html>"),
        }[fault]

    hub.hook = spoil
    for url in (hub.url, f"{hub.url}/data/*.jsonl"):
        with pytest.raises(OSError, match=r"listing|API"):
            convert(url)


@pytest.mark.parametrize(("name", "words"), [("x.jsonl", "git id"), ("x.bin", "SHA-256")])
def test_a_download_is_checked_against_the_listing(hub, convert, name, words):
    put(hub.folder, f"big/{name}", b'{"name": "first"}\n' + b'{"name": "other"}\n' * 20_000)

    def altered(response):
        response.body = response.body.replace(b"first", b"wrong")
        return response

    assert convert(f"{hub.url}/big/{name}", format="jsonl")[0] == "first"
    hub.hook = lambda request: altered(hub.apply(request))
    hub.cdn.hook = lambda request: altered(hub.cdn.apply(request))
    for path in ("big", f"big/{name}", "big/x*"):
        with pytest.raises(OSError, match=f"{name}.*{words}"):
            convert(f"{hub.url}/{path}", format="jsonl", skip_bad=True)


def test_resume_outlasts_an_unrelated_commit(hub, tmp_path, out):
    letters = random.Random(1)
    for number in range(4):
        rows = (json.dumps({"text": letters.randbytes(50).hex()}) for _ in range(1000))
        put(hub.folder, f"big/{number}.jsonl", "\n".join(rows).encode())
    flags = ["--shard-size", "64KiB", "--compression", "none", "--chunk-size", "16KiB"]
    resume = ["convert", f"{hub.url}/big", "-o", out, "--resume", *flags]
    hub.hook = lambda one: Response(400) if one.key.endswith("3.jsonl") else hub.apply(one)
    command(*resume, status=3)
    put(hub.folder, "big/0.jsonl", (hub.folder / "big/0.jsonl").read_bytes().replace(b"0", b"1"))
    assert b"0.jsonl may have changed" in command(*resume, status=3).stderr

    put(hub.folder, "README.md", b"News")
    hub.hook, hub.requests = hub.apply, []
    assert b"starts again" not in command(*resume).stderr
    assert not any(request.key.endswith("0.jsonl") for request in hub.requests)
    command("convert", hub.folder / "big", "-o", tmp_path / "plain", *flags)
    assert (out / "manifest.json").read_text() == (tmp_path / "plain/manifest.json").read_text()


def test_resume_keeps_no_row_of_a_damaged_download(hub, out):
    rows = (json.dumps({"text": f"row {number}"}) for number in range(60_000))
    put(hub.folder, "big.jsonl", "\n".join(rows).encode())
    resume = ["convert", f"{hub.url}/big.jsonl", "-o", out, "--resume", "--compression", "none"]
    resume += ["--shard-size", "64KiB", "--chunk-size", "16KiB"]

    def damage(request):
        response = hub.apply(request)
        response.body = response.body.replace(b'"row 7"', b'"row 8"')
        return response

    hub.hook = damage
    assert b"but the Hub lists" in command(*resume, status=3).stderr
    hub.hook = hub.apply
    command(*resume)
    assert json.loads(recshard.open(out)[7]) == {"text": "row 7"}


def test_a_stored_dataset_keeps_its_commit(hub, out):
    records, url = numbered(300), f"{hub.url}/set"
    recshard.convert(records, hub.folder / "set", shards=3)
    dataset = recshard.open(url)
    shards = recshard.open(f"{url}/*.recs")
    assert recshard.validate(url)["ok"]
    command("convert", url, "-o", out)
    recshard.convert([b"new"], hub.folder / "set", overwrite=True)
    assert list(recshard.open(url)) == [b"new"]
    hub.requests.clear()
    assert list(pickle.loads(pickle.dumps(dataset))) == list(recshard.open(out)) == records
    assert list(pickle.loads(pickle.dumps(shards))) == records
    assert sorted(dataset.epoch(lanes=4)) == records
    assert not requests_for("revision", hub) and b"hf_dummy" not in pickle.dumps(dataset)


def test_the_cache_and_parity(hub, tmp_path):
    records = numbered(3000)
    recshard.convert(records, hub.folder, shards=12, parity="20%", compression="none")
    assert list(recshard.open(hub.url, cache=tmp_path / "cache")) == records
    max(hub.folder.glob("*.recs")).unlink()
    with pytest.warns(recshard.DamageWarning):
        assert list(recshard.open(hub.url)) == records
    hub.cdn.requests.clear()
    assert list(recshard.open(hub.url, cache=tmp_path / "cache")) == records
    assert not hub.cdn.requests
    with pytest.raises(ValueError, match="can only be read"):
        recshard.restore(hub.url)


def test_ranges_go_straight_to_the_cdn_until_its_address_expires(hub):
    records = [random.Random(number).randbytes(5000) for number in range(100)]
    recshard.convert(records, hub.folder / "set", compression="none")
    dataset = recshard.open(f"{hub.url}/set")
    assert [dataset[index] for index in (3, 50, 99)] == [records[index] for index in (3, 50, 99)]
    assert len(requests_for("resolve", hub)) == 2
    refusals = [Response(403)]
    hub.cdn.hook = lambda request: refusals.pop() if refusals else hub.cdn.apply(request)
    assert dataset[70] == records[70] and len(requests_for("resolve", hub)) == 3
