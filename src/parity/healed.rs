//! A shard file as it was written, made of what is left of it and of rebuilt blocks.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::block_store::BlockStore;
use super::set::Set;
use crate::error::Result;
use crate::storage::ByteSource;
use crate::storage::location::OpenFile;

/// A block that is beyond the parity reads as it is stored, or as zeros. The shard's own checks then
/// find the damage.
struct Healed {
    set: Arc<Set>,
    shard: usize,
    store: Arc<dyn BlockStore>,
}

/// Opens the shard that has the number `shard` within `set`.
pub(crate) fn open(set: &Arc<Set>, shard: usize, store: Arc<dyn BlockStore>) -> OpenFile {
    let location = set.files.folder.join(&set.shards[shard].name);
    let file = OpenFile::new(&location, Healed { set: Arc::clone(set), shard, store });
    OpenFile { remote: location.path().is_none(), ..file }
}

impl Healed {
    fn read_run(&self, run: Range<u64>) -> Result<Vec<u8>> {
        let (layout, size) = (&self.set.layout, self.set.layout.block_size);
        let known = run.clone().map(|block| self.store.get(layout, block));
        let known = known.collect::<Result<Vec<_>>>()?;
        let mut bytes = vec![0; known.len() * size];
        let mut lost = Vec::new();
        if !known.iter().all(|known| known.as_ref().is_some_and(|rebuilt| rebuilt.is_some())) {
            lost = self.set.read_run(run.clone(), &mut bytes)?;
        }
        let at = |block: u64| (block - run.start) as usize;
        lost.retain(|&block| known[at(block)].is_none());
        for (room, known) in bytes.chunks_mut(size).zip(&known) {
            if let Some(Some(rebuilt)) = known.as_deref() {
                room.copy_from_slice(rebuilt);
            }
        }
        for stripe in self.set.rebuild(&lost)? {
            let rebuilt = stripe.lost.iter().zip(stripe.rebuilt.iter().flatten());
            for (&block, rebuilt) in rebuilt.filter(|(block, _)| run.contains(block)) {
                bytes[at(block) * size..][..size].copy_from_slice(rebuilt);
            }
            self.store.put(layout, stripe)?;
        }
        Ok(bytes)
    }
}

impl ByteSource for Healed {
    fn size(&self) -> u64 {
        self.set.shards[self.shard].bytes
    }

    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let size = self.set.layout.block_size as u64;
        let first = self.set.layout.blocks_of(self.shard).start;
        let blocks = first + offset / size..first + (offset + buffer.len() as u64).div_ceil(size);
        let mut skip = (offset % size) as usize;
        for run in self.set.runs(blocks) {
            let bytes = self.read_run(run)?;
            let wanted = &bytes[std::mem::take(&mut skip)..];
            let (room, rest) = buffer.split_at_mut(wanted.len().min(buffer.len()));
            room.copy_from_slice(&wanted[..room.len()]);
            buffer = rest;
        }
        Ok(())
    }
}
