//! Reads the side files of lengths, and checks all that it reads.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::{Error, ErrorKind, Result};
use crate::format::DecodeError;
use crate::format::hash::Digest;
use crate::format::length_index::{Blocks, HEADER_SIZE, Header, Layout, Subject};
use crate::format::measure::Measure;
use crate::format::names::Naming;
use crate::storage::location::{Access, Location, OpenFile, is_denied};
use crate::support::buffer::NoMemory;

pub(crate) const INDEX_AGAIN: &str = "run `recshard index` again";

/// The side file of one shard, with its table in memory.
pub(crate) struct SideFile {
    file: OpenFile,
    pub blocks: Blocks,
}

impl SideFile {
    pub(crate) fn of(file: OpenFile, subject: Subject, records: u64) -> Result<Self> {
        let (header, table) = read_table(&file, subject)?;
        let blocks = header.blocks(&table, records).map_err(|error| fault(&file, error))?;
        Ok(Self { file, blocks })
    }

    /// Fails unless the file has the version that `measure` is stored in.
    pub(crate) fn holding(self, measure: Measure) -> Result<Self> {
        if self.blocks.layout == Layout::of(measure) {
            return Ok(self);
        }
        Err(fault(&self.file, DecodeError::Damaged("the length index has the wrong version")))
    }

    /// The words in each of `blocks`, with one read for them all.
    pub(crate) fn read_blocks(
        &self,
        blocks: Range<usize>,
    ) -> Result<impl Iterator<Item = Result<Vec<u64>>>> {
        let bounds = &self.blocks.bounds;
        let first = bounds[blocks.start].offset;
        let bytes = read(&self.file, first..bounds[blocks.end].offset)?;
        let start = move |block: usize| (bounds[block].offset - first) as usize;
        Ok(blocks.map(move |block| {
            let words = self.blocks.decode(block, &bytes[start(block)..start(block + 1)]);
            words.map_err(|error| fault(&self.file, error))
        }))
    }

    pub(crate) fn words(&self, block: usize) -> Result<Vec<u64>> {
        self.read_blocks(block..block + 1)?.next().expect("one block was read")
    }

    /// Checks every block, and returns the greatest word.
    pub(crate) fn check(&self) -> Result<u64> {
        self.read_blocks(0..self.blocks.len())?
            .try_fold(0, |greatest, words| Ok(words?.into_iter().fold(greatest, u64::max)))
    }
}

/// The total of each shard, by its identity.
pub(crate) fn read_totals(file: &OpenFile, subject: Subject) -> Result<HashMap<Digest, u64>> {
    let (header, table) = read_table(file, subject)?;
    header.totals(&table).map_err(|error| fault(file, error))
}

/// Whether `error` says that a side file is damaged, too new, or has been deleted or replaced. A scan
/// then gives the same lengths. A failure to read the file says none of that.
pub(crate) fn is_unusable(error: &Error) -> bool {
    use ErrorKind::{Changed, Corrupt, Unsupported};
    matches!(error.kind(), Corrupt | Unsupported | Changed) || error.is_not_found()
}

/// `None` for a side file that [`is_unusable`].
pub(crate) fn if_usable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if is_unusable(&error) => Ok(None),
        read => read.map(Some),
    }
}

/// What `parse` makes of the side file of `subject`, under the first of its names that is usable.
pub(crate) fn find<T>(
    folder: &Location,
    subject: Subject,
    parse: impl Fn(OpenFile) -> Result<T>,
) -> Result<Option<T>> {
    let mut hides_missing_files = false;
    for naming in Naming::ALL {
        match folder.join(&subject.file_name(naming)).open(&Access::default(), None) {
            Err(error) if error.is_not_found() || (hides_missing_files && is_denied(&error)) => {}
            Err(error) if folder.means_missing(&error) => hides_missing_files = true,
            file => {
                if let Some(parsed) = if_usable(file.and_then(&parse))? {
                    return Ok(Some(parsed));
                }
            }
        }
    }
    Ok(None)
}

fn read_table(file: &OpenFile, subject: Subject) -> Result<(Header, Vec<u8>)> {
    let size = file.source.size();
    let header = read(file, 0..size.min(HEADER_SIZE as u64))?;
    let header = Header::parse(&header, subject, size).map_err(|error| fault(file, error))?;
    let table = read(file, header.table.clone())?;
    Ok((header, table))
}

pub(crate) fn read(file: &OpenFile, range: Range<u64>) -> Result<Vec<u8>> {
    let size = (range.end - range.start) as usize;
    let mut bytes = bytemuck::try_zeroed_vec(size).or(Err(NoMemory(size)))?;
    if size > 0 {
        let read = file.source.read_at(range.start, &mut bytes);
        read.map_err(|error| Error::io("read", error).in_file(&file.name))?;
    }
    Ok(bytes)
}

fn fault(file: &OpenFile, error: DecodeError) -> Error {
    Error::from(error).in_file(&file.name).with_remedy(INDEX_AGAIN)
}
