//! A seeded permutation that is computed for each position, with no table.

use multiversion::multiversion;

use super::derive;
use crate::format::hash::mix;

/// How many positions a cursor works out at once.
const AHEAD: usize = 32;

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
        let mut value = [position];
        loop {
            self.scramble(&mut value);
            if value[0] < self.len {
                return value[0];
            }
        }
    }

    /// Takes each of the `values` through the network once.
    #[inline(always)]
    fn scramble(&self, values: &mut [u64]) {
        let (low_mask, high_mask) = ((1 << self.low_bits) - 1, (1 << self.high_bits) - 1);
        for value in values {
            let (mut high, mut low) = (*value >> self.low_bits, *value & low_mask);
            for [high_key, low_key] in self.keys {
                high ^= mix(high_key ^ low) & high_mask;
                low ^= mix(low_key ^ high) & low_mask;
            }
            *value = high << self.low_bits | low;
        }
    }
}

/// A permutation that works out many positions at once, while they are asked for at even distances.
pub(crate) struct PermutationCursor {
    permutation: Permutation,
    last: u64,
    stride: u64,
    /// The next positions at that stride, each scrambled once. The first `used` have been asked for.
    ahead: [u64; AHEAD],
    used: usize,
}

impl PermutationCursor {
    pub(crate) fn new(permutation: Permutation) -> Self {
        Self { permutation, last: 0, stride: 0, ahead: [0; AHEAD], used: AHEAD }
    }

    /// Gives what [`Permutation::at`] does.
    #[inline]
    pub(crate) fn at(&mut self, position: u64) -> u64 {
        let stride = position.wrapping_sub(std::mem::replace(&mut self.last, position));
        if stride != self.stride {
            (self.stride, self.used) = (stride, AHEAD);
            return self.permutation.at(position);
        } else if self.used == AHEAD {
            (self.ahead, self.used) = (scramble_from(&self.permutation, position, stride), 0);
        }
        let value = self.ahead[self.used];
        self.used += 1;
        if value < self.permutation.len { value } else { self.permutation.at(value) }
    }
}

#[multiversion(targets = "simd")]
fn scramble_from(permutation: &Permutation, first: u64, stride: u64) -> [u64; AHEAD] {
    let mut values = [0; AHEAD];
    for (place, value) in (0..).zip(&mut values) {
        *value = first.wrapping_add(stride.wrapping_mul(place));
    }
    permutation.scramble(&mut values);
    values
}

/// `items` in the order of the permutation with `key`, or as they are without one.
pub(crate) fn shuffled<T: Clone>(items: &[T], key: Option<u64>) -> Vec<T> {
    let Some(key) = key else { return items.to_vec() };
    let order = Permutation::new(items.len() as u64, key);
    (0..items.len() as u64).map(|place| items[order.at(place) as usize].clone()).collect()
}

#[test]
fn a_cursor_agrees_with_its_permutation_at_any_stride() {
    for len in [1, 65, 1000, 1 << 12] {
        let permutation = Permutation::new(len, 7);
        let mut cursor = PermutationCursor::new(permutation.clone());
        let strided = [1, 3, 64].into_iter().flat_map(|stride| (0..len).step_by(stride));
        let uneven = (0..300).map(|number| mix(number / 5) % len);
        for position in strided.chain((0..len).rev()).chain(uneven) {
            assert_eq!(cursor.at(position), permutation.at(position), "{position} of {len}");
        }
    }
}
