"""Times several ways of doing one job against each other."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

ROUNDS = 3


@dataclass
class Contest:
    """Every way handles `items` things, and returns a number on which all must agree."""

    items: int
    ways: dict[str, Callable[[], int]]
    # What each format takes on disk, where that is part of the comparison.
    sizes: dict[str, int] = field(default_factory=dict)

    def run(self) -> dict[str, Any]:
        """The ways alternate, so that a slow spell of the host is shared among them."""
        times: dict[str, list[float]] = {name: [] for name in self.ways}
        answers = {}
        for name in list(self.ways) * ROUNDS:
            start = time.perf_counter()
            answers[name] = self.ways[name]()
            times[name].append(time.perf_counter() - start)
            if len(set(answers.values())) > 1:
                raise AssertionError(f"the answers differ: {answers}")
        rates = {name: self.items / statistics.median(seconds) for name, seconds in times.items()}
        return {"rates": rates, "sizes": self.sizes}
