"""How soon the viewer shows its first page of 10^9 records.

Usage: python benches/first_page.py COMMAND, where COMMAND is a release build of `recshard`.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import recshard

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
from viewer_support import repeat_shard  # type: ignore[import-not-found]


def first_page(browser: Browser, command: str, path: Path) -> float:
    """The seconds from starting the command until the page has its last row."""
    page, start = browser.new_page(), time.perf_counter()
    with subprocess.Popen([command, "view", path, "--no-open"], stdout=subprocess.PIPE) as viewer:
        assert viewer.stdout
        page.goto(viewer.stdout.readline().decode())
        page.wait_for_selector("[data-index='47']")
        seconds = time.perf_counter() - start
        viewer.terminate()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        path = Path(folder, "huge")
        recshard.convert(({"id": n, "text": f"record {n}"} for n in range(100_000)), path)
        repeat_shard(path, 10_000)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        seconds = [first_page(browser, sys.argv[1], path) for _ in range(5)]
    print(f"{statistics.median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}")


if __name__ == "__main__":
    main()
