"""Reports the records that a pass has lost, and holds them to the loss budget."""

import warnings

from .._errors import DamageWarning, RecordError
from ._workers import BatchResult

_MAX_WARNINGS = 10


class Losses:
    """Those of one pass. The library itself reports damage, and ends a pass that has too much."""

    def __init__(self, max_lost: int | None) -> None:
        self._max_lost, self._lost = max_lost, 0
        self.skipped: list[tuple[int, str]] = []

    def admit(self, result: BatchResult) -> None:
        self._lost += result.damaged + len(result.failures)
        for failure in result.failures:
            self.skipped.append(failure)
            if len(self.skipped) <= _MAX_WARNINGS:
                warnings.warn(f"lost: {self._latest()}", DamageWarning, stacklevel=3)
        if self.skipped and self._max_lost is not None and self._lost > self._max_lost:
            raise RecordError(
                f"{self._lost} records are lost, which exceeds the budget of {self._max_lost}; "
                f"{self._latest()}"
            )

    def report(self, epoch: int, records: int) -> None:
        """Ends a pass over that many records with the count of those that it has lost."""
        if self._lost:
            failed, damaged = len(self.skipped), self._lost - len(self.skipped)
            warnings.warn(
                f"epoch {epoch} has skipped {self._lost} of this rank's {records} records: the "
                f"transform failed for {failed}, and {damaged} are damaged",
                DamageWarning,
                stacklevel=3,
            )

    def _latest(self) -> str:
        index, cause = self.skipped[-1]
        return f"the transform failed for record {index}: {cause}"
