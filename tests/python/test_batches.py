import numpy as np
import pytest

import recshard


def row(n):
    return {"a": n, "b": n / 2, "c": np.full((2, 2), n, "u1"), "list": [n, -n], "y": n % 2}


@pytest.fixture
def table(out):
    return recshard.convert(map(row, range(10)), out, shards=2)


def test_a_flat_list_is_one_matrix_and_a_nested_list_several(table):
    batches = table.batches(4, features=[["b", "a"], ["c"]], labels="y")
    assert len(batches) == 3
    *_, ((ba, c), y) = batches
    assert (ba.tolist(), c.tolist(), y.tolist()) == ([[4, 8], [4.5, 9]], [[8] * 4, [9] * 4], [0, 1])
    assert (ba.dtype, c.dtype, y.dtype) == (np.float64, np.uint8, np.int64)
    assert next(table[3:].batches(1, ["list", "c", "y"])).tolist() == [[3, -3, 3, 3, 3, 3, 1]]
    images, y = next(table.batches(3, "c", "y", dtype="float32"))
    assert (images.shape, images.dtype, y.dtype) == ((3, 2, 2), np.float32, np.int64)
    assert [len(batch) for batch in table.batches(4, drop_last=True)] == [4, 4]


def test_an_epoch_in_batches_has_its_order_fillers_and_state(table):
    options = {"seed": 2, "rank": 2, "world_size": 3, "tail": "pad"}
    batches = table.epoch(**options).batches(3, "a", mark_fillers=True)
    first, _ = next(batches)
    assert batches.state_dict()["start"] == 9
    last, is_filler = next(batches)
    assert [*first, *last] == [record["a"] for record in table.epoch(**options)]
    assert is_filler.tolist() == [True]


def test_a_column_has_one_type_in_every_batch(out):
    dataset = recshard.convert([{"x": 1}, {"x": 0.5}], out)
    assert [batch.dtype for batch in dataset.batches(1, "x")] == [np.float64] * 2


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ({}, "is missing"),
        ({"x": None}, "is missing"),
        ({"x": [1, 2, 3]}, "is ragged"),
        ({"x": [[1], [2, 3]]}, "is ragged"),
        ({"x": "12"}, "is not numeric"),
        ({"x": [0.5, 2**53 + 1]}, "has an integer"),
    ],
)
def test_a_bad_column_is_named_with_its_record(out, bad, problem):
    batches = recshard.convert([{"x": [1, 2]}] * 3 + [bad], out).batches(2, ["x"])
    next(batches)
    for _ in range(2):
        with pytest.raises(recshard.RecordError, match=f'record 3: the column "x" {problem}'):
            next(batches)
    assert batches.state_dict()["start"] == 2


def test_bad_arguments_are_refused(table, tmp_path):
    for arguments in [(0,), (1, []), (1, [[]]), (1, None, "y"), (1, [[["a"]]])]:
        with pytest.raises(recshard.ArgumentError):
            table.batches(*arguments)
    with pytest.raises(recshard.ArgumentError, match="no columns"):
        recshard.convert([b""], tmp_path / "bytes").batches(1, "a")
