"""Finding records by value, with and without the key index."""

import datetime
import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import command, damage

import recshard


def rows(numbers):
    return [{"id": n, "code": f"{n % 50:03}", "text": f"note {n:06}"} for n in numbers]


def write(path, numbers, **options):
    return recshard.convert(rows(numbers), path, compression="none", **options)


def key_file(folder):
    (file,) = folder.glob("recshard.keys-*")
    return file


def cat(path, condition, *more, status=0):
    done = command("cat", path, "--where", condition, *more, status=status)
    return [json.loads(line)["id"] for line in done.stdout.splitlines()], done.stderr.decode()


@pytest.mark.parametrize("indexed", [False, True])
def test_equal_values_and_no_others_are_found(out, indexed):
    noon = datetime.datetime(2020, 1, 2, 12)
    groups = [
        [7, 7.0, np.uint8(7), np.float32(7), np.array(7, "i2")],
        ["7", np.str_("7"), np.array("7", "U3")],
        [np.datetime64(noon, "ns"), np.datetime64(noon, "h"), noon],
        [np.timedelta64(2, "s"), datetime.timedelta(seconds=2)],
        [[1, 2], (1.0, 2), np.array([1, 2], "u2")],
        [True, np.True_],
        *([alone] for alone in ["007", b"7", 1, None, "", 2**53, 2**53 + 1, np.nan, {"a": 1}]),
    ]
    ds = recshard.convert([{"x": x} for group in groups for x in group] + [{"y": 7}], out)
    if indexed:
        recshard.index(out, key="x")
    start = 0
    for group in groups:
        expected = list(range(start, start := start + len(group)))
        assert ds.find_each("x", group) == [expected] * len(group)
    assert ds.find("x", 8) == ds.find("x", np.datetime64(noon, "D")) == []
    assert ds.find_each("y", np.array([8, 7])) == [[], [start]]


def test_what_cannot_be_found_is_an_error(out, tmp_path):
    ds = write(out, range(10))
    for records in (ds, recshard.open(next(out.glob("*.recs")))):
        with pytest.raises(recshard.ArgumentError, match='no field "nope"'):
            records.find("nope", 1)
    with pytest.raises(recshard.ArgumentError, match='no field "nope"'):
        recshard.index(out, key="nope")
    with pytest.raises(recshard.ArgumentError, match="key=FIELD"):
        recshard.index(out)
    with pytest.raises(recshard.RecordTypeError, match="no record can have"):
        ds.find("id", object())
    with pytest.raises(recshard.ArgumentError, match="list of values"):
        ds.find_each("code", "007")
    with pytest.raises(recshard.ArgumentError, match="no fields"):
        recshard.convert([b"x"], tmp_path / "bytes").find("id", 1)


def test_a_lost_record_is_an_error_if_it_may_match(out):
    write(out, range(100), shards=2)
    recshard.index(out, key="id")
    damage(out, b"note 000005")
    ds = recshard.open(out, skip_damaged=True)
    assert ds.find("id", 6) == [6]
    for field, value in [("id", 5), ("code", "006")]:
        with pytest.raises(recshard.CorruptError):
            ds.find(field, value)
    with pytest.raises(recshard.CorruptError):
        recshard.index(out, key="code")
    assert [file.name for file in out.glob("*keys*")] == [key_file(out).name]


def test_views_give_their_own_indices_and_read_only_candidates(out, tmp_path):
    ds = write(out, range(300), shards=3)
    extra = recshard.convert([{"id": n, "score": -n} for n in range(0, 300, 2)], tmp_path / "extra")
    order = random.Random(0).choices(range(300), k=500)
    views = [ds[10:200], ds[::-7], ds.select(order), ds.select(sorted(order)), ds.drop(order[:40])]
    views += [recshard.concat([ds[250:], extra, ds[:60]]), ds.select_columns(["id", "text"])[5::2]]
    views += [recshard.join(ds, extra, on="id", missing="null")[::-1]]
    recshard.concat(views[:5]).drop([0, 7]).save(tmp_path / "saved")
    views.append(recshard.open(tmp_path / "saved"))
    wanted = [n for n in range(-1, 301) if n != 33]
    columns = [view.column("id") for view in views]
    expected = [[np.flatnonzero(ids == n).tolist() for n in wanted] for ids in columns]
    assert [view.find_each("id", wanted) for view in views] == expected
    command("index", tmp_path / "saved", "--key", "id")
    recshard.index(tmp_path / "extra", key="score")
    # A scan would now fail.
    damage(out, b"note 000033")
    assert [view.find_each("id", wanted) for view in views] == expected
    assert views[7].find("score", -4) == [295]


