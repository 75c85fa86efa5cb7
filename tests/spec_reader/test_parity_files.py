"""The golden side files of parity, as read by the reader written from SPEC.md."""

from pathlib import Path

import pytest
from parity import read_sets, rebuild
from reader import RefusedError

TESTDATA = Path(__file__).parents[2] / "testdata"


@pytest.mark.parametrize(("name", "counts"), [("parity-v1", [2, 2]), ("parity-v2", [0, 2, 2])])
def test_any_shard_is_rebuilt_from_the_others(name, counts):
    golden = TESTDATA / name
    sets = read_sets(golden)
    assert [len(parity.sizes) for parity in sets] == counts
    assert (golden / "manifest.json").read_bytes() in [parity.manifest for parity in sets]
    for parity in filter(lambda parity: parity.sizes, sets):
        files = {name: (golden / name).read_bytes() for name in parity.sizes}
        for lost in files:
            assert rebuild(parity, files | {lost: b""}) == files
        with pytest.raises(RefusedError, match="more is lost"):
            rebuild(parity, {})
