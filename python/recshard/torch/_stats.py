"""Counts how long a training loop waits for its batches, and on what."""

import time
from collections.abc import Iterator
from typing import TypedDict

from .._native import Epoch
from ._workers import BatchResult


class Stats(TypedDict):
    """See `Loader.stats`."""

    batches: int
    waited: float
    storage: float
    decoding: float
    copy: float


def no_waits() -> Stats:
    return Stats(batches=0, waited=0.0, storage=0.0, decoding=0.0, copy=0.0)


def timed(results: Iterator[BatchResult], epoch: Epoch, stats: Stats) -> Iterator[BatchResult]:
    """Adds the wait for each of `results` to `stats`, as one for storage or for decoding."""
    counted, started = 0.0, time.perf_counter()
    for result in results:
        waited, of_epoch = time.perf_counter() - started, epoch._storage_wait
        storage = min(waited, of_epoch - counted + waited * result.reading_share)
        stats["storage"] += storage
        stats["decoding"] += waited - storage
        yield result
        counted, started = of_epoch, time.perf_counter()
