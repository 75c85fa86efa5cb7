//! The side files of parity: their names, their header, and where each block and hash lies.
//!
//! A *set* covers a run of a dataset's shards, and is stored in four *parts*. The shards are cut
//! into blocks, which fill a grid row by row. Each column of the grid is a *stripe*, with parity
//! blocks of its own.

use std::ops::Range;

use super::hash::{hash64, mix};
use super::manifest::{MAX_MANIFEST_SIZE, MAX_SHARDS, Manifest, ShardInfo};
use super::names::{Naming, PARITY_PARTS, SideKind, SideName};
use super::{DecodeError, array_at, ensure};
use crate::error::Result;

/// This empty file exists while parity is being changed.
pub(crate) const UNFINISHED: &str = ".parity-unfinished";
/// Starts the name of a shard's copy that `restore` has set aside.
pub(crate) const SET_ASIDE: &str = ".restore-";

pub(crate) const PARTS: usize = PARITY_PARTS;
pub(crate) const ALL_PARTS: [usize; PARTS] = [0, 1, 2, 3];
pub(crate) const HEADER_SIZE: usize = 64;
/// The size of a block is a multiple of this.
pub(crate) const ALIGNMENT: u64 = 64;
pub(crate) const MAX_ROWS: u64 = 1 << 15;
/// Shares are stored in hundredths of a percent.
pub(crate) const SHARES: std::ops::RangeInclusive<u32> = 100..=10_000;

const MAGIC: [u8; 8] = *b"\x89RECPAR\n";
/// The versions of a set that holds the whole manifest, and of one that holds an excerpt.
const WHOLE_VERSION: u32 = 1;
const EXCERPT_VERSION: u32 = 2;
const MAX_STRIPES: u64 = 1 << 24;
const MAX_PARITY_PER_STRIPE: u64 = 16 << 20;
const BEYOND_LIMITS: &str = "the parity states sizes beyond the limits of the format";

pub(crate) fn part_name(set: u64, part: usize, naming: Naming) -> String {
    SideName::ParityPart { set, part }.spell(naming)
}

pub(crate) fn list_name(naming: Naming) -> String {
    SideName::ParityList.spell(naming)
}

pub(crate) fn is_list(name: &str) -> bool {
    SideName::parse(name) == Some(SideName::ParityList)
}

/// The set that the file `name` is a part of.
pub(crate) fn id_in_name(name: &str) -> Option<u64> {
    if let SideName::ParityPart { set, .. } = SideName::parse(name)? { Some(set) } else { None }
}

/// Whether `name` is that of a part, a list, or what an interrupted run has left.
pub(crate) fn is_parity_file(name: &str) -> bool {
    SideKind::of(name) == Some(SideKind::Parity)
}

/// The first and last bytes of every part of a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub share: u32,
    pub block_size: u32,
    /// How many parity blocks each stripe has.
    pub parity_rows: u32,
    pub stripes: u64,
    pub first_shard: u32,
    pub shard_count: u32,
    pub manifest_size: u32,
    /// The size and the hash of the compressed copy of the manifest.
    pub packed_size: u32,
    pub packed_hash: u64,
    /// Whether the copy of the manifest lists only the set's own shards.
    pub is_excerpt: bool,
}

impl Header {
    /// The header of a set that holds only a copy of `manifest`, and that copy compressed.
    pub(crate) fn for_manifest(manifest: &[u8], share: u32) -> Result<(Self, Vec<u8>)> {
        let packed = zstd::bulk::compress(manifest, 3)?;
        let header = Self {
            share,
            block_size: ALIGNMENT as u32,
            parity_rows: PARTS as u32,
            manifest_size: manifest.len() as u32,
            packed_size: packed.len() as u32,
            packed_hash: hash64(0, &packed),
            ..Self::default()
        };
        Ok((header, packed))
    }

