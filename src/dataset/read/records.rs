//! Iteration over a range of records.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::{Bound, Range, RangeBounds};

use super::Dataset;
use super::loss_budget::LossBudget;
use super::scan_plan::{Run, Runs};
use crate::error::{Error, Gap, Result};
use crate::shard::read::{CheckLevel, Pick};
use crate::storage::sigbus;
use crate::support::buffer::try_to_vec;
use crate::support::pool::Task;
use crate::support::prefetch::prefetch_beyond;

/// Records in order, read and verified ahead on other threads.
///
/// [`next_record`](Self::next_record) lends each record and allocates nothing for it. As an
/// [`Iterator`] it yields owned copies, and ends after the first error.
pub struct Records {
    runs: Runs,
    run: Run,
    /// The place in the run of the next record.
    next: usize,
    loss_budget: LossBudget,
    /// The open-ended gaps that lie ahead.
    open_ends: VecDeque<Gap>,
    failure: Option<Error>,
    yielded_error: bool,
}

impl Dataset {
    /// All the records.
    pub fn iter(&self) -> Records {
        Records::new(self, 0..self.len())
    }

    /// The records with numbers in `range`, which must lie within the dataset.
    pub fn range(&self, range: impl RangeBounds<u64>) -> Result<Records> {
        self.resolve(range).map(|range| Records::new(self, range))
    }

    pub(crate) fn resolve(&self, range: impl RangeBounds<u64>) -> Result<Range<u64>> {
        resolve_range(range, self.len()).map_err(|complaint| self.catalog.out_of_range(&complaint))
    }
}

/// The bounds as a range within `0..len`, or else what is wrong with them.
pub(crate) fn resolve_range(range: impl RangeBounds<u64>, len: u64) -> Result<Range<u64>, String> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(format!("there is no range {start}..{end}"));
    }
    Ok(start..end)
}

impl Records {
    fn new(dataset: &Dataset, range: Range<u64>) -> Self {
        let catalog = &dataset.catalog;
        let check_level =
            if catalog.options.skip_damaged { CheckLevel::Records } else { CheckLevel::Header };
        let within = |gap: &&Gap| {
            range.contains(&gap.records.start)
                || (gap.records.start == range.end && range.end == dataset.len())
        };
        Self {
            open_ends: catalog.open_ends.iter().filter(within).cloned().collect(),
            run: Run { records: range.start..range.start, ..Run::default() },
            runs: Runs::new(dataset, range, check_level),
            next: 0,
            loss_budget: LossBudget::new(catalog.policy()),
            failure: None,
            yielded_error: false,
        }
    }

