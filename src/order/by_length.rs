//! Grouping by length: each span of an order is sorted by length, and its groups are shuffled.
//!
//! Each lane is sorted by itself, so that a rank still reads only its own lanes.

use std::ops::Range;

use super::derive;
use super::permutation::Permutation;
use crate::support::gcd::gcd;

const MIN_GROUPS: u64 = 256;
/// With fewer records than this to sort, the lanes of a group would differ much in length.
const MIN_PER_LANE: u64 = 1024;
/// A longer span pads less, but with lanes the ranks hold its records in memory.
const WANTED_RECORDS: u64 = 1 << 16;
const WANTED_BYTES: u64 = 1 << 29;
/// A span is sorted in memory, so a longer one is refused.
pub(crate) const MAX_SPAN: u64 = 1 << 23;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grouping {
    group: u64,
    /// The positions of a span: a multiple of the group and of the number of lanes.
    pub span: u64,
    /// `None` if the groups stay in order, shortest first.
    key: Option<u64>,
}

impl Grouping {
    /// `size` is the mean size of a record.
    pub(crate) fn new(group: u64, lanes: u64, size: u64, key: Option<u64>) -> Self {
        let unit = group / gcd(group, lanes) * lanes;
        let wanted = WANTED_RECORDS.min(WANTED_BYTES / (size + 8));
        let span = wanted.max(MIN_GROUPS * group).max(MIN_PER_LANE * lanes).next_multiple_of(unit);
        Self { group, span, key: key.map(|key| derive(key, u64::MAX)) }
    }

    /// The span that holds `position`, in an epoch of `total` positions.
    pub(crate) fn span_of(self, position: u64, total: u64) -> Span {
        let number = position / self.span;
        let positions = number * self.span..total.min((number + 1) * self.span);
        let whole_groups = (positions.end - positions.start) / self.group;
        let order = self.key.map(|key| Permutation::new(whole_groups, derive(key, number)));
        Span { positions, group: self.group, whole_groups, order }
    }
}

pub(crate) struct Span {
    pub positions: Range<u64>,
    group: u64,
    whole_groups: u64,
    order: Option<Permutation>,
}

impl Span {
    /// Where the record at `position` lies in the span once each lane is sorted. A last group that
    /// is short stays last.
    #[inline]
    pub(crate) fn sorted_place(&self, position: u64) -> u64 {
        let offset = position - self.positions.start;
        match self.order.as_ref().filter(|_| offset / self.group < self.whole_groups) {
            Some(order) => order.at(offset / self.group) * self.group + offset % self.group,
            None => offset,
        }
    }
}
