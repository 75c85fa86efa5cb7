"""`protect` and `restore`, beside par2 at the same redundancy and beside `validate`."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import recshard

RECORD_SIZE = 100_000
SHARDS = 12
# Each size, and whether par2 runs on it too.
SIZES = {200_000_000: False, 2_000_000_000: True}


def run(folder: Path, *command: str | Path) -> tuple[float, int]:
    """The seconds that `command` takes, and the most memory that it holds."""
    os.sync()
    start, peak = time.perf_counter(), folder.parent / "peak"
    # A child of this process would start with its peak, so GNU time measures it.
    timed = ["time", "--format=%M", f"--output={peak}", *command]
    subprocess.run(timed, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, int(peak.read_text()) << 10


def remove(folder: Path, pattern: str) -> None:
    for file in folder.glob(pattern):
        file.unlink()


def measure(folder: Path, command: Path, with_par2: bool) -> dict[str, tuple[float, int]]:
    """The steps run in turn three times, and the median of each counts."""
    shards = sorted(file.name for file in folder.glob("*.recs"))
    # Each step first deletes these files. `validate` is timed without parity, which would slow it.
    steps: dict[str, tuple[str, list[str | Path]]] = {
        "validate": ("*.parity-*", [command, "validate", "."]),
        "protect": ("*.parity-*", [command, "protect", "--quiet", "."]),
        "restore": (shards[3], [command, "restore", "--quiet", "."]),
    }
    if with_par2:
        steps["par2 create"] = ("*.par2", ["par2", "create", "-qq", "-r10", "set.par2", *shards])
        steps["par2 repair"] = (shards[3], ["par2", "repair", "-qq", "set.par2"])
    runs: dict[str, list[tuple[float, int]]] = {name: [] for name in steps}
    for name, (deleted, line) in list(steps.items()) * 3:
        remove(folder, deleted)
        runs[name].append(run(folder, *line))
    run(folder, command, "validate", ".")
    return {
        name: (median(seconds for seconds, _ in found), max(peak for _, peak in found))
        for name, found in runs.items()
    }


def beside_par2(scratch: Path, command: Path) -> Iterator[dict[str, Any]]:
    folder, random = scratch / "healing", np.random.default_rng(0)
    for size, with_par2 in SIZES.items():
        records = (random.bytes(RECORD_SIZE) for _ in range(size // RECORD_SIZE))
        recshard.convert(records, folder, shards=SHARDS, compression="none", overwrite=True)
        steps = measure(folder, command, with_par2)
        parity, data = (
            sum(file.stat().st_size for file in folder.glob(name))
            for name in ("*.parity-*", "*.recs")
        )
        yield {"bytes": data, "parity": parity, "steps": steps}
        shutil.rmtree(folder)
