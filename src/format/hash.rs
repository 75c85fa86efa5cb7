//! The hashes of the format.

use std::fmt;
use std::iter::Sum;
use std::mem::MaybeUninit;
use std::ops::Add;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use twox_hash::xxhash3_128::{RawHasher, SecretBuffer};
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::support::stored_bytes::StoredBytes;

/// How many bytes ahead of the hash to prefetch. The hardware's prefetcher stops at each page.
pub(crate) const LOOKAHEAD: usize = 4096;

#[inline]
pub(crate) fn hash128(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// Copies bytes that are not in the cache to `room`, and gives the copy and its [`hash128`], in
/// one pass over memory. The `next` bytes to be hashed are prefetched on the way; the first
/// [`LOOKAHEAD`] of `bytes` must have been.
#[inline]
pub(crate) fn copy_and_hash128<'a>(
    bytes: StoredBytes,
    room: &'a mut [MaybeUninit<u8>],
    next: StoredBytes,
) -> (&'a [u8], u128) {
    if bytes.len() <= LOOKAHEAD && next.is_empty() {
        let copy = bytes.initialize(room);
        return (copy, hash128(copy));
    }
    let hash = copy_and_hash_in_pieces(bytes, room, next);
    // SAFETY: the call has written all of `room`.
    (unsafe { room.assume_init_ref() }, hash)
}

/// Like [`copy_and_hash128`], for room that is initialised.
#[inline]
pub(crate) fn copy_over_and_hash128(
    bytes: StoredBytes,
    room: &mut [u8],
    next: StoredBytes,
) -> u128 {
    // SAFETY: the types have one layout, and the call writes only initialised bytes.
    let room = unsafe { &mut *(std::ptr::from_mut(room) as *mut [MaybeUninit<u8>]) };
    copy_and_hash128(bytes, room, next).1
}

fn copy_and_hash_in_pieces(
    bytes: StoredBytes,
    copy: &mut [MaybeUninit<u8>],
    next: StoredBytes,
) -> u128 {
    const PIECE: usize = 1024;
    assert_eq!(bytes.len(), copy.len());
    let (mut ahead, mut next) = (bytes.skip(LOOKAHEAD), next.part(0..LOOKAHEAD));
    let mut hasher = RawHasher::new(SecretBuffer::default());
    for (at, copy) in (0..).step_by(PIECE).zip(copy.chunks_mut(PIECE)) {
        if ahead.is_empty() {
            ahead = std::mem::take(&mut next);
        }
        ahead.part(0..PIECE).prefetch();
        ahead = ahead.skip(PIECE);
        hasher.write(bytes.part(at..at + PIECE).initialize(copy));
    }
    ahead.prefetch();
    next.prefetch();
    hasher.finish_128()
}

pub(crate) fn hash64(seed: u64, bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, bytes)
}

/// One step of SplitMix64: a bijection that spreads every input bit over the output.
#[inline]
pub fn mix(value: u64) -> u64 {
    let mut x = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// A 128-bit content digest or identity, shown as 32 hex digits.
///
/// The content digest of some records is the sum of theirs, so it does not depend on their
/// order, sharding or compression.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub(crate) u128);

impl Digest {
    /// The content digest of one record.
    pub fn of(record: &[u8]) -> Self {
        Self(hash128(record))
    }
}

impl Add for Digest {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        u128::from_str_radix(&text, 16).map(Self).map_err(de::Error::custom)
    }
}

/// Stores a `u64` as 16 hex digits, since many JSON readers round large numbers.
pub(crate) mod hex64 {
    use super::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{value:016x}"))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(de::Error::custom)
    }
}