    pub(crate) fn to_bytes(self) -> [u8; HEADER_SIZE] {
        let words = |words: [u32; 4]| words.map(u32::to_le_bytes).concat();
        let version = if self.is_excerpt { EXCERPT_VERSION } else { WHOLE_VERSION };
        let fields = [
            &MAGIC[..],
            &words([version, self.share, self.block_size, self.parity_rows]),
            &self.stripes.to_le_bytes(),
            &words([self.first_shard, self.shard_count, self.manifest_size, self.packed_size]),
            &self.packed_hash.to_le_bytes(),
        ]
        .concat();
        array_at(&[&fields[..], &hash64(0, &fields).to_le_bytes()].concat(), 0)
    }

    pub(crate) fn parse(bytes: &[u8; HEADER_SIZE]) -> Result<Self, DecodeError> {
        let word = |at| u32::from_le_bytes(array_at(bytes, at));
        let long = |at| u64::from_le_bytes(array_at(bytes, at));
        let is_intact = bytes.starts_with(&MAGIC) && hash64(0, &bytes[..56]) == long(56);
        ensure(is_intact, "the header of the parity is damaged")?;
        if ![WHOLE_VERSION, EXCERPT_VERSION].contains(&word(8)) {
            return Err(DecodeError::Newer("version of parity"));
        }
        let header = Self {
            share: word(12),
            block_size: word(16),
            parity_rows: word(20),
            stripes: long(24),
            first_shard: word(32),
            shard_count: word(36),
            manifest_size: word(40),
            packed_size: word(44),
            packed_hash: long(48),
            is_excerpt: word(8) == EXCERPT_VERSION,
        };
        ensure(header.is_within_limits(), BEYOND_LIMITS).map(|()| header)
    }

    fn is_within_limits(&self) -> bool {
        let (block, rows) = (u64::from(self.block_size), u64::from(self.parity_rows));
        let (plain, packed) = (u64::from(self.manifest_size), u64::from(self.packed_size));
        SHARES.contains(&self.share)
            && block > 0
            && block % ALIGNMENT == 0
            && [4, 8, 16, 32, 64].contains(&rows)
            && rows * block <= MAX_PARITY_PER_STRIPE
            && self.stripes <= MAX_STRIPES
            && (self.stripes == 0) == (self.shard_count == 0)
            && u64::from(self.first_shard) + u64::from(self.shard_count) <= MAX_SHARDS as u64
            && plain.max(packed) <= MAX_MANIFEST_SIZE
            && plain <= packed << 15
    }

    /// The header's checksum, which names the set.
    pub(crate) fn id(&self) -> u64 {
        u64::from_le_bytes(array_at(&self.to_bytes(), 56))
    }

    /// The places in the manifest of the shards that the set covers.
    pub(crate) fn shards(&self) -> Range<usize> {
        self.first_shard as usize..(self.first_shard + self.shard_count) as usize
    }

    /// The places of those shards in the set's own copy of the manifest.
    pub(crate) fn shards_in_copy(&self) -> Range<usize> {
        if self.is_excerpt { 0..self.shard_count as usize } else { self.shards() }
    }

    /// The size of all parity blocks, which is the most that they can rebuild.
    pub(crate) fn capacity(&self) -> u64 {
        self.stripes * u64::from(self.parity_rows) * u64::from(self.block_size)
    }

    /// The manifest in `packed`, as it was stored and parsed.
    pub(crate) fn unpack(&self, packed: &[u8]) -> Result<(Vec<u8>, Manifest)> {
        let damaged = DecodeError::Damaged("the parity's copy of the manifest is damaged");
        let bytes = zstd::bulk::decompress(packed, self.manifest_size as usize).or(Err(damaged))?;
        let manifest = Manifest::parse(&bytes)?;
        ensure(self.shards_in_copy().end <= manifest.shards.len(), BEYOND_LIMITS)?;
        Ok((bytes, manifest))
    }
}

/// The grid of a set, and the places of its pieces in a part.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub header: Header,
    pub id: u64,
    pub block_size: usize,
    pub data_rows: usize,
    pub parity_rows: usize,
    /// The first block of each shard, and then the number of blocks.
    starts: Vec<u64>,
}

