//! All the records but some, in their order, and the repeats that `unique` leaves out.

use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;

use super::Dataset;
use super::description::Step;
use super::find::{Candidates, Search};
use super::groups::{Key, for_each_member};
use super::kind::{Structure, Summary, View};
use super::select::chunks_in_parent;
use crate::error::Result;
use crate::format::fields::cells::Cells;
use crate::pipeline::source::{Locality, Request, Source};
use crate::shard::read::batch::Batch;
use crate::support::cancel::Cancel;
use crate::support::index_set::{Bitmap, IndexSet};

struct Remainder {
    parent: Dataset,
    dropped: Arc<IndexSet>,
}

impl Dataset {
    /// These `indices` as a set. They must lie within the dataset.
    pub(super) fn index_set(&self, indices: Vec<u64>) -> Result<Arc<IndexSet>> {
        indices.iter().try_for_each(|&index| self.number(index).map(drop))?;
        Ok(IndexSet::new(indices, self.len())?.into())
    }

    /// `dropped` must be a set of this dataset's indices.
    pub(super) fn without(&self, dropped: Arc<IndexSet>) -> Result<Self> {
        self.check_depth()?;
        let summary = Summary::derived(Step::Drop(Arc::clone(&dropped)), from_ref(self));
        let summary = Summary { len: self.len() - dropped.len(), ..summary };
        Ok(Self::from_view(Remainder { parent: self.clone(), dropped }, summary))
    }

    pub(super) fn without_repeats(&self, fields: &[String], cancel: &Cancel) -> Result<Self> {
        self.check_depth()?;
        let mut repeats = Bitmap::new(self.len())?;
        let key = if fields.is_empty() { Key::Record } else { Key::Fields(fields) };
        for_each_member(&[self], key, cancel, |member| {
            if !member.starts_group {
                repeats.insert(member.index);
            }
            Ok(())
        })?;
        let what = if fields.is_empty() { "records".into() } else { fields.join(", ") };
        Ok(self.without(repeats.finish()?.into())?.with_note(format!("unique {what}")))
    }
}

impl Remainder {
    fn parent_indices(&self, request: &Request) -> Vec<u64> {
        Vec::from_iter(request.indices().iter().map(|&number| self.dropped.nth_outside(number)))
    }

    /// The numbers within `bounds` whose records lie in the parent's `range`.
    fn numbers_in(&self, range: &Range<u64>, bounds: &Range<u64>) -> Option<Range<u64>> {
        let Range { start, end } = self.dropped.places_outside(range);
        Some(start.max(bounds.start)..end.min(bounds.end)).filter(|numbers| !numbers.is_empty())
    }
}

impl View for Remainder {
    fn structure(&self) -> Structure {
        Structure::over(from_ref(&self.parent), Locality::Ascending)
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.parent, self.dropped.nth_outside(number))
    }

    fn keeps_records(&self) -> bool {
        true
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let parent = self.parent.reduced_to(names)?;
        if parent.shares_base(&self.parent) {
            return Ok(None);
        }
        let summary =
            Summary { len: parent.len() - self.dropped.len(), ..Summary::inner(from_ref(&parent)) };
        Ok(Some(Dataset::from_view(Self { parent, dropped: Arc::clone(&self.dropped) }, summary)))
    }

    fn candidates(&self, search: &mut Search) -> Result<Candidates> {
        let numbers = |range: &Range<u64>| self.numbers_in(range, &(0..u64::MAX));
        Ok(self.parent.candidates(search)?.map(|all| all.iter().filter_map(numbers).collect()))
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        self.parent.read(&request.with_indices(&self.parent_indices(request)), batch)
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        self.parent.read_cells(&request.with_indices(&self.parent_indices(request)), names)
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        self.parent
            .shard_ranges()
            .iter()
            .filter_map(|shard| self.numbers_in(shard, &(0..u64::MAX)))
            .collect()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        let at = |number| self.dropped.nth_outside(number);
        chunks_in_parent(&self.parent, ranges, at, |chunk, range| self.numbers_in(chunk, range))
    }
}
