//! A page of records: in order, shuffled, or among those that a search has found.

use recshard::internal::Features;
use recshard::{Dataset, EpochOptions, ErrorKind, Result};
use serde::Serialize;

use crate::cell::{Cell, Limits, describe};
use crate::opened::page_size;
use crate::record::Record;

/// Which records are paged through.
pub enum Listing<'a> {
    InOrder,
    /// The order of an epoch with this seed, any page of which is a random sample.
    Shuffled(u64),
    Found(&'a [u64]),
}

impl Listing<'_> {
    pub fn len(&self, dataset: &Dataset) -> u64 {
        if let Self::Found(indices) = self { indices.len() as u64 } else { dataset.len() }
    }

    /// The indices of the page that starts at the place `start` in the listing.
    pub fn page(&self, dataset: &Dataset, start: u64) -> Result<Vec<u64>> {
        let end = start.saturating_add(page_size(dataset)).min(self.len(dataset));
        Ok(match *self {
            _ if start >= end => Vec::new(),
            Self::InOrder => Vec::from_iter(start..end),
            Self::Shuffled(seed) => {
                dataset.epoch(&EpochOptions::new().seed(seed).start(start))?.indices(end - start)?
            }
            Self::Found(indices) => indices[start as usize..end as usize].to_vec(),
        })
    }
}

#[derive(Default, Serialize)]
pub struct Row {
    pub index: u64,
    pub bytes: usize,
    /// The first fields, of `field_count` in all.
    pub fields: Vec<(String, Cell)>,
    pub field_count: usize,
    /// Why the record cannot be read.
    pub error: Option<String>,
    pub is_damaged: bool,
}

impl Row {
    pub fn new(
        index: u64,
        record: Result<&Record, &recshard::Error>,
        features: &Features,
        limits: Limits,
    ) -> Self {
        match record {
            Ok(record) => {
                let (fields, field_count) = describe(record, features, limits);
                Self { index, bytes: record.size, fields, field_count, ..Self::default() }
            }
            Err(error) => Self {
                index,
                error: Some(error.to_string()),
                is_damaged: error.kind() == ErrorKind::Corrupt,
                ..Self::default()
            },
        }
    }
}
