//! Reads many scattered records, with their cache misses and requests overlapping.

use std::ops::Range;

use super::batch::{Batch, Span};
use super::chunk_decode::Scratch;
use super::runs::gather_runs;
use super::{CheckLevel, Pick, prefetch_start};
use crate::error::{Error, Result};
use crate::format::codec::Codec;
use crate::format::direct::{Entry, OUT_OF_BOUNDS};
use crate::format::hash::LOOKAHEAD;
use crate::storage::sigbus;
use crate::support::buffer::NoMemory;
use crate::support::stored_bytes::StoredBytes;

/// How many records have their cache misses under way at once.
const PREFETCH_GROUP: usize = 16;

impl Pick<'_> {
    /// Sets `batch.spans` to the records of `picks`, with gaps for those that are lost. Unless
    /// all are direct and mapped, they must be distinct and ascending.
    pub(crate) fn gather(
        picks: &[Self],
        skips_range_merging: bool,
        is_interleaved: bool,
        batch: &mut Batch,
    ) -> Result<()> {
        batch.spans.clear();
        batch.spans.resize(picks.len(), Span::LOST);
        let is_copied = |pick: &&Self| !(pick.is_raw_and_mapped() && pick.shard.lends_records());
        if let Some(first) = picks.first().filter(|pick| pick.chunk.is_direct()).filter(is_copied) {
            // Reserve an estimate, so that the buffer does not grow step by step.
            let mean = first.chunk.header.decoded / first.chunk.header.count;
            let _ = batch
                .buffer
                .spare((mean as usize).saturating_mul(picks.len() + picks.len() / 4).min(32 << 20));
        }
        Scratch::with(|scratch| {
            gather_mapped(picks, batch, scratch);
            let mut first = 0;
            for of_shard in picks.chunk_by(|a, b| std::ptr::eq(a.shard, b.shard)) {
                if skips_range_merging && of_shard[0].shard.is_remote() {
                    gather_runs(of_shard, first, is_interleaved, batch, scratch)?;
                } else if !of_shard[0].shard.is_mapped() {
                    match gather_sparse(of_shard, first, batch, scratch) {
                        // Reading the whole chunks heals the file or reports it.
                        Err(error) if of_shard[0].shard.is_local_change(&error) => {}
                        result => result?,
                    }
                }
                first += of_shard.len();
            }
            Ok::<_, Error>(())
        })?;
        if batch.spans.iter().any(|span| span.is_lost()) {
            gather_rest(picks, skips_range_merging, batch)
        } else {
            Ok(())
        }
    }
}

/// Reads the direct records of mapped files. Entries and records are prefetched some places ahead.
fn gather_mapped(picks: &[Pick], batch: &mut Batch, scratch: &mut Scratch) {
    fn body<'a>(pick: &Pick<'a>) -> Option<StoredBytes<'a>> {
        pick.shard.mapped_body(pick.chunk).filter(|_| pick.chunk.is_direct())
    }
    sigbus::keep_installed();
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
            let is_raw = pick.chunk.header.codec == Codec::NONE;
            let Some(record) = stored.as_slice().filter(|_| is_raw) else {
                return pick.decode(&entry, stored, batch, scratch);
            };
            entry.verify(record)?;
            let Range { start, end } = pick.in_file(entry.stored);
            Ok(Span::new(batch.region_of(map), start as usize..end as usize))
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
    let places: Vec<_> = sparse.iter().map(|(_, p)| p.in_file(Entry::place(p.index()))).collect();
    file.fetch_ranges(&places, false, &mut stored)?;
    let mut rest = &stored[..];
    let entries = sparse.into_iter().filter_map(|(at, pick)| {
        let bytes = rest.split_off(..Entry::place(pick.index()).len())?;
        Some((at, pick, Entry::parse(&pick.chunk.header, pick.index(), bytes.into()).ok()?))
    });
    let entries: Vec<_> = entries.collect();

    let places: Vec<_> =
        entries.iter().map(|(_, p, entry)| p.in_file(entry.stored.clone())).collect();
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

/// Reads the whole chunk for whatever is still missing: solid, dense or damaged.
fn gather_rest(picks: &[Pick], skips_range_merging: bool, batch: &mut Batch) -> Result<()> {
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
        // Chunks of which nearly all is wanted go straight into the batch.
        let held: usize = wanted.iter().map(|(chunk, _)| chunk.header.count as usize).sum();
        let is_dense =
            wanted.iter().map(|(_, indices)| indices.len()).sum::<usize>() > held * 7 / 8;
        whole.clear();
        let target = if is_dense { &mut *batch } else { &mut whole };
        let first = target.spans.len();
        shard.read_chunks(&wanted, CheckLevel::Records, skips_range_merging, target)?;
        let spans = target.spans.split_off(first);
        let records = rest[..count].chunk_by(|(_, a), (_, b)| a.number == b.number);
        for (same, span) in records.zip(spans) {
            let span = if is_dense { Ok(span) } else { batch.copy(&whole, span) };
            let span = span.map_err(|error| shard.file.place(error, chunk.position))?;
            same.iter().for_each(|&(at, _)| batch.spans[at] = span);
        }
        batch.gaps.append(&mut whole.gaps);
        rest = &rest[count..];
    }
    Ok(())
}
