"""Images on their way in and out: shrinking, validating, Pillow's objects, `inspect` and `cat`."""

import io
import json
import tarfile
import wave

import numpy as np
import pytest
from pictures import Image, distance, opened, photo, saved, stored, upright, wide_png, with_alpha
from support import command, damage

import recshard

PHOTO = photo(200, 150)
JPEG = saved(PHOTO, quality=95)
MASK = Image.fromarray(np.asarray(PHOTO)[..., 0] // 64 * 7)


def folder(path, files):
    for name, file in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(file)
    return path


def shrunk(file, tmp_path, side=60):
    source = folder(tmp_path / "in", {"image.png": file})
    return recshard.convert_files(source, tmp_path / "out", shrink=side)[0]["data"]


@pytest.mark.parametrize(
    ("file", "format", "mode"),
    [
        (JPEG, "JPEG", "RGB"),
        (saved(PHOTO, orientation=6, progressive=True), "JPEG", "RGB"),
        (saved(PHOTO.convert("L")), "JPEG", "L"),
        (saved(PHOTO.convert("CMYK")), "JPEG", "RGB"),
        (saved(PHOTO, "PNG", 5), "PNG", "RGB"),
        (saved(with_alpha(PHOTO), "PNG"), "PNG", "RGBA"),
        (saved(with_alpha(PHOTO.convert("L")), "PNG"), "PNG", "LA"),
        (wide_png(PHOTO), "PNG", "RGB"),
        (saved(PHOTO, "WEBP"), "JPEG", "RGB"),
        (saved(PHOTO, "WEBP", lossless=True), "WEBP", "RGB"),
        (saved(with_alpha(PHOTO), "WEBP"), "WEBP", "RGBA"),
    ],
    ids=range(11),
)
def test_a_shrunk_image_is_upright_and_keeps_its_kind(file, format, mode, tmp_path):
    image, expected = opened(shrunk(file, tmp_path)), upright(file)
    assert (image.format, image.mode, dict(image.getexif())) == (format, mode, {})
    assert image.size == ((80, 60) if expected.width == 200 else (60, 80))
    expected = expected.resize(image.size, Image.Resampling.BICUBIC)
    # The thin, coloured lines of this picture are what JPEG keeps worst.
    assert distance(np.asarray(image.convert("RGB")), expected) < (10 if format == "JPEG" else 1.5)


@pytest.mark.parametrize(
    "mask",
    [MASK, PHOTO.quantize(200), PHOTO.quantize(3), Image.fromarray(np.asarray(MASK, "u2") * 999)],
)
def test_a_shrunk_mask_keeps_its_values(mask, tmp_path):
    image = opened(shrunk(saved(mask, "PNG"), tmp_path, side=50))
    assert (image.mode, image.getpalette()) == (mask.mode, opened(saved(mask, "PNG")).getpalette())
    assert (
        np.asarray(image) == np.asarray(mask.resize((66, 50), Image.Resampling.NEAREST))
    ).mean() > 0.97
    assert set(np.unique(image)) <= set(np.unique(mask))


def test_shrinking_leaves_the_rest_alone_and_says_what_it_did(tmp_path, out):
    animation = saved(PHOTO, "WEBP", save_all=True, append_images=[PHOTO.rotate(9)])
    kept = {"a/cut.jpg": JPEG[:999], "a/small.jpg": saved(photo(300, 60)), "b/film.webp": animation}
    kept["b/other.gif"] = saved(PHOTO, "GIF")
    source = folder(tmp_path / "in", kept | {f"b/{n}.jpg": JPEG for n in range(20)})
    said = command("convert", source, "--labels", "--shrink", 60, "-o", out).stderr.decode()
    assert "shrank 20 of 23 images, which saved" in said and "1 could not be decoded" in said
    assert "a/cut.jpg" in said and "cut short" in said
    dataset = recshard.open(out)
    assert all(row["data"] == kept[row["path"]] for row in dataset if row["path"] in kept)
    plain = recshard.convert_files(source, tmp_path / "plain", labels=True)
    assert [row | {"data": 0} for row in dataset] == [row | {"data": 0} for row in plain]
    with pytest.warns(UserWarning, match="cut short"):
        alone = recshard.convert_files(tmp_path / "plain", tmp_path / "one", shrink=60, threads=1)
    assert list(alone) == list(dataset)


def test_shrinking_reaches_nested_and_opaque_images_and_needs_some(tmp_path, out):
    rows = [{"frames": [JPEG, b"x"], "meta": {"thumb": JPEG, "n": n}} for n in range(30)]
    recshard.convert(rows, out)
    parts = recshard.convert_files(out, tmp_path / "split", shrink=30, split="a=0.5,b=0.5")
    rows = [row for part in parts.values() for row in part]
    assert sorted(row["meta"]["n"] for row in rows) == list(range(30))
    assert opened(rows[0]["frames"][0]).size == opened(rows[0]["meta"]["thumb"]).size == (40, 30)
    recshard.convert([JPEG], tmp_path / "opaque")
    assert (
        opened(recshard.convert_files(tmp_path / "opaque", tmp_path / "small", shrink=30)[0]).height
        == 30
    )
    stored([b"no image"], tmp_path / "none")
    refusal = command("convert", tmp_path / "none", "--shrink", 9, "-o", tmp_path / "no", status=2)
    assert b"--shrink does not apply" in refusal.stderr and not (tmp_path / "no").exists()


def test_shrinking_resumes_to_the_same_bytes(tmp_path, out):
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        for n in range(40):
            file = folder(tmp_path / "in", {f"{n}.jpg": saved(photo(60, 40, n))}) / f"{n}.jpg"
            archive.add(file, file.name)
    options = {"shrink": 20, "shard_size": 4096, "chunk_size": 1024}
    whole = recshard.convert_files(tmp_path / "in.tar", tmp_path / "whole", **options)
    for _ in range(2):
        resumable = recshard.convert_files(tmp_path / "in.tar", out, resume=True, **options)
        assert list(resumable) == list(whole)
    with pytest.raises(recshard.Error, match="shrink|exists|already"):
        recshard.convert_files(tmp_path / "in.tar", out, resume=True, **options | {"shrink": 21})


def test_validate_lists_the_images_that_cannot_be_decoded(out):
    marked = JPEG + b"a mark"
    stored([JPEG] * 9 + [JPEG[:-9], marked, b"text"], out, compression="none", chunk_size=1)
    assert command("validate", out).stdout == b"ok: 12 records\n"
    found = command("validate", out, "--decode", "file", status=1)
    first, second = found.stdout.decode().splitlines()
    assert "record 9" in first and "cut short" in first and "record 11" in second
    assert b"2 images cannot be decoded" in found.stderr
    assert b'no field "jpg"' in command("validate", out, "--decode", "jpg", status=2).stderr
    damage(out, b"a mark")
    report = json.loads(command("validate", out, "--decode", "file", "--json", status=1).stdout)
    assert (report["undecodable"], report["lost_records"]) == ([9, 11], 1)


def test_a_pillow_image_is_its_own_file_until_it_changes(tmp_path, out):
    path = folder(tmp_path, {"photo.jpg": (file := saved(PHOTO, orientation=6))}) / "photo.jpg"
    loaded, drawn_on, small, closed = (Image.open(path) for _ in range(4))
    loaded.load(), drawn_on.putpixel((3, 3), (1, 2, 3)), small.thumbnail((50, 50))
    with closed:
        closed.load()
    unchanged = [Image.open(path), opened(file), loaded, closed]
    changed = [drawn_on, small, loaded.convert("L")]
    files = [row["file"] for row in stored(unchanged + changed, out)]
    assert files[:4] == [file] * 4
    for image, kept in zip(changed, map(opened, files[4:]), strict=True):
        assert (kept.format, kept.tobytes(), kept.getexif()[0x0112]) == ("PNG", image.tobytes(), 6)
    path.write_bytes(JPEG[:500])
    assert opened(stored([loaded], tmp_path / "later")[0]["file"]).tobytes() == loaded.tobytes()


def test_a_later_frame_is_not_taken_for_its_file(out):
    image = opened(saved(PHOTO, "GIF", save_all=True, append_images=[PHOTO.rotate(9)]))
    image.seek(1)
    assert opened(stored([image], out)[0]["file"]).tobytes() == image.tobytes()


@pytest.mark.parametrize("mode", "1 L LA P PA RGB RGBA CMYK LAB F I I;16 I;16B I;16L".split())
def test_a_pillow_image_of_any_mode_is_stored_without_loss(mode, out):
    image = Image.frombytes(mode, (9, 7), np.random.default_rng(0).bytes(256))
    if mode.startswith("P"):
        image.putpalette(np.random.default_rng(1).bytes(768))
    kept = opened(stored([[image]], out)[0]["file"][0])
    assert kept.mode.rstrip("BL") == mode.rstrip("BL") and kept.getpalette() == image.getpalette()
    np.testing.assert_array_equal(kept, image)


def test_a_mode_that_no_file_holds_is_refused(out):
    with pytest.raises(recshard.RecordTypeError, match='field "file".*HSV'):
        stored([PHOTO.convert("HSV")], out)


def test_inspect_and_cat_know_media_by_their_content(out):
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(200))
    png = saved(PHOTO, "PNG")
    others = {"voice": sound.getvalue(), "ids": np.array([65536, 0], "i4").tobytes()}
    recshard.convert(({"image": file, "jpg": file} | others for file in (JPEG, png)), out)
    media = json.loads(command("inspect", out, "--json").stdout)["media"]
    assert media["image"] == ["image/jpeg", "image/png"] and media.keys() == {
        "image",
        "jpg",
        "voice",
    }
    assert b"image  image/jpeg, image/png" in command("inspect", out).stdout
    archive = tarfile.open(fileobj=io.BytesIO(command("cat", out, "--to", "tar").stdout))
    extensions = [name.partition(".")[2] for name in archive.getnames()]
    assert extensions == "ids image.jpg jpg voice.wav ids image.png jpg voice.wav".split()
