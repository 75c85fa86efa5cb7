"""Measures what docs/benchmarks.md shows: run.py SCRATCH [PART...]. See scripts/bench."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import commands
import healing
import remote
import report
from peers import PEERS

ROOT = Path(__file__).parents[1]
COMMAND = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "recshard"


def json_lines(*command: str | Path) -> list[dict[str, Any]]:
    output = subprocess.check_output(command, cwd=ROOT)
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]


def formats(scratch: Path) -> list[dict[str, Any]]:
    cells = []
    for workload, names in report.CELLS:
        for name in names:
            print(workload, PEERS[name].name, file=sys.stderr)
            (rates,) = json_lines(sys.executable, "benches/measure.py", name, workload, scratch)
            cells.append({"peer": name, "workload": workload} | rates)
    return cells


PARTS: dict[str, Callable[[Path], Any]] = {
    "jobs": lambda scratch: json_lines(sys.executable, "benches/jobs.py", scratch),
    "formats": formats,
    "library": lambda _: json_lines("cargo", "bench", "-q", "-p", "recshard", "--bench", "limits"),
    "command": lambda scratch: list(commands.beside_their_limits(scratch, COMMAND)),
    "parity": lambda scratch: list(healing.beside_par2(scratch, COMMAND)),
    "cold": lambda scratch: list(commands.from_a_cold_cache(scratch)),
    "remote": lambda scratch: list(remote.scans(scratch)),
    "manifest": remote.huge_manifest,
}

if __name__ == "__main__":
    scratch = Path(sys.argv[1]).resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or PARTS:
        results = PARTS[part](scratch)
        (scratch / f"{part}.json").write_text(json.dumps(results))
        report.publish(part, results, ROOT / "docs")
