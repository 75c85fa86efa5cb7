//! Reads a shard file from its start to its end, and checks every byte without decoding a record.
//!
//! The manifest vouches for the index, and the index has each chunk's header with the hash of its body.
//! So this goes as fast as the storage does, whatever the codec.

use std::ops::Range;

use super::read::fetch::Window;
use super::read::open::{foreign, read_index};
use crate::error::{Error, RESTORE_OR_REPAIR, Result};
use crate::format::DecodeError;
use crate::format::chunk::{ChunkHeader, HEADER_LEN, Kind};
use crate::format::envelope::{self, Footer};
use crate::format::manifest::ShardInfo;
use crate::format::section::Index;
use crate::parity::healer::ShardHealer;
use crate::storage::location::{Access, Location, OpenFile};
use crate::support::buffer::Buffer;

/// A piece is whole chunks of about this size. A local one stays in the processor's cache.
const LOCAL_PIECE: u64 = 512 << 10;
const REMOTE_PIECE: u64 = 16 << 20;

/// Gives `take` all the bytes of the `listed` shard, piece by piece, each after its check. Damage to the
/// file at `location` is an error, unless the `healer` makes up for it.
pub(crate) fn read_checked(
    location: &Location,
    listed: &ShardInfo,
    healer: Option<ShardHealer>,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let file = match location.open(&Access::default(), Some(listed)) {
        Err(error) if error.is_not_found() => {
            let missing = Error::corrupt("the shard is missing").in_file(location);
            Err(missing.with_remedy(RESTORE_OR_REPAIR))
        }
        file => Ok(file?),
    };
    let source = Source { file, healer };
    let Index { header: last, entries: mut chunks } = source.read(|file| {
        let index = read_index(&mut Window::new(file))?;
        let is_listed = index.identity() == listed.identity.0 && file.size() == listed.bytes;
        is_listed.then_some(index).ok_or_else(|| foreign(file))
    })?;
    chunks.push(last);
    let version = chunks.iter().map(ChunkHeader::version).fold(1, u32::max);

    let size = if location.path().is_some() { LOCAL_PIECE } else { REMOTE_PIECE };
    let (mut rest, mut start, mut bytes) = (&chunks[..], 0, Buffer::default());
    while !rest.is_empty() {
        let count = 1 + rest[1..].partition_point(|chunk| chunk.end() - start <= size);
        let piece;
        (piece, rest) = rest.split_at(count);
        let end = rest.first().map_or(listed.bytes, |next| next.offset);
        source.read(|file| {
            bytes.clear();
            file.fetch_into(start..end, &mut bytes)?;
            first_fault(piece, version, start..end, &bytes)
                .map_or(Ok(()), |(at, cause)| Err(file.place(DecodeError::Damaged(cause), at)))
        })?;
        take(&bytes)?;
        start = end;
    }
    Ok(())
}

/// A shard's file, or why there is none, and its parity.
struct Source {
    file: Result<OpenFile>,
    healer: Option<ShardHealer>,
}

impl Source {
    /// Runs `step` on the file. If it finds damage twice, it runs on what the parity gives.
    fn read<T>(&self, mut step: impl FnMut(&OpenFile) -> Result<T>) -> Result<T> {
        let mut attempt = || self.file.as_ref().map_err(Error::clone).and_then(&mut step);
        let again = match attempt() {
            Err(error) if error.is_corrupt() => attempt(),
            read => read,
        };
        let (fault, healer) = match (again, &self.healer) {
            (Err(fault), Some(healer)) if fault.is_corrupt() => (fault, healer),
            (read, _) => return read,
        };
        let Some(healed) = healer.open()? else { return Err(healer.explain(fault)?) };
        match step(&healed) {
            Err(error) if error.is_corrupt() => Err(fault),
            read => read.inspect(|_| healer.warn(fault)),
        }
    }
}

/// The offset and the cause of the first damage in `bytes`, which are to be this `range` of the file:
/// the `chunks`, with the file's header before the first of all and its footer after the index.
fn first_fault(
    chunks: &[ChunkHeader],
    version: u32,
    range: Range<u64>,
    bytes: &[u8],
) -> Option<(u64, &'static str)> {
    if bytes.len() as u64 != range.end - range.start {
        return Some((range.start, "the shard is cut off"));
    } else if range.start == 0
        && !(1..=version).any(|own| bytes.starts_with(&envelope::header(own)))
    {
        return Some((0, "the file header is damaged"));
    }
    chunks.iter().find_map(|chunk| {
        let (header, rest) = bytes[(chunk.offset - range.start) as usize..].split_at(HEADER_LEN);
        let (body, after) = rest.split_at(chunk.stored as usize);
        let footer = || Footer::after(chunk, version).to_bytes();
        if header != chunk.to_bytes() || !chunk.matches_body(body) {
            Some((chunk.offset, "a chunk is damaged"))
        } else if chunk.kind == Kind::INDEX && after != footer() {
            Some((chunk.end(), "the footer is damaged"))
        } else {
            None
        }
    })
}
