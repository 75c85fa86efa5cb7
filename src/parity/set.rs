//! One set of parity, with the shards that it covers.

use std::ops::Range;
use std::sync::Arc;

use super::shard_files::{ShardFiles, StoredFile};
use crate::error::Result;
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::Naming;
use crate::format::parity::{Header, Layout, PARTS, part_name};
use crate::storage::location::Location;
use crate::storage::map::fits_in_memory;
use crate::support::try_cache::TryCache;

/// How much of each row is read at once. From the page cache, it is little enough that the work stays
/// in a processor's cache. From anywhere else, it is enough to be worth a request.
const CACHED_BAND_WIDTH: usize = 12 << 10;
const BAND_WIDTH: usize = 256 << 10;
const MAX_BAND_TABLES: usize = 1 << 20;
/// About how much memory the threads of one job take together.
const MEMORY_BUDGET: usize = 256 << 20;

pub(crate) struct Set {
    pub layout: Layout,
    pub shards: Vec<ShardInfo>,
    /// The compressed copy of the manifest.
    pub packed: Arc<[u8]>,
    /// How many shards the dataset had when the set was made, as far as the set tells.
    pub listed_shards: usize,
    pub naming: Naming,
    pub files: Arc<ShardFiles>,
    may_be_cached: bool,
    parts: TryCache<StoredFile>,
}

impl Set {
    /// A set under visible names. `packed` holds `manifest`.
    pub(crate) fn new(
        header: Header,
        (manifest, packed): (&Manifest, Arc<[u8]>),
        files: &Arc<ShardFiles>,
    ) -> Result<Self> {
        let shards = manifest.shards[header.shards_in_copy()].to_vec();
        let bytes = shards.iter().map(|shard| shard.bytes).sum();
        Ok(Self {
            may_be_cached: files.folder.path().is_some() && fits_in_memory(bytes),
            layout: Layout::new(header, &shards)?,
            shards,
            packed,
            listed_shards: manifest.shards.len().max(header.shards().end),
            naming: Naming::Visible,
            files: Arc::clone(files),
            parts: TryCache::new(PARTS),
        })
    }

    /// The size of the shards that the set covers.
    pub(crate) fn shard_bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.bytes).sum()
    }

    /// The number within this set of the `shard` at `place` in a manifest, if it covers that.
    pub(crate) fn find(&self, place: usize, shard: &ShardInfo) -> Option<usize> {
        let own = place.checked_sub(self.layout.header.shards().start)?;
        (self.shards.get(own)? == shard).then_some(own)
    }

    /// Whether the set was made for `manifest`, or for one that has only been appended to since.
    pub(crate) fn belongs_to(&self, manifest: &Manifest) -> bool {
        let header = &self.layout.header;
        match header.shard_count {
            0 => header.unpack(&self.packed).is_ok_and(|(_, copy)| copy == *manifest),
            _ => manifest.shards.get(header.shards()) == Some(&self.shards),
        }
    }

    /// Whether a dataset with these `identities` has all of the set's shards in their places.
    pub(super) fn fits(&self, identities: &[Digest]) -> bool {
        let own = self.shards.iter().map(|shard| &shard.identity);
        identities.get(self.layout.header.shards()).is_some_and(|theirs| own.eq(theirs))
    }

    /// Whether the set, which belongs to `manifest`, holds a copy of all of it.
    pub(crate) fn holds(&self, manifest: &Manifest) -> bool {
        !self.layout.header.is_excerpt && self.listed_shards == manifest.shards.len()
    }

    pub(crate) fn part_name(&self, part: usize) -> String {
        part_name(self.layout.id, part, self.naming)
    }

    pub(crate) fn part_location(&self, part: usize) -> Location {
        self.files.folder.join(&self.part_name(part))
    }

    pub(super) fn part(&self, part: usize) -> Result<Arc<StoredFile>> {
        let open = || self.files.open_part(&self.part_name(part), self.layout.part_size());
        self.parts.get_or_make(part as u128, open)
    }

    /// Windows may refuse to replace a file that is open.
    pub(super) fn close_part(&self, part: usize) {
        self.parts.remove(part as u128);
    }

    /// Makes the next reads open the shards anew.
    pub(crate) fn close_shards(&self) {
        let places = self.layout.header.shards();
        places.zip(&self.shards).for_each(|(place, shard)| self.files.close(place, shard));
    }

    pub(super) fn file(&self, shard: usize) -> Result<Arc<StoredFile>> {
        self.files.open(self.layout.header.shards().start + shard, &self.shards[shard])
    }

    /// How many neighbouring stripes are worked on together, as one *band*.
    pub(super) fn band_length(&self) -> u64 {
        let width = if self.may_be_cached { CACHED_BAND_WIDTH } else { BAND_WIDTH };
        let stripes = (width + self.layout.block_size / 2) / self.layout.block_size;
        stripes.min(MAX_BAND_TABLES / self.layout.table_size()).max(1) as u64
    }

    /// As many of `wanted` threads as have memory to work on a band each.
    pub(crate) fn threads(&self, wanted: usize) -> usize {
        let band = self.band_length() as usize * self.layout.parity_rows * self.layout.block_size;
        wanted.min(MEMORY_BUDGET / (5 * band)).max(1)
    }

    /// Where the neighbouring `blocks` of `shard` are in its file.
    pub(super) fn extent(&self, shard: usize, blocks: &Range<u64>) -> Range<u64> {
        let offset =
            |block| (block - self.layout.blocks_of(shard).start) * self.layout.block_size as u64;
        offset(blocks.start)..offset(blocks.end)
    }

    /// Fills `buffer` with the `band`'s part of the rows from `first` on, unchecked.
    pub(super) fn read_rows(
        &self,
        band: &Range<u64>,
        first: usize,
        mut buffer: &mut [u8],
    ) -> Result<()> {
        let layout = &self.layout;
        let rows = buffer.len() / layout.block_size / (band.end - band.start) as usize;
        let mut extents = Vec::new();
        for row in first..first + rows {
            let mut next = layout.block_at(row, band.start);
            let end = layout.block_at(row, band.end).min(layout.block_count());
            while next < end {
                let shard = layout.shard_of(next);
                let blocks = next..end.min(layout.blocks_of(shard).end);
                extents.push((shard, self.extent(shard, &blocks)));
                next = blocks.end;
            }
        }
        for of_shard in extents.chunk_by(|a, b| a.0 == b.0) {
            let ranges = Vec::from_iter(of_shard.iter().map(|(_, range)| range.clone()));
            let length: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            let (room, rest) = buffer.split_at_mut(length as usize);
            self.file(of_shard[0].0)?.read(&ranges, 0, room)?;
            buffer = rest;
        }
        buffer.fill(0);
        Ok(())
    }

    /// Whether `bytes`, as read from the place of `block`, have a hash that `is_right`. If the block
    /// is found to have moved, it is put into `bytes`.
    pub(super) fn confirm(
        &self,
        block: u64,
        bytes: &mut [u8],
        mut is_right: impl FnMut(u64) -> Result<bool>,
    ) -> Result<bool> {
        let shard = self.layout.shard_of(block);
        let file = self.file(shard)?;
        for shift in file.shifts() {
            if shift == 0 {
                if is_right(self.layout.hash(bytes))? {
                    return Ok(true);
                }
                continue;
            }
            let moved = file.read_range(self.extent(shard, &(block..block + 1)), shift)?;
            if is_right(self.layout.hash(&moved))? {
                bytes.copy_from_slice(&moved);
                return Ok(true);
            }
        }
        Ok(false)
    }
}
