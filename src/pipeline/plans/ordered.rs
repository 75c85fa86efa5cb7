//! The plan of an epoch: one reader's records in the epoch's order, as indices.
//!
//! The order is worked out in *stretches*, which are lists of the reader's next records, and tasks are
//! cut from those. If its records can be read one by one, a stretch is about as large as a task.
//! Otherwise it is long and becomes a shared read, which starts while the one before it is in use.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::epoch::EpochPlan;
use super::order::Order;
use super::schedule::Cuts;
use super::{TaskLimits, Work};
use crate::error::{Error, Gap, Result};
use crate::pipeline::shared_read::{
    IndexList, Prefetch, ReadSettings, Segment, SharedRead, SharedRecords,
};
use crate::pipeline::source::Locality;
use crate::storage::map::usable_memory;
use crate::support::gcd::gcd;

/// About how many bytes of records a task has.
const TASK_SIZE: u64 = 1 << 20;
/// Where a record costs a chunk or a request, as many as possible should share those.
pub(super) const LONG_STRETCH_SIZE: u64 = 32 << 20;
/// A window of direct chunks is read in several stretches if it has more than this for each chunk.
const ROOM_PER_CHUNK: u64 = 5 << 18;
/// What a record takes besides its bytes while it is read.
const RECORD_OVERHEAD: u64 = 64;
/// A lost shard stands as one chunk, so a window can have any number of records.
const MAX_STRETCH_RECORDS: usize = 1 << 22;

pub(crate) struct OrderedPlan {
    epoch: Arc<EpochPlan>,
    settings: ReadSettings,
    order: Order,
    /// The reader's records that are in no stretch yet, counted from its first.
    unplanned: Range<u64>,
    /// The first of its records that is in no task yet.
    next_task: u64,
    /// The stretches whose records are in no task yet, and about how many bytes those take.
    stretches: VecDeque<IndexList>,
    stretches_size: u64,
    pub(super) prefetches: Vec<Prefetch>,
    /// The gaps that have no place in the order.
    open_ends: Vec<Gap>,
    /// Why the records after the stretches are unknown.
    failure: Option<Error>,
}

impl OrderedPlan {
    pub(super) fn new(
        epoch: &Arc<EpochPlan>,
        settings: &ReadSettings,
        records: Range<u64>,
    ) -> Self {
        let mut order = Order::new(epoch, settings, &epoch.options.cancel);
        if epoch.input.policy.is_remote {
            order.open_shards(records.clone().take(1024).map(|taken| epoch.position(taken)));
        }
        Self {
            epoch: Arc::clone(epoch),
            settings: settings.clone(),
            order,
            next_task: records.start,
            unplanned: records,
            stretches: VecDeque::new(),
            stretches_size: 0,
            prefetches: Vec::new(),
            open_ends: epoch.input.open_ends.iter().rev().cloned().collect(),
            failure: None,
        }
    }

    pub(super) fn next(&mut self, limits: TaskLimits) -> Option<Work> {
        if let Some(gap) = self.open_ends.pop() {
            return Some(Work::Lost(gap, 0));
        }
        let task = self.cut_task(limits).unwrap_or_else(|error| {
            self.stretches.clear();
            self.fail(error);
            IndexList::default()
        });
        self.next_task += task.len() as u64;
        if task.len() > 0 {
            Some(Work::Indices(task))
        } else {
            self.failure.take().map(Work::Failed)
        }
    }

    fn cut_task(&mut self, limits: TaskLimits) -> Result<IndexList> {
        let (mut task, epoch, first) =
            (IndexList::default(), Arc::clone(&self.epoch), self.next_task);
        let cuts = Cuts::new(Some(&epoch), limits.batch_size);
        loop {
            self.plan_ahead();
            let Some(stretch) = self.stretches.front_mut() else { break };
            let room = u128::from(TASK_SIZE.saturating_sub(task.size));
            let fitting = (room * stretch.len() as u128 / u128::from(stretch.size.max(1))) as usize;
            let wanted = (task.len() + fitting).min(limits.records).max(task.len()).max(1);
            let (count, size) = (cuts.round_up(first, wanted) - task.len(), stretch.size);
            stretch.move_front(count, &mut task)?;
            self.stretches_size -= size - stretch.size;
            let is_used_up = self.stretches.pop_front_if(|stretch| stretch.len() == 0).is_some();
            if cuts.round_up(first, task.len()) == task.len()
                && (!is_used_up || limits.batch_size.is_none())
            {
                return Ok(task);
            }
        }
        // A batch that a failure has cut short is not the last of the pass.
        if self.failure.is_some() {
            let mut whole = IndexList::default();
            task.move_front(cuts.round_down(first, task.len()), &mut whole)?;
            return Ok(whole);
        }
        Ok(task)
    }

