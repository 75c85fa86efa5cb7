"""`convert --resume` ends with the bytes of an unbroken run, wherever it was stopped."""

import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
from xxhash import xxh3_128_hexdigest

COMMAND = [sys.executable, "-m", "recshard"]
SIZED = ["--shard-size", "100KiB"]
WORDS = [f"word{number}" for number in range(200)]


def make_inputs(folder, suffix):
    words, paths = random.Random(1), [folder / f"in-{number}.{suffix}" for number in range(4)]
    for path in paths:
        rows = [(row, " ".join(words.choices(WORDS, k=20))) for row in range(2000)]
        if suffix == "csv":
            lines = ["id,text"] + [f"{row},{text}" for row, text in rows]
        else:
            lines = [json.dumps({"id": row, "text": text}) for row, text in rows]
        path.write_text("\n".join(lines) + "\n")
    return paths


def command(inputs, out, *flags):
    return [*COMMAND, "convert", *map(str, inputs), "-o", str(out), "-q", *flags]


def run(*arguments, status=0):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr


def files(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if "receipt" not in p.name}


def shards(folder):
    return [data for name, data in sorted(files(folder).items()) if name.endswith(".recs")]


def stop_late(inputs, out, *flags):
    """Leaves a run that has failed at a bad last row."""
    with inputs[-1].open("a") as file:
        file.write("{bad\n")
    run(inputs, out, "--resume", *SIZED, *flags, status=1)


@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.parametrize(
    ("suffix", "flags"), [("jsonl", SIZED), ("csv", SIZED), ("csv", ["--shards", "7"])]
)
def test_killed_runs_end_with_the_same_bytes(tmp_path, store, in_bucket, suffix, flags):
    inputs, plain = make_inputs(tmp_path, suffix), tmp_path / "plain"
    out = "s3://bucket/out" if in_bucket else tmp_path / "out"
    run(inputs, plain, *flags)
    assert len(shards(plain)) > 3

    def checkpoint():
        if in_bucket:
            return store.objects.get("bucket/out/.recshard-checkpoint", b"")
        try:
            return (out / ".recshard-checkpoint").read_bytes()
        except FileNotFoundError:
            return b""

    moments, left = random.Random(2), []
    for _ in range(4):
        before = checkpoint().count(b".recs")
        with subprocess.Popen(command(inputs, out, "--resume", *flags)) as process:
            while checkpoint().count(b".recs") == before and process.poll() is None:
                time.sleep(0.0005)
            time.sleep(moments.uniform(0, 0.004) if left else 0)
            process.kill()
        left.append(checkpoint())
    assert any(b'"dictionary":[' in found for found in left)
    assert run(inputs, out, "--resume", *flags) == ""
    if in_bucket:
        manifest = json.loads(store.objects["bucket/out/manifest.json"])
        stored = [store.objects[f"bucket/out/{shard['name']}"] for shard in manifest["shards"]]
        assert stored == shards(plain)
        assert manifest.get("fields") == json.loads(files(plain)["manifest.json"]).get("fields")
    else:
        assert files(out) == files(plain)


def test_consumed_inputs_are_not_read_again(tmp_path, store, out):
    inputs = make_inputs(tmp_path, "jsonl")
    urls = [f"s3://bucket/{path.name}" for path in inputs]
    store.objects |= {f"bucket/{path.name}": path.read_bytes() for path in inputs}
    store.objects["bucket/in-3.jsonl"] += b"{bad\n"
    flags = ["--resume", "--compression", "none", *SIZED]
    run(urls, out, *flags, status=1)
    store.requests.clear()
    run(urls, out, *flags, status=1)
    read = {request.key for request in store.requests if request.method == "GET"}
    assert "bucket/in-3.jsonl" in read
    assert not read & {"bucket/in-0.jsonl", "bucket/in-1.jsonl"}


