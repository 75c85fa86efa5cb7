//! What the layouts share to decode chosen records of a chunk body that is in memory.

use std::cell::Cell;
use std::sync::Mutex;

use super::batch::Span;
use crate::format::DecodeError;
use crate::format::chunk::ChunkHeader;
use crate::format::codec::{Decompressor, Dictionary};
use crate::support::buffer::{Buffer, NoMemory};
use crate::support::stored_bytes::StoredBytes;

/// What a thread reuses from one read to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    pub decompressor: Decompressor,
    pub stored: Buffer,
    pub plain: Buffer,
    pub bounds: Vec<usize>,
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
    /// The body as its table or its head sees it. It differs from `bytes` when bytes were inserted or
    /// deleted between that and the records.
    pub table: StoredBytes<'a>,
    /// If raw records need no copy, the batch's region that holds `bytes` and their offset in it.
    /// Those bytes must be ones that cannot change.
    pub resident: Option<(u32, usize)>,
    /// Whether the outcome must have the digest, even if the checks do not hash the records.
    pub needs_digest: bool,
}

/// The sums over the records that were read, and the first failure among the others.
#[derive(Default)]
pub(crate) struct Outcome {
    pub failure: Option<&'static str>,
    pub(super) digest: u128,
    pub(super) size: usize,
}

impl Outcome {
    /// Whether the records of a whole chunk add up to what its header says.
    pub(crate) fn agrees_with(&self, header: &ChunkHeader) -> bool {
        (self.digest, self.size) == (header.digest, header.decoded as usize)
    }
}

/// Notes why a record is lost, unless the reason is a lack of memory.
#[cold]
pub(super) fn lose(
    error: DecodeError,
    failure: &mut Option<&'static str>,
) -> Result<Span, NoMemory> {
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
        Self { header, dictionary, bytes, table: bytes, resident: None, needs_digest: false }
    }
}
