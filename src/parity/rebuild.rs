//! Finds the lost blocks of a set, works them out from the others, and so reads shards as they were
//! written.
//!
//! A block is sound if any copy of its stripe's table has its hash. So a table that is damaged in
//! every part still vouches for most blocks, and parts that are swapped lose nothing.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::block_store::{BlockStore, Known};
use super::code::{Encoder, Syndrome, solve};
use super::set::Set;
use crate::error::Result;
use crate::format::parity::{PARTS, hash_at};
use crate::storage::ByteSource;

/// What one stripe has lost.
pub(crate) struct Stripe {
    pub number: u64,
    pub lost: Vec<u64>,
    /// The bytes of the lost blocks, unless there are too many.
    pub rebuilt: Option<Vec<Vec<u8>>>,
}

impl Set {
    /// The parts that exist, each with every distance that its bytes may have moved.
    fn table_copies(&self) -> Result<Vec<(usize, i64)>> {
        let mut copies = Vec::new();
        for part in 0..PARTS {
            copies.extend(self.part(part)?.shifts().map(|shift| (part, shift)));
        }
        Ok(copies)
    }

    /// Cuts `blocks` into runs that each lie in one row of one band.
    pub(super) fn runs(&self, blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut next = blocks.start;
        std::iter::from_fn(move || {
            let stripe = (next < blocks.end).then(|| self.layout.stripe_of(next))?;
            let band_end = (stripe + 1).next_multiple_of(self.band_length());
            let end = blocks.end.min(next + band_end.min(self.layout.header.stripes) - stripe);
            Some(std::mem::replace(&mut next, end)..end)
        })
    }

    /// Reads a `run` of one shard's blocks into `buffer`, and returns those that are lost.
    pub(super) fn read_run(&self, run: Range<u64>, buffer: &mut [u8]) -> Result<Vec<u64>> {
        let (layout, shard) = (&self.layout, self.layout.shard_of(run.start));
        self.file(shard)?.read(&[self.extent(shard, &run)], 0, buffer)?;
        let places = Vec::from_iter(run.clone().map(|block| {
            let at = layout.entry_offset(layout.stripe_of(block)) + 8 * layout.row_of(block) as u64;
            at..at + 8
        }));
        let (copies, mut stated, mut lost) = (self.table_copies()?, Vec::new(), Vec::new());
        for (at, (block, bytes)) in run.zip(buffer.chunks_mut(layout.block_size)).enumerate() {
            // A further copy of the hashes is read only when those before it disagree.
            let is_right = |hash| {
                for (copy, &(part, shift)) in copies.iter().enumerate() {
                    if copy == stated.len() {
                        stated.push(vec![0; 8 * places.len()]);
                        self.part(part)?.read(&places, shift, &mut stated[copy])?;
                    }
                    if hash_at(&stated[copy], at) == hash {
                        return Ok(true);
                    }
                }
                Ok(false)
            };
            if !self.confirm(block, bytes, is_right)? {
                lost.push(block);
            }
        }
        Ok(lost)
    }

    /// Reads all of the stripes in which the `lost` blocks of one run lie, and those between them.
    pub(super) fn rebuild(&self, lost: &[u64]) -> Result<Vec<Stripe>> {
        let (Some(&first), Some(&last)) = (lost.first(), lost.last()) else {
            return Ok(Vec::new());
        };
        let (layout, size) = (&self.layout, self.layout.block_size);
        let band = layout.stripe_of(first)..layout.stripe_of(last) + 1;
        let length = (band.end - band.start) as usize;
        let mut copies = Vec::new();
        for (part, shift) in self.table_copies()? {
            let entries = layout.entry_offset(band.start)..layout.entry_offset(band.end);
            copies.push(self.part(part)?.read_range(entries, shift)?);
        }
        let entries = |at: usize| {
            copies.iter().map(move |copy| &copy[at * layout.entry_size()..][..layout.entry_size()])
        };
        let is_stated = |at, row, hash| entries(at).any(|entry| hash_at(entry, row) == hash);

        let (mut encoder, mut lost_rows) = (Encoder::default(), vec![Vec::new(); length]);
        let rows = (layout.data_rows, layout.parity_rows);
        let computed = encoder.encode(rows, length * size, |first, buffer| -> Result<()> {
            self.read_rows(&band, first, buffer)?;
            for (place, bytes) in buffer.chunks_mut(size).enumerate() {
                let (row, at) = (first + place / length, place % length);
                let block = layout.block_at(row, band.start + at as u64);
                if block < layout.block_count()
                    && !self.confirm(block, bytes, |hash| Ok(is_stated(at, row, hash)))?
                {
                    lost_rows[at].push(row);
                    bytes.fill(0);
                }
            }
            Ok(())
        })?;

        let solve_stripe = |(at, rows): (usize, Vec<usize>)| {
            let mut stored = vec![None; layout.parity_rows];
            for (slot, bytes) in entries(at).flat_map(|entry| layout.parity_in(entry).enumerate()) {
                let hash = layout.hash(bytes);
                for row in (PARTS * slot..).take(PARTS) {
                    if is_stated(at, layout.data_rows + row, hash) {
                        stored[row] = Some(bytes);
                    }
                }
            }
            let syndrome = |(row, stored): (usize, Option<&[u8]>)| {
                Some(Syndrome::new(row, stored?, &computed[(row * length + at) * size..][..size]))
            };
            let syndromes = stored.into_iter().enumerate().filter_map(syndrome);
            let syndromes = Vec::from_iter(syndromes.take(rows.len()));
            let (number, is_enough) = (band.start + at as u64, syndromes.len() == rows.len());
            Stripe {
                number,
                lost: rows.iter().map(|&row| layout.block_at(row, number)).collect(),
                rebuilt: is_enough.then(|| solve(layout.parity_rows, &rows, &syndromes)),
            }
        };
        Ok(lost_rows.into_iter().enumerate().map(solve_stripe).collect())
    }

