"""Measures `map` and `add_columns` beside `datasets`, and `copy`: curating.py SCRATCH [JOB ...]

The jobs are tokenize, cheap, images, growth and copy. Both libraries get two worker processes,
whose start is included. Every figure is the median of its rounds. `tokenize` downloads GPT-2's
tokenizer.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import psutil
import pyarrow as pa
import workloads

import recshard

WORKERS, BATCH, ROUNDS = 2, 1000, 3


def store(table: pa.Table, folder: Path, **features: Any) -> tuple[recshard.Dataset, Any]:
    """The table in each library's own format, with its defaults."""
    theirs = datasets.Dataset(table, fingerprint=folder.name)
    for name, feature in features.items():
        theirs = theirs.cast_column(name, feature)
    theirs.save_to_disk(folder / "theirs")
    return recshard.convert(table, folder / "ours"), datasets.load_from_disk(folder / "theirs")


def compare(
    name: str,
    folder: Path,
    field: str,
    ours: Callable[[Path], recshard.Dataset],
    theirs: Callable[..., Any],
) -> None:
    """Times the two in turn, and checks that they agree on a sample of the new `field`."""
    out, seconds = folder / "out", dict[str, list[float]](ours=[], theirs=[])
    options = {"num_proc": WORKERS, "cache_file_name": str(out / "mapped.arrow")}
    ways: dict[str, Callable[[], Any]] = {
        "ours": lambda: ours(out),
        "theirs": lambda: theirs(**options),
    }
    samples = {}
    for way in list(ways) * ROUNDS:
        out.mkdir()
        start = time.perf_counter()
        result = ways[way]()
        seconds[way].append(time.perf_counter() - start)
        count = len(result)
        samples[way] = [result[index][field] for index in range(0, count, count // 100)]
        del result
        shutil.rmtree(out)
    assert samples["ours"] == samples["theirs"]
    own, other = (statistics.median(times) for times in seconds.values())
    print(f"{name}, {count:,} records: {own:.2f} s against {other:.2f} s, {other / own:.2f} times")


def tokenize(folder: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=10**9)
    texts = [json.loads(document)["text"] for document in workloads.text()]
    table = pa.table({"text": list(itertools.islice(itertools.cycle(texts), 50_000))})
    ours, theirs = store(table, folder)

    def encode(texts: list[str]) -> Any:
        return tokenizer(texts, return_attention_mask=False)["input_ids"]

    def of_records(records: list[Any]) -> Any:
        return [{"input_ids": ids} for ids in encode([record["text"] for record in records])]

    def of_columns(columns: Any) -> Any:
        return {"input_ids": encode(columns["text"])}

    compare(
        "tokenizing",
        folder,
        "input_ids",
        lambda out: ours.map(of_records, out, workers=WORKERS, batch_size=BATCH),
        lambda **options: theirs.map(of_columns, batched=True, remove_columns="text", **options),
    )


def sentences(count: int) -> pa.Table:
    """Rows of an id, a label and about 100 characters of prose."""
    prose = " ".join(json.loads(document)["text"] for document in workloads.text())
    starts = np.random.default_rng(0).integers(len(prose) - 100, size=count).tolist()
    texts = [prose[start : start + 100] for start in starts]
    return pa.table({"id": np.arange(count), "label": np.arange(count) % 10, "text": texts})


def lower(record: Any) -> Any:
    record["text"] = record["text"].lower()
    return record


def cheap(folder: Path) -> None:
    ours, theirs = store(sentences(1_000_000), folder)

    def of_columns(columns: Any) -> Any:
        return {"text": [text.lower() for text in columns["text"]]}

    compare(
        "lower case, a record at a time",
        folder,
        "text",
        lambda out: ours.map(lower, out, workers=WORKERS),
        lambda **options: theirs.map(lower, **options),
    )
    compare(
        "lower case, in batches",
        folder,
        "text",
        lambda out: ours.map(lambda rs: map(lower, rs), out, workers=WORKERS, batch_size=BATCH),
        lambda **options: theirs.map(of_columns, batched=True, **options),
    )


def images(folder: Path) -> None:
    files = workloads.blob()
    image = pa.chunked_array([pa.array(files)] * 4)
    table = pa.table({"image": image, "label": np.arange(len(image)) % 1000})
    ours, theirs = store(table, folder, image=datasets.Image(decode=False))

    def group(label: int) -> Any:
        return {"group": label // 10}

    compare(
        "a column beside images",
        folder,
        "group",
        lambda out: ours.add_columns(
            lambda record: group(record["label"]), out, workers=WORKERS, fields="label"
        ),
        lambda **options: theirs.map(group, input_columns="label", **options),
    )


def worker_memory(is_done: threading.Event) -> Iterator[int]:
    """Samples of each worker's own memory, without the files that it has mapped."""
    while not is_done.wait(0.05):
        for worker in psutil.Process().children():
            try:
                memory = worker.memory_info()
            except psutil.Error:
                continue
            yield memory.rss - memory.shared


def growth(folder: Path) -> None:
    table = sentences(1_000_000)
    for copies in 1, 10:
        source = recshard.convert(pa.concat_tables([table] * copies), folder / f"{copies}")
        seconds, is_done, memory = [], threading.Event(), list[int]()
        sampler = threading.Thread(target=memory.extend, args=[worker_memory(is_done)])
        sampler.start()
        for _ in range(ROUNDS):
            start = time.perf_counter()
            source.map(lower, folder / "out", workers=WORKERS)
            seconds.append(time.perf_counter() - start)
            shutil.rmtree(folder / "out")
        is_done.set()
        sampler.join()
        each, peak = statistics.median(seconds) / len(source) * 1e9, max(memory) >> 20
        print(f"lower case, {len(source):,} records: {each:.0f} ns each, {peak} MiB a worker")


def copy(folder: Path) -> None:
    files, out = workloads.blob(), folder / "out"
    for copies in 1, 10:
        source = folder / f"{copies}"
        size = recshard.convert(files[:2000] * copies, source).record_bytes
        lines = (
            f"{sys.executable} -m recshard copy -q {source} {out}",
            f"cp -r {source} {out} && sync",
        )
        seconds: dict[str, list[float]] = {line: [] for line in lines}
        for line in lines * 5:
            os.sync()
            start = time.perf_counter()
            subprocess.run(line, shell=True, check=True)
            seconds[line].append(time.perf_counter() - start)
            shutil.rmtree(out)
        own, other = map(statistics.median, seconds.values())
        print(f"copy of {size / 1e6:,.0f} MB: {own:.2f} s against {other:.2f} s for cp and sync")


if __name__ == "__main__":
    datasets.disable_progress_bars()
    for job in (tokenize, cheap, images, growth, copy):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            with tempfile.TemporaryDirectory(dir=sys.argv[1]) as temporary:
                job(Path(temporary))
