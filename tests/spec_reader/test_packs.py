"""The packs of whole documents in SPEC.md are its vectors, and are what the library gives."""

import random

import numpy as np
import pytest
from order import Options, derive, in_lanes
from packs import whole_packs
from test_order import chunks_on_disk, vectors

import recshard

RULES = ["truncate", "split", "drop"]


def vector_lengths(count, modulus):
    return [n * n % modulus for n in range(count)]


def summed_up(records):
    """`records` lists the documents of each."""
    total = sum(number * sum(documents) for number, documents in enumerate(records))
    return [len(records), records[0], total]


def test_the_vectors_follow_from_the_text():
    rows = vectors("Packs of whole documents")
    assert len(rows) == 6
    for count, modulus, size, rule, *expected in rows:
        runs = whole_packs(vector_lengths(count, modulus), size, RULES[rule])
        records = [[piece.document for piece in record] for run in runs for record in run]
        assert [len(runs), *summed_up(records)] == expected


def stored(folder, lengths, **options):
    """Each token is the number of its document."""
    records = ({"n": np.full(length, n, "i4")} for n, length in enumerate(lengths))
    return recshard.convert(records, folder, **options)


def test_the_library_gives_the_vectors(tmp_path):
    for place, row in enumerate(vectors("Packs of whole documents")):
        count, modulus, size, rule, _, *expected = row
        # A short dataset is repeated, since the lengths repeat too.
        period = stored(tmp_path / str(place), vector_lengths(modulus, modulus))
        documents = recshard.concat([period] * -(-count // modulus))[:count]
        packed = documents.pack("n", size, whole=True, overlong=RULES[rule], positions=True, pad=-1)
        assert len(packed) == expected[0]
        records = [
            r for run in whole_packs(vector_lengths(count, modulus), size, RULES[rule]) for r in run
        ]
        firsts = packed.column("n")[packed.column("positions") == 0]
        assert firsts[firsts >= 0].tolist() == [p.document % modulus for r in records for p in r]


def test_the_runs_are_the_chunks_of_an_order(tmp_path):
    rng = random.Random(0)
    lengths = [rng.randrange(1, 30) for _ in range(4000)]
    packed = stored(tmp_path, lengths, shards=3, chunk_size=2000).pack("n", 32, whole=True)
    ends = [shard[-1][-1] for shard in chunks_on_disk(tmp_path)]
    shards, count = [[] for _ in ends], 0
    for run in whole_packs(lengths, 32):
        first = min(record[0].document for record in run)
        shards[sum(end < first for end in ends)].append(list(range(count, count + len(run))))
        count += len(run)
    order = packed.epoch(seed=42, epoch=7, lanes=3, window=2).indices()
    assert list(order) == in_lanes(shards, Options(derive(42, 7), 3, 2))


@pytest.mark.parametrize("seed", range(24))
def test_every_element_is_where_the_text_puts_it(tmp_path, seed):
    rng = random.Random(seed)
    size, rule = rng.choice([1, 7, 64, 300, 5000]), RULES[seed % 3]
    separators = rng.choice([[], [9]])
    mean, count = (
        size * rng.choice([0.05, 0.3, 0.8]),
        rng.choice([1, 30, min(1500, 400_000 // size)]),
    )
    rows = [
        {"ids": np.arange(n, n + int(mean * rng.lognormvariate(0, 0.8)), dtype="u4")}
        for n in range(count)
    ]
    labels = [{"labels": (2 * row["ids"].astype("i8")).tolist()} for row in rows]
    parts = []
    for name, records in (("ids", rows), ("labels", labels)):
        options = {"shards": rng.randint(1, 5), "chunk_size": rng.choice([500, 1 << 20])}
        recshard.convert(records, tmp_path / name, sync=False, **options)
        if seed % 2:
            recshard.index(tmp_path / name, name)
        parts.append(recshard.open(tmp_path / name))
    view, numbers = recshard.zip(parts), list(range(count))
    if seed % 4 > 1:
        part = slice(rng.randrange(20), None, rng.choice([1, 1, 2, -1]))
        view, numbers = view[part], numbers[part]
    if seed % 5 == 0 and numbers:
        chosen = rng.choices(range(len(numbers)), k=len(numbers))
        view, numbers = view.select(chosen), [numbers[at] for at in chosen]

    options = dict(whole=True, positions=True, segments=True, pad=5, overlong=rule)
    packed = view.pack(["ids", "labels"], size, *separators, **options)
    documents = [rows[n]["ids"].tolist() for n in numbers]
    expected = []
    for run in whole_packs([len(own + separators) for own in documents], size, rule):
        for record in run:
            ids, targets, positions, segments = [], [], [], []
            for segment, (document, start, length) in enumerate(record):
                doubled = [2 * token for token in documents[document]]
                ids += (documents[document] + separators)[start : start + length]
                targets += [-100, *(doubled + separators)[start + 1 : start + length]]
                positions += range(length)
                segments += [segment] * length
            rest = size - len(ids)
            padding = [[5] * rest, [-100] * rest, list(range(rest)), [-1] * rest]
            arrays = zip([ids, targets, positions, segments], padding, strict=True)
            expected.append([own + pad for own, pad in arrays])

    def listed(records):
        names = ["ids", "labels", "positions", "segments"]
        return [[record[name].tolist() for name in names] for record in records]

    assert listed(packed) == expected
    picks = rng.choices(range(len(expected)), k=min(len(expected), 50))
    assert listed(packed.take(picks)) == [expected[at] for at in picks]
