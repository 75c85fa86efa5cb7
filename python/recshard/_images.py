"""Says how a field of images becomes an array of a batch."""

import dataclasses
import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from . import _native
from ._errors import ArgumentError

# This is where Pillow starts to warn of a decompression bomb.
_DEFAULT_MAX_PIXELS = 89_478_485


@dataclasses.dataclass(frozen=True)
class ImageField:
    """Says how to decode a field of images. Give it to `batches` or `Loader` in place of a name.

    The reading threads decode, crop, resize and flip each image, with no workers and no GIL.
    Batches are uint8 of N x H x W x C, and a `Loader` gives N x C x H x W.

    Args:
        field: The name of a field of JPEG, PNG or WebP files, or of uint8 arrays of pixels.
        size: The height and the width of the result, or one number for both.
        crop: "random" is torchvision's RandomResizedCrop, "center" is its Resize and then its
            CenterCrop, and None stretches the whole image.
        flip: Flip half of the images from left to right.
        resize: With "center", the shorter side before the crop. By default the image just covers
            `size`.
        scale: With "random", the range of the crop's share of the area, (0.08, 1) by default.
        ratio: With "random", the range of its width over its height, (3/4, 4/3) by default.
        mode: "RGB", or "L" for one channel of grey. Alpha is dropped.
        interpolation: "bilinear", "bicubic" or "lanczos", which antialias, or "nearest".
        max_pixels: An image with more pixels is a `RecordError`, before any memory is taken for it.
            So is one with a side over 65,535.
        mean, std: Give `(pixel / 255 - mean) / std` as float32. Each is a number, or one for each
            channel.

    Example:
        >>> from PIL import Image
        >>> ds = recshard.convert([{"jpg": Image.new("RGB", (64, 48))}] * 4, "photos")
        >>> photo = recshard.ImageField("jpg", 32, crop="random", flip=True)
        >>> next(ds.epoch().batches(4, photo)).shape
        (4, 32, 32, 3)
    """

    field: str
    size: int | tuple[int, int]
    _: dataclasses.KW_ONLY
    crop: Literal["random", "center"] | None = None
    flip: bool = False
    resize: int | None = None
    scale: tuple[float, float] | None = None
    ratio: tuple[float, float] | None = None
    mode: Literal["RGB", "L"] = "RGB"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    max_pixels: int = _DEFAULT_MAX_PIXELS
    mean: float | Iterable[float] | None = None
    std: float | Iterable[float] | None = None

    def __post_init__(self) -> None:
        if self.crop not in ("random", "center", None):
            raise ArgumentError(f'crop is {self.crop!r}, but must be "random", "center" or None')
        for name, crop in [("resize", "center"), ("scale", "random"), ("ratio", "random")]:
            if getattr(self, name) is not None and self.crop != crop:
                raise ArgumentError(f'{name} applies only to crop="{crop}"')
        if self.mean is not None or self.std is not None:
            defaults = {"mean": 0.0, "std": 1.0}
            vars(self).update(
                {name: defaults[name] for name in defaults if vars(self)[name] is None}
            )
        self._read("field", "a name", _text)
        self._read("size", "a number of pixels, or a height and a width", _size)
        self._read("flip", "True or False", {True: True, False: False}.__getitem__)
        self._read("mode", '"RGB" or "L"', _text)
        # torchvision's InterpolationMode has the name as its value.
        self._read("interpolation", "a name", lambda mode: _text(getattr(mode, "value", mode)))
        self._read("max_pixels", "a whole number", lambda count: _count(count, 64))
        self._read("resize", "a number of pixels", _count, is_optional=True)
        for name in ("scale", "ratio"):
            self._read(name, "a least and a greatest number", _range, is_optional=True)
        for name in ("mean", "std"):
            self._read(name, "a number, or one for each channel", _numbers, is_optional=True)
        _native.check_image_field(self)

    def _read(
        self, name: str, wanted: str, read: Callable[[Any], Any], is_optional: bool = False
    ) -> None:
        """Gives an argument the one form that the library takes."""
        value = getattr(self, name)
        try:
            vars(self)[name] = None if is_optional and value is None else read(value)
        except (TypeError, ValueError, KeyError):
            raise ArgumentError(f"{name} is {value!r}, but must be {wanted}") from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _count(value: Any, bits: int = 32) -> int:
    if isinstance(value, bool) or not 0 <= operator.index(value) < 1 << bits:
        raise ValueError
    return operator.index(value)


def _size(value: Any) -> tuple[int, int]:
    import numpy as np

    height, width = (value, value) if np.ndim(value) == 0 else value
    return _count(height), _count(width)


def _range(value: Any) -> tuple[float, float]:
    least, most = _numbers(value)
    return least, most


def _numbers(value: Any) -> tuple[float, ...]:
    import numpy as np

    return tuple(np.asarray(value, float).ravel().tolist())


class Images(NamedTuple):
    """The decoded pixels of a batch, with what is still to be done to them."""

    pixels: Any
    field: ImageField
    dtype: Any

    def to_array(self) -> Any:
        return self.pixels if self.dtype is None else self.pixels.astype(self.dtype, copy=False)
