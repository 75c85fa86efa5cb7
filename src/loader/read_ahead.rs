//! Cuts a reader's records into stretches, and reads those ahead on other threads.
//!
//! Without lanes, a thread gathers each stretch. With lanes, threads read whole windows, and a
//! stretch is copied together from those shortly before its turn.

use std::collections::VecDeque;
use std::sync::Arc;

use super::order::Order;
use super::plan::Plan;
use super::stacker::StackAhead;
use super::stretch::{LONG_STRETCH_SIZE, Stretch};
use super::window_buffer::{Prefetch, Slot};
use crate::error::{Error, Result};
use crate::order::by_length::gcd;
use crate::shard::read::batch::Batch;
use crate::storage::mapping::usable_memory;
use crate::support::pool::Pool;

/// About how many bytes of records are gathered at once, where one can be read alone.
const STRETCH_SIZE: u64 = 1 << 20;
/// A window of direct chunks is read in several stretches if it has more than this for each chunk.
const ROOM_PER_CHUNK: u64 = 5 << 18;
/// A stretch that is stacked ends with a batch, unless that would make it larger than this.
const MAX_STACKED_SIZE: u64 = 64 << 20;
/// With lanes, at most this many stretches are copied ahead.
const MAX_COPYING: usize = 8;
/// What a record takes besides its bytes while it is gathered.
const RECORD_OVERHEAD: u64 = 64;
/// A lost shard stands as one chunk, so a window can have any number of records.
const MAX_STRETCH_RECORDS: usize = 1 << 22;

pub(super) struct ReadAhead {
    order: Order,
    /// How many of the reader's records are in stretches so far.
    planned: u64,
    gathering: Pool<Stretch>,
    prefetching: Pool<Prefetch>,
    /// The stretches that wait for their turn, with lanes.
    waiting: VecDeque<Planned>,
    /// The size of each stretch that is being copied, and of those and the waiting ones together.
    copying: VecDeque<u64>,
    waiting_size: u64,
    /// The most bytes of a window of solid chunks that are read at once.
    solid_room: u64,
}

/// The next few records of a reader.
#[derive(Default)]
struct Planned {
    first: u64,
    indices: Vec<u64>,
    /// With lanes, where each record is held.
    slots: Vec<Option<Slot>>,
    size: u64,
    /// Why the records after these are unknown.
    failure: Option<Error>,
}

impl ReadAhead {
    /// Starts at the reader's record `first`.
    pub(super) fn new(plan: &Plan, first: u64) -> Self {
        let policy = plan.view.summary().policy;
        let mut order = Order::new(plan, &plan.options.cancel);
        if policy.is_remote {
            order.open_shards((first..plan.len).take(1024).map(|index| plan.position(index)));
        }
        Self {
            order,
            planned: first,
            gathering: policy.pool(),
            prefetching: policy.pool(),
            waiting: VecDeque::new(),
            copying: VecDeque::new(),
            waiting_size: 0,
            solid_room: plan.options.window.map_or(0, |_| usable_memory() / 8),
        }
    }

    /// After a fork it must be replaced, since its threads are gone.
    pub(super) fn is_usable(&self) -> bool {
        self.gathering.owner().is_current()
    }

    /// The next stretch, of which there must be one. `spare` lends its buffers and its settings.
    pub(super) fn next(
        &mut self,
        plan: &Plan,
        ahead: Option<&StackAhead>,
        spare: Batch,
    ) -> Stretch {
        match self.order.lanes() {
            Some(lanes) => self.start_copying(plan, ahead, lanes, spare),
            None => self.start_gathering(plan, ahead, spare),
        }
        self.waiting_size -= self.copying.pop_front().unwrap_or(0);
        self.gathering.pop().expect("records remain")
    }

    fn start(&mut self, mut stretch: Stretch, ahead: Option<&StackAhead>, size: u64) {
        stretch.stack_ahead = ahead.cloned();
        // Two stretches may always be under way, however large they are.
        self.gathering.push(stretch, size.min(LONG_STRETCH_SIZE).next_power_of_two() as usize);
    }

