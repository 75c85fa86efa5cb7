//! The side files that hold a [`Measure`] of one field: one for each shard and, for lengths, one with
//! all totals. Lengths are in version 1 of the format, and sizes and keys in version 2.

use std::collections::HashMap;
use std::ops::Range;

use super::hash::{Digest, hash64};
use super::measure::Measure;
use super::names::SideName;
use super::{DecodeError, MAX_RECORD_SIZE, array_at, ensure, varint};

pub(crate) const HEADER_SIZE: usize = 64;
const MAGIC: &[u8; 8] = b"\x89RECLEN\n";
const ENTRY_SIZE: usize = 24;
const MAX_ENTRIES: usize = 1 << 23;
const MAX_BLOCK_RECORDS: usize = 1024;
/// The most bytes that the varint of a length takes.
const MAX_LENGTH_SIZE: u64 = 5;
const MALFORMED: &str = "the length index is malformed";

/// What the blocks of a file hold. The number is the version in its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// A varint for each record.
    Lengths = 1,
    /// Any 64-bit word for each record, through a dictionary if that is smaller.
    Words = 2,
}

impl Layout {
    pub(crate) fn of(measure: Measure) -> Self {
        if measure == Measure::Length { Self::Lengths } else { Self::Words }
    }
}

/// What a side file is about. Its name and its header both say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    /// The hash of the field's name and the measure.
    pub field: Digest,
    /// The shard's identity, or 0 for the totals.
    pub shard: Digest,
}

impl Subject {
    pub(crate) fn shard(field: &str, measure: Measure, shard: Digest) -> Self {
        // No name in UTF-8 starts with one of these bytes.
        let prefix: &[u8] = match measure {
            Measure::Length => b"",
            Measure::Size => b"\xfe",
            Measure::Key => b"\xff",
        };
        Self { field: Digest::of(&[prefix, field.as_bytes()].concat()), shard }
    }

    pub(crate) fn totals(field: &str) -> Self {
        Self::shard(field, Measure::Length, Digest::default())
    }

    pub(crate) fn is_totals(self) -> bool {
        self.shard == Digest::default()
    }

    /// The hash by which the files of each measure of `field` name it.
    pub(crate) fn hashes_of(field: &str) -> [Digest; 3] {
        Measure::ALL.map(|measure| Self::shard(field, measure, Digest::default()).field)
    }

    /// The header, followed by `table`.
    fn seal(self, layout: Layout, table: &[u8]) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        file.extend((layout as u32).to_le_bytes());
        file.extend(((table.len() / ENTRY_SIZE) as u32).to_le_bytes());
        file.extend(self.field.0.to_le_bytes());
        file.extend(self.shard.0.to_le_bytes());
        file.extend(hash64(0, table).to_le_bytes());
        file.extend(hash64(0, &file).to_le_bytes());
        file.extend(table);
        file
    }
}

impl From<Subject> for SideName {
    fn from(Subject { field, shard }: Subject) -> Self {
        Self::Lengths { field, shard }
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
    layout: Layout,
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
        let layout = match u32_at(bytes, 8) {
            1 => Layout::Lengths,
            2 => Layout::Words,
            _ => return Err(DecodeError::Newer("version of the length index")),
        };
        let digest = |at| Digest(u128::from_le_bytes(array_at(bytes, at)));
        let found = Subject { field: digest(16), shard: digest(32) };
        ensure(found == subject, "the length index is that of another shard or field")?;
        let entries = u32_at(bytes, 12) as usize;
        ensure(entries <= MAX_ENTRIES, MALFORMED)?;
        let table = HEADER_SIZE as u64..(HEADER_SIZE + entries * ENTRY_SIZE) as u64;
        ensure(table.end <= file_size, "the length index is cut off")?;
        Ok(Self { table, layout, table_checksum: u64_at(bytes, 48), file_size })
    }

    fn entries<'a>(&self, table: &'a [u8]) -> Result<&'a [[u8; ENTRY_SIZE]], DecodeError> {
        ensure(hash64(0, table) == self.table_checksum, "the table fails its checksum")?;
        Ok(table.as_chunks().0)
    }

    /// The sum of the lengths in each shard, by its identity.
    pub(crate) fn totals(&self, table: &[u8]) -> Result<HashMap<Digest, u64>, DecodeError> {
        ensure(self.layout == Layout::Lengths && self.table.end == self.file_size, MALFORMED)?;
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
            let is_possible = match self.layout {
                Layout::Lengths => size <= count * MAX_LENGTH_SIZE && may_total(count, total),
                Layout::Words => size <= 1 + 8 * count,
            };
            ensure(is_possible, MALFORMED)?;
            bounds.push(end);
            checksums.push(u64_at(entry, 16));
            end = Bound {
                record: end.record + count,
                total: end.total.wrapping_add(total),
                offset: end.offset + size,
            };
        }
        ensure(end.record == records, MALFORMED)?;
        ensure(end.offset == self.file_size, "the length index is cut off or too long")?;
        bounds.push(end);
        Ok(Blocks { layout: self.layout, bounds, checksums })
    }
}

