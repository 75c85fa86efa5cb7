"""Parity and length indexes in a store that fails, flips bits or has other writers."""

import itertools
import random

import pytest
from mock_store import Response, refusal

import recshard

pytestmark = pytest.mark.filterwarnings("ignore::recshard.DamageWarning")

URL, MANIFEST = "s3://bucket/set", "bucket/set/manifest.json"
ROWS = [{"noise": random.Random(n).randbytes(100 + n % 7)} for n in range(200)]


def write(store, **options):
    """Returns the keys of the shards."""
    recshard.convert(ROWS, URL, shards=4, compression="none", **options)
    return sorted(key for key in store.objects if key.endswith(".recs"))


def flipped(data, at):
    return bytes(data[:at]) + bytes([data[at] ^ 1]) + bytes(data[at + 1 :])


def parity(store):
    return {key: data for key, data in store.objects.items() if "recshard.parity-" in key}


def flip_reading(store, number):
    """Flips a bit in that reading of one record. Returns a list that then gains an item."""
    noise, readings, done = ROWS[175]["noise"], itertools.count(), []

    def hook(request):
        response = store.apply(request)
        body = bytes(response.body)
        if request.method == "GET" and noise in body and next(readings) == number:
            done.append(request)
            response.body = flipped(body, body.index(noise))
        return response

    store.hook = hook
    return done


@pytest.mark.parametrize("job", ["protect", "renew", "swap"])
def test_one_bad_read_changes_nothing_that_is_stored(store, job):
    shards = write(store, parity="30%")
    original = dict(store.objects)
    for number in itertools.count():
        if job == "swap":
            store.objects |= {shards[3]: original[shards[2]], shards[2]: original[shards[3]]}
        else:
            for key in sorted(parity(store))[: 5 if job == "protect" else 1]:
                del store.objects[key]
        done = flip_reading(store, number)
        if job == "protect":
            recshard.protect(URL, "30%")
        else:
            recshard.restore(URL)
        assert store.objects == original
        if not done:
            break
    assert number >= 2


def test_damage_at_any_step_of_protect_can_be_restored(store):
    shard = write(store, parity="30%")[1]
    original = dict(store.objects)
    for step in itertools.count():
        puts = itertools.count()

        def hook(request, step=step, puts=puts):
            if request.method == "PUT" and next(puts) == step:
                store.objects[shard] = flipped(original[shard], 2000)
            return store.apply(request)

        store.objects, store.hook = dict(original), hook
        try:
            recshard.protect(URL, "40%")
        except (recshard.CorruptError, recshard.StorageError):
            assert parity(store).items() == original.items() & parity(store).items()
        store.hook = store.apply
        if not recshard.restore(URL)["restored"]:
            break
        assert store.objects[shard] == original[shard] and recshard.validate(URL)["ok"]
    assert step >= 6


