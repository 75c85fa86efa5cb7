"""One dataset, written by many tasks."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from ._convert import Source, prepare, write_all
from ._native import Dataset, JobPart, Published, Writer, abort_job, begin_job, commit_job
from ._signals import is_interruption
from ._tables import Rows

TASK_SIZE = 64 << 20


class Job:
    """A write that is spread over tasks, in any processes that share the storage.

    Pickle the job to the tasks. Each calls `write` and returns its receipt, and one `commit`
    publishes them all. The examples of the methods use this job.

    Args:
        path: The dataset's folder or URL.
        name: How the shards' names start.
        overwrite: Replace the dataset that is there, in one step.
        append: Add shards to the dataset that is there.
        sync: Wait for the disk, so that the finished dataset survives a power cut.
        **options: The other options of `Writer`, which apply to each part.

    Example:
        >>> job = recshard.Job("letters")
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
        """Writes one part, and returns its receipt. A task may run it again, as after a failure.

        Args:
            part: The part's number, from 0.
            records: An iterable or a table, as for `convert`. It may be empty.

        Example:
            >>> receipt = job.write(0, [b"a", b"b"])
        """
        rows, options = prepare(records, self._options)
        with self._writer(part, options) as writer:
            write_all(writer, rows)
            return writer._finish_part()

    def commit(self, parts: int, receipts: Iterable[str]) -> None:
        """Checks that each shard matches its receipt, and publishes the parts in order.

        It then deletes what other attempts wrote. A commit that fails keeps its parts and can be
        repeated, which adds nothing if it had published. Without hard links, a local commit copies
        the parts. If the process is killed before it commits, delete the folder `.recshard-job-*`
        by hand.

        Args:
            parts: The number of parts.
            receipts: At least one for each part. A part that has several counts once.

        Example:
            >>> job.commit(2, [job.write(1, [b"b"]), job.write(0, [b"a"])])
            >>> list(recshard.open("letters"))
            [b'a', b'b']
        """
        self._publish(parts, receipts).confirm()

    def abort(self) -> None:
        """Deletes whatever the tasks wrote that has not been published.

        This is safe at any time and from any process: a commit that runs meanwhile either fails or
        publishes the whole dataset. In a bucket, the shards of a commit that may still succeed are
        kept, and a later `abort` removes them.

        Example:
            >>> _ = job.write(0, [b"a"])
            >>> job.abort()
        """
        # While a Ctrl-C or the like is on its way out, a stalled store must not hold it up.
        handled = sys.exception()
        abort_job(self._job, hurry=handled is not None and is_interruption(handled))

    def _publish(self, parts: int, receipts: Iterable[str]) -> Published:
        """Like `commit`, for a caller that has more to do and then confirms the result."""
        return commit_job(self._job, parts, list(receipts))

    def _writer(self, part: int, options: dict[str, Any]) -> Writer:
        return Writer(JobPart(self._path, self._job, part), **options)


def partition(dataset: Dataset, parts: int | None) -> list[Dataset]:
    """At least one slice. By default each holds about 64 MiB, unless cores would then be idle."""
    if parts is None:
        parts = max(dataset.record_bytes // TASK_SIZE, os.cpu_count() or 1)
    return dataset.split(parts) or [dataset]
