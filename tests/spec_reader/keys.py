"""Reads the key index, from SPEC.md alone."""

import struct
from pathlib import Path

from lengths import normal_form
from reader import Cursor, integer, need
from xxhash import xxh3_64_intdigest as h64
from xxhash import xxh3_128_intdigest as h128

PAGE, FANOUT = 4096, 511


def key_hash(value: object) -> int:
    return h64(normal_form(value)) >> 16


class KeyIndex:
    def __init__(self, folder: Path, field: str) -> None:
        field_hash = h128(field.encode())
        data = (folder / f"recshard.keys-{field_hash:032x}").read_bytes()
        footer = data[-72:]
        need(footer[56:64] == b"\x89RECKEY\n", "not a key index")
        need(h64(footer[:64]) == integer(footer[64:]), "damaged footer")
        leaves, table_checksum, shards, version = struct.unpack("<QQII", footer[32:56])
        need(version == 1, "the index needs a newer reader")
        need(integer(footer[:16]) == field_hash, "foreign index")
        self.dataset = integer(footer[16:32])
        table, self.pages = data[: 24 * shards], data[24 * shards : -72]
        need(h64(table) == table_checksum, "damaged table")
        rows = [table[at : at + 24] for at in range(0, len(table), 24)]
        self.shards = [(integer(row[:16]), integer(row[16:])) for row in rows]
        self.levels = [range(leaves)]
        while len(below := self.levels[-1]) > 1:
            self.levels.append(range(below.stop, below.stop + -(-len(below) // FANOUT)))
        need(len(self.pages) == PAGE * self.levels[-1].stop, "the index has the wrong size")
        self.seed = field_hash ^ self.dataset

    def body(self, number: int) -> bytes:
        page = self.pages[PAGE * number :][:PAGE]
        need(h64(page[:-8], (self.seed + number) % 2**64) == integer(page[-8:]), "damaged page")
        return page[:-8]

    def leaf(self, number: int) -> list[tuple[int, int]]:
        """The hash and the record's number of each entry."""
        body = Cursor(self.body(number))
        entries: list[tuple[int, int]] = []
        for _ in range(integer(body.take(2))):
            rise, stored = body.varint(), body.varint()
            last_hash, last_number = entries[-1] if entries else (0, -1)
            entries.append((last_hash + rise, stored if rise else last_number + 1 + stored))
        return entries

    def entries(self) -> list[tuple[int, int]]:
        return [entry for number in self.levels[0] for entry in self.leaf(number)]

    def look_up(self, value: object) -> list[int]:
        """The numbers of the records that may have `value`, from the root down."""
        wanted = key_hash(value)

        def search(level: int, place: int, floor: int) -> list[int]:
            if level == 0:
                return [number for own, number in self.leaf(place) if own == wanted]
            lasts = struct.unpack(f"<{FANOUT}Q", self.body(self.levels[level][place]))
            children, found = range(place * FANOUT, len(self.levels[level - 1])), []
            for child, last in zip(children, lasts, strict=False):
                if floor <= wanted <= last:
                    found += search(level - 1, child, floor)
                floor = last
            return found

        return search(len(self.levels) - 1, 0, 0)
