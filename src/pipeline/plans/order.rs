//! Finds the record at each position of an epoch, by applying the arithmetic of `order/` to its sources.

use std::collections::HashMap;
use std::sync::Arc;

use super::epoch::EpochPlan;
use super::lane_window::{LaneWindow, Slot, WindowBudget};
use super::schedule::Schedule;
use crate::error::Result;
use crate::order::by_length::{Grouping, Span};
use crate::order::derive;
use crate::order::lanes::{Group, LanePlace, Lanes};
use crate::order::mixture::Mixture;
use crate::order::permutation::{Permutation, PermutationCursor};
use crate::order::windows::Window;
use crate::pipeline::shared_read::ReadSettings;
use crate::pipeline::source::Input;
use crate::support::buffer::NoMemory;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;

/// The lanes of a source are in this many of its passes at once, or else it is so small that
/// working them out again costs little.
const KEPT_PASSES: usize = 8;
/// The lengths of this many records of a span are looked up at once.
const LOOKUP_RECORDS: usize = 1 << 18;

/// The record at a position.
#[derive(Clone)]
pub(crate) struct PlannedRecord {
    /// Its index in the epoch's input, which for a mix is all the sources in turn.
    pub index: u64,
    /// Where it is held, if it lies in the buffered window of a lane.
    pub slot: Option<Slot>,
}

/// Any position can be asked for. What was worked out for the last one of each lane is kept.
pub(crate) struct Order {
    plan: Arc<EpochPlan>,
    lanes: u64,
    /// The window of each lane and the limit on their bytes, if the order has lanes.
    lane_window: Option<(usize, WindowBudget)>,
    sources: Vec<SourceOrder>,
    mixture: Option<Mixture>,
    /// The windowed shuffle without lanes, and its current window.
    windows: Option<(Lanes, Option<GroupWindow>)>,
    grouping: Option<Grouping>,
    /// The current span of the grouping, and those of its lanes that have been sorted.
    sorted: Option<(Span, HashMap<u64, Vec<PlannedRecord>>)>,
    /// With planned batches, the pool that each lane is in.
    pools: HashMap<u32, SortedPool>,
    /// The bytes of the windows that the lanes are in.
    pub buffered: u64,
    cancel: Cancel,
}

struct SortedPool {
    number: u32,
    records: Vec<PlannedRecord>,
    /// The bytes that it adds to those that are buffered.
    size: u64,
}

/// A window, and the group that it keeps alive for the windows after it.
type GroupWindow = (Window, Arc<Group>);

struct SourceOrder {
    input: Input,
    /// Where its records start in the epoch's input.
    offset: u64,
    /// `None` if it is not shuffled.
    key: Option<u64>,
    /// Whether it repeats, with another key for each pass.
    repeats: bool,
    /// The full shuffle of the last pass that was entered.
    permutation: Option<(u64, PermutationCursor)>,
    /// The lanes of recent passes, by the pass and whether it is rotated.
    passes: HashMap<(u64, bool), Lanes>,
    cursors: Vec<Option<LaneCursor>>,
}

/// Where one lane is in one source.
struct LaneCursor {
    /// The place at which the lane entered its window.
    entry: LanePlace,
    window: LaneWindow,
    _group: Arc<Group>,
}

impl Order {
    pub(crate) fn new(plan: &Arc<EpochPlan>, settings: &ReadSettings, cancel: &Cancel) -> Self {
        let (mix, options, key) = (plan.mix.as_ref(), &plan.options, plan.options.key());
        let (lanes, lane_window) = plan.lane_layout().unzip();
        let (lanes, mut sources, mut offset) = (lanes.unwrap_or(1), Vec::new(), 0);
        for (number, input) in (0..).zip(plan.sources()) {
            sources.push(SourceOrder {
                input: input.clone(),
                offset,
                key: if mix.is_some() { key.map(|key| derive(!key, number)) } else { key },
                repeats: mix.is_some(),
                permutation: None,
                passes: HashMap::new(),
                cursors: Vec::new(),
            });
            offset += input.len;
        }
        let window = options.window.zip(key).filter(|_| lane_window.is_none());
        Self {
            plan: Arc::clone(plan),
            lanes,
            lane_window: lane_window
                .map(|window| (window, WindowBudget::new(plan, settings, lanes, window))),
            sources,
            mixture: mix.map(|mix| {
                let lengths = mix.sources.iter().map(|source| source.len).collect();
                Mixture::new(
                    mix.phases.clone(),
                    lengths,
                    lanes,
                    key.unwrap_or(0),
                    options.periodic_until,
                )
            }),
            windows: window.map(|(chunks, key)| {
                (Lanes::windows_only(&plan.input.source.shard_ranges(), key, chunks as usize), None)
            }),
            grouping: options.grouping(plan.input.record_size),
            sorted: None,
            pools: HashMap::new(),
            buffered: 0,
            cancel: cancel.clone(),
        }
    }

