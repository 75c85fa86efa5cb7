//! Reads one record, touching as little of its chunk as the layout allows.

use std::ops::Range;

use super::batch::{Batch, Span};
use super::chunk_decode::Scratch;
use super::{Chunk, Shard};
use crate::error::Result;
use crate::format::DecodeError;
use crate::format::codec::Codec;
use crate::format::direct::{Entry, OUT_OF_BOUNDS};
use crate::format::hash::LOOKAHEAD;
use crate::storage::sigbus;
use crate::support::buffer::Buffer;
use crate::support::stored_bytes::StoredBytes;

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

impl<'a> Pick<'a> {
    /// Its place in its chunk.
    #[inline]
    pub(crate) fn index(&self) -> u32 {
        (self.number - self.shard.base - self.chunk.header.first) as u32
    }

    /// Whether it can be read with no system call and no other record.
    #[inline]
    pub(crate) fn is_direct_and_mapped(&self) -> bool {
        self.chunk.is_direct() && self.shard.is_mapped()
    }

    /// Whether reading `count` records of its chunk one by one beats reading the whole chunk.
    #[inline]
    pub(crate) fn is_best_read_alone(&self, count: usize) -> bool {
        // How many bytes could be read in the time that the requests for one record take.
        let request_cost = if self.shard.is_remote() { 256 << 10 } else { 8 << 10 };
        self.is_direct_and_mapped()
            || (self.chunk.is_direct() && count as u64 * request_cost < self.chunk.header.len())
    }

    #[inline]
    pub(crate) fn is_raw_and_mapped(&self) -> bool {
        self.is_direct_and_mapped() && self.chunk.header.codec == Codec::NONE
    }

    /// The record and its entry, unchecked, if it lies raw in a mapped file. The caller must have
    /// called [`sigbus::keep_installed`].
    #[inline]
    pub(crate) fn in_place(&self) -> Option<(Entry, StoredBytes<'a>)> {
        self.locate(self.shard.mapped_body(self.chunk).filter(|_| self.is_raw_and_mapped())?).ok()
    }

    #[inline]
    pub(crate) fn prefetch_entry(&self) {
        let place = Entry::place(self.index()).start;
        if let Some(body) = self.shard.mapped_body(self.chunk) {
            body.part(place..place + 1).prefetch();
        }
    }

    /// Lends the verified record of a direct chunk to `consume`. Gives `consume` back if a check
    /// fails, so that the caller can take the slow path that says why. Unless its map lends
    /// records, a raw one is copied first, and the copy is checked.
    #[inline]
    pub(crate) fn lend<T, F: FnOnce(&[u8]) -> T>(&self, consume: F) -> Result<Result<T, F>> {
        let is_raw = self.chunk.header.codec == Codec::NONE;
        sigbus::keep_installed();
        let mapped = self.shard.mapped_body(self.chunk).map(|body| self.locate(body));
        if let Some(Ok((entry, stored))) = &mapped {
            prefetch_start(*stored);
            if let Some(record) = stored.as_slice().filter(|_| is_raw)
                && entry.verify(record).is_ok()
            {
                return Ok(Ok(consume(record)));
            }
        }
        Scratch::with(|Scratch { decompressor, stored: fetched, plain, .. }| {
            let is_fetched = mapped.is_none();
            let (entry, stored) = match mapped.map_or_else(|| self.fetch(fetched), Ok) {
                Ok(Ok(found)) => found,
                Err(error) if !self.shard.is_local_change(&error) => return Err(error),
                _ => return Ok(Err(consume)),
            };
            let record = if let Some(record) = stored.as_slice().filter(|_| is_raw && is_fetched) {
                entry.verify(record).map(|_| record)
            } else {
                let coding = self.shard.coding(self.chunk);
                entry.decode(coding, stored, self.limit(), decompressor, plain).map(|_| &plain[..])
            };
            Ok(match record {
                Ok(record) => Ok(consume(record)),
                Err(_) => Err(consume),
            })
        })
    }

    /// Reads the record's table entry, and then its stored bytes into `buffer`.
    fn fetch<'b>(
        &self,
        buffer: &'b mut Buffer,
    ) -> Result<Result<(Entry, StoredBytes<'b>), DecodeError>> {
        self.shard.file.fetch_into(self.in_file(Entry::place(self.index())), buffer)?;
        let Ok(entry) = Entry::parse(&self.chunk.header, self.index(), buffer[..].into()) else {
            return Ok(Err(OUT_OF_BOUNDS));
        };
        buffer.clear();
        self.shard.file.fetch_into(self.in_file(entry.stored.clone()), buffer)?;
        let stored = StoredBytes::from(&buffer[..]);
        Ok(if stored.len() < entry.stored.len() { Err(OUT_OF_BOUNDS) } else { Ok((entry, stored)) })
    }

    #[inline]
    pub(crate) fn locate(
        &self,
        body: StoredBytes<'a>,
    ) -> Result<(Entry, StoredBytes<'a>), DecodeError> {
        let entry = Entry::find(&self.chunk.header, self.index(), body)?;
        entry.stored_in(body).map(|stored| (entry, stored))
    }

    #[inline]
    fn limit(&self) -> usize {
        self.chunk.header.decoded as usize
    }

    pub(crate) fn in_file(&self, in_body: Range<usize>) -> Range<u64> {
        let body = self.chunk.body_position();
        body + in_body.start as u64..body + in_body.end as u64
    }

    /// Decodes `stored` into the batch's buffer.
    #[inline]
    pub(crate) fn decode(
        &self,
        entry: &Entry,
        stored: StoredBytes,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Span, DecodeError> {
        let (start, coding) = (batch.buffer.len(), self.shard.coding(self.chunk));
        entry.decode(coding, stored, self.limit(), &mut scratch.decompressor, &mut batch.buffer)?;
        Ok(Span::new(Span::OWN, start..batch.buffer.len()))
    }
}

/// Prefetches the start of a record, since hashing would otherwise wait for each cache line in turn.
#[inline]
pub(crate) fn prefetch_start(record: StoredBytes) {
    record.part(0..LOOKAHEAD).prefetch();
}
