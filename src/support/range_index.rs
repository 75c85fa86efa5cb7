//! Finds the part that holds a number, when consecutive parts cover `0..total`.

use std::ops::Range;

/// A table of hints at evenly spaced numbers narrows each search to a comparison or two.
#[derive(Clone, Debug)]
pub(crate) struct RangeIndex {
    /// Where each part starts, then the total.
    bounds: Vec<u64>,
    /// The part that holds `n << shift`, for each `n`.
    hints: Vec<u32>,
    shift: u32,
}

impl RangeIndex {
    pub(crate) fn new(sizes: impl IntoIterator<Item = u64>) -> Self {
        let mut bounds = vec![0];
        let mut total = 0_u64;
        for size in sizes {
            total = total.saturating_add(size);
            bounds.push(total);
        }
        let parts = bounds.len() - 1;
        let shift = (total / (parts as u64).max(1)).max(1).ilog2();
        let mut part = 0;
        let hints = (0..(total >> shift) + 2).map(|n| {
            while part + 1 < parts && bounds[part + 1] <= n.saturating_mul(1 << shift) {
                part += 1;
            }
            part as u32
        });
        Self { hints: hints.collect(), bounds, shift }
    }

    #[inline]
    pub(crate) fn total(&self) -> u64 {
        self.bounds[self.bounds.len() - 1]
    }

    #[inline]
    pub(crate) fn range(&self, part: usize) -> Range<u64> {
        self.bounds[part]..self.bounds[part + 1]
    }

    /// The part that holds `number`, which must be below the total.
    #[inline(always)]
    pub(crate) fn find(&self, number: u64) -> usize {
        let hint = (number >> self.shift) as usize;
        let (low, high) = (self.hints[hint] as usize, self.hints[hint + 1] as usize);
        if high - low <= 1 {
            return low + usize::from(self.bounds[low + 1] <= number);
        }
        self.search(number, low, high)
    }

    #[inline(never)]
    fn search(&self, number: u64, low: usize, high: usize) -> usize {
        low + self.bounds[low + 1..=high].partition_point(|&start| start <= number)
    }
}
