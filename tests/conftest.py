import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def command():
    return str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug", "recshard"))
