"""Lets the views in one pickle share their stored datasets, so that each is opened only once."""

import weakref
from typing import Any

from ._native import reopen


class Stored:
    """Stands for a stored dataset while it is pickled, and loads as that dataset."""

    def __init__(self, description: str, may_stall: bool) -> None:
        self.arguments = (description, (), False, may_stall)

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, self.arguments


# A pickler keeps what it has written alive until it ends, and writes each object only once.
_in_use: weakref.WeakValueDictionary[str, Stored] = weakref.WeakValueDictionary()


def share(description: str, may_stall: bool) -> Stored:
    return _in_use.setdefault(description, Stored(description, may_stall))
