//! Downloads runs of records from direct chunks, and not the rest, which other ranks will read.

use std::ops::Range;

use super::Pick;
use super::batch::{Batch, Span};
use super::chunk_decode::Scratch;
use super::gather::Downloads;
use crate::error::Result;
use crate::format::direct::Entry;
use crate::storage::merge::MAX_GAP;
use crate::support::buffer::Buffer;

/// A chunk's records count as scattered if they form more runs than this.
const MAX_RUNS: usize = 8;

/// Records of one chunk that are fetched as one range, with any that lie between them.
struct Run<'a> {
    /// The place of the first in the batch.
    at: usize,
    picks: &'a [Pick<'a>],
}

impl Run<'_> {
    fn indices(&self) -> Range<u32> {
        self.picks[0].index()..self.picks[self.picks.len() - 1].index() + 1
    }

    /// The part of the chunk's body that has the run's table entries.
    fn table(&self) -> Range<usize> {
        let Range { start, end } = self.indices();
        Entry::place(start).start..Entry::place(end - 1).end
    }

    /// The entries, and the part of the body that has their records. `None` if `table` is damaged.
    fn parse(&self, table: &[u8]) -> Option<(Vec<Entry>, Range<usize>)> {
        let (offset, mut entries) = (self.table().start, Vec::new());
        for pick in self.picks {
            let Range { start, end } = Entry::place(pick.index());
            let bytes = table.get(start - offset..end - offset)?;
            entries.push(Entry::parse(&pick.chunk.header, pick.index(), bytes.into()).ok()?);
        }
        let start = entries.iter().map(|entry| entry.stored.start).min()?;
        let end = entries.iter().map(|entry| entry.stored.end).max()?;
        Some((entries, start..end))
    }
}

/// The runs of one chunk's `picks`, or none if the chunk is better read whole.
fn runs_of<'a>(picks: &'a [Pick<'a>], mut at: usize, is_interleaved: bool) -> Vec<Run<'a>> {
    let Pick { shard, chunk, .. } = picks[0];
    if chunk.extent().end > shard.file.size() {
        return Vec::new();
    }
    let count = u64::from(chunk.header.count);
    let is_scattered = picks.chunk_by(|a, b| a.number + 1 == b.number).count() > MAX_RUNS;
    let max_skipped =
        if is_scattered && !is_interleaved { MAX_GAP * count / chunk.header.len() } else { 0 };
    let mut runs = Vec::new();
    for picks in picks.chunk_by(|a, b| b.number - a.number <= max_skipped + 1) {
        runs.push(Run { at, picks });
        at += picks.len();
    }
    // Nearly all of a chunk is not worth the request for its table.
    let covered: u64 = runs.iter().map(|run| run.indices().len() as u64).sum();
    if covered >= count - count / 32 { Vec::new() } else { runs }
}

/// Sets the spans from `first` on for `picks`, which are of one shard, distinct and ascending.
/// Records that fail a check, or whose chunk is better read whole, stay lost. If they are
/// interleaved with those of other readers, even scattered records are fetched without the rest.
pub(super) fn gather_runs(
    picks: &[Pick],
    mut first: usize,
    downloads: Downloads,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    let (file, mut runs) = (&picks[0].shard.file, Vec::new());
    for of_chunk in picks.chunk_by(|a, b| std::ptr::eq(a.chunk, b.chunk)) {
        runs.extend(runs_of(of_chunk, first, downloads.is_interleaved));
        first += of_chunk.len();
    }
    let tables = Vec::from_iter(runs.iter().map(|run| run.picks[0].chunk.in_file(run.table())));
    let mut fetched = Buffer::default();
    file.fetch_ranges(&tables, true, &mut fetched)?;
    let (mut rest, mut parsed, mut ranges) = (&fetched[..], Vec::new(), Vec::new());
    for run in runs {
        let table = rest.split_off(..run.table().len()).unwrap_or_default();
        if let Some((entries, records)) = run.parse(table) {
            ranges.push(run.picks[0].chunk.in_file(records.clone()));
            parsed.push((run, entries, records));
        }
    }

    fetched.clear();
    downloads.fetch(file, &ranges, &mut fetched)?;
    let mut rest = &fetched[..];
    for (run, entries, records) in parsed {
        let (bytes, after) = rest.split_at(records.len());
        rest = after;
        for ((at, pick), entry) in (run.at..).zip(run.picks).zip(entries) {
            let stored = &bytes[entry.stored.start - records.start..][..entry.stored.len()];
            batch.spans[at] =
                pick.decode(&entry, stored.into(), batch, scratch).unwrap_or(Span::LOST);
        }
    }
    Ok(())
}
