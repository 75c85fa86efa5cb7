//! Fills packs one after another, each with the pieces that fit it best (SPEC.md, "Packs").
//!
//! Only the lengths of the pieces matter, so they are kept as a histogram with a bitmap over it.
//! Nothing is sorted, and each piece costs a few instructions. That is what lets a process count
//! the packs of 10^8 documents when it starts.

use crate::support::buffer::{NoMemory, try_reserve};

/// A pack may keep this part of its length empty without looking for a better end: 1/64.
const SLACK_DIVISOR: u32 = 64;

/// The lengths of the pieces that are in no pack yet. None of them is 0.
#[derive(Default)]
pub(super) struct Pool {
    counts: Vec<u32>,
    /// A bit for each count that is not 0, and a bit for each word of those that is not 0.
    present: Vec<u64>,
    summary: Vec<u64>,
}

impl Pool {
    /// Makes room for pieces of up to `longest` tokens.
    pub(super) fn reserve(&mut self, longest: u32) -> Result<(), NoMemory> {
        let words = longest as usize / 64 + 1;
        if let Some(more) = words.checked_sub(self.present.len()) {
            try_reserve(&mut self.counts, 64 * more)?;
            self.counts.resize(64 * words, 0);
            self.present.resize(words, 0);
            self.summary.resize(words.div_ceil(64), 0);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add(&mut self, length: u32) {
        let length = length as usize;
        self.counts[length] += 1;
        self.present[length / 64] |= 1 << (length % 64);
        self.summary[length / 4096] |= 1 << (length / 64 % 64);
    }

    #[inline]
    fn remove(&mut self, length: u32) {
        let length = length as usize;
        let (count, word) = (&mut self.counts[length], &mut self.present[length / 64]);
        *count -= 1;
        *word ^= u64::from(*count == 0) << (length % 64);
        self.summary[length / 4096] ^= u64::from(*word == 0) << (length / 64 % 64);
    }

    /// The greatest length that is at most `limit`, or 0 if there is none.
    #[inline]
    fn longest(&self, limit: u32) -> u32 {
        let limit = (limit as usize).min(self.counts.len() - 1);
        let mut word = limit / 64;
        let mut bits = self.present[word] & (u64::MAX >> (63 - limit % 64));
        if bits == 0 {
            let mut group = word / 64;
            let mut words = self.summary[group] & ((1 << (word % 64)) - 1);
            while words == 0 {
                let Some(lower) = group.checked_sub(1) else { return 0 };
                (group, words) = (lower, self.summary[lower]);
            }
            word = group * 64 + words.ilog2() as usize;
            bits = self.present[word];
        }
        word as u32 * 64 + bits.ilog2()
    }

    /// The least length, or `u32::MAX` if the pool is empty.
    #[inline]
    fn shortest(&self) -> u32 {
        let Some(group) = self.summary.iter().position(|&words| words != 0) else {
            return u32::MAX;
        };
        let word = group * 64 + self.summary[group].trailing_zeros() as usize;
        word as u32 * 64 + self.present[word].trailing_zeros()
    }

    /// Empties the pool into packs of `capacity` tokens, and returns how many those are. `place`
    /// gets the number of the pack and the length of each piece in turn. The pool must have been
    /// [reserved](Self::reserve).
    #[inline]
    pub(super) fn fill(&mut self, capacity: u32, mut place: impl FnMut(u32, u32)) -> u32 {
        let (mut packs, mut opener, mut shortest) = (0, capacity, self.shortest());
        while shortest != u32::MAX {
            opener = self.longest(opener);
            let (mut length, mut room) = (opener, capacity);
            loop {
                place(packs, length);
                self.remove(length);
                room -= length;
                if length == shortest {
                    shortest = self.shortest();
                }
                if room < shortest {
                    break;
                }
                length = self.longest(room.min(opener));
                // If the longest piece would leave a large gap that nothing fits, two do better.
                let gap = room - length;
                if (gap > capacity / SLACK_DIVISOR) & (gap < shortest) & (room / 2 >= shortest) {
                    length = self.longest(room / 2);
                }
            }
            packs += 1;
        }
        packs
    }
}
