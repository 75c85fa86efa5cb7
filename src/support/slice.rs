//! Evenly spaced record numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Equal sequences have equal fields: an empty one starts at 0, and a short one has a step of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Slice {
    first: u64,
    pub step: i64,
    pub len: u64,
}

impl Slice {
    /// Every `step`th number of `range`, from its last back if `step` is negative.
    pub(crate) fn of(range: Range<u64>, step: i64) -> Self {
        let len = (range.end - range.start).div_ceil(step.unsigned_abs());
        Self::new(if step > 0 { range.start } else { range.end.saturating_sub(1) }, step, len)
    }

    fn new(first: u64, step: i64, len: u64) -> Self {
        Self { first: if len == 0 { 0 } else { first }, step: if len > 1 { step } else { 1 }, len }
    }

    /// Numbers from a file, which are of use only through [`within`](Self::within).
    pub(crate) fn unchecked(first: u64, step: i64, len: u64) -> Self {
        Self { first, step, len }
    }

    /// `index` must be below the length.
    #[inline]
    pub(crate) fn at(self, index: u64) -> u64 {
        self.first.wrapping_add_signed(self.step.wrapping_mul(index as i64))
    }

    /// The index at which it has `number`, which must be one of its own.
    pub(crate) fn index_of(self, number: u64) -> u64 {
        number.abs_diff(self.first) / self.step.unsigned_abs()
    }

    /// The same slice, if all its numbers are below `len`. One that was deserialized may be anything.
    pub(crate) fn within(self, len: u64) -> Option<Self> {
        let reach = i128::from(self.step) * i128::from(self.len.saturating_sub(1));
        let ends = [i128::from(self.first), i128::from(self.first) + reach];
        let fits = self.step != 0
            && self.len <= len
            && ends.iter().all(|end| (0..len.into()).contains(end));
        (fits || self.len == 0).then(|| Self::new(self.first, self.step, self.len))
    }

    /// The numbers at the indices that `inner` lists.
    pub(crate) fn narrow(self, inner: Self) -> Self {
        Self::new(self.at(inner.first), self.step * inner.step, inner.len)
    }

    /// From the lowest number to the highest.
    pub(crate) fn range(self) -> Range<u64> {
        let Some(last) = self.len.checked_sub(1).map(|index| self.at(index)) else { return 0..0 };
        self.first.min(last)..self.first.max(last) + 1
    }

    /// For each range of numbers that the slice enters, the indices at which it lies within it.
    pub(crate) fn indices_of(self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        let count = |distance: u64| distance.div_ceil(self.step.unsigned_abs()).min(self.len);
        for range in &mut ranges {
            let Range { start, end } = *range;
            *range = if self.step > 0 {
                count(start.saturating_sub(self.first))..count(end.saturating_sub(self.first))
            } else {
                let after = self.first + 1;
                count(after.saturating_sub(end))..count(after.saturating_sub(start))
            };
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }
}
