//! Holds records back until all have come, and then gives them out, shuffled or in order.
//!
//! A shuffle sorts the records by a hash of their number: in runs that fit the memory budget, which
//! are then merged. The order is therefore the same whatever the budget.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use crate::error::{Error, Result};
use crate::format::hash::{hash64, mix};
use crate::format::{array_at, varint};
use crate::storage::file::read_exact_at;
use crate::support::buffer::{Buffer, NoMemory};

pub(super) struct ShuffleBuffer {
    spool: Spool,
    shuffle: Option<Shuffle>,
}

struct Shuffle {
    seed: u64,
    memory: usize,
    count: u64,
    bytes: Vec<u8>,
    /// The key of each record in `bytes`, and its place there.
    entries: Vec<(u64, Range<usize>)>,
    /// The sorted runs in the spool, where each record follows its key.
    runs: Vec<Range<u64>>,
}

impl ShuffleBuffer {
    /// `shuffle` is a seed and a memory budget.
    pub(super) fn new(file: File, shuffle: Option<(u64, usize)>) -> Self {
        let start = |(seed, memory)| Shuffle {
            seed: mix(seed),
            memory,
            count: 0,
            bytes: Vec::new(),
            entries: Vec::new(),
            runs: Vec::new(),
        };
        Self { spool: Spool::new(file), shuffle: shuffle.map(start) }
    }

    /// Whether a record of `size` bytes is held with no write to the file.
    pub(super) fn has_room(&self, size: usize) -> bool {
        self.shuffle.as_ref().map_or(self.spool.has_room(size), |shuffle| {
            size.saturating_add(shuffle.bytes.len() + size_of_val(&shuffle.entries[..]))
                <= shuffle.memory
        })
    }

    pub(super) fn push(&mut self, record: &[u8]) -> Result<()> {
        let has_room = self.has_room(record.len());
        let Some(shuffle) = &mut self.shuffle else { return self.spool.push(record) };
        if !has_room {
            shuffle.spill(&mut self.spool)?;
        }
        // Both steps are bijections, so no two records share a key.
        let (key, start) = (mix(shuffle.seed ^ mix(shuffle.count)), shuffle.bytes.len());
        shuffle.bytes.try_reserve(record.len()).or(Err(NoMemory(start + record.len())))?;
        shuffle.bytes.extend_from_slice(record);
        shuffle.entries.push((key, start..shuffle.bytes.len()));
        shuffle.count += 1;
        Ok(())
    }

    pub(super) fn drain<E: From<Error>>(
        mut self,
        mut consume: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(mut shuffle) = self.shuffle else {
            let size = self.spool.end_block()?;
            let mut reader = self.spool.reader(0..size);
            while let Some(record) = reader.next_record()? {
                consume(record)?;
            }
            return Ok(());
        };
        if shuffle.runs.is_empty() {
            return shuffle.sorted().try_for_each(|(_, record)| consume(record));
        }
        shuffle.spill(&mut self.spool)?;
        let mut runs: Vec<SpoolReader> =
            shuffle.runs.into_iter().map(|run| self.spool.reader(run)).collect();
        let next_key = |run: &mut SpoolReader, place| -> Result<_> {
            let key = run.next_record()?;
            Ok(key.map(|key| Reverse((u64::from_le_bytes(array_at(key, 0)), place))))
        };
        let mut keys = BinaryHeap::new();
        for (place, run) in runs.iter_mut().enumerate() {
            keys.extend(next_key(run, place)?);
        }
        while let Some(Reverse((_, place))) = keys.pop() {
            consume(runs[place].next_record()?.expect("a record follows each key"))?;
            keys.extend(next_key(&mut runs[place], place)?);
        }
        Ok(())
    }
}

impl Shuffle {
    fn sorted(&mut self) -> impl Iterator<Item = (u64, &[u8])> {
        self.entries.sort_unstable_by_key(|(key, _)| *key);
        self.entries.iter().map(|(key, place)| (*key, &self.bytes[place.clone()]))
    }

