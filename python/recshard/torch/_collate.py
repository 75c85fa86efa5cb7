"""Makes tensors of arrays, and batches of records.

PyTorch's default collation transposes lists, keeps only the fields of a batch's first record, and
promotes types whatever that loses. This one gives each record one row, with all of its values.
"""

import copy
import itertools
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._errors import ArgumentError, RecordError
from .._native import check_padded_size

Pad = float | Mapping[str, float] | None

# The indices that lead to an item of nested lists.
_Place = tuple[int, ...]

_NUMBERS = (int, float, complex, np.number, np.bool_)


def to_tensor(array: Any) -> torch.Tensor:
    """Before version 2.3, PyTorch has no unsigned type but uint8, so those become signed ones."""
    if array.dtype.kind == "u" and not hasattr(torch, array.dtype.name):
        if array.size and array.max() >= 1 << 63:
            raise ArgumentError(f"this PyTorch has no type that holds {array.max()}; upgrade it")
        array = array.astype(np.int32 if array.itemsize == 2 else np.int64)
    return torch.as_tensor(array)


def collate(items: Sequence[Any], pad: Pad, field: str | None = None) -> Any:
    """Joins the records of a batch, or their values in `field`."""
    first, name = items[0], "a value" if field is None else f"the field {field!r}"
    if all(isinstance(item, Mapping) for item in items):
        return _collate_fields(items, pad, field)
    if isinstance(first, tuple) or _is_used_as_tuple(first, field):
        if len({len(item) for item in items}) > 1:
            raise RecordError(f"{name} has unlike numbers of items in the records of a batch")
        columns = [collate(column, pad, field) for column in zip(*items, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    number = None if isinstance(pad, Mapping) else pad
    if all(isinstance(item, _NUMBERS) for item in items):
        return to_tensor(_numbers_to_array(items, name))
    if number is not None and (blocks := _to_blocks(items, (), name)):
        return _pad(blocks, number, name)
    rows = [_to_row(item, name) for item in items]
    if all(row is not None for row in rows):
        return _stack(rows, name)
    if any(
        row is not None and not isinstance(item, list)
        for item, row in zip(items, rows, strict=True)
    ):
        other = next(item for item, row in zip(items, rows, strict=True) if row is None)
        raise RecordError(
            f"{name} has numbers in some records of a batch, and {other!r:.40} in another; "
            "give it a number in a transform, or give a collate_fn"
        )
    if isinstance(first, str | bytes | list | Mapping | np.ndarray | None):
        return list(items)
    # PyTorch has a registry for other types.
    return default_collate(list(items))


def _collate_fields(records: Sequence[Mapping[Any, Any]], pad: Pad, parent: str | None) -> Any:
    first, batch = records[0], {}
    for key in dict.fromkeys(itertools.chain.from_iterable(records)):
        field = str(key) if parent is None else f"{parent}.{key}"
        if not all(key in record for record in records):
            raise RecordError(
                f"only some records of a batch have the field {field!r}; give it a default in a "
                "transform, or leave it out with select_columns"
            )
        own_pad = pad.get(key) if isinstance(pad, Mapping) else pad
        batch[key] = collate([record[key] for record in records], own_pad, field)
    if type(first) is dict or not isinstance(first, MutableMapping):
        return batch
    same_kind = copy.copy(first)
    same_kind.update(batch)
    return same_kind


def _is_used_as_tuple(item: Any, field: str | None) -> bool:
    """Whether this is a list such as `[image, label]` or `[crop, crop]` from a transform.

    No stored value holds a tensor, and no stored record is a list.
    """
    if not isinstance(item, list):
        return False
    kinds = set(map(type, item))
    is_unlike = len(kinds) > 1 and not all(issubclass(kind, _NUMBERS) for kind in kinds)
    is_of_transform = field is None and (is_unlike or np.ndarray in kinds)
    return is_of_transform or any(issubclass(kind, torch.Tensor) for kind in kinds)


def _to_row(item: Any, name: str) -> Any:
    """A tensor or an array of numbers, or None if `item` is anything else."""
    if isinstance(item, torch.Tensor):
        return item
    if isinstance(item, np.ndarray):
        return item if item.dtype.kind in "biufc" else None
    if isinstance(item, _NUMBERS):
        return _numbers_to_array([item], name).reshape(())
    if not isinstance(item, list):
        return None
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, item))):
        return _numbers_to_array(item, name)
    rows = [_to_row(inner, name) for inner in item]
    if not all(isinstance(row, np.ndarray) and row.shape == rows[0].shape for row in rows):
        return None
    return np.stack(_in_one_type(rows, name))


