"""The order of an epoch, written from SPEC.md alone."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from reader import mix

ALL_BITS = 2**64 - 1

T = TypeVar("T")
Shard = list[list[int]]  # The record numbers of each chunk.


def derive(key: int, number: int) -> int:
    return mix(mix(key) ^ number)


def permute(size: int, key: int, position: int) -> int:
    bits = max(6, (size - 1).bit_length())
    lows, highs = 1 << bits // 2, 1 << bits - bits // 2
    while True:
        high, low = divmod(position, lows)
        for turn in range(4):
            high ^= mix(derive(key, 2 * turn) ^ low) % highs
            low ^= mix(derive(key, 2 * turn + 1) ^ high) % lows
        position = high * lows + low
        if position < size:
            return position


def deal(items: list[range], key: int, most: int) -> list[list[range]]:
    size, parts = len(items), -(-len(items) // most)
    shuffled = [items[permute(size, key, place)] for place in range(size)]
    return [shuffled[size * part // parts : size * (part + 1) // parts] for part in range(parts)]


def windowed(shards: list[range], per_chunk: int, key: int, window: int) -> list[int]:
    order = []
    for g, group in enumerate(deal(shards, key, 128)):
        group_key = derive(key ^ ALL_BITS, g)
        chunks = [s[at : at + per_chunk] for s in group for at in range(0, len(s), per_chunk)]
        for w, part in enumerate(deal(chunks, group_key, window)):
            records = [number for chunk in part for number in chunk]
            window_key = derive(group_key ^ ALL_BITS, w)
            order += [records[permute(len(records), window_key, p)] for p in range(len(records))]
    return order


@dataclass
class Options:
    key: int
    lanes: int | None = None
    window: int | None = None
    shuffle: bool = True

    def shuffled(self, items: list[T], key: int) -> list[T]:
        if not self.shuffle:
            return items
        return [items[permute(len(items), key, place)] for place in range(len(items))]


def cut(items: list[T], most: int) -> list[list[T]]:
    size, parts = len(items), -(-len(items) // most)
    return [items[size * part // parts : size * (part + 1) // parts] for part in range(parts)]


def joined(lists: list[list[T]]) -> list[T]:
    return [item for items in lists for item in items]


def each_lane(shards: list[Shard], count: int, options: Options, first: int = 0) -> list[list[int]]:
    """The items of each of `count` lanes, whose runs start with that of the lane `first`."""
    total, in_turn = len(joined(joined(shards))), [*range(first, count), *range(first)]
    owners = iter([lane for lane in in_turn for _ in range(lane, total, count)])
    lanes: list[list[int]] = [[] for _ in range(count)]
    for g, group in enumerate(cut(options.shuffled(shards, options.key), 16)):
        group_key = derive(options.key ^ ALL_BITS, g)
        overlaps: dict[int, list[list[int]]] = {}
        for chunk in options.shuffled(joined(group), group_key):
            pieces: dict[int, list[int]] = {}
            for number in chunk:
                pieces.setdefault(next(owners), []).append(number)
            for lane, piece in pieces.items():
                overlaps.setdefault(lane, []).append(piece)
        start = 0
        for lane, chunks in overlaps.items():
            for window in map(joined, cut(chunks, options.window or 4)):
                lanes[lane] += options.shuffled(window, derive(group_key ^ ALL_BITS, start))
                start += len(window)
    return lanes


def in_lanes(shards: list[Shard], options: Options) -> list[int]:
    count = options.lanes or 1
    lanes = each_lane(shards, count, options)
    return [lanes[p % count][p // count] for p in range(len(joined(lanes)))]


Weights = list[tuple[int, int]]  # Pairs of a source and its weight, which is above 0.
# Takes the place where the second half starts, both halves' weights, and a number of items.
Split = Callable[[int, int, int, int], int]


def to_integers(shares: list[float]) -> Weights:
    integers = [math.floor(share / max(shares) * 2**52) for share in shares]
    return [(source, weight) for source, weight in enumerate(integers) if weight]


def pick(weights: Weights, item: int, split: Split, place: int = 0) -> int:
    """The source of a segment's item. `place` is that of the first of `weights` among all."""
    if len(weights) == 1:
        return weights[0][0]
    first, second = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    halves = (place + len(first), sum(w for _, w in first), sum(w for _, w in second))
    before = split(*halves, item)
    if split(*halves, item + 1) > before:
        return pick(first, before, split, place)
    return pick(second, item - before, split, place + len(first))


def random_split(segment_key: int) -> Split:
    def split(middle: int, first: int, second: int, k: int) -> int:
        light, whole = min(first, second), first + second

        def random(n: int, limit: int) -> int:
            return derive(derive(segment_key, middle), n) * limit // 2**64

        def start(j: int) -> int:
            return j * whole // light

        def had(j: int) -> int:
            return j - 1 if random(2 * j, whole) < j * whole % light else j

        j = ((k + 1) * light - 1) // whole
        size, own = start(j + 1) - start(j), had(j + 1) - had(j)
        lighter = had(j) + ((k - start(j)) * own + random(2 * j + 1, size)) // size
        return lighter if first <= second else k - lighter

    return split


