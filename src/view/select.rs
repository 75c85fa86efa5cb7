//! Chosen records, in the order given.

use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;

use super::Dataset;
use super::base::FLATTENING_DEPTH;
use super::description::Step;
use super::find::{Candidates, Search};
use super::kind::{Structure, Summary, View};
use super::pack::Pack;
use crate::error::Result;
use crate::format::fields::cells::Cells;
use crate::pipeline::source::{Cost, Locality, Request, Source};
use crate::shard::read::batch::Batch;
use crate::support::buffer::try_with_capacity;
use crate::support::cancel::Cancel;

/// Records in no order share no chunks, so runs of about these many bytes stand in for chunks.
const RUN_SIZE: u64 = 1 << 20;
const RUNS_PER_SHARD: u64 = 256;

struct Select {
    parent: Dataset,
    indices: Arc<Vec<u64>>,
    /// Whether the indices never fall, so that neighbours share the parent's chunks.
    is_sorted: bool,
}

pub(super) fn select(parent: &Dataset, indices: Arc<Vec<u64>>) -> Result<Dataset> {
    parent.check_depth()?;
    indices.iter().try_for_each(|&index| parent.number(index).map(drop))?;
    let summary = Summary::derived(Step::Select(Arc::clone(&indices)), from_ref(parent));
    let summary = Summary { len: indices.len() as u64, ..summary };
    let mut source = Select { parent: parent.clone(), is_sorted: indices.is_sorted(), indices };
    while let Some(flatter) = source.without_parent()? {
        source = flatter;
    }
    Ok(Dataset::from_view(source, summary))
}

impl Dataset {
    /// A selection that only other views and scans see.
    pub(super) fn inner_select(&self, indices: Arc<Vec<u64>>, is_sorted: bool) -> Self {
        let summary = Summary { len: indices.len() as u64, ..Summary::inner(from_ref(self)) };
        Self::from_view(Select { parent: self.clone(), indices, is_sorted }, summary)
    }

    /// The same records in the order in which they are stored, and the index that each has in this
    /// view. `None` if the view's own order is as quick to read.
    ///
    /// In a permutation of solid or remote data, every run of records needs most of the chunks again.
    /// Work whose result does not depend on the order reads each chunk once instead.
    pub(super) fn in_stored_order(&self, cancel: &Cancel) -> Result<Option<(Self, Arc<Vec<u64>>)>> {
        if self.structure().locality != Locality::Scattered || !self.input().needs_windows() {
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
        // A pack names only the shard of a record, but its numbers follow its documents.
        match self.view().filter(|_| self.as_view::<Pack>().is_none()) {
            Some(view) => {
                let (parent, index) = view.stored_in(number);
                parent.stored_place(index)
            }
            None => (self.summary().identity.0 as u64, number),
        }
    }
}

impl Select {
    fn parent_indices(&self, request: &Request) -> Vec<u64> {
        Vec::from_iter(request.indices().iter().map(|&number| self.at(number)))
    }

    /// The same selection of the parent's parent, if the parent is a deep selection and the chunks,
    /// which orders follow, stay as they are.
    fn without_parent(&self) -> Result<Option<Self>> {
        let (slice, depth) = (self.parent.slice, self.parent.structure().depth);
        let keeps_chunks = |inner: &&Self| !self.is_sorted || (inner.is_sorted && slice.step > 0);
        let inner = self.parent.as_view::<Self>().filter(|_| depth >= FLATTENING_DEPTH);
        let Some(inner) = inner.filter(keeps_chunks) else { return Ok(None) };
        let mut indices = try_with_capacity(self.indices.len())?;
        indices.extend(self.indices.iter().map(|&index| inner.at(slice.at(index))));
        Ok(Some(Self { parent: inner.parent.clone(), indices: indices.into(), ..*self }))
    }

    fn at(&self, number: u64) -> u64 {
        self.indices[number as usize]
    }

