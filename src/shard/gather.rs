//! Reads scattered records, touching as little of each chunk as its layout allows.

use std::ops::Range;

use super::batch::{Batch, Span};
use super::decode::Scratch;
use super::{Chunk, Scrutiny, Shard};
use crate::error::{Error, Result};
use crate::format::Flaw;
use crate::format::codec::Codec;
use crate::format::direct::{Entry, OUT_OF_BOUNDS};
use crate::format::hash::LOOKAHEAD;
use crate::support::buffer::Buffer;
use crate::support::prefetch::{prefetch, prefetch_all};

/// How many records have their cache misses under way at once.
const PREFETCH_GROUP: usize = 16;

/// One wanted record.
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
        Pick { shard: self, chunk: &self.chunks[self.locator.find(number - self.base)], number }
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
    pub(crate) fn is_at_hand(&self) -> bool {
        self.chunk.is_direct() && self.shard.is_mapped()
    }

    /// Whether reading `count` records of its chunk one by one beats reading the whole chunk.
    #[inline]
    pub(crate) fn is_best_read_alone(&self, count: usize) -> bool {
        // How many bytes could be read in the time that the requests for one record take.
        let request_cost = if self.shard.is_remote() { 256 << 10 } else { 8 << 10 };
        self.is_at_hand()
            || (self.chunk.is_direct() && count as u64 * request_cost < self.chunk.header.len())
    }

    #[inline]
    pub(crate) fn is_raw_and_mapped(&self) -> bool {
        self.is_at_hand() && self.chunk.header.codec == Codec::NONE
    }

    /// The record and its entry, unchecked, if it lies raw in a mapped file.
    #[inline]
    pub(crate) fn in_place(&self) -> Option<(Entry, &'a [u8])> {
        self.locate(self.shard.mapped_body(self.chunk).filter(|_| self.is_raw_and_mapped())?).ok()
    }

    #[inline]
    pub(crate) fn prefetch_entry(&self) {
        let place = Entry::place(self.index()).start;
        self.shard
            .mapped_body(self.chunk)
            .and_then(|body| body.get(place))
            .into_iter()
            .for_each(prefetch);
    }

    /// Lends the verified record of a direct chunk to `consume`. Gives `consume` back if a check
    /// fails, so that the caller can take the slow path that says why.
    #[inline]
    pub(crate) fn lend<T, F: FnOnce(&[u8]) -> T>(&self, consume: F) -> Result<Result<T, F>> {
        let Some(body) = self.shard.mapped_body(self.chunk) else {
            return Scratch::with(|scratch| self.lend_fetched(consume, scratch));
        };
        let Ok((entry, stored)) = self.locate(body) else { return Ok(Err(consume)) };
        prefetch_start(stored);
        if self.chunk.header.codec == Codec::NONE {
            return Ok(if entry.verify(stored).is_ok() {
                Ok(consume(stored))
            } else {
                Err(consume)
            });
        }
        Ok(Scratch::with(|Scratch { decompressor, plain, .. }| {
            match entry.decode(
                self.shard.coding(self.chunk),
                stored,
                self.limit(),
                decompressor,
                plain,
            ) {
                Ok(_) => Ok(consume(plain)),
                Err(_) => Err(consume),
            }
        }))
    }

    fn lend_fetched<T, F: FnOnce(&[u8]) -> T>(
        &self,
        consume: F,
        scratch: &mut Scratch,
    ) -> Result<Result<T, F>> {
        let Scratch { decompressor, stored, plain, .. } = scratch;
        self.shard.file.fetch_into(self.in_file(Entry::place(self.index())), stored)?;
        let Ok(entry) = Entry::parse(&self.chunk.header, self.index(), stored) else {
            return Ok(Err(consume));
        };
        stored.clear();
        self.shard.file.fetch_into(self.in_file(entry.stored.clone()), stored)?;
        let record: Result<&Buffer, Flaw> = if stored.len() < entry.stored.len() {
            Err(OUT_OF_BOUNDS)
        } else if self.chunk.header.codec == Codec::NONE {
            entry.verify(stored).map(|_| &*stored)
        } else {
            entry
                .decode(self.shard.coding(self.chunk), stored, self.limit(), decompressor, plain)
                .map(|_| &*plain)
        };
        Ok(match record {
            Ok(record) => Ok(consume(record)),
            Err(_) => Err(consume),
        })
    }

    #[inline]
    fn locate(&self, body: &'a [u8]) -> Result<(Entry, &'a [u8]), Flaw> {
        let entry = Entry::find(&self.chunk.header, self.index(), body)?;
        entry.stored_in(body).map(|stored| (entry, stored))
    }

    #[inline]
    fn limit(&self) -> usize {
        self.chunk.header.decoded as usize
    }

    fn in_file(&self, in_body: Range<usize>) -> Range<u64> {
        let body = self.chunk.body_position();
        body + in_body.start as u64..body + in_body.end as u64
    }

    /// Decodes `stored` into the batch's buffer.
    #[inline]
    fn decode(
        &self,
        entry: &Entry,
        stored: &[u8],
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Span, Flaw> {
        let (start, coding) = (batch.buffer.len(), self.shard.coding(self.chunk));
        entry.decode(coding, stored, self.limit(), &mut scratch.decompressor, &mut batch.buffer)?;
        Ok(Span::new(Span::OWN, start..batch.buffer.len()))
    }

    /// Sets `batch.spans` to the records of `picks`, with gaps for those that are lost. Unless
    /// all are at hand, they must be distinct and ascending.
    pub(crate) fn gather(picks: &[Self], batch: &mut Batch) -> Result<()> {
        batch.spans.clear();
        batch.spans.resize(picks.len(), Span::LOST);
        if let Some(first) =
            picks.first().filter(|pick| pick.chunk.is_direct() && !pick.is_raw_and_mapped())
        {
            // Only a guess, to save growing the buffer step by step.
            let mean = first.chunk.header.decoded / first.chunk.header.count;
            let _ = batch
                .buffer
                .spare((mean as usize).saturating_mul(picks.len() + picks.len() / 4).min(32 << 20));
        }
        Scratch::with(|scratch| {
            gather_mapped(picks, batch, scratch);
            let mut first = 0;
            for of_shard in picks.chunk_by(|a, b| std::ptr::eq(a.shard, b.shard)) {
                if !of_shard[0].shard.is_mapped() {
                    gather_sparse(of_shard, first, batch, scratch)?;
                }
                first += of_shard.len();
            }
            Ok::<_, Error>(())
        })?;
        if batch.spans.iter().any(|span| span.is_lost()) {
            gather_rest(picks, batch)
        } else {
            Ok(())
        }
    }
}

