//! Views one after another.

use std::ops::Range;
use std::path::Path;

use super::rebalance::{height, rebalance};
use super::slice::Slice;
use super::source::{Cost, Source, Structure, Summary};
use super::{FLATTENING_DEPTH, View};
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_NUMBER;
use crate::format::fields::schema;
use crate::format::names::MANIFEST;
use crate::shard::read::batch::Batch;
use crate::support::range_index::RangeIndex;

pub(super) struct Concat {
    pub parts: Vec<View>,
    ranges: RangeIndex,
    /// How many levels of concats with two parts it has.
    pub height: usize,
    record_size: u64,
}

impl View {
    /// The records of all the `parts`, one part after another. They must have one encoding.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let parts = Vec::from_iter(parts);
        let first = parts.first().ok_or_else(|| Error::argument("there is nothing to concat"))?;
        parts.iter().try_for_each(Self::check_depth)?;
        let mut summary = Summary::derived("concat", &parts, "");
        for part in &parts[1..] {
            if part.encoding() != first.encoding() {
                let (own, other) = (part.encoding(), first.encoding());
                let problem =
                    format!("its encoding is {own}, but that of {} is {other}", first.name());
                return Err(part.refuse(problem).with_remedy("convert them to one encoding"));
            }
            summary.fields = schema::merge(summary.fields, part.summary().fields.clone());
        }
        summary.len = parts.iter().map(Self::len).fold(0, u64::saturating_add);
        if summary.len > MAX_NUMBER {
            return Err(Error::new(ErrorKind::TooLarge, "the parts have too many records"));
        }
        summary.record_size = mean_record_size(&parts);
        // Above a zip, the mean size of some of the fields depends on how the concats nest. Orders
        // depend on that size, so such concats must stay as they were made.
        let is_deep = |part: &Self| {
            part.source::<Concat>().is_some() && part.structure().depth >= FLATTENING_DEPTH
        };
        let rebalances = parts.iter().any(is_deep) && !Structure::over(&parts).has_zip;
        let parts = if rebalances { rebalance(&parts) } else { parts };
        Ok(Self::of(Concat::new(parts, summary.record_size), summary, None))
    }
}

fn mean_record_size(parts: &[View]) -> u64 {
    let bytes = parts.iter().map(|part| u128::from(part.len()) * u128::from(part.record_size()));
    let len: u64 = parts.iter().map(View::len).sum();
    (bytes.sum::<u128>() / u128::from(len.max(1))) as u64
}

impl OpenOptions {
    /// Opens `paths` as one view. Shards are one dataset, as for [`open_shards`](Self::open_shards).
    /// If any is a dataset's folder, each is opened alone and they are [joined](View::concat).
    pub fn open_all(&self, paths: &[impl AsRef<Path>]) -> Result<View> {
        let is_dataset = |path| {
            self.locate(path)
                .is_ok_and(|at| at.name() == MANIFEST || at.is_folder().unwrap_or(false))
        };
        if paths.len() < 2 || !paths.iter().any(is_dataset) {
            return Ok(self.open_shards(paths)?.view());
        }
        let parts = paths.iter().map(|path| Ok(self.open(path)?.view()));
        View::concat(parts.collect::<Result<Vec<_>>>()?)
    }
}

impl Concat {
    fn new(parts: Vec<View>, record_size: u64) -> Self {
        let height = match &parts[..] {
            [left, right] => 1 + height(left).max(height(right)),
            _ => 0,
        };
        Self { ranges: RangeIndex::new(parts.iter().map(View::len)), parts, height, record_size }
    }

    /// A concat that only other views see. Its `record_size` is by default the mean of the parts'.
    pub(super) fn inner(parts: Vec<View>, record_size: Option<u64>) -> View {
        let record_size = record_size.unwrap_or_else(|| mean_record_size(&parts));
        let concat = Self::new(parts, record_size);
        let len = concat.ranges.total();
        let summary = Summary { len, record_size, ..Summary::inner(&concat.parts) };
        View::of(concat, summary, None)
    }

