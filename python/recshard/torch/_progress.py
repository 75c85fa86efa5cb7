"""Which order is being read, by which rank, and how far."""

import dataclasses
import os
from collections.abc import Iterator, Set
from typing import Any

from torch import distributed

from .._errors import ArgumentError, ChangedError
from .._mix import Mix
from .._native import Dataset, Epoch
from ._trainers import ranks_of_lightning

# The arguments of `epoch` that a state overrides.
_SAVED_OPTIONS = ("seed", "epoch", "window", "lanes", "by_length", "group")
# torch.distributed.checkpoint loads only the keys that the new loader's own state has.
_UNSET = dict.fromkeys(["lanes", "by_length", "group", "periodic_until"])
# The arguments of `epoch` with which its batches are planned. A state must agree with them.
_PLAN_OPTIONS = ("by_length", "budget", "bucket", "batch_size", "drop_last")


class Ranks:
    """Finds the rank anew at each use, since trainers start their process group late."""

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
            or ranks_of_lightning()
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


@dataclasses.dataclass
class Pass:
    """One rank's way through an epoch, from `start` to its end."""

    source: Dataset | Mix
    options: dict[str, Any]
    rank: int
    world_size: int
    start: int = 0
    # A state of this epoch, if the order depends on more than the options.
    resumed_from: dict[str, Any] | None = None

    def epoch(self, **changes: Any) -> Epoch:
        """Its records, fillers included, with these `changes` to the options."""
        resume = self.state_at(self.start) if self.resumed_from else None
        share: dict[str, Any] = dict(rank=self.rank, world_size=self.world_size, start=self.start)
        return self.source.epoch(resume=resume, **share, **(self.options | changes))

    def state_at(self, start: int) -> dict[str, Any]:
        options: dict[str, Any] = self.options | {"exclude": None}
        return self.source.epoch(resume=self.resumed_from, **options).state_dict(start)


def _as_saved(source: Dataset | Mix, state: dict[str, Any], shuffle: bool) -> Dataset | Mix:
    """The same records, without the later appends that would change the order of `state`."""
    if isinstance(source, Mix):
        return source._as_saved(state, shuffle)
    return (source._sources_as_saved(state, shuffle) or [source])[0]


class Progress:
    """The state that a `Loader` or a `Sampler` saves, loads and advances."""

    def __init__(self, source: Dataset | Mix, ranks: Ranks, **options: Any) -> None:
        if options["lanes"] is False:
            options["lanes"] = None
        elif options["shuffle"] and options["lanes"] is None and options["window"] is None:
            suggested = source._suggested_lanes(bool(options["by_length"] or options.get("bucket")))
            options["lanes"], options["window"] = suggested or (None, None)
        if isinstance(options["exclude"], Iterator | Set):
            options["exclude"] = list(options["exclude"])
        self.source, self.ranks, self._given_source = source, ranks, source
        self.is_planned = options.get("budget") is not None or options.get("bucket") is not None
        self.options: dict[str, Any] = options | {"epoch": 0}
        # The records of a batch, from which the default of `group` follows.
        self.batch_size: int | None = None
        # Where the next pass of this epoch begins, and how far the latest has come.
        self._start = self.reached = 0
        # Where the latest pass of this epoch began, or else the next will.
        self.began_at = 0
        # How far it had come before its latest batch.
        self.reached_before = 0
        self._current: Pass | None = None
        # Whether the next pass is that of the next epoch.
        self.moves_on = False
        # The length of the epoch, once the loop over it has ended.
        self._finished_at: int | None = None
        # A state that was loaded, until a pass begins.
        self.loaded: dict[str, Any] | None = None
        self._resumed_from: dict[str, Any] | None = None

    @property
    def epoch(self) -> int:
        """The epoch of the latest pass, or else the one at which a loaded state goes on."""
        return int(self.options["epoch"]) + (self.moves_on and self.loaded is not None)

    def whole(self, needs_rank: bool = False) -> Pass:
        """All of the current epoch, whatever state was loaded."""
        rank, world_size = self.ranks.find(needs_rank)
        options, state = dict(self.options), self._resumed_from
        lacks_group = options["by_length"] is not None and options["group"] is None
        if lacks_group and self.batch_size and not self.is_planned:
            options["group"] = self.batch_size * world_size
        state = state if state and state["epoch"] == options["epoch"] else None
        return Pass(self.source, options, rank, world_size, resumed_from=state)

    def upcoming(self) -> Pass:
        """All of the epoch that is under way or, once the loop over it has ended, of the next."""
        whole = self.whole()
        if self.moves_on and self._finished_at is not None:
            whole.options["epoch"], whole.resumed_from = whole.options["epoch"] + 1, None
        return whole

    def begin(self) -> Pass:
        if self.moves_on:
            self.set_epoch(self.options["epoch"] + 1)
        if self.loaded and self.loaded["epoch"] > self.options["epoch"]:
            raise ArgumentError(
                f"a state of epoch {self.loaded['epoch']} was loaded, but set_epoch went back to "
                f"{self.options['epoch']}, which would train on those epochs again; loop over "
                f"range({self.loaded['epoch']}, epochs), as range(loader.epoch, epochs) does"
            )
        self._current = dataclasses.replace(self.whole(needs_rank=True), start=self._start)
        self.reached, self.began_at, self._start = self._start, self._start, 0
        self.loaded, self._finished_at, self.moves_on = None, None, True
        return self._current

    def advance(self, current: Pass, reached: int) -> None:
        """Notes the position that a pass has reached, unless another has taken its place."""
        if current is self._current:
            self.reached_before = self.reached
            self.reached = min(reached, len(self.source))

    def finish(self, current: Pass) -> None:
        """Notes that the loop over a pass has asked for more and got none."""
        if current is self._current:
            self._finished_at = len(self.source)

    def seek(self, start: int) -> None:
        """Makes the next pass go through the current epoch from `start` on."""
        self._start = self.reached = self.reached_before = min(start, len(self.source))
        self.began_at = self._start
        self._current, self._finished_at, self.moves_on = None, None, False

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.options["epoch"]:
            self.source.epoch(epoch=epoch)  # A bad number fails here.
            self.options["epoch"] = epoch
            loaded = self.loaded
            self.seek(loaded["start"] if loaded and loaded["epoch"] == epoch else 0)
        elif self._finished_at is not None:
            self.seek(self._start)
        self.moves_on = False

    def state_dict(self, start: int | None = None) -> dict[str, Any]:
        """The state at `start`, which by default is how far the latest pass has come."""
        state = self.whole().state_at(self.reached if start is None else start)
        return _UNSET | state | {"finished_at": self._finished_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (state.get("budget") or state.get("bucket")) is not None and not self.is_planned:
            raise ChangedError("the state was saved with a budget or a bucket; give the same ones")
        names = ("shuffle", *_PLAN_OPTIONS) if self.is_planned else ("shuffle",)
        given = {name: self.options[name] for name in names}
        source = _as_saved(self._given_source, state, self.options["shuffle"])
        loaded, self.source = source.epoch(resume=state, **given).state_dict(), source
        self.options |= {name: loaded.get(name) for name in _SAVED_OPTIONS}
        self.seek(loaded["start"])
        self.loaded, self._resumed_from = loaded, loaded if "periodic_until" in loaded else None
        # A mix that has grown longer since then is no longer finished.
        if state.get("finished_at") == len(self.source):
            self._finished_at, self.moves_on = len(self.source), True
