//! Chooses the reader that suits the layout of a chunk.

use super::batch::Batch;
use super::chunk_decode::{Body, Outcome, Scratch};
use super::gather::Downloads;
use super::{Pick, direct, packed};
use crate::error::Result;
use crate::format::layout::Layout;
use crate::support::buffer::NoMemory;

impl Body<'_> {
    /// Adds a span to `batch` for each of `indices`, which are distinct and ascending. Those that fail
    /// are lost.
    pub(crate) fn decode(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        batch.spans.reserve(indices.size_hint().0);
        match self.header.layout() {
            Some(Layout::Direct) => self.decode_direct(indices, batch, scratch),
            Some(Layout::Packed) => self.decode_packed(indices, batch, scratch),
            Some(Layout::Solid) | None => self.decode_solid(indices, batch, scratch),
        }
    }
}

impl Pick<'_> {
    /// Reads the record alone, and lends it to `consume`. Gives `consume` back if that is not possible
    /// or a check fails, so that the caller can take the slow path that says why.
    #[inline]
    pub(crate) fn lend<T, F: FnOnce(&[u8]) -> T>(&self, consume: F) -> Result<Result<T, F>> {
        match self.chunk.header.layout() {
            Some(Layout::Direct) => direct::lend(self, consume),
            Some(Layout::Packed) => packed::lend(self, consume),
            Some(Layout::Solid) | None => Ok(Err(consume)),
        }
    }
}

/// Sets the spans of those `picks` that are best read without the rest of their chunks, and pass their
/// checks. The others stay lost.
pub(super) fn gather_alone(
    picks: &[Pick],
    downloads: Downloads,
    batch: &mut Batch,
    scratch: &mut Scratch,
) -> Result<()> {
    let is_alike = |a: &Pick, b: &Pick| {
        a.chunk.header.kind == b.chunk.header.kind
            && (std::ptr::eq(a.shard, b.shard) || (a.shard.is_mapped() && b.shard.is_mapped()))
    };
    let mut first = 0;
    for alike in picks.chunk_by(is_alike) {
        let Pick { shard, chunk, .. } = alike[0];
        let read = match chunk.header.layout() {
            Some(Layout::Direct) => direct::gather(alike, first, downloads, batch, scratch),
            Some(Layout::Packed) => packed::gather(alike, first, downloads, batch, scratch),
            Some(Layout::Solid) | None => Ok(()),
        };
        // Reading the whole chunks heals a file that has changed, or reports it.
        read.or_else(|error| if shard.is_local_change(&error) { Ok(()) } else { Err(error) })?;
        first += alike.len();
    }
    Ok(())
}
