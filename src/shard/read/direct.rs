//! Reads records of direct chunks, each by its entry in the chunk's table.

use std::ops::Range;

use super::Pick;
use super::batch::{Batch, Span};
use super::chunk_decode::{Body, Outcome, Scratch, lose};
use super::direct_runs::gather_runs;
use super::gather::Downloads;
use crate::error::Result;
use crate::format::DecodeError;
use crate::format::codec::Codec;
use crate::format::direct::{Entry, OUT_OF_BOUNDS};
use crate::format::hash::LOOKAHEAD;
use crate::storage::sigbus;
use crate::support::buffer::{Buffer, NoMemory};
use crate::support::stored_bytes::StoredBytes;

/// How many records have their cache misses under way at once.
const PREFETCH_GROUP: usize = 16;
/// The processor takes the prefetches for a smaller record all at once without stalling.
const MIN_OVERLAPPED_SIZE: u32 = 1 << 10;

impl Body<'_> {
    pub(super) fn decode_direct(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let is_whole = indices.size_hint().0 == self.header.count as usize;
        match self.resident.filter(|_| self.header.codec == Codec::NONE) {
            Some((region, base)) => {
                self.each_entry(indices, &mut batch.spans, |entry, stored, _| {
                    let span =
                        Span::new(region, base + entry.stored.start..base + entry.stored.end);
                    Ok((span, entry.verify(stored.as_slice().unwrap_or_default())?, stored.len()))
                })
            }
            None if self.header.codec == Codec::NONE && is_whole => {
                self.copy_and_verify(indices, batch)
            }
            None => self.each_entry(indices, &mut batch.spans, |entry, stored, limit| {
                let (out, coding) = (&mut batch.buffer, (self.header.codec, self.dictionary));
                let start = out.len();
                let hash = entry.decode(coding, stored, limit, &mut scratch.decompressor, out)?;
                Ok((Span::new(Span::OWN, start..out.len()), hash, out.len() - start))
            }),
        }
    }

    /// Copies a raw body to the batch, and checks the copies of its records. The copying runs only
    /// a little ahead of the hashing, so that the wait for memory overlaps with that.
    fn copy_and_verify(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
    ) -> Result<Outcome, NoMemory> {
        const PIECE: usize = 512;
        let (bytes, base) = (self.bytes, batch.buffer.len());
        let (room, mut copied) = (batch.buffer.spare(bytes.len())?, 0);
        let outcome = self.each_entry(indices, &mut batch.spans, |entry, stored, _| {
            let Range { start, end } = entry.stored;
            while copied < bytes.len().min(end + PIECE) {
                let stop = bytes.len().min(copied + PIECE);
                bytes.part(copied + LOOKAHEAD..stop + LOOKAHEAD).prefetch();
                bytes.part(copied..stop).copy_to(&mut room[copied..stop]);
                copied = stop;
            }
            let hash = entry.verify(room.get(start..end).unwrap_or_default())?;
            Ok((Span::new(Span::OWN, base + start..base + end), hash, stored.len()))
        });
        batch.buffer.advance(copied);
        outcome
    }

    /// `read` gets a record's entry, its stored bytes and the most that it may decode to. It
    /// returns the record's place, hash and size.
    #[inline(always)]
    fn each_entry(
        &self,
        indices: impl Iterator<Item = u32>,
        spans: &mut Vec<Span>,
        mut read: impl FnMut(&Entry, StoredBytes, usize) -> Result<(Span, u128, usize), DecodeError>,
    ) -> Result<Outcome, NoMemory> {
        // The compiler can keep these local copies in registers.
        let (header, table, bytes) = (*self.header, self.table, self.bytes);
        let (mut failure, mut digest, mut size) = (None, 0_u128, 0);
        for index in indices {
            let limit = (header.decoded as usize).saturating_sub(size);
            let record = Entry::find(&header, index, table)
                .and_then(|entry| read(&entry, entry.stored_in(bytes)?, limit));
            spans.push(match record {
                Ok((span, hash, len)) => {
                    (digest, size) = (digest.wrapping_add(hash), size + len);
                    span
                }
                Err(error) => lose(error, &mut failure)?,
            });
        }
        Ok(Outcome { failure, digest, size })
    }
}

