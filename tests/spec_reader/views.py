"""Reads a saved view that has no pack, by the section "Saved views" of SPEC.md."""

import json
from pathlib import Path
from typing import Any

from reader import Cursor, need, read_dataset, read_fields, read_shard
from xxhash import xxh3_128_intdigest as h128

Record = dict[str, object]


def read_view(folder: Path) -> list[Record]:
    text = (folder / "manifest.json").read_bytes()
    need(text[-36:] == b'%032x"\n}\n' % h128(text[:-36]), "damaged manifest")
    view, lists = json.loads(text)["view"], b""
    need(view["version"] == 1, "the view needs a newer reader")
    if "lists" in view:
        lists = (folder / f"recshard.indices-{view['lists']['checksum']}").read_bytes()
        need(f"{h128(lists):032x}" == view["lists"]["checksum"], "damaged lists")
    made: list[list[Record]] = []

    def take(part: dict[str, int]) -> list[Record]:
        return [
            made[part["step"]][part["first"] + n * part["stride"]] for n in range(part["records"])
        ]

    for step in view["steps"]:
        ((kind, value),) = step["make"].items()
        if kind == "source":
            made.append(read_source(folder.resolve(), value))
        else:
            made.append(apply(kind, value, list(map(take, step["of"])), lists))
    return take(view["result"])


def read_source(folder: Path, source: dict[str, Any]) -> list[Record]:
    if "folder" in source:
        read_dataset(folder / source["folder"])
        listed = json.loads((folder / source["folder"] / "manifest.json").read_bytes())["shards"]
        paths = [folder / source["folder"] / shard["name"] for shard in listed]
    else:
        paths = [folder / path for path in source["files"]]
    shards = [read_shard(path.read_bytes()) for path in paths[: source["shards"]]]
    identity = h128(b"".join(shard.identity.to_bytes(16, "little") for shard in shards))
    need(f"{identity:032x}" == source["identity"], "a source has changed")
    return [read_fields(record) for shard in shards for record in shard.records]


def apply(kind: str, value: Any, parts: list[list[Record]], lists: bytes) -> list[Record]:
    if kind == "select":
        return [parts[0][index] for index in read_indices(value, lists)]
    if kind == "drop":
        dropped = set(read_indices(value, lists))
        return [record for index, record in enumerate(parts[0]) if index not in dropped]
    if kind == "blank":
        blanks, nulls = set(read_indices(value["indices"], lists)), dict.fromkeys(value["fields"])
        return [nulls if index in blanks else record for index, record in enumerate(parts[0])]
    if kind == "select_columns":
        return [{name: record[name] for name in value if name in record} for record in parts[0]]
    if kind == "concat":
        return [record for part in parts for record in part]
    need(kind == "zip", f"this reader lacks {kind}")
    return [dict(item for own in row for item in own.items()) for row in zip(*parts, strict=True)]


def read_indices(value: Any, lists: bytes) -> list[int]:
    if isinstance(value, list):
        return value
    rest, indices = Cursor(lists[value["offset"] :]), [0]
    for _ in range(value["count"]):
        half, is_negative = divmod(rest.varint(), 2)
        indices.append(indices[-1] + (-half - 1 if is_negative else half))
    return indices[1:]
