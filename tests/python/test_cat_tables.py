"""`recshard cat` writes Parquet and Arrow files, and chooses fields."""

import io
import os

import pytest
from engines import row
from support import command, damage, need, numbered

import recshard

pa, pq = need("pyarrow"), need("pyarrow.parquet")

READERS = {"parquet": pq.read_table, "arrow": lambda file: pa.ipc.open_file(file).read_all()}
formats = pytest.mark.parametrize("to", READERS)


@formats
def test_a_file_converts_back_to_the_same_digest(out, tmp_path, to):
    names = [name for name in row(1) if name not in ("mixed", "either")]
    dataset = recshard.convert(map(row, range(60)), out)
    file = tmp_path / f"copy.{to}"
    command("cat", out, "--to", to, "--fields", ",".join(names), "-o", file)
    table = READERS[to](file)
    assert (table.schema.names, table["id"].to_pylist()) == (names, list(range(60)))
    assert pa.types.is_timestamp(table["seen"].type)
    copy = recshard.convert_files(file, tmp_path / "copy")
    assert copy.digest == dataset.select_columns(names).digest
    assert b"record 1: field 'mixed'" in command("cat", out, "--to", to, status=1).stderr


@formats
def test_a_range_and_an_empty_one_go_to_standard_output(out, hundred, to):
    for span, records in (("5..8", numbered(8)[5:]), ("5..5", [])):
        written = command("cat", out, "--to", to, "--range", span).stdout
        assert READERS[to](io.BytesIO(written)).to_pydict() == {"record": records}


@formats
def test_damage_leaves_no_file_that_opens(out, hundred, tmp_path, to):
    shard, file = damage(out, b"record 000050"), tmp_path / "file"
    failed = command("cat", out, "--to", to, status=1)
    assert str(shard) in failed.stderr.decode()
    with pytest.raises((pa.ArrowInvalid, OSError)):
        READERS[to](io.BytesIO(failed.stdout))
    command("cat", out, "--to", to, "-o", file, status=1)
    assert os.listdir(tmp_path) == ["out"]
    skipped = command("cat", out, "--to", to, "-o", file, "--skip-damaged", status=4)
    assert (len(READERS[to](file)), b"record 50" in skipped.stderr) == (99, True)


def test_a_file_is_replaced_only_on_request(out, hundred, tmp_path):
    (file := tmp_path / "file").write_text("mine")
    command("cat", out, "--to", "lines", "-o", file, status=2)
    assert file.read_text() == "mine"
    command("cat", out, "--to", "lines", "-o", file, "--overwrite")
    assert file.read_bytes().splitlines() == numbered(100)


@pytest.mark.parametrize("to", ["jsonl", "parquet"])
def test_fields_must_exist(out, hundred, tmp_path, to):
    table = tmp_path / "table"
    recshard.convert([{"a": 1, "b": 2, "c": 3}, {"b": 4}], table)
    assert command("cat", table, "--fields", "c,a").stdout == b'{"a":1,"c":3}\n{}\n'
    for path in (table, table / "*.recs"):
        assert b'"d"' in command("cat", path, "--fields", "a,d", "--to", to, status=2).stderr
    command("cat", out, "--fields", "a", "--to", to, status=2)
