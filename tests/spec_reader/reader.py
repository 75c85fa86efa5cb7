"""A second reader of the format, written from SPEC.md alone to show that the page is enough.

It holds whole files in memory and stops at the first damage.
"""

import io
import json
import math
import re
import struct
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import cramjam
import zstandard
from xxhash import xxh3_64_intdigest as h64
from xxhash import xxh3_128_intdigest as h128

METADATA, DICTIONARY, DIRECT, SOLID, INDEX, PACKED, SKIPPABLE = 1, 2, 3, 4, 5, 6, 128
ENCODINGS = b"bytes text json pickle postcard tf.example fields".split()
SHARD_NAME = re.compile(r"(?!\.)[^\x00-\x1f\x7f-\x9f/\\:]+\.recs")
CHUNK_HEADER = struct.Struct("<2sBBIIIQQQ16sQII")


class RefusedError(Exception):
    """The input is damaged, or needs a newer reader."""


class Contents(NamedTuple):
    records: list[bytes]
    metadata: dict[str, bytes]
    identity: int


class Column(NamedTuple):
    name: bytes
    kind: int
    parameter: int  # `d` in kinds 2 and 3, and `size` in kind 6
    prefix: bytes
    width: int
    base: int
    step: int
    listed: list[bytes]


def need(holds: object, problem: str) -> None:
    if not holds:
        raise RefusedError(problem)


def side_file(folder: Path, hidden_name: str) -> bytes:
    """A file of parity or of lengths, under its visible name or else its hidden one."""
    visible = folder / f"recshard{hidden_name}"
    return (visible if visible.exists() else folder / hidden_name).read_bytes()


def integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def digest_of(records: list[bytes]) -> int:
    return sum(map(h128, records)) % 2**128


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


class Cursor(io.BytesIO):
    def take(self, size: int) -> bytes:
        data = self.read(min(size, 2**31))
        need(len(data) == size, "the data ends early")
        return data

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                need(byte or not shift, "a varint is not in its shortest form")
                need(value < 2**64, "a varint is too large")
                return value
        raise RefusedError("a varint is too long")


def decode(codec: int, block: bytes, least: int, most: int, dictionary: bytes = b"") -> bytes:
    need(codec != 3 or dictionary, "codec 3 has no dictionary")
    try:
        if codec == 1:
            need(Cursor(block).varint() <= most, "a block is too large")
            block = bytes(cramjam.snappy.decompress_raw(block))
        elif codec:
            frame = b"\x28\xb5\x2f\xfd" + block
            need(zstandard.frame_content_size(frame) <= most, "a block is too large")
            tables = zstandard.ZstdCompressionDict(dictionary) if codec == 3 else None
            decoder = zstandard.ZstdDecompressor(tables)
            block = decoder.decompress(frame, max_output_size=most + 1, allow_extra_data=False)
    except (cramjam.DecompressionError, zstandard.ZstdError) as error:
        raise RefusedError(f"a block does not decode: {error}") from error
    need(least <= len(block) <= most, "a block decodes to the wrong size")
    return block


def hash_direct(body: bytes, count: int) -> int:
    table = b"".join(body[at : at + 4] + bytes(4) for at in range(0, 8 * count, 8))
    return h64(body[8 * count :], seed=h64(table))


def read_direct(
    body: bytes, codec: int, count: int, decoded: int, crc: int, dictionary: bytes
) -> list[bytes]:
    most = decoded + 9 * count
    need(len(body) <= most if codec else len(body) == most - count, "wrong size of direct chunk")
    rest, records, start = Cursor(body), [], 0
    for i, (end, check) in enumerate(struct.iter_unpack("<II", rest.take(8 * count))):
        need(start <= end, "a record ends before it starts")
        stored, start = Cursor(rest.take(end - start)), end
        size = stored.varint() if codec else 0
        need(size <= decoded, "a record is larger than its chunk")
        record = decode(codec, stored.read(), size, size, dictionary) if size else stored.read()
        need((h128(record) ^ mix(crc << 32 | i)) % 2**32 == check, "wrong check word")
        records.append(record)
        decoded -= len(record)
    need(not rest.read(), "bytes follow the last record")
    return records


