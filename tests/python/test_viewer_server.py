"""The viewer's server: whom it answers, what it reads, and how it labels what it sends."""

import json
import signal
import socket
import time

import numpy as np
import pytest
from pictures import opened, photo, raw_png, saved
from support import command, damage, numbered
from viewer_support import SCRIPT, SVG, Trap, hostile, repeat_shard, sound, viewing

import recshard


def texts(page, field):
    return [dict(row["fields"])[field]["text"] for row in page["rows"]]


def validated(viewer):
    assert viewer.request("api/validation", "POST").status == 200
    while (status := viewer.api("validation"))["state"] == "running":
        time.sleep(0.02)
    return status["reports"]


def test_it_answers_only_its_own_address(hundred, out):
    with viewing(out) as viewer, viewing(out) as other:
        port, token = viewer.url.port, viewer.url.path
        assert viewer.url.hostname == "127.0.0.1" and len(token) > 32 and token != other.url.path
        for path in ("/", "/api/summary", other.url.path, token[:-2] + "/", token[:-1] + "0/"):
            refused = viewer.request(path)
            assert refused.status == 403 and token[1:-1].encode() not in refused.body
        for host in ("example.test", f"127.0.0.1.example.test:{port}", "a@localhost", ""):
            assert viewer.request("api/summary", Host=host).status == 403
        assert viewer.request("api/summary", Host="localhost:9").status == 200
        assert viewer.request(token[:-1]).headers["Location"] == token
        assert viewer.request("api/records", "PUT").status == 405
        for response in (viewer.request(""), viewer.request("missing"), viewer.request("/")):
            policy = response.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'") and "unsafe" not in policy
            assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_the_browser_gets_an_address_that_works_once(hundred, out, tmp_path, monkeypatch):
    for name in ("xdg-open", "open"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with viewing(out, options=()) as viewer:
        asked, deadline = tmp_path / "asked", time.monotonic() + 30
        while not (asked.exists() and asked.read_text()) and time.monotonic() < deadline:
            time.sleep(0.02)
        ticket = "/" + asked.read_text().strip().rpartition("/")[2]
        assert ticket not in viewer.address
        assert viewer.request(ticket).headers["Location"] == viewer.url.path
        assert viewer.request(ticket).status == 403


def test_it_ends_on_ctrl_c_and_says_why_it_cannot_start(hundred, out, tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with viewing(out) as viewer:
        signal.signal(signal.SIGINT, previous)
        viewer.api("summary")
        viewer.process.send_signal(signal.SIGINT)
        assert viewer.process.wait(30) == -signal.SIGINT
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failed = command("view", out, "--port", taken.getsockname()[1], "--no-open", status=3)
    assert b"choose another port" in failed.stderr
    assert b"missing" in command("view", tmp_path / "missing", "--no-open", status=3).stderr
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    assert command("view", tmp_path / "rows.csv", "--no-open", status=1).stdout == b""


def test_markup_is_a_download_and_media_has_ranges(out):
    wav = sound(1)
    recshard.convert([{"a": SVG, "b": SCRIPT, "c": [wav]}], out)
    with viewing(out) as viewer:
        for name in ("file?record=0&at=0", "file?record=0&at=1", "thumbnail?record=0&at=0"):
            headers = viewer.request(f"api/{name}").headers
            assert headers["Content-Type"] == "application/octet-stream"
            assert headers["Content-Disposition"].startswith("attachment")
        path = "api/file?record=0&at=2.0"
        assert viewer.request(path).body == wav
        part = viewer.request(path, Range="bytes=10-19")
        assert (part.status, part.body) == (206, wav[10:20])
        assert viewer.request(path, Range="bytes=-5").body == wav[-5:]
        assert viewer.request(path, Range=f"bytes={len(wav)}-").status == 416
        for query in ("record=1&at=0", "record=0&at=9", "record=0&at=x", "record=0&at=2"):
            assert viewer.request(f"api/file?{query}").status == 404


def test_thumbnails_are_small_and_upright_and_bombs_are_refused(out):
    bomb = raw_png(60_000, 60_000, 8, 0, [])
    recshard.convert([{"a": saved(photo(1600, 800), orientation=6), "b": bomb}], out)
    with viewing(out) as viewer:
        assert opened(viewer.request("api/thumbnail?record=0&at=0").body).size == (192, 384)
        refused = viewer.request("api/thumbnail?record=0&at=1")
        assert refused.status == 422 and b"60000 x 60000" in refused.body


def test_a_pickle_is_shown_as_bytes(out, tmp_path):
    recshard.convert([Trap(tmp_path / "loaded")], out, pickle=True)
    with viewing(out) as viewer:
        assert viewer.api("record", index=0)["fields"][0][1]["kind"] == "bytes"
        assert viewer.api("overview")["sampled"] == 1
    assert "<code>80 " in recshard.open(out, unpickle=True)._repr_html_()
    assert not (tmp_path / "loaded").exists()


def test_a_search_takes_typed_values_and_reads_no_file(out, tmp_path):
    (names := tmp_path / "names").write_text("n1\n")
    rows = [{"name": f"n{n}", "half": n / 2} for n in range(9)] + [{"name": f"@{names}"}]
    recshard.convert(rows, out)
    recshard.convert((json.dumps(row).encode() for row in rows), tmp_path / "j", encoding="json")
    command("cat", out, "--to", "tfrecord", "-o", tmp_path / "rows.tfrecord")
    recshard.convert_files(tmp_path / "rows.tfrecord", tmp_path / "examples")
    with viewing(tmp_path / "examples") as viewer:
        assert [
            row["index"] for row in viewer.api("records", field="name", value="n6")["rows"]
        ] == [6]
    for path in (out, tmp_path / "j"):
        with viewing(path) as viewer:
            assert texts(viewer.api("records", field="half", value="3"), "name") == ["n6"]
            found = viewer.api("records", field="name", value=f"@{names}")
            assert [row["index"] for row in found["rows"]] == [9]
            assert viewer.api("records", field="name", value="n")["total"] == 0


def test_a_page_of_a_billion_records_in_a_bucket_reads_one_shard(out, store):
    rng = np.random.default_rng(0)
    recshard.convert((rng.bytes(64) for _ in range(100_000)), out)
    repeat_shard(out, 10_000)
    shard, manifest = (out / "data-00000-of-10000.recs").read_bytes(), (out / "manifest.json")
    store.objects = {f"bucket/big/{file.name}": shard for file in out.iterdir()}
    store.objects["bucket/big/manifest.json"] = manifest.read_bytes()
    with viewing("s3://bucket/big") as viewer:
        assert viewer.api("summary")["records"] == 10**9
        assert [row["index"] for row in viewer.api("records")["rows"]] == list(range(48))
        assert len({request.key for request in store.requests}) == 2
        assert store.bytes_sent < 2 * manifest.stat().st_size + len(shard) // 4
        assert viewer.api("records", start=10**9 - 1)["rows"][0]["index"] == 10**9 - 1
        assert (viewer.api("overview")["sampled"], viewer.api("overview")["runs"]) == (1000, 40)
        assert viewer.request("api/validation", "POST").status == 200
        assert json.loads(viewer.request("api/validation", "DELETE").body) == {"state": "idle"}
    assert {request.method for request in store.requests} <= {"GET", "HEAD"}


def test_reloading_shows_an_append(hundred, out):
    with viewing(out) as viewer:
        assert viewer.api("summary")["records"] == 100
        recshard.convert([b"new"], out, append=True)
        assert viewer.api("summary")["records"] == 101
        assert texts(viewer.api("records", start=100), "bytes") == ["new"]


def test_each_source_of_a_view_gets_its_own_remedy(tmp_path):
    options = {"compression": "none", "shards": 2}
    first = recshard.convert(numbered(40), tmp_path / "a", parity="50%", **options)
    second = recshard.convert(numbered(40), tmp_path / "b", **options)
    recshard.concat([first, second])[::-1].save(tmp_path / "view")
    damage(tmp_path / "a", b"record 000003"), damage(tmp_path / "b", b"record 000030")
    with viewing(tmp_path / "view") as viewer:
        page = viewer.api("records")
        assert [row["index"] for row in page["rows"] if row["is_damaged"]] == [9]
        assert viewer.api("record", index=0)["origins"] == [f"{tmp_path / 'b'}[39]"]
        assert [(report["damaged_shards"], report["command"]) for report in validated(viewer)] == [
            ([0], f"recshard restore {tmp_path}/a"),
            ([3], f"recshard repair {tmp_path}/b -o repaired"),
        ]


@pytest.mark.parametrize("options", [{"solid": True}, {"compression": "none"}])
def test_the_records_of_a_lost_shard_lie_between_the_others(out, options):
    recshard.convert(numbered(30), out, shards=3, **options)
    (out / "data-00001-of-00003.recs").unlink()
    with viewing(out) as viewer:
        for listing in ({}, {"seed": 5}):
            rows = {row["index"]: row for row in viewer.api("records", **listing)["rows"]}
            assert sorted(n for n, row in rows.items() if row["is_damaged"]) == list(range(10, 20))
            sound_ones = [n for n, row in rows.items() if not row["error"]]
            assert [rows[n]["fields"][0][1]["text"] for n in sound_ones] == [
                f"record {n:06}" for n in sound_ones
            ]
            assert len(sound_ones) == 20
        assert viewer.api("overview")["unreadable"] == 10


def test_a_notebook_shows_thumbnails_and_keeps_text_as_text(out, tmp_path):
    rows = ({"jpg": saved(photo()), "mask": np.eye(8), "n": n} for n in range(7))
    html = recshard.convert(rows, out)[::-1]._repr_html_()
    assert html.count("data:image/jpeg;base64,") == html.count("data:image/png;base64,") == 5
    assert "7 records" in html and ">6</td>" in html and ">1</td>" not in html
    html = hostile(tmp_path)._repr_html_()
    assert "&lt;script&gt;" in html and "abc\\u{202e}def" in html and len(html) < 10_000
    assert not any(tag in html for tag in ("<script", "<img", "<svg", "<b onclick"))


def test_a_notebook_shows_damage_among_sound_records(hundred, out):
    damage(out, b"record 000001")
    html = recshard.open(out)._repr_html_()
    assert "record 000000" in html and "checksum mismatch" in html and "record 000004" in html
    assert "0 records" in hundred[:0]._repr_html_()
