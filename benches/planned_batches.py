"""How well batches by budget use it, and how long they take to plan.

Usage: python benches/planned_batches.py [RECORDS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import recshard

BUDGET = 16_384


def plan(path: Path, lanes: int | None) -> tuple[float, int]:
    """The seconds that planning a newly opened dataset takes, and the number of batches."""
    start = time.perf_counter()
    epoch = recshard.open(path).epoch(budget=BUDGET, by_length="length", lanes=lanes)
    count = len(epoch.index_batches())
    return time.perf_counter() - start, count


def main() -> None:
    sizes = [int(sys.argv[1])] if sys.argv[1:] else [10_000, 100_000, 10_000_000]
    print("records  lanes  budget used  seconds to plan")
    for size in sizes:
        lengths = np.random.default_rng(0).lognormal(5.5, 0.9, size).astype(int).clip(1, 4096)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "lengths")
            recshard.convert(pa.table({"length": lengths}), path, compression="none")
            recshard.index(path, "length")
            for lanes in (None, 8, 24):
                seconds, counts = zip(*(plan(path, lanes) for _ in range(3)), strict=True)
                used = lengths.sum() / (counts[0] * BUDGET)
                print(f"{size:,}  {lanes}  {used:.1%}  {statistics.median(seconds):.3f}")


if __name__ == "__main__":
    main()