impl Layout {
    /// `shards` are those that the set covers.
    pub(crate) fn new(header: Header, shards: &[ShardInfo]) -> Result<Self, DecodeError> {
        let mut starts = vec![0];
        for (place, shard) in shards.iter().enumerate() {
            starts.push(starts[place] + shard.bytes.div_ceil(header.block_size.into()));
        }
        let data_rows = starts[shards.len()].div_ceil(header.stripes.max(1));
        ensure(data_rows <= MAX_ROWS, BEYOND_LIMITS)?;
        Ok(Self {
            header,
            id: header.id(),
            block_size: header.block_size as usize,
            data_rows: data_rows as usize,
            parity_rows: header.parity_rows as usize,
            starts,
        })
    }

    pub(crate) fn block_count(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The blocks of the set's shard number `shard`.
    pub(crate) fn blocks_of(&self, shard: usize) -> Range<u64> {
        self.starts[shard]..self.starts[shard + 1]
    }

    pub(crate) fn shard_of(&self, block: u64) -> usize {
        self.starts.partition_point(|&start| start <= block) - 1
    }

    pub(crate) fn stripe_of(&self, block: u64) -> u64 {
        block % self.header.stripes
    }

    pub(crate) fn row_of(&self, block: u64) -> usize {
        (block / self.header.stripes) as usize
    }

    pub(crate) fn block_at(&self, row: usize, stripe: u64) -> u64 {
        row as u64 * self.header.stripes + stripe
    }

    pub(crate) fn hash(&self, block: &[u8]) -> u64 {
        hash64(self.id, block)
    }

    /// What a data `block` with this `hash` adds to the set's block sum, which stands for all bytes of
    /// its shards. The sum is not stored.
    pub(crate) fn sum_term(&self, block: u64, hash: u64) -> u64 {
        mix(hash ^ mix(block))
    }

    /// What `stripe` adds to the block sum, by the hashes in its `table`.
    pub(crate) fn stripe_sum(&self, stripe: u64, table: &[u8]) -> u64 {
        let blocks = (stripe..self.block_count()).step_by(self.header.stripes as usize);
        let term = |(row, block)| self.sum_term(block, hash_at(table, row));
        blocks.enumerate().map(term).fold(0, u64::wrapping_add)
    }

    /// The size of a stripe's table: a hash for each data and parity block, and a checksum.
    pub(crate) fn table_size(&self) -> usize {
        8 * (self.data_rows + self.parity_rows + 1)
    }

    /// The size of a stripe's entry in one part: its table and a quarter of its parity blocks.
    pub(crate) fn entry_size(&self) -> usize {
        self.table_size() + self.parity_rows / PARTS * self.block_size
    }

    pub(crate) fn entry_offset(&self, stripe: u64) -> u64 {
        HEADER_SIZE as u64 + u64::from(self.header.packed_size) + stripe * self.entry_size() as u64
    }

    pub(crate) fn part_size(&self) -> u64 {
        self.entry_offset(self.header.stripes) + self.entry_offset(0)
    }

    /// The table of `stripe`, from the hashes of its data blocks and then of its parity blocks.
    pub(crate) fn table(&self, stripe: u64, hashes: &[u64]) -> Vec<u8> {
        let mut table = Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        table.extend(hash64(self.id.wrapping_add(stripe), &table).to_le_bytes());
        table
    }

    /// The parity blocks in an entry. Number `n` of them is parity block `4n + part`.
    pub(crate) fn parity_in<'a>(&self, entry: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        entry[self.table_size()..].chunks(self.block_size)
    }

    pub(crate) fn entry_is_intact(&self, entry: &[u8], stripe: u64, part: usize) -> bool {
        let checksum = self.data_rows + self.parity_rows;
        let stated = (self.data_rows + part..).step_by(PARTS).map(|row| hash_at(entry, row));
        hash64(self.id.wrapping_add(stripe), &entry[..8 * checksum]) == hash_at(entry, checksum)
            && self.parity_in(entry).zip(stated).all(|(block, hash)| self.hash(block) == hash)
    }
}

/// The hash that a table states for `row`. The parity rows follow the data rows.
pub(crate) fn hash_at(table: &[u8], row: usize) -> u64 {
    u64::from_le_bytes(array_at(table, 8 * row))
}
