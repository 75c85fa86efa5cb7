//! Which documents each record of a pack of whole documents holds (SPEC.md, "Packs").
//!
//! The documents are cut into *runs* of neighbours, and each run is packed by itself. Making the
//! view counts the records of every run, on all the threads, and keeps only those counts. A read
//! plans its run again, through a cache. The plan depends on the lengths alone, so it is the same
//! with or without an index, however the documents are stored, and whatever has been lost.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Dataset;
use super::pack_fit::Pool;
use super::pack_layout::{PackLayout, Piece};
use super::pack_options::{Overlong, PackArguments};
use crate::error::{Error, Result};
use crate::pipeline::source::Source;
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;
use crate::support::range_index::RangeIndex;
use crate::support::try_cache::TryCache;

/// A run has the tokens of at least this many records, since its last one may be nearly empty.
const RUN_RECORDS: u64 = 128;
/// A run has at least this many pieces, so that there is one for most gaps.
const RUN_PIECES: u64 = 512;
/// A *section* is cut into runs by one thread. It has this many documents for each token of a
/// record, within the bounds that follow.
const SECTION_FACTOR: u64 = 16;
const MIN_SECTION: u64 = 1 << 18;
const MAX_SECTION: u64 = 1 << 22;
/// The cached plans take about this many bytes at most.
const CACHE_SIZE: u64 = 64 << 20;

pub(super) struct WholePlan {
    rule: Rule,
    /// The documents and the records of each run that has records.
    documents: Vec<Range<u64>>,
    records: RangeIndex,
    cache: TryCache<RunPlan>,
}

/// How a document becomes pieces, none of which is longer than a record.
#[derive(Clone, Copy)]
struct Rule {
    length: u64,
    /// How many tokens follow each document: 0 or 1.
    separators: u64,
    overlong: Overlong,
}

impl Rule {
    /// How many pieces of a record's length a document of `document_len` gives, and the length of
    /// the piece that follows those, or 0 if there is none.
    #[inline]
    fn cut(self, document_len: u64) -> (u64, u32) {
        let tokens = document_len + self.separators;
        match self.overlong {
            _ if tokens < self.length => (0, tokens as u32),
            _ if tokens == self.length => (1, 0),
            Overlong::Split => (tokens / self.length, (tokens % self.length) as u32),
            Overlong::Truncate => (1, 0),
            Overlong::Drop | Overlong::Error => (0, 0),
        }
    }

    /// Cuts the documents of a section, which have these `lengths`, into runs.
    fn runs(self, lengths: &[u64]) -> Vec<Range<usize>> {
        let (mut runs, mut start, mut tokens, mut pieces) = (Vec::new(), 0, 0, 0);
        for (at, &length) in lengths.iter().enumerate() {
            let (full, rest) = self.cut(length);
            tokens += full * self.length + u64::from(rest);
            pieces += full + u64::from(rest > 0);
            if tokens >= RUN_RECORDS * self.length && pieces >= RUN_PIECES {
                runs.push(start..at + 1);
                (start, tokens, pieces) = (at + 1, 0, 0);
            }
        }
        // The documents that are left over would fill their records badly by themselves.
        let start = runs.pop().map_or(0, |last| last.start);
        runs.push(start..lengths.len());
        runs
    }

    /// A bound on the pieces of these documents that are shorter than a record.
    fn longest_rest(self, lengths: &[u64]) -> u32 {
        let longest = lengths.iter().fold(0, |bits, length| bits | length) + self.separators;
        longest.min(self.length - 1) as u32
    }

    /// The documents and the number of records of each run of a section.
    fn count(self, first: u64, lengths: &[u64]) -> Result<Vec<(Range<u64>, u64)>> {
        let mut pool = Pool::default();
        pool.reserve(self.longest_rest(lengths))?;
        let count_run = |run: Range<usize>| {
            let mut records = 0;
            for &length in &lengths[run.clone()] {
                let (full, rest) = self.cut(length);
                records += full;
                if rest > 0 {
                    pool.add(rest);
                }
            }
            records += u64::from(pool.fill(self.length as u32, |_, _| ()));
            (first + run.start as u64..first + run.end as u64, records)
        };
        Ok(self.runs(lengths).into_iter().map(count_run).collect())
    }

