//! The parts of a windowed shuffle: shards are dealt into groups, a group's chunks into windows, and
//! the records of each window are permuted. Dealing evenly leaves no small, badly mixed last window.

use std::ops::Range;

use super::permutation::Permutation;
use crate::support::range_index::RangeIndex;

/// Ranges of record numbers that follow each other, such as shuffled chunks.
#[derive(Debug)]
pub(crate) struct Sequence {
    pub ranges: Vec<Range<u64>>,
    /// Where each range lies in the sequence.
    pub places: RangeIndex,
}

impl Sequence {
    pub(crate) fn new(ranges: Vec<Range<u64>>) -> Self {
        Self { places: RangeIndex::new(ranges.iter().map(|range| range.end - range.start)), ranges }
    }

    pub(crate) fn len(&self) -> u64 {
        self.places.total()
    }

    /// The record number at `place`.
    #[inline]
    pub(crate) fn at(&self, place: u64) -> u64 {
        let range = self.places.find(place);
        self.ranges[range].start + place - self.places.range(range).start
    }

    /// Cuts the ranges that reach into `bounds` evenly into parts of at most `most`, and returns
    /// the part that holds `place`, cut to `bounds`.
    pub(crate) fn part(&self, bounds: Range<u64>, most: usize, place: u64) -> Part {
        let first = self.places.find(bounds.start);
        let count = (self.places.find(bounds.end - 1) + 1 - first) as u64;
        let parts = count.div_ceil(most as u64);
        let number = ((self.places.find(place) - first + 1) as u64 * parts - 1) / count;
        let start_of = |part: u64| first + (count * part / parts) as usize;
        let mut ranges = Vec::new();
        for at in start_of(number)..start_of(number + 1) {
            let (range, places) = (&self.ranges[at], self.places.range(at));
            let start = range.start + bounds.start.saturating_sub(places.start);
            ranges.push(start..range.end - places.end.saturating_sub(bounds.end));
        }
        let start = self.places.range(start_of(number)).start.max(bounds.start);
        Part { number, start, sequence: Self::new(ranges) }
    }
}

/// Consecutive ranges of a [`Sequence`].
pub(crate) struct Part {
    pub number: u64,
    /// Where it starts in the whole.
    pub start: u64,
    pub sequence: Sequence,
}

/// Chunks whose records are permuted together.
#[derive(Debug)]
pub(crate) struct Window {
    /// The positions that it fills.
    pub positions: Range<u64>,
    pub chunks: Sequence,
    order: Option<Permutation>,
}

impl Window {
    /// Without a `key`, the records stay in the order of the chunks.
    pub(crate) fn new(start: u64, chunks: Sequence, key: Option<u64>) -> Self {
        let order = key.map(|key| Permutation::new(chunks.len(), key));
        Self { positions: start..start + chunks.len(), chunks, order }
    }

    /// The place, among the records of the chunks, of the one at `position`.
    #[inline]
    pub(crate) fn place(&self, position: u64) -> u64 {
        let offset = position - self.positions.start;
        self.order.as_ref().map_or(offset, |order| order.at(offset))
    }

    /// The number of the record at `position`.
    #[inline]
    pub(crate) fn at(&self, position: u64) -> u64 {
        self.chunks.at(self.place(position))
    }
}
