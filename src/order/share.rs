//! Which positions of an epoch one reader takes.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::support::choice::{self, serde_as_text};

/// What to do when the records do not divide among the ranks.
/// As text and in serde, it is its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tail {
    /// Every record is read once, and counts differ by at most one.
    #[default]
    Keep,
    /// The last few records are left out, and counts are equal.
    Drop,
    /// The first few records are read again, marked as fillers, and counts are equal.
    Pad,
}

impl FromStr for Tail {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        choice::parse("tail", name, &[Self::Keep, Self::Drop, Self::Pad])
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Keep => "keep",
            Self::Drop => "drop",
            Self::Pad => "pad",
        })
    }
}

serde_as_text!(Tail);

/// The ranks take the next positions in turn, `turn` of them at a time. A worker takes a `block`
/// of its rank's records, and leaves as many for each of the other `workers`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub start: u64,
    pub rank: u64,
    pub world_size: u64,
    pub turn: u64,
    pub tail: Tail,
    pub block: u64,
    pub workers: u64,
}

impl Share {
    /// How many of an epoch's `total` positions it takes.
    pub(crate) fn len(&self, total: u64) -> u64 {
        let (remaining, all_turns) = (total - self.start, self.turn * self.world_size);
        let rest = remaining % all_turns;
        let last_turn = match self.tail {
            Tail::Keep => rest.saturating_sub(self.rank * self.turn).min(self.turn),
            Tail::Pad if rest > 0 => self.turn,
            Tail::Pad | Tail::Drop => 0,
        };
        let steps = remaining / all_turns * self.turn + last_turn;
        let round = self.block.saturating_mul(self.workers);
        steps / round * self.block + (steps % round).min(self.block)
    }

    /// The position of its record `index`. A position beyond the epoch's end means a filler.
    #[inline]
    pub(crate) fn position(&self, index: u64) -> u64 {
        let step = self.step(index);
        match self.turn {
            1 => self.start + step * self.world_size + self.rank,
            turn => self.start + (step / turn * self.world_size + self.rank) * turn + step % turn,
        }
    }

    /// The position before which all is taken, once every rank has had `taken` records.
    #[inline]
    pub(crate) fn reached(&self, taken: u64) -> u64 {
        let step = self.step(taken);
        let whole_turns = if self.turn == 1 { step } else { step - step % self.turn };
        self.start + whole_turns * self.world_size
    }

    /// How many of the rank's records come before the worker's record `index`.
    #[inline]
    fn step(&self, index: u64) -> u64 {
        match self.workers {
            1 => index,
            workers => index / self.block * self.block * workers + index % self.block,
        }
    }
}
