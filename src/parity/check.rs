//! Checks the parts of a set, and whether its shards can be rebuilt.

use std::collections::HashSet;
use std::ops::Range;

use super::set::Set;
use crate::error::{Error, Result};
use crate::format::parity::{ALL_PARTS, HEADER_SIZE};
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;

const READ_SIZE: usize = 1 << 20;

impl Set {
    /// The parts that are not as they were written, each with its first fault. If the `block_sum` of the
    /// sound shards is known, a part that was made from other bytes counts too.
    pub(crate) fn damaged_parts(
        &self,
        block_sum: Option<u64>,
        threads: usize,
        cancel: &Cancel,
    ) -> Result<Vec<(usize, Error)>> {
        // A fault counts only if a second reading shows it too.
        let check = |&part: &usize| match self.first_fault(part, block_sum, cancel)? {
            Some(_) => self.first_fault(part, block_sum, cancel),
            None => Ok(None),
        };
        let mut damaged = Vec::new();
        for (part, fault) in map_in_parallel(&ALL_PARTS, threads, check).into_iter().enumerate() {
            damaged.extend(fault?.map(|fault| (part, fault.in_file(self.part_location(part)))));
        }
        Ok(damaged)
    }

    fn first_fault(
        &self,
        part: usize,
        block_sum: Option<u64>,
        cancel: &Cancel,
    ) -> Result<Option<Error>> {
        let (layout, file) = (&self.layout, self.part(part)?);
        let damaged = |offset| Ok(Some(Error::corrupt("the parity is damaged").at(offset)));
        match file.size() {
            None => return Ok(Some(Error::corrupt("this part of the parity is missing"))),
            Some(size) if size != layout.part_size() => {
                let message = format!("the parity has {size} bytes, not {}", layout.part_size());
                return Ok(Some(Error::corrupt(message)));
            }
            Some(_) => {}
        }
        let (header, stripes) = (layout.header.to_bytes(), layout.header.stripes);
        let ends = [
            (0, &header[..]),
            (HEADER_SIZE as u64, &self.packed),
            (layout.entry_offset(stripes), &self.packed),
            (layout.part_size() - HEADER_SIZE as u64, &header),
        ];
        for (offset, expected) in ends {
            if file.read_range(offset..offset + expected.len() as u64, 0)? != expected {
                return damaged(offset);
            }
        }
        let (step, mut buffer) = (READ_SIZE.div_ceil(layout.entry_size()), Vec::new());
        let mut sum = 0_u64;
        for first in (0..stripes).step_by(step) {
            cancel.check()?;
            let range =
                layout.entry_offset(first)..layout.entry_offset(stripes.min(first + step as u64));
            buffer.resize((range.end - range.start) as usize, 0);
            file.read(&[range], 0, &mut buffer)?;
            for (stripe, entry) in (first..).zip(buffer.chunks(layout.entry_size())) {
                if !layout.entry_is_intact(entry, stripe, part) {
                    return damaged(layout.entry_offset(stripe));
                }
                sum = sum.wrapping_add(layout.stripe_sum(stripe, entry));
            }
        }
        let is_of_other_bytes = block_sum.is_some_and(|expected| expected != sum);
        Ok(is_of_other_bytes.then(|| Error::corrupt("the parity was made from a bad reading")))
    }

    /// Whether every block of these `shards` of the set is sound or can be rebuilt.
    pub(crate) fn can_rebuild(
        &self,
        shards: &[usize],
        threads: usize,
        cancel: &Cancel,
    ) -> Result<bool> {
        let mut runs = shards.iter().flat_map(|&shard| self.runs(self.layout.blocks_of(shard)));
        // A round stays within about one row, so that no stripe is rebuilt twice in it.
        let per_round = self.layout.header.stripes.div_ceil(self.band_length()).min(256) as usize;
        let mut rebuilt = HashSet::new();
        loop {
            cancel.check()?;
            let some = Vec::from_iter(runs.by_ref().take(per_round));
            if some.is_empty() {
                return Ok(true);
            }
            let judge = |run: &Range<u64>| -> Result<_> {
                let mut buffer = vec![0; (run.end - run.start) as usize * self.layout.block_size];
                let mut lost = self.read_run(run.clone(), &mut buffer)?;
                lost.retain(|&block| !rebuilt.contains(&self.layout.stripe_of(block)));
                let stripes = self.rebuild(&lost)?.into_iter();
                Ok(Vec::from_iter(stripes.map(|stripe| (stripe.number, stripe.rebuilt.is_some()))))
            };
            for found in map_in_parallel(&some, self.threads(threads), judge) {
                let found = found?;
                if found.iter().any(|&(_, is_rebuilt)| !is_rebuilt) {
                    return Ok(false);
                }
                rebuilt.extend(found.into_iter().map(|(stripe, _)| stripe));
            }
        }
    }
}
