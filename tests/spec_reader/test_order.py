import json
import re
from pathlib import Path

from order import derive, permute, windowed

SPEC = (Path(__file__).parents[2] / "SPEC.md").read_text("utf-8")


def test_the_vectors_follow_from_the_text():
    rows = re.findall(r"^\| ((?:\d+ \| ){5}\[.*) \|$", SPEC, re.MULTILINE)
    assert len(rows) == 4
    for row in rows:
        size, shards, window, seed, epoch, first, last = map(json.loads, row.split("|"))
        key, each = derive(seed, epoch), size // shards
        if window:
            order = windowed([range(at, at + each) for at in range(0, size, each)], 10, key, window)
        else:
            order = [permute(size, key, position) for position in range(size)]
        assert (order[:6], order[-1]) == (first, last)