impl<'a> Pick<'a> {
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

    /// Reads the record's table entry, and then its stored bytes into `buffer`.
    fn fetch<'b>(
        &self,
        buffer: &'b mut Buffer,
    ) -> Result<Result<(Entry, StoredBytes<'b>), DecodeError>> {
        self.shard.file.fetch_into(self.chunk.in_file(Entry::place(self.index())), buffer)?;
        let Ok(entry) = Entry::parse(&self.chunk.header, self.index(), buffer[..].into()) else {
            return Ok(Err(OUT_OF_BOUNDS));
        };
        buffer.clear();
        self.shard.file.fetch_into(self.chunk.in_file(entry.stored.clone()), buffer)?;
        let stored = StoredBytes::from(&buffer[..]);
        Ok(if stored.len() < entry.stored.len() { Err(OUT_OF_BOUNDS) } else { Ok((entry, stored)) })
    }

    #[inline]
    fn locate(&self, body: StoredBytes<'a>) -> Result<(Entry, StoredBytes<'a>), DecodeError> {
        let entry = Entry::find(&self.chunk.header, self.index(), body)?;
        entry.stored_in(body).map(|stored| (entry, stored))
    }

    #[inline]
    fn limit(&self) -> usize {
        self.chunk.header.decoded as usize
    }

    /// Decodes `stored` into the batch's buffer.
    #[inline]
    pub(super) fn decode(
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

/// Unless its map lends records, a raw one is copied first, and the copy is checked.
#[inline]
pub(super) fn lend<T, F: FnOnce(&[u8]) -> T>(pick: &Pick, consume: F) -> Result<Result<T, F>> {
    let is_raw = pick.chunk.header.codec == Codec::NONE;
    sigbus::keep_installed();
    let mapped = pick.shard.mapped_body(pick.chunk).map(|body| pick.locate(body));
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
        let (entry, stored) = match mapped.map_or_else(|| pick.fetch(fetched), Ok) {
            Ok(Ok(found)) => found,
            Err(error) if !pick.shard.is_local_change(&error) => return Err(error),
            _ => return Ok(Err(consume)),
        };
        let record = if let Some(record) = stored.as_slice().filter(|_| is_raw && is_fetched) {
            entry.verify(record).map(|_| record)
        } else {
            let coding = pick.shard.coding(pick.chunk);
            entry.decode(coding, stored, pick.limit(), decompressor, plain).map(|_| &plain[..])
        };
        Ok(match record {
            Ok(record) => Ok(consume(record)),
            Err(_) => Err(consume),
        })
    })
}

/// Sets the spans from `first` on, as far as `picks` are best read alone and pass their checks.
pub(super) fn gather(
    picks: &[Pick],
    first: usize,
    downloads: Downloads,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    if picks[0].shard.is_mapped() {
        gather_mapped(picks, first, batch, scratch);
        Ok(())
    } else if downloads.skips_range_merging && picks[0].shard.is_remote() {
        gather_runs(picks, first, downloads, batch, scratch)
    } else {
        gather_sparse(picks, first, batch, scratch)
    }
}

