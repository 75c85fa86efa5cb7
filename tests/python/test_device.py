"""A loader's images, its copies to a device, and its account of waits."""

import contextlib
import ctypes
import dataclasses
import pickle
import time
import types

import numpy as np
import pytest
from pictures import photo, saved, stored
from support import need

import recshard
from recshard import ImageField

torch = need("torch")
from recshard.torch import Loader, _device  # noqa: E402

FIELD = ImageField("file", 96, crop="random", flip=True)
NORMALIZED = dataclasses.replace(FIELD, mean=(0.5, 0.4, 0.3), std=0.25)


@pytest.fixture
def photos(out):
    return stored([saved(photo(40, 30, n)) for n in range(6)] * 40, out)


class LateStream:
    """A stream whose copies happen as late as they may: when somebody waits for them."""

    def __init__(self):
        self.copies, self.done = [], 0

    def record_event(self):
        count = len(self.copies)
        return types.SimpleNamespace(synchronize=lambda: self.synchronize(count))

    def synchronize(self, count=None):
        for source, target in self.copies[self.done : count]:
            ctypes.memmove(target.data_ptr(), source, target.nbytes)
            self.done += 1


@pytest.fixture
def late(monkeypatch):
    """Makes the device "meta" one with a `LateStream`, whose memory is the processor's."""
    stream, to = LateStream(), torch.Tensor.to
    stream.pinned = []

    def copy_later(tensor, where, non_blocking=False):
        if not non_blocking:
            return to(tensor, where)
        # Like a real copy, this one does not keep its source alive.
        stream.copies.append((tensor.data_ptr(), target := torch.zeros_like(tensor)))
        return target

    def pinned_words(count):
        stream.pinned.append((words := torch.full([count], -1)).data_ptr())
        return words

    module = types.SimpleNamespace(
        Stream=lambda _: stream, stream=contextlib.nullcontext, current_stream=lambda _: None
    )
    monkeypatch.setattr(torch, "meta", module, raising=False)
    monkeypatch.setattr(torch.Tensor, "to", copy_later)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    monkeypatch.setattr(_device, "_pinned_words", pinned_words)
    return stream


def test_a_loader_gives_images_with_their_channels_last(photos):
    loader = pickle.loads(pickle.dumps(Loader(photos, 8, {"x": FIELD}, "label", seed=3)))
    pixels, labels = next(photos.epoch(3).batches(8, FIELD, "label"))
    features, own = next(iter(loader))
    assert features["x"].shape == (8, 3, 96, 96) and own.tolist() == labels.tolist()
    assert features["x"].is_contiguous(memory_format=torch.channels_last)
    assert (features["x"].permute(0, 2, 3, 1).numpy() == pixels).all()
    floats = next(iter(Loader(photos, 8, NORMALIZED, seed=3, dtype=torch.bfloat16, device="cpu")))
    expected = (features["x"] / 255 - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) / 0.25
    torch.testing.assert_close(floats, expected.bfloat16())


@pytest.mark.parametrize("field", [FIELD, NORMALIZED])
def test_batches_on_a_device_never_change_though_their_buffers_are_reused(photos, late, field):
    loader = Loader(photos, 4, field, "label", device="meta", mark_fillers=True)
    kept = []
    for batch in loader:
        kept.append(batch)
        # The next batch is on its way, and the state does not count it.
        assert len(late.copies) - late.done == (3 if len(kept) < 60 else 0)
        assert loader.state_dict()["start"] == 4 * len(kept)
    torch.testing.assert_close(kept, list(Loader(photos, 4, field, "label", mark_fillers=True)))
    sources = [source for source, target in late.copies if target.dim() == 4]
    assert {target.dtype for _, target in late.copies if target.dim() == 4} == {torch.uint8}
    assert sum(source in late.pinned for source in sources) > len(late.pinned) > 0


