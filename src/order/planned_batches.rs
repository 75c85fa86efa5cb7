//! Batches by budget or by bucket: how the records of one *pool* are sorted and cut into batches.
//!
//! How many batches a pool gives, and their sizes, depend only on which records it has. Which of them
//! share a batch depends on the epoch too.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// The most records of a batch whose size only a budget limits.
pub(crate) const MAX_PLANNED_SIZE: u32 = 1 << 20;

/// What decides the batch of a record. Records are sorted by it, so the longest come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey {
    pub bucket: u64,
    /// How many records a batch may have if this is its longest.
    pub capacity: u32,
    /// Lengths within about 3% of each other count as equal, so that each epoch mixes them anew.
    coarse_length: Reverse<u32>,
}

impl SortKey {
    /// `length` must be finite and not negative. The capacity is 0 if it is over the budget.
    pub(crate) fn new(bucket: u64, length: f64, budget: Option<f64>, size: Option<u32>) -> Self {
        let most = size.unwrap_or(MAX_PLANNED_SIZE);
        let capacity = budget.map_or(most, |budget| {
            let fitting = (budget / length.abs()).min(most.into()) as u32;
            // The division may have rounded up.
            fitting - u32::from(f64::from(fitting) * length > budget)
        });
        Self { bucket, capacity, coarse_length: Reverse((length.abs().to_bits() >> 47) as u32) }
    }

    /// The share of a batch that the record takes, out of 2^32.
    pub(crate) fn weight(self) -> u64 {
        (1 << 32) / u64::from(self.capacity)
    }
}

/// The places of each batch among the `sorted` records of a pool.
pub(crate) fn cut(sorted: &[SortKey], drops_short: bool) -> Vec<Range<u32>> {
    let (mut batches, mut start) = (Vec::new(), 0);
    for bucket in sorted.chunk_by(|a, b| a.bucket == b.bucket) {
        let end = start + bucket.len() as u32;
        while start < end {
            let full = start + sorted[start as usize].capacity;
            batches.extend((full <= end || !drops_short).then_some(start..full.min(end)));
            start = full.min(end);
        }
    }
    batches
}

/// Halves the batches with the most records until there are `count`, or each has one record.
pub(crate) fn split_to(batches: &mut Vec<Range<u32>>, count: usize) {
    let mut by_size =
        BinaryHeap::from_iter(batches.drain(..).map(|b| (b.end - b.start, Reverse(b.start))));
    while by_size.len() < count
        && let Some(&(size @ 2.., Reverse(start))) = by_size.peek()
    {
        by_size.pop();
        let first = size.div_ceil(2);
        by_size.extend([(first, Reverse(start)), (size - first, Reverse(start + first))]);
    }
    batches.extend(by_size.into_iter().map(|(size, Reverse(start))| start..start + size));
    batches.sort_unstable_by_key(|batch| batch.start);
}
