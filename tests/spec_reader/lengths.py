"""Reads the side files of lengths, from SPEC.md alone."""

import struct
from pathlib import Path

from reader import Cursor, integer, need, side_file
from xxhash import xxh3_64_intdigest as h64
from xxhash import xxh3_128_intdigest as h128


def read_side_file(folder: Path, field: str, identity: int) -> tuple[list[bytes], bytes]:
    """The entries of the table, and what follows it."""
    field_hash = h128(field.encode())
    data = side_file(folder, f".lengths-{field_hash:032x}-{identity:032x}")
    need(len(data) >= 64 and data[:8] == b"\x89RECLEN\n", "not a length index")
    need(h64(data[:56]) == integer(data[56:64]), "damaged header")
    need(integer(data[8:12]) == 1, "the index needs a newer reader")
    need((integer(data[16:32]), integer(data[32:48])) == (field_hash, identity), "foreign index")
    end = 64 + 24 * integer(data[12:16])
    need(end <= len(data) and h64(data[64:end]) == integer(data[48:56]), "damaged table")
    return [data[at : at + 24] for at in range(64, end, 24)], data[end:]


def read_totals(folder: Path, field: str) -> dict[int, int]:
    entries, rest = read_side_file(folder, field, 0)
    need(not rest, "bytes follow the totals")
    return {integer(entry[:16]): integer(entry[16:]) for entry in entries}


def read_lengths(folder: Path, field: str, identity: int) -> list[int]:
    entries, blocks = read_side_file(folder, field, identity)
    rest, lengths = Cursor(blocks), []
    for entry in entries:
        count, size, total, checksum = struct.unpack("<IIQQ", entry)
        block = Cursor(rest.take(size))
        need(1 <= count <= 1024 and h64(block.getvalue()) == checksum, "damaged block")
        own = [block.varint() for _ in range(count)]
        need(sum(own) == total and not block.read(), "the block is not what the table says")
        lengths += own
    need(not rest.read(), "bytes follow the blocks")
    return lengths