    fn start_gathering(&mut self, plan: &Plan, ahead: Option<&StackAhead>, mut spare: Batch) {
        let (policy, may_borrow) = (plan.view.summary().policy, spare.may_borrow);
        while !self.gathering.is_full() && self.planned < plan.len {
            let Planned { first, indices, size, failure, .. } = self.plan_stretch(plan, ahead);
            // Few long stretches are under way at once, so each needs threads of its own.
            let is_long = policy.is_remote || size > LONG_STRETCH_SIZE / 8;
            let threads = if is_long { policy.threads } else { 1 };
            let mut batch = std::mem::take(&mut spare);
            batch.may_borrow = may_borrow;
            let stretch = match failure {
                Some(failure) => Stretch::failed(first, failure),
                None => Stretch::new(plan.view.clone(), first, indices, size, threads, batch),
            };
            self.start(stretch, ahead, size);
        }
    }

    fn start_copying(
        &mut self,
        plan: &Plan,
        ahead: Option<&StackAhead>,
        lanes: u64,
        mut spare: Batch,
    ) {
        let (share, threads) = (plan.options.share, plan.view.summary().policy.threads);
        // All lanes need their next window at about the same time, so the plan runs most of a
        // window ahead. A rank may take only a part of each window that it reads.
        let readers = share.world_size / gcd(lanes, share.world_size) * share.workers;
        let lead = |order: &Order| (order.buffered / 4 * 3).max(LONG_STRETCH_SIZE) / readers;
        self.prefetching.discard_finished();
        while self.planned < plan.len && self.waiting_size <= lead(&self.order) {
            let planned = self.plan_stretch(plan, ahead);
            for (buffer, _) in planned.slots.iter().flatten() {
                if threads > 1 && Arc::weak_count(buffer) == 0 && !buffer.is_read() {
                    self.prefetching.push(Prefetch(Arc::downgrade(buffer)), 0);
                }
            }
            self.waiting_size += planned.size;
            self.waiting.push_back(planned);
        }
        while !self.gathering.is_full()
            && self.copying.len() < MAX_COPYING
            && let Some(Planned { first, indices, slots, size, failure }) = self.waiting.pop_front()
        {
            let stretch = match failure {
                Some(failure) => Stretch::failed(first, failure),
                None => Stretch::in_windows(
                    plan.view.clone(),
                    first,
                    indices,
                    slots,
                    std::mem::take(&mut spare),
                ),
            };
            self.copying.push_back(size);
            self.start(stretch, ahead, size);
        }
    }

    fn plan_stretch(&mut self, plan: &Plan, ahead: Option<&StackAhead>) -> Planned {
        let mut planned = Planned { first: self.planned, ..Planned::default() };
        let failure = self.fill(plan, ahead, &mut planned).err();
        // The records before a failure are read first. The next stretch then meets it again.
        planned.failure = failure.filter(|_| planned.indices.is_empty());
        self.planned += planned.indices.len() as u64;
        if planned.failure.is_some() {
            self.planned = plan.len;
        }
        planned
    }

    fn fill(
        &mut self,
        plan: &Plan,
        ahead: Option<&StackAhead>,
        planned: &mut Planned,
    ) -> Result<()> {
        let start = self.order.at(plan.position(planned.first))?;
        // The records of a window that share chunks must be read together. The others need not.
        let window = self.order.window();
        let is_cheap =
            window.is_none() && (start.slot.is_some() || plan.view.is_cheap(start.index));
        let (mut room, first) =
            (if is_cheap { STRETCH_SIZE } else { LONG_STRETCH_SIZE }, planned.first);
        let mut window_room = match plan.view.cost(start.index).is_solid {
            true => self.solid_room,
            false => ROOM_PER_CHUNK * u64::from(plan.options.window.unwrap_or(0)),
        }
        .max(LONG_STRETCH_SIZE);
        for at in (first..plan.len).take(MAX_STRETCH_RECORDS) {
            let position = plan.position(at);
            if window.as_ref().is_some_and(|window| !window.contains(&position)) {
                break;
            }
            let pick = self.order.at(position)?;
            let cost = plan.view.cost(pick.index);
            let size = cost.size + RECORD_OVERHEAD;
            let counted = if window.is_none() || cost.is_alone { size } else { 0 };
            let is_in_batch =
                |ahead: &StackAhead| !ahead.is_start(at) && planned.size + size <= MAX_STACKED_SIZE;
            if (counted > room || cost.size > window_room)
                && at > first
                && !ahead.is_some_and(is_in_batch)
            {
                break;
            }
            room = room.saturating_sub(counted);
            window_room = window_room.saturating_sub(cost.size);
            planned.size += size;
            planned.indices.push(pick.index);
            if self.order.lanes().is_some() {
                planned.slots.push(pick.slot);
            }
        }
        Ok(())
    }
}
