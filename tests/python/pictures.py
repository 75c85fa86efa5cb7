"""Image files of every kind, and what Pillow makes of them."""

import io
import struct
import zlib

import numpy as np
from support import need

import recshard

Image, ImageDraw, ImageOps = (need(f"PIL.{name}") for name in ("Image", "ImageDraw", "ImageOps"))


def photo(width=200, height=150, seed=0):
    """Smooth colours, sharp edges and noise, with no symmetry."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 7, 3), "u1"))
    image = coarse.resize((width, height), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(30):
        line = (rng.random(4) * [width, height, width, height]).tolist()
        draw.line(line, tuple(rng.integers(0, 256, 3).tolist()), int(rng.integers(1, 6)))
    noisy = np.asarray(image) + rng.integers(-12, 13, (height, width, 3), "i2")
    return Image.fromarray(noisy.clip(0, 255).astype("u1"))


def saved(image, format="JPEG", orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image.save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def opened(file):
    return Image.open(io.BytesIO(file))


def upright(file, mode="RGB"):
    return ImageOps.exif_transpose(opened(file)).convert("RGB").convert(mode)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(width, height, bits, colour_type, rows, is_interlaced=False):
    """For the kinds of PNG that Pillow reads but does not write."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, is_interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = (b"IHDR", header), (b"IDAT", data), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def wide_png(image):
    """The RGB `image` with 16 bits for each channel."""
    rows = [row.tobytes() for row in (np.asarray(image, "u2") * 256 + 77).astype(">u2")]
    return raw_png(*image.size, 16, 2, rows)


def interlaced_png(image):
    starts = zip([0, 0, 4, 0, 2, 0, 1], [0, 4, 0, 2, 0, 1, 0], strict=True)
    steps = zip([8, 8, 8, 4, 4, 2, 2], [8, 8, 4, 4, 2, 2, 1], strict=True)
    passes = (
        np.asarray(image)[y::dy, x::dx] for (y, x), (dy, dx) in zip(starts, steps, strict=True)
    )
    return raw_png(*image.size, 8, 2, [row.tobytes() for one in passes for row in one], True)


def with_alpha(image):
    image = image.copy()
    image.putalpha(photo(*image.size, seed=9).convert("L"))
    return image


def stored(files, path, **options):
    records = ({"file": file, "label": n} for n, file in enumerate(files))
    return recshard.convert(records, path, **options)


def decoded(dataset, size, **options):
    """All the images of `dataset`, in order."""
    return next(dataset.batches(len(dataset), recshard.ImageField("file", size, **options)))


def distance(pixels, expected):
    """The mean difference, in levels."""
    expected = np.asarray(expected).reshape(*pixels.shape[:2], -1)
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()
