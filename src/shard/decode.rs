//! Decodes and checks chosen records of a chunk body that is in memory.

use std::cell::Cell;

use super::batch::{Batch, Span};
use crate::format::chunk::{ChunkHeader, Kind};
use crate::format::codec::{Codec, Decompressor, Dictionary};
use crate::format::direct::Entry;
use crate::format::{Flaw, solid};
use crate::support::buffer::{Buffer, NoMemory};

/// What a thread reuses from one read to the next.
#[derive(Default)]
pub(super) struct Scratch {
    pub decompressor: Decompressor,
    pub stored: Buffer,
    pub plain: Buffer,
    bounds: Vec<usize>,
}

impl Scratch {
    /// Lends the thread's scratch space. A nested call gets a fresh one.
    #[inline]
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });
        let mut scratch = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut scratch);
        scratch.stored.clear();
        scratch.plain.clear();
        let _ = SCRATCH.try_with(|cell| cell.set(Some(scratch)));
        result
    }
}

/// A chunk's stored body, possibly cut short.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub header: &'a ChunkHeader,
    pub dictionary: Option<&'a Dictionary>,
    pub bytes: &'a [u8],
    /// The body as its table sees it. It differs from `bytes` when bytes were inserted or
    /// deleted between the table and the records.
    pub table: &'a [u8],
    /// The batch's home that holds `bytes`, and where, if raw records can stay there.
    pub resident: Option<(u32, usize)>,
}

/// The sums over the records that were read, and the first failure among the others.
#[derive(Default)]
pub(super) struct Outcome {
    pub failure: Option<&'static str>,
    digest: u128,
    size: usize,
}

impl Outcome {
    /// Whether the records of a whole chunk add up to what its header says.
    pub(super) fn agrees_with(&self, header: &ChunkHeader) -> bool {
        (self.digest, self.size) == (header.digest, header.decoded as usize)
    }

    #[cold]
    fn fail(&mut self, flaw: Flaw) -> Result<Span, NoMemory> {
        match flaw {
            Flaw::NoMemory(size) => return Err(NoMemory(size)),
            Flaw::Damaged(cause) | Flaw::Newer(cause) => self.failure.get_or_insert(cause),
        };
        Ok(Span::LOST)
    }
}

impl<'a> Body<'a> {
    pub(super) fn new(
        header: &'a ChunkHeader,
        dictionary: Option<&'a Dictionary>,
        bytes: &'a [u8],
    ) -> Self {
        Self { header, dictionary, bytes, table: bytes, resident: None }
    }

    /// Adds a span to `batch` for each of `indices`, which are distinct. Those that fail are lost.
    pub(super) fn decode(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let mut outcome = Outcome::default();
        batch.spans.reserve(indices.size_hint().0);
        if self.header.kind == Kind::SOLID {
            return self.decode_solid(indices, batch, scratch);
        }
        let resident = self.resident.filter(|_| self.header.codec == Codec::NONE);
        for index in indices {
            let limit = (self.header.decoded as usize).saturating_sub(outcome.size);
            let span = match self.decode_direct(index, resident, limit, &mut batch.buffer, scratch)
            {
                Ok((span, hash, size)) => {
                    outcome.digest = outcome.digest.wrapping_add(hash);
                    outcome.size += size;
                    span
                }
                Err(flaw) => outcome.fail(flaw)?,
            };
            batch.spans.push(span);
        }
        Ok(outcome)
    }

    #[inline(always)]
    fn decode_direct(
        &self,
        index: u32,
        resident: Option<(u32, usize)>,
        limit: usize,
        out: &mut Buffer,
        scratch: &mut Scratch,
    ) -> Result<(Span, u128, usize), Flaw> {
        let entry = Entry::find(self.header, index, self.table)?;
        let stored = entry.stored_in(self.bytes)?;
        if let Some((home, base)) = resident {
            let span = Span::new(home, base + entry.stored.start..base + entry.stored.end);
            return Ok((span, entry.verify(stored)?, stored.len()));
        }
        let (start, coding) = (out.len(), (self.header.codec, self.dictionary));
        let hash = entry.decode(coding, stored, limit, &mut scratch.decompressor, out)?;
        Ok((Span::new(Span::OWN, start..out.len()), hash, out.len() - start))
    }

    fn decode_solid(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        Scratch { decompressor, bounds, .. }: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let Self { header, dictionary, bytes, .. } = *self;
        let mut outcome =
            Outcome { failure: None, digest: header.digest, size: header.decoded as usize };
        match solid::decode(header, dictionary, bytes, decompressor, &mut batch.buffer, bounds) {
            Ok(()) => batch.spans.extend(
                indices.map(|i| Span::new(Span::OWN, bounds[i as usize]..bounds[i as usize + 1])),
            ),
            Err(flaw) => {
                let lost = outcome.fail(flaw)?;
                batch.spans.extend(indices.map(|_| lost));
            }
        }
        Ok(outcome)
    }
}
