"""Writes the ZIP that its argument names, with datasets from the writers of other loaders.

`loaders.zip` is from mosaicml-streaming 0.13, litdata 0.2.78 and megatron-core 0.16. Beside each
dataset goes `NAME.expected`: the `repr` of the samples that its own reader gives, with arrays as
`(dtype, shape, values)`, and encoded images and pickles as the bytes that are stored.
"""

import io
import shutil
import sys
import tempfile
import zipfile
from collections import OrderedDict, defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest import mock

import litdata
import numpy as np
import streaming
import torch
from litdata.streaming import serializers
from litdata.streaming.item_loader import TokensLoader
from litdata.streaming.writer import BinaryWriter
from megatron.core.datasets import indexed_dataset as megatron
from PIL import Image
from streaming.base.format.mds import encodings
from streaming.base.hashing import get_hashes
from streaming.base.util import merge_index

NUMBERS = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64"]
MODES = ["RGB", "L", "RGBA", "1", "I", "F", "I;16", "CMYK", "LA", "P"]


def plain(value: Any) -> Any:
    if isinstance(value, Image.Image | torch.Tensor | np.ndarray):
        array = np.asarray(value)
        return (array.dtype.name, array.shape, array.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, memoryview | bytearray):
        return bytes(value)
    return value.item() if isinstance(value, np.generic) else value


def expect(folder: Path, samples: Any) -> None:
    folder.with_suffix(".expected").write_text(repr(plain(list(samples))), "utf-8")