def test_an_index_that_is_partial_stale_or_damaged_gives_the_same_answer(out, tmp_path):
    def check(numbers):
        wanted = [0, 1, 999, 1999, 2000, 2050, 7000]
        expected = [[at for at, n in enumerate(numbers) if n == value] for value in wanted]
        assert recshard.open(out).find_each("id", wanted) == expected
        return [problem["message"] for problem in recshard.validate(out).get("index_problems", [])]

    numbers = [*range(2000), *range(1990, 7000)]
    write(out, numbers[:2000], shards=4)
    assert recshard.index(out, key="id")["scanned_shards"] == 4
    before, early = key_file(out).read_bytes(), recshard.open(out)
    write(out, numbers[2000:], append=True)
    assert check(numbers) == []
    assert recshard.index(out, key="id")["scanned_shards"] == 1
    assert check(numbers) == [] and early.find("id", 1999) == [1999]

    file, sound = key_file(out), key_file(out).read_bytes()
    flips = [*range(0, len(sound), 4001), *range(len(sound) - 72, len(sound), 9)]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in flips]
    for bad in [*flipped, b"", sound[:-1], sound[1:], sound + sound]:
        file.write_bytes(bad)
        assert len(check(numbers)) == 1
    file.write_bytes(flipped[1])
    leftover = shutil.copy(file, out / f".{file.name}.partial-1")
    assert recshard.index(out, key="id")["scanned_shards"] == 5
    assert file.read_bytes() == sound and not leftover.exists()

    write(out, numbers[::-1], overwrite=True)
    assert not file.exists()
    file.write_bytes(before)
    assert "stale" in check(numbers[::-1])[0]


def test_an_index_serves_the_shards_that_are_left_in_any_order(out, tmp_path):
    write(out, range(100), shards=2)
    recshard.index(out, key="id")
    with recshard.Writer(tmp_path / "other", compression="none") as writer:
        writer.write(rows([7])[0])
    write(tmp_path / "other", range(100), shards=2, append=True)
    shutil.copy(key_file(out), tmp_path / "other")
    assert recshard.open(tmp_path / "other").find_each("id", [7, 99]) == [[0, 8], [100]]
    recshard.index(tmp_path / "other", key="id")
    assert recshard.open(tmp_path / "other").find_each("id", [7, 99]) == [[0, 8], [100]]


def test_the_index_holds_no_key_and_is_passed_over(out, tmp_path):
    write(out, range(100), shards=2)
    command("index", out, "--key", "text", "--lengths", "text")
    assert b"note" not in key_file(out).read_bytes()
    assert len(recshard.open(f"{out}/*")) == 100
    command("convert", *out.iterdir(), "-o", tmp_path / "again")
    assert recshard.open(tmp_path / "again").digest == recshard.open(out).digest


def test_a_killed_run_leaves_the_dataset_whole(out):
    write(out, range(20))
    recshard.index(out, key="id")
    write(out, range(20, 60_000), append=True)
    arguments = [sys.executable, "-m", "recshard", "index", out, "--key", "id"]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not list(out.glob(".*partial*")):
            pass
        run.kill()
    assert recshard.open(out).find_each("id", [3, 59_999]) == [[3], [59_999]]
    recshard.index(out, key="id")
    assert "index_problems" not in recshard.validate(out)