    fn plan_ahead(&mut self) {
        while !self.unplanned.is_empty() && (self.stretches.is_empty() || self.needs_more()) {
            let mut stretch = IndexList::default();
            let planned =
                self.epoch.options.cancel.check().and_then(|()| self.plan_stretch(&mut stretch));
            self.unplanned.start += stretch.len() as u64;
            // The records before a failure are read first.
            if let Err(error) = planned {
                self.fail(error);
            }
            let shared = stretch.segments.iter().filter_map(|segment| segment.shared.as_ref());
            self.prefetches.extend(shared.filter_map(SharedRead::prefetch));
            self.stretches_size += stretch.size;
            self.stretches.extend((stretch.len() > 0).then_some(stretch));
        }
    }

    fn fail(&mut self, error: Error) {
        (self.unplanned.start, self.failure) = (self.unplanned.end, Some(error));
    }

    /// Whether the shared reads that are planned would not cover the time that the next one takes.
    fn needs_more(&self) -> bool {
        let Some((lanes, _)) = self.epoch.lane_layout() else {
            return self.stretches.len() == 1 && self.stretches[0].segments[0].shared.is_some();
        };
        // All lanes need their next window at about the same time, so the plan runs most of a
        // window ahead. A rank may take only a part of each window that it reads.
        let share = self.epoch.options.share;
        let readers = share.world_size / gcd(lanes, share.world_size);
        self.stretches_size <= (self.order.buffered / 4 * 3).max(LONG_STRETCH_SIZE) / readers
    }

    fn plan_stretch(&mut self, stretch: &mut IndexList) -> Result<()> {
        let (epoch, source) = (&*self.epoch, &*self.epoch.input.source);
        let start = self.order.at(epoch.position(self.unplanned.start))?;
        let (window, cost) = (self.order.window(), source.cost(start.index));
        // The records of a window that share chunks must be read together. The others need not.
        let is_short = (cost.is_alone && epoch.input.locality != Locality::Scattered)
            || (window.is_none() && (start.slot.is_some() || source.is_cheap(start.index)));
        let room = match &window {
            _ if is_short => TASK_SIZE,
            Some(_) if cost.is_solid => usable_memory() / 8,
            Some(_) => {
                let room = ROOM_PER_CHUNK.max(source.chunk_size() / 4 * 5);
                let window = u64::from(epoch.options.window.unwrap_or(0));
                room.saturating_mul(window).min((usable_memory() / 8).max(ROOM_PER_CHUNK * window))
            }
            None => 0,
        };
        let room = if is_short { room } else { room.max(LONG_STRETCH_SIZE) };
        // A window has room for all its records, however small they are.
        let overhead = if window.is_some() && !is_short { 0 } else { RECORD_OVERHEAD };
        let (mut used, mut unshared, mut unshared_size) = (0, 0, 0);
        let mut planned = Ok(());
        for taken in self.unplanned.clone().take(MAX_STRETCH_RECORDS) {
            let position = epoch.position(taken);
            if window.as_ref().is_some_and(|window| !window.contains(&position)) {
                break;
            }
            let record = match self.order.at(position) {
                Ok(record) => record,
                Err(error) => {
                    planned = Err(error);
                    break;
                }
            };
            let size = source.cost(record.index).size;
            used += size + overhead;
            if used > room && stretch.len() > 0 {
                break;
            }
            stretch.size += size + RECORD_OVERHEAD;
            stretch.indices.push_back(record.index);
            match (record.slot, stretch.segments.back_mut()) {
                (Some((shared, place)), _) => {
                    stretch
                        .segments
                        .push_back(Segment { shared: Some(shared), places: place..place + 1 });
                    continue;
                }
                (None, Some(Segment { shared: None, places })) => places.end += 1,
                (None, _) => stretch
                    .segments
                    .push_back(Segment { shared: None, places: unshared..unshared + 1 }),
            }
            (unshared, unshared_size) = (unshared + 1, unshared_size + size + RECORD_OVERHEAD);
        }
        if !is_short && unshared > 0 {
            self.share(stretch, unshared_size);
        }
        planned
    }

    /// Puts the records of `stretch` that are in no window of a lane into a shared read of `size`.
    fn share(&self, stretch: &mut IndexList, size: u64) {
        let (mut indices, mut start) = (Vec::new(), 0);
        for Segment { shared, places } in &stretch.segments {
            if shared.is_none() {
                indices.extend(stretch.indices.range(start..start + places.len()));
            }
            start += places.len();
        }
        let wanted = SharedRecords::Indices(indices);
        let shared =
            SharedRead::new(&self.epoch.input, wanted, &self.settings, size, &Arc::default());
        for segment in &mut stretch.segments {
            segment.shared.get_or_insert_with(|| Arc::clone(&shared));
        }
    }
}
