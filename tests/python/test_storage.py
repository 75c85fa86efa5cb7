"""Object storage, against SeaweedFS behind a proxy."""

import base64
import gzip
import itertools
import json
import pickle
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
import servers
from support import command, lacking, need, numbered

import recshard

pytestmark = pytest.mark.usefixtures("no_real_credentials")

MIB = 1 << 20
NOISE = random.Random(0).randbytes(24 * MIB)
LARGE = [NOISE[at : at + 4096] for at in range(0, len(NOISE), 4096)]


@pytest.fixture(scope="session")
def weed(tmp_path_factory):
    if not shutil.which("weed"):
        lacking("SeaweedFS")
    with servers.seaweed(tmp_path_factory.mktemp("weed")) as port:
        yield port


@pytest.fixture
def s3(weed, monkeypatch, no_real_credentials):
    with servers.Proxy(weed) as proxy:
        for name, value in servers.s3_environment(proxy.port).items():
            monkeypatch.setenv(name, value)
        yield proxy


@pytest.fixture
def url(s3, tmp_path):
    return f"s3://bucket/{tmp_path.name}"


def direct(s3, method, url, body=None):
    status, _, answer = servers.request(s3.upstream, method, url.removeprefix("s3:/"), body)
    assert status < 300, answer
    return answer


def keys(s3, url, query="list-type=2"):
    listing = direct(s3, "GET", f"/bucket?{query}&prefix={url.removeprefix('s3://bucket/')}/")
    return sorted(key.split("/")[-1] for key in re.findall("<Key>(.*?)</Key>", listing.decode()))


def sizes(requests):
    ranges = [wanted.removeprefix("bytes=").split("-") for _, _, wanted in requests]
    return [int(last) + 1 - int(first) for first, last in ranges]


def test_the_command_works_on_urls(s3, url, tmp_path):
    lines = b"".join(b'{"id": %d}\n' % n for n in range(50_000))
    for name in ("b", "a"):
        direct(s3, "PUT", f"{url}-in/{name}.jsonl.gz", gzip.compress(lines))
    command("convert", f"{url}-in/*.gz", "-o", url, "--shards", 3)
    assert command("validate", url).stdout == b"ok: 100,000 records\n"
    assert command("cat", url).stdout == command("cat", f"{url}/*.recs").stdout == lines * 2
    assert b"unchanged" in command("convert", url, "-o", tmp_path / "copy").stderr
    assert b"already a dataset" in command("convert", tmp_path / "copy", "-o", url, status=2).stderr
    command("convert", url, "-o", url, "--overwrite", status=2)
    command("convert", f"{url}-in/a.jsonl.gz", "-o", url, "--append")
    assert len(keys(s3, url)) == 5
    command("convert", f"{url}-in/a.jsonl.gz", "-o", url, "--overwrite")
    assert (len(keys(s3, url)), len(recshard.open(url))) == (2, 50_000)
    command("inspect", f"{url}-nothing", status=3)


def test_requests_are_few_and_bounded(s3, url):
    recshard.convert(LARGE, url, shards=2, compression="none", chunk_size=64 << 10)
    assert [method for method, _, _ in s3.take_requests()].count("PUT") == 2 * 2 + 1
    dataset = recshard.open(url)
    assert len(s3.take_requests()) == 1
    assert dataset[5] == LARGE[5] and len(s3.take_requests()) == 1 + 1
    assert list(dataset) == LARGE
    scan = sizes(s3.take_requests())
    assert len(scan) <= 1 + 8 and max(scan) < 5 * MIB and sum(scan) < 25 * MIB
    near = random.Random(1).sample(range(500), 100)
    assert dataset.take(near) == [LARGE[n] for n in near] and len(s3.take_requests()) == 1
    assert sorted(dataset.epoch(window=64)) == sorted(LARGE)
    assert sum(sizes(s3.take_requests())) < 3 * len(NOISE)
    recshard.open(url, threads=1).take(range(len(LARGE)))
    assert max(sizes(s3.take_requests()[1:])) <= 8 * MIB


def test_a_scan_through_faults_has_no_gaps_or_repeats(s3, url, monkeypatch):
    recshard.convert(LARGE, url, shards=4)
    monkeypatch.setenv("RECSHARD_STALL_SECONDS", "0.5")
    faults = itertools.cycle(["503", "cut", None, "stall", None])
    s3.take_requests()
    s3.fault = lambda method, path: next(faults)
    records = iter(recshard.open(url, skip_damaged=True))
    assert list(records) == LARGE and not records.gaps
    assert len(s3.requests) > 2 * (1 + 4 + 8)