def _numbers_to_array(numbers: Sequence[Any], name: str) -> Any:
    array = np.array(numbers) if len(numbers) else np.empty(0, np.int64)
    # NumPy turns integers into floats if they have no common type, or stand beside a float.
    if array.dtype.kind not in "biu" and len(set(map(type, numbers)) - {float}):
        for given, held in zip(numbers, array.tolist(), strict=True):
            is_integer = isinstance(given, int | np.integer)
            if array.dtype.kind == "O" or (is_integer and int(given) != held):
                raise RecordError(f"{name} has {given}, which no type of the whole batch holds")
    return array


def _in_one_type(arrays: Sequence[Any], name: str) -> Sequence[Any]:
    """Casts arrays of different types to one that holds all their values, ignoring empty ones."""
    if len({array.dtype for array in arrays}) == 1:
        return arrays
    dtypes = {array.dtype for array in arrays if array.size} or {arrays[0].dtype}
    common = np.result_type(*dtypes)
    if common.kind == "f" and all(dtype.kind in "biu" for dtype in dtypes):
        common = np.dtype(np.int64)
    cast = [array.astype(common) for array in arrays]
    for array, new in zip(arrays, cast, strict=True):
        if array.dtype.kind in "iu" and array.itemsize == 8 and new.tolist() != array.tolist():
            types = " and ".join(sorted(map(str, dtypes)))
            raise RecordError(f"{name} is {types} in one batch, and no type holds all its values")
    return cast


def _to_tensors(rows: Sequence[Any], name: str) -> list[torch.Tensor]:
    """Tensors of one type."""
    if len({row.dtype for row in rows}) > 1:
        rows = _in_one_type([_to_array(row) for row in rows], name)
    return [row if isinstance(row, torch.Tensor) else to_tensor(row) for row in rows]


def _stack(rows: Sequence[Any], name: str) -> torch.Tensor:
    rows = _to_tensors(rows, name)
    shapes = {tuple(row.shape) for row in rows}
    if len(shapes) > 1:
        raise RecordError(
            f"{name} has the shapes {min(shapes)} and {max(shapes)} in one batch; give pad=, "
            "a transform or a collate_fn"
        )
    # In a worker, this stacks into shared memory.
    stacked: torch.Tensor = default_collate(rows)
    return stacked


def _to_array(row: Any) -> Any:
    if not isinstance(row, torch.Tensor):
        return row
    return (row.float() if row.is_floating_point() and row.itemsize < 4 else row).numpy(force=True)


def _to_blocks(items: Sequence[Any], place: _Place, name: str) -> dict[_Place, Any] | None:
    """The arrays and tensors in lists of any lengths and depth, by their places in those lists.

    None if there is anything but numbers.
    """
    blocks = {}
    for at, item in enumerate(items):
        if (row := _to_row(item, name)) is not None:
            blocks[*place, at] = row
        elif isinstance(item, list) and (inner := _to_blocks(item, (*place, at), name)):
            blocks |= inner
        else:
            return None
    return blocks


def _pad(blocks: dict[_Place, Any], pad: float, name: str) -> torch.Tensor:
    """One tensor that has each block in its place, and `pad` everywhere else."""
    tensors = dict(zip(blocks, _to_tensors(list(blocks.values()), name), strict=True))
    reaches = [(*(at + 1 for at in place), *block.shape) for place, block in tensors.items()]
    shape = [max(lengths) for lengths in itertools.zip_longest(*reaches, fillvalue=0)]
    # An empty list does not say what its items would look like.
    if any(len(reach) < len(shape) and reach[-1] for reach in reaches):
        raise RecordError(
            f"{name} has unlike numbers of dimensions in one batch, so it cannot be padded; give "
            "a transform or a collate_fn"
        )
    first = next(iter(tensors.values()))
    if len(shape) == 1:
        return _stack(list(tensors.values()), name)
    if not _holds(first.dtype, pad):
        raise ArgumentError(f"cannot pad {first.dtype} with {pad}; cast it in a transform")
    check_padded_size(shape, first.element_size())
    batch = first.new_full(shape, pad)
    for place, block in tensors.items():
        if block.numel():
            corner: tuple[int | slice, ...] = (*place, *map(slice, block.shape))
            batch[corner] = block
    return batch


def _holds(dtype: torch.dtype, value: float) -> bool:
    if dtype.is_floating_point or dtype.is_complex:
        return not torch.finfo(dtype).max < abs(value) < float("inf")
    if dtype == torch.bool:
        return value in (0, 1)
    return torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max and value == int(value)
