"""Turns a Pillow image into the bytes of a file, without loss."""

import io
import sys
from pathlib import Path
from typing import Any

# PNG holds these modes exactly, and TIFF those.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_TIFF_MODES = ("CMYK", "F", "I", "I;16L", "LAB", "PA")
_ORIENTATION = 0x0112


def _pillow() -> Any:
    """Whoever has an image has imported this module, so Pillow need not be installed."""
    return sys.modules.get("PIL.Image")


def is_image(value: object) -> bool:
    return _pillow() is not None and isinstance(value, _pillow().Image)


def to_file(image: Any) -> bytes:
    """The image's own file if that still has exactly these pixels, or else a PNG or a TIFF."""
    own = _own_file(image)
    if own is not None and _holds(own, image):
        return own
    if image.mode not in _PNG_MODES + _TIFF_MODES:
        raise TypeError(f'no file holds an image of the mode {image.mode}; use .convert("RGB")')
    out, notes = io.BytesIO(), {}
    if orientation := _orientation(image):
        notes["exif"] = _pillow().Exif()
        notes["exif"][_ORIENTATION] = orientation
    if image.mode in _PNG_MODES:
        image.save(out, "PNG", **notes)
    else:
        image.save(out, "TIFF", compression="raw", **notes)
    return out.getvalue()


def _own_file(image: Any) -> bytes | None:
    """What the image was opened from, as that is now."""
    # Pillow lets go of `fp` once it has loaded the pixels, but keeps `_fp` for some formats.
    for stream in (vars(image).get("fp"), vars(image).get("_fp")):
        if isinstance(stream, io.IOBase) and not stream.closed:
            place = stream.tell()
            stream.seek(0)
            contents: bytes = stream.read()
            stream.seek(place)
            return contents
    name = getattr(image, "filename", None)
    return Path(name).read_bytes() if name and Path(name).is_file() else None


def _holds(file: bytes, image: Any) -> bool:
    """An image keeps its file's name when it is drawn on, so only its pixels can tell."""
    try:
        with _pillow().open(io.BytesIO(file)) as stored:
            if (stored.mode, stored.size, stored.tell()) != (image.mode, image.size, image.tell()):
                return False
            # An image that was never loaded cannot have changed, and need not be decoded.
            if getattr(image, "tile", None) and image.fp is not None and image.tell() == 0:
                return True
            is_turned_alike = _orientation(stored) == _orientation(image)
            return is_turned_alike and _contents(stored) == _contents(image)
    except OSError:
        return False


def _orientation(image: Any) -> Any:
    return image.getexif().get(_ORIENTATION)


def _contents(image: Any) -> tuple[Any, ...]:
    return image.tobytes(), image.getpalette(), image.info.get("transparency")