def test_a_network_fault_is_never_damage(s3, url, monkeypatch):
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "1")
    dataset = recshard.convert(numbered(100), url)
    dataset[0]
    s3.take_requests()
    s3.fault = lambda method, path: "503"
    with pytest.raises(recshard.StorageError, match="503"):
        dataset[0]
    assert len(s3.take_requests()) > 2
    s3.fault = lambda method, path: "short" if path.endswith(".recs") else None
    with pytest.raises(recshard.StorageError, match="fewer bytes"):
        list(recshard.open(url, skip_damaged=True))


def test_damaged_cut_missing_and_replaced_objects(s3, url, tmp_path):
    opened = recshard.convert(numbered(90), url, shards=3, compression="none")
    list(opened)
    first, second, third = (f"{url}/{key}" for key in keys(s3, url)[:3])
    direct(s3, "PUT", first, direct(s3, "GET", first).replace(b"record 000007", b"rekord 000007"))
    direct(s3, "PUT", second, direct(s3, "GET", second)[:-100])
    direct(s3, "DELETE", third)
    for number in (0, 30, 60):
        with pytest.raises(recshard.ChangedError):
            opened[number]
    for number, shard in [(7, first), (30, second), (60, third)]:
        with pytest.raises(recshard.CorruptError, match=shard):
            recshard.open(url)[number]
    assert json.loads(command("validate", url, "--json", status=1).stdout)["lost_records"] == 31
    command("repair", url, "-o", f"{url}-saved", status=4)
    assert list(recshard.open(f"{url}-saved")) == numbered(7) + numbered(60)[8:]


def test_validation_sees_a_flip_in_any_part_of_a_remote_shard(s3, url):
    recshard.convert(numbered(3), url, compression="none")
    shard = f"{url}/{keys(s3, url)[0]}"
    intact = direct(s3, "GET", shard)
    for at in range(0, len(intact), 41):
        direct(s3, "PUT", shard, intact[:at] + bytes([intact[at] ^ 4]) + intact[at + 1 :])
        command("validate", url, status=1)


def test_a_failed_write_leaves_no_shard_and_no_upload(s3, url):
    def broken():
        yield from LARGE * 2
        raise KeyError

    with pytest.raises(KeyError):
        recshard.convert(broken, url, compression="none", shard_size=28 * MIB)
    assert any(method == "DELETE" and "uploadId" in path for method, path, _ in s3.requests)
    assert keys(s3, url) == keys(s3, url, "uploads") == []


def test_of_two_writers_the_second_fails_and_a_lost_answer_is_no_failure(s3, url):
    for options in ({}, {"append": True}):
        late = recshard.Writer(url, **options)
        late.write(b"late")
        faults = iter(["lose the answer"])
        s3.fault = lambda method, path, faults=faults: (
            next(faults, None) if method == "PUT" and "manifest" in path else None
        )
        recshard.convert([b"early"], url, **options)
        with pytest.raises(recshard.StorageError, match="another writer"):
            late.finish()
    assert (list(recshard.open(url)), len(keys(s3, url))) == ([b"early"] * 2, 3)


def test_a_job_publishes_each_part_once_across_pages_of_a_listing(s3, url):
    job = recshard.Job(url, compression="none", shard_size=1)
    receipts = [job.write(part, numbered(size)) for part, size in [(1, 0), (0, 510), (0, 510)]]
    job.commit(2, receipts)
    job.abort()
    assert len(keys(s3, url)) == 511 and list(recshard.open(url)) == numbered(510)


def test_the_cache_is_used_bounded_and_checked(s3, url, tmp_path):
    recshard.convert(LARGE, url, shards=2)
    cache = tmp_path / "cache"
    assert list(recshard.open(url, cache=cache)) == LARGE
    s3.take_requests()
    assert sorted(recshard.open(url, cache=cache).epoch()) == sorted(LARGE)
    assert len(s3.take_requests()) == 1
    blocks = sorted(cache.glob("*/*"))
    blocks[0].write_bytes(blocks[1].read_bytes())
    blocks[2].write_bytes(b"")
    assert list(recshard.open(url, cache=cache)) == LARGE and len(s3.take_requests()) <= 1 + 4

    foreign = [cache / "mine", blocks[0].with_name("mine")]
    for path in foreign:
        path.write_bytes(b"not the cache's")
    other = recshard.convert(LARGE[::-1], f"{url}-other")
    options = f"cache={str(cache)!r}, cache_size=8 << 20, threads=1"
    script = f"import recshard; print(sum(map(len, recshard.open('{url}-other', {options}))))"
    readers = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)
    ]
    assert [int(reader.communicate(timeout=120)[0]) for reader in readers] == [
        other.record_bytes
    ] * 2
    assert sum(path.stat().st_size for path in cache.glob("*/*")) < 10 * MIB
    assert all(path.exists() for path in foreign)


