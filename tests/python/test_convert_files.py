"""`convert_files` does what the command does."""

import os
import re
import signal
import subprocess
import sys

import pytest
from support import ROOT, command

import recshard

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("zip,n\n" + "".join(f"{1000 + i},{i or 'NA'}\n" for i in range(100)))
    return path


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_bytes_are_those_of_the_command(tmp_path, table):
    flags = "--from csv --null NA --type zip=text --shards 3 --chunk-size 1KiB --metadata a=b=c"
    command("convert", table, "-o", tmp_path / "command", *flags.split())
    options = {"type": {"zip": "text"}, "chunk_size": "1KiB", "metadata": {"a": "b=c"}}
    dataset = recshard.convert_files(table, tmp_path / "out", "csv", null="NA", shards=3, **options)
    assert list(dataset[:2]) == [{"zip": "1000", "n": None}, {"zip": "1001", "n": 1}]
    assert files(tmp_path / "out") == files(tmp_path / "command")


def test_a_split_gives_a_dict(tmp_path, table):
    flags = "--null NA --split train=0.8,val=0.2 --seed 3"
    command("convert", table, "-o", tmp_path / "command", *flags.split())
    shares = {"train": 0.8, "val": 0.2}
    splits = recshard.convert_files([table], tmp_path / "out", null=["NA"], split=shares, seed=3)
    assert {name: len(dataset) for name, dataset in splits.items()} == {"train": 80, "val": 20}
    assert files(tmp_path / "out") == files(tmp_path / "command")


def test_the_options_are_the_flags(tmp_path, table):
    flags = set(
        re.findall(r"^ +(?:-., )?--([\w-]+)", command("convert", "-h").stdout.decode(), re.M)
    )
    with pytest.raises(recshard.ArgumentError, match="unknown field") as refusal:
        recshard.convert_files(table, tmp_path / "out", colour=True)
    options = {name.replace("_", "-") for name in re.findall(r"`(\w+)`", str(refusal.value))}
    assert options - {"colour"} == flags - {"output", "quiet", "help", "dry-run"}


def test_a_keyword_takes_an_underscore(tmp_path, table):
    dataset = recshard.convert_files(table, tmp_path / "out", "lines", as_="bytes", quiet=True)
    assert dataset[0] == b"zip,n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "xlsx"}, "no format .*jsonl"),
        ({"shards": 0}, "shards: "),
        ({"shard_size": "big"}, "shard_size: expected a size"),
        ({"shards": 1.5}, "shards: expected"),
        ({"delimiter": '"'}, "delimiter: expected"),
        ({"metadata": {"a=b": "c"}}, "without '='"),
        ({"metadata": {"a": b"c"}}, "not bytes"),
        ({"split": {"a": 0.5}}, "add up to 1"),
        ({"overwrite": True, "append": True}, "--append"),
        ({"header": True, "no_header": True}, "--no-header"),
        ({"shards": 2, "shard_size": 4096}, "--shard-size"),
        ({"seed": 1}, "--shuffle"),
    ],
)
def test_bad_options_are_refused(tmp_path, table, options, message):
    with pytest.raises(recshard.ArgumentError, match=message):
        recshard.convert_files(table, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_errors_have_their_classes(tmp_path, table):
    out = tmp_path / "out"
    for missing in ("none.csv", "*.none"):
        with pytest.raises(recshard.NotFoundError, match="none"):
            recshard.convert_files(tmp_path / missing, out)
    with pytest.raises(recshard.ArgumentError, match="no inputs"):
        recshard.convert_files([], out)
    with pytest.raises(recshard.RecordError, match=r"table\.csv: line 2"):
        recshard.convert_files(table, out, type="int")
    recshard.convert_files(table, out, null="NA")
    with pytest.raises(recshard.ExistsError):
        recshard.convert_files(table, out, null="NA")
    assert len(recshard.convert_files(table, out, null="NA", append=True)) == 200


def test_warnings_are_pythons(tmp_path, table, capfd):
    with pytest.warns(UserWarning, match='column "n" stays text') as caught:
        recshard.convert_files(table, tmp_path / "text")
    assert [warning.filename for warning in caught] == [__file__]

    lines = tmp_path / "lines.jsonl"
    lines.write_text("{}\n" + "{oops\n" * 30)
    with pytest.warns(recshard.DamageWarning) as caught:
        assert len(recshard.convert_files(lines, tmp_path / "some", skip_bad=True)) == 1
    assert "line 2" in str(caught[0].message)
    assert [str(warning.message) for warning in caught[10:]] == ["skipped 30 bad rows in all"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(os.name != "posix", reason="needs a FIFO and SIGINT")
def test_ctrl_c_ends_a_wait_and_publishes_nothing(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    script = """
import recshard, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    recshard.convert_files("fifo", "out", "lines")
except KeyboardInterrupt:
    raise SystemExit(7)
"""
    child = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path)
    with open(tmp_path / "fifo", "w") as fifo:
        fifo.write("a line\n" * 200_000)
        fifo.flush()
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=30) == 7
    assert not (tmp_path / "out").exists()


def test_the_example_in_the_docs(tmp_path, table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/formats.md").read_text("utf-8")
    (example,) = re.findall("^```python\n(.*?)^```", page, re.M | re.S)
    exec(example, names := {})
    assert len(names["parts"]["val"]) == 10