/// Whether the lengths of this many `records` can add up to `total`.
pub(crate) fn may_total(records: u64, total: u64) -> bool {
    total <= records.saturating_mul(MAX_RECORD_SIZE as u64)
}

/// Where a block starts: its first record, the sum of the words before it, and its first byte.
/// Sums wrap at 2^64, which those of lengths never reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bound {
    pub record: u64,
    pub total: u64,
    pub offset: u64,
}

pub(crate) struct Blocks {
    pub layout: Layout,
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

    /// The words in `block`, whose `bytes` these are.
    pub(crate) fn decode(&self, block: usize, bytes: &[u8]) -> Result<Vec<u64>, DecodeError> {
        ensure(hash64(0, bytes) == self.checksums[block], "a block of lengths fails its checksum")?;
        let words = match self.layout {
            Layout::Lengths => decode_lengths(bytes),
            Layout::Words => decode_words(bytes),
        };
        words.filter(|words| self.agrees(block, words)).ok_or(DecodeError::Damaged(MALFORMED))
    }

    /// Whether `words` have the count and the sum that the table states for `block`.
    pub(crate) fn agrees(&self, block: usize, words: &[u64]) -> bool {
        let (start, end) = (self.bounds[block], self.bounds[block + 1]);
        words.len() as u64 == end.record - start.record
            && sum(words) == end.total.wrapping_sub(start.total)
    }
}

fn sum(words: &[u64]) -> u64 {
    words.iter().copied().fold(0, u64::wrapping_add)
}

fn decode_lengths(mut bytes: &[u8]) -> Option<Vec<u64>> {
    let mut lengths = Vec::with_capacity(bytes.len());
    while !bytes.is_empty() {
        lengths.push(varint::take(&mut bytes).filter(|&length| may_total(1, length))?);
    }
    Some(lengths)
}

fn decode_words(bytes: &[u8]) -> Option<Vec<u64>> {
    let (&entries, rest) = bytes.split_first()?;
    if entries == 0 {
        let (words, extra) = rest.as_chunks();
        return extra.is_empty().then(|| words.iter().copied().map(u64::from_le_bytes).collect());
    }
    let (dictionary, codes) = rest.split_at_checked(8 * usize::from(entries))?;
    let word = |&code: &u8| u64_at(dictionary, 8 * usize::from(code));
    codes.iter().all(|&code| code < entries).then(|| codes.iter().map(word).collect())
}

fn encode_words(words: &[u64], out: &mut Vec<u8>) {
    let mut dictionary = words.to_vec();
    dictionary.sort_unstable();
    dictionary.dedup();
    match u8::try_from(dictionary.len()) {
        Ok(entries) if 8 * dictionary.len() < 7 * words.len() => {
            out.push(entries);
            out.extend(dictionary.iter().flat_map(|word| word.to_le_bytes()));
            out.extend(words.iter().map(|word| dictionary.partition_point(|own| own < word) as u8));
        }
        _ => {
            out.push(0);
            out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        }
    }
}

/// Makes the side file of one shard.
pub(crate) struct Encoder {
    pub measure: Measure,
    table: Vec<u8>,
    blocks: Vec<u8>,
    /// The words of the block that is not full yet.
    pending: Vec<u64>,
}

impl Encoder {
    pub(crate) fn new(measure: Measure) -> Self {
        Self { measure, table: Vec::new(), blocks: Vec::new(), pending: Vec::new() }
    }

    pub(crate) fn add_chunk(&mut self, words: impl IntoIterator<Item = u64>) {
        for word in words {
            self.pending.push(word);
            if self.pending.len() == MAX_BLOCK_RECORDS {
                self.end_block();
            }
        }
        // Packs need the total length of each chunk.
        if self.measure == Measure::Length {
            self.end_block();
        }
    }

    /// An encoder of sizes that starts with the lengths which this one has been given.
    pub(crate) fn lengths_as_sizes(&self) -> Self {
        let (mut sizes, mut lengths) = (Self::new(Measure::Size), &self.blocks[..]);
        sizes.add_chunk(std::iter::from_fn(|| varint::take(&mut lengths)));
        sizes
    }

    fn end_block(&mut self) {
        let (start, words) = (self.blocks.len(), &self.pending);
        match Layout::of(self.measure) {
            _ if words.is_empty() => return,
            Layout::Lengths => words.iter().for_each(|&word| varint::put(&mut self.blocks, word)),
            Layout::Words => encode_words(words, &mut self.blocks),
        }
        let bytes = &self.blocks[start..];
        self.table.extend((words.len() as u32).to_le_bytes());
        self.table.extend((bytes.len() as u32).to_le_bytes());
        self.table.extend(sum(words).to_le_bytes());
        self.table.extend(hash64(0, bytes).to_le_bytes());
        self.pending.clear();
    }

    pub(crate) fn finish(mut self, field: &str, shard: Digest) -> Vec<u8> {
        self.end_block();
        let subject = Subject::shard(field, self.measure, shard);
        let mut file = subject.seal(Layout::of(self.measure), &self.table);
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
    Subject::totals(field).seal(Layout::Lengths, &table)
}
