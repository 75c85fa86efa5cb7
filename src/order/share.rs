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

/// The ranks take the next positions in turn, usually one at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub start: u64,
    pub rank: u64,
    pub world_size: u64,
    pub tail: Tail,
    /// How many positions a rank takes at its turn, until it has had `last_from` records.
    turn: u64,
    last_from: u64,
    /// How many it takes at the one turn after that. With 1, the turns go on singly.
    last_turn: u64,
}

impl Share {
    /// That of a lone reader.
    pub(crate) const ALL: Self = Self {
        start: 0,
        rank: 0,
        world_size: 1,
        tail: Tail::Keep,
        turn: 1,
        last_from: u64::MAX,
        last_turn: 1,
    };

    /// Has the ranks take whole batches of `size` in turn wherever the joined batches would otherwise
    /// have a filler before a record or, if `is_ordered`, be out of order.
    pub(crate) fn deal_batches(&mut self, size: u64, total: u64, is_ordered: bool) {
        let (remaining, ranks) = (total - self.start, self.world_size);
        if ranks == 1 {
            return;
        }
        let rest = remaining % (size * ranks);
        self.turn = if is_ordered { size } else { 1 };
        self.last_from = (remaining - rest) / ranks;
        self.last_turn = match (self.tail, is_ordered, rest % ranks) {
            _ if rest == 0 => 1,
            (Tail::Pad, true, _) => size,
            (Tail::Pad, false, 1..) => rest.div_ceil(ranks),
            (Tail::Drop, true, _) | (Tail::Keep, true, 0) => (rest / ranks).max(1),
            _ => 1,
        };
    }

    /// How many of an epoch's `total` positions it takes.
    pub(crate) fn len(&self, total: u64) -> u64 {
        let remaining = total - self.start;
        match self.tail {
            _ if self.last_turn > 1 => self.last_from + self.last_turn,
            Tail::Keep => remaining.saturating_sub(self.rank).div_ceil(self.world_size),
            Tail::Drop => remaining / self.world_size,
            Tail::Pad => remaining.div_ceil(self.world_size),
        }
    }

    /// The position of its record `index`. A position beyond the epoch's end means a filler.
    #[inline]
    pub(crate) fn position(&self, index: u64) -> u64 {
        let (turn_start, within, turn) = self.turn_of(index);
        turn_start + self.rank * turn + within
    }

    /// The position before which all is taken, once every rank has had `taken` records.
    #[inline]
    pub(crate) fn reached(&self, taken: u64) -> u64 {
        self.turn_of(taken).0
    }

    /// Where the turns of all ranks start that hold its record `index`, the place of that record in
    /// its own turn, and the length of a turn there.
    #[inline]
    fn turn_of(&self, index: u64) -> (u64, u64, u64) {
        let (from, turn) =
            if index < self.last_from { (0, self.turn) } else { (self.last_from, self.last_turn) };
        let within = if turn == 1 { 0 } else { (index - from) % turn };
        (self.start + (index - within) * self.world_size, within, turn)
    }
}
