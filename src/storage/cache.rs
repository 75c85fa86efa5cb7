//! A bounded disk cache of remote shards, in blocks. Processes share it: a block appears by a
//! rename, carries its own checksum, and may vanish at any time.
//!
//! A process takes a file lock on a block while it fetches that, and the others wait. After ten
//! seconds, or at once on a file system without locks, a reader fetches the block itself. Only
//! files in `recshard-cache-1/` are ever deleted.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::ByteSource;
use super::file::open_regular;
use super::merge::{self, Piece};
use crate::format::hash::{Digest, hash64};
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;

/// A rank that reads a chunk also fetches the rest of the blocks at its ends, so they are small.
const BLOCK: u64 = 128 << 10;
/// How much of a shard one lock covers. A thread holds one lock at most, so there is no deadlock.
const SEGMENT: u64 = 32 * BLOCK;
/// How many segments one read loads at once.
const CONCURRENCY: usize = 8;
/// Only files that have this ending, in a folder of this name, are ever deleted.
const CACHE_NAME: &str = "recshard-cache-1";

#[derive(Debug)]
pub(crate) struct Cache {
    pub folder: PathBuf,
    pub limit: u64,
    /// How much more this process may add before it evicts blocks again.
    bytes_until_eviction: AtomicU64,
}

impl Cache {
    pub(crate) fn new(folder: &Path, limit: u64) -> Self {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into()).join(CACHE_NAME);
        Self { folder, limit, bytes_until_eviction: AtomicU64::new(0) }
    }

    pub(super) fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder).map_err(|error| {
            io::Error::other(format!("the cache {}: {error}", self.folder.display()))
        })
    }

    fn path(&self, shard: Digest, block: u64) -> PathBuf {
        self.folder.join(format!("{shard}-at-{}.{CACHE_NAME}", block * BLOCK))
    }

    /// A lock file that a killed process leaves is used again, or evicted like a block.
    fn lock(&self, shard: Digest, segment: u64, cancel: &Cancel) -> io::Result<Option<CacheLock>> {
        let path = self.folder.join(format!("{shard}-lock-{segment}.{CACHE_NAME}"));
        CacheLock::acquire(path, PATIENCE, cancel)
    }

    /// Whether the end of a shard is here, so that it should open with no request.
    pub(super) fn has_end(&self, shard: Digest, size: u64) -> bool {
        self.path(shard, size.saturating_sub(1) / BLOCK).exists()
    }

    fn get(&self, shard: Digest, block: u64, len: u64) -> Option<Vec<u8>> {
        let (file, mut bytes) =
            (open_regular(&self.path(shard, block)).ok()?, Vec::with_capacity(len as usize + 9));
        (&file).take(len + 9).read_to_end(&mut bytes).ok()?;
        let stated = bytes.split_off(bytes.len().min(len as usize));
        // The time only decides which blocks are evicted first, so a failure does no harm.
        let _ = file.set_modified(SystemTime::now());
        (stated == checksum(shard, block, &bytes)).then_some(bytes)
    }

    fn put(&self, shard: Digest, block: u64, bytes: &[u8]) -> io::Result<()> {
        let size = bytes.len() as u64 + 8;
        let spend = |left: u64| left.checked_sub(size);
        if self.bytes_until_eviction.fetch_update(Relaxed, Relaxed, spend).is_err() {
            let room = size.max(self.limit / 16);
            let Some(target) = self.limit.checked_sub(room) else { return Ok(()) };
            self.bytes_until_eviction.store(room - size, Relaxed);
            self.evict(target)?;
        }
        let mut file = tempfile::Builder::new()
            .suffix(&format!(".{CACHE_NAME}"))
            .make_in(&self.folder, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        file.write_all(&checksum(shard, block, bytes))?;
        Ok(file.persist(self.path(shard, block)).map(drop)?)
    }

    /// Deletes the blocks that were used longest ago, until at most `target` bytes are left.
    fn evict(&self, target: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let (path, found) = (entry.path(), entry.metadata().ok()?);
            let is_ours = found.is_file() && path.extension()? == CACHE_NAME;
            is_ours.then_some((found.modified().ok()?, found.len(), path))
        };
        let mut blocks = Vec::from_iter(fs::read_dir(&self.folder)?.flatten().filter_map(describe));
        blocks.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in blocks.iter().rev() {
            kept += size;
            if kept > target {
                // Another process may have deleted it already.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn checksum(shard: Digest, block: u64, bytes: &[u8]) -> [u8; 8] {
    hash64(shard.0 as u64 ^ block, bytes).to_le_bytes()
}

/// A shard that is read through the cache.
pub(super) struct Cached<S> {
    pub source: S,
    pub cache: Arc<Cache>,
    pub identity: Digest,
    pub cancel: Cancel,
}

impl<S: ByteSource> Cached<S> {
    fn extent(&self, block: u64) -> Range<u64> {
        block * BLOCK..self.size().min((block + 1) * BLOCK)
    }

    fn get(&self, block: u64) -> Option<Vec<u8>> {
        let Range { start, end } = self.extent(block);
        self.cache.get(self.identity, block, end - start)
    }

    /// Returns `blocks`, which are ascending and in one segment. Fetches those that are not cached.
    fn load(&self, blocks: &[u64]) -> io::Result<Vec<Vec<u8>>> {
        let mut loaded = Vec::from_iter(blocks.iter().map(|&block| self.get(block)));
        if loaded.contains(&None) {
            let _lock =
                self.cache.lock(self.identity, blocks[0] * BLOCK / SEGMENT, &self.cancel)?;
            // Whoever had the lock before may have fetched them.
            let mut missing = Vec::new();
            for (&block, slot) in blocks.iter().zip(&mut loaded) {
                *slot = slot.take().or_else(|| self.get(block));
                if slot.is_none() {
                    missing.push((block, slot));
                }
            }
            let extents = Vec::from_iter(missing.iter().map(|&(block, _)| self.extent(block)));
            let size: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
            let mut fetched = vec![0; size as usize];
            self.source.read_exact_ranges(&extents, &mut fetched)?;
            for ((block, slot), bytes) in missing.into_iter().zip(fetched.chunks(BLOCK as usize)) {
                // A cache that is full or failing only costs time.
                let _ = self.cache.put(self.identity, block, bytes);
                *slot = Some(bytes.to_vec());
            }
        }
        Ok(loaded.into_iter().flatten().collect())
    }

    /// The bytes of each of `pieces`, which are sorted, and each within a block of one segment.
    fn read_pieces(&self, pieces: &[Piece]) -> io::Result<Vec<Vec<u8>>> {
        let mut blocks = Vec::from_iter(pieces.iter().map(|(piece, _)| piece.start / BLOCK));
        blocks.dedup();
        let loaded = self.load(&blocks)?;
        let copy = |(piece, _): &Piece| {
            let block = &loaded[blocks.partition_point(|&block| block < piece.start / BLOCK)];
            block[(piece.start % BLOCK) as usize..][..(piece.end - piece.start) as usize].to_vec()
        };
        Ok(pieces.iter().map(copy).collect())
    }
}

fn blocks_of(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / BLOCK..range.end.div_ceil(BLOCK) }
}

impl<S: ByteSource> ByteSource for Cached<S> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_ranges(std::slice::from_ref(&(offset..offset + buffer.len() as u64)), buffer)
    }

    fn read_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        let pieces = merge::cut(ranges, BLOCK);
        let segments = Vec::from_iter(
            pieces.chunk_by(|(a, _), (b, _)| a.start / SEGMENT == b.start / SEGMENT),
        );
        for some in segments.chunks(2 * CONCURRENCY) {
            let read = map_in_parallel(some, CONCURRENCY, |pieces| self.read_pieces(pieces));
            for (pieces, read) in some.iter().zip(read) {
                for (&(_, at), bytes) in pieces.iter().zip(read?) {
                    buffer[at..at + bytes.len()].copy_from_slice(&bytes);
                }
            }
        }
        Ok(())
    }

    fn forget(&self, range: Range<u64>) {
        for block in blocks_of(&range) {
            let _ = fs::remove_file(self.cache.path(self.identity, block));
        }
        self.source.forget(range);
    }
}

