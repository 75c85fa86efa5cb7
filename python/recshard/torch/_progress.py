"""Which order is being read, and how far."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from .._errors import ArgumentError
from .._mix import Mix
from .._native import Dataset, Epoch
from ._ranks import Ranks

# The arguments of `epoch` that a state overrides.
_SAVED_OPTIONS = ("seed", "epoch", "window", "lanes", "by_length", "group")
# torch.distributed.checkpoint loads only the keys that the new loader's own state has.
_UNSET = dict.fromkeys(["lanes", "by_length", "group", "periodic_until"])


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

    def epoch(self, taken: int = 0, **changes: Any) -> Epoch:
        """The records that are left once this rank has taken so many, fillers included."""
        start = self.start + taken * self.world_size
        resume = self.state_at(start) if self.resumed_from else None
        options: dict[str, Any] = self.options | changes
        options.update(rank=self.rank, world_size=self.world_size, start=start, resume=resume)
        return self.source.epoch(**options)

    def state_at(self, start: int) -> dict[str, Any]:
        return self.source.epoch(resume=self.resumed_from, **self.options).state_dict(start)

    def indices(self) -> Iterator[int]:
        """Works them out in blocks that grow, so the first comes soon and memory is bounded."""
        taken, count, block = 0, len(self.epoch()), 1 << 10
        while taken < count:
            indices = self.epoch(taken).indices(block).tolist()
            yield from indices
            taken, block = taken + len(indices), min(2 * block, 1 << 18)


class Progress:
    """The state that a `Loader` or a `Sampler` saves, loads and advances."""

    def __init__(self, source: Dataset | Mix, ranks: Ranks, **options: Any) -> None:
        if options["lanes"] is False:
            options["lanes"] = None
        elif options["shuffle"] and options["lanes"] is None and options["window"] is None:
            suggested = source._suggested_lanes(options["by_length"] is not None)
            options["lanes"], options["window"] = suggested or (None, None)
        self.source, self.ranks = source, ranks
        self.options: dict[str, Any] = options | {"epoch": 0}
        # The records of a batch, from which the default of `group` follows.
        self.batch_size: int | None = None
        # Where the next pass of this epoch begins, and how far the latest has come.
        self._start = self.reached = 0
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
        if options["by_length"] is not None and options["group"] is None and self.batch_size:
            options["group"] = self.batch_size * world_size
        state = state if state and state["epoch"] == options["epoch"] else None
        return Pass(self.source, options, rank, world_size, resumed_from=state)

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
        self.reached, self._start = self._start, 0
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
        loaded = self.source.epoch(resume=state, shuffle=self.options["shuffle"]).state_dict()
        self.options |= {name: loaded.get(name) for name in _SAVED_OPTIONS}
        self.seek(loaded["start"])
        self.loaded, self._resumed_from = loaded, loaded if "periodic_until" in loaded else None
        # A mix that has grown longer since then is no longer finished.
        if state.get("finished_at") == len(self.source):
            self._finished_at, self.moves_on = len(self.source), True
