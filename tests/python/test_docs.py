"""The examples in the README and the docs run."""

import math
import re
import subprocess
import sys

import offline  # noqa: F401
from support import ROOT, blocks, command, need
from viewer_support import viewing


def run(folder, script):
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, timeout=300)


def test_the_readme_and_the_page_on_the_command(tmp_path, monkeypatch):
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    monkeypatch.chdir(tmp_path)
    shell = "".join(blocks("README.md", "sh") + blocks("docs/cli.md", "sh"))
    lines = re.findall(r"^(?:recshard|cargo run .* --) (.*)", shell, re.M)
    assert len(lines) == 5
    for line in lines:
        command(*line.split())
    run(tmp_path, "".join(blocks("README.md", "python")))


def test_the_tutorial(tmp_path):
    need("torch"), need("sklearn")

    def shell(lines):
        done = subprocess.run(["sh", "-ec", lines], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    images, train = blocks("docs/tutorial.md", "python")
    _, convert, view, resume, damage = blocks("docs/tutorial.md", "sh")
    run(tmp_path, images)
    (tmp_path / "train.py").write_text(train)
    shell(convert)
    with viewing(tmp_path / view.split()[-1]) as viewer:
        assert math.ceil(viewer.api("summary")["records"] / 32) == 45
    resumed = shell(resume).stdout.splitlines()[-1]
    assert re.match(r"step 200: accuracy 9\d%", resumed)
    assert shell("rm checkpoint.pt\n" + resume.splitlines()[-1]).stdout.strip() == resumed
    assert "DamageWarning" in shell(damage).stderr


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "fuzz/README.md"]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page, path, anchor)


def test_the_python_and_cluster_pages(tmp_path):
    need("torch"), need("dask")
    examples = blocks("docs/python.md", "python") + blocks("docs/clusters.md", "python")
    # Spark takes long to start, and Dask's default processes cannot start from `-c`.
    setup = "import dask; dask.config.set(scheduler='threads')\n"
    run(tmp_path, setup + "".join(example for example in examples if "spark" not in example))


def test_the_training_page_and_the_recipes(tmp_path):
    for module in ("torch", "torchdata", "lightning", "accelerate", "transformers", "grain", "jax"):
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
