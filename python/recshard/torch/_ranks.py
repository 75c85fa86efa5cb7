"""Finds which rank this process is."""

import os

from torch import distributed

from .._errors import ArgumentError
from . import _lightning


class Ranks:
    """Looks at each use, since Lightning and Accelerate start their process group late."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        if (rank is None) != (world_size is None):
            raise ArgumentError("give both rank and world_size, or neither")
        self._given = None if rank is None or world_size is None else (rank, world_size)
        # The data-parallel rank and world size of the trainer that has taken the loader.
        self.of_trainer: tuple[int, int] | None = None
        self._of_first_group = _of_process_group()

    def find(self, needs_rank: bool = True) -> tuple[int, int]:
        """The rank and the world size. A rank that is not needed may be 0 for "not yet known"."""
        return (
            self._given
            or _lightning.ranks_of_trainer()
            or self.of_trainer
            or _of_process_group()
            or self._of_first_group
            or _of_environment(needs_rank)
        )


def _of_process_group() -> tuple[int, int] | None:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _of_environment(needs_rank: bool) -> tuple[int, int]:
    rank, world_size = _variable("RANK"), _variable("WORLD_SIZE")
    if rank is None and world_size and world_size == _variable("SLURM_NTASKS"):
        rank = _variable("SLURM_PROCID")
    if rank is not None and world_size is not None:
        return rank, world_size
    if needs_rank and (rank or world_size not in (None, 1)):
        known, missing = ("WORLD_SIZE", "RANK") if rank is None else ("RANK", "WORLD_SIZE")
        raise ArgumentError(
            f"{known} is set but {missing} is not, so this process cannot know its share; set "
            f"{missing}, start torch.distributed first, or give rank= and world_size="
        )
    return 0, world_size or 1


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ArgumentError(f"{name} is {text!r}, but must be a whole number")
    return int(text) if text else None
