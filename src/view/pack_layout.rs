//! The length of each document of a pack, and where it lies among the joined tokens.
//!
//! The documents are cut into sections, one for each shard range of their view. A section that is
//! a run of an indexed shard keeps only its total here. Any other keeps a sum for each document.

use std::ops::Range;

use super::Dataset;
use super::concat::Concat;
use super::kind::View;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::length_file::LengthFile;
use crate::dataset::read::lengths::{Lengths, running_sums};
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_NUMBER;
use crate::format::measure::UNKNOWN;
use crate::pipeline::source::Source;
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;
use crate::support::prefetch::prefetch_all;
use crate::support::range_index::RangeIndex;

/// A document usually lies within this many of where the mean length would put it.
const NEAR: usize = 48;

/// The part of one document that a record holds.
pub(super) struct Piece {
    pub document: u64,
    /// The document's tokens, without the separator.
    pub document_len: u64,
    /// Never empty. The separator is the token `document_len`.
    pub tokens: Range<u64>,
}

pub(super) struct PackLayout {
    sections: Vec<Section>,
    /// The documents and the tokens of each section.
    documents: RangeIndex,
    tokens: RangeIndex,
    /// How many tokens follow each document: 0 or 1.
    separators: u64,
}

enum Section {
    Indexed(Run),
    /// The sum of the lengths before each document, and then that of all.
    Listed(Vec<u64>),
}

/// Consecutive records of an indexed shard.
struct Run {
    lengths: Lengths,
    place: usize,
    /// The shard's first record in its dataset, how many it has, and the sum of their lengths.
    shard_start: u64,
    shard_records: u64,
    shard_total: u64,
    /// The first record of the run within the shard, and the sum of the lengths before it.
    first: u64,
    before: u64,
}

impl Run {
    /// The run that starts at the document `index` of `view`, if an index covers its shard range.
    fn find(view: &Dataset, field: &str, index: u64) -> Result<Option<Self>> {
        let Some((dataset, number)) = stored_run(view, index) else { return Ok(None) };
        let (lengths, place) = (Lengths::new(dataset, field), dataset.catalog.ranges.find(number));
        let Some(shard_total) = lengths.total(place)? else { return Ok(None) };
        let shard = dataset.catalog.ranges.range(place);
        let (shard_records, first) = (shard.end - shard.start, number - shard.start);
        let shard_start = shard.start;
        let run =
            Self { lengths, place, shard_start, shard_records, shard_total, first, before: 0 };
        Ok(Some(Self { before: run.sum_before(first)?, ..run }))
    }

    fn side_file(&self) -> Result<&LengthFile> {
        self.lengths.side_file(self.place, self.shard_total)
    }

    /// The sum of the lengths before the shard's record `index`.
    fn sum_before(&self, index: u64) -> Result<u64> {
        if index == 0 || index == self.shard_records {
            return Ok(if index == 0 { 0 } else { self.shard_total });
        }
        let side_file = self.side_file()?;
        let block = side_file.blocks.find(index);
        let start = side_file.blocks.bounds[block];
        if index == start.record {
            return Ok(start.total);
        }
        let sums = self.lengths.sums(self.place, side_file, block)?;
        Ok(start.total + sums[(index - start.record) as usize])
    }

    /// The lengths of the run's records at `indices`, with one read of the index.
    fn lengths_at(&self, indices: Range<u64>) -> Result<Vec<u64>> {
        let (side_file, start) = (self.side_file()?, self.first + indices.start);
        let numbers = self.shard_start + start..self.shard_start + self.first + indices.end;
        let lengths = self.lengths.read_records(self.place, side_file, &numbers)?;
        if lengths.contains(&UNKNOWN) {
            // A record and its block of the index are both damaged, which a strict read reports.
            for (index, _) in (start..).zip(&lengths).filter(|(_, length)| **length == UNKNOWN) {
                self.lengths.sums(self.place, side_file, side_file.blocks.find(index))?;
            }
            return Err(Error::corrupt("the length of a document could not be read"));
        }
        Ok(lengths)
    }
}