    /// The slices of the parts that make up `numbers`, which must not be empty.
    pub(super) fn parts_in(&self, numbers: Range<u64>) -> impl Iterator<Item = View> {
        (self.ranges.find(numbers.start)..=self.ranges.find(numbers.end - 1)).map(move |place| {
            let Range { start, end } = self.ranges.range(place);
            let own = numbers.start.max(start) - start..numbers.end.min(end) - start;
            self.parts[place].narrow(Slice::of(own, 1))
        })
    }

    /// The place of the part that has the record `number`, and its index there.
    fn find(&self, number: u64) -> (usize, u64) {
        let place = self.ranges.find(number);
        (place, number - self.ranges.range(place).start)
    }

    fn part_of(&self, number: u64) -> (&View, u64) {
        let (place, index) = self.find(number);
        (&self.parts[place], index)
    }
}

fn shifted(ranges: Vec<Range<u64>>, by: u64) -> impl Iterator<Item = Range<u64>> {
    ranges.into_iter().map(move |range| range.start + by..range.end + by)
}

impl Source for Concat {
    fn structure(&self) -> Structure {
        Structure::over(&self.parts)
    }

    fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        let mut wanted = vec![Vec::new(); self.parts.len()];
        // For each record, its part and its place among that part's.
        let mut places = Vec::with_capacity(numbers.len());
        for (part, index) in numbers.iter().map(|&number| self.find(number)) {
            places.push((part, wanted[part].len()));
            wanted[part].push(index);
        }
        let mut starts = Vec::new();
        for (part, indices) in self.parts.iter().zip(wanted) {
            starts.push(batch.len());
            if !indices.is_empty() {
                let mut own = batch.scratch();
                own.may_borrow = batch.may_borrow;
                part.gather(&indices, threads, &mut own)?;
                batch.append(own);
            }
        }
        batch.spans = places.iter().map(|&(part, at)| batch.spans[starts[part] + at]).collect();
        Ok(())
    }

    fn forward(&self, number: u64) -> Option<(&View, u64)> {
        Some(self.part_of(number))
    }

    fn forward_range(&self, numbers: Range<u64>) -> Option<(&View, Range<u64>)> {
        let (part, first) = self.part_of(numbers.start);
        Some((part, first..first + (numbers.end - numbers.start)))
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<View>> {
        let parts =
            self.parts.iter().map(|part| part.reduced_to(names)).collect::<Result<Vec<_>>>()?;
        let is_same = parts.iter().zip(&self.parts).all(|(new, old)| new.shares_base(old));
        // Only leaving out a part of a zip changes the size.
        let record_size = (!self.structure().has_zip).then_some(self.record_size);
        Ok((!is_same).then(|| Self::inner(parts, record_size)))
    }

    fn cost(&self, number: u64) -> Cost {
        let (part, index) = self.part_of(number);
        part.cost(index)
    }

    fn is_cheap(&self, number: u64) -> bool {
        let (part, index) = self.part_of(number);
        part.is_cheap(index)
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let parts = self.parts.iter().enumerate();
        parts
            .flat_map(|(at, part)| shifted(part.shard_ranges(), self.ranges.range(at).start))
            .collect()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        let mut chunks = Vec::new();
        for run in ranges.chunk_by(|a, b| self.find(a.start).0 == self.find(b.start).0) {
            let place = self.find(run[0].start).0;
            let base = self.ranges.range(place).start;
            let own = Vec::from_iter(run.iter().map(|range| range.start - base..range.end - base));
            chunks.extend(shifted(self.parts[place].chunk_ranges(&own)?, base));
        }
        Ok(chunks)
    }

    fn blame(&self, error: Error, number: u64) -> Error {
        let (part, index) = self.part_of(number);
        part.blame_index(error, index)
    }
}
