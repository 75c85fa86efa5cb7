//! Decodes and checks chosen records of a chunk body that is in memory.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;

use super::batch::{Batch, Span};
use crate::format::chunk::{ChunkHeader, Kind};
use crate::format::codec::{Codec, Decompressor, Dictionary};
use crate::format::direct::Entry;
use crate::format::hash::LOOKAHEAD;
use crate::format::{DecodeError, solid};
use crate::support::buffer::{Buffer, NoMemory};
use crate::support::stored_bytes::StoredBytes;

/// What a thread reuses from one read to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    pub decompressor: Decompressor,
    pub stored: Buffer,
    pub plain: Buffer,
    bounds: Vec<usize>,
}

/// The scratch space of threads that have ended. The threads of a batch live too briefly to pay
/// for a new codec context each. Nobody waits for the lock, so a fork cannot hang on it.
#[expect(clippy::vec_box, reason = "threads pass it around as a box")]
static SPARE: Mutex<Vec<Box<Scratch>>> = Mutex::new(Vec::new());
const MAX_SPARE: usize = 16;

struct ThreadScratch(Cell<Option<Box<Scratch>>>);

impl Drop for ThreadScratch {
    fn drop(&mut self) {
        if let (Some(mut scratch), Ok(mut spare)) = (self.0.take(), SPARE.try_lock())
            && spare.len() < MAX_SPARE
        {
            (scratch.stored, scratch.plain, scratch.bounds) = Default::default();
            scratch.decompressor.input = Buffer::default();
            spare.push(scratch);
        }
    }
}

impl Scratch {
    /// Lends the thread's scratch space. A nested call gets a fresh one.
    #[inline]
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SCRATCH: ThreadScratch = const { ThreadScratch(Cell::new(None)) });
        let own = SCRATCH.try_with(|held| held.0.take()).ok().flatten();
        let mut scratch = own.or_else(|| SPARE.try_lock().ok()?.pop()).unwrap_or_default();
        let result = work(&mut scratch);
        scratch.stored.clear();
        scratch.plain.clear();
        let _ = SCRATCH.try_with(|held| held.0.set(Some(scratch)));
        result
    }
}

/// A chunk's stored body, possibly cut short.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub header: &'a ChunkHeader,
    pub dictionary: Option<&'a Dictionary>,
    pub bytes: StoredBytes<'a>,
    /// The body as its table sees it. It differs from `bytes` when bytes were inserted or
    /// deleted between the table and the records.
    pub table: StoredBytes<'a>,
    /// If raw records need no copy, the batch's region that holds `bytes` and their offset in it.
    /// Those bytes must be ones that cannot change.
    pub resident: Option<(u32, usize)>,
}

/// The sums over the records that were read, and the first failure among the others.
pub(crate) struct Outcome {
    pub failure: Option<&'static str>,
    digest: u128,
    size: usize,
}

impl Outcome {
    /// Whether the records of a whole chunk add up to what its header says.
    pub(crate) fn agrees_with(&self, header: &ChunkHeader) -> bool {
        (self.digest, self.size) == (header.digest, header.decoded as usize)
    }
}

/// Notes why a record is lost, unless the reason is a lack of memory.
#[cold]
fn lose(error: DecodeError, failure: &mut Option<&'static str>) -> Result<Span, NoMemory> {
    match error {
        DecodeError::NoMemory(size) => return Err(NoMemory(size)),
        DecodeError::Damaged(cause) | DecodeError::Newer(cause) => failure.get_or_insert(cause),
    };
    Ok(Span::LOST)
}

impl<'a> Body<'a> {
    pub(crate) fn new(
        header: &'a ChunkHeader,
        dictionary: Option<&'a Dictionary>,
        bytes: StoredBytes<'a>,
    ) -> Self {
        Self { header, dictionary, bytes, table: bytes, resident: None }
    }

