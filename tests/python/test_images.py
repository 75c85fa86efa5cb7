"""Decoding images into batches: agreement with Pillow, bad files, and random crops."""

import math
import pickle
import struct
import warnings

import numpy as np
import pytest
from pictures import (
    Image,
    decoded,
    distance,
    interlaced_png,
    photo,
    png_chunk,
    raw_png,
    saved,
    stored,
    upright,
    wide_png,
    with_alpha,
)

import recshard
from recshard import ImageField

PHOTO = photo(203, 149)
JPEG = saved(PHOTO, quality=90)
TOLERANCE = 1.5


def cmyk():
    inks = PHOTO.convert("CMYK").split()[:3]
    return Image.merge(
        "CMYK", [*inks, photo(203, 149, seed=3).convert("L").point(lambda k: k // 2)]
    )


def ycck():
    """Adobe's marker says how the four channels are to be read."""
    file = bytearray(saved(cmyk()))
    file[file.index(b"Adobe") + 11] = 2
    return bytes(file)


def before_scan(extra):
    start = JPEG.index(b"\xff\xda")
    return JPEG[:start] + extra + JPEG[start:]


def png_with_late_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(PHOTO, "PNG")
    return file[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + file[-12:]


def animation(format):
    return saved(PHOTO, format, save_all=True, append_images=[photo(203, 149, seed=1)])


KINDS = {
    "jpeg 4:2:0": lambda: JPEG,
    "jpeg 4:2:2": lambda: saved(PHOTO, subsampling=1),
    "jpeg 4:4:4": lambda: saved(PHOTO, subsampling=0, quality=100),
    "jpeg progressive": lambda: saved(PHOTO, progressive=True),
    "jpeg grey": lambda: saved(PHOTO.convert("L")),
    "jpeg grey progressive": lambda: saved(PHOTO.convert("L"), progressive=True),
    "jpeg cmyk": lambda: saved(cmyk()),
    "jpeg cmyk progressive": lambda: saved(cmyk(), progressive=True),
    "jpeg ycck": ycck,
    "jpeg rgb": lambda: saved(PHOTO, keep_rgb=True),
    "jpeg restarts": lambda: saved(PHOTO, restart_marker_blocks=3),
    "jpeg of two pictures": lambda: animation("MPO"),
    "jpeg stray bytes": lambda: before_scan(bytes(9)),
    "jpeg padded scan": lambda: JPEG[:-2] + bytes(40) + JPEG[-2:],
    "jpeg trailer": lambda: JPEG + b"\xff\xd8 a phone's video" * 9,
    "jpeg broken exif": lambda: saved(PHOTO, exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
    "jpeg of one pixel": lambda: saved(PHOTO.resize((1, 1))),
    "png": lambda: saved(PHOTO, "PNG"),
    "png alpha": lambda: saved(with_alpha(PHOTO), "PNG"),
    "png grey": lambda: saved(PHOTO.convert("L"), "PNG"),
    "png grey alpha": lambda: saved(with_alpha(PHOTO.convert("L")), "PNG"),
    "png palette": lambda: saved(PHOTO.quantize(200), "PNG"),
    "png small palette": lambda: saved(PHOTO.quantize(4), "PNG", transparency=1),
    "png one bit": lambda: saved(PHOTO.convert("1"), "PNG"),
    "png 16 bits": lambda: wide_png(PHOTO),
    "png interlaced": lambda: interlaced_png(PHOTO),
    "png animated": lambda: animation("PNG"),
    "png late exif": png_with_late_exif,
    "png thin": lambda: saved(PHOTO.resize((700, 3)), "PNG"),
    "webp": lambda: saved(PHOTO, "WEBP"),
    "webp lossless": lambda: saved(PHOTO, "WEBP", lossless=True),
    "webp alpha": lambda: saved(with_alpha(PHOTO), "WEBP"),
    "webp animated": lambda: animation("WEBP"),
}
KINDS |= {
    f"{format.lower()} orientation {n}": lambda format=format, n=n: saved(PHOTO, format, n)
    for format, numbers in [("JPEG", range(10)), ("PNG", [5, 8]), ("WEBP", [3, 6])]
    for n in numbers
}


def centre(image, side, height, width, resample=Image.Resampling.BILINEAR):
    """torchvision's `Resize(side)` and `CenterCrop((height, width))`."""
    resized = image.resize([side * own // min(image.size) for own in image.size], resample)
    left, top = round((resized.width - width) / 2), round((resized.height - height) / 2)
    return resized.crop((left, top, left + width, top + height))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_agrees_with_pillow(kind, out):
    file = KINDS[kind]()
    dataset, image = stored([file], out, sync=False), upright(file)
    for height, width in [(48, 80), (image.height, image.width), (170, 230)]:
        stretched = image.resize((width, height), Image.Resampling.BILINEAR)
        assert distance(decoded(dataset, (height, width))[0], stretched) < TOLERANCE
    cropped = decoded(dataset, (56, 41), crop="center", resize=64)[0]
    assert distance(cropped, centre(image, 64, 56, 41)) < TOLERANCE
    grey = upright(file, "L").resize((64, 64), Image.Resampling.BILINEAR)
    assert distance(decoded(dataset, 64, mode="L")[0], grey) < TOLERANCE
    assert recshard.validate(out, decode="file")["undecodable"] == []


def test_grey_of_16_bits_is_scaled_where_pillow_would_clip_it(out):
    grey = PHOTO.convert("L")
    file = saved(Image.fromarray(np.asarray(grey, "u2") * 257), "PNG")
    assert distance(decoded(stored([file], out), (149, 203))[0], grey.convert("RGB")) == 0


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_interpolations_agree_with_pillow(name, out):
    dataset, resample = stored([JPEG], out), Image.Resampling[name.upper()]
    stretched = upright(JPEG).resize((51, 77), resample)
    assert distance(decoded(dataset, (77, 51), interpolation=name)[0], stretched) < TOLERANCE
    cropped = decoded(dataset, 61, crop="center", interpolation=name)[0]
    assert distance(cropped, centre(upright(JPEG), 61, 61, 61, resample)) < TOLERANCE


def test_photographs_that_are_scaled_as_they_are_decoded_agree_with_pillow(out):
    large = photo(1003, 757)
    kinds = [{}, {"progressive": True}, {"subsampling": 0}, {"orientation": 7}]
    files = [saved(large, **kind) for kind in kinds]
    files += [saved(large.convert(mode)) for mode in ("L", "CMYK")]
    dataset = stored(files, out)
    for side in (40, 47, 70, 94):
        stretched, cropped = (
            decoded(dataset, side),
            decoded(dataset, side - 8, crop="center", resize=side),
        )
        for n, image in enumerate(map(upright, files)):
            whole = image.resize((side, side), Image.Resampling.BILINEAR)
            assert distance(stretched[n], whole) < TOLERANCE
            assert distance(cropped[n], centre(image, side, side - 8, side - 8)) < TOLERANCE


def test_pixels_may_be_arrays_or_wrapped_files(out):
    pixels, file = np.asarray(PHOTO), saved(PHOTO, "PNG")
    values = [pixels, np.frombuffer(file, "u1"), {"bytes": file, "path": None}, [file]]
    assert (decoded(stored(values, out), (149, 203)) == pixels).all()


def test_mean_and_std_give_floats_and_dtype_casts(out):
    dataset, mean, std = stored([JPEG], out), [0.5, 0.4, 0.3], [0.2, 0.3, 0.25]
    pixels, floats = decoded(dataset, 32), decoded(dataset, 32, mean=mean, std=std)
    assert (pixels.dtype, floats.dtype) == (np.uint8, np.float32)
    np.testing.assert_allclose(floats, (pixels / 255 - mean) / std, atol=1e-5)
    plain, scaled = ImageField("file", 32), ImageField("file", 32, std=1)
    features, target = next(dataset.batches(1, {"x": scaled, "n": "label"}, plain, dtype="f2"))
    assert (features["x"].dtype, target.dtype) == (np.float16, np.uint8)
    np.testing.assert_allclose(features["x"], pixels / 255, atol=1e-3)
    with pytest.raises(recshard.ArgumentError, match="cannot hold the images"):
        dataset.batches(1, scaled, dtype="i4")


def ruler(width, height):
    """An image whose red is the column, and whose green is the row."""
    x, y = np.meshgrid(range(width), range(height))
    return np.stack([x, y, x * 0], -1).astype("u1")


def crop_boxes(dataset, **options):
    """The left, top, width and height of each ruler's random crop, and whether it is flipped."""
    boxes = []
    for pixels in decoded(dataset, 256, crop="random", interpolation="nearest", **options):
        x, y = pixels[0, :, 0].astype(int), pixels[:, 0, 1].astype(int)
        boxes.append((x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1, x[0] > x[-1]))
    return np.array(boxes)


def torchvision_box(rng, width, height):
    for _ in range(10):
        area, shape = width * height * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
        w, h = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if w <= width and h <= height:
            return rng.integers(width - w + 1), rng.integers(height - h + 1), w, h
    return 0, 0, width, height


def test_random_crops_follow_torchvision(out):
    dataset = stored([ruler(240, 180)], out).select([0] * 800)
    boxes, rng = crop_boxes(dataset, flip=True), np.random.default_rng(0)
    expected = np.array([torchvision_box(rng, 240, 180) for _ in range(20_000)])
    for ours, theirs in zip(boxes.T, expected.T, strict=False):
        shares = [np.searchsorted(np.sort(one), range(241)) / len(one) for one in (ours, theirs)]
        assert np.abs(shares[0] - shares[1]).max() < 0.07
    assert 0.44 < boxes[:, 4].mean() < 0.56
    # No crop of this shape fits, so the centre is taken.
    assert crop_boxes(dataset[:1], scale=(1, 1), ratio=(1, 1)).tolist() == [[30, 0, 180, 180, 0]]


@pytest.mark.parametrize("orientation", [1, 4, 6, 7])
def test_a_random_crop_is_cut_before_it_is_resized_and_alike_in_two_fields(orientation, out):
    file = saved(PHOTO, orientation=orientation)
    image = upright(file)
    dataset = recshard.convert([{"photo": file, "file": ruler(*image.size)}] * 12, out)
    field = ImageField("photo", (40, 50), crop="random", flip=True)
    pixels, again = next(dataset.batches(12, [field, field]))
    for own, (left, top, width, height, flips) in zip(
        pixels, crop_boxes(dataset, flip=True), strict=True
    ):
        part = image.crop((left, top, left + width, top + height))
        expected = part.resize((50, 40), Image.Resampling.BILINEAR)
        assert distance(own[:, ::-1] if flips else own, expected) < TOLERANCE
    assert all((one != other).any() for one, other in zip(pixels, again, strict=True))


@pytest.mark.parametrize("order", [{}, {"lanes": 6}, {"window": 2}])
def test_crops_repeat_after_a_resume_on_any_ranks_and_threads(order, out):
    files = [saved(photo(40, 30, n)) for n in range(6)] * 8
    field = ImageField("file", 16, crop="random", flip=True)

    def crops(threads=1, size=4, **options):
        mixed = recshard.mix([(all := recshard.open(out, threads=threads))[:30], all[30:]])
        batches = mixed.epoch(**(options if "resume" in options else order | options)).batches(
            size, field
        )
        return {
            p: one.tobytes()
            for pixels in batches
            for p, one in zip(batches.positions, pixels, strict=True)
        }

    dataset = stored(files, out, chunk_size=4000)
    whole = crops(seed=5)
    assert len(set(whole.values())) == 48 and crops(seed=5, threads=7, size=48) == whole
    assert not set(crops(seed=5, epoch=1).values()) & set(whole.values())
    state = recshard.mix([dataset[:30], dataset[30:]]).epoch(5, **order).state_dict(12)
    rest = [crops(3, 5, resume=state, rank=rank, world_size=3) for rank in range(3)]
    assert rest[0] | rest[1] | rest[2] == {p: one for p, one in whole.items() if p >= 12}


def with_size(file, width, height):
    start = file.index(b"\xff\xc0") + 5
    return file[:start] + struct.pack(">HH", height, width) + file[start + 4 :]


BAD = {
    "is cut short": [JPEG[:-2], JPEG[:-300], JPEG[:700], KINDS["jpeg progressive"]()[:-100]]
    + [KINDS[kind]()[:-end] for kind in ("png", "webp", "webp alpha") for end in (1, 500)],
    "is invalid|is cut short": [JPEG[:900] + JPEG[-2:], JPEG[:100], b"\xff\xd8\xff" + bytes(99)],
    "PNG file is invalid": [
        raw_png(9, 9, 8, 0, [bytes(9)] * 3),
        KINDS["png"]().replace(b"IDAT", b"IDAt"),
    ],
    "60000 x 50000 pixels, but max_pixels is 89478485": [
        with_size(JPEG, 60000, 50000),
        raw_png(60000, 50000, 8, 2, []),
    ],
    "a side must": [raw_png(70000, 1, 8, 0, [bytes(70000)])],
    "is image/gif": [saved(PHOTO, "GIF")],
    'starts with "<html>': [b"<html>Not found</html>"],
    "is empty": [b""],
    "holds null": [None],
    "holds text": ["cat.jpg"],
    "must be uint8": [np.zeros((4, 4, 3), "f4"), np.zeros((3, 8, 8), "u1")],
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_image_is_an_error_that_names_its_record_whatever_the_crop(message, out):
    dataset = stored([JPEG, *BAD[message]], out)
    for index in range(1, len(dataset)):
        for seed in range(4):
            batches = (
                dataset.select([0, index])
                .epoch(seed)
                .batches(2, ImageField("file", 8, crop="random"))
            )
            for _ in range(2):
                with pytest.raises(recshard.RecordError, match=message) as raised:
                    next(batches)
                assert raised.value.records == range(index, index + 1)
                assert raised.value.file.endswith(".recs") and '"file"' in str(raised.value)
    report = recshard.validate(out, decode="file")
    assert not report["ok"] and report["undecodable"] == list(range(1, len(dataset)))


def test_max_pixels_is_a_limit_on_the_stored_image(out):
    dataset = stored([JPEG], out)
    assert decoded(dataset, 300, max_pixels=203 * 149).shape == (1, 300, 300, 3)
    with pytest.raises(recshard.RecordError, match="203 x 149"):
        decoded(dataset, 8, max_pixels=203 * 149 - 1)


def shades(path, bad, count=12):
    """Each image is all of one grey, which is its label."""
    files = (b"bad" if n in bad else saved(Image.new("L", (9, 9), n), "PNG") for n in range(count))
    return stored(files, path)


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
@pytest.mark.parametrize("size", [1, 3, 12])
def test_skipped_images_get_fillers_or_are_left_out(size, out):
    bad, field = {3, 4, 5, 7, 11}, ImageField("file", 4)
    dataset = shades(out, bad)
    for tail in ("keep", "pad"):
        epoch = dataset.epoch(shuffle=False, tail=tail, exclude=[0])
        batches, seen = epoch.batches(size, field, "label", on_error="skip", mark_fillers=True), []
        for pixels, labels, is_filler in batches:
            assert (pixels.T == labels).all() and labels.tolist() == batches.indices
            assert not (bad | {0}) & set(batches.indices)
            assert len(labels) == size if tail == "pad" else not is_filler.any()
            seen += labels[~is_filler].tolist()
        assert seen == [1, 2, 6, 8, 9, 10]
        assert [index for index, _ in batches.skipped] == sorted(bad)
        assert epoch.state_dict()["start"] == 12


def test_skipped_images_are_warned_of_and_count_against_max_lost(out):
    shades(out, {1, 5, 9})
    batches = recshard.open(out, max_lost=2).batches(4, ImageField("file", 4), on_error="skip")
    for index in (1, 5):
        with pytest.warns(recshard.DamageWarning, match=f"record {index}"):
            next(batches)
    for _ in range(2):
        with pytest.raises(recshard.RecordError, match="3 records are lost.*record 9"):
            next(batches)


def test_a_dataset_of_only_bad_images_has_no_filler(out):
    epoch = shades(out, range(12)).epoch(tail="pad")
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(recshard.RecordError, match="no filler"),
    ):
        next(epoch.batches(4, ImageField("file", 4), on_error="skip"))


def test_images_come_from_a_bucket_in_planned_batches(store):
    rows = [{"file": np.full((5, 5), n, "u1"), "shape": n % 3} for n in range(30)]
    dataset = recshard.convert(rows, "s3://bucket/shades", chunk_size=200)
    batches = dataset.epoch(bucket="shape", batch_size=4, lanes=2).batches(
        None, ImageField("file", 3)
    )
    seen = [set(pixels.ravel().tolist()) for pixels in batches]
    assert sorted(n for one in seen for n in one) == list(range(30))
    assert all(len({n % 3 for n in one}) == 1 for one in seen)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("size", {"size": 0}),
        ("size", {"size": 22.4}),
        ("size", {"size": (1, 2, 3)}),
        ("size", {"size": 1 << 20}),
        ("crop", {"crop": "middle"}),
        ("resize", {"resize": 256}),
        ("resize", {"crop": "center", "resize": 100}),
        ("scale", {"scale": (0.5, 1)}),
        ("scale", {"crop": "random", "scale": (1, 0.5)}),
        ("ratio", {"crop": "random", "ratio": (0, 1)}),
        ("flip", {"flip": 0.5}),
        ("mode", {"mode": "BGR"}),
        ("interpolation", {"interpolation": "area"}),
        ("max_pixels", {"max_pixels": -1}),
        ("mean", {"mean": [123.7, 116.3, 103.5]}),
        ("mean", {"mean": [0.5] * 3, "mode": "L"}),
        ("std", {"std": 0}),
    ],
)
def test_a_wrong_argument_is_named(name, options):
    with pytest.raises(recshard.ArgumentError, match=name):
        ImageField("file", **({"size": 224} | options))


def test_a_field_pickles_and_must_exist(out):
    field = ImageField("jpg", 8, crop="random", mean=np.array([0.1, 0.2, 0.3]))
    assert pickle.loads(pickle.dumps(field)) == field
    with pytest.raises(recshard.ArgumentError, match='no field "jpg"'):
        stored([JPEG], out).batches(1, field)
