"""`pack`, `lengths`, `column` and `index`."""

import json
import pickle
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from support import command, damage

import recshard

DOCUMENTS = [np.arange(n, n + n * n % 23, dtype="u2") for n in range(200)]
JOINED = np.concatenate([np.append(document, 999) for document in DOCUMENTS])
PACKED = JOINED[: len(JOINED) // 16 * 16].reshape(-1, 16)


def write(path, values, name="x", **options):
    return recshard.convert(({name: value} for value in values), path, **options)


def test_a_pack_keeps_the_dtype_pickles_and_batches(out):
    packed = write(out, DOCUMENTS, shards=3).pack("x", 16, separator=np.uint16(999), segments=True)
    assert [(field["name"], field["dtype"]) for field in packed.fields] == [
        ("segments", "i4"),
        ("x", "u2"),
    ]
    copy = pickle.loads(pickle.dumps(packed[3:]))
    tokens = np.concatenate(list(copy.batches(7, "x")))
    assert tokens.dtype == "u2"
    np.testing.assert_array_equal(tokens, PACKED[3:])
    np.testing.assert_array_equal(packed.column("x"), PACKED)
    assert packed[0]["segments"].tolist() == [0] + [1] * 2 + [2] * 5 + [3] * 8
    with pytest.raises(recshard.ChangedError):
        recshard.open(out).pack("x", 16, 998, True).epoch(resume=packed.epoch().state_dict())


@pytest.mark.parametrize(
    ("values", "arguments", "message"),
    [
        (DOCUMENTS, ("x", 0), "length"),
        (DOCUMENTS, ("x", -1), "length"),
        (DOCUMENTS, ("x", 2**40), "length"),
        (DOCUMENTS, ("x", 4, 65536), "separator 65536"),
        (DOCUMENTS, ("x", 4, -1), "separator -1"),
        (DOCUMENTS, ("x", 4, 0.5), "separator 0.5"),
        (DOCUMENTS, ("y", 4), 'no field "y"'),
        (["text"], ("x", 4), '"x" is no one-dimensional array'),
        ([[0.5]], ("x", 4), '"x" is no one-dimensional array'),
        ([np.zeros((2, 2), "u1")], ("x", 4), '"x" is no one-dimensional array'),
        ([np.zeros(2, "u1"), np.zeros(2, "f4")], ("x", 4), '"x" has mixed'),
    ],
)
def test_a_wrong_argument_is_named_when_the_pack_is_made(out, values, arguments, message):
    with pytest.raises(recshard.ArgumentError, match=message):
        write(out, values).pack(*arguments)


def test_shards_with_no_manifest_pack_too(out):
    write(out, DOCUMENTS, shards=2)
    packed = recshard.open(out / "*.recs").pack("x", 16, 999)
    np.testing.assert_array_equal(packed.column("x"), PACKED)


def test_lengths_count_rows_items_characters_and_bytes(out):
    ds = write(out, [np.zeros((3, 2)), [1, [2, 3]], "né", "né".encode(), None, 7])
    lengths = ds[:4].lengths("x")
    assert (lengths.dtype, lengths.tolist()) == ("i8", [3, 2, 2, 3])
    with pytest.raises(recshard.RecordError, match=r'record 4: .*"x" has no length: it is null'):
        ds.lengths("x")


@pytest.mark.parametrize(
    ("values", "dtype", "shape"),
    [
        (list(range(300)), "i8", (300,)),
        ([*range(300), 0.5], "f8", (301,)),
        ([1, 2**63], "u8", (2,)),
        ([True, False], "?", (2,)),
        ([[1, 2], [3, 4]], "i8", (2, 2)),
        ([np.ones((2, 3), "f2")] * 50, "f2", (50, 2, 3)),
        ([np.datetime64(n, "ms") for n in range(50)], "M8[ms]", (50,)),
        (["a", "b"], "O", (2,)),
        ([b"a\0", b""], "O", (2,)),
        ([1, None], "O", (2,)),
        ([[1, 2]] * 100 + [[3]] * 100, "O", (200,)),
        ([["a", "b"], ["c", "d"]], "O", (2,)),
        (DOCUMENTS, "O", (200,)),
    ],
)
def test_a_column_has_the_type_that_its_values_call_for(out, values, dtype, shape):
    ds = write(out, values, chunk_size=100)
    column = ds.column("x")
    assert (column.dtype, column.shape) == (dtype, shape)
    for found, value in zip(column, values, strict=True):
        np.testing.assert_array_equal(found, value)
    assert len(ds[:0].column("x")) == 0


def test_labels_zipped_beside_images_are_read_alone(tmp_path):
    write(tmp_path / "images", [b"jpeg"] * 200, "image")
    labels = write(tmp_path / "labels", DOCUMENTS)
    for shard in (tmp_path / "images").glob("*.recs"):
        shard.unlink()
    both = recshard.zip([recshard.open(tmp_path / "images"), labels]).select([5, 3])
    assert both.lengths("x").tolist() == [2, 9]
    assert both.column("x")[0].tolist() == [5, 6]
    assert both.pack("x", 3)[0]["x"].tolist() == [5, 6, 3]


@pytest.mark.parametrize("name", ["../a/b", "x" * 900, "", "é: \n*"])
def test_any_field_name_can_be_indexed(out, name):
    write(out, DOCUMENTS, name, shards=2)
    assert recshard.index(out, lengths=name)["total_length"] == len(JOINED) - 200
    assert len(list(out.parent.rglob("*.lengths-*"))) == 3
    for shard in out.glob("*.recs"):
        shard.unlink()
    assert len(recshard.open(out).pack(name, 16, 999)) == len(PACKED)


def test_the_command_indexes_and_validate_warns_of_a_damaged_side_file(out):
    write(out, DOCUMENTS, shards=2)
    command("index", out, "--lengths", "y", status=2)
    command("index", out / "absent", "--lengths", "x", status=3)
    command("index", out, "--lengths", "x", "--quiet")
    side_file = max(out.glob("*.lengths-*"))
    side_file.write_bytes(b"")
    leftover = side_file.with_name(f".{side_file.name}.partial-abc")
    leftover.touch()
    report = json.loads(command("validate", out, "--json").stdout)
    assert [found["file"] for found in report["index_problems"]] == [str(leftover), str(side_file)]
    assert recshard.index(out, "x")["scanned_shards"] == 1
    assert "index_problems" not in json.loads(command("validate", out, "--json").stdout)


def test_an_index_in_a_bucket_opens_with_the_totals_alone(store):
    url = "s3://bucket/tokens"
    write(url, DOCUMENTS, shards=5)
    assert recshard.index(url, "x")["scanned_shards"] == 5
    ds = recshard.open(url)
    store.requests.clear()
    packed = ds.pack("x", 16, 999)
    assert {request.key[-33:] for request in store.requests} == {"-" + "0" * 32}
    np.testing.assert_array_equal(packed[0]["x"], PACKED[0])
    assert len({request.key for request in store.requests}) == 3
    np.testing.assert_array_equal(packed.column("x"), PACKED)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("call", [("lengths", "x"), ("column", "x"), ("pack", "x", 4)])
def test_a_scan_yields_to_ctrl_c(store, call):
    ds = write("s3://bucket/tokens", DOCUMENTS)
    store.hook = store.stall
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            getattr(ds, call[0])(*call[1:])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
@pytest.mark.parametrize("read", [list, lambda view: list(view.epoch()), pa.table])
def test_the_loss_budget_of_a_pack_counts_its_own_records(out, read):
    rows = [{"t": np.frombuffer(b"<%d>" % n + bytes(97 if n == 3 else 7), "u1")} for n in range(8)]
    recshard.convert(rows, out, compression="none")
    recshard.index(out, "t")
    damage(out, b"<3>")

    def packed(max_lost):
        return recshard.open(out, skip_damaged=True, max_lost=max_lost).pack("t", 10)

    assert len(read(packed(10))) == 7
    with pytest.raises((recshard.CorruptError, pa.ArrowException), match="budget of 9"):
        read(packed(9))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_working_out_an_order_yields_to_ctrl_c(out):
    """Each call would scan half a terabyte, so one that ignores the signal never ends here."""
    recshard.convert([{"x": np.zeros(16 << 20, "u1")}] * 8, out)
    script = """if True:
        import recshard, signal, sys
        huge = recshard.open([sys.argv[1]] * 4000)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for start in (next, lambda epoch: epoch.indices(1), lambda epoch: epoch.indices()):
            epoch = huge.epoch(by_length="x", group=256)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                start(epoch)
            except KeyboardInterrupt:
                print(epoch.state_dict()["start"])"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, out], timeout=100).split()
        == [b"0"] * 3
    )
