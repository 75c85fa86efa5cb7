//! One rank's pass over a dataset, in a seeded order.

use std::sync::Arc;
use std::time::Duration;

use super::executor::{Pipeline, Progress};
use super::losses::LossRule;
use super::plans::Route;
use super::plans::epoch::EpochPlan;
use super::plans::order::Order;
use super::plans::schedule::Cuts;
use super::plans::state::EpochState;
use super::records::{Cursor, until_error};
use super::shared_read::ReadSettings;
use super::source::Input;
use super::stage::{Samples, Stage, TaskRecords};
use crate::error::{Error, Gap, Result};
use crate::shard::read::batch::Span;
use crate::support::buffer::{try_reserve, try_with_capacity};
use crate::support::cancel::Cancel;

/// A local disk reads a record of this size alone about as quickly as with its chunk.
const LARGE_RECORD: u64 = 64 << 10;

/// One rank's records of an epoch, read and verified ahead on other threads.
///
/// The order is the same on every platform, and a saved state resumes in every later release. With
/// [`skip_damaged`](crate::OpenOptions::skip_damaged), a filler takes the place of each lost
/// record, so that ranks keep in step; only a lone rank with
/// [`Tail::Keep`](crate::Tail::Keep) leaves it out.
///
/// ```
/// use recshard::{Dataset, EpochOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("numbers");
/// # let mut writer = recshard::Writer::create(&path)?;
/// # for number in 0..10_u8 { writer.write([number])?; }
/// # writer.finish()?;
/// let dataset = Dataset::open(&path)?;
/// let mut epoch = dataset.epoch(&EpochOptions::new().seed(7).rank(0, 2))?;
/// let sample = epoch.next_sample()?.unwrap();
/// assert_eq!(sample.record, dataset.get(sample.number)?);
///
/// // Two ranks have taken a step, so a single one has eight records left.
/// assert_eq!(dataset.epoch(&EpochOptions::new().resume(&epoch.state()))?.len(), 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Epoch {
    pub(super) plan: Arc<EpochPlan>,
    pub(super) cursor: Cursor,
    has_failed: bool,
}

/// A record of an [`Epoch`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// Its bytes.
    pub record: &'a [u8],
    /// Its index in the dataset, or in [`Mix::records`](crate::Mix::records).
    pub index: u64,
    /// Its [number](crate::Dataset::number), which is its index before any slicing.
    pub number: u64,
    /// Whether it is a repeat that pads the tail or stands in for a lost record.
    pub is_filler: bool,
}

impl Epoch {
    pub(crate) fn new(plan: EpochPlan) -> Result<Self> {
        let (mut progress, plan) = (Progress::new(&plan.input), Arc::new(plan));
        // An unknown number of lost records has no place in an order, so it counts from the start.
        plan.input.open_ends.iter().try_for_each(|gap| progress.losses.admit(gap, 0))?;
        let cursor = Cursor::new(plan.input.clone(), Route::Epoch(Arc::clone(&plan)), progress);
        Ok(Self { plan, cursor, has_failed: false })
    }

    /// How many records this rank has in all, from its start on.
    pub fn len(&self) -> u64 {
        self.plan.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The next record, or `None` at the end. An error repeats on every later call.
    #[inline]
    pub fn next_sample(&mut self) -> Result<Option<Sample<'_>>> {
        let Some(at) = self.cursor.next()? else { return Ok(None) };
        let records = self.cursor.executor.records();
        let one = Samples { records, epoch: Some(&self.plan), span: at..at + 1, kept: None };
        let (index, number, is_filler) = (one.index(0), one.number(0), one.is_filler(0));
        Ok(Some(Sample { record: one.record(0), index, number, is_filler }))
    }

    /// The rest of the epoch, as the results that `stage` makes of it on the reading threads.
    pub fn pipe<S: Stage>(mut self, stage: S) -> Result<Pipeline<S>> {
        self.cursor.rewind();
        let (input, progress) = (self.plan.input.clone(), self.cursor.progress);
        Pipeline::resume(input, Route::Epoch(self.plan), stage, progress)
    }

    /// How many of its records are still to come, lost ones included.
    pub fn remaining(&self) -> u64 {
        self.len() - self.cursor.taken()
    }

    /// Where the epoch is if every rank has taken as many records as this one. Those that were
    /// only read ahead do not count.
    pub fn state(&self) -> EpochState {
        self.state_at(self.start())
    }

    /// The `start` of [`state`](Self::state), which is quicker to get.
    #[inline]
    pub fn start(&self) -> u64 {
        self.plan.reached(self.cursor.taken())
    }

