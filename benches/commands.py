"""The command beside the tools that bound it, and reads from a cold page cache."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import workloads

import recshard

Result = dict[str, Any]


def seconds(step: Callable[[], object], before: Callable[[], object]) -> float:
    before()
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def beside_their_limits(scratch: Path, command: Path) -> Iterator[Result]:
    """Each pair runs in turn five times, and the median of each counts."""
    recshard.convert(
        workloads.load("blob", scratch), scratch / "blob", compression="none", overwrite=True
    )
    (scratch / "in.jsonl").write_bytes(b"\n".join(workloads.load("text_xl", scratch)))
    convert = f"{command} convert -q in.jsonl -o out/set"
    pairs = {
        "validate": (f"{command} validate blob", "cat blob/*"),
        "convert --solid": (f"{convert} --solid", "zstd -q -3 -T2 in.jsonl -o out/zst"),
        "convert --compression none": (f"{convert} --compression none", "cp in.jsonl out && sync"),
    }

    def clear() -> None:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        (scratch / "out").mkdir()
        os.sync()

    def run(line: str) -> float:
        return seconds(
            lambda: subprocess.run(f"{line} >/dev/null", shell=True, cwd=scratch, check=True), clear
        )

    for name, pair in pairs.items():
        ours, limit = map(median, zip(*(map(run, pair) for _ in range(5)), strict=True))
        yield {"name": name, "seconds": ours, "limit": limit}


def from_a_cold_cache(scratch: Path) -> Iterator[Result]:
    """MB a second, beside reading the same files front to back. The median of three counts."""
    path = scratch / "cold"
    ways: dict[str, Callable[[], object]] = {
        "cat": lambda: subprocess.run(["cat", *path.iterdir()], stdout=subprocess.DEVNULL),
        "scan": lambda: sum(map(len, recshard.open(path))),
        "scan, unmapped": lambda: sum(map(len, recshard.open(path, mmap=False))),
        "epoch": lambda: sum(map(len, recshard.open(path).epoch())),
        "epoch, unmapped": lambda: sum(map(len, recshard.open(path, mmap=False).epoch())),
        "windowed epoch": lambda: sum(map(len, recshard.open(path).epoch(window=64))),
    }

    def evict() -> None:
        for shard in path.iterdir():
            with shard.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    for workload in ("small", "text_xl", "blob"):
        records = workloads.load(workload, scratch)
        size = recshard.convert(records, path, compression="none", overwrite=True).record_bytes
        rates = {
            way: size / 1e6 / median(seconds(read, evict) for _ in range(3))
            for way, read in ways.items()
        }
        yield {"name": "cold", "workload": workload, "rates": rates}
