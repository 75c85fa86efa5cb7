"""Parity from Python: in a folder, in a bucket and behind a web server."""

import pickle
import random
import warnings

import pyarrow as pa
import pytest
from support import need

import recshard

NOISE = random.Random(0).randbytes(1 << 20)
RECORDS = [NOISE[at : at + 1024] for at in range(0, len(NOISE), 1024)]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def lost(out):
    """The files of a protected table at `out`, before its second shard was deleted."""
    rows = ({"id": number, "noise": noise} for number, noise in enumerate(RECORDS))
    recshard.convert(rows, out, shards=12, parity="10%")
    original = contents(out)
    (out / "data-00001-of-00012.recs").unlink()
    return original


@pytest.mark.parametrize(
    "read",
    [
        lambda data: [row["id"] for row in data],
        lambda data: [row["id"] for row in data.epoch(seed=3)],
        lambda data: [row["id"] for row in data.epoch(lanes=4)],
        lambda data: [data[number]["id"] for number in range(len(data))],
        lambda data: [row["id"] for row in data.take(range(len(data)))],
        lambda data: [n for ids in data.epoch().batches(100, features="id") for n in ids],
        lambda data: data.column("id"),
        lambda data: pa.table(data)["id"].to_pylist(),
    ],
)
def test_every_read_gives_every_record_and_one_warning(out, lost, read):
    with pytest.warns(recshard.DamageWarning, match="00001-of-00012.*recshard restore") as caught:
        assert sorted(read(pickle.loads(pickle.dumps(recshard.open(out))))) == list(range(1024))
    assert len(caught) == 1 and len(contents(out)) == len(lost) - 1


def test_training_goes_on_in_workers(out, lost):
    need("torch")
    from recshard.torch import Loader

    with warnings.catch_warnings(action="ignore"):
        loader = Loader(recshard.open(out), 32, num_workers=2, transform=lambda row: row["id"])
        assert sorted(n for batch in loader for n in batch.tolist()) == list(range(1024))


def test_validate_and_restore(out, lost):
    report, steps = recshard.validate(out), []
    assert (report["ok"], report["restorable"]) == (False, True)
    outcome = recshard.restore(out, progress=lambda *step: steps.append(step))
    assert outcome["restored"] == [str(out / "data-00001-of-00012.recs")]
    assert contents(out) == lost and steps[-1][0] == steps[-1][1]
    assert recshard.protect(out, 0.2) == recshard.open(out).protection
    assert recshard.open(out).protection["percent"] == 20


def test_a_loss_beyond_the_parity_is_raised(out, lost):
    (out / "data-00002-of-00012.recs").unlink()
    with pytest.raises(recshard.CorruptError, match="more is lost") as caught:
        recshard.restore(out)
    assert len(caught.value.report["unrestored"]) == 2


def test_bad_arguments_and_callbacks_write_nothing(out, tmp_path):
    with pytest.raises(recshard.ArgumentError, match="from 1% to 100%"):
        recshard.convert(RECORDS, out, parity="200%")
    assert not out.exists()
    assert recshard.convert(RECORDS, out).protection is None
    with pytest.raises(ZeroDivisionError):
        recshard.protect(out, progress=lambda done, total: 1 / 0)
    assert len(contents(out)) == 2
    assert recshard.convert_files(out, tmp_path / "copy", shards=8, parity=0.25).protection


def test_in_a_bucket(store):
    url = "s3://bucket/set"
    recshard.convert(RECORDS, url, shards=12, parity="10%", compression="none")
    original = dict(store.objects)
    first, second, third, *_ = sorted(key for key in original if key.endswith(".recs"))
    store.requests.clear()
    assert list(recshard.open(url)) == RECORDS
    assert not any("parity" in r.key or "list-type" in r.query for r in store.requests)

    del store.objects[first], store.objects["bucket/set/manifest.json"]
    store.objects[second], store.objects[third] = original[third], original[second]
    store.requests.clear()
    with pytest.warns(recshard.DamageWarning) as caught:
        assert sorted(recshard.open(url).epoch(lanes=4)) == sorted(RECORDS)
    assert len(caught) == 4 and {request.method for request in store.requests} <= {"GET", "HEAD"}
    assert recshard.validate(url)["restorable"]
    assert len(recshard.restore(url)["restored"]) == 4 and store.objects == original

    store.requests.clear()
    appended = recshard.convert(RECORDS, url, shards=12, append=True, compression="none")
    assert appended.protection == recshard.protect(url) and not appended.protection["unprotected"]
    assert not any(r.key in original and r.key.endswith(".recs") for r in store.requests)
    recshard.convert(RECORDS, url, overwrite=True)
    assert len(store.objects) == 2


def test_a_job_that_appends_extends_the_parity(out):
    recshard.convert(RECORDS, out, shards=12, parity="20%")
    job = recshard.Job(out, append=True)
    job.commit(1, [job.write(0, RECORDS[:50])])
    (out / "data.1-00000-of-00001.recs").unlink()
    with pytest.warns(recshard.DamageWarning):
        assert list(recshard.open(out)) == RECORDS + RECORDS[:50]


def test_behind_a_web_server(store):
    recshard.convert(RECORDS, "s3://bucket/set", shards=12, parity="10%")
    del store.objects[max(key for key in store.objects if key.endswith(".recs"))]
    with pytest.warns(recshard.DamageWarning):
        assert list(recshard.open(f"{store.endpoint}/bucket/set")) == RECORDS
    with pytest.raises(recshard.ArgumentError, match="only be read"):
        recshard.restore(f"{store.endpoint}/bucket/set")
