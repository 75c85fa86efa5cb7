"""Finds the public names of a module, and runs the examples in their docstrings."""

import doctest
import inspect
import os
import warnings

import numpy as np

import recshard


def public_names(module):
    """Each function and class, and each member of those classes, as `(name, thing, its class)`."""
    for name in module.__all__:
        if callable(thing := getattr(module, name)):
            yield name, thing, None
        members = vars(thing).items() if inspect.isclass(thing) else ()
        for member, value in members:
            is_field = member in getattr(thing, "_fields", ())
            has_doc = inspect.isroutine(value) or inspect.isdatadescriptor(value)
            if has_doc and not is_field and not member.startswith("_"):
                yield f"{name}.{member}", value, thing


def run_examples(name, *things, **names):
    """Runs the examples of the `things` in turn, in one namespace."""
    names |= {"np": np, "os": os, "recshard": recshard}
    for thing in things:
        test = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
        with warnings.catch_warnings(action="ignore", category=recshard.DamageWarning):
            result = doctest.DocTestRunner(verbose=False).run(test, clear_globs=False)
        assert result.attempted and not result.failed
        names = test.globs
