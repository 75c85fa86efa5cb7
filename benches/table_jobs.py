"""Whole tables into Arrow, and files into each tool's own format."""

import gzip
import subprocess
import sys
from pathlib import Path

import duckdb
import lance
import polars
import pyarrow as pa
import workloads
from contest import Contest
from pyarrow import csv, parquet

import recshard


def into_arrow(folder: Path, table: pa.Table) -> Contest:
    paths = {name: folder / name / "table" for name in ("recshard", "Parquet", "Lance")}
    recshard.convert(table, paths["recshard"])
    lance.write_dataset(table, paths["Lance"])
    paths["Parquet"].parent.mkdir()
    parquet.write_table(table, paths["Parquet"], compression="zstd")

    def labels(read: pa.Table) -> int:
        return int(read["label"].to_numpy().sum())

    def size(name: str) -> int:
        return sum(file.stat().st_size for file in (folder / name).rglob("*") if file.is_file())

    ways = {
        "recshard": lambda: labels(pa.table(recshard.open(paths["recshard"]))),
        "Parquet": lambda: labels(parquet.read_table(paths["Parquet"])),
        "Lance": lambda: labels(lance.dataset(paths["Lance"]).to_table()),
    }
    return Contest(len(table), ways, {name: size(name) for name in paths})


def numbers_to_arrow(folder: Path) -> Contest:
    return into_arrow(folder, workloads.numbers())


def text_to_arrow(folder: Path) -> Contest:
    return into_arrow(folder, workloads.documents(folder.parent))


def conversions(folder: Path, rows: int, kind: str) -> Contest:
    """Of the files `in*`. `kind` is the word for their format in both engines' function names."""
    inputs, theirs = sorted(map(str, folder.glob("in*"))), folder / "out.parquet"

    def by_recshard() -> int:
        command = ["recshard", "convert", *inputs, "-o", "out", "--overwrite", "--quiet"]
        subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True)
        return len(recshard.open(folder / "out"))

    def by_polars() -> int:
        getattr(polars, f"scan_{kind}")(inputs).sink_parquet(theirs, compression="zstd")
        return int(parquet.read_metadata(theirs).num_rows)

    def by_duckdb() -> int:
        query = f"select * from read_{kind}({inputs})"
        duckdb.execute(f"copy ({query}) to '{theirs}' (compression zstd)")
        return int(parquet.read_metadata(theirs).num_rows)

    return Contest(rows, {"recshard": by_recshard, "Polars": by_polars, "DuckDB": by_duckdb})


def convert_csv(folder: Path) -> Contest:
    table = workloads.numbers()
    csv.write_csv(table, folder / "in.csv")
    return conversions(folder, len(table), "csv")


def convert_parquet(folder: Path) -> Contest:
    table = workloads.documents(folder.parent)
    parquet.write_table(table, folder / "in.parquet", row_group_size=10_000)
    return conversions(folder, len(table), "parquet")


def convert_json_lines(folder: Path) -> Contest:
    lines = workloads.documents(folder.parent)["text"].to_pylist()
    for part in range(8):
        with gzip.open(folder / f"in{part}.jsonl.gz", "wt", 1, encoding="utf-8") as file:
            file.write("\n".join(lines[part::8]))
    return conversions(folder, len(lines), "ndjson")
