//! A wanted record, and what reading it takes.

use super::{Chunk, Shard};

/// A wanted record, with its shard and its chunk.
#[derive(Clone, Copy)]
pub(crate) struct Pick<'a> {
    pub shard: &'a Shard,
    pub chunk: &'a Chunk,
    /// Its number in the dataset.
    pub number: u64,
}

impl Shard {
    /// The record with the dataset's `number`, which must be one of this shard's.
    #[inline]
    pub(crate) fn pick(&self, number: u64) -> Pick<'_> {
        Pick { shard: self, chunk: &self.chunks[self.ranges.find(number - self.base)], number }
    }
}

impl Pick<'_> {
    /// Its place in its chunk.
    #[inline]
    pub(crate) fn index(&self) -> u32 {
        (self.number - self.shard.base - self.chunk.header.first) as u32
    }

    /// Whether it can be read with no system call and no other record.
    #[inline]
    pub(crate) fn is_seekable_and_mapped(&self) -> bool {
        self.chunk.header.is_seekable() && self.shard.is_mapped()
    }

    /// Whether reading `count` records of its chunk one by one beats reading the whole chunk.
    #[inline]
    pub(crate) fn is_best_read_alone(&self, count: usize) -> bool {
        // How many bytes could be read in the time that the requests for one record take.
        let request_cost = if self.shard.is_remote() { 256 << 10 } else { 8 << 10 };
        self.is_seekable_and_mapped()
            || (self.chunk.header.is_seekable()
                && count as u64 * request_cost < self.chunk.header.len())
    }

    #[inline]
    pub(crate) fn is_raw_and_mapped(&self) -> bool {
        self.chunk.header.is_raw() && self.shard.is_mapped()
    }
}