/// The dataset that stores the shard range at `index` as consecutive records, and the number of
/// the record at `index`.
fn stored_run(view: &Dataset, index: u64) -> Option<(&StoredDataset, u64)> {
    let number = (view.slice.step == 1).then(|| view.slice.at(index))?;
    if let Some(dataset) = view.stored() {
        return Some((dataset, number));
    }
    let (part, index) = view.as_view::<Concat>()?.stored_in(number);
    stored_run(part, index)
}

impl Section {
    /// The sum of the lengths of the section's first `count` documents.
    fn sum_of(&self, count: u64) -> Result<u64> {
        match self {
            Self::Indexed(run) => Ok(run.sum_before(run.first + count)? - run.before),
            Self::Listed(sums) => Ok(sums[count as usize]),
        }
    }
}

impl PackLayout {
    /// The layout of `documents` by their lengths in `field`.
    pub(super) fn new(
        documents: &Dataset,
        field: &str,
        has_separator: bool,
        cancel: &Cancel,
    ) -> Result<Self> {
        documents.require_known_end()?;
        let (view, separators) =
            (&documents.reduced_to(&[field.into()])?, u64::from(has_separator));
        // In a zip, the field may have other shards than those that the documents follow.
        let ranges = view.shard_ranges().into_iter().chain(documents.shard_ranges());
        let mut bounds = Vec::from_iter(ranges.map(|shard| shard.end).chain([0]));
        bounds.sort_unstable();
        bounds.dedup();
        let shards = Vec::from_iter(bounds.windows(2).map(|pair| pair[0]..pair[1]));
        // Each dataset's totals are read here first, so that no two threads fetch them.
        for (dataset, number) in shards.iter().filter_map(|shard| stored_run(view, shard.start)) {
            Lengths::new(dataset, field).listed_total(dataset.catalog.ranges.find(number))?;
        }
        let threads = if view.is_remote() { view.summary().policy.threads } else { 1 };
        let find = |at: &Range<_>| cancel.check().and_then(|()| Run::find(view, field, at.start));
        let indexed =
            map_in_parallel(&shards, threads, find).into_iter().collect::<Result<Vec<_>>>()?;

        let others = shards.iter().zip(&indexed).filter(|(_, run)| run.is_none());
        let lengths =
            view.known_lengths(field, others.flat_map(|(shard, _)| shard.clone()), cancel)?;
        let (mut lengths, mut sections, mut sizes) = (&lengths[..], Vec::new(), Vec::new());
        for (shard, run) in shards.iter().zip(indexed) {
            let count = shard.end - shard.start;
            let mut own_lengths = || lengths.split_off(..count as usize).unwrap_or_default();
            let listed = || Section::Listed(running_sums(own_lengths()));
            let section = run.map_or_else(listed, Section::Indexed);
            sizes.push(section.sum_of(count)?.saturating_add(separators * count));
            sections.push(section);
        }
        if sizes.iter().fold(0, |all: u64, &size| all.saturating_add(size)) > MAX_NUMBER {
            let error = Error::new(ErrorKind::TooLarge, "there are too many tokens to pack");
            return Err(error.in_file(view.name()));
        }
        let documents = RangeIndex::new(shards.iter().map(|shard| shard.end - shard.start));
        Ok(Self { sections, documents, tokens: RangeIndex::new(sizes), separators })
    }

    pub(super) fn tokens(&self) -> u64 {
        self.tokens.total()
    }

    /// The lengths of `documents`, without separators.
    pub(super) fn lengths(&self, mut documents: Range<u64>) -> Result<Vec<u64>> {
        let mut lengths = Vec::new();
        while !documents.is_empty() {
            let place = self.documents.find(documents.start);
            let Range { start, end } = self.documents.range(place);
            let own = documents.start - start..documents.end.min(end) - start;
            documents.start = start + own.end;
            match &self.sections[place] {
                Section::Indexed(run) if lengths.is_empty() => lengths = run.lengths_at(own)?,
                Section::Indexed(run) => lengths.extend(run.lengths_at(own)?),
                Section::Listed(sums) => {
                    let pairs = sums[own.start as usize..=own.end as usize].windows(2);
                    lengths.extend(pairs.map(|pair| pair[1] - pair[0]));
                }
            }
        }
        Ok(lengths)
    }

