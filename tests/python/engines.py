"""What the tests of Spark and of Dask share."""

import numpy as np


def row(n):
    """Every kind of value, and every way for one to be missing."""
    record = {
        "id": n,
        "big": 2**64 - 1 - n,
        "x": None if n % 5 == 0 else n / 3,
        "text": f"é{n}",
        "raw": bytes([n % 256, 0]),
        "image": np.full((n % 3, 2), n % 256, "u1"),
        "label": np.array(n, "f2"),
        "seen": np.array(n, "M8[s]"),
        "exact": np.array([n], "M8[ns]"),
        "tags": [{"k": n}, None, {"other": [0.5]}][: n % 4],
        "mixed": [n, "a", {"$bytes": b"x"}, np.array([1j])][n % 4],
    }
    return (
        record | ({"sometimes": n} if n % 2 else {}) | ({"either": n % 2 or None} if n % 3 else {})
    )
