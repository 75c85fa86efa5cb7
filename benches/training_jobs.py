"""From stored records to the shuffled arrays or tensors that a model takes."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import webdataset
import workloads
from contest import Contest
from litdata import StreamingDataset, TokensLoader
from litdata.streaming.cache import Cache
from PIL import Image
from torch.utils import data
from torchvision.io import decode_jpeg
from torchvision.transforms import v2

import recshard
from recshard.torch import Loader

BATCH = 256
AUGMENT = v2.Compose([v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()])


def picks(count: int, size: int = BATCH) -> Iterator[Any]:
    order = np.random.default_rng(0).permutation(count)
    return (order[start : start + size] for start in range(0, count, size))


def on_labels(items: int, **ways: Callable[[], Iterable[Any]]) -> Contest:
    """Each way gives pairs of features and labels."""

    def add_up(way: Callable[[], Iterable[Any]]) -> int:
        return sum(int(labels.sum()) for _, labels in way())

    return Contest(items, {name: partial(add_up, way) for name, way in ways.items()})


def save_three_ways(folder: Path, table: pa.Table, features: Any) -> None:
    """Beside a dataset: one mapped Arrow batch, as Hugging Face's at best, and a bare array."""
    recshard.convert(table, folder / "recs")
    with pa.ipc.new_file(folder / "table.arrow", table.schema) as file:
        file.write_table(table.combine_chunks())
    np.save(folder / "bare.npy", features)


def arrow_batches(folder: Path, features: Callable[[pa.Table], Any]) -> Iterator[Any]:
    table = pa.ipc.open_file(pa.memory_map(str(folder / "table.arrow"))).read_all()
    for batch in map(table.take, picks(len(table))):
        yield features(batch), batch["label"].to_numpy()


def bare_batches(folder: Path, labels: Any, dtype: str) -> Iterator[Any]:
    array = np.asarray(np.load(folder / "bare.npy", mmap_mode="r"))
    for rows in picks(len(array)):
        yield array[rows].astype(dtype, copy=False), labels[rows]


def table_batches(folder: Path) -> Contest:
    table, names = workloads.numbers(), workloads.FEATURES

    def matrix(rows: pa.Table, dtype: str = "f4") -> Any:
        return np.stack([rows[name].to_numpy() for name in names], axis=1, dtype=dtype)

    save_three_ways(folder, table, matrix(table, "f8"))
    return on_labels(
        len(table),
        recshard=lambda: epoch(folder).batches(BATCH, names, "label", dtype="f4"),
        Arrow=partial(arrow_batches, folder, matrix),
        bare=partial(bare_batches, folder, table["label"].to_numpy(), "f4"),
    )


def epoch(folder: Path) -> recshard.Epoch:
    return recshard.open(folder / "recs").epoch()


def array_batches(folder: Path) -> Contest:
    rng = np.random.default_rng(workloads.SEED)
    images = rng.integers(256, size=(200_000, 32, 32, 3), dtype="u1")
    labels = rng.integers(10, size=len(images))
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(images)
    save_three_ways(folder, pa.table({"image": column, "label": labels}), images)

    def pixels(rows: pa.Table) -> Any:
        return rows["image"].chunk(0).storage.values.to_numpy().reshape(-1, *images.shape[1:])

    return on_labels(
        len(images),
        recshard=lambda: epoch(folder).batches(BATCH, "image", "label"),
        Arrow=partial(arrow_batches, folder, pixels),
        bare=partial(bare_batches, folder, labels, "u1"),
    )


def token_batches(folder: Path) -> Contest:
    """recshard joins and cuts documents as it reads. The others get them ready cut."""
    rng, count, length, size = np.random.default_rng(workloads.SEED), 50_000, 2048, 16
    sequences = rng.integers(50_257, size=(count, length), dtype="u2")
    ends = np.cumsum(1 + rng.lognormal(6.2, 0.9, 4 * count).astype(int))
    documents = np.split(sequences.ravel(), ends[ends < sequences.size])
    records = ({"tokens": document} for document in documents)
    recshard.convert(records, folder / "recs")
    recshard.index(folder / "recs", lengths="tokens")
    np.save(folder / "bare.npy", sequences)
    cache = Cache(str(folder / "lit"), chunk_size=length << 14, item_loader=TokensLoader(length))
    for number in range(count):
        cache[number] = sequences[number]
    cache.done()
    cache.merge()

    def ours() -> int:
        packed = recshard.open(folder / "recs").pack("tokens", length)
        return sum(map(len, packed.epoch().batches(size, "tokens")))

    def litdata() -> int:
        stream = StreamingDataset(
            str(folder / "lit"), item_loader=TokensLoader(length), shuffle=True
        )
        # The stream starts anew whenever it is asked for an iterator, and a generator does not.
        rows = (row for row in stream)
        return sum(len(np.stack(batch)) for batch in iter(lambda: [*islice(rows, size)], []))

    def bare() -> int:
        array = np.asarray(np.load(folder / "bare.npy", mmap_mode="r"))
        return sum(len(array[rows]) for rows in picks(count, size))

    return Contest(count, {"recshard": ours, "LitData": litdata, "bare": bare})


def augment(record: dict[str, Any]) -> tuple[torch.Tensor, int]:
    image = decode_jpeg(torch.frombuffer(bytearray(record["jpg"]), dtype=torch.uint8))
    return AUGMENT(image) / 255, int(record["cls"])


class Photos(data.Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return augment({"jpg": self.paths[index].read_bytes(), "cls": index % 10})


def photo(seed: int) -> bytes:
    pixels = np.random.default_rng(seed).integers(256, size=(125, 166, 3), dtype="u1")
    jpeg = io.BytesIO()
    Image.fromarray(pixels).resize((500, 375)).save(jpeg, "JPEG")
    return jpeg.getvalue()


def photo_loader(folder: Path) -> Contest:
    photos = [photo(seed) for seed in range(16)] * 200
    records = [{"jpg": jpeg, "cls": number % 10} for number, jpeg in enumerate(photos)]
    recshard.convert(records, folder / "recs")
    paths = [folder / f"{number}.jpg" for number in range(len(photos))]
    for path, jpeg in zip(paths, photos, strict=True):
        path.write_bytes(jpeg)
    tars = [str(folder / name) for name in ("a.tar", "b.tar")]
    for first, tar in enumerate(tars):
        with webdataset.TarWriter(tar) as writer:
            for number in range(first, len(records), 2):
                writer.write({"__key__": str(number), **records[number]})
    samples = webdataset.WebDataset(tars, shardshuffle=2).shuffle(500).map(augment)
    return on_labels(
        len(records),
        recshard=lambda: Loader(
            recshard.open(folder / "recs"), 64, transform=augment, num_workers=2
        ),
        files=lambda: data.DataLoader(Photos(paths), 64, shuffle=True, num_workers=2),
        WebDataset=lambda: data.DataLoader(samples, 64, num_workers=2),
    )
