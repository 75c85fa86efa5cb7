//! Reads rows of packed chunks as records. Each row is taken from a checked copy of its group.

use std::ops::Range;

use super::batch::{Batch, Span};
use super::chunk_decode::{Body, Outcome, Scratch, lose};
use super::gather::Downloads;
use super::{Chunk, Pick};
use crate::error::Result;
use crate::format::chunk::ChunkHeader;
use crate::format::hash::hash128;
use crate::format::packed::{DAMAGED_GROUP, FRAME_LEN, Frame, Group, Head, PADDING};
use crate::format::{DecodeError, ensure};
use crate::storage::sigbus;
use crate::support::buffer::{Buffer, NoMemory};
use crate::support::pool::map_in_parallel;
use crate::support::stored_bytes::StoredBytes;

/// How many rows have their cache misses under way at once.
const PREFETCH_LEAD: usize = 8;
/// How many heads are downloaded at once.
const HEAD_THREADS: usize = 16;

/// The group that was read last, which the next row often needs again.
pub(super) struct LastGroup<'a> {
    copy: &'a mut Buffer,
    /// The address of its chunk's header, and its rows. They are none until it has passed its check.
    held: (*const ChunkHeader, Range<u32>),
}

impl<'a> LastGroup<'a> {
    pub(super) fn new(copy: &'a mut Buffer) -> Self {
        Self { copy, held: (std::ptr::null(), 0..0) }
    }

    /// The checked bytes from the row `index` on, or `None` if its group is damaged. `read` appends a
    /// range of the body.
    #[inline(always)]
    pub(super) fn row<E: From<NoMemory>>(
        &mut self,
        (header, frame): (&ChunkHeader, &Frame),
        index: u32,
        read: impl FnOnce(Range<usize>, &mut Buffer) -> Result<(), E>,
    ) -> Result<Option<&[u8]>, E> {
        if !std::ptr::eq(self.held.0, header) || !self.held.1.contains(&index) {
            let group = frame.group_of(index);
            self.held.1 = 0..0;
            self.copy.truncate(0);
            read(group.stored.clone(), self.copy)?;
            if group.verify(header, self.copy).is_err() {
                return Ok(None);
            }
            self.copy.push(&[0; PADDING])?;
            self.held = (header, group.rows);
        }
        Ok(Some(&self.copy[(index - self.held.1.start) as usize * frame.row_len()..]))
    }
}

/// Appends the record of the row that starts `row`, and gives its place in `out`.
#[inline]
fn push_record(head: &Head, row: &[u8], out: &mut Buffer) -> Result<Range<usize>, NoMemory> {
    let start = out.len();
    let len = head.schema.write_record(row, out.spare(head.schema.record_room())?);
    out.advance(len);
    Ok(start..start + len)
}

impl Body<'_> {
    pub(super) fn decode_packed(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        Scratch { decompressor, plain, .. }: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let (header, mut outcome) = (self.header, Outcome::default());
        let mut parse_head = || {
            let frame = Frame::parse(header, self.table.part(0..FRAME_LEN).settle(plain)?)?;
            Head::parse(header, self.table.part(0..frame.head_len()).settle(plain)?, decompressor)
        };
        let head = match parse_head() {
            Ok(head) => head,
            Err(error) => {
                let lost = lose(error, &mut outcome.failure)?;
                batch.spans.extend(indices.map(|_| lost));
                return Ok(outcome);
            }
        };
        let mut last = LastGroup::new(plain);
        for index in indices {
            let read = |range, copy: &mut Buffer| self.bytes.part(range).append_to(copy);
            let mut decode = || -> Result<Span, DecodeError> {
                let fits = |size| {
                    ensure(size <= header.decoded as usize, "the rows exceed their stated size")
                };
                fits(outcome.size)?;
                let row = last.row((header, &head.frame), index, read)?.ok_or(DAMAGED_GROUP)?;
                let place = push_record(&head, row, &mut batch.buffer)?;
                outcome.size += place.len();
                fits(outcome.size)?;
                if self.needs_digest {
                    let hash = hash128(&batch.buffer[place.clone()]);
                    outcome.digest = outcome.digest.wrapping_add(hash);
                }
                Ok(Span::new(Span::OWN, place))
            };
            let span = decode().or_else(|error| lose(error, &mut outcome.failure))?;
            batch.spans.push(span);
        }
        Ok(outcome)
    }
}

pub(super) fn lend<T, F: FnOnce(&[u8]) -> T>(pick: &Pick, consume: F) -> Result<Result<T, F>> {
    Scratch::with(|scratch| {
        let mut record = std::mem::take(&mut scratch.stored);
        let read = for_each_row(&[*pick], scratch, |_, head, row| {
            Ok(push_record(head, row, &mut record).is_ok())
        });
        let result = match read {
            Ok(true) => Ok(Ok(consume(&record))),
            Err(error) if !pick.shard.is_local_change(&error) => Err(error),
            _ => Ok(Err(consume)),
        };
        scratch.stored = record;
        result
    })
}

