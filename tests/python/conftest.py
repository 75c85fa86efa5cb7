import pytest
from support import numbered

import recshard


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def hundred(out):
    """`numbered(100)` at `out`, in three uncompressed shards."""
    return recshard.convert(numbered(100), out, shards=3, compression="none", chunk_size=200)
