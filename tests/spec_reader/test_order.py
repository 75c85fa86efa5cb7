import json
import random
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from order import (
    Options,
    derive,
    grouped,
    in_lanes,
    joined,
    mixed,
    of_concatenation,
    of_selection,
    permute,
    windowed,
)

import recshard

SPEC = (Path(__file__).parents[2] / "SPEC.md").read_text("utf-8")


def test_the_vectors_follow_from_the_text():
    rows = re.findall(r"^\| ((?:\d+ \| ){5}\[.*) \|$", SPEC, re.MULTILINE)
    assert len(rows) == 4
    for row in rows:
        size, shards, window, seed, epoch, first, last = map(json.loads, row.split("|"))
        key, each = derive(seed, epoch), size // shards
        if window:
            order = windowed([range(at, at + each) for at in range(0, size, each)], 10, key, window)
        else:
            order = [permute(size, key, position) for position in range(size)]
        assert (order[:6], order[-1]) == (first, last)


def vectors(heading):
    """The rows of the table under `heading`."""
    section = SPEC.partition(f"### {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| ([\d\[].*) \|$", section, re.MULTILINE)
    assert len(rows) >= 3
    return [[json.loads(cell) for cell in row.split("|")] for row in rows]


def even_shards(size, count=1):
    shards = [range(at, at + size // count) for at in range(0, size, size // count)]
    return [[list(shard[at : at + 10]) for at in range(0, len(shard), 10)] for shard in shards]


def vector_options(lanes, window):
    return Options(derive(42, 7), lanes or None, window or None)


def lanes_vector(size, shards, lanes, window):
    return in_lanes(even_shards(size, shards), vector_options(lanes, window))


def mix_vector(sizes, phases, length, lanes, window, periodic_until=0):
    sources = [even_shards(size) for size in sizes]
    return mixed(sources, dict(phases), length, vector_options(lanes, window), periodic_until)


def grouping_vector(size, group, lanes):
    options = vector_options(lanes, 0)
    order = unsorted_order(even_shards(size), options)
    return grouped(order, [7 * n % 31 for n in range(size)], 100, group, options)


def unsorted_order(shards, options):
    if options.lanes or options.window:
        return in_lanes(shards, options)
    return options.shuffled(joined(joined(shards)), options.key)


@pytest.mark.parametrize(
    ("heading", "make"),
    [
        ("Lanes", lanes_vector),
        ("Mixes", mix_vector),
        ("Mixes that began in version 1", mix_vector),
        ("Grouping by length", grouping_vector),
    ],
)
def test_the_vectors_of_the_other_orders_follow_from_the_text(heading, make):
    for *arguments, first, total in vectors(heading):
        order = make(*arguments)
        assert (order[:6], sum(p * n for p, n in enumerate(order))) == (first, total)


class Source:
    """A dataset or view, with what the text says an order needs to know of it."""

    def __init__(self, view, shards, lengths, size):
        self.view, self.shards, self.lengths, self.size = view, shards, lengths, size

    def select(self, indices, view=None):
        view = self.view.select(indices) if view is None else view
        shards = of_selection(self.shards, indices, self.size)
        return Source(view, shards, [self.lengths[n] for n in indices], self.size)


def chunks_on_disk(folder):
    shards, base = [], 0
    for listed in json.loads((folder / "manifest.json").read_text())["shards"]:
        data, at, chunks = (folder / listed["name"]).read_bytes(), 24, []
        while at < len(data) - 48:
            count, stored = struct.unpack_from("<II", data, at + 4)
            chunks += [list(range(base, base + count))] if count else []
            at, base = at + 72 + stored, base + count
        shards += [chunks] if chunks else []
    return shards


def stored(folder, records, lengths, **options):
    dataset = recshard.convert(records, folder, compression="none", sync=False, **options)
    return Source(dataset, chunks_on_disk(folder), lengths, dataset.record_bytes // len(dataset))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, rng, found = tmp_path_factory.mktemp("orders"), random.Random(0), []
    for size, shards, chunk_size in [(3, 1, 99), (61, 5, 99), (700, 37, 150), (2600, 3, 900)]:
        lengths = [rng.randrange(40) for _ in range(size)]
        records = [{"tokens": np.zeros(length, "u1")} for length in lengths]
        options = {"shards": shards, "chunk_size": chunk_size}
        found.append(stored(folder / str(size), records, lengths, **options))
    small, many = found[1:3]
    assert len(many.shards) > 32 and len({len(chunk) for chunk in joined(many.shards)}) > 2

    wide = [{"wide": bytes(30_000)}] * 700
    wide = stored(folder / "wide", wide, None, shards=2, chunk_size=200_000)
    both = recshard.zip([many.view, wide.view])
    zipped = Source(both, wide.shards, many.lengths, many.size + wide.size)
    parts = [small, many, small]
    lengths = joined([part.lengths for part in parts])
    size = sum(part.size * len(part.lengths) for part in parts) // len(lengths)
    shards = of_concatenation([part.shards for part in parts])
    chained = Source(recshard.concat([part.view for part in parts]), shards, lengths, size)
    return [
        *found,
        chained,
        chained.select(sorted(rng.choices(range(822), k=300))),
        many.select(range(700)[33:650], many.view[33:650]),
        many.select(range(700)[5::9], many.view[5::9]),
        Source(both.select_columns(["tokens"]), many.shards, many.lengths, many.size),
        zipped.select(rng.choices(range(700), k=200)),
        zipped,
        many.select(range(700)[::-2], many.view[::-2]),
    ]


def random_epoch(rng):
    """The arguments of `epoch`, and the same as `Options`."""
    seed, epoch = rng.getrandbits(64), rng.randrange(9)
    shape = {
        "lanes": rng.choice([None, 1, 2, 3, 8, 64, 1000]),
        "window": rng.choice([None, None, 1, 3, 50]),
        "shuffle": rng.random() < 0.8,
    }
    arguments = {"seed": seed, "epoch": epoch, **shape}
    if rng.random() < 0.4:
        arguments |= {"by_length": "tokens", "group": rng.choice([1, 3, 4, 64])}
    return arguments, Options(derive(seed, epoch), **shape)


@pytest.mark.parametrize("seed", range(96))
def test_the_package_orders_datasets_and_views_as_the_text_says(sources, seed):
    source = sources[seed % len(sources)]
    arguments, options = random_epoch(random.Random(seed))
    if options.window and "group" not in arguments:
        # That would be the windowed shuffle, which has vectors of its own.
        arguments["lanes"] = options.lanes = options.lanes or 5
    order = unsorted_order(source.shards, options)
    if "group" in arguments:
        order = grouped(order, source.lengths, source.size, arguments["group"], options)
    assert source.view.epoch(**arguments).indices().tolist() == order, arguments


@pytest.mark.parametrize("seed", range(48))
def test_the_package_mixes_as_the_text_says(sources, seed):
    rng = random.Random(seed)
    parts = rng.choices(sources[:9], k=rng.randint(1, 5))
    length, weights = rng.choice([7, 400, 2500]), {}
    for start in [0, *sorted(rng.sample(range(1, length), rng.randrange(4)))]:
        shares = [rng.choice([0, 1, 3, 0.1, 1e-20, rng.random()]) for _ in parts]
        shares[rng.randrange(len(parts))] = 2
        is_repeat = weights and rng.random() < 0.3
        weights[start] = [2 * share for share in weights[max(weights)]] if is_repeat else shares
    given = weights if seed % 4 else None
    weights = given or {0: [len(part.lengths) for part in parts]}
    arguments, options = random_epoch(rng)
    order = mixed([part.shards for part in parts], weights, length, options)
    if "group" in arguments:
        lengths = joined([part.lengths for part in parts])
        size = sum(part.size * len(part.lengths) for part in parts) // len(lengths)
        order = grouped(order, lengths, size, arguments["group"], options)
    mix = recshard.mix([part.view for part in parts], given, length)
    assert mix.epoch(**arguments).indices().tolist() == order, (arguments, weights)
