//! Keeps rebuilt blocks. Rebuilding one gives all that its stripe has lost, and those are wanted
//! much later.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use super::rebuild::Stripe;
use crate::error::{Error, Result};
use crate::format::parity::{Layout, hash_at};
use crate::storage::file::read_exact_at;
use crate::support::try_cache::TryCache;

/// The most that a reader keeps for one dataset. That holds a lost shard of the default size.
const CACHE_SIZE: u64 = 320 << 20;

/// The bytes of a lost block, or `None` if it is beyond the parity.
pub(crate) type Rebuilt = Arc<Option<Vec<u8>>>;

pub(crate) trait BlockStore: Send + Sync {
    fn get(&self, layout: &Layout, block: u64) -> Result<Option<Rebuilt>>;
    fn put(&self, layout: &Layout, stripe: Stripe) -> Result<()>;
}

/// The store of a reader, in memory. A block that has lost its place is rebuilt again.
pub(super) struct BlockCache(TryCache<Option<Vec<u8>>>);

impl BlockCache {
    pub(super) fn new<'a>(layouts: impl Iterator<Item = &'a Layout> + Clone) -> Self {
        let blocks = layouts.clone().map(Layout::block_count).max().unwrap_or(0);
        let size = layouts.map(|layout| layout.block_size as u64).max().unwrap_or(1);
        Self(TryCache::new(blocks.min(CACHE_SIZE / size.max(1024)) as usize))
    }
}

fn key(layout: &Layout, block: u64) -> u128 {
    u128::from(layout.id) << 64 | u128::from(block)
}

impl BlockStore for BlockCache {
    fn get(&self, layout: &Layout, block: u64) -> Result<Option<Rebuilt>> {
        Ok(self.0.get_or_make(key(layout, block), || Err(())).ok())
    }

    fn put(&self, layout: &Layout, stripe: Stripe) -> Result<()> {
        let mut rebuilt = stripe.rebuilt.into_iter().flatten();
        for block in stripe.lost {
            let bytes = rebuilt.next();
            self.0.get_or_make(key(layout, block), || Ok::<_, Error>(bytes))?;
        }
        Ok(())
    }
}

/// The store of `restore` for one set, in a sparse temporary file, so that memory stays flat.
///
/// Each stripe has a slot: a state, the numbers of its rebuilt blocks, and their bytes. The state is
/// 0 before the stripe is rebuilt, and then [`BEYOND`] or one more than the count of blocks.
pub(crate) struct Spool(Mutex<File>);

const BEYOND: u64 = u64::MAX;

impl Spool {
    pub(crate) fn new(file: File, layout: &Layout) -> Result<Self> {
        file.set_len(slot(layout, layout.header.stripes)).map_err(spool_error)?;
        Ok(Self(Mutex::new(file)))
    }
}

fn directory_size(layout: &Layout) -> usize {
    8 * (1 + layout.parity_rows)
}

fn slot(layout: &Layout, stripe: u64) -> u64 {
    stripe * (directory_size(layout) + layout.parity_rows * layout.block_size) as u64
}

fn spool_error(error: std::io::Error) -> Error {
    Error::io("keep rebuilt blocks in a temporary file", error)
}

impl BlockStore for Spool {
    fn get(&self, layout: &Layout, block: u64) -> Result<Option<Rebuilt>> {
        let file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            read_exact_at(&file, offset, &mut bytes).map(|()| bytes).map_err(spool_error)
        };
        let start = slot(layout, layout.stripe_of(block));
        let directory = read(start, directory_size(layout))?;
        let state = hash_at(&directory, 0);
        if state == BEYOND {
            return Ok(Some(Arc::new(None)));
        }
        let Some(at) = (1..state as usize).position(|at| hash_at(&directory, at) == block) else {
            return Ok(None);
        };
        let offset = start + (directory.len() + at * layout.block_size) as u64;
        Ok(Some(Arc::new(Some(read(offset, layout.block_size)?))))
    }

    fn put(&self, layout: &Layout, stripe: Stripe) -> Result<()> {
        let words = match &stripe.rebuilt {
            Some(blocks) => [&[blocks.len() as u64 + 1], &stripe.lost[..]].concat(),
            None => vec![BEYOND],
        };
        let mut directory = Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes));
        directory.resize(directory_size(layout), 0);
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(slot(layout, stripe.number))).map_err(spool_error)?;
        let mut pieces = [directory].into_iter().chain(stripe.rebuilt.into_iter().flatten());
        pieces.try_for_each(|piece| file.write_all(&piece)).map_err(spool_error)
    }
}
