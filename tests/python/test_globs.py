"""Globs and braces choose the same files on disk, in a bucket and on the Hub."""

import json
import os
import sys

import pytest
from mock_hub import MockHub
from mock_store import Response
from support import numbered

import recshard

NAMES = [
    *[".git/a.jsonl", "a.jsonl", "b.jsonl", "in/.c.jsonl", "in/.old/c.jsonl", "in/c.jsonl"],
    *["in/x/d.jsonl", "in/y/d.jsonl", "in/y/z/e.jsonl", "n/08.jsonl", "n/09.jsonl", "n/10.jsonl"],
    *["run1/f.jsonl", "run[1]/f.jsonl", "run[1]/g1.jsonl", "run[1]/g[1].jsonl"],
    *["{x,y}/h1.jsonl", "{x,y}/h2.jsonl", "{x,y}/{p,q}.jsonl", "{z}.jsonl"],
]
BELOW_IN = "in/c in/x/d in/y/d in/y/z/e"
CHOICES = {
    "?.jsonl": "a b",
    "in/*.jsonl": "in/c",
    "in/.*.jsonl": "in/.c",
    "in/*": BELOW_IN,
    "in/**": BELOW_IN,
    "in/**/*": BELOW_IN,
    "in/**/**/*.jsonl": BELOW_IN,
    "in/*/": "in/x/d in/y/d in/y/z/e",
    "in/*/?.jsonl": "in/x/d in/y/d",
    "in/.o*/c.jsonl": "in/.old/c",
    "*/[xy]/d.jsonl": "in/x/d in/y/d",
    "**/[ae].jsonl": "a in/y/z/e",
    "run[1]/f*": "run[1]/f",
    "run[12]/f*": "run1/f",
    "run[1]/g[1].jsonl": "run[1]/g[1]",
    "r*/g[1].jsonl": "run[1]/g[1]",
    "{b,a}.jsonl": "b a",
    "{a..b}.jsonl": "a b",
    "n/{08..10}.jsonl": "n/08 n/09 n/10",
    "n/{10..08..2}.jsonl": "n/10 n/08",
    "{in/{x,y}/d,n/0{8..9}}.jsonl": "in/x/d in/y/d n/08 n/09",
    "in/{y,x}/*.jsonl": "in/y/d in/x/d",
    "{x,y}/{p,q}.jsonl": "{x,y}/{p,q}",
    "{x,y}/h{2,1}.jsonl": "{x,y}/h2 {x,y}/h1",
    "{z}.jsonl": "{z}",
}


@pytest.fixture
def publish(tmp_path, store, monkeypatch):
    """Puts files on disk, in a bucket and on the Hub, and returns the three roots."""
    folder = tmp_path / "files"

    def publish(files):
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            store.objects[f"bucket/{name}"] = data
        return [folder, "s3://bucket", hub.url]

    with MockHub(folder) as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        yield publish


def rows(names):
    return {name: json.dumps({"name": name.removesuffix(".jsonl")}).encode() for name in names}


def chosen(pattern, out):
    recshard.convert_files([pattern], out, overwrite=True, parse_json=True)
    return " ".join(row["name"] for row in recshard.open(out))


def test_a_pattern_chooses_the_same_files_everywhere(publish, out):
    for root in publish(rows(NAMES)):
        assert {pattern: chosen(f"{root}/{pattern}", out) for pattern in CHOICES} == CHOICES, root
        for pattern in ("*.csv", "none/*", "*/c.csv", "n/{08..11}.jsonl", "{a,in/*.csv}.jsonl"):
            with pytest.raises(FileNotFoundError):
                chosen(f"{root}/{pattern}", out)


def test_matched_folders_keep_their_splits_and_matched_datasets_are_read(publish, tmp_path, out):
    recshard.convert([{"name": "stored"}], tmp_path / "set")
    stored = {f"sets/a/{path.name}": path.read_bytes() for path in (tmp_path / "set").iterdir()}
    for root in publish(rows(["in/test/a.jsonl", "in/train/a.jsonl"]) | stored):
        chosen(f"{root}/in/*", out)
        assert {row["name"]: row["split"] for row in recshard.open(out)} == {
            "in/test/a": "test",
            "in/train/a": "train",
        }
        for pattern in ("sets/*", "sets/**", "sets/a/*"):
            recshard.convert_files([f"{root}/{pattern}"], out, overwrite=True)
            assert list(recshard.open(out)) == [{"name": "stored"}]


