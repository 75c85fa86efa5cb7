"""The default collation of a `Loader` gives each record one row, with all of its values."""

import collections

import numpy as np
import pytest
from support import need

import recshard

torch = need("torch")
Loader = need("recshard.torch").Loader


@pytest.fixture
def batch_of(out):
    def make(*values, **options):
        dataset = recshard.convert([{"x": value} for value in values], out, overwrite=True)
        (batch,) = Loader(dataset, len(values), shuffle=False, **options)
        return batch if "transform" in options else batch["x"]

    return make


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([[1, 2, 3], [4, 5, 6]], "int64"),
        ([[[1, 2], [3, 4.5]], [[5, 6], [7, 8]]], "float64"),
        ([[True], [False]], "bool"),
        ([1, 0.1], "float64"),
        ([True, 7], "int64"),
        ([np.array([65535], "u2"), np.array([70000], "u4")], "uint32"),
        ([np.array([2**60 + 1], "u8"), np.array([-1], "i1")], "int64"),
        ([np.array([2**24 + 1], "i4"), np.array([0.5], "f4")], "float64"),
        ([np.array([1, 2], "u1"), [3, 400]], "int64"),
        ([[np.array([1, 2], "u1")], [np.array([3, 4], "u1")]], "uint8"),
    ],
)
def test_numbers_keep_their_rows_and_values(batch_of, values, dtype):
    batch = batch_of(*values)
    assert batch.dtype == getattr(torch, dtype)
    assert batch.tolist() == [np.asarray(value).tolist() for value in values]


@pytest.mark.parametrize(
    "values",
    [
        [["a", "b"], ["c", "d"]],
        [["a"], []],
        [[], ["a"]],
        [[{"box": 1}], [{"box": 2}, {"box": 3}]],
        [[[1], [2, "3"]], [[4], [5, 6]]],
        [None, "text"],
    ],
)
@pytest.mark.parametrize("pad", [None, 0])
def test_other_values_come_as_one_item_for_each_record(batch_of, values, pad):
    assert batch_of(*values, pad=pad) == values


def test_padding_takes_empty_lists(batch_of):
    assert batch_of([], [1.5], pad=-1).tolist() == [[-1], [1.5]]
    assert batch_of([], [[1, 2]], pad=0).tolist() == [[[0, 0]], [[1, 2]]]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ([[1], [1, 2]], r"'x' has the shapes \(1,\) and \(2,\) in one batch; give pad="),
        ([1, None], "'x' has numbers in some records of a batch, and None in another"),
        ([2**53 + 1, 0.5], "'x' has 9007199254740993"),
        ([[2**63 + 1], [-1]], "'x' is int64 and uint64"),
        ([{"a": 1}, {"a": 1, "b": 2}], "only some records of a batch have the field 'x.b'"),
        ([{"a": 1, "b": 2}, {"a": 1}], "only some records of a batch have the field 'x.b'"),
    ],
)
def test_what_cannot_be_joined_is_an_error_that_names_the_field(batch_of, values, problem):
    with pytest.raises(recshard.RecordError, match=problem):
        batch_of(*values)


Pair = collections.namedtuple("Pair", "tokens label")


def test_the_containers_of_a_transform_follow_pytorch(batch_of):
    def through(transform):
        return batch_of([1, 2], [3, 4], transform=lambda record: transform(record["x"]))

    tokens, labels = through(lambda x: [np.array(x), x[0]])
    assert (tokens.tolist(), labels.tolist()) == ([[1, 2], [3, 4]], [1, 3])
    crops = through(lambda x: {"crops": [torch.tensor(x), -torch.tensor(x)]})["crops"]
    assert [crop.tolist() for crop in crops] == [[[1, 2], [3, 4]], [[-1, -2], [-3, -4]]]
    assert through(lambda x: Pair(x, "a")).tokens.tolist() == [[1, 2], [3, 4]]
    encoding = through(lambda x: collections.UserDict(ids=x))
    assert isinstance(encoding, collections.UserDict) and encoding["ids"].shape == (2, 2)
