//! Works out the parity of a set, and stores its parts.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::code::Encoder;
use super::set::Set;
use crate::error::{Error, Result};
use crate::format::parity::PARTS;
use crate::storage::replacement::Replacement;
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
