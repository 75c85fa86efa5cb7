//! Reading records by number.

use std::borrow::Cow;

use super::Dataset;
use crate::error::{Error, Result};
use crate::format::codec::Codec;
use crate::shard::read::batch::{Batch, check_batch_size};
use crate::shard::read::{CheckLevel, Pick, REMOTE_READ_SIZE};
use crate::support::pool::map_in_parallel;

/// A thread is worth starting for about this many nanoseconds of work.
const WORK_PER_THREAD: u64 = 100_000;

impl Dataset {
    /// The record `number`. From a direct chunk, only that record is read and checked.
    pub fn get(&self, number: u64) -> Result<Vec<u8>> {
        self.get_into(number, &mut []).map(Cow::into_owned)
    }

    /// Lends the record `number` to `consume`, allocating nothing for it. An uncompressed record
    /// of a mapped file is not copied, so [that file must not change](crate::OpenOptions::mmap).
    #[inline]
    pub fn get_with<T>(&self, number: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.lend(number, self.catalog.options.may_borrow(), consume)
    }

    /// Unless it `may_borrow`, what `consume` gets is a private copy that was checked as such.
    #[inline]
    pub(crate) fn lend<T>(
        &self,
        number: u64,
        may_borrow: bool,
        consume: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let shard = self.catalog.shard_of(number)?;
        let pick = shard.pick(number);
        let consume = if pick.is_best_read_alone(1) {
            match pick.lend(may_borrow, consume)? {
                Ok(result) => return Ok(result),
                Err(consume) => consume,
            }
        } else {
            consume
        };
        self.get_from_whole_chunk(pick, consume)
    }

    #[inline(never)]
    fn get_from_whole_chunk<T>(&self, pick: Pick, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let Pick { shard, chunk, number } = pick;
        if let Some(gap) = chunk.lost() {
            return Err(gap.clone().into());
        }
        let read = |indices| {
            let mut batch = Batch::default();
            shard.read_chunk(chunk, None, indices, CheckLevel::Records, &mut batch)?;
            batch.gaps.pop().map_or(Ok(batch), |gap| Err(Error::from(gap)))
        };
        let index = pick.index();
        if chunk.is_direct() {
            return read(index..index + 1).map(|batch| consume(&batch[0]));
        }
        let first = number - u64::from(index);
        let batch =
            self.catalog.solid_chunks.get_or_make(first.into(), || read(0..chunk.header.count))?;
        Ok(consume(&batch[index as usize]))
    }

    /// The records with these `numbers`, in that order, repeats included. Each chunk is decoded
    /// once, and a large batch uses several threads. There may be up to
    /// [`MAX_BATCH_RECORDS`](crate::MAX_BATCH_RECORDS).
    pub fn get_batch(&self, numbers: &[u64]) -> Result<Batch> {
        check_batch_size(numbers.len() as u64)?;
        let (mut batch, threads) = (Batch::default(), self.catalog.threads());
        batch.may_borrow = self.catalog.options.may_borrow();
        batch.gather_in_pieces(numbers, |numbers, piece| self.gather(numbers, threads, piece))?;
        batch.into_intact()
    }

    /// Fills an empty `batch` with a span for each of `numbers`, and linked gaps for those that are lost.
    pub(crate) fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        if threads == 1 && self.read_if_one_chunk(numbers, batch)? {
            return Ok(());
        }
        let known = numbers.iter().filter(|&&number| number < self.len());
        self.catalog.open_ahead(known.map(|&number| self.catalog.ranges.find(number)))?;
        let mut shards = Vec::with_capacity(numbers.len());
        for &number in numbers {
            shards.push(self.catalog.shard_of(number)?);
        }
        let mut picks: Vec<Pick> =
            shards.iter().zip(numbers).map(|(shard, &n)| shard.pick(n)).collect();
        if picks.iter().all(Pick::is_direct_and_mapped) {
            gather_in_parts(&picks, threads, batch)?;
            batch.link_gaps(numbers);
            return Ok(());
        }
        picks.sort_unstable_by_key(|pick| pick.number);
        picks.dedup_by_key(|pick| pick.number);
        gather_in_parts(&picks, threads, batch)?;
        let place = |number| picks.partition_point(|pick| pick.number < number);
        batch.spans = numbers.iter().map(|&number| batch.spans[place(number)]).collect();
        batch.link_gaps(numbers);
        Ok(())
    }

    /// If `numbers` are all the records of one chunk, in order, reads them as a scan does.
    fn read_if_one_chunk(&self, numbers: &[u64], batch: &mut Batch) -> Result<bool> {
        let [first, _, ..] = *numbers else { return Ok(false) };
        if !numbers.iter().copied().eq(first..first.saturating_add(numbers.len() as u64)) {
            return Ok(false);
        }
        let shard = self.catalog.shard_of(first)?;
        let pick @ Pick { chunk, .. } = shard.pick(first);
        let is_whole = pick.index() == 0 && chunk.header.count as usize == numbers.len();
        if !is_whole || chunk.lost().is_some() {
            return Ok(false);
        }
        shard.read_chunks(&[(chunk, 0..chunk.header.count)], CheckLevel::Records, batch)?;
        batch.link_gaps(numbers);
        Ok(true)
    }
}

/// Roughly how many nanoseconds a record takes to read.
fn read_cost(pick: &Pick) -> u64 {
    let header = &pick.chunk.header;
    let size = header.decoded / if pick.chunk.is_direct() { header.count } else { 1 };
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

fn gather_in_parts(picks: &[Pick], threads: usize, batch: &mut Batch) -> Result<()> {
    if batch.is_exact && threads > 1 && picks.first().is_some_and(|pick| pick.shard.is_remote()) {
        // Chunks that are not neighbours share no request, so none should wait for another.
        let are_neighbours = |a: &Pick, b: &Pick| {
            std::ptr::eq(a.shard, b.shard) && b.chunk.position <= a.chunk.extent().end
        };
        return gather_parts(&Vec::from_iter(picks.chunk_by(are_neighbours)), threads, batch);
    }
    // There are more parts than threads, so that a thread that starts late does not delay the end.
    let parts = worthwhile_parts(picks).min(8 * threads as u64) as usize;
    if parts <= 1 || threads == 1 {
        return Pick::gather(picks, batch);
    }
    let (mut rest, share, mut parts) = (picks, picks.len().div_ceil(parts), Vec::new());
    while !rest.is_empty() {
        // A chunk that must be read whole stays within one part.
        let mut end = share.min(rest.len());
        while rest.get(end).is_some_and(|next| {
            !next.is_direct_and_mapped() && std::ptr::eq(next.chunk, rest[end - 1].chunk)
        }) {
            end += 1;
        }
        parts.extend(rest.split_off(..end));
    }
    gather_parts(&parts, threads, batch)
}

fn gather_parts(parts: &[&[Pick]], threads: usize, batch: &mut Batch) -> Result<()> {
    let (may_borrow, is_exact) = (batch.may_borrow, batch.is_exact);
    let limit = batch.buffer.limit.map(|all| all / parts.len());
    let gather = |part: &&[Pick]| {
        let mut batch = Batch::default();
        (batch.may_borrow, batch.is_exact, batch.buffer.limit) = (may_borrow, is_exact, limit);
        Pick::gather(part, &mut batch).map(|()| batch)
    };
    for part in map_in_parallel(parts, threads, gather) {
        batch.append(part?);
    }
    Ok(())
}
