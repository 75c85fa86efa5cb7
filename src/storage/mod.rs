//! Where bytes come from and go to: local files and maps, object stores, the Hub, web servers and
//! the disk cache. A `Location` names a file or a folder in any of them, a [`ByteSource`] reads
//! ranges and a `ShardSink` takes a new file. Nothing here decodes a shard.

#[cfg_attr(not(feature = "object-store"), expect(dead_code))]
pub(crate) mod cache;
pub(crate) mod disk;
pub(crate) mod file;
pub(crate) mod glob;
pub(crate) mod location;
pub(crate) mod map;
#[cfg_attr(not(feature = "object-store"), expect(dead_code))]
pub(crate) mod merge;
mod relative;
#[cfg(feature = "object-store")]
pub(crate) mod remote;
pub(crate) mod sigbus;
pub(crate) mod sink;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

/// The bytes of one shard, read by range. Implement it to read from storage of your own, and
/// pass it to [`OpenOptions::open_source`](crate::OpenOptions::open_source).
pub trait ByteSource: Send + Sync + 'static {
    /// The number of bytes, which must not change.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset` on. No call reaches past the end. An error
    /// is reported as [`Io`](crate::ErrorKind::Io), never taken for damage.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Fills `buffer` with the bytes of `ranges`, one after another. Storage with slow requests
    /// can merge them, or make them at once.
    fn read_ranges(&self, ranges: &[Range<u64>], mut buffer: &mut [u8]) -> io::Result<()> {
        for range in ranges {
            let (part, rest) = buffer.split_at_mut((range.end - range.start) as usize);
            self.read_at(range.start, part)?;
            buffer = rest;
        }
        Ok(())
    }

    /// Like [`read_ranges`](Self::read_ranges), for when other readers want the bytes between the
    /// ranges, so that merging would fetch those twice.
    #[doc(hidden)]
    fn read_exact_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        self.read_ranges(ranges, buffer)
    }

    /// Like [`read_exact_ranges`](Self::read_exact_ranges), for many small ranges, between which even
    /// tiny gaps would add up.
    #[doc(hidden)]
    fn read_separate_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_ranges(ranges, buffer)
    }

    /// The number of bytes now. It differs from [`size`](Self::size) if a local file was cut or
    /// written over while open.
    #[doc(hidden)]
    fn current_size(&self) -> io::Result<u64> {
        Ok(self.size())
    }

    /// Says that `range` failed a check and is about to be read again, so that a cache drops it.
    fn forget(&self, _range: Range<u64>) {}
}

impl ByteSource for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let bytes = self.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

/// A sink that can make what was written survive a power cut.
pub trait SyncWrite: Write {
    /// Returns once everything written and flushed so far is on stable storage.
    fn sync(&mut self) -> io::Result<()>;
}

impl SyncWrite for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_all()
    }
}

impl<W: SyncWrite + ?Sized> SyncWrite for &mut W {
    fn sync(&mut self) -> io::Result<()> {
        (**self).sync()
    }
}
