//! The length, size or key of each record's value in one field.

use std::collections::HashMap;
use std::sync::Arc;

use super::Dataset;
use crate::dataset::read::lengths::Lengths;
use crate::error::Result;
use crate::format::fields::Kind;
use crate::format::measure::{Measure, UNKNOWN, has_lengths, size_from_word};
use crate::pipeline::executor::Pipeline;
use crate::pipeline::stages::lengths::LengthStage;
use crate::support::buffer::NoMemory;
use crate::support::cancel::Cancel;

/// This many records are looked up at once.
const LOOKUP_RECORDS: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Planning an epoch, in which a lost record has the word 0. It comes back to the same parts of
    /// the index again and again, so those stay in memory.
    Plan,
    /// Listing lengths, which fails on a lost record.
    List,
}

impl Dataset {
    /// Fails if the manifests show that the values of `field` have no length.
    pub(super) fn require_lengths(&self, field: &str) -> Result<()> {
        match self.field(field)? {
            Some(own) if has_lengths(own) == Some(false) => Err(self.argument_error(format!(
                "the field {field:?} is no array, list or text: it holds {own}"
            ))),
            _ => Ok(()),
        }
    }

    /// Fails if the manifests show that the values of `field` are no numbers and have no length.
    pub(super) fn require_sizes(&self, field: &str) -> Result<()> {
        let Some(own) = self.field(field)? else { return Ok(()) };
        let are_numbers = match own.kind {
            Kind::Array => {
                own.dtype.as_ref().is_none_or(|dtype| dtype.starts_with(['i', 'u', 'f']))
            }
            kind => matches!(kind, Kind::Int | Kind::Float),
        };
        if are_numbers || has_lengths(own) != Some(false) {
            return Ok(());
        }
        Err(self.argument_error(format!(
            "the field {field:?} is no number, array, list or text: it holds {own}"
        )))
    }

    /// Fails if the manifests show that no record has `field`. Every value has a key.
    pub(super) fn require_buckets(&self, field: &str) -> Result<()> {
        self.field(field).map(drop)
    }

    /// Fails if an unknown number of records is lost, so that later ones have moved up.
    pub(super) fn require_known_end(&self) -> Result<()> {
        self.summary().open_ends.first().map_or(Ok(()), |gap| Err(gap.clone().into()))
    }

    /// The size in `field` of each record at `indices`: a number itself, or else the value's length.
    /// A lost record counts as 0, unless the index has its size.
    pub(super) fn sizes_at(
        &self,
        field: &str,
        indices: &[u64],
        cancel: &Cancel,
    ) -> Result<Vec<f64>> {
        let view = self.reduced_to(&[field.into()])?;
        let words = view.measure(field, Measure::Size, indices, Purpose::Plan, cancel)?;
        Ok(words.into_iter().map(size_from_word).collect())
    }

    /// The key of the value in `field` of each record at `indices`, which equal values share. A lost
    /// record has the key 0, unless the index has its key.
    pub(super) fn buckets_at(
        &self,
        field: &str,
        indices: &[u64],
        cancel: &Cancel,
    ) -> Result<Vec<u64>> {
        let view = self.reduced_to(&[field.into()])?;
        view.measure(field, Measure::Key, indices, Purpose::Plan, cancel)
    }

    /// The lengths in `field` of the records at any number of `indices`. A lost record is an error.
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
            let words = self.measure(field, Measure::Length, &some, Purpose::List, cancel)?;
            lengths.extend(words.into_iter().map(|length| length as u32));
        }
    }

    fn measure(
        &self,
        field: &str,
        measure: Measure,
        indices: &[u64],
        purpose: Purpose,
        cancel: &Cancel,
    ) -> Result<Vec<u64>> {
        let (mut words, is_plan) = (vec![UNKNOWN; indices.len()], purpose == Purpose::Plan);
        // The wanted records of each dataset. The map keeps the list in the order of first use.
        let (mut datasets, mut places, mut last) = (Vec::new(), HashMap::new(), None);
        for (at, &index) in indices.iter().enumerate() {
            let (view, index) = self.innermost(index);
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
        for (dataset, wanted) in datasets {
            Lengths::of(dataset, field, measure).fill(wanted, &mut words, is_plan, cancel)?;
        }
        let mut unknown = Vec::from_iter((0..indices.len()).filter(|&at| words[at] == UNKNOWN));
        if unknown.is_empty() {
            return Ok(words);
        }
        // No dataset stores these as they are, or else they are lost or lack this measure.
        unknown.sort_by_cached_key(|&at| self.stored_place(indices[at]));
        let others =
            self.inner_select(Arc::new(unknown.iter().map(|&at| indices[at]).collect()), false);
        unknown.iter().for_each(|&at| words[at] = 0);
        let stage = LengthStage::new(field, measure, true);
        let input = others.input().with_skip_damaged(is_plan);
        for part in Pipeline::scan(input, stage)?.cancel(cancel) {
            let (first, found) = part?;
            for (&at, word) in unknown[first as usize..].iter().zip(found) {
                words[at] = word;
            }
        }
        Ok(words)
    }
}