def test_open_orders_shards_by_folder_then_batch(publish, tmp_path):
    records = numbered(12)
    for start, name in zip((0, 4, 8), ("sets/.a", "sets/b10", "sets/b9"), strict=True):
        recshard.convert(records[start : start + 2], tmp_path / name, shards=2)
        recshard.convert(records[start + 2 : start + 4], tmp_path / name, append=True)
    files = {f"sets/{p.parent.name}/{p.name}": p.read_bytes() for p in tmp_path.glob("sets/*/*")}
    for root in publish(files | {"sets/b9/notes/a.txt": b"a"}):
        for pattern in ("sets/*/*.recs", "**/*.recs"):
            assert list(recshard.open(f"{root}/{pattern}")) == records
        assert list(recshard.open(f"{root}/sets/b9/*")) == records[8:]


def test_listings_are_few_and_stay_near_the_pattern(store, out):
    names = [f"in/{number}/a.jsonl" for number in range(40)]
    store.objects |= {f"bucket/{name}": data for name, data in rows([*names, "other/a"]).items()}
    for pattern in ("in/*/a.jsonl", "in/**/*.jsonl", "i*/*/a.jsonl"):
        store.requests.clear()
        assert len(chosen(f"s3://bucket/{pattern}", out).split()) == 40
        listings = [request.query for request in store.requests if "list-type" in request.query]
        assert len(listings) <= 5
        if pattern.startswith("in/"):
            assert all(query["prefix"].startswith("in/") for query in listings)
    store.requests.clear()
    assert chosen("s3://bucket/i*/7/*", out) == "in/7/a"
    assert all("delimiter" in one.query for one in store.requests if "list-type" in one.query)


def test_a_role_need_not_list_above_a_folder_with_brackets(store, out):
    store.objects["bucket/run[1]/a.jsonl"] = b'{"name": "a"}'

    def only_below(request):
        is_above = "list-type" in request.query and "run[1]/" not in request.query.get("prefix", "")
        return Response(403) if is_above else store.apply(request)

    store.hook = only_below
    assert chosen("s3://bucket/run[1]/*.jsonl", out) == "a"


def test_braces_on_a_web_server(store, out):
    store.objects |= {f"bucket/{name}": data for name, data in rows(NAMES).items()}
    root = f"{store.endpoint}/bucket"
    for pattern in ("n/{08..10}.jsonl", "{b,a}.jsonl", "{x,y}/{p,q}.jsonl", "run[1]/g[1].jsonl"):
        assert chosen(f"{root}/{pattern}", out) == CHOICES[pattern]
    with pytest.raises(FileNotFoundError, match=r"n/11\.jsonl"):
        chosen(f"{root}/n/{{08..11}}.jsonl", out)


@pytest.mark.parametrize("name", [f"{{0..{10**30}}}", "{0..999}" * 30, "{a,b}" * 40, "{" * 9000])
def test_too_many_names_are_refused(tmp_path, out, name):
    with pytest.raises(ValueError, match="over"):
        chosen(tmp_path / name, out)


@pytest.mark.skipif(sys.platform != "linux", reason="the file system must allow any name")
def test_links_and_names_that_are_not_utf8(tmp_path, out):
    folder = tmp_path / "in" / os.fsdecode(b"caf\xe9")
    folder.mkdir(parents=True)
    for name, data in rows(["a.jsonl", "b.jsonl"]).items():
        (folder / name).write_bytes(data)
    (folder / "loop").symlink_to("..")
    (tmp_path / "in/alias").symlink_to(folder)
    for pattern in (tmp_path / "in/**/*.jsonl", tmp_path / "in/c*/?.jsonl", folder / "{a,b}.jsonl"):
        assert chosen(pattern, out) == "a b"
