"""Tells the caller of a map how far it has come."""

import datetime
import sys
import time
from collections.abc import Callable, Hashable

_REFRESH_SECONDS = 0.2


class Progress:
    """Counts records for the caller's function, or for one line on standard error."""

    def __init__(
        self, wanted: bool | Callable[[int, int], object] | None, label: str, total: int, done: int
    ) -> None:
        if wanted is None:
            wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted, self._label, self._total = wanted, label, total
        self._resumed = self._finished = done
        self._running: dict[Hashable, int] = {}
        self._start = time.monotonic()
        self._shown_at, self._width = -_REFRESH_SECONDS, 0

    def note(self, task: Hashable, done: int) -> None:
        """Any thread may say how many records of a task are done."""
        self._running[task] = done

    def note_and_show(self, task: Hashable, done: int) -> None:
        self.note(task, done)
        self.show()

    def finish(self, task: Hashable, records: int) -> None:
        self._running.pop(task, None)
        self._finished += records

    def show(self, is_last: bool = False) -> None:
        done = self._finished + sum(self._running.copy().values())
        seconds = time.monotonic() - self._start
        if callable(self._wanted):
            self._wanted(done, self._total)
        elif self._wanted and (is_last or seconds - self._shown_at >= _REFRESH_SECONDS):
            line = self._describe(done, seconds)
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            self._shown_at, self._width = seconds, len(line)

    def _describe(self, done: int, seconds: float) -> str:
        share = 100 * done // self._total if self._total else 100
        line = f"{self._label}: {share}%, {done:,} of {self._total:,} records in {_time(seconds)}"
        if self._resumed < done < self._total:
            line += f", {_time(seconds * (self._total - done) / (done - self._resumed))} left"
        return line

    def close(self) -> None:
        """Ends the line, with the last count."""
        if self._width:
            self.show(is_last=True)
            print(file=sys.stderr, flush=True)


def _time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
