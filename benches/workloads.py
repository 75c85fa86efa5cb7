"""Seeded benchmark workloads: two Arrow tables, and these lists of ``bytes`` records.

small    2,000,000 pickled numeric rows of about 100 B.
text     JSON documents of about 2 KB cut from the toolchain's rust-docs, every
         paragraph used once. The corpus holds only about 5 MB of distinct
         prose, so this stops at about 2,400 records and fits in the L3 cache.
text_xl  200,000 such documents. Each further pass over the corpus has its
         letters permuted, so no passage repeats byte for byte and a chunk
         compresses as it does in ``text``. Use ``text`` to judge trained
         dictionaries or very long windows: the permutation defeats both.
blob     5,000 incompressible records of 50-200 KB, about 110 KB on average.
"""

import html
import itertools
import json
import pickle
import re
import string
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

SEED = 20161  # Changing this invalidates every recorded result.


def small() -> list[bytes]:
    """Pickled ``(features, label)`` rows with 5 to 13 low-precision floats."""
    count = 2_000_000
    rng = np.random.default_rng(SEED)
    spread = 10.0 ** rng.integers(0, 3, 13)
    rows = (rng.standard_normal((count, 13)) * spread).round(2)
    widths = rng.integers(5, 14, count).tolist()
    labels = rng.uniform(5, 50, count).round(1).tolist()
    return [
        pickle.dumps((tuple(row[:width].tolist()), label), protocol=4)
        for row, width, label in zip(rows, widths, labels, strict=True)
    ]


@cache
def _paragraphs() -> list[str]:
    """Every mostly new ``<p>`` of the rust-docs, in document order, without tags."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
    docs = Path(sysroot.strip(), "share", "doc")
    marked_up: dict[bytes, None] = {}
    for page in sorted(docs.rglob("*.html")):
        found = re.findall(rb"<p>([^<]*(?:<(?!/p>)[^<]*)*)</p>", page.read_bytes())
        marked_up.update(dict.fromkeys(found))
    plain = (html.unescape(re.sub(r"<[^>]*>", "", p.decode())) for p in marked_up)
    paragraphs: list[str] = []
    seen: set[tuple[str, ...]] = set()
    for paragraph in plain:
        # The docs repeat themselves with small changes (i8, i16, ...). Left in,
        # those near-copies make the text compress 5:1, unlike real prose.
        words = re.findall(r"[a-z]+", paragraph.lower())
        phrases = set(zip(*(words[i:] for i in range(5)), strict=False))
        if len(phrases - seen) > 0.7 * len(phrases):
            paragraphs.append(" ".join(paragraph.split()))
        seen |= phrases
    if not paragraphs:
        raise FileNotFoundError(f"no HTML in {docs}: add the rust-docs component")
    return paragraphs


def _documents(repeat: bool) -> Iterator[bytes]:
    rng = np.random.default_rng(SEED)
    corpus = "\n".join(_paragraphs())
    ids = itertools.count()
    while True:
        start = 0
        while start < len(corpus):
            end = start + int(np.clip(rng.lognormal(7.3, 0.7), 100, 30_000))
            document = {
                "id": next(ids),
                "source": f"doc-{rng.integers(1 << 32):08x}",
                "score": round(rng.random(), 4),
                "text": corpus[start:end],
            }
            yield json.dumps(document, ensure_ascii=False).encode()
            start = end
        if not repeat:
            return
        letters = "".join(rng.permutation(list(string.ascii_lowercase)))
        table = bytes.maketrans(string.ascii_letters.encode(), (letters + letters.upper()).encode())
        corpus = corpus.encode().translate(table).decode()


def text() -> list[bytes]:
    """JSON documents of real prose, no paragraph repeated."""
    return list(_documents(repeat=False))


def text_xl() -> list[bytes]:
    """``text`` extended to 200,000 records by permuting letters on each pass."""
    return list(itertools.islice(_documents(repeat=True), 200_000))


def blob() -> list[bytes]:
    """Random bytes, sized like JPEG photographs."""
    rng = np.random.default_rng(SEED)
    sizes = rng.triangular(50_000, 80_000, 200_000, 5_000)
    return [rng.bytes(int(size)) for size in sizes]


WORKLOADS: dict[str, Callable[[], list[bytes]]] = {
    "small": small,
    "text": text,
    "text_xl": text_xl,
    "blob": blob,
}


def load(name: str, scratch: Path) -> list[bytes]:
    """The records of a workload, which are kept in `scratch` once they are made."""
    saved = scratch / f"{name}.pickle"
    if not saved.exists():
        saved.write_bytes(pickle.dumps(WORKLOADS[name]()))
    records: list[bytes] = pickle.loads(saved.read_bytes())
    return records


FEATURES = [f"f{number:02}" for number in range(13)]


def numbers(rows: int = 1_000_000) -> pa.Table:
    """Thirteen columns of floats with two decimals, and a label."""
    rng = np.random.default_rng(SEED)
    columns = {name: rng.normal(0, 10.0 ** rng.integers(3), rows).round(2) for name in FEATURES}
    return pa.table({**columns, "label": rng.integers(10, size=rows)})


def documents(scratch: Path) -> pa.Table:
    """Half of ``text_xl`` as a column of text, and a label."""
    texts = pa.array(load("text_xl", scratch)[:100_000]).cast(pa.string())
    return pa.table({"text": texts, "label": np.arange(len(texts)) % 10})