    /// The state once all the ranks together have taken `start` records, or all that there are.
    pub fn state_at(&self, start: u64) -> EpochState {
        self.plan.state_at(start.min(self.plan.total))
    }

    /// The indices of this rank's next records, `limit` at most. This reads no record, unless it is
    /// to learn lengths, and takes none.
    pub fn indices(&self, limit: u64) -> Result<Vec<u64>> {
        self.indices_with_cancel(limit, &self.plan.options.cancel)
    }

    /// Like [`indices`](Self::indices), but `cancel` stops this call alone.
    pub fn indices_with_cancel(&self, limit: u64, cancel: &Cancel) -> Result<Vec<u64>> {
        let mut order = Order::new(&self.plan, &ReadSettings::default(), cancel);
        let (rule, count) =
            (self.cursor.executor.loss_rule(), limit.min(self.remaining()) as usize);
        let (records, kept) = self.walk(&mut order, count, rule, cancel)?;
        let samples = Samples {
            records: &records,
            epoch: Some(&self.plan),
            span: 0..count,
            kept: kept.as_deref(),
        };
        let mut indices = try_with_capacity(samples.len())?;
        indices.extend((0..samples.len()).map(|place| samples.index(place)));
        Ok(indices)
    }

    /// This rank's next `count` records without their bytes, and the places of those that are kept if
    /// some are excluded and left out.
    pub(super) fn walk(
        &self,
        order: &mut Order,
        count: usize,
        rule: &LossRule,
        cancel: &Cancel,
    ) -> Result<(TaskRecords, Option<Vec<usize>>)> {
        let (first, indices) = (self.cursor.taken(), try_with_capacity(count)?);
        let mut records = TaskRecords { first, len: count, indices, ..TaskRecords::default() };
        for taken in first..first + count as u64 {
            cancel.check()?;
            records.indices.push(order.at(self.plan.position(taken))?.index);
        }
        if !self.plan.options.exclude.is_empty() {
            try_reserve(&mut records.batch.spans, count)?;
            records.batch.spans.resize(count, Span::new(Span::OWN, 0..0));
            rule.apply(&mut records, Cuts::Anywhere)?;
        }
        let kept = rule.account(&records, 0..count).1?;
        Ok((records, kept))
    }

    /// The damage that [`skip_damaged`](crate::OpenOptions::skip_damaged) has met so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.cursor.progress.losses.gaps
    }

    /// The index and the error of each record that its batches have
    /// [skipped](crate::BatchOptions::skip_failures) so far.
    pub fn failures(&self) -> &[(u64, Error)] {
        &self.cursor.progress.losses.failures
    }

    /// How long the caller has waited for records to be read and checked. A wait for a task counts
    /// by the share of its time that went into those, and the rest is due to its stage.
    pub fn storage_wait(&self) -> Duration {
        self.cursor.progress.storage_wait
    }

    /// How many of this rank's records are lost so far, to those gaps and as
    /// [failures](Self::count_failure).
    pub fn skipped(&self) -> u64 {
        self.cursor.progress.losses.skipped
    }

    /// Counts a record that the caller could not use against the dataset's
    /// [`max_lost`](crate::OpenOptions::max_lost). Beyond that, it fails with the `reason`.
    pub fn count_failure(&mut self, reason: &str) -> Result<()> {
        self.cursor.progress.losses.admit_failure(reason)
    }

    /// Whether a filler takes the place of a lost record. If not, the record is left out.
    pub fn keeps_fillers(&self) -> bool {
        self.plan.keeps_fillers()
    }

    /// Whether other processes can read these records by their indices at no extra cost: they would
    /// share no download, solid chunk or window, and no filler or loss budget.
    pub fn suits_reading_by_index(&self) -> bool {
        let (input, options) = (&self.plan.input, &self.plan.options);
        let has_windows = options.window.is_some() || options.lanes.is_some();
        let gains_from_windows = !input.policy.is_on_local_disk || input.record_size < LARGE_RECORD;
        !(input.policy.skip_damaged
            || (has_windows && gains_from_windows)
            || self.plan.sources().iter().any(Input::needs_windows))
    }

    /// Whether a wait for records can be long, because of a store or of a scan for lengths.
    pub fn may_stall(&self) -> bool {
        self.plan.input.policy.is_remote || self.plan.sorts_records()
    }

    /// Whether [`next_sample`](Self::next_sample) has a record at hand and will not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.cursor.is_ready()
    }

    /// Waits until a record is at hand, and returns `false` if there are no more.
    pub fn prepare(&mut self) -> Result<bool> {
        self.cursor.prepare()
    }
}

/// Yields a copy of each record, fillers too. It ends after the first error.
impl Iterator for Epoch {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        until_error(&mut self.has_failed, || self.cursor.next_copy())
    }
}