def test_changes_are_refused_and_a_plain_run_clears_what_was_kept(tmp_path, out):
    inputs, flags = make_inputs(tmp_path, "jsonl"), ["--compression", "none"]
    stop_late(inputs, out, *flags)
    assert "option solid" in run(inputs, out, "--resume", *SIZED, *flags, "--solid", status=2)
    before = inputs[0].stat()
    inputs[0].write_bytes(inputs[0].read_bytes().replace(b"word1", b"word2"))
    os.utime(inputs[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "in-0.jsonl has changed" in run(inputs, out, "--resume", *SIZED, *flags, status=2)
    run(inputs[:1], out)
    assert {path.name for path in out.iterdir()} == {"manifest.json", "data-00000-of-00001.recs"}


def kept_shards(out):
    return {path.name for path in (out / ".recshard-kept").iterdir()}


def test_moved_inputs_resume_and_renamed_ones_start_again(tmp_path, out):
    inputs, flags = make_inputs(tmp_path, "jsonl"), ["--compression", "none"]
    stop_late(inputs, out, *flags)
    kept = kept_shards(out)
    (tmp_path / "moved").mkdir()
    inputs = [shutil.copy(path, tmp_path / "moved") for path in inputs]
    run(inputs, out, "--resume", *SIZED, *flags, status=1)
    assert kept <= kept_shards(out)
    inputs[0] = shutil.copy(inputs[0], tmp_path / "other.jsonl")
    assert "starts again" in run(inputs, out, "--resume", *SIZED, *flags, status=1)
    assert not kept & kept_shards(out)


@pytest.mark.parametrize("is_touched", [False, True])
def test_a_checkpoint_of_the_first_release_is_understood(tmp_path, out, is_touched):
    inputs = make_inputs(tmp_path, "jsonl")
    stop_late(inputs, out, "--compression", "none")
    kept, file = kept_shards(out), out / ".recshard-checkpoint"
    checkpoint = json.loads(file.read_text().splitlines()[1])
    checkpoint["request"] = [
        ["the version of recshard", "0.1.0"],
        ["the option shard_size", "Some(102400,),"],
        ["the option compression", "Some(None,),"],
        *([f"the input {p}", f"{p.stat().st_size} {p.stat().st_mtime_ns}"] for p in inputs),
    ]
    covered = f"recshard checkpoint 1\n{json.dumps(checkpoint)}\n"
    file.write_bytes(f"{covered}{xxh3_128_hexdigest(covered.encode())}\n".encode())
    assert "option solid" in run(inputs, out, "--resume", *SIZED, "--solid", status=2)
    if is_touched:
        os.utime(inputs[0], (5, 5))
    run(inputs, out, "--resume", *SIZED, "--compression", "none", status=1)
    assert (kept <= kept_shards(out)) != is_touched


def test_a_damaged_kept_shard_is_not_believed(tmp_path, out):
    inputs, flags = make_inputs(tmp_path, "jsonl"), ["--compression", "none"]
    stop_late(inputs, out, *flags)
    kept = min((out / ".recshard-kept").iterdir())
    data = bytearray(kept.read_bytes())
    data[len(data) // 2] ^= 1
    kept.write_bytes(data)
    assert "starts again" in run(inputs, out, "--resume", *SIZED, *flags, status=1)


def test_repeated_runs_change_nothing(tmp_path, out):
    inputs, states = make_inputs(tmp_path, "jsonl"), []
    for _ in range(2):
        run(inputs[:1], out, "--resume")
        run(inputs[1:2], out, "--resume", "--append")
        run(inputs[2:], out, "--resume", "--append")
        states.append(files(out))
    assert states[0] == states[1]
    assert len(shards(out)) == 3


def test_what_cannot_resume_is_refused_at_the_start(tmp_path, out):
    inputs = make_inputs(tmp_path, "jsonl")
    assert "--shuffle" in run(inputs, out, "--resume", "--shuffle", status=2)
    assert "pipe" in run(["-"], out, "--resume", status=2)
    assert not out.exists()
