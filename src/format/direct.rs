//! The direct layout: a table, then records that each decode and check on their own.

use std::mem::MaybeUninit;
use std::ops::{Range, RangeInclusive};

use super::chunk::ChunkHeader;
use super::codec::{Codec, Compressor, Decompressor, Dictionary};
use super::hash::{copy_and_hash128, copy_over_and_hash128, hash64, hash128};
use super::{DecodeError, ensure, varint};
use crate::support::buffer::Buffer;
use crate::support::stored_bytes::StoredBytes;

const ENTRY_LEN: usize = 8;
pub(crate) const OUT_OF_BOUNDS: DecodeError =
    DecodeError::Damaged("the record's table entry is damaged, or its bytes are cut off");

pub(crate) fn table_len(header: &ChunkHeader) -> usize {
    header.count as usize * ENTRY_LEN
}

/// The body sizes that agree with the rest of `header`.
pub(crate) fn body_lens(header: &ChunkHeader) -> RangeInclusive<usize> {
    let (table, count) = (table_len(header), header.count as usize);
    let raw = table.saturating_add(header.decoded as usize);
    if header.codec == Codec::NONE { raw..=raw } else { table + count..=raw.saturating_add(count) }
}

/// Appends an entry whose check word is still zero, since the body hash is taken with zeros there.
#[inline]
pub(crate) fn push_entry(table: &mut Vec<u8>, end: usize) {
    table.extend_from_slice(&(end as u64).to_le_bytes());
}

/// Appends `record` as it stands in a compressed chunk.
pub(crate) fn push_compressed(payload: &mut Vec<u8>, record: &[u8], compressor: &mut Compressor) {
    let size = record.len() as u64;
    let shrunk = compressor.shrink(record).filter(|s| s.len() + varint::len(size) <= record.len());
    varint::put(payload, if shrunk.is_some() { size } else { 0 });
    payload.extend_from_slice(shrunk.unwrap_or(record));
}

/// The body hash, from a table whose check words are zero.
pub(crate) fn body_hash(blank_table: &[u8], payload: &[u8]) -> u64 {
    hash64(hash64(0, blank_table), payload)
}

/// Whether the whole of a stored body matches its hash, and its table spans the payload.
pub(crate) fn body_is_intact(header: &ChunkHeader, body: &[u8]) -> bool {
    body.split_at_checked(table_len(header)).is_some_and(|(table, payload)| {
        let mut blank = table.to_vec();
        blank.chunks_exact_mut(ENTRY_LEN).for_each(|entry| entry[4..].fill(0));
        blank.ends_with(&(payload.len() as u64).to_le_bytes())
            && body_hash(&blank, payload) == header.body_hash
    })
}

/// Whether the check words of an intact `body` agree with the chunk's digest. Each holds the low bits of
/// a record's hash, and the digest is the sum of those hashes, so no record has to be decoded.
pub(crate) fn checks_add_up(header: &ChunkHeader, body: &[u8]) -> bool {
    let entries = body[..table_len(header)].as_chunks::<ENTRY_LEN>().0.iter().zip(0..);
    let hash =
        |(&entry, index)| (u64::from_le_bytes(entry) >> 32) as u32 ^ header.check_mask(index);
    entries.map(hash).fold(0, u32::wrapping_add) == header.digest as u32
}

/// Fills in the check words, once the header has its CRC.
pub(crate) fn seal_table(header: &ChunkHeader, table: &mut [u8], record_hashes: &[u32]) {
    for ((entry, hash), index) in table.chunks_exact_mut(ENTRY_LEN).zip(record_hashes).zip(0..) {
        entry[4..].copy_from_slice(&(hash ^ header.check_mask(index)).to_le_bytes());
    }
}

/// Where one record lies in the body, and what it must hash to.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub stored: Range<usize>,
    hash: u32,
}

impl Entry {
    /// The part of the body that [`Entry::parse`] needs: this entry and the one before it.
    #[inline]
    pub(crate) fn place(index: u32) -> Range<usize> {
        index.saturating_sub(1) as usize * ENTRY_LEN..(index as usize + 1) * ENTRY_LEN
    }