def read_solid(body: bytes, codec: int, count: int, decoded: int, dictionary: bytes) -> list[bytes]:
    most = decoded + 5 * count
    need(len(body) <= most, "a solid chunk is too large")
    block = Cursor(decode(codec, body, decoded + count, most, dictionary))
    payload = Cursor(block.take(decoded))
    records = [payload.take(block.varint()) for _ in range(count)]
    need(not block.read(), "bytes follow the last length")
    return records


def split_packed(body: bytes, count: int, crc: int) -> list[bytes]:
    """The head and then the groups, each verified by its check word."""
    stored, _, row_size, group = struct.unpack("<4I", Cursor(body).take(16))
    need(row_size and group.bit_count() == 1 and group <= 256, "malformed frame")
    sizes = [16 + stored, *(row_size * min(group, count - at) for at in range(0, count, group))]
    rest, parts = Cursor(body), []
    for i, size in enumerate(sizes):
        part, check = rest.take(size), integer(rest.take(4))
        need((h64(part) ^ mix(crc << 32 | i)) % 2**32 == check, "wrong check word")
        parts.append(part)
    need(not rest.read(), "bytes follow the last group")
    return parts


def hash_packed(body: bytes, count: int, crc: int) -> int:
    return h64(b"".join(struct.pack("<Q", h64(part)) for part in split_packed(body, count, crc)))


def one_value(data: bytes) -> bytes:
    """Returns `data` if it is exactly one value, from its tag on."""
    rest = Cursor(data)
    try:
        read_value(rest)
    except (UnicodeDecodeError, RecursionError) as error:
        raise RefusedError(f"a malformed value: {error}") from error
    need(not rest.read(), "bytes follow a value")
    return data


def read_column(rest: Cursor) -> Column:
    name, kind = rest.take(rest.varint()), rest.take(1)[0]
    need(name.decode(errors="ignore").encode() == name, "a column's name is not UTF-8")
    need(kind <= 6, "unknown kind of column")
    parameter = rest.take(1)[0] if kind in (2, 3, 6) else 0
    need(1 <= parameter <= 8 if kind == 6 else parameter <= 22, "a parameter is out of range")
    prefix = rest.take(rest.varint()) if kind == 6 else b""
    width, z, step = rest.take(1)[0], rest.varint(), rest.varint()
    need(width <= 64, "a column is too wide")
    listed = [rest.take(rest.varint()) for _ in range(rest.varint())]
    listed = [value and one_value(value) for value in listed]
    base = -(z + 1) // 2 if z % 2 else z // 2
    return Column(name, kind, parameter, prefix, width, base, step, listed)


def read_schema(schema: bytes) -> list[Column]:
    rest, columns = Cursor(schema), []
    while rest.tell() < len(schema):
        columns.append(read_column(rest))
    names = [column.name for column in columns]
    need(names == sorted(set(names)), "the columns are out of order")
    return columns


