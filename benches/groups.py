"""The time and the memory of `unique` and `join`, as the records grow tenfold.

Usage: python benches/groups.py SCRATCH [RECORDS]
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import recshard
from recshard import Dataset


def in_child(work: Callable[[], object]) -> None:
    """Each step gets a process of its own, so that it has its own peak of memory."""
    if (child := os.fork()) == 0:
        work()
        os._exit(0)
    os.waitpid(child, 0)


def store(path: Path, count: int) -> None:
    ids = np.random.default_rng(0).permutation(count)
    recshard.convert(pa.table({"id": ids, "label": ids % 10}), path, compression="none")


def measure(
    title: str, path: Path, copies: int, make: Callable[[Dataset, Dataset], Dataset]
) -> None:
    one = recshard.open(path, mmap=False)
    many = recshard.concat([one[::-1].select_columns("id")] * copies)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    make(many, one)
    seconds = time.perf_counter() - start
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10
    print(f"{title} of {len(many):,}: {seconds:.1f} s, {grown} MiB", flush=True)


def main() -> None:
    count = int(sys.argv[2]) if sys.argv[2:] else 10**7
    jobs: dict[str, Callable[[Dataset, Dataset], Dataset]] = {
        "unique": lambda many, _: many.unique("id"),
        "join": lambda many, one: recshard.join(many, one, on="id"),
    }
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        in_child(partial(store, path := Path(folder, "ids"), count))
        for title, make in jobs.items():
            for copies in (1, 10):
                in_child(partial(measure, title, path, copies, make))


if __name__ == "__main__":
    main()
