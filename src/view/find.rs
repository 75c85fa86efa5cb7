//! Finds records by the value of a field.

use std::sync::Arc;

use super::Dataset;
use crate::error::Result;
use crate::format::fields::Value;
use crate::pipeline::stages::find::{FindStage, Wanted};
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;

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
        let view = self.reduced_to(&[field.into()])?;
        let has_field = view.compare(&wanted, |index| index, &mut found, cancel)?;
        if !has_field && self.fields().is_none() {
            return Err(self.argument_error(format!("there is no field {field:?}")));
        }
        found.iter_mut().for_each(|indices| indices.sort_unstable());
        Ok(found)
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
