//! Views one after another.

use std::ops::Range;

use super::Dataset;
use super::base::FLATTENING_DEPTH;
use super::description::Step;
use super::features::{check_classes, features_of};
use super::find::{Candidates, Search};
use super::kind::{Structure, Summary, View};
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::cells::Cells;
use crate::format::fields::features::Features;
use crate::format::fields::schema;
use crate::format::{MAX_NUMBER, MAX_RECORD_SIZE};
use crate::pipeline::source::{Locality, Request, Selection, Source};
use crate::shard::read::batch::Batch;
use crate::support::range_index::RangeIndex;
use crate::support::slice::Slice;

pub(super) struct Concat {
    parts: Vec<Dataset>,
    ranges: RangeIndex,
    /// How many levels of concats with two parts it has.
    height: usize,
    record_size: u64,
}

pub(super) fn concat(parts: Vec<Dataset>) -> Result<Dataset> {
    let first = parts.first().ok_or_else(|| Error::argument("there is nothing to concat"))?;
    parts.iter().try_for_each(Dataset::check_depth)?;
    let mut summary = Summary::derived(Step::Concat, &parts);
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
    check_classes(&parts)?;
    summary.record_size = mean_record_size(&parts);
    // Above a zip, the mean size of some of the fields depends on how the concats nest. Orders
    // depend on that size, so such concats must stay as they were made.
    let is_deep = |part: &Dataset| {
        part.as_view::<Concat>().is_some() && part.structure().depth >= FLATTENING_DEPTH
    };
    let rebalances =
        parts.iter().any(is_deep) && !parts.iter().any(|part| part.structure().has_zip);
    let parts = if rebalances { rebalance(&parts) } else { parts };
    Ok(Dataset::from_view(Concat::new(parts, summary.record_size), summary))
}

fn mean_record_size(parts: &[Dataset]) -> u64 {
    let bytes = parts.iter().map(|part| u128::from(part.len()) * u128::from(part.record_size()));
    let len: u64 = parts.iter().map(Dataset::len).sum();
    (bytes.sum::<u128>() / u128::from(len.max(1))) as u64
}

impl Concat {
    /// The part that has all of `numbers`, and their indices in it.
    fn range_in_part(&self, numbers: &Range<u64>) -> (&Dataset, Range<u64>) {
        let (part, first) = self.stored_in(numbers.start);
        (part, first..first + (numbers.end - numbers.start))
    }

    /// The indices that `numbers` have in each part and, for each number, its part and its place among
    /// that part's.
    fn sort_out(&self, numbers: &[u64]) -> (Vec<Vec<u64>>, Vec<(usize, usize)>) {
        let mut wanted = vec![Vec::new(); self.parts.len()];
        let mut places = Vec::with_capacity(numbers.len());
        for (part, index) in numbers.iter().map(|&number| self.find(number)) {
            places.push((part, wanted[part].len()));
            wanted[part].push(index);
        }
        (wanted, places)
    }

    fn new(parts: Vec<Dataset>, record_size: u64) -> Self {
        let height = match &parts[..] {
            [left, right] => 1 + height(left).max(height(right)),
            _ => 0,
        };
        Self { ranges: RangeIndex::new(parts.iter().map(Dataset::len)), parts, height, record_size }
    }

    /// A concat that only other views see. Its `record_size` is by default the mean of the parts'.
    fn inner(parts: Vec<Dataset>, record_size: Option<u64>) -> Dataset {
        let record_size = record_size.unwrap_or_else(|| mean_record_size(&parts));
        let concat = Self::new(parts, record_size);
        let len = concat.ranges.total();
        let summary = Summary { len, record_size, ..Summary::inner(&concat.parts) };
        Dataset::from_view(concat, summary)
    }

    /// The slices of the parts that make up `numbers`, which must not be empty.
    fn parts_in(&self, numbers: Range<u64>) -> impl Iterator<Item = Dataset> {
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
}

fn shifted(ranges: Vec<Range<u64>>, by: u64) -> impl Iterator<Item = Range<u64>> {
    ranges.into_iter().map(move |range| range.start + by..range.end + by)
}

impl View for Concat {
    fn structure(&self) -> Structure {
        Structure::over(&self.parts, Locality::Contiguous)
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        let (place, index) = self.find(number);
        (&self.parts[place], index)
    }

    fn keeps_records(&self) -> bool {
        true
    }

    fn features(&self) -> Result<Features> {
        features_of(&self.parts)
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let parts =
            self.parts.iter().map(|part| part.reduced_to(names)).collect::<Result<Vec<_>>>()?;
        let is_same = parts.iter().zip(&self.parts).all(|(new, old)| new.shares_base(old));
        // Only leaving out a part of a zip changes the size.
        let record_size = (!self.structure().has_zip).then_some(self.record_size);
        Ok((!is_same).then(|| Self::inner(parts, record_size)))
    }

