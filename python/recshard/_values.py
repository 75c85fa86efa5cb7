"""The conversions that the native module leaves to Python: all that are not the common case."""

import datetime
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _pillow
from ._errors import ArgumentError, RecordError
from ._images import ImageField
from ._signals import is_interruption


def to_bytes(record: object, encoding: str | None, pickles: bool) -> bytes:
    """The stored form of a record that is neither plain bytes nor fields."""
    kind = type(record).__name__
    if pickles:
        return pickle.dumps(record, protocol=5)
    if encoding == "fields":
        raise TypeError(f"this is a dataset of dicts, so a {kind} must go inside one")
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(memoryview(record))
    if isinstance(record, str):
        if encoding in ("text", "json"):
            return record.encode()
        raise TypeError('a str is not a record; call .encode() on it, or give encoding="text"')
    if isinstance(record, dict):
        raise TypeError(f"this is a dataset of {encoding} records, so it cannot take a dict")
    raise TypeError(
        f"a {kind} is not a record; write bytes or a dict such as {{'x': value}}, "
        "or give pickle=True"
    )


def simplify(value: Any) -> Any:
    """A field's value as a built-in one, or as an array's type, shape and bytes."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return value.item()
    if isinstance(value, datetime.date | datetime.timedelta):
        value = _to_numpy_time(value)
    # `np.ma` would import that module, and an import can swallow what a signal handler raises.
    if (masked := sys.modules.get("numpy.ma")) and isinstance(value, masked.MaskedArray):
        raise TypeError("a masked array would lose its mask; store .data and .mask apart")
    if _pillow.is_image(value):
        return _pillow.to_file(value)
    if not hasattr(value, "__array__"):
        raise TypeError(
            f"a {type(value).__name__} cannot be stored; make it a number, str, bytes, array, "
            "list or dict, or give pickle=True"
        )
    if numpy_lacks(getattr(value, "dtype", None)):
        raise TypeError(
            f"a tensor of {value.dtype} cannot be stored; store .float(), which loses nothing, "
            f"and read it with Loader(..., dtype={value.dtype})"
        )
    array = np.asarray(value)
    if array.dtype.kind in "OVT":
        raise TypeError(f"an array of {array.dtype} cannot be stored; use .tolist() or .astype()")
    little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return array.dtype.str[1:], array.shape, little_endian.tobytes()


def _to_numpy_time(value: datetime.date | datetime.timedelta) -> Any:
    if hasattr(value, "to_numpy"):  # pandas's, which have nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value // datetime.timedelta(microseconds=1), "us")
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def unpickle(record: bytes) -> Any:
    try:
        return pickle.loads(record)
    # Also what would otherwise pass for the end of the data, such as EOFError.
    except (pickle.UnpicklingError, EOFError, StopIteration, IndexError) as error:
        if is_interruption(error):
            raise
        raise RecordError(f"a record is not a whole pickle: {error}") from error


def _torch_name(dtype: Any) -> str | None:
    """The name of one of PyTorch's types, such as "int64". None for anything else."""
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else None


def numpy_lacks(dtype: Any) -> bool:
    """Whether this is one of PyTorch's small floats, such as bfloat16."""
    return (_torch_name(dtype) or "").startswith(("bfloat", "float8"))


class SmallFloat(NamedTuple):
    """Stands for a type that NumPy lacks. `narrow` casts an array of float32 to it."""

    dtype: Any
    narrow: Callable[[Any, Any], Any]


def plan_cast(wanted: Any) -> tuple[str | None, np.dtype[Any] | SmallFloat | None]:
    """The steps by which a batch gets the `wanted` type, which is NumPy's or PyTorch's: the name of
    the type that the library casts it to, and then the type for `cast`. Either may be None."""
    if isinstance(wanted, SmallFloat):
        return "f4", wanted
    if numpy_lacks(wanted):
        raise ArgumentError(f"NumPy has no {wanted}; ask for float32, or use recshard.torch.Loader")
    dtype = np.dtype(_torch_name(wanted) or wanted)
    name = dtype.str[1:]
    if dtype.kind in "biuf" and dtype.itemsize <= 8 and name != "f1":
        return name, dtype if dtype.str[0] == ">" else None
    return {"c8": "f4", "c16": "f8"}.get(name), dtype


def cast(array: Any, dtype: np.dtype[Any] | SmallFloat) -> Any:
    """`array` as `dtype`. A cast to floats may round, and any other loss is an error."""
    if isinstance(dtype, SmallFloat):
        return dtype.narrow(array, dtype.dtype)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if dtype.kind in "fc" or "float" in dtype.name:
            is_lost = np.isfinite(array) & ~np.isfinite(result)
        else:
            back = result.astype(array.dtype)
            is_lost = (back != array) & ((back == back) | (array == array))
    if is_lost.any():
        value = array[is_lost][0]
        raise RecordError(f"a batch holds {value}, which {dtype} cannot; choose a wider type")
    return result


def to_indices(items: Any, length: int) -> Any:
    """An array or a range of indices, or a mask, as an array of int64. None for anything else."""
    if isinstance(items, range):
        return np.arange(items.start, items.stop, items.step, dtype=np.int64)
    if not hasattr(items, "__array__"):
        return None
    array = np.asarray(items)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise ArgumentError(
            "indices must be one row of integers or bools, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if array.dtype.kind == "b":
        if len(array) != length:
            raise ArgumentError(
                f"the mask has {len(array)} bools, but the dataset {length} records"
            )
        return np.flatnonzero(array)
    if array.dtype.kind == "u" and array.size and array.max() >= 1 << 63:
        return None
    return array.astype(np.int64, copy=False)


def plan_image_cast(
    field: ImageField, wanted: Any, casts_integers: bool
) -> np.dtype[Any] | SmallFloat | None:
    """The type of the images of `field` if a batch's `dtype` is `wanted`. None keeps their own."""
    if field.mean is None and not casts_integers:
        return None
    name, dtype = plan_cast(wanted)
    if isinstance(dtype, SmallFloat):
        return dtype
    dtype = np.dtype(name) if dtype is None else dtype
    if dtype.kind != "f" and not (field.mean is None and np.can_cast(np.uint8, dtype)):
        raise ArgumentError(f"dtype is {dtype}, which cannot hold the images of {field.field!r}")
    return dtype
