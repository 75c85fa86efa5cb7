"""Reports the records that the transform has failed for, and the count of all that are lost."""

import warnings

from .._errors import DamageWarning
from .._native import Epoch

_MAX_WARNINGS = 10


def admit_failures(
    epoch: Epoch, failures: list[tuple[int, str]], skipped: list[tuple[int, str]]
) -> None:
    """Adds the failures of a batch to `skipped`. The epoch holds them to its loss budget."""
    for index, cause in failures:
        skipped.append((index, cause))
        reason = f"the transform failed for record {index}: {cause}"
        if len(skipped) <= _MAX_WARNINGS:
            warnings.warn(f"lost: {reason}", DamageWarning, stacklevel=3)
        epoch.count_failure(reason)


def report_losses(epoch: Epoch, number: int, failed: int) -> None:
    if epoch.skipped:
        warnings.warn(
            f"epoch {number} has skipped {epoch.skipped} of this rank's {len(epoch)} records: the "
            f"transform failed for {failed}, and {epoch.skipped - failed} are damaged",
            DamageWarning,
            stacklevel=3,
        )