def periodic_split(lane: int, lanes: int) -> Split:
    def split(_: int, first: int, second: int, k: int) -> int:
        whole = first + second
        return (k * first + whole * (2 * lane + 1) // (2 * lanes)) // whole

    return split


def mixed(
    sources: list[list[Shard]],
    weights: dict[int, list[float]],
    length: int,
    options: Options,
    periodic_until: int = 0,
) -> list[int]:
    """Each source counts its records from 0, and the result numbers them as a concatenation."""
    phases: list[tuple[int, Weights]] = []
    for start, shares in sorted(weights.items()):
        if not phases or phases[-1][1] != to_integers(shares):
            phases.append((start, to_integers(shares)))
    sizes = [len(joined(joined(shards))) for shards in sources]
    bases, lanes = [0, *accumulate(sizes)], options.lanes or 1
    first_sizes = [size if s in dict(phases[0][1]) else 0 for s, size in enumerate(sizes)]
    is_by_lengths = phases[0][1] == to_integers([float(size) for size in first_sizes])
    pattern_key = derive((options.key if options.shuffle else 0) ^ ALL_BITS, ALL_BITS)
    passes: dict[tuple[int, int, bool], list[list[int]]] = {}

    def lanes_of(source: int, t: int, is_rotated: bool) -> list[list[int]]:
        if (source, t, is_rotated) not in passes:
            key, count = (
                derive(derive(options.key ^ ALL_BITS, source), t),
                min(lanes, sizes[source]),
            )
            first = derive(key, ALL_BITS) % count if is_rotated and options.shuffle else 0
            if options.lanes or (options.window and options.shuffle):
                found = each_lane(sources[source], count, replace(options, key=key), first)
            else:
                found = [options.shuffled(list(range(sizes[source])), key)]
            passes[source, t, is_rotated] = found
        return passes[source, t, is_rotated]

    def turn(source: int, lane: int) -> int:
        return (lane - sum(first_sizes[:source])) % lanes if first_sizes[source] else lane

    def records_of_lane(lane: int) -> list[int]:
        starts = [len(range(lane, start, lanes)) for start, _ in phases]
        boundary = len(range(lane, periodic_until, lanes))
        counts: Counter[int] = Counter()
        at_boundary: Counter[int] = Counter()
        records, end = [], 0
        for item in range(len(range(lane, length, lanes))):
            if item in (end, boundary, *starts):
                phase = max(at for at, start in enumerate(starts) if start <= item)
                first_item, own, end = item, phases[phase][1], -1
                split = random_split(derive(derive(pattern_key, lane), item))
                if item < boundary:
                    split = periodic_split(lane, lanes)
                elif item == boundary:
                    at_boundary = counts.copy()
                if item == boundary and phase == 0 and is_by_lengths:
                    turns = {s: lane if periodic_until else turn(s, lane) for s, _ in own}
                    left = [
                        (s, len(range(t, sizes[s], lanes)) - counts[s]) for s, t in turns.items()
                    ]
                    if quotas := [(s, quota) for s, quota in left if quota > 0]:
                        own, end = quotas, item + sum(quota for _, quota in quotas)
            source = pick(own, item - first_item, split)
            c, size = counts[source], sizes[source]
            counts[source] += 1
            old_lane = lane % min(lanes, size)
            m = len(range(old_lane, size, min(lanes, size)))
            end_of_old_pass = m * math.ceil(max(1, at_boundary[source]) / m)
            if item < boundary or (periodic_until and c < end_of_old_pass):
                number = lanes_of(source, c // m, False)[old_lane][c % m]
            else:
                t, p = divmod(c * lanes + turn(source, lane), size)
                number = lanes_of(source, t, True)[p % lanes][p // lanes]
            records.append(bases[source] + number)
        return records

    each = [records_of_lane(lane) for lane in range(min(lanes, length))]
    return [each[position % lanes][position // lanes] for position in range(length)]


def grouped(
    order: list[int], lengths: list[int], record_size: int, group: int, options: Options
) -> list[int]:
    lanes = options.lanes or 1
    size = step = math.lcm(group, lanes)
    while size < max(256 * group, 1024 * lanes, min(2**16, 2**29 // (record_size + 8))):
        size += step
    result: list[int] = []
    for k, start in enumerate(range(0, len(order), size)):
        span = order[start : start + size]
        for lane in range(lanes):
            span[lane::lanes] = sorted(span[lane::lanes], key=lambda number: lengths[number])
        whole = len(span) // group
        groups = [span[at * group : (at + 1) * group] for at in range(whole)]
        result += joined(options.shuffled(groups, derive(derive(options.key, ALL_BITS), k)))
        result += span[whole * group :]
    return result


def of_selection(shards: list[Shard], indices: list[int] | range, size: int) -> list[Shard]:
    """The shards of a slice or selection, whose parent has `shards` and records of `size`."""
    if not isinstance(indices, range) and indices != sorted(indices):
        each, numbers = max(1, 2**20 // (size + 8)), list(range(len(indices)))
        chunks = [numbers[at : at + each] for at in range(0, len(numbers), each)]
        return [chunks[at : at + 256] for at in range(0, len(chunks), 256)]
    places: dict[int, list[int]] = {}
    for place, index in enumerate(indices):
        places.setdefault(index, []).append(place)
    kept = []
    for shard in shards:
        chunks = [sorted(joined([places.get(n, []) for n in chunk])) for chunk in shard]
        kept.append(sorted(chunk for chunk in chunks if chunk))
    return sorted(shard for shard in kept if shard)


def of_concatenation(parts: list[list[Shard]]) -> list[Shard]:
    shards: list[Shard] = []
    for part in parts:
        base = len(joined(joined(shards)))
        shards += [[[base + n for n in chunk] for chunk in shard] for shard in part]
    return shards