    /// Adds a span to `batch` for each of `indices`, which are distinct. Those that fail are lost.
    pub(crate) fn decode(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        batch.spans.reserve(indices.size_hint().0);
        if self.header.kind == Kind::SOLID {
            return self.decode_solid(indices, batch, scratch);
        }
        let is_whole = indices.size_hint().0 == self.header.count as usize;
        match self.resident.filter(|_| self.header.codec == Codec::NONE) {
            Some((region, base)) => {
                self.decode_direct(indices, &mut batch.spans, |entry, stored, _| {
                    let span =
                        Span::new(region, base + entry.stored.start..base + entry.stored.end);
                    Ok((span, entry.verify(stored.as_slice().unwrap_or_default())?, stored.len()))
                })
            }
            None if self.header.codec == Codec::NONE && is_whole => {
                self.copy_and_verify(indices, batch)
            }
            None => self.decode_direct(indices, &mut batch.spans, |entry, stored, limit| {
                let (out, coding) = (&mut batch.buffer, (self.header.codec, self.dictionary));
                let start = out.len();
                let hash = entry.decode(coding, stored, limit, &mut scratch.decompressor, out)?;
                Ok((Span::new(Span::OWN, start..out.len()), hash, out.len() - start))
            }),
        }
    }

    /// Copies a raw body to the batch, and checks the copies of its records. The copying runs only
    /// a little ahead of the hashing, so that the wait for memory overlaps with that.
    fn copy_and_verify(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
    ) -> Result<Outcome, NoMemory> {
        const PIECE: usize = 512;
        let (bytes, base) = (self.bytes, batch.buffer.len());
        let (room, mut copied) = (batch.buffer.spare(bytes.len())?, 0);
        let outcome = self.decode_direct(indices, &mut batch.spans, |entry, stored, _| {
            let Range { start, end } = entry.stored;
            while copied < bytes.len().min(end + PIECE) {
                let stop = bytes.len().min(copied + PIECE);
                bytes.part(copied + LOOKAHEAD..stop + LOOKAHEAD).prefetch();
                bytes.part(copied..stop).copy_to(&mut room[copied..stop]);
                copied = stop;
            }
            let hash = entry.verify(room.get(start..end).unwrap_or_default())?;
            Ok((Span::new(Span::OWN, base + start..base + end), hash, stored.len()))
        });
        batch.buffer.advance(copied);
        outcome
    }

    /// `read` gets a record's entry, its stored bytes and the most that it may decode to. It
    /// returns the record's place, hash and size.
    #[inline(always)]
    fn decode_direct(
        &self,
        indices: impl Iterator<Item = u32>,
        spans: &mut Vec<Span>,
        mut read: impl FnMut(&Entry, StoredBytes, usize) -> Result<(Span, u128, usize), DecodeError>,
    ) -> Result<Outcome, NoMemory> {
        // The compiler can keep these local copies in registers.
        let (header, table, bytes) = (*self.header, self.table, self.bytes);
        let (mut failure, mut digest, mut size) = (None, 0_u128, 0);
        for index in indices {
            let limit = (header.decoded as usize).saturating_sub(size);
            let record = Entry::find(&header, index, table)
                .and_then(|entry| read(&entry, entry.stored_in(bytes)?, limit));
            spans.push(match record {
                Ok((span, hash, len)) => {
                    (digest, size) = (digest.wrapping_add(hash), size + len);
                    span
                }
                Err(error) => lose(error, &mut failure)?,
            });
        }
        Ok(Outcome { failure, digest, size })
    }

    fn decode_solid(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        Scratch { decompressor, bounds, plain, .. }: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let Self { header, dictionary, bytes, .. } = *self;
        let bytes = bytes.settle(plain)?;
        let mut outcome =
            Outcome { failure: None, digest: header.digest, size: header.decoded as usize };
        match solid::decode(header, dictionary, bytes, decompressor, &mut batch.buffer, bounds) {
            Ok(()) => batch.spans.extend(
                indices.map(|i| Span::new(Span::OWN, bounds[i as usize]..bounds[i as usize + 1])),
            ),
            Err(error) => {
                let lost = lose(error, &mut outcome.failure)?;
                batch.spans.extend(indices.map(|_| lost));
            }
        }
        Ok(outcome)
    }
}