/// Gives `take` the place of each of `picks`, its head, and the checked bytes from its row on. Returns
/// `false` as soon as `take` does, or a check fails.
#[inline]
pub(super) fn for_each_row(
    picks: &[Pick],
    scratch: &mut Scratch,
    mut take: impl FnMut(usize, &Head, &[u8]) -> Result<bool>,
) -> Result<bool> {
    let prefetch = |pick: &Pick| {
        if let Some((head, body)) = pick.chunk.kept_head().zip(pick.shard.mapped_body(pick.chunk)) {
            body.part(head.frame.group_of(pick.index()).stored).prefetch();
        }
    };
    sigbus::keep_installed();
    picks.iter().take(PREFETCH_LEAD).for_each(prefetch);
    let mut copy = std::mem::take(&mut scratch.plain);
    let (mut last, mut at) = (LastGroup::new(&mut copy), 0);
    for of_chunk in picks.chunk_by(|a, b| std::ptr::eq(a.chunk, b.chunk)) {
        let Pick { shard, chunk, .. } = of_chunk[0];
        let Some(head) = shard.packed_head(chunk, scratch)? else { return Ok(false) };
        for pick in of_chunk {
            picks.get(at + PREFETCH_LEAD).inspect(|pick| prefetch(pick));
            let read = |range, copy: &mut Buffer| shard.read_part(chunk, range, copy);
            match last.row((&chunk.header, &head.frame), pick.index(), read)? {
                Some(row) if take(at, &head, row)? => at += 1,
                _ => return Ok(false),
            }
        }
    }
    scratch.plain = copy;
    Ok(true)
}

/// Sets the spans from `first` on, as far as `picks` are best read alone and pass their checks.
pub(super) fn gather(
    picks: &[Pick],
    first: usize,
    downloads: Downloads,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    if !picks[0].shard.is_mapped() {
        return gather_fetched(picks, first, downloads, batch, scratch);
    }
    // A row that fails its check is stepped over, so that it takes no others to the slow path.
    let mut start = 0;
    while start < picks.len() {
        let mut read = 0;
        for_each_row(&picks[start..], scratch, |at, head, row| {
            let place = push_record(head, row, &mut batch.buffer)?;
            (batch.spans[first + start + at], read) = (Span::new(Span::OWN, place), at + 1);
            Ok(true)
        })?;
        start += read + 1;
    }
    Ok(())
}

/// Fetches the groups of `picks`, which are of one shard and ascending, in the chunks where that beats
/// fetching everything.
fn gather_fetched(
    picks: &[Pick],
    mut first: usize,
    downloads: Downloads,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    let (shard, mut sparse) = (picks[0].shard, Vec::new());
    for of_chunk in picks.chunk_by(|a, b| std::ptr::eq(a.chunk, b.chunk)) {
        let (chunk, runs) = (of_chunk[0].chunk, of_chunk.chunk_by(|a, b| a.number + 1 == b.number));
        let is_sparse = match downloads.skips_range_merging && shard.is_remote() {
            // The groups at the ends of a run have other rows too.
            true => of_chunk.len() + 32 * runs.count() < chunk.header.count as usize / 8 * 7,
            false => of_chunk[0].is_best_read_alone(of_chunk.len()),
        };
        if is_sparse && chunk.extent().end <= shard.file.size() {
            sparse.push((first, chunk, of_chunk));
        }
        first += of_chunk.len();
    }
    let head_of = |chunk, scratch: &mut Scratch| shard.packed_head(chunk, scratch);
    let heads: Result<Vec<_>> = if shard.is_remote() {
        let download = |&(_, chunk, _): &(_, _, _)| Scratch::with(|own| head_of(chunk, own));
        map_in_parallel(&sparse, HEAD_THREADS, download).into_iter().collect()
    } else {
        sparse.iter().map(|&(_, chunk, _)| head_of(chunk, scratch)).collect()
    };
    let heads = heads?;

    let mut groups: Vec<(usize, &Chunk, &Head, Group, &[Pick])> = Vec::new();
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (&(mut at, chunk, mut rest), head) in sparse.iter().zip(&heads) {
        while let (Some(head), Some(next)) = (head, rest.first()) {
            let group = head.frame.group_of(next.index());
            let count = rest.iter().take_while(|pick| pick.index() < group.rows.end).count();
            match (ranges.last_mut(), chunk.in_file(group.stored.clone())) {
                (Some(last), range) if last.end == range.start => last.end = range.end,
                (_, range) => ranges.push(range),
            }
            groups.push((at, chunk, head, group, &rest[..count]));
            (at, rest) = (at + count, &rest[count..]);
        }
    }
    let mut fetched = Buffer::default();
    downloads.fetch(&shard.file, &ranges, &mut fetched)?;
    let (mut rest, mut last) =
        (StoredBytes::from(&fetched[..]), LastGroup::new(&mut scratch.plain));
    for (at, chunk, head, group, picks) in groups {
        let read =
            |range: Range<usize>, copy: &mut Buffer| rest.part(0..range.len()).append_to(copy);
        for (at, pick) in (at..).zip(picks) {
            if let Some(row) = last.row((&chunk.header, &head.frame), pick.index(), read)? {
                batch.spans[at] = Span::new(Span::OWN, push_record(head, row, &mut batch.buffer)?);
            }
        }
        rest = rest.skip(group.stored.len());
    }
    Ok(())
}
