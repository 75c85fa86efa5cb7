"""What `recshard cat` exports, as read by the formats' own Python packages."""

import io
import struct

import numpy as np
import pytest
import tfrecord
import webdataset
from support import command

IMAGES = np.arange(24, dtype="<f4").reshape(3, 2, 4) / 8
LABELS = np.array([-1, 0, 2**40])


@pytest.fixture
def export(tmp_path):
    def run(source, to):
        command("convert", source, "-o", tmp_path / "set")
        (tmp_path / to).write_bytes(command("cat", tmp_path / "set", "--to", to).stdout)
        return str(tmp_path / to)

    return run


def test_opaque_records_are_tfrecords_with_right_checksums(tmp_path, export):
    records = [b"", b"\0\n\xff", bytes(range(256)) * 999]
    lengths = [struct.pack("<Q", len(record)) for record in records]
    (tmp_path / "in.frames").write_bytes(b"".join(map(bytes.__add__, lengths, records)))
    path = export(tmp_path / "in.frames", "tfrecord")
    assert [bytes(record) for record in tfrecord.tfrecord_iterator(path)] == records
    crc = tfrecord.TFRecordWriter.masked_crc
    framed = [n + crc(n) + r + crc(r) for n, r in zip(lengths, records, strict=True)]
    assert (tmp_path / "tfrecord").read_bytes() == b"".join(framed)


def test_fields_are_examples(tmp_path, export):
    np.savez(tmp_path / "in.npz", image=IMAGES, label=LABELS, name=["a", "é", "ccc"])
    examples = list(tfrecord.tfrecord_loader(export(tmp_path / "in.npz", "tfrecord"), None))
    assert np.array_equal([example["image"] for example in examples], IMAGES.reshape(3, 8))
    assert [example["label"][0] for example in examples] == LABELS.tolist()
    assert [bytes(example["name"]).decode() for example in examples] == ["a", "é", "ccc"]


def test_fields_are_samples(tmp_path, export):
    np.savez(tmp_path / "in.npz", image=IMAGES, label=LABELS)
    samples = list(webdataset.WebDataset(export(tmp_path / "in.npz", "tar"), shardshuffle=False))
    for name, array in [("image.npy", IMAGES), ("label.npy", LABELS)]:
        assert np.array_equal([np.load(io.BytesIO(sample[name])) for sample in samples], array)


def test_a_tar_comes_back_equal(tmp_path, export):
    samples = [{"__key__": "é" * n + "/v1.0/x", "seg.png": bytes(n), "cls": b"7"} for n in (1, 90)]
    with webdataset.TarWriter(str(tmp_path / "in.tar"), encoder=False) as writer:
        for sample in samples:
            writer.write(sample)
    found = webdataset.WebDataset(export(tmp_path / "in.tar", "tar"), shardshuffle=False)
    assert [{name: sample[name] for name in samples[0]} for sample in found] == samples
