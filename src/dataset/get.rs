//! Reading records by number.

use std::borrow::Cow;
use std::thread;

use super::Dataset;
use crate::error::{Error, Result};
use crate::format::codec::Codec;
use crate::shard::batch::Batch;
use crate::shard::{Pick, Scrutiny};
use crate::support::process;

/// A thread is worth starting for about this many nanoseconds of work.
const WORK_PER_THREAD: u64 = 100_000;

impl Dataset {
    /// The record `number`. From a direct chunk, only that record is read and checked.
    pub fn get(&self, number: u64) -> Result<Vec<u8>> {
        self.get_with(number, <[u8]>::to_vec)
    }

    /// Like [`get`](Self::get), with no copy of an uncompressed record in a mapped file.
    #[inline]
    pub fn get_cow(&self, number: u64) -> Result<Cow<'_, [u8]>> {
        if let Cow::Borrowed(shard) = self.catalog.shard_of(number)?
            && let Some(record) = shard.pick(number).in_place()
        {
            return Ok(record.into());
        }
        self.get(number).map(Cow::Owned)
    }

    /// Lends the record `number` to `consume`, allocating nothing for it.
    #[inline]
    pub fn get_with<T>(&self, number: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let shard = self.catalog.shard_of(number)?;
        let pick = shard.pick(number);
        let consume = if pick.chunk.is_direct() {
            match pick.lend(consume)? {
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
            shard.read_chunk(chunk, indices, Scrutiny::Records, &mut batch)?;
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
    /// once, and a large batch uses several threads.
    pub fn get_batch(&self, numbers: &[u64]) -> Result<Batch> {
        let mut batch = Batch::default();
        self.gather(numbers, self.catalog.options.threads, &mut batch)?;
        match batch.spans.iter().position(|span| span.is_lost()) {
            Some(place) => Err(batch.gap_of(numbers[place]).clone().into()),
            None => Ok(batch),
        }
    }

    /// Fills an empty `batch` with a span for each of `numbers`, and gaps for those that are lost.
    pub(super) fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        let mut shards = Vec::with_capacity(numbers.len());
        for &number in numbers {
            shards.push(self.catalog.shard_of(number)?);
        }
        let mut picks: Vec<Pick> =
            shards.iter().zip(numbers).map(|(shard, &n)| shard.pick(n)).collect();
        if picks.iter().all(Pick::is_at_hand) {
            return gather_in_parts(&picks, threads, batch);
        }
        picks.sort_unstable_by_key(|pick| pick.number);
        picks.dedup_by_key(|pick| pick.number);
        gather_in_parts(&picks, threads, batch)?;
        let place = |number| picks.partition_point(|pick| pick.number < number);
        batch.spans = numbers.iter().map(|&number| batch.spans[place(number)]).collect();
        Ok(())
    }
}

/// Roughly how many nanoseconds a record takes to read.
fn effort(pick: &Pick) -> u64 {
    let header = &pick.chunk.header;
    let size = header.decoded / if pick.chunk.is_direct() { header.count } else { 1 };
    let decoding = if header.codec == Codec::NONE { size / 16 } else { 300 + size };
    u64::from(decoding) + if pick.shard.is_mapped() { 0 } else { 1000 }
}

fn gather_in_parts(picks: &[Pick], threads: usize, batch: &mut Batch) -> Result<()> {
    let effort = picks.first().map_or(0, effort) * picks.len() as u64;
    let parts = match (effort / WORK_PER_THREAD) as usize {
        0 | 1 => 1,
        worthwhile => worthwhile.min(process::threads(threads)),
    };
    if parts == 1 {
        return Pick::gather(picks, batch);
    }
    let (mut rest, share) = (picks, picks.len().div_ceil(parts));
    let mut parts = std::iter::from_fn(|| {
        let last = rest.get(share.min(rest.len()).checked_sub(1)?)?;
        let after = rest.iter().skip(share);
        let same_chunk = after.take_while(|p| !p.is_at_hand() && std::ptr::eq(p.chunk, last.chunk));
        rest.split_off(..(share + same_chunk.count()).min(rest.len()))
    });
    let gather = |part| {
        let mut batch = Batch::default();
        Pick::gather(part, &mut batch).map(|()| batch)
    };
    thread::scope(|scope| {
        let own = parts.next().unwrap_or_default();
        let start = |part| (part, thread::Builder::new().spawn_scoped(scope, move || gather(part)));
        let others: Vec<_> = parts.map(start).collect();
        Pick::gather(own, batch)?;
        for (part, thread) in others {
            batch.append(match thread {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
                }
                Err(_) => gather(part)?,
            });
        }
        Ok(())
    })
}
