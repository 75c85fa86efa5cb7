//! Chosen records, in the order given.

use std::ops::Range;
use std::sync::Arc;

use super::source::{Cost, Source, Structure, Summary};
use super::{FLATTENING_DEPTH, View};
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::shard::read::batch::Batch;
use crate::support::buffer::try_with_capacity;

/// Records in no order share no chunks, so runs of about these many bytes stand in for chunks.
const RUN_SIZE: u64 = 1 << 20;
const RUNS_PER_SHARD: u64 = 256;

struct Select {
    parent: View,
    indices: Arc<Vec<u64>>,
    /// Whether the indices never fall, so that neighbours share the parent's chunks.
    is_sorted: bool,
}

impl View {
    /// The records at these `indices`, in that order, repeats included. It takes 8 bytes for each.
    ///
    /// In ascending order, as from a filter, windows and lanes still read each chunk once.
    pub fn select(&self, indices: impl Into<Arc<Vec<u64>>>) -> Result<Self> {
        self.check_depth()?;
        let indices = indices.into();
        indices.iter().try_for_each(|&index| self.number(index).map(drop))?;
        let hash = Digest::of(bytemuck::cast_slice(&indices)).to_string();
        let summary = Summary::derived("select", std::slice::from_ref(self), &hash);
        let summary = Summary { len: indices.len() as u64, ..summary };
        let mut source = Select { parent: self.clone(), is_sorted: indices.is_sorted(), indices };
        while let Some(flatter) = source.without_parent()? {
            source = flatter;
        }
        Ok(Self::of(source, summary, None))
    }

    /// A selection that only other views and scans see.
    pub(super) fn inner_select(&self, indices: Arc<Vec<u64>>, is_sorted: bool) -> Self {
        let summary = Summary::inner(std::slice::from_ref(self));
        let summary = Summary { len: indices.len() as u64, ..summary };
        Self::of(Select { parent: self.clone(), indices, is_sorted }, summary, None)
    }
}

impl Select {
    /// The same selection of the parent's parent, if the parent is a deep selection and the chunks,
    /// which orders follow, stay as they are.
    fn without_parent(&self) -> Result<Option<Self>> {
        let (slice, depth) = (self.parent.slice, self.parent.structure().depth);
        let keeps_chunks = |inner: &&Self| !self.is_sorted || (inner.is_sorted && slice.step > 0);
        let inner = self.parent.source::<Self>().filter(|_| depth >= FLATTENING_DEPTH);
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

impl Source for Select {
    fn structure(&self) -> Structure {
        let below = Structure::over([&self.parent]);
        Structure { is_scattered: below.is_scattered || !self.is_sorted, ..below }
    }

    fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        let indices = Vec::from_iter(numbers.iter().map(|&number| self.at(number)));
        self.parent.gather(&indices, threads, batch)
    }

    fn forward(&self, number: u64) -> Option<(&View, u64)> {
        Some((&self.parent, self.at(number)))
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<View>> {
        let parent = self.parent.reduced_to(names)?;
        if parent.shares_base(&self.parent) {
            return Ok(None);
        }
        Ok(Some(parent.inner_select(Arc::clone(&self.indices), self.is_sorted)))
    }

    fn cost(&self, number: u64) -> Cost {
        let cost = self.parent.cost(self.at(number));
        Cost { is_alone: cost.is_alone || !self.is_sorted, ..cost }
    }

    fn is_cheap(&self, number: u64) -> bool {
        self.parent.is_cheap(self.at(number))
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
        let span = |range: &Range<u64>| self.at(range.start)..self.at(range.end - 1) + 1;
        let spans = Vec::from_iter(ranges.iter().map(span));
        let (mut chunks, mut found) = (self.parent.chunk_ranges(&spans)?.into_iter(), Vec::new());
        for (range, span) in ranges.iter().zip(spans) {
            for chunk in chunks.by_ref() {
                found.extend(self.numbers_in(&chunk, range));
                if chunk.end == span.end {
                    break;
                }
            }
        }
        Ok(found)
    }

    fn blame(&self, error: Error, number: u64) -> Error {
        self.parent.blame_index(error, self.at(number))
    }
}
