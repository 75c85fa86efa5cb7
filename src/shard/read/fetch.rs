//! Reads ranges of a shard file. A range may come from damaged bytes, so it is cut to the file.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::storage::location::OpenFile;
use crate::support::buffer::Buffer;

impl OpenFile {
    pub(crate) fn size(&self) -> u64 {
        self.source.size()
    }

    /// Appends as much of `range` as the file has.
    pub(crate) fn fetch_into(&self, range: Range<u64>, out: &mut Buffer) -> Result<()> {
        let len = range.end.min(self.size()).saturating_sub(range.start) as usize;
        if len > 0 {
            let room = out.spare(len).map_err(|error| self.place(error, range.start))?;
            let read = self.source.read_at(range.start, room);
            read.map_err(|error| self.place(Error::io("read", error), range.start))?;
            out.advance(len);
        }
        Ok(())
    }

    pub(crate) fn fetch(&self, range: Range<u64>) -> Result<Buffer> {
        let mut bytes = Buffer::default();
        self.fetch_into(range, &mut bytes).map(|()| bytes)
    }

    /// Appends `ranges`, which all lie within the file, one after another. If `skips_range_merging`, requests
    /// are not saved by downloading what lies between them.
    pub(crate) fn fetch_ranges(
        &self,
        ranges: &[Range<u64>],
        skips_range_merging: bool,
        out: &mut Buffer,
    ) -> Result<()> {
        self.fetch_with(ranges, out, |room| match skips_range_merging {
            true => self.source.read_exact_ranges(ranges, room),
            false => self.source.read_ranges(ranges, room),
        })
    }

    /// Like [`fetch_ranges`](Self::fetch_ranges), but no byte between the ranges is downloaded.
    pub(crate) fn fetch_separately(&self, ranges: &[Range<u64>], out: &mut Buffer) -> Result<()> {
        self.fetch_with(ranges, out, |room| self.source.read_separate_ranges(ranges, room))
    }

    fn fetch_with(
        &self,
        ranges: &[Range<u64>],
        out: &mut Buffer,
        read: impl FnOnce(&mut [u8]) -> std::io::Result<()>,
    ) -> Result<()> {
        let len = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        let room = out.spare(len).map_err(|error| Error::from(error).in_file(&self.name))?;
        read(room).map_err(|error| Error::io("read", error).in_file(&self.name))?;
        out.advance(len);
        Ok(())
    }

    pub(crate) fn place(&self, error: impl Into<Error>, offset: u64) -> Error {
        error.into().in_file(&self.name).at(offset)
    }
}

/// Serves reads from the last range that was fetched, where it can.
pub(crate) struct Window<'a> {
    pub file: &'a OpenFile,
    start: u64,
    bytes: Buffer,
}

impl<'a> Window<'a> {
    pub(crate) fn new(file: &'a OpenFile) -> Self {
        Self { file, start: 0, bytes: Buffer::default() }
    }

    /// As much of `range` as the file has.
    pub(crate) fn read(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let len = range.end.min(self.file.size()).saturating_sub(range.start) as usize;
        Ok(&self.read_ahead(range, 0)?[..len])
    }

    /// The bytes from the start of `range` on: all of it that the file has, and perhaps more.
    /// If they have to be fetched, `ahead` more are.
    pub(crate) fn read_ahead(&mut self, range: Range<u64>, ahead: u64) -> Result<&[u8]> {
        let held = self.start..=self.start + self.bytes.len() as u64;
        if !held.contains(&range.start) || !held.contains(&range.end.min(self.file.size())) {
            self.start = range.start;
            self.bytes.clear();
            self.file.fetch_into(range.start..range.end + ahead, &mut self.bytes)?;
        }
        Ok(&self.bytes[(range.start - self.start) as usize..])
    }

    /// Forgets what was fetched, so that a failed check can be read again.
    pub(crate) fn forget(&mut self) {
        self.file.source.forget(0..self.file.size());
        self.bytes.clear();
    }
}
