//! The length of each record's value in one field.

use std::collections::HashMap;
use std::sync::Arc;

use super::Dataset;
use crate::dataset::index::lack_of_length;
use crate::dataset::read::lengths::Lengths;
use crate::error::Result;
use crate::pipeline::executor::Pipeline;
use crate::pipeline::stages::lengths::{LengthStage, UNKNOWN};
use crate::support::buffer::NoMemory;
use crate::support::cancel::Cancel;

/// This many records are looked up at once.
const LOOKUP_RECORDS: usize = 1 << 18;

impl Dataset {
    /// Fails if the manifests show that the values of `field` have no length.
    pub(super) fn require_lengths(&self, field: &str) -> Result<()> {
        let why = self.field(field)?.and_then(lack_of_length);
        why.map_or(Ok(()), |why| Err(self.argument_error(why)))
    }

    /// Fails if an unknown number of records is lost, so that later ones have moved up.
    pub(super) fn require_known_end(&self) -> Result<()> {
        self.summary().open_ends.first().map_or(Ok(()), |gap| Err(gap.clone().into()))
    }

    /// The lengths in `field` of the records at `indices`. A lost record counts as empty, unless
    /// the index has its length.
    pub(super) fn lengths_at(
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
            let (view, index) = self.origin(index);
            let Some(dataset) = view.stored() else { continue };
            let key = Arc::as_ptr(&dataset.catalog);
            let place = match last {
                Some((known, place)) if known == key => place,
                _ => *places.entry(key).or_insert_with(|| {
                    datasets.push((dataset, Vec::new()));
                    datasets.len() - 1
                }),
            };
            last = Some((key, place));
            datasets[place].1.push((view.slice.at(index), at));
        }
        for (dataset, mut wanted) in datasets {
            Lengths::new(dataset, field).fill(&mut wanted, &mut lengths, cancel)?;
        }
        let mut unknown = Vec::from_iter((0..indices.len()).filter(|&at| lengths[at] == UNKNOWN));
        if unknown.is_empty() {
            return Ok(lengths);
        }
        // No dataset stores these as they are, or else they are lost or have no length.
        unknown.sort_by_cached_key(|&at| self.stored_place(indices[at]));
        let others =
            self.inner_select(Arc::new(unknown.iter().map(|&at| indices[at]).collect()), false);
        unknown.iter().for_each(|&at| lengths[at] = if_lost.unwrap_or(UNKNOWN));
        let stage = LengthStage { field: field.into(), is_strict: true };
        let input = others.input().with_skip_damaged(if_lost.is_some());
        for part in Pipeline::scan(input, stage)?.cancel(cancel) {
            let (first, found) = part?;
            for (&at, length) in unknown[first as usize..].iter().zip(found) {
                lengths[at] = length;
            }
        }
        Ok(lengths)
    }
}
