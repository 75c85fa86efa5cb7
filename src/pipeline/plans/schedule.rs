//! The order of an epoch's planned batches, and the turns that one rank takes in it.
//!
//! Positions still count records: those of each batch follow those of the one before. So a state is one
//! number as ever, and it resumes on any number of ranks.

use std::ops::Range;
use std::sync::Arc;

use super::batch_plan::BatchPlan;
use super::epoch::EpochPlan;
use super::pools::{self, Pool};
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::order::derive;
use crate::order::permutation::shuffled;
use crate::order::share::Share;
use crate::support::range_index::RangeIndex;
use crate::support::try_cache::TryCache;

/// What the epochs of a dataset have planned lately. Finding the pools looks at every record, and a
/// loader makes an epoch for each pass, length and state.
pub(crate) struct ScheduleCache {
    pools: TryCache<Vec<Pool>>,
    schedules: TryCache<Schedule>,
}

impl Default for ScheduleCache {
    fn default() -> Self {
        Self { pools: TryCache::new(16), schedules: TryCache::new(4) }
    }
}

/// All the batches of an epoch, in order.
pub(crate) struct Schedule {
    pub pools: Arc<Vec<Pool>>,
    /// The epoch's key for the pools' own, unless nothing is shuffled.
    key: Option<u64>,
    batches: Vec<Batch>,
    /// The positions of each batch.
    positions: RangeIndex,
    /// The first position of each *round*, in which each lane goes through one pool.
    round_starts: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub lane: u32,
    pub pool: u32,
    /// The place of its first record among the pool's sorted ones.
    pub first: u32,
    /// Whether it comes after some lane has run out, and so may go to another rank than its pool does.
    pub is_out_of_turn: bool,
}

impl Schedule {
    /// `plan` has no schedule yet. `identity` stands for all that decides its pools.
    pub(super) fn of(plan: &EpochPlan, rule: &BatchPlan, identity: Digest) -> Result<Arc<Self>> {
        let cache =
            plan.lookup.as_ref().expect("an epoch with planned batches has a lookup").schedules();
        cache.schedules.get_or_make(
            Digest::of(format!("{identity} {}", plan.options.epoch).as_bytes()).0,
            || {
                let pools = cache
                    .pools
                    .get_or_make(identity.0, || pools::find(&Arc::new(plan.clone()), rule))?;
                Ok(Self::new(plan, pools))
            },
        )
    }

    fn new(plan: &EpochPlan, pools: Arc<Vec<Pool>>) -> Self {
        let key = plan.options.key().map(|key| derive(key, u64::MAX - 1));
        let pool_order = key.filter(|_| plan.mix.is_none()).map(|key| derive(key, u64::MAX));
        let (mut batches, mut sizes, mut round_starts, mut total) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for round in shuffled(&Vec::from_iter(0..pools.len() as u32), pool_order)
            .chunks(plan.lane_count() as usize)
        {
            round_starts.push(total);
            let in_order = |&pool: &u32| {
                shuffled(
                    &pools[pool as usize].batches,
                    key.map(|key| derive(derive(key, pool.into()), 1)),
                )
            };
            let lanes = Vec::from_iter(round.iter().map(in_order));
            let fewest = lanes.iter().map(Vec::len).min().unwrap_or(0);
            for turn in 0..lanes.iter().map(Vec::len).max().unwrap_or(0) {
                for ((lane, &pool), own) in (0..).zip(round).zip(&lanes) {
                    let Some(&Range { start, end }) = own.get(turn) else { continue };
                    batches.push(Batch {
                        lane,
                        pool,
                        first: start,
                        is_out_of_turn: turn >= fewest,
                    });
                    sizes.push(u64::from(end - start));
                    total += u64::from(end - start);
                }
            }
        }
        Self { pools, key, batches, positions: RangeIndex::new(sizes), round_starts }
    }

    /// The records of all the batches.
    pub(super) fn total(&self) -> u64 {
        self.positions.total()
    }

    /// The batch that has `position`, and the place of that record in it.
    #[inline]
    pub(super) fn at(&self, position: u64) -> (Batch, u32) {
        let number = self.positions.find(position);
        (self.batches[number], (position - self.positions.range(number).start) as u32)
    }

    /// The key that shuffles the records of a pool before they are sorted.
    pub(super) fn key_of(&self, pool: u32) -> Option<u64> {
        self.key.map(|key| derive(derive(key, pool.into()), 0))
    }

    /// How many rounds have begun before `position`.
    pub(super) fn rounds_before(&self, position: u64) -> u64 {
        self.round_starts.partition_point(|&start| start < position) as u64
    }

