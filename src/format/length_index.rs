//! The side files that hold the lengths of one field: one for each shard, and one with all totals.

use std::collections::HashMap;
use std::ops::Range;

use super::hash::{Digest, hash64};
use super::names::{Naming, is_hidden_with_prefix};
use super::{DecodeError, MAX_RECORD_SIZE, array_at, ensure, varint};

const PREFIX: &str = ".lengths-";
pub(crate) const HEADER_SIZE: usize = 64;
const MAGIC: &[u8; 8] = b"\x89RECLEN\n";
const VERSION: u32 = 1;
const ENTRY_SIZE: usize = 24;
const MAX_ENTRIES: usize = 1 << 23;
const MAX_BLOCK_RECORDS: usize = 1024;
/// The most bytes that the varint of a length takes.
const MAX_LENGTH_SIZE: u64 = 5;
const MALFORMED: &str = "the length index is malformed";

/// Whether `name` is that of a side file of lengths, or of what an interrupted run has left of one.
pub(crate) fn is_index_file(name: &str) -> bool {
    Subject::from_file_name(name).is_some() || is_hidden_with_prefix(name, PREFIX)
}

/// What a side file is about. Its name and its header both say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    /// The hash of the field's name.
    pub field: Digest,
    /// The shard's identity, or 0 for the totals.
    pub shard: Digest,
}

impl Subject {
    pub(crate) fn shard(field: &str, shard: Digest) -> Self {
        Self { field: Digest::of(field.as_bytes()), shard }
    }

    pub(crate) fn totals(field: &str) -> Self {
        Self::shard(field, Digest::default())
    }

    pub(crate) fn is_totals(self) -> bool {
        self.shard == Digest::default()
    }

    pub(crate) fn file_name(self, naming: Naming) -> String {
        naming.apply(&format!("{PREFIX}{}-{}", self.field, self.shard))
    }

    pub(crate) fn from_file_name(name: &str) -> Option<Self> {
        let (naming, hidden) = Naming::split(name);
        let (field, shard) = hidden.strip_prefix(PREFIX)?.split_once('-')?;
        let digest = |hex| u128::from_str_radix(hex, 16).ok().map(Digest);
        let subject = Self { field: digest(field)?, shard: digest(shard)? };
        (subject.file_name(naming) == name).then_some(subject)
    }

    /// Whether `name` is that of a side file of this field, or of what an interrupted run has left of one.
    pub(crate) fn shares_field_with(self, name: &str) -> bool {
        Self::from_file_name(name).is_some_and(|other| other.field == self.field)
            || is_hidden_with_prefix(name, &format!("{PREFIX}{}-", self.field))
    }

    /// The header, followed by `table`.
    fn seal(self, table: &[u8]) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        file.extend(VERSION.to_le_bytes());
        file.extend(((table.len() / ENTRY_SIZE) as u32).to_le_bytes());
        file.extend(self.field.0.to_le_bytes());
        file.extend(self.shard.0.to_le_bytes());
        file.extend(hash64(0, table).to_le_bytes());
        file.extend(hash64(0, &file).to_le_bytes());
        file.extend(table);
        file
    }
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}

pub(crate) struct Header {
    /// Where the table lies in the file.
    pub table: Range<u64>,
    table_checksum: u64,
    file_size: u64,
}

impl Header {
    pub(crate) fn parse(
        bytes: &[u8],
        subject: Subject,
        file_size: u64,
    ) -> Result<Self, DecodeError> {
        ensure(bytes.len() == HEADER_SIZE && bytes.starts_with(MAGIC), "this is no length index")?;
        ensure(hash64(0, &bytes[..56]) == u64_at(bytes, 56), "the header fails its checksum")?;
        if u32_at(bytes, 8) != VERSION {
            return Err(DecodeError::Newer("version of the length index"));
        }
        let digest = |at| Digest(u128::from_le_bytes(array_at(bytes, at)));
        let found = Subject { field: digest(16), shard: digest(32) };
        ensure(found == subject, "the length index is that of another shard or field")?;
        let entries = u32_at(bytes, 12) as usize;
        ensure(entries <= MAX_ENTRIES, MALFORMED)?;
        let table = HEADER_SIZE as u64..(HEADER_SIZE + entries * ENTRY_SIZE) as u64;
        ensure(table.end <= file_size, "the length index is cut off")?;
        Ok(Self { table, table_checksum: u64_at(bytes, 48), file_size })
    }

