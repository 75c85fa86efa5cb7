"""The `recshard convert` command as a function."""

import json
import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from . import _native
from ._errors import ArgumentError, DamageWarning
from ._native import Dataset

_Path = str | os.PathLike[str]


@overload
def convert_files(
    inputs: _Path | Iterable[_Path],
    out: _Path,
    format: str | None = None,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> str: ...
@overload
def convert_files(
    inputs: _Path | Iterable[_Path],
    out: _Path,
    format: str | None = None,
    *,
    split: None = None,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Dataset: ...
@overload
def convert_files(
    inputs: _Path | Iterable[_Path],
    out: _Path,
    format: str | None = None,
    *,
    split: str | Mapping[str, float],
    dry_run: Literal[False] = False,
    **options: Any,
) -> dict[str, Dataset]: ...
def convert_files(
    inputs: _Path | Iterable[_Path], out: _Path, format: str | None = None, **options: Any
) -> Dataset | dict[str, Dataset] | str:
    """Converts files into a dataset, as the command `recshard convert` does, and opens it.

    After an error or Ctrl-C, nothing is published. Invalid input is a `RecordError`, and wrong
    usage an `ArgumentError`. Warnings come once the dataset is published, and skipped rows give a
    `DamageWarning`.

    Args:
        inputs: A file, folder, archive, glob or URL, or a list of them.
        out: The dataset's folder or URL.
        format: The command's `--from`. By default the format is detected.
        **options: The other flags in `recshard convert --help`, with `_` for `-` and `as_` for
            `--as`. A switch takes True or False, a repeated flag takes a list, and pairs take a
            dict: `skip_bad=True`, `null=["NA", "?"]`, `type={"zip": "text"}`.

    Returns:
        The dataset. With `split`, a dict of datasets by name. With `dry_run=True`, the text of the
        plan, and nothing is written.

    Example:
        >>> with open("towns.csv", "w") as file:
        ...     print("name,people", "Oslo,709000", "Atlantis,NA", sep=os.linesep, file=file)
        >>> recshard.convert_files("towns.csv", "towns", null=["NA"])[1]
        {'name': 'Atlantis', 'people': None}
    """
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    # The function is silent already, so it accepts `quiet` and has nothing to do for it.
    options.pop("quiet", None)
    is_dry_run = options.pop("dry_run", False)
    if format is not None:
        options["from"] = format
    flags = {
        name.removesuffix("_"): _as_flag_value(name, value)
        for name, value in options.items()
        if value is not None
    }
    if is_dry_run:
        return _native.preview_files(paths, json.dumps(flags))
    written, notes, skipped, published = _native.convert_files(paths, out, json.dumps(flags))
    for message in notes:
        warnings.warn(message, UserWarning, stacklevel=2)
    for message in skipped:
        warnings.warn(message, DamageWarning, stacklevel=2)
    splits = {name: _native.open(path) for name, path in written if name is not None}
    opened = splits or _native.open(out)
    published.confirm()
    return opened


def _as_flag_value(name: str, value: Any) -> bool | int | str | list[str]:
    """Turns a mapping into the `KEY=VALUE` texts of its flag, and checks the type of the rest."""
    if name == "parity":
        return _native.parity_share(value)
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Mapping):
        for key, item in value.items():
            # A column's name is all that comes before the last `=`, so it may hold one.
            if not isinstance(key, str) or ("=" in key and name != "type"):
                raise ArgumentError(f"{name}: the key {key!r} must be a string without '='")
            if isinstance(item, bytes | bytearray):
                raise ArgumentError(f"{name}: the value of {key!r} must be text, not bytes")
        pairs = [f"{key}={item}" for key, item in value.items()]
        return ",".join(pairs) if name == "split" else pairs
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return list(value)
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(
            f"{name}: expected a bool, an integer, a string, a list of strings or a dict, "
            f"not {value!r}"
        ) from None
