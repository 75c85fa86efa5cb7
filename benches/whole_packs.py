"""Measures packs of whole documents, and prints the figures: whole_packs.py SCRATCH [rates] [start]

`rates` needs Grain. Every figure is the median of its rounds.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import recshard

FIELDS, LENGTH, BATCH, ROUNDS = ["input_ids", "labels"], 4096, 8, 5
DOCUMENTS = 50_000
OPTIONS: dict[str, Any] = {"positions": True, "segments": True}
ARRAYS = {name: name for name in [*FIELDS, "positions", "segments"]}


def log_normal(count: int) -> Any:
    return np.random.default_rng(0).lognormal(6, 1, count).clip(1, LENGTH).astype(int)


def rates(folder: Path) -> None:
    import grain

    rng, lengths = np.random.default_rng(1), log_normal(DOCUMENTS)
    rows = [dict.fromkeys(FIELDS, rng.integers(1, 50_000, n, "i4")) for n in lengths]
    recshard.convert(rows, folder, compression="none")
    recshard.index(folder, "input_ids")

    def ours(whole: bool) -> Iterable[Any]:
        packed = recshard.open(folder).pack(FIELDS, LENGTH, whole=whole, **OPTIONS)
        return (batch["input_ids"] for batch in packed.epoch().batches(BATCH, ARRAYS))

    def theirs() -> Iterable[Any]:
        """Grain gets the documents ready in memory, where reading threads would only slow it."""
        unthreaded = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
        documents = grain.MapDataset.source(rows).shuffle(0).to_iter_dataset(unthreaded)
        packed = grain.experimental.FirstFitPackIterDataset(
            documents, length_struct=dict.fromkeys(FIELDS, LENGTH), num_packing_bins=128
        )
        return (batch["input_ids"] for batch in packed.batch(BATCH))

    ways: dict[str, Callable[[], Iterable[Any]]] = {
        "whole": lambda: ours(True),
        "ordinary": lambda: ours(False),
        "Grain": theirs,
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    packs = {}
    for name in list(ways) * ROUNDS:
        start = time.perf_counter()
        packs[name] = sum(map(len, ways[name]()))
        seconds[name].append(time.perf_counter() - start)
    for name, count in packs.items():
        rate, fill = count / statistics.median(seconds[name]), lengths.sum() / (count * LENGTH)
        print(f"{name}: {rate:,.0f} packs a second, {fill:.1%} full")


def first_batch(folder: str) -> None:
    """Runs in a new process. The one stored dataset is opened anew for each part."""
    start = time.perf_counter()
    documents = recshard.concat([recshard.open(folder) for _ in range(200)])
    packed = documents.pack("input_ids", LENGTH, whole=True, **OPTIONS)
    next(iter(packed.epoch().batches(BATCH, "input_ids", "positions")))
    seconds = time.perf_counter() - start
    assert len(documents) == 10**8
    # Unlike `getrusage`, this peak does not include that of the parent process.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(seconds, int(peak) >> 10)


def start(folder: Path) -> None:
    zeros = np.zeros(LENGTH, "u1")
    recshard.convert(({"input_ids": zeros[:n]} for n in log_normal(500_000)), folder)
    recshard.index(folder, "input_ids")
    command = [sys.executable, __file__, str(folder), "first_batch"]
    runs = [subprocess.check_output(command).split() for _ in range(ROUNDS)]
    seconds, memory = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"the first batch of 10^8 documents: {seconds:.2f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    scratch, wanted = sys.argv[1], sys.argv[2:] or ["start", "rates"]
    if wanted == ["first_batch"]:
        first_batch(scratch)
    for job in (start, rates):
        if job.__name__ in wanted:
            with tempfile.TemporaryDirectory(dir=scratch) as temporary:
                job(Path(temporary) / "data")