    fn candidates(&self, search: &mut Search) -> Result<Candidates> {
        let (mut numbers, mut is_narrowed) = (Vec::new(), false);
        for (place, part) in self.parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            let (own, all) = (part.candidates(search)?, self.ranges.range(place));
            is_narrowed |= own.is_some();
            match own {
                Some(own) => numbers.extend(shifted(own, all.start)),
                None => numbers.push(all),
            }
        }
        Ok(is_narrowed.then_some(numbers))
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let numbers = match request.records {
            Selection::Indices(numbers) => numbers,
            Selection::Range(ref numbers) => {
                let (part, indices) = self.range_in_part(numbers);
                return part.read(&request.with_range(indices), batch);
            }
        };
        let (wanted, places) = self.sort_out(numbers);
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

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        let numbers = match request.records {
            Selection::Indices(numbers) => numbers,
            Selection::Range(ref numbers) => {
                let (part, indices) = self.range_in_part(numbers);
                return part.read_cells(&request.with_range(indices), names);
            }
        };
        let (wanted, places) = self.sort_out(numbers);
        let mut read = Vec::new();
        for (part, indices) in self.parts.iter().zip(wanted) {
            read.push(match indices.is_empty() {
                true => Vec::new(),
                false => match part.read_cells(&request.with_indices(&indices), names)? {
                    Some(columns) => columns,
                    None => return Ok(None),
                },
            });
        }
        let encoded: usize = read.iter().flatten().map(Cells::encoded_len).sum();
        let merge = |column: usize| {
            let mut cells = Cells::with_capacity(places.len()).ok()?;
            places.iter().for_each(|&(part, at)| cells.push_from(&read[part][column], at));
            Some(cells)
        };
        Ok((encoded <= MAX_RECORD_SIZE).then(|| (0..names.len()).map(merge).collect()).flatten())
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
}

/// Parts that have the same records as `parts`, with the concats among them taken apart. That keeps
/// a loop of `concat` shallow, and so quick to read.
///
/// Putting all their parts into one list would take time for each part in every round of the loop.
/// They are arranged as a balanced tree (an AVL tree) of pairs instead, which shares all but a few
/// nodes with the tree of the round before. The records, the shard ranges and the chunks stay as
/// they are, and so does every order.
fn rebalance(parts: &[Dataset]) -> Vec<Dataset> {
    let Some(root) = parts.iter().filter_map(trim).reduce(join) else {
        let stored = Summary::of_stored(parts[0].summary().first_dataset.clone());
        return vec![Dataset::from_stored(stored).narrow(Slice::of(0..0, 1))];
    };
    halves(&root).map_or_else(|| vec![root], Vec::from)
}

/// The same records, as a tree of the parts that they lie in. `None` if there are no records.
fn trim(view: &Dataset) -> Option<Dataset> {
    match view.as_view::<Concat>() {
        _ if view.is_empty() => None,
        Some(concat) if view.slice.step == 1 && (!view.is_whole() || concat.parts.len() == 1) => {
            concat.parts_in(view.slice.range()).filter_map(|part| trim(&part)).reduce(join)
        }
        _ => Some(view.clone()),
    }
}

fn halves(view: &Dataset) -> Option<[Dataset; 2]> {
    let concat = view.as_view::<Concat>().filter(|_| view.is_whole())?;
    <&[Dataset; 2]>::try_from(&concat.parts[..]).ok().cloned()
}

/// How many levels of pairs the view has.
fn height(view: &Dataset) -> usize {
    view.as_view::<Concat>().filter(|_| view.is_whole()).map_or(0, |concat| concat.height)
}

/// The halves of `view`, if that is more than `margin` levels higher than `other`.
fn halves_if_higher(view: &Dataset, other: &Dataset, margin: usize) -> Option<[Dataset; 2]> {
    (height(view) > height(other) + margin).then(|| halves(view))?
}

fn join(left: Dataset, right: Dataset) -> Dataset {
    if let Some([outer, inner]) = halves_if_higher(&left, &right, 1) {
        rotate(outer, join(inner, right))
    } else if let Some([inner, outer]) = halves_if_higher(&right, &left, 1) {
        rotate(join(left, inner), outer)
    } else {
        pair(left, right)
    }
}

/// A pair of two trees whose heights differ by two at most.
fn rotate(left: Dataset, right: Dataset) -> Dataset {
    if let Some([outer, inner]) = halves_if_higher(&left, &right, 1) {
        match halves_if_higher(&inner, &outer, 0) {
            Some([first, second]) => pair(pair(outer, first), pair(second, right)),
            None => pair(outer, pair(inner, right)),
        }
    } else if let Some([inner, outer]) = halves_if_higher(&right, &left, 1) {
        match halves_if_higher(&inner, &outer, 0) {
            Some([first, second]) => pair(pair(left, first), pair(second, outer)),
            None => pair(pair(left, inner), outer),
        }
    } else {
        pair(left, right)
    }
}

fn pair(left: Dataset, right: Dataset) -> Dataset {
    Concat::inner(vec![left, right], None)
}
