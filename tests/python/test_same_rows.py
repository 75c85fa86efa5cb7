"""The same files give the same rows, whatever holds them."""

import itertools
import json
import random

import pytest
from mock_hub import MockHub
from trees import as_bytes, decoded, put, put_tar, put_zip

import recshard

pytestmark = pytest.mark.filterwarnings("ignore:.*left out", "ignore:.*took the subset")

FORMATS = ["jsonl", "jsonl.gz", "csv", "parquet"]
LITTER = ["Thumbs.db", ".DS_Store", "_SUCCESS", "LICENSE", "__MACOSX/._a.csv", ".cache/a.jsonl"]
IDS = itertools.count()


def some_rows(rng):
    return [{"id": (n := next(IDS)), "text": f"row {n}"} for _ in range(rng.randint(1, 3))]


def numbered_parts(rng):
    extension = rng.choice(FORMATS)
    files = {f"part_{n}.{extension}": some_rows(rng) for n in range(8, 12)}
    rows = [row for part in files.values() for row in part]
    return files | {f"_temporary/part_0.{extension}": some_rows(rng)}, {}, rows


def splits(rng):
    extension, files, rows = rng.choice(FORMATS), {}, []
    spelling = rng.choice(["{0}.{2}", "{0}/{1}.{2}", "data/{0}-0000{1}-of-00001.{2}"])
    for split in sorted(rng.sample(["test", "train", "validation"], 2)):
        files[spelling.format(split, 0, extension)] = part = some_rows(rng)
        rows += [row | {"split": split} for row in part]
    return files, {}, rows


def partitions(rng):
    extension, files, rows = rng.choice(FORMATS), {}, []
    for month, lang in itertools.product([9, 10], rng.choice([["de"], ["de", "en"]])):
        files[f"month={month}/lang={lang}/part-0.{extension}"] = part = some_rows(rng)
        rows += [row | {"month": month, "lang": lang} for row in part]
    return files, {}, rows


def repository(rng):
    extension, subset = rng.choice(FORMATS), rng.choice(["human_eval", "web"])
    files, rows, card = {}, [], "---\nconfigs:\n"
    for name in ("human_eval", "web"):
        card += f"- config_name: {name}\n  data_files:\n"
        for split in ("a", "b"):
            card += f"  - split: {split}\n    path: {name}/{split}*\n"
            files[f"{name}/{split}0.{extension}"] = part = some_rows(rng)
            rows += [row | {"split": split} for row in part if name == subset]
    files |= {"README.md": f"{card}---\n", f"{subset}/old.{extension}": some_rows(rng)}
    return files, {"subset": subset}, rows


def delta_table(rng):
    files = {f"part-{n}.parquet": some_rows(rng) for n in range(3)}
    removed = rng.choice(list(files))
    rows = [row for name, part in files.items() if name != removed for row in part]
    commits = [[{"add": {"path": name}} for name in files], [{"remove": {"path": removed}}]]
    log = {f"_delta_log/{number:020}.json": commit for number, commit in enumerate(commits)}
    return files | log, {}, rows


def committed_jobs(rng):
    old, lost, new = (f"part-00000-tid-{job}-c000.parquet" for job in (1, 2, 3))
    files = {name: some_rows(rng) for name in (old, lost, new)}
    marks = {f"_started_{job}": b"" for job in (1, 2, 3)}
    marks["_committed_1"] = json.dumps({"added": [old], "removed": []})
    marks["_committed_3"] = json.dumps({"added": [new], "removed": [old]})
    return files | marks, {}, files[new]


def classes(rng):
    labels, files, rows = rng.choice([{"cat": 0, "dog": 1}, {"2": 2, "10": 10}]), {}, []
    for split, name, number in itertools.product(["test", "train"], labels, [9, 10]):
        path = f"{split}/{name}/{number}.png"
        files[path] = rng.randbytes(9)
        rows.append({"path": path, "data": files[path], "split": split})
        rows[-1] |= {"class": name, "label": labels[name]}
    return files, {"labels": True}, rows


def captions(rng):
    files = {f"{number}.png": rng.randbytes(9) for number in (9, 10)}
    rows = [{"path": path, "data": data, "text": f"of {path}"} for path, data in files.items()]
    metadata = [{"file_name": row["path"], "text": row["text"]} for row in rows]
    return files | {f"metadata.{rng.choice(['csv', 'jsonl'])}": metadata}, {}, rows


LAYOUTS = [numbered_parts, splits, partitions, repository]
LAYOUTS += [delta_table, committed_jobs, classes, captions]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_container_gives_the_same_rows(layout, seed, tmp_path, store, monkeypatch):
    rng = random.Random(f"{layout.__name__} {seed}")
    files, options, rows = layout(rng)
    files = list((files | dict.fromkeys(rng.sample(LITTER, 3), b"litter")).items())
    files = as_bytes(dict(rng.sample(files, len(files))))
    folder, top = put(tmp_path / "in", files), rng.choice(["", "in/"])
    store.objects |= {f"bucket/in/{name}": data for name, data in files.items()}
    with MockHub(folder) as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        inputs = [folder, folder / "*", folder / "**/*", "s3://bucket/in", "s3://bucket/in/**/*"]
        inputs += [put_zip(tmp_path / "in.zip", files, top, rng.choice("/\\")), hub.url]
        inputs += [put_tar(tmp_path / rng.choice(["in.tar", "in.tar.gz"]), files, top)]
        for number, source in enumerate(inputs):
            dataset = recshard.convert_files(source, tmp_path / f"out{number}", **options)
            assert decoded(dataset) == rows, source
