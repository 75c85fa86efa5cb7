//! The side file that says which records have a value in one field.
//!
//! It is a static B-tree. Its leaves list each record's number under a hash of its value, in the order
//! of the hashes, and each page above them has the last hash of each of its children. The file has the
//! table of the shards that it covers, the pages from the leaves up to the root, and a footer. One read
//! of its end therefore gives the footer and the root, and a lookup reads one more page for each level,
//! however many shards there are.

use std::ops::Range;

use super::hash::{Digest, hash64};
use super::manifest::{MAX_SHARDS, Manifest};
use super::{DecodeError, MAX_NUMBER, array_at, ensure, varint};

pub(crate) const PAGE_SIZE: usize = 4096;
pub(crate) const FOOTER_SIZE: usize = 72;
/// What a page has before its checksum.
const BODY_SIZE: usize = PAGE_SIZE - 8;
/// How many children a page above the leaves has, unless it is the last of its level.
pub(crate) const FANOUT: usize = BODY_SIZE / 8;
const SHARD_SIZE: usize = 24;
const MAGIC: &[u8; 8] = b"\x89RECKEY\n";
const VERSION: u32 = 1;
const HASH_BITS: u32 = 48;
pub(crate) const MALFORMED: &str = "the key index is malformed";

/// The hash under which the index lists a value that has this normal form.
pub(crate) fn key_hash(form: &[u8]) -> u64 {
    hash64(0, form) >> (64 - HASH_BITS)
}

/// A record in the index. Entries are stored in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub hash: u64,
    /// The number of the record among those of the shards in the index's own table.
    pub number: u64,
}

/// A shard that the index covers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IndexedShard {
    pub identity: Digest,
    pub records: u64,
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}

#[derive(Clone, Debug)]
pub(crate) struct Footer {
    /// The hash of the field's name.
    field: Digest,
    /// The identity of the dataset that was indexed.
    pub dataset: Digest,
    leaves: u64,
    table_checksum: u64,
    shards: u32,
}

impl Footer {
    /// `end` is the end of a file of `file_size` bytes, which must be an index of `field`.
    pub(crate) fn parse(end: &[u8], field: Digest, file_size: u64) -> Result<Self, DecodeError> {
        let bytes = end.last_chunk::<FOOTER_SIZE>().filter(|bytes| &bytes[56..64] == MAGIC);
        let bytes = bytes.ok_or(DecodeError::Damaged("this is no key index, or it is cut off"))?;
        ensure(hash64(0, &bytes[..64]) == u64_at(bytes, 64), "the footer fails its checksum")?;
        if u32::from_le_bytes(array_at(bytes, 52)) != VERSION {
            return Err(DecodeError::Newer("version of the key index"));
        }
        let digest = |at| Digest(u128::from_le_bytes(array_at(bytes, at)));
        let footer = Self {
            field: digest(0),
            dataset: digest(16),
            leaves: u64_at(bytes, 32),
            table_checksum: u64_at(bytes, 40),
            shards: u32::from_le_bytes(array_at(bytes, 48)),
        };
        ensure(footer.field == field, "the key index is that of another field")?;
        ensure(footer.shards as usize <= MAX_SHARDS, MALFORMED)?;
        ensure((1..=MAX_NUMBER / PAGE_SIZE as u64).contains(&footer.leaves), MALFORMED)?;
        let size = footer.page_bytes(footer.root()).end + FOOTER_SIZE as u64;
        ensure(size == file_size, "the key index is cut off or too long")?;
        Ok(footer)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [self.field.0.to_le_bytes(), self.dataset.0.to_le_bytes()].concat();
        bytes.extend([self.leaves, self.table_checksum].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend([self.shards, VERSION].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(MAGIC);
        bytes.extend(hash64(0, &bytes).to_le_bytes());
        bytes
    }

    /// Where the table of shards lies in the file.
    pub(crate) fn table_bytes(&self) -> Range<u64> {
        0..u64::from(self.shards) * SHARD_SIZE as u64
    }

    pub(crate) fn parse_table(&self, table: &[u8]) -> Result<Vec<IndexedShard>, DecodeError> {
        ensure(hash64(0, table) == self.table_checksum, "the table fails its checksum")?;
        let shards = Vec::from_iter(table.as_chunks::<SHARD_SIZE>().0.iter().map(|entry| {
            let identity = Digest(u128::from_le_bytes(array_at(entry, 0)));
            IndexedShard { identity, records: u64_at(entry, 16) }
        }));
        let records = shards.iter().map(|shard| shard.records).fold(0, u64::saturating_add);
        ensure(records <= MAX_NUMBER, MALFORMED).map(|()| shards)
    }

    /// The numbers of the pages of each level, from the leaves up to the root.
    pub(crate) fn levels(&self) -> Vec<Range<u64>> {
        let above = |below: &Range<u64>| {
            let pages = below.end - below.start;
            (pages > 1).then(|| below.end..below.end + pages.div_ceil(FANOUT as u64))
        };
        std::iter::successors(Some(0..self.leaves), above).collect()
    }

    pub(crate) fn root(&self) -> u64 {
        self.levels().last().map_or(0, |level| level.start)
    }

    pub(crate) fn page_bytes(&self, page: u64) -> Range<u64> {
        let start = self.table_bytes().end + page * PAGE_SIZE as u64;
        start..start + PAGE_SIZE as u64
    }

    /// A page from another place, field or version of the dataset fails this checksum.
    fn checksum(&self, page: u64, body: &[u8]) -> u64 {
        hash64(((self.field.0 ^ self.dataset.0) as u64).wrapping_add(page), body)
    }

    /// The body of the page with this number, if its `bytes` pass their checksum.
    pub(crate) fn body<'a>(&self, page: u64, bytes: &'a [u8]) -> Result<&'a [u8], DecodeError> {
        let is_sound = self.checksum(page, &bytes[..BODY_SIZE]) == u64_at(bytes, BODY_SIZE);
        ensure(is_sound, "a page of the key index fails its checksum").map(|()| &bytes[..BODY_SIZE])
    }
}