@pytest.mark.parametrize("bad_puts", [1, 1000])
def test_old_parity_goes_only_once_the_new_reads_back(store, bad_puts):
    shard = write(store, parity="30%")[0]
    old, puts = parity(store), itertools.count()

    def hook(request):
        if request.method == "PUT" and len(request.body) > 3000 and next(puts) < bad_puts:
            request.body = flipped(request.body, len(request.body) // 2)
        return store.apply(request)

    store.hook = hook
    if bad_puts == 1:
        assert recshard.protect(URL, "40%")["percent"] == 40 and recshard.validate(URL)["ok"]
    else:
        with pytest.raises(recshard.StorageError, match="reads back differently"):
            recshard.protect(URL, "40%")
        assert old.items() <= parity(store).items()
    store.hook = store.apply
    del store.objects[shard]
    assert recshard.restore(URL)["restored"] == [f"s3://{shard}"]


FAILURES = {
    "outage": lambda request: "parity" in request.key and Response(503),
    "denial": lambda request: "parity" in request.key and refusal(403, "AccessDenied"),
    "listing": lambda request: "list-type" in request.query and Response(503),
    "expiry": lambda request: ".recs" not in request.key and refusal(403, "ExpiredToken"),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("harm", ["lost", "flipped", "manifest"])
def test_a_failure_to_read_parity_is_an_error_and_is_not_remembered(
    store, monkeypatch, failure, harm
):
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "0.05")
    shard = write(store, parity="30%")[2]
    key = MANIFEST if harm == "manifest" else shard
    store.objects[key] = flipped(store.objects[key], 700)
    if harm == "lost":
        del store.objects[key]
    dataset = recshard.open(URL, skip_damaged=True)
    store.hook = lambda request: FAILURES[failure](request) or store.apply(request)
    actions = [
        lambda: list(recshard.open(URL) if harm == "manifest" else dataset),
        lambda: dataset.protection,
        lambda: recshard.validate(URL),
        lambda: recshard.restore(URL),
        lambda: recshard.protect(URL),
    ]
    for action in actions:
        with pytest.raises(recshard.StorageError):
            action()
    store.hook = store.apply
    assert list(dataset) == ROWS and recshard.validate(URL)["restorable"]


@pytest.mark.parametrize("status", [403, 503])
def test_a_failure_to_read_the_index_is_an_error_and_is_not_remembered(store, monkeypatch, status):
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "0.05")
    shards = write(store)
    recshard.index(URL, "noise")
    dataset = recshard.open(URL)
    store.hook = lambda r: Response(status) if "lengths" in r.key else store.apply(r)
    for action in [recshard.validate, lambda url: recshard.index(url, "noise")]:
        with pytest.raises(recshard.StorageError):
            action(URL)
    with pytest.raises(recshard.StorageError):
        dataset.lengths("noise")
    store.hook = store.apply
    store.requests.clear()
    assert dataset.lengths("noise").tolist() == [len(row["noise"]) for row in ROWS]
    assert not any(request.key in shards for request in store.requests)


@pytest.mark.parametrize("share", [None, "50%"])
def test_a_server_that_denies_missing_keys_still_heals_or_skips(store, share):
    shard = write(store, parity=share)[2]
    store.objects[shard] = flipped(store.objects[shard], 2000)
    for key in sorted(parity(store))[:1]:
        del store.objects[key]
    store.hook = lambda r: store.apply(r) if r.key in store.objects else refusal(403, "Denied")
    for url in [URL, f"{store.endpoint}/bucket/set"]:
        dataset = recshard.open(url, skip_damaged=True)
        assert len(list(dataset)) == (200 if share else 199)
        assert dataset[:50].lengths("noise").tolist() == [len(row["noise"]) for row in ROWS[:50]]


@pytest.mark.parametrize("other", ["protect", "overwrite"])
def test_another_run_at_any_write_of_protect_keeps_its_parity(store, other):
    write(store, parity="30%")
    original = dict(store.objects)
    for step in itertools.count():
        writes, done = itertools.count(), []

        def hook(request, step=step, writes=writes, done=done):
            if request.method not in ("GET", "HEAD") and next(writes) == step:
                store.hook = store.apply
                if other == "protect":
                    done.append(recshard.protect(URL, "50%"))
                else:
                    done.append(write(store, overwrite=True, parity="50%"))
            return store.apply(request)

        store.objects, store.hook = dict(original), hook
        try:
            recshard.protect(URL, "40%")
        except recshard.Error as error:
            assert done, error
        if not done:
            break
        del store.objects[max(key for key in store.objects if key.endswith(".recs"))]
        assert list(recshard.open(URL)) == ROWS
        assert recshard.restore(URL)["ok"] and recshard.validate(URL)["ok"]
    assert step >= 7


def test_restore_never_undoes_a_writer_that_publishes_meanwhile(store):
    write(store, parity="30%")
    del store.objects[MANIFEST]

    def hook(request):
        if request.method == "PUT":
            store.hook = store.apply
            recshard.convert(ROWS[:5], URL, overwrite=True)
        return store.apply(request)

    store.hook = hook
    with pytest.raises(recshard.ChangedError):
        recshard.restore(URL)
    assert list(recshard.open(URL)) == ROWS[:5]
