"""Times one format on one workload, in a process of its own: measure.py PEER WORKLOAD SCRATCH"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib import metadata
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import workloads
from peers import PEERS, Peer, Reader

BATCH = 256
LEAST_SECONDS = 0.15


def rate(
    step: Callable[[], object], records: int, before: Callable[[], object] | None = None
) -> float:
    """Records a second, as the median of three. With no `before`, a short step is repeated."""
    rates = []
    for _ in range(3):
        if before:
            before()
        calls, start = 0, time.perf_counter()
        while not calls or not before and time.perf_counter() - start < LEAST_SECONDS:
            step()
            calls += 1
        rates.append(calls * records / (time.perf_counter() - start))
    return median(rates)


def consume(read: Callable[[], Iterable[bytes]]) -> int:
    return sum(map(len, read()))


def check(found: Iterable[bytes], wanted: Iterable[bytes]) -> None:
    if any(type(a) is not bytes or a != b for a, b in zip(found, wanted, strict=True)):
        raise AssertionError("the records differ, or are not bytes")


def random_rates(reader: Reader, records: list[bytes]) -> dict[str, float]:
    indices = np.random.default_rng(1).integers(len(records), size=(4096, BATCH)).tolist()
    wanted, batches = [records[index] for index in indices[0]], cycle(indices)
    start = time.perf_counter()
    check(map(reader.get, indices[0][:16]), wanted[:16])
    count = BATCH if time.perf_counter() - start < 0.01 else 8
    rates = {"get": rate(partial(consume, lambda: map(reader.get, next(batches)[:count])), count)}

    def batch_rate(read: Callable[[list[int]], Iterable[bytes]]) -> float:
        check(read(indices[0]), wanted)
        return rate(partial(consume, lambda: read(next(batches))), BATCH)

    return rates | ({"batch": max(map(batch_rate, reader.batch.values()))} if reader.batch else {})


def measure(peer: Peer, records: list[bytes], folder: Path) -> dict[str, Any]:
    size = sum(map(len, records))
    group = max(1, len(records) * 2**20 // size)

    def clear() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()

    clear()
    # A first write is not timed. It imports the peer, and makes a virtual machine fetch the memory
    # for the page cache from its host, which would slow down whichever format came first.
    peer.write(folder, records, group)
    rates = {"write": rate(partial(peer.write, folder, records, group), len(records), clear)}
    os.sync()
    for scan in peer.scans(folder, group).values():
        check(scan(), records)
        rates["scan"] = max(rates.get("scan", 0), rate(partial(consume, scan), len(records)))
    reader = peer.open(folder)
    rates |= random_rates(reader, records)
    reader.close()
    stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return rates | {
        "size": stored / size,
        "version": f"{peer.package} {metadata.version(peer.package)}",
    }


if __name__ == "__main__":
    name, workload, scratch = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    print(json.dumps(measure(PEERS[name], workloads.load(workload, scratch), scratch / "cell")))