/// Reads records of mapped files. Entries and records are prefetched some places ahead.
fn gather_mapped(picks: &[Pick], first: usize, batch: &mut Batch, scratch: &mut Scratch) {
    fn body<'a>(pick: &Pick<'a>) -> Option<StoredBytes<'a>> {
        pick.shard.mapped_body(pick.chunk)
    }
    sigbus::keep_installed();
    picks.iter().take(2 * PREFETCH_GROUP).for_each(Pick::prefetch_entry);
    let size =
        picks.first().map_or(0, |pick| pick.chunk.header.stored / pick.chunk.header.count.max(1));
    let lead = (LOOKAHEAD / (size as usize).max(1)).clamp(1, PREFETCH_GROUP / 2);
    for (at, pick) in picks.iter().enumerate() {
        picks.get(at + 2 * PREFETCH_GROUP).inspect(|pick| pick.prefetch_entry());
        let (Some(own), Some(map)) = (body(pick), &pick.shard.file.map) else { continue };
        let is_raw = pick.chunk.header.codec == Codec::NONE;
        let next = picks.get(at + lead).and_then(|p| p.locate(body(p)?).ok());
        let next = next.map(|(_, stored)| stored).unwrap_or_default();
        // The hash of a large copy prefetches bit by bit, so that it goes on while the memory answers.
        let hash_prefetches = is_raw && size >= MIN_OVERLAPPED_SIZE && own.as_slice().is_none();
        if !hash_prefetches {
            prefetch_start(next);
        }
        let span = pick.locate(own).and_then(|(entry, stored)| {
            if hash_prefetches {
                let start = batch.buffer.len();
                entry.verify_onto(stored, &mut batch.buffer, next)?;
                return Ok(Span::new(Span::OWN, start..batch.buffer.len()));
            }
            let Some(record) = stored.as_slice().filter(|_| is_raw) else {
                return pick.decode(&entry, stored, batch, scratch);
            };
            entry.verify(record)?;
            let Range { start, end } = pick.chunk.in_file(entry.stored);
            Ok(Span::new(batch.region_of(map), start as usize..end as usize))
        });
        batch.spans[first + at] = span.unwrap_or(Span::LOST);
    }
}

/// Fetches table entries and then records, in the chunks where that beats fetching everything.
fn gather_sparse(
    picks: &[Pick],
    first: usize,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    let file = &picks[0].shard.file;
    let (mut sparse, mut at) = (Vec::new(), first);
    for of_chunk in picks.chunk_by(|a, b| std::ptr::eq(a.chunk, b.chunk)) {
        let chunk = of_chunk[0].chunk;
        let is_sparse = of_chunk.len() < chunk.header.count as usize
            && of_chunk[0].is_best_read_alone(of_chunk.len());
        if is_sparse && chunk.extent().end <= file.size() {
            sparse.extend((at..).zip(of_chunk));
        }
        at += of_chunk.len();
    }
    if sparse.is_empty() {
        return Ok(());
    }
    let mut stored = std::mem::take(&mut scratch.stored);
    let places: Vec<_> =
        sparse.iter().map(|(_, p)| p.chunk.in_file(Entry::place(p.index()))).collect();
    file.fetch_ranges(&places, false, &mut stored)?;
    let mut rest = &stored[..];
    let entries = sparse.into_iter().filter_map(|(at, pick)| {
        let bytes = rest.split_off(..Entry::place(pick.index()).len())?;
        Some((at, pick, Entry::parse(&pick.chunk.header, pick.index(), bytes.into()).ok()?))
    });
    let entries: Vec<_> = entries.collect();

    let places: Vec<_> =
        entries.iter().map(|(_, p, entry)| p.chunk.in_file(entry.stored.clone())).collect();
    stored.clear();
    let size = entries.iter().map(|(_, _, entry)| entry.stored.len()).sum();
    if batch.buffer.limit.is_some_and(|limit| size > limit) {
        return Err(NoMemory(size).into());
    }
    file.fetch_ranges(&places, false, &mut stored)?;
    let mut rest = &stored[..];
    for (at, pick, entry) in entries {
        let bytes = rest.split_off(..entry.stored.len()).ok_or(OUT_OF_BOUNDS);
        batch.spans[at] =
            bytes.and_then(|b| pick.decode(&entry, b.into(), batch, scratch)).unwrap_or(Span::LOST);
    }
    stored.clear();
    scratch.stored = stored;
    Ok(())
}
