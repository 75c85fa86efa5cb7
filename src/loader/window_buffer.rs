//! The records of one lane's window, read once and held until the last of them has been taken.
//!
//! Holding a window only pays for records that share a chunk. The others, and all those of a window
//! for which the [`WindowBudget`] has no room, are read when their turn comes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use super::plan::Plan;
use super::stretch::LONG_STRETCH_SIZE;
use crate::error::Result;
use crate::order::by_length::gcd;
use crate::order::windows::Window;
use crate::shard::read::batch::Batch;
use crate::storage::mapping::usable_memory;
use crate::support::pool::Task;
use crate::view::View;

/// What a record takes in a buffer besides its bytes.
const RECORD_OVERHEAD: u64 = 16;
const USUAL_CHUNK_SIZE: u64 = 1 << 20;
/// The room for each chunk of a lane's window. It fits a chunk of the default size in the current
/// window and another in the next.
const ROOM_PER_CHUNK: u64 = USUAL_CHUNK_SIZE * 5 / 2;
const MIN_ROOM: u64 = 64 << 20;
/// Grouping by length needs all the windows of a span at once.
const MIN_ROOM_FOR_GROUPING: u64 = 640 << 20;

/// Limits the bytes of all the windows that one reader holds.
pub(super) struct WindowBudget {
    held: Arc<AtomicU64>,
    /// The limit for direct chunks, whose records can also be read one by one.
    limit: u64,
    /// The limit for solid chunks, which would otherwise be decoded for each of their records.
    solid_limit: u64,
    /// How many lanes this reader has, and how many ranks there are.
    own_lanes: u64,
    ranks: u64,
}

impl WindowBudget {
    pub(super) fn new(plan: &Plan, lanes: u64, window: usize) -> Self {
        let own_lanes = lanes / gcd(lanes, plan.options.share.world_size);
        let chunks = own_lanes * plan.sources().len() as u64 * window as u64;
        let least = if plan.options.by_length.is_some() { MIN_ROOM_FOR_GROUPING } else { MIN_ROOM };
        let solid_limit = usable_memory() / 4;
        let limit = chunks.saturating_mul(ROOM_PER_CHUNK).max(least).min(solid_limit);
        let ranks = plan.options.share.world_size;
        Self { held: Arc::default(), limit, solid_limit, own_lanes, ranks }
    }

    /// Whether `source` has so few solid chunks that decoding all of them for each long stretch
    /// costs less than decoding one for each lane.
    fn has_more_lanes_than_chunks(&self, source: &View) -> bool {
        let size = source.record_size().saturating_mul(source.len());
        let stretches = (size / self.ranks).div_ceil(LONG_STRETCH_SIZE).max(1);
        size.div_ceil(USUAL_CHUNK_SIZE).saturating_mul(stretches) < self.own_lanes
    }
}

pub(super) struct WindowBuffer {
    pub window: Window,
    /// The source whose indices the window lists.
    view: View,
    /// For each chunk of the window that is held, the place of its first record in `records`.
    first_places: Vec<Option<usize>>,
    /// About how many bytes the records take that it holds. They count in `held` until it is dropped.
    pub size: u64,
    held: Arc<AtomicU64>,
    records: OnceLock<Result<Batch>>,
}

/// A record's window, and its place there.
pub(super) type Slot = (Arc<WindowBuffer>, usize);

impl WindowBuffer {
    pub(super) fn new(window: Window, view: &View, budget: &WindowBudget) -> Self {
        let (mut first_places, mut count, mut size) = (Vec::new(), 0, 0);
        for chunk in &window.chunks.ranges {
            let (cost, records) = (view.cost(chunk.start), chunk.end - chunk.start);
            let bytes = records * (cost.size + RECORD_OVERHEAD);
            let limit = match cost.is_solid {
                true if budget.has_more_lanes_than_chunks(view) => 0,
                true => budget.solid_limit,
                false => budget.limit,
            };
            let has_room = budget.held.load(Ordering::Relaxed) + size + bytes <= limit;
            let is_held = records > 1 && !cost.is_alone && has_room;
            first_places.push(is_held.then_some(count));
            if is_held {
                (count, size) = (count + records as usize, size + bytes);
            }
        }
        budget.held.fetch_add(size, Ordering::Relaxed);
        let (view, held) = (view.clone(), Arc::clone(&budget.held));
        Self { window, view, first_places, size, held, records: OnceLock::new() }
    }

    /// The index in its source of the lane's item `item`, and its slot if it is held.
    #[inline]
    pub(super) fn find(self: &Arc<Self>, item: u64) -> (u64, Option<Slot>) {
        let (chunks, place) = (&self.window.chunks, self.window.place(item));
        let chunk = chunks.places.find(place);
        let within = place - chunks.places.range(chunk).start;
        let slot =
            self.first_places[chunk].map(|first| (Arc::clone(self), first + within as usize));
        (chunks.ranges[chunk].start + within, slot)
    }

    pub(super) fn is_read(&self) -> bool {
        self.records.get().is_some()
    }

    /// The records of the chunks that it holds. One thread reads them, and any other waits for it.
    fn records(&self) -> Result<&Batch> {
        let read = || {
            let chunks = self.window.chunks.ranges.iter().zip(&self.first_places);
            let held = chunks.filter(|(_, first)| first.is_some());
            gather_exactly(&self.view, &Vec::from_iter(held.flat_map(|(chunk, _)| chunk.clone())))
        };
        self.records.get_or_init(read).as_ref().map_err(Clone::clone)
    }
}

impl Drop for WindowBuffer {
    fn drop(&mut self) {
        self.held.fetch_sub(self.size, Ordering::Relaxed);
    }
}

/// Downloads none of the records between `indices`, since those may be another rank's.
fn gather_exactly(view: &View, indices: &[u64]) -> Result<Batch> {
    let (policy, mut batch) = (view.summary().policy, Batch::default());
    batch.is_exact = true;
    let threads = if policy.is_remote { policy.threads } else { 1 };
    view.gather(indices, threads, &mut batch).map(|()| batch)
}

/// Reads a window ahead of its first use, unless nobody wants it any more.
pub(super) struct Prefetch(pub Weak<WindowBuffer>);

impl Task for Prefetch {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        // An error is kept in the buffer, for whoever takes a record from it.
        let _ = self.0.upgrade().as_deref().map(WindowBuffer::records);
    }
}

/// Fills the empty `batch` with the records of `view` at `indices`. Those that have a slot are
/// copied from it, and the others are read.
pub(super) fn fill_from_windows(
    view: &View,
    indices: &[u64],
    slots: &[Option<Slot>],
    batch: &mut Batch,
) -> Result<()> {
    let unheld = indices.iter().zip(slots).filter(|(_, slot)| slot.is_none());
    let unheld = Vec::from_iter(unheld.map(|(&index, _)| index));
    if !unheld.is_empty() {
        batch.append(gather_exactly(view, &unheld)?);
    }
    let mut read = batch.spans.split_off(0).into_iter();
    for slot in slots {
        let Some((buffer, place)) = slot else {
            batch.spans.extend(read.next());
            continue;
        };
        let records = buffer.records()?;
        match records.gap_at(*place) {
            Some(gap) => batch.add_lost(gap),
            None => batch.add_record([&records[*place]])?,
        }
    }
    Ok(())
}
