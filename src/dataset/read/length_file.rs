//! Reads the side files of lengths, and checks all that it reads.

use std::collections::HashMap;
use std::ops::Range;

use super::side_file::{fault, read};
use crate::error::Result;
use crate::format::DecodeError;
use crate::format::hash::Digest;
use crate::format::length_index::{Blocks, HEADER_SIZE, Header, Layout, Subject};
use crate::format::measure::Measure;
use crate::storage::location::OpenFile;

/// The side file of one shard, with its table in memory.
pub(crate) struct LengthFile {
    file: OpenFile,
    pub blocks: Blocks,
}

impl LengthFile {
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

fn read_table(file: &OpenFile, subject: Subject) -> Result<(Header, Vec<u8>)> {
    let size = file.source.size();
    let header = read(file, 0..size.min(HEADER_SIZE as u64))?;
    let header = Header::parse(&header, subject, size).map_err(|error| fault(file, error))?;
    let table = read(file, header.table.clone())?;
    Ok((header, table))
}
