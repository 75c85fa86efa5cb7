//! The stored bytes, as pure functions over slices: headers, chunks, the index, the manifest, the
//! codecs and the `fields` encoding. Nothing here does I/O, so a decoder reports a [`DecodeError`]
//! and its caller adds the file and the offset. `SPEC.md` is the reference.

pub(crate) mod checkpoint;
pub(crate) mod chunk;
pub(crate) mod cleanup_note;
pub(crate) mod codec;
pub(crate) mod direct;
pub(crate) mod encoding;
pub(crate) mod envelope;
pub mod fields;
pub(crate) mod hash;
pub mod json;
pub(crate) mod key_index;
pub(crate) mod layout;
pub(crate) mod length_index;
pub(crate) mod manifest;
pub(crate) mod measure;
pub(crate) mod names;
pub(crate) mod packed;
pub(crate) mod parity;
pub(crate) mod revised_name;
pub(crate) mod saved_view;
pub(crate) mod section;
pub(crate) mod sniff;
pub(crate) mod solid;
pub mod varint;

use crate::error::{Error, ErrorKind, RESTORE_OR_REPAIR};
use crate::support::buffer::NoMemory;

/// The largest record, 1 GiB. Writers refuse more, and readers never allocate more for one.
pub const MAX_RECORD_SIZE: usize = 1 << 30;

/// The most record bytes in a chunk of several records.
pub(crate) const MAX_CHUNK_SIZE: usize = 64 << 20;
pub(crate) const MAX_CHUNK_RECORDS: usize = 1 << 20;
pub(crate) const MAX_CHUNKS: usize = 1 << 22;
/// The largest decoded size of metadata, a dictionary or a skippable chunk.
pub(crate) const MAX_SECTION_SIZE: usize = 16 << 20;
/// The bound on record numbers and file offsets, which keeps them exact in any JSON reader.
pub(crate) const MAX_NUMBER: u64 = 1 << 53;

/// Why bytes could not be decoded. The caller makes an [`Error`] of it, with file and offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecodeError {
    Damaged(&'static str),
    /// The bytes pass their checksum but use the named thing, which this version lacks.
    Newer(&'static str),
    NoMemory(usize),
}

impl From<NoMemory> for DecodeError {
    fn from(NoMemory(size): NoMemory) -> Self {
        Self::NoMemory(size)
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Damaged(cause) => Self::corrupt(cause).with_remedy(RESTORE_OR_REPAIR),
            DecodeError::Newer(what) => {
                let message = format!("written by a newer recshard (unknown {what})");
                Self::new(ErrorKind::Unsupported, message).with_remedy("upgrade recshard")
            }
            DecodeError::NoMemory(size) => NoMemory(size).into(),
        }
    }
}

#[inline]
pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::Damaged(otherwise)) }
}

/// The `N` bytes at `at`, in a structure whose length the caller has checked.
#[inline]
pub(crate) fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}