    /// The numbers within `bounds` whose sorted indices lie in the parent's `range`.
    fn numbers_in(&self, range: &Range<u64>, bounds: &Range<u64>) -> Option<Range<u64>> {
        let before = |index| self.indices.partition_point(|&other| other < index) as u64;
        let numbers = before(range.start).max(bounds.start)..before(range.end).min(bounds.end);
        (!numbers.is_empty()).then_some(numbers)
    }

    fn run_length(&self) -> u64 {
        (RUN_SIZE / (self.parent.record_size() + 8)).max(1)
    }
}

/// Cuts `range` at every multiple of `length`.
fn cut(range: &Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    let runs = range.start / length..range.end.div_ceil(length);
    runs.map(move |run| (run * length).max(range.start)..((run + 1) * length).min(range.end))
}

impl View for Select {
    fn structure(&self) -> Structure {
        let locality = if self.is_sorted { Locality::Ascending } else { Locality::Scattered };
        Structure::over(from_ref(&self.parent), locality)
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.parent, self.at(number))
    }

    fn keeps_records(&self) -> bool {
        true
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let parent = self.parent.reduced_to(names)?;
        if parent.shares_base(&self.parent) {
            return Ok(None);
        }
        Ok(Some(parent.inner_select(Arc::clone(&self.indices), self.is_sorted)))
    }

    fn candidates(&self, search: &mut Search) -> Result<Candidates> {
        let Some(ranges) = self.parent.candidates(search)? else { return Ok(None) };
        let all = 0..self.indices.len() as u64;
        if self.is_sorted {
            return Ok(Some(ranges.iter().filter_map(|own| self.numbers_in(own, &all)).collect()));
        }
        let is_candidate = |&number: &u64| {
            let index = self.at(number);
            let next = ranges.get(ranges.partition_point(|range| range.end <= index));
            next.is_some_and(|range| range.start <= index)
        };
        Ok(Some(all.filter(is_candidate).map(|number| number..number + 1).collect()))
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        self.parent.read(&request.with_indices(&self.parent_indices(request)), batch)
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        self.parent.read_cells(&request.with_indices(&self.parent_indices(request)), names)
    }

    fn cost(&self, number: u64) -> Cost {
        let cost = self.parent.cost(self.at(number));
        Cost { is_alone: cost.is_alone || !self.is_sorted, ..cost }
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let all = 0..self.indices.len() as u64;
        if !self.is_sorted {
            return cut(&all, RUNS_PER_SHARD * self.run_length()).collect();
        }
        self.parent.shard_ranges().iter().filter_map(|shard| self.numbers_in(shard, &all)).collect()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        if !self.is_sorted {
            return Ok(ranges.iter().flat_map(|range| cut(range, self.run_length())).collect());
        }
        chunks_in_parent(
            &self.parent,
            ranges,
            |number| self.at(number),
            |chunk, range| self.numbers_in(chunk, range),
        )
    }
}

/// Cuts the `ranges` of a view whose indices in `parent` never fall, where that has its chunks. `at` gives
/// the index of a number, and `numbers_in` those of a range whose indices lie in a chunk.
pub(super) fn chunks_in_parent(
    parent: &Dataset,
    ranges: &[Range<u64>],
    at: impl Fn(u64) -> u64,
    numbers_in: impl Fn(&Range<u64>, &Range<u64>) -> Option<Range<u64>>,
) -> Result<Vec<Range<u64>>> {
    let spans = Vec::from_iter(ranges.iter().map(|range| at(range.start)..at(range.end - 1) + 1));
    let (mut chunks, mut found) = (parent.chunk_ranges(&spans)?.into_iter(), Vec::new());
    for (range, span) in ranges.iter().zip(spans) {
        for chunk in chunks.by_ref() {
            found.extend(numbers_in(&chunk, range));
            if chunk.end == span.end {
                break;
            }
        }
    }
    Ok(found)
}
