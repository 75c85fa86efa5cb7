"""Rebuilds lost blocks from the side files of parity, from SPEC.md alone."""

import json
import struct
from pathlib import Path
from typing import NamedTuple

import zstandard
from reader import integer, need, side_file
from xxhash import xxh3_64_intdigest as h64

BASIS = [
    *(0x0001, 0xACCA, 0x3C0E, 0x163E, 0xC582, 0xED2E, 0x914C, 0x4012),
    *(0x6C98, 0x10D8, 0x6A72, 0xB900, 0xFDB8, 0xFB34, 0xFF38, 0x991E),
]


def logarithms() -> tuple[list[int], list[int]]:
    """The powers of x and their logarithms, with elements as they are stored."""
    polynomials = [0]
    for vector in BASIS:
        polynomials += [polynomial ^ vector for polynomial in polynomials]
    stored = {polynomial: element for element, polynomial in enumerate(polynomials)}
    powers, logs, power = [], [0] * 65536, 1
    for exponent in range(65535):
        powers.append(stored[power])
        logs[stored[power]] = exponent
        power = power << 1 ^ (0x1002D if power >> 15 else 0)
    return powers, logs


POWERS, LOGS = logarithms()


def times(a: int, b: int) -> int:
    return POWERS[(LOGS[a] + LOGS[b]) % 65535] if a and b else 0


def inverse(a: int) -> int:
    return POWERS[-LOGS[a] % 65535]


def elements(block: bytes) -> list[int]:
    return [
        block[at + n] | block[at + 32 + n] << 8
        for at in range(0, len(block), 64)
        for n in range(32)
    ]


def to_bytes(values: list[int]) -> bytes:
    groups = (values[at : at + 32] for at in range(0, len(values), 32))
    return b"".join(
        bytes(v & 255 for v in group) + bytes(v >> 8 for v in group) for group in groups
    )


def add_scaled(to: list[int], factor: int, values: list[int]) -> list[int]:
    return [a ^ times(factor, b) for a, b in zip(to, values, strict=True)]


class ParitySet(NamedTuple):
    id: int
    block_size: int
    parity_rows: int
    stripes: int
    manifest: bytes
    sizes: dict[str, int]
    # The entries of each part, without what stands before and after them.
    parts: list[bytes]


def read_sets(folder: Path) -> list[ParitySet]:
    headers, sets = side_file(folder, ".parity-list"), []
    for header in (headers[at : at + 64] for at in range(0, len(headers), 64)):
        magic, version, _, size, rows, stripes, first, count, plain, packed, checksum, id = (
            struct.unpack("<8sIIIIQIIIIQQ", header)
        )
        need(magic == b"\x89RECPAR\n" and h64(header[:56]) == id, "damaged header")
        need(version in (1, 2), "the parity needs a newer reader")
        parts = [side_file(folder, f".parity-{id:016x}-{part}") for part in range(4)]
        copy = parts[0][64 : 64 + packed]
        need(h64(copy) == checksum, "damaged manifest")
        need(
            all(p.startswith(header + copy) and p.endswith(copy + header) for p in parts), "damaged"
        )
        manifest = zstandard.decompress(copy, plain)
        start = first if version == 1 else 0
        shards = json.loads(manifest)["shards"][start : start + count]
        sizes = {shard["name"]: shard["bytes"] for shard in shards}
        entries = [part[64 + packed : -64 - packed] for part in parts]
        sets.append(ParitySet(id, size, rows, stripes, manifest, sizes, entries))
    return sets


def rebuild(parity: ParitySet, files: dict[str, bytes]) -> dict[str, bytes]:
    """The set's shards as they were written, from `files` that may be damaged or missing."""
    size, starts = parity.block_size, {}
    blocks: list[bytes] = []
    for name, length in parity.sizes.items():
        data, starts[name] = files.get(name, b"")[:length], len(blocks) * size
        blocks += [data[at : at + size].ljust(size, b"\0") for at in range(0, length, size)]
    blocks += [bytes(size)] * (-len(blocks) % parity.stripes)
    for stripe in range(parity.stripes):
        column = blocks[stripe :: parity.stripes]
        blocks[stripe :: parity.stripes] = rebuild_stripe(parity, stripe, column)
    whole = b"".join(blocks)
    return {name: whole[start : start + parity.sizes[name]] for name, start in starts.items()}


def rebuild_stripe(parity: ParitySet, stripe: int, blocks: list[bytes]) -> list[bytes]:
    k, m, size = len(blocks), parity.parity_rows, parity.block_size
    table_size = 8 * (k + m + 1)
    entry_size = table_size + m // 4 * size
    entries = [part[stripe * entry_size :][:entry_size] for part in parity.parts]
    *hashes, checksum = (integer(entries[0][at : at + 8]) for at in range(0, table_size, 8))
    need(
        h64(entries[0][: table_size - 8], (parity.id + stripe) % 2**64) == checksum, "damaged table"
    )
    lost = [i for i in range(k) if h64(blocks[i], parity.id) != hashes[i]]
    need(len(lost) <= m, "more is lost than the parity can rebuild")

    def factor(i: int, j: int) -> int:
        return times((m + i) // m, inverse((m + i) ^ j))

    # Each equation has the factors of the lost blocks, and then the sum of their terms.
    equations = []
    for j in range(len(lost)):
        stored = entries[j % 4][table_size + j // 4 * size :][:size]
        need(h64(stored, parity.id) == hashes[k + j], "damaged parity block")
        total = elements(stored)
        for i in set(range(k)) - set(lost):
            total = add_scaled(total, factor(i, j), elements(blocks[i]))
        equations.append([factor(i, j) for i in lost] + total)
    for at in range(len(lost)):
        pivot = [times(inverse(equations[at][at]), value) for value in equations[at]]
        equations = [add_scaled(equation, equation[at], pivot) for equation in equations]
        equations[at] = pivot
    rebuilt = {i: to_bytes(row[len(lost) :]) for i, row in zip(lost, equations, strict=True)}
    return [rebuilt.get(i, block) for i, block in enumerate(blocks)]
