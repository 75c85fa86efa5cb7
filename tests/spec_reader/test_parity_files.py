"""The golden side files of parity, as read by the reader written from SPEC.md."""

from pathlib import Path

import pytest
from parity import read_sets, rebuild
from reader import RefusedError

GOLDEN = Path(__file__).parents[2] / "testdata" / "parity-v1"


def test_any_shard_is_rebuilt_from_the_others():
    sets = read_sets(GOLDEN)
    assert len(sets) == 2 and sets[1].manifest == (GOLDEN / "manifest.json").read_bytes()
    for parity in sets:
        files = {name: (GOLDEN / name).read_bytes() for name in parity.sizes}
        for name in files:
            assert rebuild(parity, files | {name: b""}) == files
        with pytest.raises(RefusedError, match="more is lost"):
            rebuild(parity, {})