    /// The positions of the window that was entered last, in a windowed shuffle without lanes.
    pub(super) fn window(&self) -> Option<std::ops::Range<u64>> {
        Some(self.windows.as_ref()?.1.as_ref()?.0.positions.clone())
    }

    #[inline]
    pub(crate) fn at(&mut self, position: u64) -> Result<PlannedRecord> {
        match (self.grouping, &self.plan.turns) {
            (Some(grouping), _) => self.grouped(grouping, position),
            (None, Some(turns)) => self.in_planned_batch(&Arc::clone(&turns.schedule), position),
            (None, None) => self.ungrouped(position),
        }
    }

    /// The limit on the bytes of the lanes' windows, if the order has lanes.
    pub(super) fn window_budget(&self) -> Option<&WindowBudget> {
        self.lane_window.as_ref().map(|(_, budget)| budget)
    }

    fn in_planned_batch(&mut self, schedule: &Schedule, position: u64) -> Result<PlannedRecord> {
        let (batch, place) = schedule.at(position);
        if self.pools.get(&batch.lane).is_none_or(|pool| pool.number != batch.pool) {
            self.buffered -= self.pools.remove(&batch.lane).map_or(0, |last| last.size);
            let (plan, cancel, key) =
                (Arc::clone(&self.plan), self.cancel.clone(), schedule.key_of(batch.pool));
            let (records, size) =
                schedule.pools[batch.pool as usize].sorted_records(&plan, self, key, &cancel)?;
            self.buffered += size;
            self.pools.insert(batch.lane, SortedPool { number: batch.pool, records, size });
        }
        let record = &self.pools[&batch.lane].records[(batch.first + place) as usize];
        // One batch of another rank's pool is not worth reading all of that pool.
        let is_alone = batch.is_out_of_turn && self.plan.options.share.world_size > 1;
        Ok(if is_alone {
            PlannedRecord { index: record.index, slot: None }
        } else {
            record.clone()
        })
    }

    fn grouped(&mut self, grouping: Grouping, position: u64) -> Result<PlannedRecord> {
        let current = self.sorted.take().filter(|(span, _)| span.positions.contains(&position));
        let (span, mut sorted) = current
            .unwrap_or_else(|| (grouping.span_of(position, self.plan.total), HashMap::new()));
        let place = span.sorted_place(position);
        let lane = place % self.lanes;
        if let std::collections::hash_map::Entry::Vacant(entry) = sorted.entry(lane) {
            entry.insert(self.sort_lane(&span, lane)?);
        }
        let record = sorted[&lane][(place / self.lanes) as usize].clone();
        self.sorted = Some((span, sorted));
        Ok(record)
    }

    /// The lane's records in `span`, shortest first. Those of one length keep their order.
    fn sort_lane(&mut self, span: &Span, lane: u64) -> Result<Vec<PlannedRecord>> {
        let positions = span.positions.clone().skip(lane as usize).step_by(self.lanes as usize);
        let (count, mut records) = (positions.size_hint().0, Vec::new());
        records
            .try_reserve_exact(count)
            .or(Err(NoMemory(count * size_of::<(u64, u32, PlannedRecord)>())))?;
        for (place, position) in (0..).zip(positions) {
            records.push((0, place, self.ungrouped(position)?));
        }
        let grouped_by = self.plan.lookup.as_ref().zip(self.plan.options.by_length.as_ref());
        let (lookup, (field, _)) = grouped_by.expect("an epoch that groups has lengths");
        for some in records.chunks_mut(LOOKUP_RECORDS) {
            let indices = Vec::from_iter(some.iter().map(|(.., record)| record.index));
            let lengths = lookup.lengths(field, &indices, &self.cancel)?;
            // The bits of numbers that are not negative sort as the numbers do.
            some.iter_mut()
                .zip(lengths)
                .for_each(|((length, ..), found)| *length = found.abs().to_bits());
        }
        // This sort needs no second list.
        records.sort_unstable_by_key(|&(length, place, _): &(u64, u32, _)| (length, place));
        Ok(records.into_iter().map(|(.., record)| record).collect())
    }

