"""Batches that are padded in every dimension, and batches that are dicts."""

import pickle

import numpy as np
import pytest
from support import need

import recshard


def store(out, values):
    return recshard.convert([{"x": value} for value in values], out, overwrite=True)


def typed(dataset, **options):
    return next(dataset.batches(len(dataset), "x", **options))


def collated(dataset, **options):
    loader = need("recshard.torch").Loader(dataset, len(dataset), shuffle=False, **options)
    return next(iter(loader))["x"].numpy()


@pytest.mark.parametrize("batch_of", [typed, collated])
@pytest.mark.parametrize("pad", [0, -7])
def test_every_dimension_is_padded_at_its_end(out, batch_of, pad):
    random = np.random.default_rng(0)
    for rank in (1, 2, 2, 3, 3, 4):
        shapes = random.integers(0, 5, (6, rank))
        arrays = [random.integers(1, 99, shape).astype("i2") for shape in shapes]
        most = shapes.max(0)
        wanted = [
            np.pad(array, [(0, n) for n in most - array.shape], constant_values=pad)
            for array in arrays
        ]
        batch = batch_of(store(out, arrays), pad=pad)
        assert batch.dtype == "i2" and np.array_equal(batch, wanted)


@pytest.mark.parametrize("batch_of", [typed, collated])
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([[[1], [2, 3]], [[4]]], [[[1, 9], [2, 3]], [[4, 9], [9, 9]]]),
        ([[], [[1.5], []]], [[[9], [9]], [[1.5], [9]]]),
        (
            [[np.array([1], "u1"), [2, 300]], np.array([[4]])],
            [[[1, 9], [2, 300]], [[4, 9], [9, 9]]],
        ),
        ([[[], [[1, 2]]], [[[3]]]], [[[[9, 9]], [[1, 2]]], [[[3, 9]], [[9, 9]]]]),
        ([np.array(1), np.array(2)], [1, 2]),
    ],
)
def test_nested_lists_are_padded(out, batch_of, values, wanted):
    assert batch_of(store(out, values), pad=9).tolist() == wanted


@pytest.mark.parametrize("batch_of", [typed, collated])
@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ([[1], [[1]]], "ragged|unlike numbers of dimensions"),
        ([1, []], "ragged|unlike numbers of dimensions"),
        ([[1, [2]], [[3]]], "ragged|unlike numbers of dimensions"),
        ([np.ones(np.roll([10**5, 1, 1], n), "u1") for n in range(3)], "too much memory"),
    ],
)
def test_what_cannot_be_padded_is_an_error(out, batch_of, values, problem):
    with pytest.raises(recshard.RecordError, match=problem):
        batch_of(store(out, values), pad=1)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_batch_is_padded_to_its_own_shape(out, threads):
    store(out, [np.ones((80 - n % 3, 1 + n % 50), "f4") for n in range(600)])
    dataset = recshard.open(out, threads=threads)
    batches = dataset.epoch().batches(4, "x", pad=0)
    for batch in batches:
        shapes = [record["x"].shape for record in dataset.take(batches.indices)]
        assert batch.shape[1:] == tuple(np.max(shapes, 0))
        assert batch.sum() == np.prod(shapes, 1).sum()


@pytest.fixture
def texts(out):
    rows = ({"tokens": np.arange(1, 2 + n, dtype="u2"), "n": n, "w": n / 2} for n in range(7))
    return recshard.convert(rows, out)


def test_a_dict_gives_a_dict(texts):
    features = {"ids": "tokens", "both": ["n", "w"], "each": [["n"], ["w"]]}
    batch, labels, is_filler = next(
        texts.batches(2, features, {"y": "n"}, pad={"ids": 0}, mark_fillers=True)
    )
    assert list(batch) == list(features) and batch["ids"].tolist() == [[1, 0], [1, 2]]
    assert batch["both"].tolist() == [[0, 0], [1, 0.5]]
    assert [array.tolist() for array in batch["each"]] == [[[0], [1]], [[0], [0.5]]]
    assert labels["y"].tolist() == [0, 1] and not is_filler.any()


@pytest.mark.parametrize("key", ["tokens", "input_ids"])
def test_the_key_of_an_output_goes_before_that_of_its_field(texts, key):
    features = {"input_ids": "tokens", "labels": "tokens", "w": "w"}
    options = dict(pad={key: 0, "labels": -100}, dtype={key: "i4", "labels": "i8"})
    batch = next(texts.batches(2, features, **options))
    assert batch["input_ids"].tolist() == [[1, 0], [1, 2]]
    assert batch["labels"].tolist() == [[1, -100], [1, 2]]
    assert [array.dtype for array in batch.values()] == ["i4", "i8", "f8"]


@pytest.mark.parametrize(
    ("features", "options", "problem"),
    [
        ({}, {}, "features is an empty dict"),
        ({1: "n"}, {}, "features has the key 1"),
        ({"ids": "tokens"}, {"pad": {"idz": 0}}, 'pad has the key "idz"'),
        ("tokens", {"dtype": {"n": "f4"}}, 'dtype has the key "n"'),
        ({"n": "w", "m": "n"}, {"dtype": {"n": "f4"}}, "both an output and the field"),
        (["n", "w"], {"dtype": {"n": "f4"}}, "has one type"),
    ],
)
def test_a_wrong_key_is_refused(texts, features, options, problem):
    with pytest.raises(recshard.ArgumentError, match=problem):
        texts.batches(2, features, **options)


def test_a_loader_gives_dicts_of_tensors(texts):
    torch, Loader = need("torch"), need("recshard.torch").Loader
    features, dtype = {"ids": "tokens", "w": "w"}, {"ids": torch.long, "w": torch.bfloat16}
    options = dict(pad=0, dtype=dtype, shuffle=False, rank=1, world_size=2, mark_fillers=True)
    ((batch, is_filler),) = pickle.loads(pickle.dumps(Loader(texts, 4, features, **options)))
    assert {key: tensor.dtype for key, tensor in batch.items()} == dtype
    assert batch["w"].tolist() == [0.5, 1.5, 2.5, 0] and batch["ids"].shape == (4, 6)
    assert is_filler.tolist() == [False, False, False, True]
    with pytest.raises(recshard.ArgumentError, match="pad has the key 'token'"):
        Loader(texts, 4, pad={"token": 0})
