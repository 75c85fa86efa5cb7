"""Views that loops make, each of the one before."""

import pickle
import random
import threading

import numpy as np
import pytest

import recshard

COUNT = 300
MAX_DEPTH = 500


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = ({"n": n, "t": np.full(2, n, "u2")} for n in range(COUNT))
    path = tmp_path_factory.mktemp("chains") / "data"
    recshard.convert(rows, path, shards=5, chunk_size=200, compression="none")
    return recshard.open(path, threads=2)


def numbers(records):
    return [record["n"] for record in records]


def assert_holds(view, expected):
    copy = pickle.loads(pickle.dumps(view))
    assert copy.identity == view.identity and len(repr(view)) < 400
    assert numbers(view) == numbers(copy) == view.column("n").tolist() == expected
    assert view[len(expected) // 2]["n"] == expected[len(expected) // 2]
    assert sorted(numbers(view.epoch(lanes=3, window=2))) == sorted(expected)


def append(rng, view, part):
    return view, part


def prepend_two(rng, view, part):
    return part, part, view


def replace(rng, view, part):
    at = rng.randrange(len(view))
    return view[:at], part, view[at + 1 :]


def wrap(rng, view, part):
    return (view,)


@pytest.mark.parametrize("step", [append, prepend_two, replace, wrap])
def test_a_loop_of_concat_has_no_limit(data, step):
    view, expected = data, list(range(COUNT))
    for seed in range(2 * MAX_DEPTH):
        part = slice(seed % COUNT, seed % COUNT + 2)
        view = recshard.concat(step(random.Random(seed), view, data[part]))
        lists = step(random.Random(seed), expected, list(range(COUNT))[part])
        expected = [n for own in lists for n in own]
    assert_holds(view, expected)


def test_a_loop_of_selections_has_no_limit(data):
    rng, view, expected = np.random.default_rng(0), data, np.arange(COUNT)
    for round in range(2 * MAX_DEPTH):
        indices = rng.permutation(COUNT) if round % 100 == 0 else np.arange(COUNT)
        view, expected = view.select(indices)[:], expected[indices]
    assert_holds(view, expected.tolist())


STEPS = {
    "concat": lambda view: recshard.concat([view[:100], view[100:]]),
    "select": lambda view: view[::-1].select(range(COUNT))[::-1].select(range(COUNT)),
    "zip": lambda view: recshard.zip([view]),
    "columns": lambda view: recshard.concat([view]).select_columns(["n", "t"]),
    "pack": lambda view: view.pack("t", 2),
}


@pytest.mark.parametrize("kinds", ["select", "zip", "columns", "pack", "zip concat select"])
def test_the_deepest_view_is_read_and_a_deeper_one_refused(data, kinds):
    def work():
        view, steps = data[: 2 if kinds == "pack" else COUNT], 0
        with pytest.raises(recshard.ArgumentError, match=f"nest at most {MAX_DEPTH} deep"):
            while steps <= MAX_DEPTH:
                view, steps = STEPS[kinds.split()[steps % len(kinds.split())]](view), steps + 1
        expected = list(range(len(view)))
        assert steps >= MAX_DEPTH // 2 - 1
        assert view.column("t")[:, 0].tolist() == expected
        assert view.lengths("t").tolist() == [2] * len(view)
        assert view[1]["t"][0] == 1 and len(repr(view)) < 400
        for order in [{}, {"lanes": 2}]:
            assert sorted(record["t"][0] for record in view.epoch(**order)) == expected
        assert pickle.loads(pickle.dumps(view)).identity == view.identity
        passed.append(True)

    # The reading threads have twice this much stack.
    passed, usual = [], threading.stack_size(1 << 20)
    try:
        thread = threading.Thread(target=work)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert passed


def test_views_that_are_pickled_together_share_their_dataset(data):
    views = [data.select([n]) for n in range(50)]
    assert pickle.dumps(views).count(data.identity.encode()) == 1