    /// Fills `buffer` from `offset` in the set's `shard`. A block that is beyond the parity reads as it
    /// is stored, or as zeros. The shard's own checks then find the damage.
    pub(super) fn read_healed(
        &self,
        shard: usize,
        store: &BlockStore,
        offset: u64,
        mut buffer: &mut [u8],
    ) -> Result<()> {
        let size = self.layout.block_size as u64;
        let first = self.layout.blocks_of(shard).start;
        let blocks = first + offset / size..first + (offset + buffer.len() as u64).div_ceil(size);
        let mut skip = (offset % size) as usize;
        for run in self.runs(blocks) {
            let bytes = self.heal_run(run, store)?;
            let wanted = &bytes[std::mem::take(&mut skip)..];
            let (room, rest) = buffer.split_at_mut(wanted.len().min(buffer.len()));
            room.copy_from_slice(&wanted[..room.len()]);
            buffer = rest;
        }
        Ok(())
    }

    fn heal_run(&self, run: Range<u64>, store: &BlockStore) -> Result<Vec<u8>> {
        let (layout, size) = (&self.layout, self.layout.block_size);
        let mut bytes = vec![0; (run.end - run.start) as usize * size];
        let mut is_all_rebuilt = true;
        for (block, room) in run.clone().zip(bytes.chunks_mut(size)) {
            is_all_rebuilt = is_all_rebuilt && store.get(layout, block, room)? == Known::Rebuilt;
        }
        if is_all_rebuilt {
            return Ok(bytes);
        }
        // A block may seem lost, or beyond the parity, after one bad read, so that is tried once more.
        if !self.rebuild_run(&run, store, &mut bytes, false)? {
            self.rebuild_run(&run, store, &mut bytes, true)?;
        }
        Ok(bytes)
    }

    /// Reads `run` into `bytes` and rebuilds its lost blocks. Returns whether that has settled all of
    /// them. Only the last attempt notes that a stripe is beyond the parity.
    fn rebuild_run(
        &self,
        run: &Range<u64>,
        store: &BlockStore,
        bytes: &mut [u8],
        is_last: bool,
    ) -> Result<bool> {
        let (layout, size) = (&self.layout, self.layout.block_size);
        let start = |block: u64| (block - run.start) as usize * size;
        let mut unknown = Vec::new();
        for block in self.read_run(run.clone(), bytes)? {
            if store.get(layout, block, &mut bytes[start(block)..][..size])? == Known::Nothing {
                unknown.push(block);
            }
        }
        for stripe in self.rebuild(&unknown)? {
            let rebuilt = stripe.lost.iter().zip(stripe.rebuilt.iter().flatten());
            for (&block, rebuilt) in rebuilt.filter(|(block, _)| run.contains(block)) {
                bytes[start(block)..][..size].copy_from_slice(rebuilt);
                unknown.retain(|&other| other != block);
            }
            if is_last || stripe.rebuilt.is_some() {
                store.put(layout, stripe);
            }
        }
        Ok(unknown.is_empty())
    }
}

/// The file of the `set`'s `shard` as it was written, made of what is left and of rebuilt blocks.
pub(crate) struct Healed {
    pub set: Arc<Set>,
    pub shard: usize,
    pub store: Arc<BlockStore>,
}

impl ByteSource for Healed {
    fn size(&self) -> u64 {
        self.set.shards[self.shard].bytes
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        Ok(self.set.read_healed(self.shard, &self.store, offset, buffer)?)
    }
}