    /// The tokens of each shard range.
    pub(super) fn shard_tokens(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.sections.len()).map(|place| self.tokens.range(place))
    }

    /// The documents of the shard range that holds `token`.
    pub(super) fn shard_at(&self, token: u64) -> Range<u64> {
        self.documents.range(self.tokens.find(token))
    }

    /// How many tokens come before `document`, which may be one past the last.
    pub(super) fn position(&self, document: u64) -> Result<u64> {
        if document == self.documents.total() {
            return Ok(self.tokens());
        }
        let place = self.documents.find(document);
        let count = document - self.documents.range(place).start;
        let own = self.sections[place].sum_of(count)? + self.separators * count;
        Ok(self.tokens.range(place).start + own)
    }

    /// Appends the pieces that make up `tokens`.
    pub(super) fn pieces(&self, mut tokens: Range<u64>, pieces: &mut Vec<Piece>) -> Result<()> {
        while !tokens.is_empty() {
            let place = self.tokens.find(tokens.start);
            let (section, documents) = (self.tokens.range(place), self.documents.range(place));
            let (at, count) =
                (tokens.start - section.start, tokens.end.min(section.end) - tokens.start);
            tokens.start += match &self.sections[place] {
                Section::Listed(sums) => self.cut(sums, documents.start, at, count, pieces)?,
                Section::Indexed(run) => {
                    let side_file = run.side_file()?;
                    let (bounds, separators) = (&side_file.blocks.bounds, self.separators);
                    let at = at + run.before + separators * run.first;
                    let block =
                        bounds.partition_point(|b| b.total + separators * b.record <= at) - 1;
                    let (start, sums) =
                        (bounds[block], run.lengths.sums(run.place, side_file, block)?);
                    // The block may begin before the section does, and so before document 0.
                    let first = (documents.start + start.record).wrapping_sub(run.first);
                    let at = at - start.total - separators * start.record;
                    self.cut(&sums, first, at, count, pieces)?
                }
            };
        }
        Ok(())
    }

    /// Appends the pieces of up to `count` tokens from the token `at` on, and returns how many they
    /// have. `sums` are the running sums of the lengths of the documents from `first` on.
    fn cut(
        &self,
        sums: &[u64],
        first: u64,
        at: u64,
        count: u64,
        pieces: &mut Vec<Piece>,
    ) -> Result<u64> {
        let start = |index: usize| sums[index] + self.separators * index as u64;
        // A search of all the sums would wait for one cache miss after another.
        let last = sums.len() - 1;
        let guess = (at as f64 / start(last) as f64 * last as f64) as usize;
        let (low, high) = (guess.saturating_sub(NEAR).min(last), (guess + NEAR).min(last));
        prefetch_all(bytemuck::cast_slice(&sums[low..=high]));
        let is_near = start(low) <= at && at < start(high);
        let (mut index, mut size) = if is_near { (low, high - low) } else { (0, sums.len()) };
        // With no branch on the comparison, since a shuffled order makes that unpredictable.
        while size > 1 {
            let middle = index + size / 2;
            index = std::hint::select_unpredictable(start(middle) <= at, middle, index);
            size -= size / 2;
        }
        let (mut next, end) = (at, (at + count).min(start(last)));
        while next < end {
            let stop = start(index + 1).min(end);
            if stop > next {
                try_reserve(pieces, 1)?;
                pieces.push(Piece {
                    document: first.wrapping_add(index as u64),
                    document_len: sums[index + 1] - sums[index],
                    tokens: next - start(index)..stop - start(index),
                });
            }
            (next, index) = (stop, index + 1);
        }
        Ok(end - at)
    }
}
