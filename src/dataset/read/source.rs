//! A stored dataset as a source of the pipeline: it reads ranges by their chunks, and indices by
//! gathering them.

use std::ops::Range;
use std::sync::Arc;

use super::StoredDataset;
use crate::error::{Error, Gap, Result};
use crate::format::codec::Codec;
use crate::format::fields::cells::Cells;
use crate::pipeline::source::{Cost, Request, Selection, Source};
use crate::shard::read::batch::{Batch, Span};
use crate::shard::read::gather::Downloads;
use crate::shard::read::packed_cells::gather_cells;
use crate::shard::read::{CheckLevel, Chunk, Pick, REMOTE_READ_SIZE, Shard};
use crate::support::pool::map_in_parallel;

/// A thread is worth starting for about this many nanoseconds of work.
const WORK_PER_THREAD: u64 = 100_000;
/// Smaller records are checked faster by the reading threads, even though that copies them once more.
const MIN_DEFERRED_SIZE: u32 = 16 << 10;

impl Source for StoredDataset {
    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        match request.records {
            Selection::Range(ref numbers) => self.read_range(numbers.clone(), request, batch),
            Selection::Indices(numbers) => self.read_scattered(numbers, request, batch),
        }
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        let first = match request.records {
            Selection::Range(ref numbers) => numbers.start,
            Selection::Indices(&[first, ..]) if !self.catalog.is_remote() => first,
            Selection::Indices(_) => return Ok(None),
        };
        let shard = self.catalog.shard_of(first)?;
        let read = match request.records {
            _ if !shard.pick(first).chunk.has_cells() => Ok(None),
            Selection::Range(ref numbers) => {
                let wanted = chunks_in(&shard, numbers).map(|part| rows_of(&shard, &part));
                shard.read_cells(&Vec::from_iter(wanted), names, request.checks)
            }
            Selection::Indices(numbers) => {
                self.with_picks(numbers, |picks| gather_cells(&picks, names))
            }
        };
        // Reading the records heals a file that has changed, or reports it.
        read.or_else(|error| if shard.is_local_change(&error) { Ok(None) } else { Err(error) })
    }

    /// The size is the mean of the record's chunk or, if its shard is not open, of the shard.
    #[inline]
    fn cost(&self, number: u64) -> Cost {
        let place = self.catalog.ranges.find(number);
        let Some(shard) = self.catalog.resident(place) else {
            let shard = &self.shards()[place];
            let size = shard.record_bytes / shard.records;
            return Cost { size, is_alone: false, is_solid: false };
        };
        let chunk = shard.pick(number).chunk;
        let count = chunk.header.count;
        let size = (chunk.header.decoded / count.max(1)).into();
        Cost { size, is_alone: count == 1, is_solid: !chunk.header.is_seekable() }
    }

    /// If the shard does not open, reading the record reports that.
    fn is_cheap(&self, number: u64) -> bool {
        !self.catalog.is_remote()
            && self
                .catalog
                .shard_of(number)
                .is_ok_and(|shard| shard.pick(number).chunk.header.is_seekable())
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let ranges = (0..self.shards().len()).map(|place| self.catalog.ranges.range(place));
        ranges.filter(|range| !range.is_empty()).collect()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.catalog
            .open_ahead(ranges.iter().map(|range| self.catalog.ranges.find(range.start)))?;
        let mut chunks = Vec::new();
        for range in ranges {
            let shard = self.catalog.shard_of(range.start)?;
            chunks.extend(chunks_in(&shard, range).map(|(_, numbers)| numbers));
        }
        Ok(chunks)
    }

    fn with_record_context(&self, error: Error, number: u64) -> Error {
        let name = &self.shards()[self.catalog.ranges.find(number)].name;
        let file =
            self.catalog.folder.as_ref().map_or_else(|| name.clone(), |f| f.join(name).to_string());
        error.in_file(file).for_records(number..number + 1)
    }

    fn known_gap(&self, chunk: &Range<u64>) -> Option<Gap> {
        let shard = self.catalog.shard_of(chunk.start).ok()?;
        let gap = shard.pick(chunk.start).chunk.lost()?;
        Some(Gap { records: chunk.clone(), ..gap.clone() })
    }

    fn check_border(&self, number: u64) -> Result<Vec<Gap>> {
        let (catalog, count) = (&self.catalog, self.shards().len());
        let next = if number < self.len() { catalog.ranges.find(number) } else { count };
        let is_empty_here = |&place: &usize| catalog.ranges.range(place) == (number..number);
        let empty = Vec::from_iter((0..next).rev().take_while(is_empty_here));
        empty.into_iter().rev().try_for_each(|place| catalog.shard(place).map(drop))?;
        Ok(catalog.open_ends.iter().filter(|gap| gap.records.start == number).cloned().collect())
    }
}