def image(seed: int, mode: str = "RGB") -> Image.Image:
    pixels = np.random.default_rng(seed).integers(0, 256, (2, 9), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def encoded(seed: int, kind: str) -> bytes:
    image(seed, "L").save(file := io.BytesIO(), kind, optimize=True)
    return file.getvalue()


def write_mds(folder: Path, columns: dict[str, str], samples: list[Any], **options: Any) -> None:
    with streaming.MDSWriter(out=str(folder), columns=columns, **options) as writer:
        for sample in samples:
            writer.write(sample)


def read_mds(folder: Path) -> list[Any]:
    dataset = streaming.LocalDataset(str(folder))
    with (
        mock.patch.object(encodings.JPEG, "decode", lambda _, data: data),
        mock.patch.object(encodings.PNG, "decode", lambda _, data: data),
        mock.patch.object(encodings.Pickle, "decode", lambda _, data: data),
    ):
        return [dataset[number] for number in range(len(dataset))]


def every_encoding(n: int) -> dict[str, Any]:
    return {name: n + 0.5 if "float" in name else n for name in NUMBERS} | {
        "bytes": b"\xff" * n,
        "str": "é" * n,
        "int": -n,
        "str_int": 2**63 + n,
        "str_float": [1e-7, float("inf")][n % 2],
        "str_decimal": Decimal("1.10") * n,
        "ndarray": np.arange(300 if n == 1 else 4).astype(NUMBERS[n]).reshape(1, -1),
        "ndarray:int16": np.full((n + 1, 2), -n, np.int16),
        "ndarray:float32:2,1": np.full((2, 1), n / 4, np.float32),
        "pil": image(n, MODES[n]),
        "jpeg": encoded(n, "JPEG"),
        "png": image(n),
        "jpeg_array": [bytearray(encoded(n, "JPEG"))] * (1 + n % 2),
        "list[pil]": [image(n, "L")] * (n % 3),
        "list[jpeg]": [image(n, "L")] * (n == 1),
        "list[png]": [image(n)] * (n % 3),
        "pkl": {n},
        "json": [{"a": [n, None, "😀"], "b": 0.25}, "text", [], float("-inf")][n % 4],
    }


def make_mds(root: Path) -> None:
    columns = {name: name for name in every_encoding(0)}
    write_mds(root / "mds-encodings", columns, [every_encoding(n) for n in range(10)])
    expect(root / "mds-encodings", read_mds(root / "mds-encodings"))
    columns, rows = {"n": "int", "text": "str"}, [{"n": n, "text": "ab" * n} for n in range(20)]
    write_mds(root / "mds-plain", columns, rows, size_limit=450)
    expect(root / "mds-plain", read_mds(root / "mds-plain"))
    write_mds(root / "mds-hashes", columns, rows, hashes=sorted(get_hashes()))
    expect(root / "mds-hashes", rows)
    for compression in ["br", "bz2", "gz:1", "snappy", "zstd:7"]:
        folder = root / f"mds-{compression.split(':')[0]}"
        write_mds(folder, columns, rows, compression=compression, hashes=["xxh64"], size_limit=600)
        expect(folder, rows)
    for group in range(2):
        write_mds(root / "mds-merged" / f"by{group}", columns, rows[group::2])
    merge_index(str(root / "mds-merged"), keep_local=True)
    expect(root / "mds-merged", read_mds(root / "mds-merged"))
    for name, kind in [("json", streaming.JSONWriter), ("csv", streaming.CSVWriter)]:
        with kind(out=str(root / f"streaming-{name}"), columns=columns) as writer:
            writer.write(rows[1])


def write_litdata(folder: Path, samples: list[Any], chunk_size: int = 3, **options: Any) -> None:
    writer = BinaryWriter(str(folder), chunk_size=chunk_size, **options)
    for number, sample in enumerate(samples):
        writer[number] = sample
    writer.done()
    writer.merge()


def read_litdata(folder: Path, **options: Any) -> list[Any]:
    """Reads a copy, since the reader replaces compressed chunks with their contents."""
    with (
        tempfile.TemporaryDirectory() as copy,
        mock.patch.object(serializers, "_decode_image_tensor", bytes),
        mock.patch.object(serializers.PickleSerializer, "deserialize", lambda _, data: bytes(data)),
    ):
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        dataset = litdata.StreamingDataset(copy, **options)
        return [dataset[number] for number in range(len(dataset))]


def every_serializer(n: int) -> dict[str, Any]:
    return {
        "text": "é" * n,
        "flag": n % 2 == 0,
        "n": -n,
        "x": n / 4,
        "raw": b"\xff" * n,
        "jpeg": Image.open(io.BytesIO(encoded(n, "JPEG"))),
        "pil": image(n),
        "vector": np.arange(n, dtype=np.uint16),
        "matrix": np.full((2, n), n, np.float32),
        "tokens": torch.arange(n),
        "tensor": torch.full((n, 2), n, dtype=torch.float16),
        "scalar": torch.tensor(n > 1),
        "pickled": {n},
        "deep": {"pair": (np.arange(2), b"x"), "words": ["a"] * n, "more": {"ints": [n, 2]}},
        "floats": [0.5] * n,
        "bools": [True, False],
        "boxes": [{"x": n, "name": "a", "y": 0.5, "on": True, "no": None}] * 2,
        "ragged": [[n], [1, 2]],
    }


def make_litdata(root: Path) -> None:
    tensors = [{"n": n, "x": torch.arange(n)} for n in range(7)]
    rows = [{"n": n, "text": "ab" * n, "tags": ["t"] * n, "meta": {"x": n / 2}} for n in range(7)]
    orders = [OrderedDict(b=np.arange(n), a=(defaultdict(int, z=np.ones(1)),)) for n in range(2)]
    zstd = {"compression": "zstd"}
    for name, samples, options in [
        ("serializers", [every_serializer(n) for n in range(1, 5)], {}),
        ("plain", tensors, {}),
        ("frames", tensors, zstd | {"compression_batch_size": 2}),
        ("zstd-chunk", tensors, zstd | {"compression_level": "chunk"}),
        ("zstd-sample", tensors, zstd | {"compression_level": "sample"}),
        ("rows", rows, {}),
        ("zstd-rows", rows, zstd),
        ("containers", orders, {}),
        ("tuples", [(np.arange(n), n) for n in range(4)], {}),
        ("values", list(range(4)), {}),
    ]:
        write_litdata(folder := root / f"litdata-{name}", samples, **options)
        samples = read_litdata(folder)
        if name == "tuples":
            samples = [dict(enumerate(sample)) for sample in samples]
        expect(folder, [{"value": n} for n in samples] if name == "values" else samples)
    documents = [torch.arange(n, 2 * n, dtype=torch.int32) for n in range(1, 6)]
    write_litdata(folder := root / "litdata-tokens", documents, 8, item_loader=TokensLoader())
    tokens = read_litdata(folder, item_loader=TokensLoader(block_size=1))
    assert torch.equal(torch.cat(tokens), torch.cat(documents))
    expect(folder, [{"tokens": document} for document in documents])


def make_megatron(root: Path) -> None:
    for name, dtype in [("u2", np.uint16), ("i4", np.int32), ("multimodal", np.int64)]:
        (folder := root / f"megatron-{name}").mkdir()
        prefix, multimodal = str(folder / "text_document"), name == "multimodal"
        builder = megatron.IndexedDatasetBuilder(f"{prefix}.bin", dtype, multimodal)
        for lengths in [[3], [2, 4, 1], [], [0], [5]]:
            for length in lengths:
                builder.add_item(torch.arange(length) + 60_000, length % 2)
            builder.end_document()
        builder.finalize(f"{prefix}.idx")
        dataset, documents = megatron.IndexedDataset(prefix, multimodal), []
        for start, end in zip(dataset.document_indices, dataset.document_indices[1:], strict=False):
            sequences = [dataset[n][0] if multimodal else dataset[n] for n in range(start, end)]
            documents.append({"tokens": np.concatenate([np.empty(0, dtype), *sequences])})
            if multimodal:
                documents[-1]["lengths"] = dataset.sequence_lengths[start:end]
                documents[-1]["modes"] = dataset.index.sequence_modes[start:end]
        expect(folder, documents)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for make in (make_mds, make_litdata, make_megatron):
            make(Path(scratch))
        with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(scratch).rglob("*.*")):
                archive.write(path, path.relative_to(scratch))
