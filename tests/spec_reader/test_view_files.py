"""The second reader finds in a saved view what the package does."""

from pathlib import Path

from views import read_view

import recshard


def test_the_golden_view():
    path = Path(__file__).parents[2] / "testdata" / "views-v1" / "joined"
    pairs = [(record["id"], record["half"]) for record in read_view(path)]
    assert len(pairs) == 298
    assert pairs == [(record["id"], record["half"]) for record in recshard.open(path)]


def test_long_lists_and_a_source_that_has_grown(tmp_path):
    raw = recshard.convert(({"n": n} for n in range(2000)), tmp_path / "raw")
    view = recshard.concat([raw.drop(range(0, 2000, 3)), raw.select([1999, 5, 900] * 99)[::2]])
    view.save(tmp_path / "view")
    recshard.convert([{"n": -1}], tmp_path / "raw", append=True)
    assert read_view(tmp_path / "view") == list(view)