/// The last hash of each child of a page above the leaves. Zeros follow those of the last page.
pub(crate) fn last_hashes(body: &[u8]) -> impl Iterator<Item = u64> {
    body.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// The entries of a leaf in an index of this many `records`.
pub(crate) fn leaf_entries(body: &[u8], records: u64) -> Result<Vec<Entry>, DecodeError> {
    let (count, mut rest) = (u16::from_le_bytes(array_at(body, 0)), &body[2..]);
    let mut entries = Vec::<Entry>::with_capacity(count.into());
    for _ in 0..count {
        let mut next = || {
            let (rise, stored) = (varint::take(&mut rest)?, varint::take(&mut rest)?);
            let (hash, base) = match entries.last() {
                Some(last) if rise == 0 => (last.hash, last.number + 1),
                Some(last) => (last.hash.checked_add(rise)?, 0),
                None => (rise, 0),
            };
            let number = stored.checked_add(base)?;
            (hash >> HASH_BITS == 0 && number < records).then_some(Entry { hash, number })
        };
        entries.push(next().ok_or(DecodeError::Damaged(MALFORMED))?);
    }
    Ok(entries)
}

/// Makes the file from its start to its end. It keeps 8 bytes for each leaf.
pub(crate) struct Encoder {
    footer: Footer,
    /// The bytes that are ready. The caller takes them away from time to time.
    pub output: Vec<u8>,
    pages: u64,
    /// The leaf that is not full yet, after its count, and its count and last entry.
    leaf: Vec<u8>,
    count: u16,
    last: Option<Entry>,
    last_hashes: Vec<u64>,
}

impl Encoder {
    pub(crate) fn new(field: Digest, manifest: &Manifest) -> Self {
        let mut table = Vec::new();
        for shard in &manifest.shards {
            table.extend(shard.identity.0.to_le_bytes());
            table.extend(shard.records.to_le_bytes());
        }
        let footer = Footer {
            field,
            dataset: manifest.identity(),
            leaves: 0,
            table_checksum: hash64(0, &table),
            shards: manifest.shards.len() as u32,
        };
        let (leaf, last_hashes) = (Vec::new(), Vec::new());
        Self { footer, output: table, pages: 0, leaf, count: 0, last: None, last_hashes }
    }

    /// Adds an entry, which must be greater than the one before it.
    pub(crate) fn push(&mut self, entry: Entry) {
        let (rise, stored) = match self.last {
            Some(last) if last.hash == entry.hash => (0, entry.number - last.number - 1),
            Some(last) => (entry.hash - last.hash, entry.number),
            None => (entry.hash, entry.number),
        };
        if 2 + self.leaf.len() + varint::len(rise) + varint::len(stored) > BODY_SIZE {
            self.end_leaf();
            return self.push(entry);
        }
        varint::put(&mut self.leaf, rise);
        varint::put(&mut self.leaf, stored);
        (self.count, self.last) = (self.count + 1, Some(entry));
    }

    fn end_leaf(&mut self) {
        let body = [&self.count.to_le_bytes()[..], &self.leaf].concat();
        self.add_page(body);
        self.last_hashes.push(self.last.take().map_or(0, |last| last.hash));
        self.leaf.clear();
        self.count = 0;
    }

    fn add_page(&mut self, mut body: Vec<u8>) {
        body.resize(BODY_SIZE, 0);
        self.output.extend(&body);
        self.output.extend(self.footer.checksum(self.pages, &body).to_le_bytes());
        self.pages += 1;
    }

    /// The rest of the file.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.end_leaf();
        self.footer.leaves = self.pages;
        let mut level = std::mem::take(&mut self.last_hashes);
        while level.len() > 1 {
            for children in level.chunks(FANOUT) {
                self.add_page(children.iter().copied().flat_map(u64::to_le_bytes).collect());
            }
            level = parent_hashes(&level);
        }
        self.output.extend(self.footer.to_bytes());
        self.output
    }
}

/// The last hash of each page of the level above the pages that end with these `hashes`.
pub(crate) fn parent_hashes(hashes: &[u64]) -> Vec<u64> {
    hashes.chunks(FANOUT).filter_map(<[_]>::last).copied().collect()
}