    fn spill(&mut self, spool: &mut Spool) -> Result<()> {
        let start = spool.end_block()?;
        for (key, record) in self.sorted() {
            spool.push(&key.to_le_bytes())?;
            spool.push(record)?;
        }
        self.runs.push(start..spool.end_block()?);
        // Both buffers are freed, since their capacities together could reach twice the budget.
        (self.bytes, self.entries) = (Vec::new(), Vec::new());
        Ok(())
    }
}

const BLOCK_SIZE: usize = 32 << 10;
/// A block starts with its length and its hash.
const BLOCK_HEADER: usize = 16;

/// Keeps records in a temporary file, in checksummed blocks.
struct Spool {
    file: File,
    size: u64,
    block: Vec<u8>,
}

fn io_error(error: io::Error) -> Error {
    Error::io("use a temporary file", error)
}

impl Spool {
    fn new(file: File) -> Self {
        Self { file, size: 0, block: vec![0; BLOCK_HEADER] }
    }

    fn has_room(&self, size: usize) -> bool {
        size.saturating_add(self.block.len()) <= BLOCK_SIZE
    }

    fn push(&mut self, record: &[u8]) -> Result<()> {
        if !self.has_room(record.len()) {
            self.end_block()?;
        }
        varint::put(&mut self.block, record.len() as u64);
        self.block.try_reserve(record.len()).or(Err(NoMemory(record.len())))?;
        self.block.extend_from_slice(record);
        Ok(())
    }

    /// Writes what is pending, and returns the size of the file.
    fn end_block(&mut self) -> Result<u64> {
        let (header, body) = self.block.split_at_mut(BLOCK_HEADER);
        if !body.is_empty() {
            header[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
            header[8..].copy_from_slice(&hash64(self.size, body).to_le_bytes());
            self.file.write_all(&self.block).map_err(io_error)?;
            self.size += self.block.len() as u64;
            self.block.truncate(BLOCK_HEADER);
        }
        Ok(self.size)
    }

    /// Reads back the records between two results of [`Self::end_block`].
    fn reader(&self, extent: Range<u64>) -> SpoolReader<'_> {
        SpoolReader { file: &self.file, extent, block: Buffer::default(), taken: 0 }
    }
}

struct SpoolReader<'a> {
    file: &'a File,
    extent: Range<u64>,
    block: Buffer,
    taken: usize,
}

impl SpoolReader<'_> {
    fn next_record(&mut self) -> Result<Option<&[u8]>> {
        if self.taken == self.block.len() {
            if self.extent.is_empty() {
                return Ok(None);
            }
            self.load_block()?;
        }
        let mut rest = &self.block[self.taken..];
        let record = varint::take(&mut rest).and_then(|len| rest.split_off(..len as usize));
        self.taken = self.block.len() - rest.len();
        record.map(Some).ok_or_else(damaged)
    }

    fn load_block(&mut self) -> Result<()> {
        let (start, mut header) = (self.extent.start, [0; BLOCK_HEADER]);
        read_exact_at(self.file, start, &mut header).map_err(io_error)?;
        let (len, body) = (u64::from_le_bytes(array_at(&header, 0)), start + BLOCK_HEADER as u64);
        self.extent.start =
            body.checked_add(len).filter(|&end| end <= self.extent.end).ok_or_else(damaged)?;
        // A merge has many readers, which must not each keep the room for a large record.
        if self.block.len() > 2 * BLOCK_SIZE {
            self.block = Buffer::default();
        }
        self.block.clear();
        self.taken = 0;
        read_exact_at(self.file, body, self.block.spare(len as usize)?).map_err(io_error)?;
        self.block.advance(len as usize);
        if hash64(start, &self.block).to_le_bytes() == header[8..] {
            Ok(())
        } else {
            Err(damaged())
        }
    }
}

fn damaged() -> Error {
    io_error(io::Error::other("it came back damaged, so check the disk"))
}
