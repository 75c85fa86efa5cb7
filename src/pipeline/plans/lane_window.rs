//! The records of one lane's window, read once and held until the last of them has been taken.
//!
//! Holding a window only pays for records that share a chunk. The others, and all those of a window
//! for which the [`WindowBudget`] has no room, are read when their turn comes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::epoch::EpochPlan;
use super::ordered::LONG_STRETCH_SIZE;
use crate::order::windows::Window;
use crate::pipeline::shared_read::{ReadSettings, SharedRead, SharedRecords};
use crate::pipeline::source::Input;
use crate::storage::map::usable_memory;
use crate::support::gcd::gcd;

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
    settings: ReadSettings,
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
    pub(super) fn new(
        plan: &EpochPlan,
        settings: &ReadSettings,
        lanes: u64,
        window: usize,
    ) -> Self {
        let own_lanes = lanes / gcd(lanes, plan.options.share.world_size);
        // A run of a pack of whole documents counts as the chunks that it would fill.
        let chunks_in = |input: &Input| input.source.chunk_size().div_ceil(USUAL_CHUNK_SIZE).max(1);
        let chunks = own_lanes * plan.sources().iter().map(chunks_in).sum::<u64>() * window as u64;
        let least = if plan.sorts_records() { MIN_ROOM_FOR_GROUPING } else { MIN_ROOM };
        let solid_limit = usable_memory() / 4;
        let limit = chunks.saturating_mul(ROOM_PER_CHUNK).max(least).min(solid_limit);
        let ranks = plan.options.share.world_size;
        Self {
            settings: settings.clone(),
            held: Arc::default(),
            limit,
            solid_limit,
            own_lanes,
            ranks,
        }
    }

    /// Whether `source` has so few solid chunks that decoding all of them for each long stretch
    /// costs less than decoding one for each lane.
    fn has_more_lanes_than_chunks(&self, source: &Input) -> bool {
        let size = source.record_size.saturating_mul(source.len);
        let stretches = (size / self.ranks).div_ceil(LONG_STRETCH_SIZE).max(1);
        size.div_ceil(USUAL_CHUNK_SIZE).saturating_mul(stretches) < self.own_lanes
    }
}

pub(super) struct LaneWindow {
    pub order: Window,
    /// For each chunk of the window that is held, the place of its first record in `held`.
    first_places: Vec<Option<usize>>,
    held: Arc<SharedRead>,
}

/// The shared read that has a record, and its place there.
pub(super) type Slot = (Arc<SharedRead>, usize);

impl LaneWindow {
    pub(super) fn new(order: Window, input: &Input, budget: &WindowBudget) -> Self {
        let (mut first_places, mut chunks, mut count, mut size) = (Vec::new(), Vec::new(), 0, 0);
        for chunk in &order.chunks.ranges {
            let (cost, records) = (input.source.cost(chunk.start), chunk.end - chunk.start);
            let bytes = records * (cost.size + RECORD_OVERHEAD);
            let limit = match cost.is_solid {
                true if budget.has_more_lanes_than_chunks(input) => 0,
                true => budget.solid_limit,
                false => budget.limit,
            };
            let has_room = budget.held.load(Ordering::Relaxed) + size + bytes <= limit;
            let is_held = records > 1 && !cost.is_alone && has_room;
            first_places.push(is_held.then_some(count));
            if is_held {
                chunks.push(chunk.clone());
                (count, size) = (count + records as usize, size + bytes);
            }
        }
        let held = SharedRead::new(
            input,
            SharedRecords::Chunks(chunks),
            &budget.settings,
            size,
            &budget.held,
        );
        Self { order, first_places, held }
    }

    /// About how many bytes the records take that it holds.
    pub(super) fn size(&self) -> u64 {
        self.held.size
    }

    /// The index in its source of the lane's item `item`, and its slot if it is held.
    #[inline]
    pub(super) fn find(&self, item: u64) -> (u64, Option<Slot>) {
        let (chunks, place) = (&self.order.chunks, self.order.place(item));
        let chunk = chunks.places.find(place);
        let within = place - chunks.places.range(chunk).start;
        let slot =
            self.first_places[chunk].map(|first| (Arc::clone(&self.held), first + within as usize));
        (chunks.ranges[chunk].start + within, slot)
    }
}
