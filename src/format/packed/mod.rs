//! The packed layout: records with fields, stored as rows of a few bits for each value.
//!
//! A body is a *head* and then *groups* of rows, each followed by its check word. The head has the
//! [`Frame`], which says where the groups are, and the [`Schema`], which says what the bits mean.
//! So reading one row takes the head, which a reader can keep, and one group.
//!
//! To write a chunk, `table.rs` takes its records apart, `coding.rs` finds the codes of each column,
//! and `pack.rs` lays them out.

mod coding;
mod number;
pub(crate) mod pack;
pub(crate) mod schema;
mod search;
mod table;

use std::ops::Range;

use self::schema::Schema;
use super::chunk::ChunkHeader;
use super::codec::{Codec, Decompressor};
use super::hash::hash64;
use super::{DecodeError, array_at, ensure};
use crate::support::buffer::Buffer;

pub(crate) const FRAME_LEN: usize = 16;
const CHECK_LEN: usize = 4;
const MAX_SCHEMA_LEN: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 13;
/// A row is read in words of this many bytes, so that many readable ones must follow it.
pub(crate) const PADDING: usize = 16;

const MALFORMED: DecodeError = DecodeError::Damaged("the head of a packed chunk is damaged");
pub(crate) const DAMAGED_GROUP: DecodeError =
    DecodeError::Damaged("checksum mismatch in a group of packed rows");

/// A packed chunk is never larger than an uncompressed direct one would be.
pub(super) fn allows_size(header: &ChunkHeader) -> bool {
    let most = header.decoded as usize + 8 * header.count as usize;
    header.codec != Codec::ZSTD_DICTIONARY && (FRAME_LEN..=most).contains(&(header.stored as usize))
}

/// The sizes of the parts of a body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    schema_stored: u32,
    schema_len: u32,
    row_len: u32,
    /// A power of two.
    group_rows: u32,
    count: u32,
}

impl Frame {
    /// Parses the start of a body. Only the check of the head shows whether the result is right.
    pub(crate) fn parse(header: &ChunkHeader, bytes: &[u8]) -> Result<Self, DecodeError> {
        let bytes = bytes.first_chunk::<FRAME_LEN>().ok_or(MALFORMED)?;
        let [schema_stored, schema_len, row_len, group_rows] =
            [0, 4, 8, 12].map(|at| u32::from_le_bytes(array_at(bytes, at)));
        let frame = Self { schema_stored, schema_len, row_len, group_rows, count: header.count };
        let is_valid = schema_stored <= schema_len
            && schema_len as usize <= MAX_SCHEMA_LEN
            && (1..=8 * MAX_COLUMNS).contains(&frame.row_len())
            && group_rows.is_power_of_two()
            && group_rows <= 256
            && frame.body_len() == u64::from(header.stored);
        is_valid.then_some(frame).ok_or(MALFORMED)
    }

    fn to_bytes(self) -> Vec<u8> {
        let fields = [self.schema_stored, self.schema_len, self.row_len, self.group_rows];
        fields.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn body_len(&self) -> u64 {
        let checks = CHECK_LEN as u64 * u64::from(self.count.div_ceil(self.group_rows));
        self.head_len() as u64 + u64::from(self.count) * u64::from(self.row_len) + checks
    }

    /// The length of the head, with its check word.
    #[inline]
    pub(crate) fn head_len(&self) -> usize {
        FRAME_LEN + self.schema_stored as usize + CHECK_LEN
    }

    #[inline]
    pub(crate) fn row_len(&self) -> usize {
        self.row_len as usize
    }

    /// The group that has the row `index`.
    #[inline]
    pub(crate) fn group_of(&self, index: u32) -> Group {
        let number = index >> self.group_rows.trailing_zeros();
        let first = number * self.group_rows;
        let rows = first..self.count.min(first + self.group_rows);
        let start = self.head_len() + first as usize * self.row_len() + number as usize * CHECK_LEN;
        Group { stored: start..start + rows.len() * self.row_len() + CHECK_LEN, rows, number }
    }

    /// The groups that have the rows in `range`.
    pub(crate) fn groups(&self, range: Range<u32>) -> impl Iterator<Item = Group> {
        let first = range.start - range.start % self.group_rows;
        (first..range.end).step_by(self.group_rows as usize).map(|index| self.group_of(index))
    }

    /// Where the head and each group lie in the body, with their check words.
    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let groups = self.groups(0..self.count).map(|group| group.stored);
        std::iter::once(0..self.head_len()).chain(groups)
    }
}

/// Rows that share a check word.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub rows: Range<u32>,
    /// Where it lies in the body, with its check word.
    pub stored: Range<usize>,
    number: u32,
}

impl Group {
    /// Checks its stored `bytes`, and gives the rows among them.
    #[inline]
    pub(crate) fn verify<'a>(
        &self,
        header: &ChunkHeader,
        bytes: &'a [u8],
    ) -> Result<&'a [u8], DecodeError> {
        let whole = Some(bytes).filter(|bytes| bytes.len() == self.stored.len());
        let checked = whole.and_then(|bytes| verify(header, self.number + 1, bytes));
        checked.map(|(rows, _)| rows).ok_or(DAMAGED_GROUP)
    }
}

/// Gives the contents of the block with this `number`, and their hash, if they pass the check.
#[inline]
fn verify<'a>(header: &ChunkHeader, number: u32, block: &'a [u8]) -> Option<(&'a [u8], u64)> {
    let (contents, check) = block.split_last_chunk::<CHECK_LEN>()?;
    let hash = hash64(0, contents);
    (hash as u32 ^ header.check_mask(number) == u32::from_le_bytes(*check))
        .then_some((contents, hash))
}

/// All that a reader needs besides the groups.
#[derive(Clone)]
pub(crate) struct Head {
    pub frame: Frame,
    pub schema: Schema,
}

impl Head {
    /// Checks and parses the head at the start of `bytes`.
    pub(crate) fn parse(
        header: &ChunkHeader,
        bytes: &[u8],
        decompressor: &mut Decompressor,
    ) -> Result<Self, DecodeError> {
        let frame = Frame::parse(header, bytes)?;
        let block = bytes.get(..frame.head_len()).ok_or(MALFORMED)?;
        let (contents, _) = verify(header, 0, block).ok_or(MALFORMED)?;
        let (size, mut plain) = (frame.schema_len as usize, Buffer::default());
        let codec = if frame.schema_stored < frame.schema_len { header.codec } else { Codec::NONE };
        decompressor.expand(codec, None, &contents[FRAME_LEN..], (size, size), &mut plain)?;
        let schema = Schema::parse(&plain, frame.row_len()).ok_or(MALFORMED)?;
        let cells = schema.column_count() as u64 * u64::from(header.count);
        ensure(cells <= header.decoded.into(), "a packed chunk has more values than bytes")?;
        Ok(Self { frame, schema })
    }
}

/// Whether every block of a stored body passes its check, and all together match the body hash.
pub(super) fn body_is_intact(header: &ChunkHeader, body: &[u8]) -> bool {
    let hash_of = |(block, number)| Some(verify(header, number, body.get(block)?)?.1.to_le_bytes());
    let frame = Frame::parse(header, body).ok();
    let hashes =
        frame.and_then(|frame| frame.blocks().zip(0..).map(hash_of).collect::<Option<Vec<_>>>());
    hashes.is_some_and(|hashes| hash64(0, hashes.as_flattened()) == header.body_hash)
}
