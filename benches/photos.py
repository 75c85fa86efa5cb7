"""From JPEG files to augmented batches, beside torchvision and DALI's pipeline for the processor.

Usage: python benches/photos.py SCRATCH

It needs torchvision, scikit-image for its photographs, and nvidia-dali-cuda120, which needs no GPU.
"""

import io
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

# PyTorch is loaded first, because conda's build needs a newer C++ library than the others load.
import torch  # isort: skip
from nvidia.dali import Pipeline, fn
from PIL import Image
from skimage import data_dir
from torch.utils import data
from torchvision.datasets import ImageFolder
from torchvision.io import read_image
from torchvision.transforms import v2

import recshard
from recshard.torch import Loader

BATCH, SIDE, THREADS, ROUNDS = 64, 224, 2, 3
SUBJECTS = ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "rocket.jpg")
Way = Callable[[], Iterable[Any]]


def jpeg(number: int, tiles: int, **options: Any) -> bytes:
    """A grid of `tiles` by `tiles` photographs of 500 x 375, which is as detailed as one."""
    grid, file = Image.new("RGB", (500 * tiles, 375 * tiles)), io.BytesIO()
    for tile in range(tiles * tiles):
        photograph = Image.open(Path(data_dir, SUBJECTS[(number + tile) % len(SUBJECTS)]))
        row, column = divmod(tile, tiles)
        grid.paste(photograph.resize((500, 375)), (500 * column, 375 * row))
    grid.save(file, "JPEG", **options)
    return file.getvalue()


def save(folder: Path, count: int, tiles: int, **options: Any) -> Path:
    files = [jpeg(number, tiles, **options) for number in range(len(SUBJECTS))]
    for number in range(count):
        path = folder / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[number % len(files)])
    return folder


def with_recshard(folder: Path, name: str, **options: Any) -> Way:
    path = folder.with_name(name)
    recshard.convert_files(folder, path, labels=True, **options)
    field = recshard.ImageField("data", SIDE, crop="random", flip=True)
    return lambda: Loader(recshard.open(path, threads=THREADS), BATCH, field, "label")


def with_torchvision(folder: Path) -> Way:
    augment = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])
    files = ImageFolder(folder, augment, loader=read_image)
    return lambda: data.DataLoader(files, BATCH, shuffle=True, num_workers=THREADS)


def with_dali(folder: Path) -> Way:
    def batches() -> Iterator[Any]:
        with Pipeline(BATCH, THREADS, device_id=None) as pipeline:
            files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="all")
            crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1.0])
            images = fn.resize(crops, size=[SIDE, SIDE])
            pipeline.set_outputs(fn.flip(images, horizontal=fn.random.coin_flip()), labels)
        pipeline.build()
        for _ in range(pipeline.epoch_size("all") // BATCH):
            yield [torch.from_numpy(output.as_array()) for output in pipeline.run()]

    return batches


def report(title: str, ways: dict[str, Way]) -> None:
    """The ways alternate, so that a slow spell of the host is shared among them."""
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for name in list(ways) * ROUNDS:
        start = time.perf_counter()
        count = sum(len(images) for images, _ in ways[name]())
        rates[name].append(count / (time.perf_counter() - start))
    medians = (f"{name} {statistics.median(own):,.0f}" for name, own in rates.items())
    print(f"{title}, images a second: {', '.join(medians)}", flush=True)


def report_memory(path: Path) -> None:
    """The peak of a new process, for one pass and for ten passes' worth of records."""
    for copies in (1, 10):
        if (child := os.fork()) == 0:
            dataset = recshard.concat([recshard.open(path, mmap=False, threads=THREADS)] * copies)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            field = recshard.ImageField("data", SIDE, crop="random", flip=True)
            count = sum(map(len, dataset.epoch().batches(BATCH, field)))
            grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
            print(f"{count:,} images add {grown >> 10} MiB to the peak", flush=True)
            os._exit(0)
        os.waitpid(child, 0)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        web = save(Path(scratch, "web"), 40 * BATCH, 1, quality=95, subsampling=0)
        camera = save(Path(scratch, "camera"), 8 * BATCH, 4, quality=85)
        shrunk = {"recshard with --shrink 256": with_recshard(web, "shrunk", shrink=256)}
        report_memory(Path(scratch, "shrunk"))
        for title, folder, more in [("500 x 375", web, shrunk), ("2,000 x 1,500", camera, {})]:
            ours = {"recshard": with_recshard(folder, f"{folder.name}-records")} | more
            peers = {"torchvision": with_torchvision(folder), "DALI": with_dali(folder)}
            report(title, ours | peers)


if __name__ == "__main__":
    main()
