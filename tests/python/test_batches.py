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


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (np.array([999], "u2"), np.array([70_000], "u4"), "i8"),
        (np.array([-1], "i1"), [2**53 + 1], "i8"),
        (np.array([1], "i8"), np.array([2**64 - 1], "u8"), "u8"),
        ([np.array(3, "i4")], [np.array(4, "u1")], "i8"),
        (True, 999, "i8"),
        (np.array([3], "i4"), np.array([0.5], "f4"), "f8"),
    ],
)
def test_unlike_numbers_meet_in_one_type_for_the_whole_pass(
    tmp_path, together, first, second, dtype
):
    rows = [{"x": first, "one": True}, {"x": second, "one": True}]
    parts = [recshard.convert([row], tmp_path / str(at)) for at, row in enumerate(rows)]
    both = recshard.convert(rows, tmp_path / "both") if together else recshard.concat(parts)
    expected = [np.asarray(value).ravel().tolist() for value in (first, second)]
    mixed = recshard.mix([both[:1], both[1:]]).epoch(shuffle=False).batches(1, "x")
    for batches in (both.batches(1, "x"), both.column("x"), mixed):
        found = [(batch.dtype, batch.ravel().tolist()) for batch in batches]
        assert sorted(found) == sorted((dtype, values) for values in expected)
    matrices = [(batch.dtype, batch[0].tolist()) for batch in both.batches(1, ["x", "one"])]
    assert matrices == [(dtype, [*values, 1]) for values in expected]
    if dtype != "f8":
        assert next(both.batches(2, "one", "x", dtype="f2"))[1].dtype == dtype
    if dtype != "f8" and np.ndim(first) and not isinstance(first, list):
        packed = both.pack("x", 2)[0]["x"]
        assert (packed.dtype, packed.tolist()) == (dtype, expected[0] + expected[1])


@pytest.mark.parametrize(
    "values", [(np.array(-1, "i8"), np.array(2**63, "u8")), (np.array(2**53 + 1), 0.5)]
)
def test_numbers_that_no_type_holds_together_are_an_error_or_objects(out, values):
    dataset = recshard.convert([{"x": value} for value in values], out)
    with pytest.raises(recshard.RecordError, match="record 0: .* has an integer"):
        next(dataset.batches(2, "x"))
    assert dataset.column("x").tolist() == list(values)


def test_integers_stay_integers_where_no_summary_names_their_types(out):
    rows = [{"x": np.array([n], kind)} for n, kind in enumerate(["u2", "u4", "u2"])]
    recshard.convert([*rows, {"x": "text"}], out)
    dataset = recshard.open(out)[:3]
    assert [batch.dtype for batch in dataset.batches(1, "x")] == ["i8"] * 3
    assert dataset.column("x").dtype == "i8"


def test_an_integer_among_float_labels_is_not_rounded(out):
    dataset = recshard.convert([{"class": n, "score": 0.1} for n in (7, 2049)], out)
    batches = dataset.batches(1, "score", ["class", "score"], dtype="f2")
    assert next(batches)[1].tolist() == [[7, np.float16(0.1)]]
    with pytest.raises(recshard.RecordError, match="cannot hold: 2049"):
        next(batches)


def test_each_field_of_a_matrix_has_its_own_pad(out):
    rows = [{"a": [1] * n, "b": [2] * n, "n": n} for n in (0, 1, 2, 0)]
    dataset, large = recshard.convert(rows, out), 2**63 - 1
    batches = dataset.batches(3, ["a", "n", "b"], pad={"b": large, "a": -100})
    assert next(batches)[:2].tolist() == [[-100, -100, 0, large, large], [1, -100, 1, 2, large]]
    assert next(dataset.batches(1, "a", pad=0)).dtype == "i8"
    with pytest.raises(recshard.RecordError, match='"b" is ragged'):
        next(dataset.batches(2, ["a", "b"], pad={"a": 0}))


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [
        (">i2", -300, 70_000),
        (">i2", 2.0, 0.5),
        (">u4", 7, -1),
        (">f4", 0.5, 1e300),
        (">f2", 2, 10**6),
        ("c8", 0.5, 1e300),
        (">c8", 0.5, 1e300),
        ("m8[s]", 3.0, 3.5),
        ("U2", 12, 123),
    ],
)
def test_a_cast_to_any_type_is_checked(out, dtype, fits, does_not):
    batches = recshard.convert([{"x": fits}, {"x": does_not}], out).batches(1, "x", dtype=dtype)
    first = next(batches)
    assert first.dtype == dtype and first == np.array([fits]).astype(dtype)
    with pytest.raises(recshard.RecordError, match="choose a wider type"):
        next(batches)
    assert batches.state_dict()["start"] == 1
