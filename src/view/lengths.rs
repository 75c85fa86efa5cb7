//! The length of each record's value in one field.

use std::collections::HashMap;
use std::sync::Arc;

use super::View;
use crate::dataset::index::lack_of_length;
use crate::dataset::read::lengths::cache::Lengths;
use crate::dataset::read::lengths::scan::{UNKNOWN, length_in};
use crate::error::Result;
use crate::shard::read::batch::Batch;
use crate::support::buffer::NoMemory;
use crate::support::cancel::Cancel;

/// This many records are looked up at once.
const LOOKUP_RECORDS: usize = 1 << 18;
/// Records that no dataset stores as they are get read in batches of about this many bytes.
const READ_SIZE: u64 = 16 << 20;

impl View {
    /// The length of each record's value in `field`: an array's first dimension, a list's items,
    /// the characters of text, or a number of bytes.
    ///
    /// They come from the [index](crate::OpenOptions::index_lengths), or else from one parallel scan
    /// that the open dataset remembers in 4 bytes a record. A record that has no length is an error.
    /// So is a lost one that the index does not cover, even if damage is skipped.
    pub fn lengths(&self, field: &str) -> Result<Vec<u32>> {
        self.lengths_with_cancel(field, &Cancel::new())
    }

    /// Like [`lengths`](Self::lengths), but `cancel` stops the scan.
    pub fn lengths_with_cancel(&self, field: &str, cancel: &Cancel) -> Result<Vec<u32>> {
        self.require_lengths(field)?;
        self.require_known_end()?;
        self.reduced_to(&[field.into()])?.known_lengths(field, 0..self.len(), cancel)
    }

    /// Fails if the manifests show that the values of `field` have no length.
    pub(crate) fn require_lengths(&self, field: &str) -> Result<()> {
        self.field(field)?.and_then(lack_of_length).map_or(Ok(()), |why| Err(self.refuse(why)))
    }

    /// Fails if an unknown number of records is lost, so that later ones have moved up.
    pub(crate) fn require_known_end(&self) -> Result<()> {
        self.summary().open_ends.first().map_or(Ok(()), |gap| Err(gap.clone().into()))
    }

    /// The lengths in `field` of the records at `indices`. A lost record counts as empty, unless
    /// the index has its length.
    pub(crate) fn lengths_at(
        &self,
        field: &str,
        indices: &[u64],
        cancel: &Cancel,
    ) -> Result<Vec<u32>> {
        self.reduced_to(&[field.into()])?.measure(field, indices, Some(0), cancel)
    }

    /// Like `lengths_at`, for any number of `indices`. A lost record is an error.
    pub(super) fn known_lengths(
        &self,
        field: &str,
        mut indices: impl Iterator<Item = u64>,
        cancel: &Cancel,
    ) -> Result<Vec<u32>> {
        let mut lengths = Vec::new();
        loop {
            let some = Vec::from_iter(indices.by_ref().take(LOOKUP_RECORDS));
            if some.is_empty() {
                return Ok(lengths);
            }
            lengths.try_reserve(some.len()).or(Err(NoMemory(4 * (lengths.len() + some.len()))))?;
            lengths.extend(self.measure(field, &some, None, cancel)?);
        }
    }

    /// `if_lost` is the length of a lost record, or `None` to fail on one.
    fn measure(
        &self,
        field: &str,
        indices: &[u64],
        if_lost: Option<u32>,
        cancel: &Cancel,
    ) -> Result<Vec<u32>> {
        let mut lengths = vec![UNKNOWN; indices.len()];
        // The wanted records of each dataset. The map keeps the list in the order of first use.
        let (mut datasets, mut places, mut last) = (Vec::new(), HashMap::new(), None);
        for (at, &index) in indices.iter().enumerate() {
            let (view, number) = self.origin(index);
            let Some(dataset) = view.dataset() else { continue };
            let key = Arc::as_ptr(&dataset.catalog);
            let place = match last {
                Some((known, place)) if known == key => place,
                _ => *places.entry(key).or_insert_with(|| {
                    datasets.push((dataset, Vec::new()));
                    datasets.len() - 1
                }),
            };
            last = Some((key, place));
            datasets[place].1.push((number, at));
        }
        for (dataset, mut wanted) in datasets {
            Lengths::new(dataset, field).fill(&mut wanted, &mut lengths, cancel)?;
        }
        let mut unknown = Vec::from_iter((0..indices.len()).filter(|&at| lengths[at] == UNKNOWN));
        unknown.sort_by_cached_key(|&at| self.stored_place(indices[at]));
        for places in unknown.chunks((READ_SIZE / (self.record_size() + 64)).max(1) as usize) {
            cancel.check()?;
            let (wanted, mut batch) =
                (Vec::from_iter(places.iter().map(|&at| indices[at])), Batch::default());
            self.gather(&wanted, self.summary().policy.threads, &mut batch)?;
            for (place, &at) in places.iter().enumerate() {
                lengths[at] = match batch.gap_at(place) {
                    Some(gap) => if_lost.ok_or_else(|| gap.clone())?,
                    None => length_in(&batch[place], field)
                        .map_err(|error| self.blame_index(error, indices[at]))?,
                };
            }
        }
        Ok(lengths)
    }

    /// The innermost view that has the record at `index` unchanged, and its number there.
    fn origin(&self, index: u64) -> (&Self, u64) {
        let number = self.slice.at(index);
        match self.base.source.forward(number) {
            Some((view, index)) => view.origin(index),
            None => (self, number),
        }
    }
}