def test_arrays_use_the_pinned_buffers_too(out, late):
    rows = ({"tokens": np.arange(9000 + n) + n} for n in range(2000))
    dataset = recshard.convert(rows, out, compression="none")
    batches = zip(
        *(Loader(dataset, 4, "tokens", pad=0, device=own) for own in ("meta", None)), strict=True
    )
    assert all(moved.equal(plain) for moved, plain in batches)
    assert sum(source in late.pinned for source, _ in late.copies) > len(late.pinned) > 0


def test_a_pass_that_ends_early_waits_for_its_copies(out, late):
    dataset = stored([saved(photo(20, 20))] * 8 + [b"bad"], out)
    for _ in Loader(dataset[:8], 2, FIELD, device="meta"):
        break
    assert late.done == len(late.copies) == 4
    loader, seen = Loader(dataset, 2, FIELD, "label", shuffle=False, device="meta"), []
    with pytest.raises(recshard.RecordError, match="record 8"):
        for _, labels in loader:
            seen += labels.tolist()
    assert seen == list(range(8)) and loader.state_dict()["start"] == 8


@dataclasses.dataclass
class Pair:
    names: list
    labels: object


def test_any_collated_batch_reaches_a_device_that_has_no_streams(photos):
    def collate(rows):
        labels = torch.tensor([row["label"] for row in rows])
        packed = torch.nn.utils.rnn.pack_sequence([labels])
        return {"pair": Pair(["a"], labels), "both": (labels, [labels]), "packed": packed}

    batch = next(iter(Loader(photos, 4, collate_fn=collate, device="meta")))
    tensors = batch["pair"].labels, batch["both"][0], batch["both"][1][0], batch["packed"].data
    assert all(tensor.is_meta for tensor in tensors) and batch["pair"].names == ["a"]
    assert not batch["packed"].batch_sizes.is_meta
    images = next(iter(Loader(photos, 4, NORMALIZED, dtype="float16", device="meta")))
    assert (images.is_meta, images.dtype, images.shape) == (True, torch.float16, (4, 3, 96, 96))


@pytest.mark.parametrize("device", ["gpu", "mtia", 1.5])
def test_a_wrong_device_is_refused_at_once(photos, device):
    with pytest.raises(recshard.ArgumentError, match="device"):
        Loader(photos, 4, FIELD, device=device)


@pytest.mark.parametrize(("tail", "world_size"), [("keep", 1), ("pad", 1), ("pad", 3)])
def test_a_loader_skips_bad_images_as_it_does_failed_transforms(out, tail, world_size):
    bad = [2, 8, 9, 10]
    dataset = stored([b"bad" if n in bad else saved(photo(20, 20)) for n in range(11)], out)
    options = dict(
        shuffle=False, tail=tail, world_size=world_size, on_error="skip", mark_fillers=True
    )
    seen, skipped = [], []
    for rank in range(world_size):
        loader = Loader(dataset, 4, FIELD, "label", rank=rank, **options)
        with pytest.warns(recshard.DamageWarning) as warned:
            batches = list(loader)
        assert len(batches) == (2 if tail == "keep" else len(loader))
        assert f"could not be decoded for {len(loader.skipped)}" in str(warned[-1].message)
        assert loader.state_dict()["start"] == 11
        seen += [n for _, labels, is_filler in batches for n in labels[~is_filler].tolist()]
        skipped += [index for index, _ in loader.skipped]
    assert (sorted(seen), sorted(skipped)) == ([0, 1, 3, 4, 5, 6, 7], bad)


def test_stats_tell_a_slow_store_from_a_slow_transform(store):
    def slow(step):
        return lambda given: time.sleep(0.1) or step(given)

    dataset = recshard.convert(({"n": n} for n in range(4)), "s3://bucket/numbers")
    loader = Loader(dataset, 2, transform=slow(dict))
    assert loader.stats["waited"] == 0 and len(list(loader)) == loader.stats["batches"] == 2
    assert loader.stats["waited"] >= loader.stats["decoding"] >= 0.4
    loader, store.hook = Loader(recshard.open("s3://bucket/numbers"), 2, "n"), slow(store.apply)
    list(loader)
    assert loader.stats["waited"] >= loader.stats["storage"] > 0.05 and loader.stats["copy"] == 0
