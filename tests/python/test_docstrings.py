"""Every public name describes each of its arguments, and has an example that runs."""

import ast
import importlib
import inspect
import re

import pytest
from docstrings import public_names, run_examples
from support import ROOT, need

import recshard

NEEDS = {"": "numpy", ".torch": "torch", ".dask": "dask", ".spark": "pyspark"}


def names_in(part):
    need(NEEDS[part])
    return list(public_names(importlib.import_module(f"recshard{part}")))


def parameters(thing):
    try:
        return [name for name in inspect.signature(thing).parameters if name != "self"]
    except (TypeError, ValueError):
        return []  # It is a property, or a class that only the library makes.


@pytest.mark.parametrize("part", NEEDS)
def test_every_argument_is_public_and_described(part):
    for name, thing, _ in names_in(part):
        headings = re.findall(r"^    ([\w*, ]+): ", inspect.cleandoc(thing.__doc__), re.M)
        described = set(re.findall(r"\w+", " ".join(headings)))
        assert set(parameters(thing)) <= described, name
        assert not any(argument.startswith("_") for argument in parameters(thing)), name


# Spark's example runs in `test_spark.py`, which has a session.
@pytest.mark.parametrize("part", ["", ".torch", ".dask"])
def test_every_example_runs(part, tmp_path, monkeypatch):
    for name, thing, owner in [*names_in(part), ("recshard", recshard, None)]:
        (folder := tmp_path / name / str(id(thing))).mkdir(parents=True)
        monkeypatch.chdir(folder)
        run_examples(name, *filter(None, [owner, thing]))


def test_editors_and_help_show_the_same():
    stub = ast.parse((ROOT / "python/recshard/_native.pyi").read_text())
    native = [entry for entry in names_in("") if not inspect.isfunction(entry[1])]
    compared = 0
    for name, thing, owner in native:
        node = stub
        for part in name.split("."):
            node = next((n for n in getattr(node, "body", []) if getattr(n, "name", 0) == part), 0)
        if node:
            assert ast.get_docstring(node) == thing.__doc__.strip(), name
            compared += 1
        if isinstance(node, ast.FunctionDef):
            given = node.args
            stated = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.kwarg]
            assert [a.arg for a in stated if a and a.arg != "self"] == parameters(thing), name
        assert node or not hasattr(recshard._native, (owner or thing).__name__), name
    assert compared > 50
