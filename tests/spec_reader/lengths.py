"""Reads the side files of lengths, sizes and keys, and measures values, from SPEC.md alone."""

import math
import struct
from pathlib import Path

import numpy as np
from reader import Cursor, integer, need, side_file
from xxhash import xxh3_64_intdigest as h64
from xxhash import xxh3_128_intdigest as h128

SIZES, KEYS = b"\xfe", b"\xff"
NO_SIZE = 2**64 - 1


def size(value: object) -> float:
    """The size of a value as Python reads it: a number itself, or else its length."""
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        need(value.dtype.kind in "iuf", "the value has no size")
        value = value.item()
    if isinstance(value, np.ndarray | list | tuple | str | bytes):
        return float(len(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        value = math.nan
    need(0 <= value < math.inf, "the value has no size")
    return abs(float(value))


def bucket_key(value: object) -> int:
    return min(h64(normal_form(value)), 2**64 - 2)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def normal_form(value: object) -> bytes:
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        if array.ndim > 1 and array.size == 0:
            return b"\x08" + b"".join(map(varint, [array.ndim, *array.shape]))
        if array.ndim == 0 and array.dtype.kind in "Mm":
            unit = np.datetime_data(array.dtype.str)[0].encode()
            tag = b"\x0c" if array.dtype.kind == "M" else b"\x0d"
            return tag + varint(len(unit)) + unit + normal_form(array.astype("i8"))
        value = list(array) if array.ndim else array.item()
    if isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**64:
        value = int(value)
    if value is None or isinstance(value, bool):
        return bytes([[None, False, True].index(value)])
    if isinstance(value, int):
        return b"\x03" + varint(value) if value >= 0 else b"\x04" + varint(-1 - value)
    if isinstance(value, float):
        return b"\x05" + struct.pack("<d", math.nan if math.isnan(value) else value)
    if isinstance(value, str | bytes):
        tag, data = (b"\x06", value.encode()) if isinstance(value, str) else (b"\x07", value)
        return tag + varint(len(data)) + data
    if isinstance(value, list | tuple):
        return b"\x09" + varint(len(value)) + b"".join(map(normal_form, value))
    if isinstance(value, dict):
        entries = [normal_form(name) + normal_form(value[name]) for name in sorted(value)]
        return b"\x0a" + varint(len(value)) + b"".join(entries)
    assert isinstance(value, complex), value
    return b"\x0b" + normal_form(value.real) + normal_form(value.imag)


def read_side_file(
    folder: Path, field: str, identity: int, prefix: bytes = b""
) -> tuple[list[bytes], bytes]:
    """The entries of the table, and what follows it."""
    field_hash = h128(prefix + field.encode())
    data = side_file(folder, f".lengths-{field_hash:032x}-{identity:032x}")
    need(len(data) >= 64 and data[:8] == b"\x89RECLEN\n", "not a length index")
    need(h64(data[:56]) == integer(data[56:64]), "damaged header")
    need(integer(data[8:12]) == (2 if prefix else 1), "the index needs a newer reader")
    need((integer(data[16:32]), integer(data[32:48])) == (field_hash, identity), "foreign index")
    end = 64 + 24 * integer(data[12:16])
    need(end <= len(data) and h64(data[64:end]) == integer(data[48:56]), "damaged table")
    return [data[at : at + 24] for at in range(64, end, 24)], data[end:]


def read_totals(folder: Path, field: str) -> dict[int, int]:
    entries, rest = read_side_file(folder, field, 0)
    need(not rest, "bytes follow the totals")
    return {integer(entry[:16]): integer(entry[16:]) for entry in entries}


def read_lengths(folder: Path, field: str, identity: int) -> list[int]:
    return read_words(folder, field, identity, b"")


def read_keys(folder: Path, field: str, identity: int) -> list[int]:
    return read_words(folder, field, identity, KEYS)


def read_sizes(folder: Path, field: str, identity: int) -> list[float | None]:
    def decode(word: int) -> float:
        return (
            float(word) if word < 2**63 else struct.unpack("<d", struct.pack("<Q", word - 2**63))[0]
        )

    words = read_words(folder, field, identity, SIZES)
    return [None if word == NO_SIZE else decode(word) for word in words]


def read_words(folder: Path, field: str, identity: int, prefix: bytes) -> list[int]:
    entries, blocks = read_side_file(folder, field, identity, prefix)
    rest, words = Cursor(blocks), []
    for entry in entries:
        count, stored, total, checksum = struct.unpack("<IIQQ", entry)
        block = Cursor(rest.take(stored))
        need(1 <= count <= 1024 and h64(block.getvalue()) == checksum, "damaged block")
        if not prefix:
            own = [block.varint() for _ in range(count)]
        elif dictionary := [integer(block.take(8)) for _ in range(block.take(1)[0])]:
            own = [dictionary[code] for code in block.take(count)]
        else:
            own = [integer(block.take(8)) for _ in range(count)]
        need(sum(own) % 2**64 == total and not block.read(), "the block is not what the table says")
        words += own
    need(not rest.read(), "bytes follow the blocks")
    return words