    #[inline]
    pub(super) fn ungrouped(&mut self, position: u64) -> Result<PlannedRecord> {
        if let Some((windows, current)) = &mut self.windows {
            let window = match current {
                Some((window, _)) if window.positions.contains(&position) => window,
                _ => {
                    let chunks_of = |shards: &_| self.plan.input.source.chunk_ranges(shards);
                    &current.insert(windows.find(0, position, chunks_of)?).0
                }
            };
            return Ok(PlannedRecord { index: window.at(position), slot: None });
        }
        let (lane, source, place) = self.draw(position);
        let source = &mut self.sources[source];
        let Some((window, budget)) = &self.lane_window else {
            return Ok(PlannedRecord { index: source.offset + source.shuffled(place), slot: None });
        };
        source.cursors.resize_with(self.lanes as usize, || None);
        let offset = source.offset;
        if !source.cursors[lane].as_ref().is_some_and(|cursor| cursor.holds(place)) {
            let cursor = source.enter(place, self.lanes, *window, budget)?;
            self.buffered += cursor.window.size();
            self.buffered -=
                source.cursors[lane].replace(cursor).map_or(0, |old| old.window.size());
        }
        let cursor = source.cursors[lane].as_ref().expect("it was just set");
        let (index, slot) = cursor.window.find(place.item);
        Ok(PlannedRecord { index: offset + index, slot })
    }

    /// Opens, all at once, the shards that the lanes at these `positions` start in. One lane after
    /// another would wait for each group's requests in turn.
    pub(super) fn open_shards(&mut self, positions: impl Iterator<Item = u64>) {
        // Planning batches has opened them already.
        let (Some((window, _)), None) = (&self.lane_window, &self.plan.turns) else { return };
        let window = *window;
        let mut wanted = vec![HashMap::new(); self.sources.len()];
        for position in positions {
            let (_, source, place) = self.draw(position);
            let lanes = self.sources[source].lanes_of(place, self.lanes, window);
            let shards = lanes.shards_at(place.lane, place.item);
            wanted[source].entry((place.pass, shards.start)).or_insert(shards.sequence.ranges);
        }
        let work = Vec::from_iter(self.sources.iter().map(|order| &order.input.source).zip(wanted));
        // A failure comes again when the lane enters its group.
        map_in_parallel(&work, 16, |(source, groups)| {
            source.chunk_ranges(&Vec::from_iter(groups.values().flatten().cloned())).is_ok()
        });
    }

    /// The lane and the source of `position`, and the place of its record in that source.
    #[inline]
    fn draw(&mut self, position: u64) -> (usize, usize, LanePlace) {
        let (lane, item) = match self.lanes {
            1 => (0, position),
            lanes => (position % lanes, position / lanes),
        };
        let (source, place) = match &mut self.mixture {
            Some(mixture) => mixture.at(lane, item),
            None => (0, LanePlace { pass: 0, lane, item, is_rotated: false }),
        };
        (lane as usize, source, place)
    }
}

impl LaneCursor {
    #[inline]
    fn holds(&self, place: LanePlace) -> bool {
        let LanePlace { pass, lane, is_rotated, .. } = self.entry;
        (pass, lane, is_rotated) == (place.pass, place.lane, place.is_rotated)
            && self.window.order.positions.contains(&place.item)
    }
}

impl SourceOrder {
    fn key_of(&self, pass: u64) -> Option<u64> {
        self.key.map(|key| if self.repeats { derive(key, pass) } else { key })
    }

    /// The index of the record at `place` of a full shuffle.
    #[inline]
    fn shuffled(&mut self, LanePlace { pass, item, .. }: LanePlace) -> u64 {
        if self.permutation.as_ref().is_none_or(|&(entered, _)| entered != pass) {
            let cursor = |key| PermutationCursor::new(Permutation::new(self.input.len, key));
            self.permutation = self.key_of(pass).map(|key| (pass, cursor(key)));
        }
        self.permutation.as_mut().map_or(item, |(_, permutation)| permutation.at(item))
    }

    /// The lanes of the pass that `place` is in.
    fn lanes_of(&mut self, place: LanePlace, count: u64, window: usize) -> &mut Lanes {
        let (pass, key) = ((place.pass, place.is_rotated), self.key_of(place.pass));
        if self.passes.len() >= KEPT_PASSES && !self.passes.contains_key(&pass) {
            self.passes.clear();
        }
        self.passes.entry(pass).or_insert_with(|| {
            let lanes = Lanes::new(&self.input.source.shard_ranges(), key, count, window);
            if place.is_rotated { lanes.rotated() } else { lanes }
        })
    }

    /// Enters the window that holds `place`.
    fn enter(
        &mut self,
        place: LanePlace,
        lanes: u64,
        window: usize,
        budget: &WindowBudget,
    ) -> Result<LaneCursor> {
        let source = Arc::clone(&self.input.source);
        let lanes = self.lanes_of(place, lanes, window);
        let (window, _group) =
            lanes.find(place.lane, place.item, |shards| source.chunk_ranges(shards))?;
        Ok(LaneCursor {
            entry: place,
            window: LaneWindow::new(window, &self.input, budget),
            _group,
        })
    }
}