    /// The plan of the run whose documents, from `first` on, have these `lengths`.
    fn plan(self, first: u64, lengths: &[u64]) -> Result<RunPlan> {
        const NONE: u32 = u32::MAX;
        let (mut pool, longest) = (Pool::default(), self.longest_rest(lengths));
        pool.reserve(longest)?;
        // The documents whose last pieces have one length form a linked list, in ascending order.
        let (mut heads, mut next) = (vec![NONE; longest as usize + 1], vec![NONE; lengths.len()]);
        for (document, &length) in lengths.iter().enumerate().rev() {
            if let (_, rest @ 1..) = self.cut(length) {
                next[document] = std::mem::replace(&mut heads[rest as usize], document as u32);
                pool.add(rest);
            }
        }
        let piece = |document: u32, part: u64| PlannedPiece {
            document,
            document_len: lengths[document as usize] as u32,
            start: (part * self.length) as u32,
        };
        let (mut pieces, mut records) = (Vec::with_capacity(lengths.len()), Vec::new());
        pool.fill(self.length as u32, |record, rest| {
            let document = heads[rest as usize];
            heads[rest as usize] = next[document as usize];
            if record as usize == records.len() {
                records.push(pieces.len() as u32..0);
            }
            pieces.push(piece(document, self.cut(lengths[document as usize]).0));
            records[record as usize].end = pieces.len() as u32;
        });
        for (document, &length) in lengths.iter().enumerate() {
            let (full, _) = self.cut(length);
            try_reserve(&mut pieces, full as usize)?;
            try_reserve(&mut records, full as usize)?;
            for part in 0..full {
                records.push(pieces.len() as u32..pieces.len() as u32 + 1);
                pieces.push(piece(document as u32, part));
            }
        }
        // In the order in which they were filled, the records would be sorted by length.
        records.sort_unstable_by_key(|record| pieces[record.start as usize]);
        for record in &records {
            pieces[record.start as usize..record.end as usize].sort_unstable();
        }
        Ok(RunPlan { rule: self, first, pieces, records })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PlannedPiece {
    /// Counted from the run's first.
    document: u32,
    document_len: u32,
    /// The document's token that it starts with.
    start: u32,
}

pub(super) struct RunPlan {
    rule: Rule,
    first: u64,
    pieces: Vec<PlannedPiece>,
    /// Where each record's pieces lie in `pieces`.
    records: Vec<Range<u32>>,
}

impl RunPlan {
    /// Appends the pieces of the run's record `index`.
    pub(super) fn pieces(&self, index: u64, pieces: &mut Vec<Piece>) -> Result<()> {
        let Range { start, end } = self.records[index as usize];
        try_reserve(pieces, (end - start) as usize)?;
        pieces.extend(self.pieces[start as usize..end as usize].iter().map(|piece| {
            let (document_len, start) = (u64::from(piece.document_len), u64::from(piece.start));
            let end = (document_len + self.rule.separators).min(start + self.rule.length);
            let document = self.first + u64::from(piece.document);
            Piece { document, document_len, tokens: start..end }
        }));
        Ok(())
    }
}

impl WholePlan {
    /// `layout` has the lengths of `documents`.
    pub(super) fn new(
        documents: &Dataset,
        layout: &PackLayout,
        arguments: &PackArguments,
        overlong: Overlong,
        cancel: &Cancel,
    ) -> Result<Self> {
        let (field, length) = (&arguments.fields[0], arguments.length);
        let rule = Rule { length, separators: field.separator.is_some().into(), overlong };
        let refuse = |document: u64, tokens: u64| {
            let problem = format!(
                "this document has {tokens} tokens in {:?}{}, and a pack holds {length}",
                field.name,
                if rule.separators > 0 { " with the separator" } else { "" }
            );
            let remedy = "give overlong \"truncate\", \"split\" or \"drop\", or a greater length";
            documents.with_record_context(Error::argument(problem).with_remedy(remedy), document)
        };
        let count = |section: &Range<u64>| {
            cancel.check()?;
            let lengths = layout.lengths(section.clone())?;
            let is_long = |&own: &u64| own + rule.separators > length;
            if overlong == Overlong::Error
                && let Some(at) = lengths.iter().position(is_long)
            {
                return Err(refuse(section.start + at as u64, lengths[at] + rule.separators));
            }
            rule.count(section.start, &lengths)
        };
        // Sections are started in order, so the first failure is never among those that are skipped.
        let has_failed = AtomicBool::new(false);
        let count_unless_failed = |section: &Range<u64>| match has_failed.load(Relaxed) {
            true => Ok(Vec::new()),
            false => count(section).inspect_err(|_| has_failed.store(true, Relaxed)),
        };
        let (threads, mut runs) = (documents.summary().policy.threads, Vec::new());
        for own in map_in_parallel(&sections(documents.len(), length), threads, count_unless_failed)
        {
            runs.extend(own?.into_iter().filter(|&(_, records)| records > 0));
        }
        let records = RangeIndex::new(runs.iter().map(|&(_, records)| records));
        let size = (documents.len() + 2 * records.total()) * size_of::<PlannedPiece>() as u64;
        let count = runs.len() as u64;
        let cache = TryCache::new(count.min(CACHE_SIZE * count / size.max(1)) as usize);
        Ok(Self { rule, documents: runs.into_iter().map(|(run, _)| run).collect(), records, cache })
    }

    pub(super) fn len(&self) -> u64 {
        self.records.total()
    }

    /// The mean number of records in a run.
    pub(super) fn run_len(&self) -> u64 {
        self.len() / self.documents.len().max(1) as u64
    }

    /// The run that has the record `number`.
    pub(super) fn run_of(&self, number: u64) -> usize {
        self.records.find(number)
    }

    pub(super) fn records(&self, run: usize) -> Range<u64> {
        self.records.range(run)
    }

    pub(super) fn first_document(&self, run: usize) -> u64 {
        self.documents[run].start
    }

    /// The records of the runs that start in these `documents`.
    pub(super) fn records_from(&self, documents: &Range<u64>) -> Range<u64> {
        let before = |document| match self.documents.partition_point(|run| run.start < document) {
            0 => 0,
            runs => self.records(runs - 1).end,
        };
        before(documents.start)..before(documents.end)
    }

    /// Cuts a `range` of records where runs end.
    pub(super) fn cut(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Range { start, end } = *range;
        let runs = (self.run_of(start)..=self.run_of(end - 1)).map(|run| self.records(run));
        runs.map(move |run| run.start.max(start)..run.end.min(end))
    }

    pub(super) fn plan(&self, layout: &PackLayout, run: usize) -> Result<Arc<RunPlan>> {
        self.cache.get_or_make(run as u128, || {
            let (documents, records) = (self.documents[run].clone(), self.records(run));
            let plan = self.rule.plan(documents.start, &layout.lengths(documents)?)?;
            if plan.records.len() as u64 != records.end - records.start {
                return Err(Error::corrupt("the index of lengths has changed since it was read"));
            }
            Ok(plan)
        })
    }
}

/// The sections of `count` documents for records of `length`. The last takes those that are left over.
fn sections(count: u64, length: u64) -> Vec<Range<u64>> {
    let size = (SECTION_FACTOR * length).clamp(MIN_SECTION, MAX_SECTION);
    let last = (count / size).saturating_sub(1);
    (0..last).map(|at| at * size..(at + 1) * size).chain(Some(last * size..count)).collect()
}
