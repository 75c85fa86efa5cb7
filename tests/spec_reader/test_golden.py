"""The golden files and the worked example, as read by the reader written from SPEC.md."""

import re
import shutil
import struct
from pathlib import Path
from zlib import crc32

import pytest
from reader import RefusedError, digest_of, read, read_fields, read_shard

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "testdata" / "v1"
GOLDEN_V2 = ROOT / "testdata" / "v2"
EXAMPLE = (ROOT / "SPEC.md").read_text("utf-8").partition("## Worked example")[2]
EXAMPLE_SHARD = bytes.fromhex("".join(re.findall(r"\d \|(.*?)\|", EXAMPLE.split("```")[1])))


def random_bytes(seed, size):
    state = seed * 0x9E3779B97F4A7C15 % 2**64 | 1
    for _ in range(size):
        state ^= state >> 12
        state ^= (state << 25) % 2**64
        state ^= state >> 27
        yield (state * 0x2545F4914F6CDD1D >> 32) % 256


def record(n):
    """The same as `record` in tests/it/common.rs."""
    if n % 10 == 3:
        return b""
    if n % 10 == 7:
        return bytes(random_bytes(n, n % 50 + 1))
    note = "calm and clear " * (n % 4)
    return f'{{"id": {n}, "station": "north-ridge-{n % 7}", "note": "{note}"}}'.encode()


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.recs")), ids=lambda path: path.stem)
def test_shard(path):
    count = 0 if path.stem == "empty" else 60
    assert read(path).records == [record(n) for n in range(count)]


def test_dataset():
    dataset = read(GOLDEN / "dataset")
    assert dataset.records == [record(n) for n in range(1200)]
    assert dataset.metadata["user.origin"] == b"golden"
    assert dataset.identity == 0xF0EA289B4A66B4EF0E90F33243937EB0


def test_fields():
    assert read_fields(read(GOLDEN / "fields").records[3]) == {
        "id": 3,
        "odd": True,
        "half": 1.5,
        "raw": b"\0\3",
        "pixels": ("u1", [3, 2], b"\3" * 6),
        "time": ("M8[s]", [], b"\3" + bytes(7)),
        "tags": ["é", None],
        "range": {"min": -(2**63), "max": 2**64 - 1},
    }


def test_worked_example(tmp_path):
    (tmp_path / "data-00000-of-00001.recs").write_bytes(EXAMPLE_SHARD)
    (tmp_path / "manifest.json").write_bytes(
        EXAMPLE.partition("```json\n")[2].partition("```")[0].encode()
    )
    assert read(tmp_path).records == [b"hi", b"", b"there"]


@pytest.mark.parametrize(
    "intact", [EXAMPLE_SHARD, (GOLDEN / "solid-zstd.recs").read_bytes()], ids=["direct", "solid"]
)
def test_every_flipped_bit_is_refused(intact):
    shard = bytearray(intact)
    for bit in range(8 * len(shard)):
        shard[bit // 8] ^= 1 << bit % 8
        with pytest.raises(RefusedError):
            read_shard(bytes(shard))
        shard[bit // 8] ^= 1 << bit % 8


def test_every_other_length_is_refused():
    shard = (GOLDEN / "solid-zstd.recs").read_bytes()
    for damaged in [shard + b"\0", *(shard[:size] for size in range(len(shard)))]:
        with pytest.raises(RefusedError):
            read_shard(damaged)


def test_a_replaced_shard_and_an_edited_manifest_are_refused(tmp_path):
    folder = shutil.copytree(GOLDEN / "dataset", tmp_path / "dataset")
    shutil.copy(folder / "data-00000-of-00002.recs", folder / "data-00001-of-00002.recs")
    with pytest.raises(RefusedError, match="not the shard that the manifest lists"):
        read(folder)
    manifest = folder / "manifest.json"
    manifest.write_bytes(b" " + manifest.read_bytes())
    with pytest.raises(RefusedError, match="damaged manifest"):
        read(folder)


@pytest.mark.parametrize("name", ["packed-zstd.recs", "packed-snappy.recs", "mixed"])
def test_packed(name):
    records = read(GOLDEN_V2 / name).records
    assert len(records) == 300
    assert digest_of(records) == 0xE67DA470CB04B0283204082924EF59F2
    listed_prices = {11: "None", 22: "nan", 33: "-0.0", 44: "1e+300"}
    for n, fields in enumerate(map(read_fields, records)):
        assert fields["id"] == n - 100
        assert ("sold" in fields) == (n % 9 != 0)
        if n % 50 in listed_prices:
            assert repr(fields["price"]) == listed_prices[n % 50]


def test_a_damaged_group_is_refused():
    with pytest.raises(RefusedError, match="wrong check word"):
        read(ROOT / "testdata" / "damaged" / "packed-flipped.recs")


def test_a_flipped_bit_in_each_byte_of_a_packed_shard_is_refused():
    intact = (ROOT / "fuzz" / "seeds" / "shard" / "packed-zstd").read_bytes()
    assert read_shard(intact).records
    for at in range(len(intact)):
        shard = bytearray(intact)
        shard[at] ^= 1 << at % 8
        with pytest.raises(RefusedError):
            read_shard(bytes(shard))


def with_versions(name, header, footer):
    shard = bytearray((GOLDEN_V2 / name).read_bytes())
    struct.pack_into("<I", shard, 8, header)
    struct.pack_into("<I", shard, 20, crc32(shard[:20]))
    struct.pack_into("<I", shard, -24, footer)
    struct.pack_into("<I", shard, -12, crc32(shard[-48:-12]))
    return bytes(shard)


def test_a_header_of_version_1_may_precede_a_packed_chunk():
    assert len(read_shard(with_versions("packed-zstd.recs", 1, 2)).records) == 300


@pytest.mark.parametrize(
    ("name", "header", "footer", "problem"),
    [
        ("packed-zstd.recs", 3, 2, "newer reader"),
        ("packed-zstd.recs", 2, 1, "footer"),
        ("mixed/data-00000-of-00001.recs", 1, 2, "footer"),  # No chunk is packed.
        ("mixed/data.2-00000-of-00001.recs", 2, 2, "does not start"),  # Only the second is.
    ],
)
def test_a_wrong_version_is_refused(name, header, footer, problem):
    with pytest.raises(RefusedError, match=problem):
        read_shard(with_versions(name, header, footer))
