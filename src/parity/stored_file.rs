//! Reads a file of known size that may be missing, cut or shifted.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::storage::location::{Access, Location, OpenFile};

pub(crate) struct StoredFile {
    file: Option<OpenFile>,
    /// The size that it was written with.
    expected: u64,
}

impl StoredFile {
    pub(super) fn open(location: &Location, expected: u64) -> Result<Self> {
        match location.open(&Access::default(), None) {
            Err(error) if error.is_not_found() => Ok(Self::missing(expected)),
            file => Ok(Self { file: Some(file?), expected }),
        }
    }

    pub(super) fn missing(expected: u64) -> Self {
        Self { file: None, expected }
    }

    /// `None` if the file is missing.
    pub(crate) fn size(&self) -> Option<u64> {
        self.file.as_ref().map(|file| file.source.size())
    }

    /// Whether the file was cut or has grown since it was opened.
    pub(super) fn was_resized(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.source.current_size().ok() != self.size())
    }

    /// By how much the file's bytes may have moved: not at all, or by as many as it has gained or
    /// lost. After one insertion or deletion, every block but one is found at either distance.
    pub(super) fn shifts(&self) -> impl Iterator<Item = i64> + use<> {
        let gained = self.size().map(|size| size.wrapping_sub(self.expected) as i64);
        [gained.map(|_| 0), gained.filter(|&gained| gained != 0)].into_iter().flatten()
    }

    /// Fills `buffer` with the ascending `ranges`, moved by `shift`. It gets zeros for what lies
    /// outside the file, or outside what was written.
    pub(super) fn read(&self, ranges: &[Range<u64>], shift: i64, buffer: &mut [u8]) -> Result<()> {
        let Some(file) = &self.file else {
            buffer.fill(0);
            return Ok(());
        };
        let limit = file.source.size().min(self.expected.saturating_add_signed(shift));
        let moved = |offset: u64| offset.saturating_add_signed(shift).min(limit);
        let mut present = Vec::from_iter(ranges.iter().map(|at| moved(at.start)..moved(at.end)));
        present.retain(|range| !range.is_empty());
        let start = shift.min(0).unsigned_abs();
        let before: u64 = ranges.iter().map(|at| at.end.min(start) - at.start.min(start)).sum();
        let length: u64 = present.iter().map(|range| range.end - range.start).sum();
        let (head, rest) = buffer.split_at_mut(before as usize);
        let (middle, tail) = rest.split_at_mut(length as usize);
        head.fill(0);
        tail.fill(0);
        let read = file.source.read_exact_ranges(&present, middle);
        read.map_err(|error| Error::io("read", error).in_file(&file.name))
    }

    pub(super) fn read_range(&self, range: Range<u64>, shift: i64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(&[range], shift, &mut bytes).map(|()| bytes)
    }

    /// The `length` bytes that lie `skip` bytes from the first or the last end of the file. There
    /// are none if the file is too short.
    pub(super) fn read_end(&self, is_last: bool, skip: u64, length: u64) -> Result<Vec<u8>> {
        let Some(latest) = self.size().and_then(|size| size.checked_sub(skip + length)) else {
            return Ok(Vec::new());
        };
        let start = if is_last { latest } else { skip };
        let whole = Self { file: self.file.clone(), expected: u64::MAX };
        whole.read_range(start..start + length, 0)
    }
}
