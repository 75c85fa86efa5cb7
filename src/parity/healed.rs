//! A shard file as it was written, made of what is left of it and of rebuilt blocks.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::block_store::{BlockStore, Known};
use super::set::Set;
use crate::error::Result;
use crate::storage::ByteSource;

/// The shard that has the number `shard` within `set`.
pub(crate) struct Healed {
    pub set: Arc<Set>,
    pub shard: usize,
    pub store: Arc<BlockStore>,
}

impl ByteSource for Healed {
    fn size(&self) -> u64 {
        self.set.shards[self.shard].bytes
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        Ok(self.set.read_healed(self.shard, &self.store, offset, buffer)?)
    }
}

impl Set {
    /// Fills `buffer` from `offset` in the set's `shard`. A block that is beyond the parity reads as it
    /// is stored, or as zeros. The shard's own checks then find the damage.
    pub(super) fn read_healed(
        &self,
        shard: usize,
        store: &BlockStore,
        offset: u64,
        mut buffer: &mut [u8],
    ) -> Result<()> {
        let size = self.layout.block_size as u64;
        let first = self.layout.blocks_of(shard).start;
        let blocks = first + offset / size..first + (offset + buffer.len() as u64).div_ceil(size);
        let mut skip = (offset % size) as usize;
        for run in self.runs(blocks) {
            let bytes = self.heal_run(run, store)?;
            let wanted = &bytes[std::mem::take(&mut skip)..];
            let (room, rest) = buffer.split_at_mut(wanted.len().min(buffer.len()));
            room.copy_from_slice(&wanted[..room.len()]);
            buffer = rest;
        }
        Ok(())
    }

    fn heal_run(&self, run: Range<u64>, store: &BlockStore) -> Result<Vec<u8>> {
        let (layout, size) = (&self.layout, self.layout.block_size);
        let mut bytes = vec![0; (run.end - run.start) as usize * size];
        let mut is_all_rebuilt = true;
        for (block, room) in run.clone().zip(bytes.chunks_mut(size)) {
            is_all_rebuilt = is_all_rebuilt && store.get(layout, block, room)? == Known::Rebuilt;
        }
        if is_all_rebuilt {
            return Ok(bytes);
        }
        // A block may seem lost, or beyond the parity, after one bad read, so that is tried once more.
        if !self.rebuild_run(&run, store, &mut bytes, false)? {
            self.rebuild_run(&run, store, &mut bytes, true)?;
        }
        Ok(bytes)
    }

    /// Reads `run` into `bytes` and rebuilds its lost blocks. Returns whether that has settled all of
    /// them. Only the last attempt notes that a stripe is beyond the parity.
    fn rebuild_run(
        &self,
        run: &Range<u64>,
        store: &BlockStore,
        bytes: &mut [u8],
        is_last: bool,
    ) -> Result<bool> {
        let (layout, size) = (&self.layout, self.layout.block_size);
        let start = |block: u64| (block - run.start) as usize * size;
        let mut unknown = Vec::new();
        for block in self.read_run(run.clone(), bytes)? {
            if store.get(layout, block, &mut bytes[start(block)..][..size])? == Known::Nothing {
                unknown.push(block);
            }
        }
        for stripe in self.rebuild(&unknown)? {
            let rebuilt = stripe.lost.iter().zip(stripe.rebuilt.iter().flatten());
            for (&block, rebuilt) in rebuilt.filter(|(block, _)| run.contains(block)) {
                bytes[start(block)..][..size].copy_from_slice(rebuilt);
                unknown.retain(|&other| other != block);
            }
            if is_last || stripe.rebuilt.is_some() {
                store.put(layout, stripe);
            }
        }
        Ok(unknown.is_empty())
    }
}
