//! Chunk headers, and the chain that they form.

use std::ops::Range;

use super::codec::Codec;
use super::hash::{hash64, mix};
use super::layout::Layout;
use super::{
    DecodeError, MAX_CHUNK_RECORDS, MAX_CHUNK_SIZE, MAX_CHUNKS, MAX_NUMBER, MAX_RECORD_SIZE,
    MAX_SECTION_SIZE, array_at, ensure, envelope, section,
};

pub(crate) const HEADER_LEN: usize = 72;
pub(crate) const MARKER: [u8; 2] = [0xc5, 0x9d];

/// What a chunk holds. Any byte parses; [`ChunkHeader::check`] says whether we can read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kind(pub u8);

impl Kind {
    pub(crate) const METADATA: Self = Self(1);
    pub(crate) const DICTIONARY: Self = Self(2);
    pub(crate) const DIRECT: Self = Self(3);
    pub(crate) const SOLID: Self = Self(4);
    pub(crate) const INDEX: Self = Self(5);
    pub(crate) const PACKED: Self = Self(6);

    pub(crate) fn holds_records(self) -> bool {
        Layout::of(self).is_some()
    }

    fn is_skippable(self) -> bool {
        self.0 >= 0x80
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChunkHeader {
    pub kind: Kind,
    pub codec: Codec,
    pub count: u32,
    /// Bytes of the body in the file.
    pub stored: u32,
    /// Bytes of all the records, or of the section, once decoded.
    pub decoded: u32,
    pub first: u64,
    pub offset: u64,
    pub body_hash: u64,
    pub digest: u128,
    /// Marks the chunk as part of one shard; zero before the first record.
    pub stamp: u64,
    /// The CRC of the header before this one.
    pub link: u32,
    pub crc: u32,
}

impl ChunkHeader {
    pub(crate) fn to_bytes(self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..2].copy_from_slice(&MARKER);
        bytes[2] = self.kind.0;
        bytes[3] = self.codec.0;
        bytes[4..8].copy_from_slice(&self.count.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.stored.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.decoded.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.first.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.offset.to_le_bytes());
        bytes[32..40].copy_from_slice(&self.body_hash.to_le_bytes());
        bytes[40..56].copy_from_slice(&self.digest.to_le_bytes());
        bytes[56..64].copy_from_slice(&self.stamp.to_le_bytes());
        bytes[64..68].copy_from_slice(&self.link.to_le_bytes());
        bytes[68..].copy_from_slice(&self.crc.to_le_bytes());
        bytes
    }

    /// Parses the header at the start of `bytes`, and checks its CRC and its limits.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, DecodeError> {
        let bytes: &[u8; HEADER_LEN] =
            bytes.first_chunk().ok_or(DecodeError::Damaged("a chunk header is cut off"))?;
        let header = Self {
            kind: Kind(bytes[2]),
            codec: Codec(bytes[3]),
            count: u32::from_le_bytes(array_at(bytes, 4)),
            stored: u32::from_le_bytes(array_at(bytes, 8)),
            decoded: u32::from_le_bytes(array_at(bytes, 12)),
            first: u64::from_le_bytes(array_at(bytes, 16)),
            offset: u64::from_le_bytes(array_at(bytes, 24)),
            body_hash: u64::from_le_bytes(array_at(bytes, 32)),
            digest: u128::from_le_bytes(array_at(bytes, 40)),
            stamp: u64::from_le_bytes(array_at(bytes, 56)),
            link: u32::from_le_bytes(array_at(bytes, 64)),
            crc: u32::from_le_bytes(array_at(bytes, 68)),
        };
        let intact = bytes.starts_with(&MARKER) && crc32fast::hash(&bytes[..68]) == header.crc;
        ensure(intact, "a chunk header is damaged")?;
        header.check()?;
        Ok(header)
    }

    fn check(&self) -> Result<(), DecodeError> {
        let (count, stored, decoded) =
            (self.count as usize, self.stored as usize, self.decoded as usize);
        let records_fit = (1..=MAX_CHUNK_RECORDS).contains(&count)
            && decoded <= if count == 1 { MAX_RECORD_SIZE } else { MAX_CHUNK_SIZE };
        let section_fits = |limit| count == 0 && stored <= decoded && decoded <= limit;
        let fits = match self.kind {
            _ if let Some(layout) = self.layout() => records_fit && layout.allows_size(self),
            Kind::METADATA | Kind::DICTIONARY => section_fits(MAX_SECTION_SIZE),
            Kind::INDEX => section_fits(MAX_CHUNKS * section::INDEX_ENTRY_LEN) && stored == decoded,
            kind if kind.is_skippable() => section_fits(MAX_SECTION_SIZE),
            _ => return Err(DecodeError::Newer("kind of chunk")),
        };
        if !self.codec.is_known() && !self.kind.is_skippable() {
            return Err(DecodeError::Newer("codec"));
        }
        ensure(
            fits && self.first <= MAX_NUMBER && self.offset <= MAX_NUMBER,
            "a chunk header states sizes beyond the limits of the format",
        )
    }

    /// Ties the check word with this `number` to one place in one chunk of one shard.
    #[inline]
    pub(super) fn check_mask(&self, number: u32) -> u32 {
        mix(u64::from(self.crc) << 32 | u64::from(number)) as u32
    }

    /// Bytes of header and body.
    pub(crate) fn len(&self) -> u64 {
        HEADER_LEN as u64 + u64::from(self.stored)
    }

    /// The offset of whatever follows the chunk.
    pub(crate) fn end(&self) -> u64 {
        self.offset + self.len()
    }

    pub(crate) fn records(&self) -> Range<u64> {
        self.first..self.first + u64::from(self.count)
    }
}

/// What the next chunk header of a shard must say, given those before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chain {
    pub offset: u64,
    pub records: u64,
    pub stamp: u64,
    /// The version of the format that the chunks so far need.
    pub version: u32,
    link: u32,
}

impl Chain {
    pub(crate) fn new() -> Self {
        let offset = envelope::HEADER_LEN as u64;
        Self { offset, records: 0, stamp: 0, version: 1, link: envelope::first_link() }
    }

    /// Gives `header` the next place in the shard, and its CRC.
    pub(crate) fn append(&mut self, header: &mut ChunkHeader) {
        self.place(header);
        header.crc = crc32fast::hash(&header.to_bytes()[..68]);
        self.pass(header);
    }

    /// Moves past `header` if it is the one that belongs next.
    pub(crate) fn follow(&mut self, header: &ChunkHeader) -> Result<(), DecodeError> {
        let mut placed = *header;
        self.place(&mut placed);
        ensure(placed == *header, "a chunk is out of place, or comes from another shard")?;
        self.pass(header);
        Ok(())
    }

    fn place(&self, header: &mut ChunkHeader) {
        (header.offset, header.first, header.link) = (self.offset, self.records, self.link);
        header.stamp = if self.records == 0 && header.kind.holds_records() {
            hash64(self.link.into(), &header.body_hash.to_le_bytes()) | 1
        } else {
            self.stamp
        };
    }

    fn pass(&mut self, header: &ChunkHeader) {
        let (offset, records) = (header.end(), header.records().end);
        let version = self.version.max(header.version());
        *self = Self { offset, records, stamp: header.stamp, version, link: header.crc };
    }
}
