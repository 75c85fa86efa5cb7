//! Which source fills each position of a mix, and with which of its records.
//!
//! Each lane is mixed by itself. Its sources are halved again and again, and each split deals its
//! items to the two halves, as [`to_lighter_half`] explains. That keeps every prefix within a few
//! records of the shares, and still gives every position each source with the probability of its
//! share. So the pattern has no period that a number of ranks or lanes could fall in step with.
//!
//! Any position is found in time that depends only on the numbers of sources and phases.

use std::ops::Range;

use super::lanes::{Lane, LanePlace, lane_len};
use super::weights::{Phase, Weights};
use super::{derive, periodic_mixture};

/// The sources of a mix over the positions of one epoch.
pub(crate) struct Mixture {
    /// In the order of their starts. The first starts at 0.
    phases: Vec<Phase>,
    /// The records of each source.
    lengths: Vec<u64>,
    /// For each source, the lane that takes its first record.
    first_lanes: Vec<u64>,
    /// Whether the first phase weighs its sources by their lengths.
    is_proportional: bool,
    lanes: u64,
    key: u64,
    /// The positions before this one follow version 1 of the order.
    periodic_until: u64,
    cursors: Vec<Option<Box<Cursor>>>,
}

/// Where one lane is. Moving on within its segment, or to a later one, is cheap.
struct Cursor {
    segment: Segment,
    /// How many records each source gave the lane before the segment.
    counts: Vec<u64>,
    /// How many records the lane takes from each source by the rule of version 1, or none at all.
    periodic_counts: Vec<u64>,
}

/// Items of a lane that are dealt by one rule: a phase, or a part of one.
struct Segment {
    start: u64,
    end: u64,
    phase: usize,
    /// How many records each source has left for the lane, if those stand in for the weights.
    quotas: Option<Weights>,
    pattern: Pattern,
}

#[derive(Clone, Copy)]
enum Pattern {
    Random { key: u64 },
    Periodic(Lane),
}

impl Mixture {
    /// `key` is the epoch's, or 0 if nothing is shuffled.
    pub(crate) fn new(
        phases: Vec<Phase>,
        lengths: Vec<u64>,
        lanes: u64,
        key: u64,
        periodic_until: u64,
    ) -> Self {
        let (first, mut before) = (&phases[0].weights, 0);
        let (mut first_lanes, mut by_length) = (Vec::new(), Vec::new());
        for (source, &len) in lengths.iter().enumerate() {
            let len = if first.includes(source) { len } else { 0 };
            first_lanes.push(if len > 0 { before % lanes } else { 0 });
            by_length.push(len as f64);
            before += len;
        }
        Self {
            is_proportional: *first == Weights::scaled(&by_length),
            cursors: (0..lanes).map(|_| None).collect(),
            key: derive(!key, u64::MAX),
            phases,
            lengths,
            first_lanes,
            lanes,
            periodic_until,
        }
    }

    /// The source of item `item` of the lane `lane`, and the place of the record in that source.
    #[inline]
    pub(crate) fn at(&mut self, lane: u64, item: u64) -> (usize, LanePlace) {
        let lane = Lane { number: lane, of: self.lanes };
        let known = self.cursors[lane.number as usize].take();
        let mut cursor =
            known.filter(|at| at.segment.start <= item).unwrap_or_else(|| self.first_cursor(lane));
        while item >= cursor.segment.end {
            self.advance(&mut cursor, lane);
        }
        let segment = &cursor.segment;
        let (source, count) = segment.pattern.pick(self.weights(segment), item - segment.start);
        let (count, len) = (cursor.counts[source] + count, self.lengths[source]);
        let place = if matches!(segment.pattern, Pattern::Periodic(_))
            || cursor.periodic_counts.get(source).is_some_and(|&end| count < end)
        {
            periodic_mixture::place(len, lane, count)
        } else {
            LanePlace::of(count * lane.of + self.turn(source, lane), len, lane.of)
        };
        self.cursors[lane.number as usize] = Some(cursor);
        (source, place)
    }

    /// The lanes take the records of a source in turn. This is how many lanes come before `lane`.
    #[inline]
    fn turn(&self, source: usize, lane: Lane) -> u64 {
        let first = self.first_lanes[source];
        if lane.number >= first { lane.number - first } else { lane.number + lane.of - first }
    }

    #[inline]
    fn weights<'a>(&'a self, segment: &'a Segment) -> &'a Weights {
        segment.quotas.as_ref().unwrap_or(&self.phases[segment.phase].weights)
    }

    /// A cursor at an empty segment before the lane's first item.
    fn first_cursor(&self, lane: Lane) -> Box<Cursor> {
        let pattern = Pattern::Periodic(lane);
        Box::new(Cursor {
            segment: Segment { start: 0, end: 0, phase: 0, quotas: None, pattern },
            counts: vec![0; self.lengths.len()],
            periodic_counts: Vec::new(),
        })
    }

