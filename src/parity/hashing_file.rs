//! Ties the bytes that a check has read to the bytes that parity is made of.
//!
//! A shard is checked chunk by chunk and encoded stripe by stripe, so it is read twice. Both readings
//! add up the same *block sum*, and parity is stored only if the sums are equal.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::set::Set;
use crate::error::{Error, Result};
use crate::storage::ByteSource;
use crate::storage::location::OpenFile;

/// A shard's file that is read in whole blocks, and notes the hash of each.
#[derive(Clone)]
pub(crate) struct HashingFile(Arc<Shared>);

struct Shared {
    file: OpenFile,
    set: Arc<Set>,
    blocks: Range<u64>,
    hashes: Box<[OnceLock<u64>]>,
    /// Whether two readings of one block have differed.
    has_varied: AtomicBool,
}

impl HashingFile {
    /// `file` is to be the set's `shard`. `None` if it has another size.
    pub(crate) fn new(set: &Arc<Set>, shard: usize, file: OpenFile) -> Option<Self> {
        let blocks = set.layout.blocks_of(shard);
        (file.source.size() == set.shards[shard].bytes).then(|| {
            let hashes = blocks.clone().map(|_| OnceLock::new()).collect();
            let (set, has_varied) = (Arc::clone(set), AtomicBool::new(false));
            Self(Arc::new(Shared { file, set, blocks, hashes, has_varied }))
        })
    }

    pub(crate) fn open(&self) -> OpenFile {
        OpenFile { remote: self.0.file.remote, ..OpenFile::new(&self.0.file.name, self.clone()) }
    }

    /// The block sum of the shard, or `None` if it is not certain which bytes the check has passed.
    pub(crate) fn block_sum(&self) -> Result<Option<u64>> {
        let Shared { file, set, blocks, hashes, has_varied } = &*self.0;
        let mut sum = 0_u64;
        for (block, hash) in blocks.clone().zip(hashes) {
            if hash.get().is_none() {
                let read =
                    self.read_at((block - blocks.start) * set.layout.block_size as u64, &mut [0]);
                read.map_err(|error| Error::io("read", error).in_file(&file.name))?;
            }
            let hash = *hash.get().expect("the block has been read");
            sum = sum.wrapping_add(set.layout.sum_term(block, hash));
        }
        Ok((!has_varied.load(Ordering::Relaxed)).then_some(sum))
    }
}

impl ByteSource for HashingFile {
    fn size(&self) -> u64 {
        self.0.file.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let Shared { file, set, hashes, has_varied, .. } = &*self.0;
        let size = set.layout.block_size;
        let (first, skip) = ((offset / size as u64) as usize, (offset % size as u64) as usize);
        let (start, length) = (offset - skip as u64, (skip + buffer.len()).next_multiple_of(size));
        let mut bytes = vec![0; length];
        let stored = (self.size() - start).min(length as u64) as usize;
        file.source.read_at(start, &mut bytes[..stored])?;
        for (block, known) in bytes.chunks(size).zip(&hashes[first..]) {
            let hash = set.layout.hash(block);
            if *known.get_or_init(|| hash) != hash {
                has_varied.store(true, Ordering::Relaxed);
            }
        }
        buffer.copy_from_slice(&bytes[skip..][..buffer.len()]);
        Ok(())
    }

    /// Ranges that follow each other are read as one, which saves requests.
    fn read_ranges(&self, ranges: &[Range<u64>], mut buffer: &mut [u8]) -> io::Result<()> {
        for joined in ranges.chunk_by(|a, b| a.end == b.start) {
            let (start, end) = (joined[0].start, joined[joined.len() - 1].end);
            let (room, rest) = buffer.split_at_mut((end - start) as usize);
            if !room.is_empty() {
                self.read_at(start, room)?;
            }
            buffer = rest;
        }
        Ok(())
    }
}
