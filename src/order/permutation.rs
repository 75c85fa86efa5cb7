//! A seeded permutation that is computed for each position, with no table.

use super::derive;
use crate::format::hash::mix;

/// A Feistel network over the next power of two, applied until the result is in range.
#[derive(Clone, Debug)]
pub(crate) struct Permutation {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [[u64; 2]; 4],
}

impl Permutation {
    pub(crate) fn new(len: u64, key: u64) -> Self {
        // Halves of a bit or two would mix poorly.
        let bits = len.next_power_of_two().ilog2().max(6);
        let keys =
            std::array::from_fn(|round| [0, 1].map(|half| derive(key, 2 * round as u64 + half)));
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// `position` must be below the length.
    #[inline]
    pub(crate) fn at(&self, position: u64) -> u64 {
        let (low_mask, high_mask) = ((1 << self.low_bits) - 1, (1 << self.high_bits) - 1);
        let (mut high, mut low) = (position >> self.low_bits, position & low_mask);
        loop {
            for [high_key, low_key] in self.keys {
                high ^= mix(high_key ^ low) & high_mask;
                low ^= mix(low_key ^ high) & low_mask;
            }
            let value = high << self.low_bits | low;
            if value < self.len {
                return value;
            }
        }
    }
}

/// `items` in the order of the permutation with `key`, or as they are without one.
pub(crate) fn shuffled<T: Clone>(items: &[T], key: Option<u64>) -> Vec<T> {
    let Some(key) = key else { return items.to_vec() };
    let order = Permutation::new(items.len() as u64, key);
    (0..items.len() as u64).map(|place| items[order.at(place) as usize].clone()).collect()
}
