//! Reads fields of packed chunks as cells, without making records.
//!
//! This is only a short cut. It gives nothing unless all the rows are packed and pass their checks,
//! and the caller then reads the records, which heals or reports any damage.

use std::ops::Range;

use super::chunk_decode::Scratch;
use super::packed::for_each_row;
use super::{CheckLevel, Chunk, Pick, Shard};
use crate::error::Result;
use crate::format::chunk::HEADER_LEN;
use crate::format::fields::cells::Cells;
use crate::format::layout::Layout;
use crate::format::packed::schema::Unpacker;
use crate::format::packed::{Head, PADDING};
use crate::storage::sigbus;
use crate::support::buffer::Buffer;

/// The cells of one read take at most this many bytes, and so do the values among them.
const MAX_SIZE: usize = 256 << 20;

impl Chunk {
    pub(crate) fn has_cells(&self) -> bool {
        self.header.layout() == Some(Layout::Packed)
    }
}

/// `None` if the cells of `count` rows would take too much memory.
fn unpacker_for(names: &[String], count: usize) -> Option<Unpacker<'_>> {
    (count.saturating_mul(names.len()) <= MAX_SIZE / 9).then_some(())?;
    Unpacker::new(names, count)
}

/// The cells of `picks`, which may be in any order, for each of `names`.
pub(crate) fn gather_cells(picks: &[Pick], names: &[String]) -> Result<Option<Vec<Cells>>> {
    let unpacker =
        picks.iter().all(|pick| pick.chunk.has_cells()).then(|| unpacker_for(names, picks.len()));
    let Some(mut unpacker) = unpacker.flatten() else { return Ok(None) };
    let mut size = 0;
    let push = |_, head: &Head, row: &[u8]| {
        unpacker.push_row(&head.schema, row);
        size += head.schema.record_room();
        Ok(size <= MAX_SIZE)
    };
    let is_whole = Scratch::with(|scratch| for_each_row(picks, scratch, push))?;
    Ok(is_whole.then_some(unpacker.columns))
}

impl Shard {
    /// The cells of a range of rows in each of some neighbouring chunks, for each of `names`.
    pub(crate) fn read_cells(
        &self,
        wanted: &[(&Chunk, Range<u32>)],
        names: &[String],
        check_level: CheckLevel,
    ) -> Result<Option<Vec<Cells>>> {
        let count = wanted.iter().map(|(_, rows)| rows.len()).sum();
        let is_packed = wanted.iter().all(|(chunk, _)| chunk.has_cells() && chunk.slip == 0);
        let (Some(mut unpacker), Some(((first, _), (last, _)))) = (
            is_packed.then(|| unpacker_for(names, count)).flatten(),
            wanted.first().zip(wanted.last()),
        ) else {
            return Ok(None);
        };
        Scratch::with(|Scratch { decompressor, stored, plain, .. }| {
            sigbus::keep_installed();
            self.read_range(first.position..last.extent().end, stored)?;
            let mut size = 0_usize;
            let mut unpack = |(chunk, rows): &(&Chunk, Range<u32>)| {
                let header = &chunk.header;
                let start = usize::try_from(chunk.position.checked_sub(first.position)?).ok()?;
                let (own_header, body) = stored.get(start..)?.split_at_checked(HEADER_LEN)?;
                (check_level == CheckLevel::Records || own_header == header.to_bytes())
                    .then_some(())?;
                let head = Head::parse(header, body, decompressor).ok()?;
                size = size.saturating_add(rows.len().saturating_mul(head.schema.record_room()));
                (size <= MAX_SIZE).then_some(())?;
                let skipped = checked_rows(chunk, &head, body, rows.clone(), plain)?;
                unpacker.push_rows(
                    &head.schema,
                    &plain[skipped..],
                    head.frame.row_len(),
                    rows.len(),
                );
                Some(())
            };
            let is_whole = wanted.iter().all(|part| unpack(part).is_some());
            Ok(is_whole.then_some(unpacker.columns))
        })
    }
}

/// Fills `out` with the checked groups that have the `rows`, without their check words. Returns where
/// the first of the rows starts there.
fn checked_rows(
    chunk: &Chunk,
    Head { frame, .. }: &Head,
    body: &[u8],
    rows: Range<u32>,
    out: &mut Buffer,
) -> Option<usize> {
    out.clear();
    for group in frame.groups(rows.clone()) {
        out.push(group.verify(&chunk.header, body.get(group.stored.clone())?).ok()?).ok()?;
    }
    out.push(&[0; PADDING]).ok()?;
    Some((rows.start - frame.group_of(rows.start).rows.start) as usize * frame.row_len())
}
