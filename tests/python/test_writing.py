import datetime
import json

import numpy as np
import pytest
from support import command, numbered

import recshard


def test_fields_keep_their_values_and_arrays_their_types(out):
    plain = {
        "n": None,
        "t": True,
        "i": -(2**63),
        "u": 2**64 - 1,
        "s": "é\0",
        "l": [1.5, {"b": b"\0"}],
    }
    arrays = {
        "fortran": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
        "strided": np.arange(9, dtype="f2")[::2],
        "empty": np.zeros((0, 3), bool),
        "scalar": np.array(2 + 1j),
        "text": np.array(["a", "é🙂"]),
    }
    others = {
        "f": np.float32(0.5),
        "tuple": (1, bytearray(b"x")),
        "day": datetime.date(2024, 2, 29),
    }
    first, second, third = recshard.convert([plain, arrays, others], out)
    assert first == plain
    for name, array in arrays.items():
        assert np.array_equal(second[name], array) and second[name].flags.writeable
        assert second[name].dtype == array.dtype.newbyteorder("<")
    assert third == {"f": 0.5, "tuple": [1, b"x"], "day": np.datetime64("2024-02-29")}


def test_a_wrong_record_says_what_to_do_and_leaves_the_writer_usable(out):
    loop = []
    loop.append(loop)
    cases = [
        ("text", TypeError, r"\.encode\(\)"),
        (np.zeros(2), TypeError, "pickle=True"),
        ({1: 2}, TypeError, "is no str"),
        ({"a": {"b": {3}}}, TypeError, 'field "a.b": a set'),
        ({"a": np.array([None])}, TypeError, "tolist"),
        ({"a": np.zeros(1, "M8")}, ValueError, "cannot be stored"),
        ({"a": 2**64}, ValueError, "64 bits"),
        ({"a": "\ud800"}, ValueError, "surrogates"),
        ({"a": loop}, ValueError, "32 deep"),
    ]
    with recshard.Writer(out) as writer:
        for record, kind, message in cases:
            with pytest.raises(kind, match=f"record 0: .*{message}") as caught:
                writer.write(record)
            assert isinstance(caught.value, recshard.Error)
        writer.write(memoryview(b"fine"))
        with pytest.raises(TypeError, match="record 1: .*cannot take a dict"):
            writer.write({})
    assert list(recshard.open(out)) == [b"fine"]
    with pytest.raises(recshard.ArgumentError, match="closed"):
        writer.write(b"late")


def test_an_error_publishes_nothing(out, hundred):
    def broken():
        yield b"first"
        raise KeyError

    files = sorted(out.iterdir())
    for path in (out, out.parent / "new"):
        with pytest.raises(KeyError):
            recshard.convert(broken, path, overwrite=True)
    assert (sorted(out.iterdir()), list(out.parent.iterdir())) == (files, [out])
    with pytest.raises(FileExistsError):
        recshard.Writer(out)
    with pytest.raises(recshard.ArgumentError, match="cannot append fields records to bytes"):
        recshard.convert([{}], out, append=True)


def test_the_command_sees_what_python_wrote(out, hundred):
    options = {"encoding": "text", "metadata": {"by": "test"}, "overwrite": True}
    texts = [record.decode() for record in numbered(100)]
    shuffled = recshard.convert(texts, out, shards=3, shuffle=True, seed=0, **options)
    assert list(shuffled) != sorted(shuffled) == numbered(100)
    facts = json.loads(command("inspect", out, "--json").stdout)
    assert [shard["records"] for shard in facts["shards"]] == [34, 33, 33]
    assert (facts["digest"], facts["metadata"]) == (hundred.digest, {"by": "test"})
    assert b"cannot open" in command("validate", out / "nothing", status=3).stderr
