"""Lets the views in one pickle share their stored datasets, so that each is opened only once."""

import weakref
from typing import Any

from ._native import reopen


class Stored:
    """Stands for a stored dataset while it is pickled, and loads as that dataset."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (self.description, [], False)


# A pickler keeps what it has written alive until it ends, and writes each object only once.
_in_use: weakref.WeakValueDictionary[str, Stored] = weakref.WeakValueDictionary()


def share(description: str) -> Stored:
    return _in_use.setdefault(description, Stored(description))
