//! Finds records by the value of a field.
//!
//! Each stored dataset's key index narrows the search to some *candidates*, and the views above it turn
//! those into their own indices. All candidates are then read and compared. So an index only saves
//! reads, and without one every record is a candidate.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Dataset;
use super::base::Base;
use crate::error::Result;
use crate::format::fields::Value;
use crate::pipeline::stages::find::{FindStage, Wanted};
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;
use crate::support::slice::Slice;

/// A run of this many candidates is scanned by its chunks. Shorter ones are read together, by index.
const SCANNED_RUN: u64 = 4096;
/// About this many candidates are read by index at once.
const GATHERED_RECORDS: usize = 1 << 22;

/// The records that may have a wanted value, as ascending ranges that are not empty. `None` is all.
pub(super) type Candidates = Option<Vec<Range<u64>>>;

/// One search, on its way down through the views.
pub(super) struct Search<'a> {
    pub field: &'a str,
    pub wants_null: bool,
    hashes: Vec<u64>,
    cancel: &'a Cancel,
    /// The candidates of each dataset that has been asked, since many views may share it. Holding the
    /// dataset keeps its address from being used again.
    known: HashMap<*const Base, (Dataset, Candidates)>,
}

impl Dataset {
    /// See [`find_each`](Self::find_each).
    pub(super) fn find_values(
        &self,
        field: &str,
        values: &[Value],
        cancel: &Cancel,
    ) -> Result<Vec<Vec<u64>>> {
        self.require_field(field)?;
        self.require_known_end()?;
        let mut found = vec![Vec::new(); values.len()];
        if self.is_empty() || values.is_empty() {
            return Ok(found);
        }
        let wanted = Arc::new(Wanted::new(field, values));
        let (hashes, wants_null) = (wanted.hashes(), values.contains(&Value::Null));
        let mut search = Search { field, wants_null, hashes, cancel, known: HashMap::new() };
        let view = self.reduced_to(&[field.into()])?;
        if let Some(candidates) = view.candidates(&mut search)? {
            view.compare_ranges(merge_neighbours(candidates), &wanted, &mut found, cancel)?;
        } else if !view.compare(&wanted, |index| index, &mut found, cancel)?
            && self.fields().is_none()
        {
            return Err(self.argument_error(format!("there is no field {field:?}")));
        }
        found.iter_mut().for_each(|indices| indices.sort_unstable());
        Ok(found)
    }

    /// The indices of the records that may have a wanted value.
    pub(super) fn candidates(&self, search: &mut Search) -> Result<Candidates> {
        if self.is_empty() || self.require_field(search.field).is_err() {
            return Ok(Some(Vec::new()));
        }
        let address = Arc::as_ptr(&self.base);
        if !search.known.contains_key(&address) {
            let numbers = match self.view() {
                Some(view) => view.candidates(search)?,
                None => {
                    let stored = &self.summary().first_dataset;
                    stored.key_candidates(search.field, &search.hashes, search.cancel)?
                }
            };
            search.known.insert(address, (self.clone(), numbers));
        }
        let Some(numbers) = &search.known[&address].1 else { return Ok(None) };
        let Range { start, end } = self.slice.range();
        let from_start = &numbers[numbers.partition_point(|range| range.end <= start)..];
        let entered = &from_start[..from_start.partition_point(|range| range.start < end)];
        let mut indices = self.slice.indices_of(entered.to_vec());
        if self.slice.step < 0 {
            indices.reverse();
        }
        Ok(Some(indices))
    }

    /// Like [`compare`](Self::compare), for the records in `ranges`.
    fn compare_ranges(
        &self,
        ranges: Vec<Range<u64>>,
        wanted: &Arc<Wanted>,
        found: &mut [Vec<u64>],
        cancel: &Cancel,
    ) -> Result<()> {
        let (long, short): (Vec<_>, Vec<_>) =
            ranges.into_iter().partition(|range| range.end - range.start >= SCANNED_RUN);
        for range in long {
            let run = self.narrow(Slice::of(range.clone(), 1));
            run.compare(wanted, |at| range.start + at, found, cancel)?;
        }
        let mut short = short.into_iter().flatten().peekable();
        while short.peek().is_some() {
            let indices = Arc::new(Vec::from_iter(short.by_ref().take(GATHERED_RECORDS)));
            let some = self.inner_select(Arc::clone(&indices), true);
            some.compare(wanted, |at| indices[at as usize], found, cancel)?;
        }
        Ok(())
    }

    /// Reads all these records, and adds `outer` of the index of each that has a wanted value to that
    /// value's list. Returns whether any record has the field.
    fn compare(
        &self,
        wanted: &Arc<Wanted>,
        outer: impl Fn(u64) -> u64,
        found: &mut [Vec<u64>],
        cancel: &Cancel,
    ) -> Result<bool> {
        let (sorted, indices) = self.in_stored_order(cancel)?.unzip();
        let (stage, mut has_field) = (FindStage(Arc::clone(wanted)), false);
        for hits in sorted.as_ref().unwrap_or(self).scan_strictly(stage, cancel)? {
            let hits = hits?;
            has_field |= hits.has_field;
            for (place, at) in hits.found {
                try_reserve(&mut found[place], 1)?;
                found[place].push(outer(indices.as_ref().map_or(at, |all| all[at as usize])));
            }
        }
        Ok(has_field)
    }
}

/// Joins those of the ascending `ranges` that touch.
pub(super) fn merge_neighbours(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.dedup_by(|next, last| {
        let touches = last.end == next.start;
        last.end = if touches { next.end } else { last.end };
        touches
    });
    ranges
}
