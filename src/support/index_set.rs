//! A set of indices that takes 8 bytes for each, or else little more than a bit for each that it could have.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::buffer::{NoMemory, try_with_capacity};

/// A bitmap keeps the count of its members before each block of this many words.
const BLOCK_WORDS: usize = 8;
const BLOCK_BITS: u64 = 64 * BLOCK_WORDS as u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum IndexSet {
    /// The members, ascending.
    Sparse(Vec<u64>),
    Dense {
        words: Vec<u64>,
        before: Vec<u64>,
    },
}

/// Marks indices in any order.
pub(crate) struct Bitmap(Vec<u64>);

impl Bitmap {
    /// For indices below `limit`.
    pub(crate) fn new(limit: u64) -> Result<Self, NoMemory> {
        let words = (limit / BLOCK_BITS + 1) as usize * BLOCK_WORDS;
        bytemuck::try_zeroed_vec(words).map(Self).or(Err(NoMemory(8 * words)))
    }

    pub(crate) fn insert(&mut self, index: u64) {
        self.0[(index / 64) as usize] |= 1 << (index % 64);
    }

    pub(crate) fn finish(self) -> Result<IndexSet, NoMemory> {
        let (mut before, mut count) = (try_with_capacity(self.0.len() / BLOCK_WORDS + 1)?, 0);
        for block in self.0.chunks(BLOCK_WORDS) {
            before.push(count);
            count += ones(block);
        }
        before.push(count);
        if count > self.0.len() as u64 {
            return Ok(IndexSet::Dense { words: self.0, before });
        }
        let mut members = try_with_capacity(count as usize)?;
        members.extend(set_bits(&self.0));
        Ok(IndexSet::Sparse(members))
    }
}

impl IndexSet {
    /// The `indices` may repeat and be in any order, and must be below `limit`.
    pub(crate) fn new(mut indices: Vec<u64>, limit: u64) -> Result<Self, NoMemory> {
        if indices.len() as u64 > limit / 64 {
            let mut bitmap = Bitmap::new(limit)?;
            indices.into_iter().for_each(|index| bitmap.insert(index));
            return bitmap.finish();
        }
        indices.sort_unstable();
        indices.dedup();
        Ok(Self::Sparse(indices))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Sparse(members) => members.len() as u64,
            Self::Dense { before, .. } => before.last().copied().unwrap_or(0),
        }
    }

    /// The members, ascending.
    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        let (members, words) = match self {
            Self::Sparse(members) => (&members[..], &[][..]),
            Self::Dense { words, .. } => (&[][..], &words[..]),
        };
        members.iter().copied().chain(set_bits(words))
    }

    pub(crate) fn contains(&self, index: u64) -> bool {
        match self {
            Self::Sparse(members) => members.binary_search(&index).is_ok(),
            Self::Dense { words, .. } => words[(index / 64) as usize] >> (index % 64) & 1 == 1,
        }
    }

    /// The places that the indices of `range` have among all those that are no members.
    pub(crate) fn places_outside(&self, range: &Range<u64>) -> Range<u64> {
        range.start - self.count_below(range.start)..range.end - self.count_below(range.end)
    }

    fn count_below(&self, index: u64) -> u64 {
        match self {
            Self::Sparse(members) => members.partition_point(|&member| member < index) as u64,
            Self::Dense { words, before } => {
                let (block, word) = ((index / BLOCK_BITS) as usize, (index / 64) as usize);
                let partial = words[word] & ((1 << (index % 64)) - 1);
                before[block] + ones(&words[block * BLOCK_WORDS..word]) + ones(&[partial])
            }
        }
    }

    /// The index at `place` among those that are no members.
    pub(crate) fn nth_outside(&self, place: u64) -> u64 {
        match self {
            Self::Sparse(members) => {
                place + count_while(members.len(), |at| members[at] - at as u64 <= place) as u64
            }
            Self::Dense { words, before } => {
                let outside_before = |block: usize| block as u64 * BLOCK_BITS - before[block];
                let block = count_while(before.len(), |block| outside_before(block) <= place) - 1;
                let (mut word, mut left) = (block * BLOCK_WORDS, place - outside_before(block));
                while let Some(rest) = left.checked_sub(words[word].count_zeros().into()) {
                    (word, left) = (word + 1, rest);
                }
                let zeros = (0..left).fold(!words[word], |zeros, _| zeros & (zeros - 1));
                64 * word as u64 + u64::from(zeros.trailing_zeros())
            }
        }
    }
}

/// How many of the numbers below `limit` satisfy `holds`, which is true up to some point and then false.
fn count_while(limit: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

fn ones(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

fn set_bits(words: &[u64]) -> impl Iterator<Item = u64> {
    (0..).zip(words).flat_map(|(place, &word)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        rests
            .take_while(|&rest| rest != 0)
            .map(move |rest| 64 * place + u64::from(rest.trailing_zeros()))
    })
}
