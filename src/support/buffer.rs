//! A growable byte buffer for sizes that come from files.

use std::ops::Deref;

use crate::error::{Error, ErrorKind};

/// An allocation of this many bytes was refused.
#[derive(Clone, Copy, Debug)]
pub struct NoMemory(pub usize);

impl From<NoMemory> for Error {
    fn from(NoMemory(size): NoMemory) -> Self {
        Self::new(
            ErrorKind::TooLarge,
            format!("{size} bytes of memory are needed but not available"),
        )
    }
}

/// Like `to_vec`, but a lack of memory is an error.
#[inline]
pub(crate) fn try_to_vec(bytes: &[u8]) -> Result<Vec<u8>, NoMemory> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).or(Err(NoMemory(bytes.len())))?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// Like `Vec::with_capacity`, but a lack of memory is an error.
pub(crate) fn try_with_capacity<T>(count: usize) -> Result<Vec<T>, NoMemory> {
    let mut items = Vec::new();
    try_reserve(&mut items, count).map(|()| items)
}

/// Like `Vec::reserve`, but a lack of memory is an error.
#[inline]
pub fn try_reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), NoMemory> {
    // The method of `Vec` is a call even when there is room.
    if items.capacity() - items.len() >= more {
        return Ok(());
    }
    let needed = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).or(Err(NoMemory(needed)))
}

/// Fails unless `size` bytes could be allocated now. It goes before work that would abort without them.
pub(crate) fn check_available(size: usize) -> Result<(), NoMemory> {
    try_with_capacity::<u8>(size).map(|untouched| drop(std::hint::black_box(untouched)))
}

/// Unlike a `Vec`, a buffer lends out its spare room without clearing it, and a failure to grow
/// is an error. Room that is never written is never touched, so a false size costs nothing.
#[derive(Default)]
pub(crate) struct Buffer {
    room: Vec<u8>,
    len: usize,
    /// The buffer refuses to grow beyond this size, as if memory had run out.
    pub limit: Option<usize>,
}

impl Buffer {
    /// The `size` bytes after the contents, to be filled and then kept with [`Self::advance`].
    #[inline]
    pub(crate) fn spare(&mut self, size: usize) -> Result<&mut [u8], NoMemory> {
        if self.room.len() - self.len < size {
            self.grow(size)?;
        }
        Ok(&mut self.room[self.len..self.len + size])
    }

    #[cold]
    fn grow(&mut self, extra: usize) -> Result<(), NoMemory> {
        let (needed, limit) = (self.len.saturating_add(extra), self.limit.unwrap_or(usize::MAX));
        if needed > limit {
            return Err(NoMemory(needed));
        }
        let size = (self.room.len() * 2).clamp(needed, limit);
        let mut room = bytemuck::try_zeroed_vec(size).or(Err(NoMemory(size)))?;
        room[..self.len].copy_from_slice(self);
        self.room = room;
        Ok(())
    }

    #[inline]
    pub(crate) fn advance(&mut self, filled: usize) {
        self.len += filled;
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<(), NoMemory> {
        self.spare(bytes.len())?.copy_from_slice(bytes);
        self.advance(bytes.len());
        Ok(())
    }

    #[inline]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Empties the buffer, and gives back the memory that an outsized record took.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
        if self.room.len() > 32 << 20 {
            self.room = Vec::new();
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.len]
    }
}