def test_a_lookup_in_a_bucket_takes_a_few_small_requests(store, out, tmp_path):
    write(out, range(30_000), shards=300)
    store.objects |= {f"bucket/set/{file.name}": file.read_bytes() for file in out.iterdir()}
    recshard.index(out, key="id")
    store.objects[f"bucket/set/{key_file(out).name}"] = key_file(out).read_bytes()
    ds = recshard.open("s3://bucket/set")
    ds[100:].drop([5, 6]).save("s3://bucket/view")
    view = recshard.open("s3://bucket/view")

    def cost(action):
        store.requests.clear()
        store.bytes_sent = 0
        return action(), len(store.requests), store.bytes_sent

    for records, value, index, most in [(ds, 777, 777, 6), (ds, 778, 778, 2), (view, 900, 798, 6)]:
        found, requests, size = cost(lambda: records.find("id", value))  # noqa: B023
        assert found == [index] and requests <= most and size < 20_000
    assert cost(lambda: ds.find("id", -1))[:2] == ([], 1)
    found, requests, size = cost(lambda: cat("s3://bucket/set", "id=29999"))
    assert found == ([29_999], "") and requests <= 10
    assert size < 25_000 + (out / "manifest.json").stat().st_size


def test_an_index_is_made_and_renewed_in_a_bucket(store):
    ds = write("s3://bucket/set", range(100), shards=2)
    recshard.index("s3://bucket/set", key="id")
    assert ds.find("id", 5) == [5]
    write("s3://bucket/set", range(100, 2000), append=True)
    assert recshard.index("s3://bucket/set", key="id")["scanned_shards"] == 1
    assert ds.find_each("id", [6, 150]) == [[6], []]
    assert recshard.open("s3://bucket/set").find("id", 150) == [150]


def test_where_reads_a_value_by_the_type_of_its_field(out):
    day = np.datetime64("2020-01-02T03:04:05", "ms")
    first = {"code": "007", "x": 2.0, "ok": True, "raw": b"ab", "at": day, "any": 7, "a=b": "@c"}
    second = {"code": "7", "x": 0.1, "ok": False, "raw": b"\xff", "at": day + 1, "any": "7"}
    recshard.convert([{"id": 7, **first}, {"id": 8, **second}], out)
    cases = {"code=007": [7], "id=007": [7], "id=8.0": [8], "x=2": [7], "x=0.1": [8]}
    cases |= {"ok=True": [7], "raw=ab": [7], 'raw={"$bytes":"/w=="}': [8], "any=7": [7, 8]}
    cases |= {"at=2020-01-02 04:04:05+01:00": [7], "at=2020-01-02T03:04:05.001": [8]}
    for condition, expected in (cases | {"a=b=@@c": [7]}).items():
        assert cat(out, condition) == (expected, ""), condition
    assert cat(out, "any=7", "--range", "1..") == ([8], "")
    assert cat(out, "code=07") == ([], 'warning: no record has the "code" "07"\n')
    assert 'no value of "id"' in cat(out, "id=seven", status=2)[1]
    assert 'no field "nope"' in cat(out, "nope=1", status=2)[1]
    assert "write @@" in cat(out, "code=@bob", status=3)[1]


def test_where_reads_a_file_as_people_save_it(out, tmp_path):
    recshard.convert(
        [{"id": n, "name": name} for n, name in enumerate(["é", "a,b", "c", "c "])], out
    )
    file = tmp_path / "list.txt"
    for text, encoding in [
        ("\ufeffé\r\n\r\na,b\r\nc \r\ngone", "utf-8"),
        ('name\r é\t\r"a,b"\rc \rgone\r \r', "utf-16"),
    ]:
        file.write_bytes(text.encode(encoding))
        assert cat(out, f"name=@{file}") == (
            [0, 1, 3],
            'warning: no record has the "name" "gone"\n',
        )
    for contents, problem in [
        (b"id\n1\n\nx\n", 'line 4: "x" is no value'),
        (b"\n \n", "lists no values"),
        (b"id\n", "lists no values"),
        (b"\xe9\n", "save it as UTF-8"),
        ("1\n".encode("utf-16-le"), "save it as UTF-8"),
    ]:
        file.write_bytes(contents)
        assert problem in cat(out, f"id=@{file}", status=2)[1]
