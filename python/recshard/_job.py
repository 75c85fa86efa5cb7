"""One dataset, written by many tasks."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from ._convert import Source, prepare, write_all
from ._native import Dataset, Published, Writer, abort_job, begin_job, commit_job
from ._signals import is_interruption
from ._tables import Rows

TASK_SIZE = 64 << 20


class Job:
    """A write that is spread over tasks, in any processes that share the storage.

    Pickle it to them. Each calls `write` and returns the receipt, and one `commit` publishes all.
    The options are those of `Writer`, and apply to each part.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str = "data",
        overwrite: bool = False,
        append: bool = False,
        sync: bool = True,
        **options: Any,
    ) -> None:
        self._path, self._options = os.fspath(path), options
        self._job = begin_job(path, name, overwrite, append, sync)
        try:
            self._writer(0, options).abort()  # Bad options fail here, and not in every task.
        except BaseException:
            self.abort()
            raise

    def write(self, part: int, records: Source | Rows) -> str:
        """Writes the part with this number, and returns its receipt. It may be run again.

        `records` is an iterable or a table, as for `convert`.
        """
        rows, options = prepare(records, self._options)
        with self._writer(part, options) as writer:
            write_all(writer, rows)
            return writer._finish_part()

    def commit(self, parts: int, receipts: Iterable[str]) -> None:
        """Publishes the parts 0 to `parts - 1`, in order. Each needs a receipt, and counts once."""
        self._publish(parts, receipts).confirm()

    def abort(self) -> None:
        """Deletes whatever the tasks wrote that has not been published."""
        # While a Ctrl-C or the like is on its way out, a stalled store must not hold it up.
        handled = sys.exception()
        abort_job(self._job, hurry=handled is not None and is_interruption(handled))

    def _publish(self, parts: int, receipts: Iterable[str]) -> Published:
        """Like `commit`, for a caller that has more to do and then confirms the result."""
        return commit_job(self._job, parts, list(receipts))

    def _writer(self, part: int, options: dict[str, Any]) -> Writer:
        return Writer(self._path, **options, _part=(self._job, part))


def partition(dataset: Dataset, parts: int | None) -> list[Dataset]:
    """At least one slice. By default each holds about 64 MiB, unless cores would then be idle."""
    if parts is None:
        parts = max(dataset.record_bytes // TASK_SIZE, os.cpu_count() or 1)
    return dataset.split(parts) or [dataset]
