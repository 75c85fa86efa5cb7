//! Reads many scattered records, with their cache misses and requests overlapping.

use std::ops::Range;

use super::batch::{Batch, Span};
use super::chunk_decode::Scratch;
use super::layout::gather_alone;
use super::{CheckLevel, Pick};
use crate::error::Result;
use crate::storage::location::OpenFile;
use crate::support::buffer::Buffer;

/// What a read of a remote shard may download besides its records.
#[derive(Clone, Copy)]
pub(crate) struct Downloads {
    /// Whether to download nothing between the records, even if that takes more requests.
    pub skips_range_merging: bool,
    /// Whether other readers take the records between these, so that not even a short gap is fetched.
    pub is_interleaved: bool,
}

impl Downloads {
    pub(super) fn fetch(
        self,
        file: &OpenFile,
        ranges: &[Range<u64>],
        out: &mut Buffer,
    ) -> Result<()> {
        match self.is_interleaved {
            true => file.fetch_separately(ranges, out),
            false => file.fetch_ranges(ranges, self.skips_range_merging, out),
        }
    }
}

impl Pick<'_> {
    /// Sets `batch.spans` to the records of `picks`, with gaps for those that are lost. Unless
    /// all are seekable and mapped, they must be distinct and ascending.
    pub(crate) fn gather(picks: &[Self], downloads: Downloads, batch: &mut Batch) -> Result<()> {
        batch.spans.clear();
        batch.spans.resize(picks.len(), Span::LOST);
        let is_copied = |pick: &&Self| !(pick.is_raw_and_mapped() && pick.shard.lends_records());
        if let Some(first) =
            picks.first().filter(|pick| pick.chunk.header.is_seekable()).filter(is_copied)
        {
            // Reserve an estimate, so that the buffer does not grow step by step.
            let mean = first.chunk.header.decoded / first.chunk.header.count;
            let _ = batch
                .buffer
                .spare((mean as usize).saturating_mul(picks.len() + picks.len() / 4).min(32 << 20));
        }
        Scratch::with(|scratch| gather_alone(picks, downloads, batch, scratch))?;
        if batch.spans.iter().any(|span| span.is_lost()) {
            gather_rest(picks, downloads.skips_range_merging, batch)
        } else {
            Ok(())
        }
    }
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