impl StoredDataset {
    /// The `numbers` lie within one shard.
    fn read_range(&self, numbers: Range<u64>, request: &Request, batch: &mut Batch) -> Result<()> {
        let shard = self.catalog.shard_of(numbers.start)?;
        let chunks = Vec::from_iter(chunks_in(&shard, &numbers));
        let may_stay_mapped = |(chunk, numbers): &(&Chunk, Range<u64>)| {
            shard.pick(numbers.start).is_raw_and_mapped()
                && chunk.header.decoded / chunk.header.count >= MIN_DEFERRED_SIZE
                && shard.page_in(chunk)
        };
        if request.may_defer && chunks.iter().all(may_stay_mapped) {
            batch.deferred = Some((Arc::clone(&shard), numbers.start));
            return Ok(());
        }
        for run in chunks.chunk_by(|(a, _), (b, _)| a.lost().is_none() && b.lost().is_none()) {
            if let Some(gap) = run[0].0.lost() {
                let records = run[0].1.clone();
                batch.spans.extend(records.clone().map(|_| Span::LOST));
                batch.gaps.push(Gap { records, ..gap.clone() });
                continue;
            }
            let wanted = Vec::from_iter(run.iter().map(|part| rows_of(&shard, part)));
            let faults =
                shard.read_chunks(&wanted, request.checks, request.skips_range_merging, batch)?;
            batch.faults.extend(faults);
        }
        batch.link_gaps(numbers);
        Ok(())
    }

    fn read_scattered(&self, numbers: &[u64], request: &Request, batch: &mut Batch) -> Result<()> {
        if request.threads == 1
            && let Some(chunk) = self.as_one_chunk(numbers)?
        {
            let request = Request { checks: CheckLevel::Records, ..request.for_parent() };
            return self.read_range(chunk, &request, batch);
        }
        self.with_picks(numbers, |mut picks| {
            if picks.iter().all(Pick::is_seekable_and_mapped) {
                return read_on_threads(&picks, request, batch);
            }
            picks.sort_unstable_by_key(|pick| pick.number);
            picks.dedup_by_key(|pick| pick.number);
            read_on_threads(&picks, request, batch)?;
            let place = |number| picks.partition_point(|pick| pick.number < number);
            batch.spans = numbers.iter().map(|&number| batch.spans[place(number)]).collect();
            Ok(())
        })?;
        batch.link_gaps(numbers.iter().copied());
        Ok(())
    }

    /// Opens the shards of `numbers`, and gives `read` a pick for each.
    fn with_picks<T>(
        &self,
        numbers: &[u64],
        read: impl FnOnce(Vec<Pick>) -> Result<T>,
    ) -> Result<T> {
        self.catalog.open_ahead(numbers.iter().map(|&number| self.catalog.ranges.find(number)))?;
        let mut shards = Vec::with_capacity(numbers.len());
        for &number in numbers {
            shards.push(self.catalog.shard_of(number)?);
        }
        read(shards.iter().zip(numbers).map(|(shard, &number)| shard.pick(number)).collect())
    }

    /// The `numbers` as a range, if they are all the records of one intact chunk, in order.
    fn as_one_chunk(&self, numbers: &[u64]) -> Result<Option<Range<u64>>> {
        let [first, _, ..] = *numbers else { return Ok(None) };
        let range = first..first.saturating_add(numbers.len() as u64);
        if !numbers.iter().copied().eq(range.clone()) {
            return Ok(None);
        }
        let shard = self.catalog.shard_of(first)?;
        let pick @ Pick { chunk, .. } = shard.pick(first);
        let is_whole = pick.index() == 0 && chunk.header.count as usize == numbers.len();
        Ok((is_whole && chunk.lost().is_none()).then_some(range))
    }
}

