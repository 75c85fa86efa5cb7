//! Follows an index through any views to the stored records.

use std::fmt;

use super::Dataset;
use crate::error::Result;
use crate::support::buffer::try_reserve;
use crate::support::slice::Slice;

/// A stored record, as [`Dataset::origin`] gives it. It prints as `path[index]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Origin {
    /// All of the stored dataset, as it was opened.
    pub dataset: Dataset,
    /// The index of the record in `dataset`.
    pub index: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.dataset.name(), self.index)
    }
}

impl Dataset {
    /// Appends the stored records that the record at `index` is made of.
    pub(super) fn add_origins(&self, index: u64, origins: &mut Vec<Origin>) -> Result<()> {
        let number = self.number(index)?;
        let Some(view) = self.view() else {
            let dataset = Self { slice: Slice::of(0..self.summary().len, 1), ..self.clone() };
            try_reserve(origins, 1)?;
            origins.push(Origin { dataset, index: number });
            return Ok(());
        };
        for (parent, index) in view.made_of(number)? {
            parent.add_origins(index, origins)?;
        }
        Ok(())
    }
}
