"""Finds the trainer that is calling a loader.

Trainers hand a loader nothing: they rebuild a DataLoader around their own settings, which would
lose a `Loader`'s order and state. So a `Loader` looks up the call stack for those settings instead.
"""

import sys
from collections.abc import Iterator
from typing import Any


def calls(*modules: str, function: str | None = None) -> Iterator[dict[str, Any]]:
    """The variables of each running method of these `modules`, from the innermost outwards."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        # Reading a frame's variables keeps them alive, so only those of a match are read.
        if frame.f_globals.get("__name__") in modules and function in (None, frame.f_code.co_name):
            if "self" in frame.f_locals:
                yield frame.f_locals


def caller(*modules: str, function: str | None = None) -> Any:
    """The object of the innermost such method, or None."""
    return next((call["self"] for call in calls(*modules, function=function)), None)


def is_called_from(package: str) -> bool:
    """Whether the code that has called into this package belongs to `package`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")
