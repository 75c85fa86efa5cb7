"""The examples in the README and the docs run."""

import re
import subprocess
import sys

import offline  # noqa: F401
from support import ROOT, blocks, command, need


def run(folder, script):
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, timeout=300)


def test_the_readme(tmp_path, monkeypatch):
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    monkeypatch.chdir(tmp_path)
    lines = re.findall(
        r"^(?:recshard|cargo run .* --) (.*)", "".join(blocks("README.md", "sh")), re.M
    )
    assert len(lines) == 5
    for line in lines:
        command(*line.split())
    run(tmp_path, "".join(blocks("README.md", "python")))


def test_the_python_and_cluster_pages(tmp_path):
    need("torch"), need("dask")
    examples = blocks("docs/python.md", "python") + blocks("docs/clusters.md", "python")
    # Spark takes long to start, and Dask's default processes cannot start from `-c`.
    setup = "import dask; dask.config.set(scheduler='threads')\n"
    run(tmp_path, setup + "".join(example for example in examples if "spark" not in example))


def test_the_training_page_and_the_recipes(tmp_path):
    for module in ("torch", "torchdata", "lightning", "accelerate", "transformers", "PIL"):
        need(module)
    examples = blocks("docs/training.md", "python") + blocks("docs/recipes.md", "python")
    # A spawned worker cannot import what `-c` defines.
    run(
        tmp_path,
        "import multiprocessing; multiprocessing.set_start_method('fork')\n" + "".join(examples),
    )


def test_the_pages_on_views_and_orders(tmp_path):
    run(tmp_path, "".join(blocks("docs/views.md", "python") + blocks("docs/orders.md", "python")))


def test_the_page_on_images(tmp_path):
    run(tmp_path, "".join(blocks("docs/images.md", "python")))


def test_the_page_on_curating(tmp_path):
    run(tmp_path, "".join(blocks("docs/curating.md", "python")))


def test_the_page_on_parity(tmp_path):
    run(tmp_path, "".join(blocks("docs/parity.md", "python")))
