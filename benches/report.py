"""Writes results into docs/benchmarks.md, between its markers, and draws its chart."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Results = list[dict[str, Any]]

OPERATIONS = ("write", "scan", "get", "batch")
LABELS = {"small": "100 B", "text": "2 KB prose", "text_xl": "2 KB", "blob": "110 KB"}
PLAIN = [
    "recshard",
    "bagz",
    "bagz-memidx",
    "lmdb",
    "granular",
    "lance",
    "arrayrecord-g1",
    "arrayrecord-1M",
]
ZSTD = ["recshard-zstd", "bagz-zstd", "arrayrecord-g1-zstd"]
SOLID = ["recshard-solid-zstd", "arrayrecord-1M-zstd"]
# In each, the first is compared with the rest.
CELLS = [("small", PLAIN), ("text_xl", PLAIN), ("blob", PLAIN), ("small", ZSTD), ("text", ZSTD)]
CELLS += [("small", SOLID), ("text_xl", SOLID)]


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header.split(" | "), ["---"] * (header.count("|") + 1), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def short(rate: float | None) -> str:
    if rate is None:
        return ""
    return f"{rate / 1e6:.3g}M" if rate >= 999_500 else f"{rate / 1e3:.3g}k"


def jobs(results: Results) -> str:
    rows, sizes = [], []
    for result in results:
        peers = dict(result["rates"])
        ours, bare = peers.pop("recshard"), peers.pop("bare", None)
        ratio = ours / max(peers.values())
        rows.append(
            [
                result["job"],
                short(ours),
                ", ".join(f"{name} {short(rate)}" for name, rate in peers.items()),
                f"{ratio:.2f}" if ratio >= 1 else f"**{ratio:.2f}**",
                f"{ours / bare:.2f}" if bare else "",
            ]
        )
        if result["sizes"]:
            name = result["job"].removesuffix(" into Arrow")
            sizes.append([name, *(round(size / 1e6) for size in result["sizes"].values())])
    return (
        table("job | recshard | peers | over the best peer | over a bare array", rows)
        + "\n"
        + table("MB on disk | recshard | Parquet | Lance", sizes)
    )


def contests(results: Results) -> Iterator[tuple[str, str, list[tuple[float, str]]]]:
    """For each operation and the size: our figure over the best peer's, and that peer."""
    cell = {(result["workload"], result["peer"]): result for result in results}
    for workload, (ours, *peers) in CELLS:
        ratios = []
        for measure in (*OPERATIONS, "size"):
            theirs = [
                (cell[workload, p][measure], p) for p in peers if measure in cell[workload, p]
            ]
            best, peer = min(theirs) if measure == "size" else max(theirs)
            ratios.append((cell[workload, ours][measure] / best, peer))
        yield workload, ours, ratios


def formats(results: Results) -> str:
    def ratio(value: float, peer: str) -> str:
        return f"{value:.2f}" if value >= 1 else f"**{value:.2f}** ({peer})"

    ratios = [
        [ours, LABELS[workload], *(ratio(*rate) for rate in rates), f"{size:.2f}"]
        for workload, ours, (*rates, (size, _)) in contests(results)
    ]
    versions = ", ".join(sorted({result["version"] for result in results}))
    header = "format | records | write | scan | get | batch of 256 | size"
    return f"{table(header, ratios)}\n{versions}.\n"


def rates_as_csv(results: Results) -> str:
    """Each format's records a second, and its size over that of the records."""
    rows = [["format", "records", *OPERATIONS, "size"]]
    for r in results:
        rates = [f"{float(f'{r[op]:.3g}'):.0f}" if r.get(op) else "" for op in OPERATIONS]
        rows.append([r["peer"], LABELS[r["workload"]], *rates, f"{r['size']:.3f}"])
    return "".join(",".join(row) + "\n" for row in rows)