    /// The next record, or `None` at the end. An error repeats on every later call. An uncompressed
    /// record of a mapped file is not copied, so [that file must not change](crate::OpenOptions::mmap).
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        if !self.is_ready() && !self.prepare()? {
            return Ok(None);
        }
        let (spans, record) = (&self.run.batch.spans, &self.run.batch[self.next]);
        // Another core checked the following records, so they are not in this core's cache yet.
        prefetch_beyond(&spans[self.next..], [512]);
        prefetch_beyond(record, [1536, 1600]);
        self.next += 1;
        Ok(Some(record))
    }

    /// Lends `consume` the next record in memory that no change to a file can reach.
    pub(crate) fn next_copied<T>(&mut self, consume: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.runs.may_borrow = false;
        if (self.is_ready() || self.prepare()?) && self.run.batch.is_borrowed(self.next) {
            let result = self.dataset().lend(self.next_number(), false, consume)?;
            self.next += 1;
            return Ok(Some(result));
        }
        Ok(self.next_record()?.map(consume))
    }

    pub(crate) fn dataset(&self) -> &Dataset {
        &self.runs.dataset
    }

    /// The number after that of the record last returned; at first, the start of the range.
    pub fn next_number(&self) -> u64 {
        self.run.records.start + self.next as u64
    }

    /// What [`skip_damaged`](crate::OpenOptions::skip_damaged) has skipped so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.loss_budget.gaps
    }

    /// How many records those gaps are known to have taken.
    pub fn skipped(&self) -> u64 {
        self.loss_budget.skipped
    }

    /// Whether [`next_record`](Self::next_record) has a record at hand and will not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.run.batch.spans.get(self.next).is_some_and(|span| !span.is_lost())
    }

    /// Waits until a record is at hand, and returns `false` if there are no more.
    #[inline(never)]
    pub fn prepare(&mut self) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance().inspect_err(|error| {
            self.failure = Some(error.clone());
            self.run.batch.clear();
            self.run.work = None;
        })
    }

    fn advance(&mut self) -> Result<bool> {
        while !self.is_ready() {
            let position = self.next_number();
            if position < self.run.records.end && self.run.work.is_some() {
                if self.run.defers_checks {
                    return Ok(true);
                }
                // A copy failed its check, so the rest of the run is read in the ordinary way.
                (self.run.records.start, self.next) = (position, 0);
                self.run.run(&mut ());
                self.run.failure.take().map_or(Ok(()), Err)?;
                continue;
            }
            if position < self.run.records.end {
                let gap = self.run.batch.gap_of(position).clone();
                self.next += gap.lost() as usize;
                self.loss_budget.admit(gap)?;
                continue;
            }
            while let Some(gap) = self.open_ends.pop_front_if(|gap| gap.records.start <= position) {
                self.loss_budget.admit(gap)?;
            }
            let spent = std::mem::replace(
                &mut self.run,
                Run { records: position..position, ..Run::default() },
            );
            self.next = 0;
            let Some(run) = self.runs.next(spent) else { return Ok(false) };
            self.run = run;
            self.run.failure.take().map_or(Ok(()), Err)?;
        }
        Ok(true)
    }
}

/// For bindings, which copy each record into memory of their own. None of this is stable.
#[doc(hidden)]
impl Records {
    /// From now on, [`prepare`](Self::prepare) may leave a large record unchecked in its mapped
    /// file. The caller must then take it with [`copy_next`](Self::copy_next).
    pub fn defer_checks(&mut self) {
        self.runs.defers_checks = true;
    }

    /// Copies an unchecked next record into the room that `allocate` gives for its size, and
    /// returns whether the copy is right. If not, call [`prepare`](Self::prepare).
    #[inline]
    pub fn copy_next<'a, E>(
        &mut self,
        allocate: impl FnOnce(usize) -> Result<&'a mut [MaybeUninit<u8>], E>,
    ) -> Result<bool, E> {
        let (number, end) = (self.next_number(), self.run.records.end);
        let Some((shard, _)) = self.run.work.as_ref().filter(|_| number < end) else {
            return Ok(false);
        };
        let pick = shard.pick(number);
        sigbus::keep_installed();
        let following = (number + 1 < end).then(|| Pick { number: number + 1, ..pick }.in_place());
        let following = following.flatten().map(|(_, record)| record).unwrap_or_default();
        self.run.defers_checks = match pick.in_place() {
            Some((entry, record)) => {
                entry.verify_into(record, allocate(record.len())?, following).is_some()
            }
            None => false,
        };
        self.next += usize::from(self.run.defers_checks);
        Ok(self.run.defers_checks)
    }
}

impl Iterator for Records {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.yielded_error {
            return None;
        }
        let next = self.next_copied(try_to_vec).and_then(|copy| {
            let copy = copy.transpose();
            copy.map_err(|error| self.dataset().blame(error.into(), self.next_number() - 1))
        });
        self.yielded_error = next.is_err();
        next.transpose()
    }
}

impl IntoIterator for Dataset {
    type Item = Result<Vec<u8>>;
    type IntoIter = Records;

    fn into_iter(self) -> Records {
        self.iter()
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<Vec<u8>>;
    type IntoIter = Records;

    fn into_iter(self) -> Records {
        self.iter()
    }
}
