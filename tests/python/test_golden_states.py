"""Saved states that must go on resuming. The files that hold them are never regenerated."""

import json
from collections import Counter
from pathlib import Path

import pytest

import recshard

GOLDEN = Path(__file__).parents[2] / "testdata"


def load(name):
    return json.loads((GOLDEN / "states" / name).read_text())


def sources():
    plain, fields = (recshard.open(GOLDEN / "v1" / name) for name in ("dataset", "fields"))
    return {
        "dataset": plain,
        "slice": plain[5:40],
        "selection": recshard.concat([plain, plain]).select([*range(50, 10, -1)]),
        "mix": recshard.mix([plain, plain[:9]], {0: [3, 1], 10: [1, 1]}, 40),
        "mix by lengths": recshard.mix([plain[:96], plain[600:632], plain[1100:1116]]),
        "long mix of fields": recshard.mix([recshard.concat([fields] * 8), fields], [1, 1], 70_000),
        "fields": recshard.concat([fields] * 8),
    }


SAME_ORDER = {name: one for name, one in load("epochs-1.json").items() if one["source"] != "mix"}
SAME_ORDER |= load("mixes-2.json") | load("planned-1.json")


@pytest.mark.parametrize("name", SAME_ORDER)
def test_a_saved_state_resumes_with_the_same_records(name):
    saved = SAME_ORDER[name]
    source = sources()[saved["source"]]
    epoch = source.epoch(resume=saved["state"])
    assert epoch.state_dict() == saved["state"]
    assert epoch.indices(12).tolist() == saved["next"]


@pytest.mark.parametrize("name", ["mix", "mix with lanes"])
def test_a_mix_of_version_1_goes_on_in_each_source_where_it_was(name):
    saved = load("epochs-1.json")[name]
    rest = sources()["mix"].epoch(resume=saved["state"]).indices().tolist()
    lanes = saved["state"].get("lanes", 1)
    for lane in range(lanes):
        expected = [index for index in saved["next"][lane::lanes] if index < 1200]
        assert [index for index in rest[lane::lanes] if index < 1200][: len(expected)] == expected


@pytest.mark.parametrize("name", ["by lengths", "by lengths with lanes", "by lengths with window"])
def test_a_mix_of_version_1_gives_exactly_the_records_that_it_had_not_seen(name):
    saved = load("mixes-1.json")[name]
    mix = sources()[saved["source"]]
    epoch = mix.epoch(resume=saved["state"])
    rest = epoch.indices().tolist()
    assert Counter(saved["seen"] + rest) == Counter(range(len(mix)))

    for _ in range(7):
        next(epoch)
    later = json.loads(json.dumps(epoch.state_dict()))
    assert mix.epoch(resume=later).indices().tolist() == rest[7:]
    with pytest.raises(recshard.ChangedError):
        mix.epoch(resume=later | {"periodic_until": None})
    with pytest.raises(recshard.ChangedError):
        sources()["mix"].epoch(resume=saved["state"] | {"start": 12})


def test_a_grouped_mix_of_version_1_finishes_its_span():
    saved = load("mixes-1.json")["grouped"]
    epoch = sources()[saved["source"]].epoch(resume=saved["state"])
    assert epoch.indices(12).tolist() == saved["next"]
    assert epoch.state_dict()["periodic_until"] == 65_536
