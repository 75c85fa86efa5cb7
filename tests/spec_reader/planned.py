"""Batches by budget and by bucket, written from SPEC.md alone."""

import math
import struct
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, zip_longest

from order import ALL_BITS, Options, Shard, cut, derive, joined

Batch = list[int]


@dataclass
class Rule:
    """The length and the bucket's key of each record, and the limits of a batch."""

    lengths: list[float]
    buckets: list[int]
    budget: float | None = None
    size: int | None = None
    drop_last: bool = False

    def capacity(self, number: int) -> int:
        length, most = self.lengths[number], self.size or 2**20
        if self.budget is None or length == 0:
            return most
        count = math.floor(min(self.budget / length, most))
        return count - 1 if count * length > self.budget else count

    def sort_key(self, number: int) -> tuple[int, int, int]:
        (bits,) = struct.unpack("<Q", struct.pack("<d", abs(self.lengths[number])))
        return self.buckets[number], self.capacity(number), -(bits >> 47)

    def batches(self, records: list[int]) -> list[Batch]:
        batches = []
        for _, group in groupby(sorted(records, key=self.sort_key), self.buckets.__getitem__):
            bucket, start = list(group), 0
            while start < len(bucket):
                capacity = self.capacity(bucket[start])
                if start + capacity <= len(bucket) or not self.drop_last:
                    batches.append(bucket[start : start + capacity])
                start += capacity
        return batches


def span_of(record_size: int, lanes: int) -> int:
    least = max(1024 * lanes, min(2**16, 2**29 // (record_size + 8)))
    return -(-least // lanes) * lanes


def pools_of_dataset(
    shards: list[Shard], record_size: int, seed: int, rule: Rule, options: Options
) -> list[list[int]]:
    fixed, lanes = replace(options, key=derive(seed, ALL_BITS)), options.lanes or 1
    if options.lanes or (options.window and options.shuffle):
        sequence = []
        for g, group in enumerate(cut(fixed.shuffled(shards, fixed.key), 16)):
            sequence += joined(fixed.shuffled(joined(group), derive(fixed.key ^ ALL_BITS, g)))
        count = lanes * -(-len(sequence) // span_of(record_size, lanes))
    else:
        sequence = fixed.shuffled(joined(joined(shards)), fixed.key)
        count = -(-len(sequence) // 2**20)
    if lanes == 1 or rule.budget is None:
        total = len(sequence)
        return [sequence[total * u // count : total * (u + 1) // count] for u in range(count)]
    before = [0, *accumulate(2**32 // rule.capacity(number) for number in sequence)]
    pools: list[list[int]] = [[] for _ in range(count)]
    for number, weight in zip(sequence, before, strict=False):
        pools[weight * count // before[-1]].append(number)
    return pools


def pools_of_mix(order: list[int], record_size: int, options: Options) -> list[list[int]]:
    lanes = options.lanes or 1
    span = span_of(record_size, lanes)
    spans = [order[start : start + span] for start in range(0, len(order), span)]
    return [records[lane::lanes] for records in spans for lane in range(lanes)]


def split(batches: list[Batch], count: int) -> None:
    while len(batches) < count and any(len(batch) > 1 for batch in batches):
        at = max(range(len(batches)), key=lambda at: len(batches[at]))
        half = -(-len(batches[at]) // 2)
        batches[at : at + 1] = [batches[at][:half], batches[at][half:]]


def planned(pools: list[list[int]], is_mix: bool, rule: Rule, options: Options) -> list[Batch]:
    lanes, key = options.lanes or 1, derive(options.key, ALL_BITS - 1)
    keys = [derive(key, u) for u in range(len(pools))]
    each = [rule.batches(options.shuffled(p, derive(keys[u], 0))) for u, p in enumerate(pools)]
    counts = [len(batches) for batches in each]
    for u, batches in enumerate(each):
        if lanes > 1 and not rule.drop_last:
            split(batches, max(counts[u - u % lanes :][:lanes] if is_mix else counts))
    each = [options.shuffled(batches, derive(keys[u], 1)) for u, batches in enumerate(each)]
    each = each if is_mix else options.shuffled(each, derive(key, ALL_BITS))
    turns = [zip_longest(*each[start : start + lanes]) for start in range(0, len(each), lanes)]
    return [batch for of_round in turns for turn in of_round for batch in turn if batch]
