"""Walks each screen of the viewer in headless Chromium.

With RECSHARD_SCREENSHOTS set to a folder, each test leaves pictures of what it saw there.
"""

import base64
import contextlib
import os
import re
import shlex
import shutil

import numpy as np
import pytest
from pictures import photo, saved
from support import ROOT, command, damage, lacking, need
from viewer_support import SCRIPT, hostile, sound, viewing

import recshard

playwright = need("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome") or lacking("Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def show(browser):
    """Opens a dataset. A page that throws, breaks its policy or asks another host is a failure."""
    faults = []

    def open_page(path):
        address = stack.enter_context(viewing(path)).address
        page = stack.enter_context(browser.new_context()).new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        is_own = re.compile(f"{re.escape(address)}|data:").match
        page.on("request", lambda request: is_own(request.url) or faults.append(request.url))
        page.goto(address)
        return page

    with contextlib.ExitStack() as stack:
        yield open_page
    assert not faults


def screenshot(page, name):
    if folder := os.environ.get("RECSHARD_SCREENSHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/{name}-{scheme}.png")


def indices(page):
    return page.locator("[data-index] .open")


def enter(page, key, text):
    page.keyboard.press(key)
    page.keyboard.type(text + "\n")


def expect_overview(page, name, *words):
    page.get_by_role("link", name="Overview").click()
    for part in ("Distributions", *words):
        expect(page.locator("main")).to_contain_text(part)
    screenshot(page, f"{name}-overview")


def expect_verdicts(page, name, *verdicts):
    page.get_by_role("link", name="Shards", exact=True).click()
    page.get_by_role("button", name="Validate").click()
    expect(page.locator(".shards .badge")).to_have_text(list(verdicts))
    screenshot(page, f"{name}-shards")


def test_images(show, tmp_path, out):
    for n in range(60):
        (folder := tmp_path / "in" / ["cat", "dog", "owl"][n // 20]).mkdir(0o777, True, True)
        (folder / f"{n}.jpg").write_bytes(saved(photo(800, 400, seed=n % 4)))
    command("convert", tmp_path / "in", "-o", out, "--labels", "--shards", 2)
    page = show(out)
    expect(page.locator(".card")).to_have_count(48)
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 384)
    screenshot(page, "images-grid")

    page.locator(".card img").nth(21).click()
    expect(page.locator("#record img")).to_have_js_property("naturalWidth", 800)
    expect(page.locator("#record .chip")).to_have_text("dog")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == (tmp_path / "in/dog/21.jpg").read_bytes()
    screenshot(page, "images-record")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Table").click()
    expect(page.locator("tbody img")).to_have_count(48)
    page.get_by_label("Field").select_option("label")
    page.get_by_label("Find a value").fill("owl")
    page.keyboard.press("Enter")
    expect(indices(page)).to_have_text([str(n) for n in range(40, 60)])

    expect_overview(page, "images", "image/jpeg", "from all 60 records", "33.3%")
    page.locator(".chip", has_text="dog").click()
    expect(indices(page).first).to_have_text("20")
    expect_verdicts(page, "images", "Sound", "Sound")


# Records a fifth of a second of a canvas, and gives the WebM file in base64.
RECORD_VIDEO = """async () => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm" });
  const parts = [], size = () => parts.reduce((sum, part) => sum + part.size, 0);
  recorder.ondataavailable = (event) => parts.push(event.data);
  recorder.start(50);
  for (let frame = 0; frame < 10 || size() < 500; frame++) {
    canvas.getContext("2d").fillRect(frame % 64, frame % 48, 5, 5);
    await new Promise((done) => setTimeout(done, 20));
  }
  return btoa(String.fromCharCode(...new Uint8Array(await new Blob(parts).arrayBuffer())));
}"""


def test_audio_and_video(show, browser, out):
    with browser.new_context() as studio:
        video = base64.b64decode(studio.new_page().evaluate(RECORD_VIDEO))
    rows = [{"audio": sound(90, 200 + n), "text": f"clip {n}"} for n in range(12)]
    recshard.convert([rows[0] | {"video": video}, *rows[1:]], out, compression="none")
    page = show(out)
    # There are more players than the browser has connections.
    for player in page.locator("audio").nth(0), page.locator("audio").nth(11):
        expect(player).to_have_js_property("duration", 90)
    screenshot(page, "audio-table")
    indices(page).first.click()
    play = """async (player, from) => {
      player.currentTime = from;
      await player.play();
      while (player.currentTime <= from) await new Promise((done) => setTimeout(done, 20));
      return player.currentTime;
    }"""
    assert page.locator("#record audio").evaluate(play, 80) > 80
    assert page.locator("#record video").evaluate(play, 0) > 0
    expect(page.locator("#record video")).to_have_js_property("videoWidth", 64)
    page.keyboard.press("Escape")
    expect(page.locator("#record audio")).to_have_count(0)
    expect_overview(page, "audio", "audio/x-wav")
    expect_verdicts(page, "audio", "Sound")


def test_a_table_by_keyboard_alone(show, out):
    command("convert", ROOT / "testdata/samples/flats.csv", "-o", out)
    flats, page = recshard.open(out), show(out)
    cells = page.locator("tbody tr").first.locator("td")
    expect(cells).to_have_text([str(value) for value in flats[0].values()])
    screenshot(page, "table")
    page.keyboard.press("ArrowRight")
    expect(indices(page).first).to_have_text("48")
    enter(page, "g", "352")
    expect(cells).to_have_text([str(value) for value in flats[352].values()])
    expect(page.get_by_label("Next page")).to_have_attribute("aria-disabled", "true")

    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#record h2")).to_contain_text("Record 352")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#record dd").first).to_have_text(str(flats[351]["age"]))
    page.reload()
    expect(page.locator("#record dd").first).to_have_text(str(flats[351]["age"]))
    page.keyboard.press("Escape")
    expect(indices(page).last).to_be_focused()

    enter(page, "/", "9")
    expect(indices(page)).to_have_text([str(n) for n in flats.find("age", 9)])
    page.keyboard.press("r")
    expect(page.locator(".listing")).to_contain_text("A random sample")
    seed = int(page.url.rpartition("seed=")[2])
    drawn = [str(n) for n in flats.epoch(seed).indices(48)]
    expect(indices(page)).to_have_text(drawn)
    page.keyboard.press("v")
    expect(page.locator(".card .open")).to_have_text(drawn)
    page.go_back()
    expect(page.locator("tbody .open")).to_have_text(drawn)
    enter(page, "/", "many")
    expect(page.locator(".notice")).to_contain_text('"many" is no value of "age"')

    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("2")
    expect(page.locator(".chart")).to_have_count(6)
    expect_overview(page, "table", "from all 400 records")
    expect_verdicts(page, "table", "Sound")


def test_tokens_in_a_saved_view(show, tmp_path, out):
    rows = ({"tokens": np.arange(n, n + 10 + n % 7, dtype="u2")} for n in range(9000))
    packed = recshard.convert(rows, out, solid=True).pack("tokens", 64)
    packed.save(tmp_path / "packed")
    page = show(tmp_path / "packed")
    expect(page.locator("thead")).to_contain_text("u2[64]")
    screenshot(page, "tokens")
    indices(page).nth(3).click()
    expect(page.locator("#record dd")).to_have_text(str(packed[3]["tokens"].tolist()))
    expect(page.locator(".origins")).to_contain_text(f"out[{packed.origin(3)[0].index}]")
    page.keyboard.press("Escape")
    expect_overview(page, "tokens", "tokens into 64", "from a sample of 1,000 records")
    expect_verdicts(page, "tokens", "Sound")


def test_arrays_json_and_bytes(show, out):
    json = '{"big":18446744073709551617,"s":"a, \\"b\\": {","e":[ ]}'
    record = {"blob": bytes(range(40)), "digit": np.eye(8, dtype="f4"), "json": json}
    recshard.convert([record | {"id": 2**64 - 1, "day": np.datetime64("2020-02-29")}], out)
    page = show(out)
    indices(page).click()
    expect(page.locator("#record img.sharp")).to_have_js_property("naturalWidth", 8)
    for part in ("0010  10 11 12 13", "18446744073709551615", "2020-02-29"):
        expect(page.locator("#record")).to_contain_text(part)
    indented = '{\n  "big": 18446744073709551617,\n  "s": "a, \\"b\\": {",\n  "e": [ ]\n}'
    assert page.locator("#record pre").last.text_content() == indented
    screenshot(page, "arrays-record")


def test_hostile_text(show, tmp_path):
    hostile(tmp_path)
    page = show(tmp_path / "<b onclick=x>it's")

    def expect_only_text():
        expect(page.locator("body")).to_contain_text(SCRIPT)
        expect(page.locator("body :is(script, svg, b, iframe, [onerror])")).to_have_count(0)
        assert page.evaluate("window.hacked") is None
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    for layout in ("Grid", "Table"):
        page.get_by_role("link", name=layout).click()
        expect(page.locator("main mark")).to_have_text(["\\u202e", "\\u0000"])
        expect(page.locator(".undecodable")).to_contain_text("image/gif")
        expect_only_text()
    screenshot(page, "hostile-table")
    indices(page).first.click()
    for part in ("<svg xmlns", "<!doctype html>", "The start of 1.9 MiB"):
        expect(page.locator("#record")).to_contain_text(part)
        expect_only_text()
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    enter(page, "/", SCRIPT)
    expect(indices(page)).to_have_text(["0"])
    expect_only_text()
    expect_overview(page, "hostile")
    expect_only_text()
    expect_verdicts(page, "hostile", "Sound")


def damaged(path, **options):
    """Record 3 has a flipped bit, and the shard with the records from 90 to 120 is gone."""
    rows = ({"text": f"record {n:06}"} for n in range(300))
    recshard.convert(rows, path, shards=10, compression="none", chunk_size=200, **options)
    damage(path, b"record 000003")
    (path / "data-00003-of-00010.recs").unlink()
    return [n in (0, 3) for n in range(10)]


def test_damage_without_parity(show, out, tmp_path, monkeypatch):
    are_hit, page = damaged(out), show(out)
    expect(page.locator("tbody tr").nth(4)).to_contain_text("record 000004")
    expect(page.locator(".damaged .open")).to_have_text(["3"])
    screenshot(page, "damaged-table")
    page.locator(".damaged .open").click()
    expect(page.locator("#record")).to_contain_text("checksum mismatch")
    page.keyboard.press("Escape")
    expect_overview(page, "damaged", "without 31 that cannot be read")
    before = {file: file.read_bytes() for file in out.iterdir()}
    expect_verdicts(page, "damaged", *("Damaged" if is_hit else "Sound" for is_hit in are_hit))
    expect(page.locator(".hit")).to_have_attribute("title", re.compile("records 0 – "))
    assert before == {file: file.read_bytes() for file in out.iterdir()}

    monkeypatch.chdir(tmp_path)
    command(*shlex.split(page.locator(".command code").text_content())[1:], status=4)
    assert len(recshard.open("repaired")) == 269
    page.get_by_role("link", name="Show the records").last.click()
    expect(page.locator(".damaged .open")).to_have_text([str(n) for n in range(90, 120)])


def test_damage_that_parity_covers(show, tmp_path):
    path = tmp_path / "it's $HOME"
    are_hit, page = damaged(path, parity="50%"), show(path)
    expect(page.locator("tbody tr").nth(3)).to_contain_text("record 000003")
    expect(page.locator(".notice")).to_contain_text("Parity stands in for 1 damaged file")
    expect_verdicts(page, "parity", *("Restorable" if is_hit else "Sound" for is_hit in are_hit))
    page.reload()
    command(*shlex.split(page.locator(".command code").text_content())[1:])
    expect_verdicts(page, "restored", *["Sound"] * 10)


def test_a_dataset_that_does_not_open(show, hundred, out):
    (out / "manifest.json").write_text("{")
    page = show(out)
    expect(page.locator(".notice")).to_contain_text("The dataset does not open")
    page.get_by_role("button", name="Validate").click()
    expect(page.locator(".command")).to_contain_text("recshard repair")


def test_the_theme_follows_the_system_until_it_is_chosen(show, hundred, out):
    page, light, dark = show(out), "rgb(248, 249, 251)", "rgb(13, 16, 23)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