/// Hashing and decoding alone would wait for a few cache lines at a time.
#[inline]
pub(crate) fn prefetch_start(record: &[u8]) {
    prefetch_all(&record[..record.len().min(LOOKAHEAD)]);
}

/// Takes the records that are at hand, in three steps so that their cache misses overlap.
fn gather_mapped(picks: &[Pick], batch: &mut Batch, scratch: &mut Scratch) {
    fn body<'a>(pick: &Pick<'a>) -> Option<&'a [u8]> {
        pick.shard.mapped_body(pick.chunk).filter(|_| pick.chunk.is_direct())
    }
    picks.iter().take(2 * PREFETCH_GROUP).for_each(Pick::prefetch_entry);
    let size =
        picks.first().map_or(0, |pick| pick.chunk.header.stored / pick.chunk.header.count.max(1));
    let lead = (LOOKAHEAD / (size as usize).max(1)).clamp(1, PREFETCH_GROUP / 2);
    for (at, pick) in picks.iter().enumerate() {
        picks.get(at + 2 * PREFETCH_GROUP).inspect(|pick| pick.prefetch_entry());
        if let Some((_, stored)) = picks.get(at + lead).and_then(|p| p.locate(body(p)?).ok()) {
            prefetch_start(stored);
        }
        let (Some(body), Some(map)) = (body(pick), &pick.shard.file.map) else { continue };
        let span = pick.locate(body).and_then(|(entry, stored)| {
            if pick.chunk.header.codec != Codec::NONE {
                return pick.decode(&entry, stored, batch, scratch);
            }
            entry.verify(stored)?;
            let Range { start, end } = pick.in_file(entry.stored);
            Ok(Span::new(batch.home_of(map), start as usize..end as usize))
        });
        batch.spans[at] = span.unwrap_or(Span::LOST);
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
        if of_chunk[0].is_best_read_alone(of_chunk.len()) && chunk.extent().end <= file.size() {
            sparse.extend((at..).zip(of_chunk));
        }
        at += of_chunk.len();
    }
    if sparse.is_empty() {
        return Ok(());
    }
    let mut stored = std::mem::take(&mut scratch.stored);
    let places: Vec<_> = sparse.iter().map(|(_, p)| p.in_file(Entry::place(p.index()))).collect();
    file.fetch_ranges(&places, &mut stored)?;
    let mut rest = &stored[..];
    let entries = sparse.into_iter().filter_map(|(at, pick)| {
        let bytes = rest.split_off(..Entry::place(pick.index()).len())?;
        Some((at, pick, Entry::parse(&pick.chunk.header, pick.index(), bytes).ok()?))
    });
    let entries: Vec<_> = entries.collect();

    let places: Vec<_> =
        entries.iter().map(|(_, p, entry)| p.in_file(entry.stored.clone())).collect();
    stored.clear();
    file.fetch_ranges(&places, &mut stored)?;
    let mut rest = &stored[..];
    for (at, pick, entry) in entries {
        let bytes = rest.split_off(..entry.stored.len()).ok_or(OUT_OF_BOUNDS);
        batch.spans[at] =
            bytes.and_then(|b| pick.decode(&entry, b, batch, scratch)).unwrap_or(Span::LOST);
    }
    stored.clear();
    scratch.stored = stored;
    Ok(())
}