const POLL: Duration = Duration::from_millis(3);
/// How long to wait for a holder, which may have been stopped.
const PATIENCE: Duration = Duration::from_secs(10);

/// Lets one reader at a time fetch a part of a shard into the cache, while the others wait.
///
/// The lock only saves downloads: the cache is correct without it. So a reader that cannot have it
/// goes on alone. The system releases the lock of a process that is killed.
struct CacheLock {
    file: File,
    path: PathBuf,
}

impl CacheLock {
    /// `None` if the file system has no locks or `patience` runs out. Fails only at a cancel.
    fn acquire(path: PathBuf, patience: Duration, cancel: &Cancel) -> io::Result<Option<Self>> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            // Each holder deletes the file, so each attempt opens it anew.
            let opened =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let Ok(file) = opened else { return Ok(None) };
            match file.try_lock() {
                Ok(()) if path.exists() => return Ok(Some(Self { file, path })),
                Ok(()) | Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
                Err(TryLockError::Error(_)) => break,
            }
            cancel.check().map_err(io::Error::other)?;
        }
        // Later readers make a new file, and so do not wait for the same holder again.
        let _ = fs::remove_file(path);
        Ok(None)
    }
}

impl Drop for CacheLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // Closing would not release the lock if a forked child has the file open too.
        let _ = self.file.unlock();
    }
}

#[test]
fn a_wait_ends_with_a_cancel_or_with_its_patience() {
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::new());
    let acquire = |patience| CacheLock::acquire(folder.path().join("lock"), patience, &cancel);
    let stopped = acquire(PATIENCE).unwrap().unwrap();
    assert!(acquire(10 * POLL).unwrap().is_none());
    // Windows may keep the name of a deleted file while it is open. The reader then goes on alone.
    assert!(acquire(PATIENCE).unwrap().is_some() || cfg!(windows));
    drop(stopped);
    let next = acquire(PATIENCE).unwrap().unwrap();
    cancel.cancel();
    assert!(acquire(PATIENCE).is_err());
    drop(next);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
