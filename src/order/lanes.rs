//! Lanes: the shuffled chunks are cut into runs of equal length, and each run is shuffled in
//! windows of its own. A reader of some lanes then needs only the chunks of those.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::derive;
use super::permutation::shuffled;
use super::windows::{Part, Sequence, Window};
use crate::error::Result;

/// A reader opens every shard of a group that its lanes enter, so groups are small.
const GROUP_SHARDS: usize = 16;
const GROUP_SHARDS_WITHOUT_LANES: usize = 128;

/// How many of `total` records the lane `lane` of `lanes` has.
pub(crate) fn lane_len(total: u64, lanes: u64, lane: u64) -> u64 {
    total.saturating_sub(lane).div_ceil(lanes)
}

/// One lane of an epoch, and how many there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lane {
    pub number: u64,
    pub of: u64,
}

/// Where a record lies in the order of one source. Only a source of a mix has several passes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LanePlace {
    pub pass: u64,
    pub lane: u64,
    pub item: u64,
    /// Whether the pass starts its runs with a random lane, and not with lane 0.
    pub is_rotated: bool,
}

impl LanePlace {
    /// The place of the record that comes after `count` others, when a mix goes through a source
    /// of `len` records again and again.
    #[inline]
    pub(crate) fn of(count: u64, len: u64, lanes: u64) -> Self {
        let (pass, position) = if count < len { (0, count) } else { (count / len, count % len) };
        // A lone lane is the usual case, and needs no division.
        let (lane, item) =
            if lanes == 1 { (0, position) } else { (position % lanes, position / lanes) };
        Self { pass, lane, item, is_rotated: true }
    }
}

pub(crate) struct Lanes {
    /// `None` if nothing is shuffled.
    key: Option<u64>,
    lanes: u64,
    /// The lane whose run comes first. The others follow in a circle.
    first_lane: u64,
    chunks_each: usize,
    /// False for a windowed shuffle without lanes, which has larger groups and other keys.
    has_lanes: bool,
    shards: Sequence,
    /// The groups that lanes are in, by where each starts.
    groups: HashMap<u64, Weak<Group>>,
}

/// The shuffled chunks of some shards. The lanes that are in it keep it alive.
pub(crate) struct Group {
    start: u64,
    key: Option<u64>,
    chunks: Sequence,
}

impl Lanes {
    /// `shards` are the record numbers of each shard that has any. Lanes that would get no record
    /// are left out.
    pub(crate) fn new(shards: &[Range<u64>], key: Option<u64>, lanes: u64, window: usize) -> Self {
        let shards = Sequence::new(shuffled(shards, key));
        let lanes = lanes.min(shards.len());
        let groups = HashMap::new();
        Self { key, lanes, first_lane: 0, chunks_each: window, has_lanes: true, shards, groups }
    }

    /// The windowed shuffle of an epoch that has no lanes, as the one lane 0.
    pub(crate) fn windows_only(shards: &[Range<u64>], key: u64, window: usize) -> Self {
        Self { has_lanes: false, ..Self::new(shards, Some(key), 1, window) }
    }

    /// Starts the runs with a random lane. A source with too few chunks to shuffle then still
    /// gives a lane other records in each pass.
    pub(crate) fn rotated(self) -> Self {
        let first_lane = self.key.map_or(0, |key| derive(key, u64::MAX) % self.lanes);
        Self { first_lane, ..self }
    }

    /// The window that holds item `item` of the lane `lane`, with items as its positions.
    /// `chunks_of` cuts a group's shards into their chunks.
    pub(crate) fn find(
        &mut self,
        lane: u64,
        item: u64,
        chunks_of: impl FnOnce(&[Range<u64>]) -> Result<Vec<Range<u64>>>,
    ) -> Result<(Window, Arc<Group>)> {
        let lane_start = self.start_of(lane);
        let lane_end = lane_start + lane_len(self.shards.len(), self.lanes, lane);
        let shards = self.shards_at(lane, item);
        let group = match self.groups.get(&shards.start).and_then(Weak::upgrade) {
            Some(group) => group,
            None => self.enter(&shards, &chunks_of(&shards.sequence.ranges)?),
        };
        let bounds =
            lane_start.saturating_sub(group.start)..group.chunks.len().min(lane_end - group.start);
        let window = group.chunks.part(bounds, self.chunks_each, lane_start + item - group.start);
        let label = if self.has_lanes { window.start } else { window.number };
        let key = group.key.map(|key| derive(!key, label));
        Ok((Window::new(group.start + window.start - lane_start, window.sequence, key), group))
    }

    /// The shards of the group that holds item `item` of the lane `lane`.
    pub(crate) fn shards_at(&self, lane: u64, item: u64) -> Part {
        let most = if self.has_lanes { GROUP_SHARDS } else { GROUP_SHARDS_WITHOUT_LANES };
        self.shards.part(0..self.shards.len(), most, self.start_of(lane) + item)
    }

    fn start_of(&self, lane: u64) -> u64 {
        let total = self.shards.len();
        let before = |lane: u64| lane * (total / self.lanes) + lane.min(total % self.lanes);
        (before(lane) + total - before(self.first_lane)) % total
    }

    /// Shuffles the `chunks` of `shards` into a group that other lanes can find.
    fn enter(&mut self, shards: &Part, chunks: &[Range<u64>]) -> Arc<Group> {
        let key = self.key.map(|key| derive(!key, shards.number));
        let chunks = Sequence::new(shuffled(chunks, key));
        let group = Arc::new(Group { start: shards.start, key, chunks });
        self.groups.retain(|_, group| group.strong_count() > 0);
        self.groups.insert(shards.start, Arc::downgrade(&group));
        group
    }
}
