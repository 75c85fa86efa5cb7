"""A state resumes after an append, on the first records of the dataset."""

import itertools
import pickle

import numpy as np
import pytest
from support import need

import recshard

N = 600
ORDERS = [
    {},
    {"shuffle": False},
    {"window": 3},
    {"lanes": 4},
    {"by_length": "t", "group": 2},
    {"by_length": "t", "group": 2, "lanes": 2},
    {"by_length": "t", "budget": 64},
]
VIEWS = {
    "itself": lambda ds, other: ds,
    "slice": lambda ds, other: ds[10:500],
    "selection": lambda ds, other: ds.select([n * 7 % N for n in range(400)]),
    "concat": lambda ds, other: recshard.concat([other, ds, ds[:50]]),
    "zip": lambda ds, other: recshard.zip([ds.select_columns("t"), other.select_columns("id")]),
    "pack": lambda ds, other: ds.pack("t", 16),
    "whole pack": lambda ds, other: ds.pack("t", 32, whole=True, pad=0)[3:],
    "mix": lambda ds, other: recshard.mix([ds, other]),
    "mix of packs": lambda ds, other: recshard.mix([other, ds.pack("t", 16)], [1, 2], 700),
}


def write(path, count=N, size=0, **options):
    rows = ({"t": np.full(1 + n * 5 % 19, n), "id": n, "x": bytes(size)} for n in range(count))
    return recshard.convert(rows, path, shards=3, chunk_size=1000, **options)


def append(path):
    """Adds records so large that the mean size gives grouping and selections other spans."""
    write(path, 6, 2 << 20, append=True)
    return recshard.open(path)


def stop(source, order):
    """A state within the epoch, and the indices that follow it."""
    epoch = source.epoch(seed=5, **order)
    steps = epoch.batches() if "budget" in order else epoch
    list(itertools.islice(steps, 21))
    return epoch.state_dict(), epoch.indices().tolist()


def rest(source, state, order):
    return source.epoch(resume=state, shuffle=order.get("shuffle", True)).indices().tolist()


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """A dataset as it was opened at first and after each of two appends, and another."""
    folder = tmp_path_factory.mktemp("appends")
    first = write(folder / "grows")
    return (
        first,
        append(folder / "grows"),
        append(folder / "grows"),
        write(folder / "other", size=1),
    )


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_a_state_resumes_on_the_first_records(versions, view, order):
    first, second, third, other = versions
    resumed = view(third[:N], other)
    for saved_on in (first, second[:N], third[:N]):
        state, remaining = stop(view(saved_on, other), order)
        assert rest(resumed, state, order) == remaining


def test_the_appended_records_would_change_an_order(versions):
    first, second, _, other = versions
    before, after = (VIEWS["selection"](dataset, other) for dataset in (first, second[:N]))
    assert stop(before, {"lanes": 4})[1] != stop(after, {"lanes": 4})[1]


@pytest.mark.parametrize("name", ["itself", "concat", "selection", "pack", "mix"])
def test_the_error_names_the_slice_to_resume_on(versions, name):
    first, second, third, other = versions
    for saved_on in (first, second):
        state, _ = stop(VIEWS[name](saved_on, other), {"lanes": 2})
        with pytest.raises(
            recshard.ChangedError, match=rf"grows has grown .* ds\[:{len(saved_on)}\]"
        ):
            VIEWS[name](third, other).epoch(resume=state)


def test_a_state_of_other_records_is_refused(versions):
    first, second, third, other = versions
    state, _ = stop(first, {})
    for wrong in (third[: N - 1], third[1 : N + 1], third[N - 1 :: -1], other):
        with pytest.raises(recshard.ChangedError, match="another dataset"):
            wrong.epoch(resume=state)
    with pytest.raises(recshard.ChangedError, match=rf"ds\[:{N}\]"):
        third[: N + 1].epoch(resume=state)
    with pytest.raises(recshard.ChangedError):
        third[:N].epoch(resume=stop(second, {})[0])


def test_a_mix_may_take_the_appended_records_as_a_new_source(versions):
    first, _, third, other = versions
    state, _ = stop(recshard.mix([first, other], [1, 1]), {})
    longer = recshard.mix([third[:N], other, third[N:]], {0: [1, 1, 0], 500: [1, 1, 1]})
    assert longer.epoch(resume=state).start == 21


@pytest.mark.parametrize("name", ["selection", "mix"])
@pytest.mark.parametrize("order", [{"batch_size": 4}, {"budget": 64}], ids=str)
def test_a_loader_goes_on_as_if_nothing_was_appended(versions, name, order):
    def make(dataset):
        options = dict(features="id", by_length="t", lanes=2, **order)
        return need("recshard.torch").Loader(VIEWS[name](dataset, other), **options)

    def ids(batches):
        return [batch.tolist() for batch in batches]

    first, second, third, other = versions
    whole = make(first)
    wanted, found, loader = ids(whole) + ids(whole), [], make(first)
    for dataset in (second, third):
        found += ids(itertools.islice(loader, 9))
        state, loader = loader.state_dict(), make(dataset[:N])
        loader.load_state_dict(state)
    loader = pickle.loads(pickle.dumps(loader))
    assert found + ids(loader) + ids(loader) == wanted