def test_damage_does_not_stay_in_the_cache(s3, url, tmp_path):
    recshard.convert(numbered(9), url, compression="none")
    shard = f"{url}/{keys(s3, url)[0]}"
    intact = direct(s3, "GET", shard)
    direct(s3, "PUT", shard, intact.replace(b"record 000007", b"rekord 000007"))
    with pytest.raises(recshard.CorruptError):
        list(recshard.open(url, cache=tmp_path))
    direct(s3, "PUT", shard, intact)
    assert list(recshard.open(url, cache=tmp_path)) == numbered(9)


def test_a_used_dataset_feeds_forked_workers(s3, url):
    torch, loaders = need("torch"), need("recshard.torch")
    dataset = recshard.convert(numbered(200), url, shards=3, solid=True, chunk_size=500)
    assert sorted(dataset.epoch()) == numbered(200)
    assert b"dummy" not in pickle.dumps(dataset)
    forked = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    for batches in (
        torch.utils.data.DataLoader(dataset, 16, shuffle=True, **forked),
        loaders.Loader(dataset, 16, window=4, **forked),
    ):
        assert sorted(record for batch in batches for record in batch) == numbered(200)


def test_ctrl_c_ends_a_stalled_read(s3, url):
    recshard.convert(numbered(9), url)
    s3.take_requests()
    s3.fault = lambda method, path: "stall" if path.endswith(".recs") else None
    script = "import recshard, signal; signal.signal(2, signal.default_int_handler);"
    script += f"list(recshard.open({url!r}))"
    reader = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE)
    try:
        while len(s3.requests) < 2 and reader.poll() is None:
            time.sleep(0.01)
        reader.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in reader.communicate(timeout=20)[1]
    finally:
        reader.kill()


@pytest.mark.parametrize("scheme", ["http", "gs", "az"])
def test_the_other_schemes_read_from_a_plain_server(out, hundred, monkeypatch, scheme):
    with servers.Files(out.parent) as server:
        endpoint = f"http://{servers.LOOPBACK}:{server.port}"
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        settings = {
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(
                account | {"gcs_base_url": endpoint, "disable_oauth": True}
            ),
            "GOOGLE_ALLOW_HTTP": "true",
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
            "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"dummy").decode(),
            "AZURE_ALLOW_HTTP": "true",
            # Empty variables count as unset.
            "GOOGLE_SERVICE_ACCOUNT": "",
            "GOOGLE_TIMEOUT": "",
            "AZURE_STORAGE_TOKEN": "",
            "AZURE_TIMEOUT": "",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        url = f"{endpoint}/out" if scheme == "http" else f"{scheme}://out"
        assert list(recshard.open(url)) == numbered(100)
        assert len(server.requests) == 1 + 3 + 3
        with pytest.raises(recshard.ArgumentError, match="only be read"):
            recshard.Writer(f"{endpoint}/new")
        with pytest.raises(recshard.ArgumentError) as caught:
            recshard.open(endpoint.replace("//", "//user:secret@"))
        assert "secret" not in str(caught.value)


def test_azure_takes_large_shards_appends_overwrites_and_one_writer_of_two(tmp_path, monkeypatch):
    if not shutil.which("azurite-blob"):
        lacking("Azurite")
    with servers.azurite(tmp_path) as settings:
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        url = "az://bucket/data"
        assert list(recshard.convert(LARGE, url, compression="none")) == LARGE
        late = recshard.Writer(url, append=True)
        late.write(b"late")
        assert list(recshard.convert([b"early"], url, append=True)) == [*LARGE, b"early"]
        with pytest.raises(recshard.StorageError, match="another writer"):
            late.finish()
        recshard.convert(numbered(9), url, overwrite=True, shards=2)
        assert list(recshard.open(f"{url}/*.recs")) == numbered(9)
