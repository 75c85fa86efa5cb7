//! Visits the records of a view in the order in which they are stored.
//!
//! In a permutation of solid or remote data, every run of records needs most of the chunks again.
//! Work whose result does not depend on the order reads each chunk once instead.

use std::sync::Arc;

use super::View;
use crate::error::Result;
use crate::support::buffer::try_with_capacity;
use crate::support::cancel::Cancel;

impl View {
    /// The same records in the order in which they are stored, and the index that each has in this
    /// view. `None` if the view's own order is as quick to read.
    #[doc(hidden)]
    pub fn in_stored_order(&self, cancel: &Cancel) -> Result<Option<(Self, Arc<Vec<u64>>)>> {
        if !self.structure().is_scattered || !self.needs_windows() {
            return Ok(None);
        }
        let mut places = try_with_capacity(self.len() as usize)?;
        for index in 0..self.len() {
            cancel.check()?;
            places.push((self.stored_place(index), index));
        }
        places.sort_unstable();
        let mut indices = try_with_capacity(places.len())?;
        indices.extend(places.into_iter().map(|(_, index)| index));
        let indices = Arc::new(indices);
        Ok(Some((self.inner_select(Arc::clone(&indices), false), indices)))
    }

    /// A key by which records that are stored side by side sort together.
    pub(super) fn stored_place(&self, index: u64) -> (u64, u64) {
        let number = self.slice.at(index);
        match self.base.source.stored_in(number) {
            Some((view, index)) => view.stored_place(index),
            None => (self.summary().identity.0 as u64, number),
        }
    }
}