    #[inline(always)]
    pub(crate) fn parse(
        header: &ChunkHeader,
        index: u32,
        bytes: StoredBytes,
    ) -> Result<Self, DecodeError> {
        let word = |at| bytes.word(at).ok_or(OUT_OF_BOUNDS);
        let (before, own) = match (index, bytes.len()) {
            (0, ENTRY_LEN) => (0, word(0)?),
            (1.., 16) => (word(0)?, word(ENTRY_LEN)?),
            _ => return Err(OUT_OF_BOUNDS),
        };
        let (start, end, check) = (before as u32, own as u32, (own >> 32) as u32);
        let table = table_len(header);
        if start > end || end as usize > header.stored as usize - table {
            return Err(OUT_OF_BOUNDS);
        }
        let stored = table + start as usize..table + end as usize;
        Ok(Self { stored, hash: check ^ header.check_mask(index) })
    }

    #[inline(always)]
    pub(crate) fn find(
        header: &ChunkHeader,
        index: u32,
        body: StoredBytes,
    ) -> Result<Self, DecodeError> {
        Self::parse(header, index, body.get(Self::place(index)).ok_or(OUT_OF_BOUNDS)?)
    }

    #[inline]
    pub(crate) fn stored_in<'a>(
        &self,
        body: StoredBytes<'a>,
    ) -> Result<StoredBytes<'a>, DecodeError> {
        // An empty record can be read even if the body was cut before its offset.
        let stored = body.part(self.stored.clone());
        if stored.len() == self.stored.len() { Ok(stored) } else { Err(OUT_OF_BOUNDS) }
    }

    /// Checks a decoded record, and returns its hash.
    #[inline(always)]
    pub(crate) fn verify(&self, record: &[u8]) -> Result<u128, DecodeError> {
        let hash = hash128(record);
        ensure(hash as u32 == self.hash, "checksum mismatch")?;
        Ok(hash)
    }

    /// Copies a raw record, and returns the copy if that passes the check. `next` is prefetched.
    #[inline]
    pub(crate) fn verify_into<'a>(
        &self,
        record: StoredBytes,
        room: &'a mut [MaybeUninit<u8>],
        next: StoredBytes,
    ) -> Option<&'a [u8]> {
        let (copy, hash) = copy_and_hash128(record, room, next);
        (hash as u32 == self.hash).then_some(copy)
    }

    /// Like [`verify_into`](Self::verify_into), and appends the copy to `out` if it passes.
    #[inline]
    pub(crate) fn verify_onto(
        &self,
        record: StoredBytes,
        out: &mut Buffer,
        next: StoredBytes,
    ) -> Result<(), DecodeError> {
        let hash = copy_over_and_hash128(record, out.spare(record.len())?, next);
        ensure(hash as u32 == self.hash, "checksum mismatch").map(|()| out.advance(record.len()))
    }

    /// Decodes and checks a record of at most `limit` bytes, appends it to `out`, and returns
    /// its hash. A failure leaves `out` as it was.
    #[inline]
    pub(crate) fn decode(
        &self,
        (codec, dictionary): (Codec, Option<&Dictionary>),
        mut stored: StoredBytes,
        limit: usize,
        decompressor: &mut Decompressor,
        out: &mut Buffer,
    ) -> Result<u128, DecodeError> {
        let size = if codec == Codec::NONE { Some(0) } else { take_size(&mut stored) };
        let size = size.filter(|&size| size <= limit as u64);
        let start = out.len();
        match size.ok_or(DecodeError::Damaged("the record's size is damaged"))? as usize {
            0 => stored.append_to(out)?,
            size => decompressor.expand_stored(codec, dictionary, stored, (size, size), out)?,
        }
        self.verify(&out[start..]).inspect_err(|_| out.truncate(start))
    }
}

/// Takes the size off the front of a record of a compressed chunk.
#[inline]
fn take_size(stored: &mut StoredBytes) -> Option<u64> {
    let mut copy = [0; 10];
    for (at, byte) in copy.iter_mut().enumerate() {
        *byte = stored.byte(at)?;
        if *byte < 0x80 {
            *stored = stored.skip(at + 1);
            break;
        }
    }
    varint::take(&mut &copy[..])
}
