"""How many bytes and requests ranks and processes need together, counted by a mock store."""

import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from mock_store import MockStore
from support import need

import recshard

COUNT = 6000
WORDS = [random.Random(n).randbytes(8).hex() for n in range(1500)]


@pytest.fixture
def store(store, monkeypatch):
    """Hashing a shard for each request would take most of the time."""
    monkeypatch.setattr("mock_store.etag", lambda data: f'"{len(data)}"')
    return store


def noise(name="data", count=COUNT, **options):
    rng = random.Random(name)
    records = ({"n": n, "body": rng.randbytes(4000)} for n in range(count))
    return recshard.convert(records, f"s3://bucket/{name}", **{"compression": "none"} | options)


def opened(name="data", **options):
    return recshard.open(f"s3://bucket/{name}", **options)


def times_downloaded(store: MockStore, make, ranks=4, lanes=16):
    """Each rank opens the data for itself. Gives the bytes downloaded over the bytes stored."""
    store.bytes_sent, seen = 0, 0
    for rank in range(ranks):
        seen += sum(1 for _ in make(rank).epoch(rank=rank, world_size=ranks, lanes=lanes))
    times = store.bytes_sent / sum(map(len, store.objects.values()))
    assert seen == len(make(0))
    return times


@pytest.mark.parametrize(
    ("shards", "chunk_size", "ranks", "lanes"),
    [(4, 1 << 20, 4, 8), (4, 1 << 20, 8, 64), (20, 1 << 20, 8, 64), (3, 1 << 16, 4, 16)],
)
def test_ranks_download_each_byte_about_once(store, shards, chunk_size, ranks, lanes):
    noise(shards=shards, chunk_size=chunk_size)
    assert times_downloaded(store, lambda _: opened(), ranks, lanes) <= 1.1


def test_a_rank_downloads_a_shared_dictionary_once(store):
    rng = random.Random(0)
    lines = (" ".join(rng.choices(WORDS, k=60)) for _ in range(40_000))
    recshard.convert(lines, "s3://bucket/data", shards=12, encoding="text")
    dictionary_header = b"\xc5\x9d\x02"
    assert sum(dictionary_header in data[:300] for data in store.objects.values()) == 12
    assert times_downloaded(store, lambda _: opened()) <= 1.15


@pytest.mark.parametrize(
    "make",
    [
        lambda: recshard.concat([opened("a"), opened("b")]),
        lambda: recshard.mix([opened("a"), opened("b")]),
        lambda: recshard.zip([recshard.concat([opened("a"), opened("b")]), opened("labels")]),
        lambda: recshard.concat([opened("a"), opened("b")]).select(np.arange(COUNT) % 10 > 0),
    ],
    ids=["concat", "mix", "zip", "select"],
)
def test_views_download_each_byte_about_once(store, make):
    noise("a", 4000, shards=3)
    noise("b", 2000, chunk_size=1 << 17)
    recshard.convert(({"label": n} for n in range(COUNT)), "s3://bucket/labels")
    assert times_downloaded(store, lambda _: make()) <= 1.1


def test_packed_records_download_each_document_about_once(store):
    rng = np.random.default_rng(0)
    documents = (
        {"tokens": rng.integers(0, 1 << 16, n, "u2")} for n in rng.integers(1, 4000, COUNT)
    )
    dataset = recshard.convert(documents, "s3://bucket/data", shards=3, compression="none")
    packed = dataset.pack("tokens", 2048)
    assert len(packed) > 5000
    assert times_downloaded(store, lambda _: packed, lanes=32) <= 1.1


def test_parts_of_chunks_hold_the_right_records_and_report_damage(store, tmp_path):
    records = [b"<%d>" % n * (n % 50) for n in range(3000)]
    recshard.convert(records, "s3://bucket/data", compression="none", chunk_size=50_000)
    for view in (opened(), opened()[::3], opened()[::97]):
        order = view.epoch(lanes=7).indices()
        assert list(view.epoch(lanes=7)) == view.take(order)
    key = next(key for key in store.objects if key.endswith(".recs"))
    store.objects[key] = store.objects[key].replace(b"<1234>", b"<4321>", 1)
    epoch = opened(skip_damaged=True).epoch(lanes=64)
    with pytest.warns(recshard.DamageWarning, match="record 1234"):
        assert sorted(epoch) == sorted(records[:1234] + records[1235:])


def test_ranks_with_a_cache_each_download_little_more(store, tmp_path):
    noise(shards=2)
    assert times_downloaded(store, lambda rank: opened(cache=tmp_path / str(rank)), 4, 8) <= 1.25


def test_the_first_windows_of_all_lanes_are_requested_together(store):
    dataset, arrived = noise(chunk_size=1 << 18), threading.Barrier(24)
    dataset[0]

    def hook(request):
        # The first answers wait until that many requests are under way.
        if not store.released.is_set():
            arrived.wait(20)
            store.released.set()
        return store.apply(request)

    store.hook = hook
    assert sum(1 for _ in dataset.epoch(lanes=8)) == COUNT and not arrived.broken


def start_scan(cache):
    script = f"import recshard as r; print(len(list(r.open('s3://bucket/data', cache='{cache}'))))"
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)


def test_processes_that_share_a_cold_cache_fetch_each_block_once(store, tmp_path):
    noise(shards=2)
    store.bytes_sent = 0
    store.hook = lambda request: time.sleep(0.1) or store.apply(request)
    scans = [start_scan(tmp_path) for _ in range(4)]
    assert [int(scan.communicate(timeout=60)[0]) for scan in scans] == [COUNT] * 4
    assert store.bytes_sent <= 1.02 * sum(map(len, store.objects.values()))
    assert not list(tmp_path.glob("*/*lock*"))


def test_a_killed_process_leaves_no_lock_on_the_cache(store, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    noise(count=500)
    store.hook = lambda request: (store.stall if "Range" in request.headers else store.apply)(
        request
    )
    scan = start_scan(tmp_path)
    assert store.stalled.wait(30)
    [lock] = tmp_path.glob("*/*lock*")
    with lock.open() as file:
        with pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        scan.send_signal(signal.SIGKILL)
        scan.communicate()
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    store.hook = store.apply
    assert len(list(opened(cache=tmp_path))) == 500 and not lock.exists()


def test_a_permutation_of_solid_data_is_scanned_with_one_download(store):
    stored = noise(count=2000, solid=True, chunk_size=1 << 17)
    order = np.random.default_rng(0).permutation(2000)
    bodies = [record["body"] for record in stored.take(order)]
    scans = [
        (lambda view: view.column("n").tolist(), order.tolist()),
        (lambda view: view.column("body").tolist(), bodies),
        (lambda view: view.lengths("body").tolist(), [4000] * 2000),
        (lambda view: view.digest, stored.digest),
        (lambda view: need("pyarrow").table(view)["n"].to_pylist(), order.tolist()),
    ]
    for scan, expected in scans:
        store.bytes_sent = 0
        assert scan(opened().select(order)) == expected
        assert store.bytes_sent < 1.2 * sum(map(len, store.objects.values()))