/// Reads the whole chunk for whatever is still missing: solid, dense or damaged.
fn gather_rest(picks: &[Pick], batch: &mut Batch) -> Result<()> {
    let missing = picks.iter().enumerate().filter(|&(at, _)| batch.spans[at].is_lost());
    let mut missing: Vec<(usize, &Pick)> = missing.collect();
    missing.sort_by_key(|(_, pick)| pick.number);
    let (mut whole, mut rest) = (Batch::default(), &missing[..]);
    while let Some(&(_, &Pick { shard, chunk, .. })) = rest.first() {
        let (mut wanted, mut size, mut count) = (Vec::new(), 0, 0);
        for of_chunk in rest.chunk_by(|(_, a), (_, b)| std::ptr::eq(a.chunk, b.chunk)) {
            let next = of_chunk[0].1;
            if !std::ptr::eq(next.shard, shard)
                || next.chunk.lost().is_some()
                || !shard.takes_more(size)
            {
                break;
            }
            let mut indices: Vec<u32> = of_chunk.iter().map(|(_, pick)| pick.index()).collect();
            indices.dedup();
            wanted.push((next.chunk, indices.into_iter()));
            (size, count) = (size + next.chunk.weight(), count + of_chunk.len());
        }
        if let Some(gap) = chunk.lost() {
            batch.gaps.push(gap.clone());
            rest = &rest
                [rest.iter().take_while(|(_, pick)| std::ptr::eq(pick.chunk, chunk)).count()..];
            continue;
        }
        whole.clear();
        shard.read_chunks(&wanted, Scrutiny::Records, &mut whole)?;
        for (same, &span) in
            rest[..count].chunk_by(|(_, a), (_, b)| a.number == b.number).zip(&whole.spans)
        {
            let span = batch
                .copy(&whole, span)
                .map_err(|error| shard.file.place(error, chunk.position))?;
            same.iter().for_each(|&(at, _)| batch.spans[at] = span);
        }
        batch.gaps.append(&mut whole.gaps);
        rest = &rest[count..];
    }
    Ok(())
}
