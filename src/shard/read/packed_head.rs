//! Reads the head of a packed chunk, and keeps it for the next row that is read alone.
//!
//! The heads that are kept take at most a sixteenth of the memory.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceNonZeroUsize;

use super::chunk_decode::Scratch;
use super::{Chunk, Shard};
use crate::error::Result;
use crate::format::packed::{Frame, Head};
use crate::storage::map::usable_memory;
use crate::support::buffer::Buffer;

/// Most heads are shorter than this, and so take one read.
const USUAL_SIZE: usize = 2 << 10;
/// The heads of all the open datasets take at most this share of the memory. Any others are read again
/// for each row.
const MEMORY_SHARE: u64 = 16;

static KEPT_SIZE: AtomicUsize = AtomicUsize::new(0);

/// A head that counts in [`KEPT_SIZE`].
pub(crate) struct KeptHead(Head);

impl Drop for KeptHead {
    fn drop(&mut self) {
        KEPT_SIZE.fetch_sub(self.0.schema.size(), Ordering::Relaxed);
    }
}

fn has_room() -> bool {
    static BUDGET: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let share = || usize::try_from(usable_memory() / MEMORY_SHARE).ok().and_then(NonZeroUsize::new);
    let budget = BUDGET.get_or_init(|| share().unwrap_or(NonZeroUsize::MAX));
    KEPT_SIZE.load(Ordering::Relaxed) < budget.get()
}

impl Chunk {
    #[inline]
    pub(super) fn kept_head(&self) -> Option<&Head> {
        self.head.get().map(|kept| &kept.0)
    }
}

impl Shard {
    /// `None` if the head is damaged.
    #[inline]
    pub(super) fn packed_head<'a>(
        &self,
        chunk: &'a Chunk,
        scratch: &mut Scratch,
    ) -> Result<Option<Cow<'a, Head>>> {
        match chunk.kept_head() {
            Some(head) => Ok(Some(Cow::Borrowed(head))),
            None => self.read_head(chunk, scratch),
        }
    }

    #[cold]
    fn read_head<'a>(
        &self,
        chunk: &'a Chunk,
        scratch: &mut Scratch,
    ) -> Result<Option<Cow<'a, Head>>> {
        let (header, mut bytes) = (&chunk.header, Buffer::default());
        self.read_part(chunk, 0..USUAL_SIZE.min(header.stored as usize), &mut bytes)?;
        let Ok(frame) = Frame::parse(header, &bytes) else { return Ok(None) };
        self.read_part(chunk, bytes.len()..frame.head_len().max(bytes.len()), &mut bytes)?;
        let Ok(head) = Head::parse(header, &bytes, &mut scratch.decompressor) else {
            return Ok(None);
        };
        if !has_room() {
            return Ok(Some(Cow::Owned(head)));
        }
        KEPT_SIZE.fetch_add(head.schema.size(), Ordering::Relaxed);
        // If another thread was quicker, its head stays and this one is dropped.
        let _ = chunk.head.set(Box::new(KeptHead(head)));
        Ok(chunk.kept_head().map(Cow::Borrowed))
    }
}