    fn entries<'a>(&self, table: &'a [u8]) -> Result<&'a [[u8; ENTRY_SIZE]], DecodeError> {
        ensure(hash64(0, table) == self.table_checksum, "the table fails its checksum")?;
        Ok(table.as_chunks().0)
    }

    /// The sum of the lengths in each shard, by its identity.
    pub(crate) fn totals(&self, table: &[u8]) -> Result<HashMap<Digest, u64>, DecodeError> {
        ensure(self.table.end == self.file_size, MALFORMED)?;
        let entry = |entry: &[u8; ENTRY_SIZE]| {
            (Digest(u128::from_le_bytes(array_at(entry, 0))), u64_at(entry, 16))
        };
        Ok(self.entries(table)?.iter().map(entry).collect())
    }

    /// The blocks of a shard of this many `records`.
    pub(crate) fn blocks(&self, table: &[u8], records: u64) -> Result<Blocks, DecodeError> {
        let (mut bounds, mut checksums) = (Vec::new(), Vec::new());
        let mut end = Bound { record: 0, total: 0, offset: self.table.end };
        for entry in self.entries(table)? {
            let (count, size) = (u64::from(u32_at(entry, 0)), u64::from(u32_at(entry, 4)));
            let total = u64_at(entry, 8);
            ensure((1..=MAX_BLOCK_RECORDS as u64).contains(&count), MALFORMED)?;
            ensure(size <= count * MAX_LENGTH_SIZE && may_total(count, total), MALFORMED)?;
            bounds.push(end);
            checksums.push(u64_at(entry, 16));
            end = Bound {
                record: end.record + count,
                total: end.total.checked_add(total).ok_or(DecodeError::Damaged(MALFORMED))?,
                offset: end.offset + size,
            };
        }
        ensure(end.record == records, MALFORMED)?;
        ensure(end.offset == self.file_size, "the length index is cut off or too long")?;
        bounds.push(end);
        Ok(Blocks { bounds, checksums })
    }
}

/// Whether the lengths of this many `records` can add up to `total`.
pub(crate) fn may_total(records: u64, total: u64) -> bool {
    total <= records.saturating_mul(MAX_RECORD_SIZE as u64)
}

/// Where a block starts: its first record, the sum of the lengths before it, and its first byte.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bound {
    pub record: u64,
    pub total: u64,
    pub offset: u64,
}

pub(crate) struct Blocks {
    /// The start of each block, and then the end of the last.
    pub bounds: Vec<Bound>,
    checksums: Vec<u64>,
}

impl Blocks {
    pub(crate) fn len(&self) -> usize {
        self.checksums.len()
    }

    pub(crate) fn total(&self) -> u64 {
        self.bounds[self.len()].total
    }

    /// The block that holds the shard's record `index`. One past the last record gives `len()`.
    pub(crate) fn find(&self, index: u64) -> usize {
        self.bounds.partition_point(|bound| bound.record <= index) - 1
    }

    /// The lengths in `block`, whose `bytes` these are.
    pub(crate) fn decode(&self, block: usize, mut bytes: &[u8]) -> Result<Vec<u32>, DecodeError> {
        ensure(hash64(0, bytes) == self.checksums[block], "a block of lengths fails its checksum")?;
        let mut lengths = Vec::new();
        while !bytes.is_empty() {
            let length = varint::take(&mut bytes).filter(|&length| may_total(1, length));
            lengths.push(length.ok_or(DecodeError::Damaged(MALFORMED))? as u32);
        }
        ensure(self.agrees(block, &lengths), MALFORMED)?;
        Ok(lengths)
    }

    /// Whether `lengths` have the count and the sum that the table states for `block`.
    pub(crate) fn agrees(&self, block: usize, lengths: &[u32]) -> bool {
        let (start, end) = (self.bounds[block], self.bounds[block + 1]);
        lengths.len() as u64 == end.record - start.record && sum(lengths) == end.total - start.total
    }
}

fn sum(lengths: &[u32]) -> u64 {
    lengths.iter().copied().map(u64::from).sum()
}

/// Makes the side file of one shard.
#[derive(Default)]
pub(crate) struct Encoder {
    table: Vec<u8>,
    blocks: Vec<u8>,
}

impl Encoder {
    pub(crate) fn add_chunk(&mut self, lengths: &[u32]) {
        for block in lengths.chunks(MAX_BLOCK_RECORDS) {
            let start = self.blocks.len();
            block.iter().for_each(|&length| varint::put(&mut self.blocks, length.into()));
            let bytes = &self.blocks[start..];
            self.table.extend((block.len() as u32).to_le_bytes());
            self.table.extend((bytes.len() as u32).to_le_bytes());
            self.table.extend(sum(block).to_le_bytes());
            self.table.extend(hash64(0, bytes).to_le_bytes());
        }
    }

    pub(crate) fn finish(self, subject: Subject) -> Vec<u8> {
        let mut file = subject.seal(&self.table);
        file.extend(self.blocks);
        file
    }
}

/// The side file with these shards' identities and totals.
pub(crate) fn encode_totals(field: &str, totals: &[(Digest, u64)]) -> Vec<u8> {
    let mut table = Vec::new();
    for (identity, total) in totals {
        table.extend(identity.0.to_le_bytes());
        table.extend(total.to_le_bytes());
    }
    Subject::totals(field).seal(&table)
}