def chart(results: Results) -> str:
    bars = [
        (f"{LABELS[workload]} {operation}", ratio, peer)
        for workload, ours, ratios in contests(results)
        if ours == "recshard"
        for operation, (ratio, peer) in zip(OPERATIONS, ratios, strict=False)
    ]
    unit, height = 380 / math.ceil(max(ratio for _, ratio, _ in bars)), 22 * len(bars) + 64
    shapes = [f'<rect width="660" height="{height}" fill="white"/>']
    shapes += [
        '<text x="12" y="22" font-weight="bold">Speed over the fastest uncompressed peer</text>'
    ]
    for place, (label, ratio, peer) in enumerate(bars):
        y, colour = 36 + 22 * place, "#2b6cb0" if ratio >= 1 else "#c05621"
        shapes += [
            f'<text x="112" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="120" y="{y}" width="{ratio * unit:.0f}" height="17" fill="{colour}"/>',
            f'<text x="{126 + max(ratio, 1) * unit:.0f}" y="{y + 13}">{ratio:.2f} × {peer}</text>',
        ]
    shapes += [
        f'<path d="M{120 + unit:.0f} 32V{height - 24}" stroke="black" stroke-dasharray="3"/>'
    ]
    shapes += [f'<text x="{120 + unit:.0f}" y="{height - 10}" text-anchor="middle">as fast</text>']
    frame = f'xmlns="http://www.w3.org/2000/svg" width="660" height="{height}"'
    return "\n".join(
        [f'<svg {frame} font-family="sans-serif" font-size="13">', *shapes, "</svg>\n"]
    )


def library(results: Results) -> str:
    scans = [
        [f"{r['size']:,} B", *(f"{r['limit'] / r[way]:.2f}" for way in ("one_thread", "default"))]
        for r in results
        if r["name"] == "scan"
    ]

    def growth(name: str) -> Iterator[list[str]]:
        costs = [result for result in results if result["name"] == name]
        for a, b in zip(costs, costs[len(costs) // 2 :], strict=False):
            ratio, heaps = b["ns"] / a["ns"], f"{a['heap'] / 1e6:.1f}, {b['heap'] / 1e6:.1f}"
            yield [a["step"], f"{a['ns']:.0f}", f"{b['ns']:.0f}", f"{ratio:.2f}", heaps]

    return "\n".join(
        [
            table("mapped scan of | on one thread | on all", scans),
            table(
                "2 KB records | ns at 1 GB | ns at 10 GB | ratio | peak heap, MB", growth("cost")
            ),
            table(
                "14 numbers | ns at 1M rows | ns at 10M | ratio | peak heap, MB", growth("typed")
            ),
            f"One shard of {results[-1]['bytes'] / 2**30:.2f} GiB was read back equal.\n",
        ]
    )


def command(results: Results) -> str:
    rows = [
        [
            f"`{r['name']}`",
            f"{r['seconds']:.2f}",
            f"{r['limit']:.2f}",
            f"{r['seconds'] / r['limit']:.2f}",
        ]
        for r in results
    ]
    return table("command | seconds | the other's | ratio", rows)


def parity(results: Results) -> str:
    small, large = results
    took = {name: seconds for name, (seconds, _) in large["steps"].items()}
    rows = []
    for name, peer in [("protect", "par2 create"), ("restore", "par2 repair")]:
        growth = took[name] / large["bytes"] / (small["steps"][name][0] / small["bytes"])
        peaks = ", ".join(f"{result['steps'][name][1] / 2**20:.0f}" for result in results)
        figures = [took[name], took[peer], took[peer] / took[name], took[name] / took["validate"]]
        rows.append([f"`{name}`", *(f"{figure:.2f}" for figure in [*figures, growth]), peaks])
    costs = " and ".join(f"{result['parity'] / result['bytes']:.2%}" for result in results)
    header = (
        "2 GB | seconds | par2's | times as fast | over `validate` | "
        "time a byte, over that at 200 MB | peak MiB at 200 MB, 2 GB"
    )
    return f"{table(header, rows)}\nThe parity takes {costs} of the two datasets.\n"


def cold(results: Results) -> str:
    rows = [[LABELS[r["workload"]], *map(round, r["rates"].values())] for r in results]
    return table(" | ".join(["records", *results[0]["rates"]]), rows)


def remote(results: Results) -> str:
    rows = [
        [
            LABELS[r["workload"]] + (f", in {r['lanes']} lanes" if r.get("lanes") else ""),
            round(r["direct"]),
            round(r["delayed"]),
            f"{r['delayed'] / r['direct']:.2f}",
        ]
        for r in results
    ]
    return table("records | MB/s | with 30 ms added | ratio", rows)


def manifest(seconds: float) -> str:
    return f"Opening 10^10 records in 100,000 shards and planning an epoch takes {seconds:.2f} s.\n"


def publish(part: str, results: Any, docs: Path) -> None:
    text, page = globals()[part](results), docs / "benchmarks.md"
    print(text)
    section = re.compile(f"(?<=<!-- {part} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    # Once: an empty section would match again, up to the end of the next.
    page.write_text(section.sub(lambda _: text + "\n", page.read_text("utf-8"), count=1), "utf-8")
    if part == "formats":
        (docs / "benchmarks.svg").write_text(chart(results), "utf-8")
        (docs / "benchmarks.csv").write_text(rates_as_csv(results), "utf-8")
