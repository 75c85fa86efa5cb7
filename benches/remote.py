"""Scans and epochs from S3 with and without latency, and the opening of a huge manifest."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import workloads

import recshard

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
servers, scale = import_module("servers"), import_module("test_scale")


def scans(scratch: Path) -> Iterator[dict[str, Any]]:
    """MB of records a second, opening included. The median of three counts."""
    shutil.rmtree(scratch / "weed", ignore_errors=True)
    (scratch / "weed").mkdir()
    with servers.seaweed(scratch / "weed") as port, servers.Proxy(port) as proxy:
        os.environ |= servers.s3_environment(proxy.port)

        def rate(url: str, lanes: int | None, delay: float) -> float:
            proxy.delay, start = delay, time.perf_counter()
            dataset = recshard.open(url)
            records = dataset.epoch(lanes=lanes) if lanes else dataset
            return sum(map(len, records)) / 1e6 / (time.perf_counter() - start)

        for workload in ("small", "text_xl", "blob"):
            url, proxy.delay = f"s3://bucket/{workload}", 0
            recshard.convert(workloads.load(workload, scratch), url)
            for lanes in (None, 16):
                rates = [(rate(url, lanes, 0), rate(url, lanes, 0.03)) for _ in range(3)]
                direct, delayed = map(median, zip(*rates, strict=True))
                yield {"workload": workload, "lanes": lanes, "direct": direct, "delayed": delayed}


def huge_manifest(scratch: Path) -> float:
    """The seconds that it takes to open 10^10 records in 100,000 shards, and to plan two epochs."""
    (scratch / "huge").mkdir(exist_ok=True)
    scale.write_manifest(scratch / "huge", 100_000, 100_000)
    start = time.perf_counter()
    dataset = recshard.open(scratch / "huge")
    dataset.epoch(), dataset.epoch(window=64)
    return time.perf_counter() - start