    /// Moves `cursor` to the lane's next segment.
    fn advance(&self, cursor: &mut Cursor, lane: Lane) {
        let Cursor { segment: last, counts, periodic_counts } = cursor;
        let weights = self.weights(last);
        last.pattern.count(weights, 0..weights.sources.len(), last.end - last.start, counts);

        let first_item = |position: u64| lane_len(position, lane.of, lane.number);
        let (start, periodic_end) = (last.end, first_item(self.periodic_until));
        let phase = self.phases.partition_point(|phase| first_item(phase.start) <= start) - 1;
        let mut end = self.phases.get(phase + 1).map_or(u64::MAX, |next| first_item(next.start));
        if start < periodic_end {
            *last = Segment { start, end: end.min(periodic_end), phase, quotas: None, ..*last };
            return;
        }
        let mut quotas = None;
        if start == periodic_end {
            if self.periodic_until > 0 {
                // The lane finishes the pass that it is in, since the other lanes have the rest of it.
                let end_of_pass = |(&count, &len): (&u64, &u64)| {
                    count.max(1).next_multiple_of(periodic_mixture::pass_len(len, lane))
                };
                *periodic_counts = counts.iter().zip(&self.lengths).map(end_of_pass).collect();
            }
            if phase == 0 && self.is_proportional {
                quotas = Some(self.quotas(lane, counts)).filter(|quotas| quotas.total() > 0);
                end = quotas.as_ref().map_or(end, |quotas| end.min(start + quotas.total()));
            }
        }
        let key = derive(derive(self.key, lane.number), start);
        *last = Segment { start, end, phase, quotas, pattern: Pattern::Random { key } };
    }

    /// The records of the first pass that each source has left for `lane`, after `counts`. With
    /// these as the weights, a mix by lengths gives every record once before any comes again.
    fn quotas(&self, lane: Lane, counts: &[u64]) -> Weights {
        Weights::new(self.phases[0].weights.sources.iter().map(|&source| {
            let turn = if self.periodic_until > 0 { lane.number } else { self.turn(source, lane) };
            (source, lane_len(self.lengths[source], lane.of, turn).saturating_sub(counts[source]))
        }))
    }
}

impl Pattern {
    /// The source of a segment's item `item`, and how many items before it that source has had.
    #[inline]
    fn pick(self, weights: &Weights, mut item: u64) -> (usize, u64) {
        let (mut low, mut high) = (0, weights.sources.len());
        while high - low > 1 {
            match self.split(weights, low, high, item) {
                (before, true) => (high, item) = (low.midpoint(high), before),
                (before, false) => (low, item) = (low.midpoint(high), item - before),
            }
        }
        (weights.sources[low], item)
    }

    /// Adds to `counts` how many of `items` go to each of the sources at these `places`.
    fn count(self, weights: &Weights, places: Range<usize>, items: u64, counts: &mut [u64]) {
        let Range { start: low, end: high } = places;
        if high - low == 1 {
            counts[weights.sources[low]] += items;
        } else if items > 0 {
            let (first, _) = self.split(weights, low, high, items);
            self.count(weights, low..low.midpoint(high), first, counts);
            self.count(weights, low.midpoint(high)..high, items - first, counts);
        }
    }

    /// How many of the items before `item` go to the first half of the sources at the places
    /// `low..high`, and whether `item` goes there too.
    #[inline]
    fn split(self, weights: &Weights, low: usize, high: usize, item: u64) -> (u64, bool) {
        let (middle, sums) = (low.midpoint(high), &weights.sums);
        let (first, all) = (sums[middle] - sums[low], sums[high] - sums[low]);
        match self {
            Self::Random { key } if first <= all - first => {
                to_lighter_half(first, all, derive(key, middle as u64), item)
            }
            Self::Random { key } => {
                let (second, is_second) =
                    to_lighter_half(all - first, all, derive(key, middle as u64), item);
                (item - second, !is_second)
            }
            Self::Periodic(lane) => {
                let before = |items| periodic_mixture::to_first_half(first, all, lane, items);
                (before(item), before(item + 1) > before(item))
            }
        }
    }
}

/// How many of the items before `item` go to the half that weighs `light` of `all`, and whether
/// `item` goes there too. `light` is above 0, and at most half of `all`.
///
/// The items are cut into blocks of about `all / light`, so that the lighter half is due one item
/// of each. The number that it has had at the start of a block is its exact share, rounded up or
/// down at random. Within a block its items are evenly spaced, from a random offset on.
#[inline]
fn to_lighter_half(light: u64, all: u64, key: u64, item: u64) -> (u64, bool) {
    let (light, all, item) = (u128::from(light), u128::from(all), u128::from(item));
    let random_below =
        |limit: u128, number: u128| (u128::from(derive(key, number as u64)) * limit) >> 64;
    // The first item of a block, and how many items the lighter half has had before it.
    let border = |block: u128| {
        let start = block * all / light;
        let shortfall = block * all - start * light;
        (start, block - u128::from(random_below(all, 2 * block) < shortfall))
    };
    let block = ((item + 1) * light - 1) / all;
    let ((start, before), (end, after)) = (border(block), border(block + 1));
    let (size, own) = (end - start, after - before);
    let reached = (item - start) * own + random_below(size, 2 * block + 1);
    // A block has at most two items of the lighter half, so no division is needed.
    let whole = |reached: u128| u128::from(reached >= size) + u128::from(reached >= 2 * size);
    ((before + whole(reached)) as u64, whole(reached + own) > whole(reached))
}
