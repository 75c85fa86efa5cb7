//! Views one after another.

use std::ops::Range;

use super::Dataset;
use super::base::FLATTENING_DEPTH;
use super::description::{Recipe, Step};
use super::kind::{Structure, Summary, View};
use super::rebalance::{height, rebalance};
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_NUMBER;
use crate::format::fields::schema;
use crate::pipeline::source::{Cost, Locality, Request, Selection, Source};
use crate::shard::read::batch::Batch;
use crate::support::range_index::RangeIndex;
use crate::support::slice::Slice;

pub(super) struct Concat {
    pub parts: Vec<Dataset>,
    ranges: RangeIndex,
    /// How many levels of concats with two parts it has.
    pub height: usize,
    record_size: u64,
}

pub(super) fn concat(parts: Vec<Dataset>) -> Result<Dataset> {
    let first = parts.first().ok_or_else(|| Error::argument("there is nothing to concat"))?;
    parts.iter().try_for_each(Dataset::check_depth)?;
    let mut summary = Summary::derived("concat", &parts, "");
    for part in &parts[1..] {
        if part.encoding() != first.encoding() {
            let (own, other) = (part.encoding(), first.encoding());
            let problem = format!("its encoding is {own}, but that of {} is {other}", first.name());
            return Err(part.argument_error(problem).with_remedy("convert them to one encoding"));
        }
        summary.fields = schema::merge(summary.fields, part.summary().fields.clone());
    }
    summary.len = parts.iter().map(Dataset::len).fold(0, u64::saturating_add);
    if summary.len > MAX_NUMBER {
        return Err(Error::new(ErrorKind::TooLarge, "the parts have too many records"));
    }
    summary.record_size = mean_record_size(&parts);
    // Above a zip, the mean size of some of the fields depends on how the concats nest. Orders
    // depend on that size, so such concats must stay as they were made.
    let is_deep = |part: &Dataset| {
        part.as_view::<Concat>().is_some() && part.structure().depth >= FLATTENING_DEPTH
    };
    let rebalances =
        parts.iter().any(is_deep) && !parts.iter().any(|part| part.structure().has_zip);
    let recipe = Recipe::new(Step::Concat, &parts);
    let parts = if rebalances { rebalance(&parts) } else { parts };
    Ok(Dataset::from_view(Concat::new(parts, summary.record_size), summary, recipe))
}

fn mean_record_size(parts: &[Dataset]) -> u64 {
    let bytes = parts.iter().map(|part| u128::from(part.len()) * u128::from(part.record_size()));
    let len: u64 = parts.iter().map(Dataset::len).sum();
    (bytes.sum::<u128>() / u128::from(len.max(1))) as u64
}

impl Concat {
    fn new(parts: Vec<Dataset>, record_size: u64) -> Self {
        let height = match &parts[..] {
            [left, right] => 1 + height(left).max(height(right)),
            _ => 0,
        };
        Self { ranges: RangeIndex::new(parts.iter().map(Dataset::len)), parts, height, record_size }
    }

    /// A concat that only other views see. Its `record_size` is by default the mean of the parts'.
    pub(super) fn inner(parts: Vec<Dataset>, record_size: Option<u64>) -> Dataset {
        let record_size = record_size.unwrap_or_else(|| mean_record_size(&parts));
        let concat = Self::new(parts, record_size);
        let len = concat.ranges.total();
        let summary = Summary { len, record_size, ..Summary::inner(&concat.parts) };
        Dataset::from_view(concat, summary, None)
    }

    /// The slices of the parts that make up `numbers`, which must not be empty.
    pub(super) fn parts_in(&self, numbers: Range<u64>) -> impl Iterator<Item = Dataset> {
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

    fn part_of(&self, number: u64) -> (&Dataset, u64) {
        let (place, index) = self.find(number);
        (&self.parts[place], index)
    }
}

fn shifted(ranges: Vec<Range<u64>>, by: u64) -> impl Iterator<Item = Range<u64>> {
    ranges.into_iter().map(move |range| range.start + by..range.end + by)
}

impl View for Concat {
    fn structure(&self) -> Structure {
        Structure::over(&self.parts, Locality::Contiguous)
    }

    fn forward(&self, number: u64) -> Option<(&Dataset, u64)> {
        Some(self.part_of(number))
    }

    fn forward_range(&self, numbers: Range<u64>) -> Option<(&Dataset, Range<u64>)> {
        let (part, first) = self.part_of(numbers.start);
        Some((part, first..first + (numbers.end - numbers.start)))
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let parts =
            self.parts.iter().map(|part| part.reduced_to(names)).collect::<Result<Vec<_>>>()?;
        let is_same = parts.iter().zip(&self.parts).all(|(new, old)| new.shares_base(old));
        // Only leaving out a part of a zip changes the size.
        let record_size = (!self.structure().has_zip).then_some(self.record_size);
        Ok((!is_same).then(|| Self::inner(parts, record_size)))
    }
}

impl Source for Concat {
    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let numbers = match request.records {
            Selection::Indices(numbers) => numbers,
            Selection::Range(ref numbers) => {
                let (part, first) = self.part_of(numbers.start);
                return part.read(
                    &request.with_range(first..first + (numbers.end - numbers.start)),
                    batch,
                );
            }
        };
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
                let mut own = Batch::default();
                part.read(&request.with_indices(&indices), &mut own)?;
                batch.append(own);
            }
        }
        batch.spans = places.iter().map(|&(part, at)| batch.spans[starts[part] + at]).collect();
        Ok(())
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

    fn with_record_context(&self, error: Error, number: u64) -> Error {
        let (part, index) = self.part_of(number);
        part.with_record_context(error, index)
    }
}
