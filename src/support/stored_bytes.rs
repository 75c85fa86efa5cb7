//! Stored bytes, which may lie in a mapped file that another process can change.
//!
//! The compiler assumes that the bytes behind a `&[u8]` stay as they are, so no reference to such a
//! file is ever made. Its bytes are copied out, and only the copies are checked and decoded.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::buffer::{Buffer, NoMemory};
use super::prefetch::prefetch_range;

/// A slice of ordinary memory, or a range of memory that may change at any time.
#[derive(Clone, Copy)]
pub(crate) struct StoredBytes<'a> {
    start: *const u8,
    len: usize,
    may_change: bool,
    lifetime: PhantomData<&'a [u8]>,
}

// SAFETY: like a `&[u8]`, it only reads, and the memory is readable from any thread.
unsafe impl Send for StoredBytes<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for StoredBytes<'_> {}

impl<'a> From<&'a [u8]> for StoredBytes<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), may_change: false, lifetime: PhantomData }
    }
}

impl Default for StoredBytes<'_> {
    #[inline]
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl<'a> StoredBytes<'a> {
    /// # Safety
    /// The `len` bytes from `start` must stay mapped and readable for `'a`. Their values may change.
    #[inline]
    pub(crate) unsafe fn changing(start: *const u8, len: usize) -> Self {
        Self { start, len, may_change: true, lifetime: PhantomData }
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn get(self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len).then(|| self.part(range))
    }

    /// As much of `range` as there is.
    #[inline]
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len);
        let start = range.start.min(end);
        Self { start: self.start.wrapping_add(start), len: end - start, ..self }
    }

    /// All but the first `count` bytes.
    #[inline]
    pub(crate) fn skip(self, count: usize) -> Self {
        self.part(count..self.len)
    }

    /// `None` if the bytes may change.
    #[inline]
    pub(crate) fn as_slice(self) -> Option<&'a [u8]> {
        // SAFETY: unless they may change, the bytes are a part of a `&'a [u8]`.
        (!self.may_change).then(|| unsafe { std::slice::from_raw_parts(self.start, self.len) })
    }

    /// The bytes as a slice. If they may change, that is a copy which replaces the contents of `room`.
    #[inline]
    pub(crate) fn settle<'b>(self, room: &'b mut Buffer) -> Result<&'b [u8], NoMemory>
    where
        'a: 'b,
    {
        if let Some(bytes) = self.as_slice() {
            return Ok(bytes);
        }
        room.clear();
        self.append_to(room)?;
        Ok(room)
    }

    #[inline]
    pub(crate) fn byte(self, at: usize) -> Option<u8> {
        // SAFETY: the byte is readable, and a volatile read assumes nothing about its value.
        self.get(at..at.wrapping_add(1)).map(|byte| unsafe { byte.start.read_volatile() })
    }

    /// The little-endian number in the eight bytes from `at` on.
    #[inline]
    pub(crate) fn word(self, at: usize) -> Option<u64> {
        #[repr(C, packed)]
        struct Unaligned(u64);
        let bytes = self.get(at..at.wrapping_add(8))?;
        // SAFETY: as in `byte`. The type has an alignment of 1, and any bits are a value of it.
        Some(u64::from_le(unsafe { bytes.start.cast::<Unaligned>().read_volatile() }.0))
    }

    pub(crate) fn starts_with(self, prefix: &[u8]) -> bool {
        prefix.iter().enumerate().all(|(at, &byte)| self.byte(at) == Some(byte))
    }

    #[inline]
    pub(crate) fn prefetch(self) {
        prefetch_range(self.start, self.len);
    }

    #[inline]
    pub(crate) fn append_to(self, buffer: &mut Buffer) -> Result<(), NoMemory> {
        self.copy_to(buffer.spare(self.len)?);
        buffer.advance(self.len);
        Ok(())
    }

    /// Fills `room`, which must have the same length.
    #[inline]
    pub(crate) fn copy_to(self, room: &mut [u8]) {
        // SAFETY: the types have one layout, and `initialize` writes only initialised bytes.
        self.initialize(unsafe { &mut *(ptr::from_mut(room) as *mut [MaybeUninit<u8>]) });
    }

    /// Like [`copy_to`](Self::copy_to), and returns the copy.
    #[inline]
    pub(crate) fn initialize(self, room: &mut [MaybeUninit<u8>]) -> &[u8] {
        type Memcpy = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
        unsafe extern "C" {
            fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
        }
        static MEMCPY: Memcpy = memcpy;

        assert_eq!(room.len(), self.len);
        // SAFETY: the source is readable, and `room` is as long and exclusive, so it is filled. The
        // volatile read hides which function is called. The compiler therefore treats the call as it
        // does `read`, and cannot replace a later read of the copy with one of the source.
        unsafe {
            ptr::read_volatile(&MEMCPY)(room.as_mut_ptr().cast(), self.start.cast(), self.len);
            room.assume_init_ref()
        }
    }
}