def value_of(column: Column, code: int) -> bytes:
    """The value as it stands in a record, or nothing if the record lacks the field."""
    if code < len(column.listed):
        return column.listed[code]
    n = (column.base + column.step * (code - len(column.listed))) % 2**64
    signed = n - 2**64 * (n >> 63)
    if column.kind < 2:
        return b"\4" + varint(-1 - signed) if column.kind == 0 and signed < 0 else b"\3" + varint(n)
    if column.kind == 6:
        return one_value(column.prefix + struct.pack("<Q", n)[: column.parameter])
    if column.kind < 4:
        need(abs(signed) < 2**51, "a decimal has too many digits")
        form = "<d" if column.kind == 2 else "<f"
        bits = struct.pack(form, signed / 10**column.parameter)
    else:
        form, width = ("<d", 64) if column.kind == 4 else ("<f", 32)
        bits = (n % 2**width >> 1 | n % 2 << width - 1).to_bytes(width // 8, "little")
    (number,) = struct.unpack(form, bits)
    wide = struct.pack("<d", number)
    need(not math.isnan(number) or integer(wide) == 0x7FF8 << 48, "a NaN has other bits")
    return b"\5" + wide


def read_packed(body: bytes, codec: int, count: int, decoded: int, crc: int) -> list[bytes]:
    need(codec != 3, "a packed chunk has codec 3")
    need(len(body) <= decoded + 8 * count, "a packed chunk is too large")
    head, *groups = split_packed(body, count, crc)
    stored, size, row_size = struct.unpack_from("<3I", head)
    need(stored <= size <= 2**20, "wrong size of schema")
    columns = read_schema(decode(codec if stored < size else 0, head[16:], size, size))
    need(len(columns) <= min(2**13, decoded // count), "too many columns")
    need(row_size == max(1, (sum(c.width for c in columns) + 7) // 8), "wrong size of row")
    rest, records = Cursor(b"".join(groups)), []
    for _ in range(count):
        row, record = integer(rest.take(row_size)), bytearray()
        for column in columns:
            row, code = divmod(row, 2**column.width)
            if value := value_of(column, code):
                record += varint(len(column.name)) + column.name + value
                need(len(record) <= decoded, "the records are larger than their chunk")
        records.append(bytes(record))
        decoded -= len(record)
    return records


def read_metadata(contents: bytes) -> dict[str, bytes]:
    rest = Cursor(contents)
    entries = [(rest.take(rest.varint()), rest.take(rest.varint())) for _ in range(rest.varint())]
    keys = [key for key, _ in entries]
    need(keys == sorted(set(keys)) and not rest.read(), "malformed metadata")
    need(all(key.decode(errors="ignore").encode() == key for key in keys), "a key is not UTF-8")
    need(b"encoding" in keys, "the metadata has no encoding")
    need(dict(entries)[b"encoding"] in ENCODINGS, "the encoding needs a newer reader")
    return {key.decode(): value for key, value in entries}


def read_shard(data: bytes) -> Contents:
    rest = Cursor(data)
    magic, version, features, crc = struct.unpack("<8sIQI", rest.take(24))
    need(magic == b"\x89RCS\r\n\x1a\n" and crc == crc32(data[:20]), "damaged file header")
    need(version in (1, 2) and not features, "the version or a feature needs a newer reader")
    link = crc32(struct.pack("<8sIQ", magic, 1, 0))
    records: list[bytes] = []
    entries: list[bytes] = []
    sections: dict[int, tuple[int, bytes, bytes]] = {}
    kind, order, stamp, dictionary = 0, "", 0, b""
    while kind != INDEX:
        offset, header = rest.tell(), rest.take(72)
        marker, kind, codec, count, stored, decoded, *fields, crc = CHUNK_HEADER.unpack(header)
        first, stated_offset, body_hash, digest, stated_stamp, stated_link = fields
        need(marker == b"\xc5\x9d" and crc == crc32(header[:68]), f"damaged header at {offset}")
        known = METADATA <= kind <= PACKED and codec <= 3
        need(known or kind >= SKIPPABLE, "a chunk's kind or codec needs a newer reader")
        is_data = kind in (DIRECT, SOLID, PACKED)
        if is_data:
            need(1 <= count <= 2**20 and decoded <= 2 ** (30 if count == 1 else 26), "over a limit")
            stamp = stamp or h64(header[32:40], seed=link) | 1
        else:
            most = 70 * 2**22 if kind == INDEX else 2**24
            need(count == 0 and stored <= decoded <= most, "a section is over a limit")
        chain = (stated_offset, first, stated_link, stated_stamp)
        need(chain == (offset, len(records), link, stamp), f"the chain breaks at {offset}")
        body = rest.take(stored)
        if kind == PACKED:
            actual_hash = hash_packed(body, count, crc)
        else:
            actual_hash = hash_direct(body, count) if kind == DIRECT else h64(body)
        need(body_hash == actual_hash, f"damaged body at {offset}")
        if kind < SKIPPABLE:
            if kind == DIRECT:
                held = read_direct(body, codec, count, decoded, crc, dictionary)
            elif kind == SOLID:
                held = read_solid(body, codec, count, decoded, dictionary)
            elif kind == PACKED:
                held = read_packed(body, codec, count, decoded, crc)
            else:
                held = [decode(codec, body, decoded, decoded)]
                section = (codec, body, held[0])
                need(sections.setdefault(kind, section) == section, "a section's copies differ")
                if kind == DICTIONARY:
                    dictionary = held[0]
                    need(dictionary.startswith(b"\x37\xa4\x30\xec"), "not a dictionary")
            need(sum(map(len, held)) == decoded, f"wrong decoded size at {offset}")
            need(digest_of(held) == integer(digest), f"wrong digest at {offset}")
            records += held if is_data else []
            order += "?MDRRIP"[kind]
        need(order, "a skippable chunk precedes the metadata")
        entries.append(header[2:])
        link = crc
    need(re.fullmatch(r"(MD?)[RP]*\1I", order), "the chunks are out of order")
    # A header of version 1 may precede anything, since a flush writes it before the first chunk.
    need(version == 1 or re.match("MD?P", order), "version 2 does not start with a packed chunk")
    need(codec == 0 and body == b"".join(entries[:-1]), "the index does not match the chunks")
    footer = struct.pack("<Q16sIQ", offset, digest, 2 if "P" in order else 1, 0)
    footer += struct.pack("<I8s", crc32(footer), b"\x89END\r\n\x1a\n")
    need(rest.read() == footer, "the footer is damaged, or does not end the file")
    return Contents(records, read_metadata(sections[METADATA][2]), integer(digest))


def read_dataset(folder: Path) -> Contents:
    """Reads every shard. The metadata returned is that of the first."""
    path = folder / "manifest.json"
    need(path.is_file() and path.stat().st_size <= 2**28, "the manifest is missing or too large")
    text = path.read_bytes()
    need(text[-36:] == b'%032x"\n}\n' % h128(text[:-36]), "damaged manifest")
    manifest = json.loads(text.decode())
    need(manifest["format"] == "recshard", "not a recshard manifest")
    need(manifest["version"] == 1, "the manifest needs a newer reader")
    names = [entry["name"] for entry in manifest["shards"]]
    need(1 <= len(set(names)) == len(names) <= 500_000, "wrong list of shards")
    shards = []
    for name, entry in zip(names, manifest["shards"], strict=True):
        need(SHARD_NAME.fullmatch(name) and len(name.encode()) <= 255, f"bad name {name!r}")
        need((folder / name).is_file(), f"{name} is missing")
        data = (folder / name).read_bytes()
        shard = read_shard(data)
        index = integer(data[-48:-40])
        found = {
            "records": len(shard.records),
            "bytes": len(data),
            "record_bytes": sum(map(len, shard.records)),
            "digest": f"{digest_of(shard.records):032x}",
            "identity": f"{shard.identity:032x}",
            "stamp": f"{integer(data[index + 56 : index + 64]):016x}",
        }
        need(found.items() <= entry.items(), f"{name} is not the shard that the manifest lists")
        need(shard.metadata["encoding"].decode() == manifest["encoding"], f"{name}: wrong encoding")
        shards.append(shard)
    identity = h128(b"".join(shard.identity.to_bytes(16, "little") for shard in shards))
    return Contents([r for shard in shards for r in shard.records], shards[0].metadata, identity)


def read_fields(record: bytes) -> dict[str, object]:
    """An array comes back as its element type, its shape and its bytes."""
    rest, fields = Cursor(record), {}
    while rest.tell() < len(record):
        name = rest.take(rest.varint()).decode()
        fields[name] = read_value(rest)
    return fields


def read_value(rest: Cursor) -> object:
    tag = rest.take(1)[0]
    if tag < 3:
        return [None, False, True][tag]
    if tag < 5:
        return rest.varint() if tag == 3 else -1 - rest.varint()
    if tag == 5:
        return struct.unpack("<d", rest.take(8))[0]
    data = rest.take(rest.varint())
    inner, items = Cursor(data), []
    if tag == 8:
        dtype = inner.take(inner.varint()).decode()
        return dtype, [inner.varint() for _ in range(inner.varint())], inner.read()
    if tag == 9:
        while inner.tell() < len(data):
            items.append(read_value(inner))
        return items
    need(tag <= 10, "unknown tag")
    return data.decode() if tag == 6 else data if tag == 7 else read_fields(data)


def read(path: Path) -> Contents:
    return read_dataset(path) if path.is_dir() else read_shard(path.read_bytes())