    /// The first position of the batch `number`, or the end if there is none.
    fn start_of(&self, number: u64) -> u64 {
        if number < self.batches.len() as u64 {
            self.positions.range(number as usize).start
        } else {
            self.total()
        }
    }
}

/// The batches that one rank takes of a schedule.
#[derive(Clone)]
pub(crate) struct Turns {
    pub schedule: Arc<Schedule>,
    /// A share whose positions are the numbers of batches.
    share: Share,
    /// How many batches the rank has, and where each lies among its records.
    pub count: u64,
    pub records: RangeIndex,
}

impl Turns {
    /// The start of `share` must not be beyond the schedule's end.
    pub(super) fn new(schedule: Arc<Schedule>, mut share: Share) -> Result<Self> {
        let (start, all) = (share.start, schedule.batches.len() as u64);
        share.start =
            if start < schedule.total() { schedule.positions.find(start) as u64 } else { all };
        if schedule.start_of(share.start) != start {
            let problem = format!("cannot start at {start}, which is within a planned batch");
            return Err(Error::argument(problem).with_remedy("resume from a state"));
        }
        let mut turns =
            Self { schedule, share, count: share.len(all), records: RangeIndex::new([]) };
        let sizes =
            (0..turns.count).map(|turn| turns.positions_of(turn).0).map(|own| own.end - own.start);
        turns.records = RangeIndex::new(sizes);
        Ok(turns)
    }

    /// The positions of the rank's batch at `turn`, and whether it pads the tail. Such a batch repeats
    /// the one before it on that rank, whose chunks are at hand.
    #[inline]
    fn positions_of(&self, turn: u64) -> (Range<u64>, bool) {
        let (number, all) = (self.share.position(turn), self.schedule.batches.len() as u64);
        let repeated = if number < all {
            number
        } else {
            number.checked_sub(self.share.world_size).unwrap_or(number % all)
        };
        (self.schedule.positions.range(repeated as usize), number >= all)
    }

    /// The position of the rank's record after `taken` others. One that pads the tail has that of the
    /// record which it repeats, plus the total.
    #[inline]
    pub(super) fn position(&self, taken: u64) -> u64 {
        let turn = self.records.find(taken);
        let (positions, is_padding) = self.positions_of(turn as u64);
        positions.start + taken - self.records.range(turn).start
            + if is_padding { self.schedule.total() } else { 0 }
    }

    /// How many of the rank's batches are over once it has had `taken` records.
    #[inline]
    pub(crate) fn finished(&self, taken: u64) -> u64 {
        if taken < self.records.total() { self.records.find(taken) as u64 } else { self.count }
    }

    /// The position before which all is taken, once each rank has finished as many batches as this one.
    pub(super) fn reached(&self, taken: u64) -> u64 {
        self.schedule.start_of(self.share.reached(self.finished(taken)))
    }
}

/// Where the records of a pass are cut into the batches of its stage.
#[derive(Clone, Copy)]
pub(crate) enum Cuts<'a> {
    /// The stage takes any number of records.
    Anywhere,
    Every(usize),
    /// At the ends of these ranges of the reader's records.
    Planned(&'a RangeIndex),
}

impl<'a> Cuts<'a> {
    pub(crate) fn new(epoch: Option<&'a EpochPlan>, batch_size: Option<usize>) -> Self {
        match (batch_size, epoch.and_then(|epoch| epoch.turns.as_ref())) {
            (None, _) => Self::Anywhere,
            (Some(_), Some(turns)) => Self::Planned(&turns.records),
            (Some(size), None) => Self::Every(size),
        }
    }

    /// The fewest records from `first` on that are `count` or more and end a batch. A batch starts at
    /// `first`, which counts the reader's records.
    #[inline]
    pub(crate) fn round_up(self, first: u64, count: usize) -> usize {
        match self {
            Self::Every(size) => count.div_ceil(size).saturating_mul(size),
            Self::Planned(batches)
                if count > 0 && first.saturating_add(count as u64) < batches.total() =>
            {
                (batches.range(batches.find(first + count as u64 - 1)).end - first) as usize
            }
            _ => count,
        }
    }

    /// Likewise the most that are `count` or fewer.
    pub(crate) fn round_down(self, first: u64, count: usize) -> usize {
        match self {
            Self::Every(size) => count - count % size,
            Self::Planned(batches) if first.saturating_add(count as u64) < batches.total() => {
                batches.range(batches.find(first + count as u64)).start.saturating_sub(first)
                    as usize
            }
            _ => count,
        }
    }
}
