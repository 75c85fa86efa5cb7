//! Records of an epoch that are gathered together, within a limit on their bytes.

use std::collections::VecDeque;

use super::stacker::{StackAhead, Stacked};
use super::window_buffer::{Slot, fill_from_windows};
use crate::error::{Error, ErrorKind};
use crate::shard::read::batch::Batch;
use crate::support::pool::Task;
use crate::view::View;

/// Where a record costs a chunk or a request, as many as possible should share those.
pub(super) const LONG_STRETCH_SIZE: u64 = 32 << 20;
/// The limit is this many times the size that was planned, and at least `MIN_LIMIT` bytes.
const LIMIT_FACTOR: u64 = 3;
const MIN_LIMIT: u64 = 8 << 20;

#[derive(Default)]
pub(crate) struct Stretch {
    /// How many of the reader's records come before it.
    pub first: u64,
    /// The records in the batch.
    pub indices: Vec<u64>,
    pub batch: Batch,
    /// Which records stand in for lost ones; empty if none does.
    pub stands_in: Vec<bool>,
    pub failure: Option<Error>,
    pub stack_ahead: Option<StackAhead>,
    /// The arrays of the batches that were stacked ahead, and where in the stretch each starts.
    pub stacked: VecDeque<(usize, Stacked)>,
    /// With lanes, where the records are until they have been copied.
    slots: Vec<Option<Slot>>,
    /// The records that are still to be gathered.
    pending: VecDeque<u64>,
    /// How many of them to try at once.
    count: usize,
    limit: usize,
    /// The view, and how many threads to gather with.
    work: Option<(View, usize)>,
}

impl Stretch {
    /// `size` is an estimate of the records' bytes, and `batch` lends its buffers.
    pub(crate) fn new(
        view: View,
        first: u64,
        indices: Vec<u64>,
        size: u64,
        threads: usize,
        batch: Batch,
    ) -> Self {
        Self {
            first,
            batch,
            count: indices.len(),
            pending: indices.into(),
            limit: usize::try_from(MIN_LIMIT.max(size * LIMIT_FACTOR)).unwrap_or(usize::MAX),
            work: Some((view, threads)),
            ..Self::default()
        }
    }

    /// The records of `view` at `indices`, which are to be copied from their `slots` if they have one.
    pub(crate) fn in_windows(
        view: View,
        first: u64,
        indices: Vec<u64>,
        slots: Vec<Option<Slot>>,
        batch: Batch,
    ) -> Self {
        Self { first, indices, slots, batch, work: Some((view, 1)), ..Self::default() }
    }

    pub(crate) fn failed(first: u64, failure: Error) -> Self {
        Self { first, failure: Some(failure), ..Self::default() }
    }

    /// Replaces the batch with the next records, and returns `false` if there are none.
    ///
    /// Usually one call takes them all. If they are far larger than was planned, the number is
    /// halved until they fit the limit or only one is left.
    pub(crate) fn gather_more(&mut self) -> bool {
        let Some((view, threads)) = self.work.as_ref().filter(|_| !self.pending.is_empty()) else {
            return false;
        };
        self.first += self.indices.len() as u64;
        self.stands_in.clear();
        let pending = self.pending.make_contiguous();
        let mut count = self.count.min(pending.len());
        self.failure = loop {
            self.batch.clear();
            self.batch.buffer.limit = (count > 1).then_some(self.limit);
            match view.gather(&pending[..count], *threads, &mut self.batch) {
                Err(error) if error.kind() == ErrorKind::TooLarge && count > 1 => count /= 2,
                result => break result.err(),
            }
        };
        let is_small = self.batch.record_bytes() < self.limit / 4;
        self.count = if is_small { 2 * count } else { count };
        self.indices = self.pending.drain(..count).collect();
        self.stack();
        true
    }

    fn stack(&mut self) {
        let ahead = self.stack_ahead.as_mut().filter(|_| self.failure.is_none());
        self.stacked = ahead.map(|ahead| ahead.stack(self.first, &self.batch)).unwrap_or_default();
    }
}

impl Task for Stretch {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        let slots = std::mem::take(&mut self.slots);
        let Some((view, _)) = self.work.as_ref().filter(|_| !slots.is_empty()) else {
            self.gather_more();
            return;
        };
        self.batch.buffer.limit = None;
        self.failure = fill_from_windows(view, &self.indices, &slots, &mut self.batch).err();
        self.stack();
    }
}
