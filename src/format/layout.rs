//! The ways in which a chunk can lay out its records, and what each means for its stored bytes.
//!
//! `shard/read/layout.rs` chooses the reader for each, and `shard/write/chunk_encode.rs` chooses
//! among them. All other code asks this type, and names no layout.

use super::chunk::{ChunkHeader, Kind};
use super::codec::Codec;
use super::hash::hash64;
use super::{direct, packed, solid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Each record is compressed and checked alone.
    Direct,
    /// All the records are compressed and checked as one block.
    Solid,
    /// The records are rows of a table, with a few bits for each value.
    Packed,
}

impl Layout {
    /// `None` if chunks of this kind hold no records.
    #[inline]
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::DIRECT => Some(Self::Direct),
            Kind::SOLID => Some(Self::Solid),
            Kind::PACKED => Some(Self::Packed),
            _ => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Solid => "solid",
            Self::Packed => "packed",
        }
    }

    /// The first version of the format that has it.
    pub(crate) fn version(self) -> u32 {
        match self {
            Self::Direct | Self::Solid => 1,
            Self::Packed => 2,
        }
    }

    /// Whether the size of the body agrees with the rest of `header`.
    pub(super) fn allows_size(self, header: &ChunkHeader) -> bool {
        let stored = header.stored as usize;
        match self {
            Self::Direct => direct::body_lens(header).contains(&stored),
            Self::Solid => stored <= solid::max_plain_len(header),
            Self::Packed => packed::allows_size(header),
        }
    }
}

impl ChunkHeader {
    #[inline]
    pub(crate) fn layout(&self) -> Option<Layout> {
        Layout::of(self.kind)
    }

    /// Whether one record can be read without the others.
    #[inline]
    pub(crate) fn is_seekable(&self) -> bool {
        matches!(self.layout(), Some(Layout::Direct | Layout::Packed))
    }

    pub(crate) fn is_solid(&self) -> bool {
        self.layout() == Some(Layout::Solid)
    }

    /// Whether the records lie in the file as they are.
    #[inline]
    pub(crate) fn is_raw(&self) -> bool {
        self.layout() == Some(Layout::Direct) && self.codec == Codec::NONE
    }

    /// The first version of the format that has such chunks.
    pub(crate) fn version(&self) -> u32 {
        self.layout().map_or(1, Layout::version)
    }

    /// Whether every byte of `body` is as it was written. This decodes no record.
    pub(crate) fn matches_body(&self, body: &[u8]) -> bool {
        match self.layout() {
            Some(Layout::Direct) => {
                direct::body_is_intact(self, body) && direct::checks_add_up(self, body)
            }
            Some(Layout::Packed) => packed::body_is_intact(self, body),
            Some(Layout::Solid) | None => hash64(0, body) == self.body_hash,
        }
    }
}