/// The chunks of `shard` that hold `numbers`, each with its part of those.
fn chunks_in<'a>(
    shard: &'a Shard,
    numbers: &Range<u64>,
) -> impl Iterator<Item = (&'a Chunk, Range<u64>)> + use<'a> {
    let Range { start, end } = *numbers;
    let places = shard.ranges.find(start - shard.base)..=shard.ranges.find(end - 1 - shard.base);
    let with_numbers = move |place| {
        let own = shard.ranges.range(place);
        (&shard.chunks[place], start.max(shard.base + own.start)..end.min(shard.base + own.end))
    };
    places.map(with_numbers).filter(|(_, numbers)| !numbers.is_empty())
}

/// A chunk of `shard` with some of its numbers, as places in the chunk.
fn rows_of<'a>(
    shard: &Shard,
    (chunk, numbers): &(&'a Chunk, Range<u64>),
) -> (&'a Chunk, Range<u32>) {
    let first = shard.base + chunk.header.first;
    (chunk, (numbers.start - first) as u32..(numbers.end - first) as u32)
}

/// Roughly how many nanoseconds a record takes to read.
fn read_cost(pick: &Pick) -> u64 {
    let header = &pick.chunk.header;
    let size = header.decoded / if pick.chunk.header.is_seekable() { header.count } else { 1 };
    let decoding = if header.codec == Codec::NONE { size / 16 } else { 300 + size };
    u64::from(decoding) + if pick.shard.is_mapped() { 0 } else { 1000 }
}

/// How many threads `picks` can keep busy.
fn worthwhile_parts(picks: &[Pick]) -> u64 {
    match picks.first() {
        Some(first) if first.shard.is_remote() => {
            let shards = picks.chunk_by(|a, b| std::ptr::eq(a.shard, b.shard)).count();
            let chunks = picks.chunk_by(|a, b| std::ptr::eq(a.chunk, b.chunk));
            let weight: u64 = chunks.map(|of_chunk| of_chunk[0].chunk.weight()).sum();
            (weight / REMOTE_READ_SIZE).max(shards as u64)
        }
        first => first.map_or(0, read_cost) * picks.len() as u64 / WORK_PER_THREAD,
    }
}

fn downloads(&Request { skips_range_merging, is_interleaved, .. }: &Request) -> Downloads {
    Downloads { skips_range_merging, is_interleaved }
}

fn read_on_threads(picks: &[Pick], request: &Request, batch: &mut Batch) -> Result<()> {
    let Request { threads, skips_range_merging, .. } = *request;
    let is_remote = picks.first().is_some_and(|pick| pick.shard.is_remote());
    if skips_range_merging && threads > 1 && is_remote {
        // Chunks that are not neighbours share no request, so none should wait for another.
        let are_neighbours = |a: &Pick, b: &Pick| {
            std::ptr::eq(a.shard, b.shard) && b.chunk.position <= a.chunk.extent().end
        };
        return read_parts(&Vec::from_iter(picks.chunk_by(are_neighbours)), request, batch);
    }
    // There are more parts than threads, so that a thread that starts late does not delay the end.
    let parts = worthwhile_parts(picks).min(8 * threads as u64) as usize;
    if parts <= 1 || threads == 1 {
        return Pick::gather(picks, downloads(request), batch);
    }
    let (mut rest, share, mut parts) = (picks, picks.len().div_ceil(parts), Vec::new());
    while !rest.is_empty() {
        // A chunk that must be read whole stays within one part.
        let mut end = share.min(rest.len());
        while rest.get(end).is_some_and(|next| {
            !next.is_seekable_and_mapped() && std::ptr::eq(next.chunk, rest[end - 1].chunk)
        }) {
            end += 1;
        }
        parts.extend(rest.split_off(..end));
    }
    read_parts(&parts, request, batch)
}

fn read_parts(parts: &[&[Pick]], request: &Request, batch: &mut Batch) -> Result<()> {
    let gather = |part: &&[Pick]| {
        let mut batch = Batch::default();
        batch.buffer.limit = request.byte_limit.map(|all| all / parts.len());
        Pick::gather(part, downloads(request), &mut batch).map(|()| batch)
    };
    for part in map_in_parallel(parts, request.threads, gather) {
        batch.append(part?);
    }
    Ok(())
}
