//! Works out the parity of a set from the bytes that a check has read, and stores its parts.
//!
//! A shard is checked chunk by chunk and encoded stripe by stripe, so it is read twice. Both
//! readings add up the same *block sum*, and parity is stored only if the sums are equal.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::code::Encoder;
use super::set::Set;
use crate::error::{Error, Result};
use crate::format::parity::PARTS;
use crate::storage::ByteSource;
use crate::storage::location::OpenFile;
use crate::storage::sink::Replacement;
use crate::support::pool::{Pool, Task};

/// Neighbouring stripes, and their entries for each part.
struct Band {
    set: Arc<Set>,
    stripes: Range<u64>,
    entries: [Vec<u8>; PARTS],
    /// What the stripes add to the block sum.
    sum: u64,
    failure: Option<Error>,
}

impl Band {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        let (layout, size) = (&self.set.layout, self.set.layout.block_size);
        let length = (self.stripes.end - self.stripes.start) as usize;
        let (rows, mut hashes) = ((layout.data_rows, layout.parity_rows), Vec::new());
        let parity = encoder.encode(rows, length * size, |first, buffer| -> Result<()> {
            self.set.read_rows(&self.stripes, first, buffer)?;
            hashes.extend(buffer.chunks(size).map(|block| layout.hash(block)));
            Ok(())
        })?;
        hashes.extend(parity.chunks(size).map(|block| layout.hash(block)));
        self.entries.iter_mut().for_each(Vec::clear);
        for (at, stripe) in self.stripes.clone().enumerate() {
            let own = Vec::from_iter(hashes[at..].iter().copied().step_by(length));
            let table = layout.table(stripe, &own);
            self.sum = self.sum.wrapping_add(layout.stripe_sum(stripe, &table));
            self.entries.iter_mut().for_each(|entries| entries.extend_from_slice(&table));
            for (row, block) in parity.chunks(size).skip(at).step_by(length).enumerate() {
                self.entries[row % PARTS].extend_from_slice(block);
            }
        }
        Ok(())
    }
}

impl Task for Band {
    type State = Encoder;

    fn run(&mut self, encoder: &mut Encoder) {
        self.failure = self.encode(encoder).err();
    }
}

impl Set {
    /// Writes these `parts`, each of which appears whole or not at all. If the shards as they are read
    /// now have another `block_sum` than when they were checked, it stores nothing and returns false.
    ///
    /// `advance` gets the bytes of shards that each step has covered, and its error ends the work.
    pub(crate) fn write(
        self: &Arc<Self>,
        parts: &[usize],
        block_sum: u64,
        threads: usize,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<bool> {
        let create = |&part: &usize| Ok((part, Replacement::create(self.part_location(part))?));
        let mut files = parts.iter().map(create).collect::<Result<Vec<_>>>()?;
        let mut write = |pieces: [&[u8]; PARTS]| {
            files.iter_mut().try_for_each(|(part, file)| {
                file.write_all(pieces[*part]).map_err(|error| file.target.error("write", error))
            })
        };
        let (header, stripes) = (self.layout.header.to_bytes(), self.layout.header.stripes);
        write([&header; PARTS])?;
        write([&self.packed; PARTS])?;

        let bytes = u128::from(self.shard_bytes());
        let covered = |stripe: u64| (bytes * u128::from(stripe) / u128::from(stripes)) as u64;
        let (mut pool, mut next, mut spare) = (Pool::new(self.threads(threads)), 0, Vec::new());
        let mut sum = 0_u64;
        loop {
            while next < stripes && !pool.is_full() {
                let band = next..stripes.min(next + self.band_length());
                let memory = (band.end - next) as usize * PARTS * self.layout.entry_size();
                next = band.end;
                let (set, entries) = (Arc::clone(self), spare.pop().unwrap_or_default());
                pool.push(Band { set, stripes: band, entries, sum: 0, failure: None }, memory);
            }
            let Some(band) = pool.pop() else { break };
            band.failure.map_or(Ok(()), Err)?;
            write(band.entries.each_ref().map(Vec::as_slice))?;
            advance(covered(band.stripes.end) - covered(band.stripes.start))?;
            sum = sum.wrapping_add(band.sum);
            spare.push(band.entries);
        }
        if sum != block_sum {
            return Ok(false);
        }

        write([&self.packed; PARTS])?;
        write([&header; PARTS])?;
        files.iter_mut().try_for_each(|(_, file)| file.close())?;
        parts.iter().for_each(|&part| self.close_part(part));
        files.into_iter().try_for_each(|(_, file)| file.install()).map(|()| true)
    }
}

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
