//! One thread's share of a pass: it reads some records, deals with the lost ones, and runs the stage.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::losses::{LossRule, Losses};
use super::plans::Work;
use super::plans::epoch::EpochPlan;
use super::plans::schedule::Cuts;
use super::shared_read::{IndexList, ReadSettings, byte_limit};
use super::source::{Input, Request, Selection};
use super::stage::{RecordFailure, Samples, Stage, TaskRecords};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::read::batch::Batch;
use crate::support::pool;

/// What all the tasks of one pass share.
pub(super) struct Pass<S> {
    pub input: Input,
    pub epoch: Option<Arc<EpochPlan>>,
    pub stage: S,
    pub settings: ReadSettings,
    pub loss_rule: LossRule,
    pub records_use: RecordsUse,
}

impl<S: Stage> Pass<S> {
    pub(super) fn cuts(&self) -> Cuts<'_> {
        Cuts::new(self.epoch.as_deref(), self.stage.batch_size())
    }
}

/// What becomes of a task's records once the stage has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RecordsUse {
    /// They are dropped, so each thread reads into one buffer, which stays in its core's cache.
    Dropped,
    /// The caller reads them from the task.
    Lent,
    /// Like `Lent`, but large records may be left in their mapped file, for the caller to check.
    LentOrDeferred,
}

/// The result of one call of the stage, or of lost records, in the order of the pass.
pub(super) struct CallResult<T> {
    /// How many of the reader's records it stands for, lost ones included.
    pub record_count: u64,
    pub losses: Losses,
    /// `None` if all of its records are left out.
    pub output: Result<Option<T>>,
}

pub(super) struct Task<S: Stage> {
    pass: Arc<Pass<S>>,
    /// What is still to be read, and how many of the reader's records come before that.
    work: Option<Work>,
    first: u64,
    /// How many records to try at once, and how many bytes those may take.
    count: usize,
    limit: usize,
    pub records: TaskRecords,
    pub results: VecDeque<CallResult<S::Output>>,
    /// How long the stage took for each of its calls, on average.
    pub time_per_call: Option<Duration>,
    /// The share of its time that went into reading, and not into the stage.
    pub reading_share: f64,
}

impl<S: Stage> Task<S> {
    /// The task reuses the buffers of `spare`.
    pub(super) fn new(pass: &Arc<Pass<S>>, first: u64, work: Option<Work>, spare: Batch) -> Self {
        Self {
            pass: Arc::clone(pass),
            count: usize::MAX,
            limit: byte_limit(work.as_ref().map_or(0, Work::size)),
            work,
            first,
            records: TaskRecords { batch: spare, ..TaskRecords::default() },
            results: VecDeque::new(),
            time_per_call: None,
            reading_share: 1.0,
        }
    }

    /// Whether its records were far larger than was planned, so that a run took only some of them.
    pub(super) fn has_work(&self) -> bool {
        self.work.is_some()
    }

    /// Runs the stage on cells that come straight from packed chunks. Returns `false`, with no result, if
    /// some record is not packed, or needs the rule for losses or a closer look.
    fn try_run_on_cells(&mut self, work: &mut Work, state: &S::State) -> Result<bool> {
        let (pass, began) = (&*self.pass, Instant::now());
        let excludes = pass.epoch.as_ref().is_some_and(|epoch| !epoch.options.exclude.is_empty());
        let Some(names) = pass.stage.cell_fields(state).filter(|_| !excludes) else {
            return Ok(false);
        };
        let request = pass.settings.request(&[], 1);
        let (request, first_index) = match work {
            Work::Range(range, _) => (
                Request { checks: pass.input.checks, ..request.with_range(range.clone()) },
                range.start,
            ),
            Work::Indices(list) if !list.is_shared() => {
                (request.with_indices(list.indices.make_contiguous()), 0)
            }
            _ => return Ok(false),
        };
        let Some(mut columns) = pass.input.source.read_cells(&request, names)? else {
            return Ok(false);
        };
        let (len, indices) = match request.records {
            Selection::Range(range) => ((range.end - range.start) as usize, Vec::new()),
            Selection::Indices(indices) => (indices.len(), indices.to_vec()),
        };
        let records =
            TaskRecords { first: self.first, len, indices, first_index, ..Default::default() };
        let (started, mut results, mut start) = (Instant::now(), Vec::new(), 0);
        while start < len {
            let span = next_span(&records, start, pass.cuts());
            let (record_count, epoch) = (span.len() as u64, pass.epoch.as_deref());
            let samples = Samples { records: &records, epoch, span: span.clone(), kept: None };
            start = span.end;
            let output = pass.stage.run_on_cells(&samples, &mut columns, span, state);
            if output.is_none() {
                return Ok(false);
            }
            results.push(CallResult { record_count, losses: Vec::new(), output: Ok(output) });
        }
        self.note_times(began, started, results.len() as u32);
        self.results.extend(results);
        Ok(true)
    }

    /// The task `began` to read, and then `started` these `calls` of the stage, which are over.
    fn note_times(&mut self, began: Instant, started: Instant, calls: u32) {
        let (reading, in_stage) = (started - began, started.elapsed());
        self.time_per_call = in_stage.checked_div(calls);
        self.reading_share =
            reading.div_duration_f64((reading + in_stage).max(Duration::from_nanos(1)));
    }

    fn try_run(&mut self, mut work: Work, state: &mut S::State) -> Result<()> {
        if self.try_run_on_cells(&mut work, state)? {
            return Ok(());
        }
        let Pass { input, settings, records_use, .. } = &*self.pass;
        let (records, began) = (&mut self.records, Instant::now());
        records.batch.clear();
        (records.first, records.indices) = (self.first, Vec::new());
        match work {
            Work::Failed(error) => return Err(error),
            Work::Lost(gap, count) => {
                self.results.push_back(CallResult {
                    record_count: count,
                    losses: vec![(gap, count)],
                    output: Ok(None),
                });
                return Ok(());
            }
            Work::Range(range, _) => {
                (records.first_index, records.len) =
                    (range.start, (range.end - range.start) as usize);
                let may_defer = *records_use == RecordsUse::LentOrDeferred;
                let request =
                    Request { checks: input.checks, may_defer, ..settings.request(&[], 1) };
                input.source.read(&request.with_range(range), &mut records.batch)?;
            }
            Work::Indices(list) => self.read_indices(list)?,
        }
        self.first += self.records.len as u64;
        let pass = &*self.pass;
        let cuts = pass.cuts();
        pass.loss_rule.apply(&mut self.records, cuts)?;

        let (started, mut start, mut calls) = (Instant::now(), 0, 0);
        while start < self.records.len {
            let span = next_span(&self.records, start, cuts);
            (start, calls) = (span.end, calls + 1);
            let result = self.run_stage(span, state);
            let has_failed = result.output.is_err();
            self.results.push_back(result);
            if has_failed {
                self.work = None;
                break;
            }
        }
        self.note_times(began, started, calls);
        Ok(())
    }

    /// Usually this reads all of `rest`. If the records are far larger than was planned, their number
    /// is halved until they fit the limit or make one batch, and the others are left as work.
    fn read_indices(&mut self, mut rest: IndexList) -> Result<()> {
        let (Pass { input, settings, .. }, batch) = (&*self.pass, &mut self.records.batch);
        let (cuts, first) = (self.pass.cuts(), self.first);
        let least = cuts.round_up(first, 1);
        loop {
            let mut part = IndexList::default();
            rest.move_front(cuts.round_down(first, self.count).max(least), &mut part)?;
            let request = settings.request(&[], input.policy.threads_for(part.size));
            let request =
                Request { byte_limit: (part.len() > least).then_some(self.limit), ..request };
            match part.read(&*input.source, &request, batch) {
                Err(error) if error.kind() == ErrorKind::TooLarge && part.len() > least => {
                    self.count = (part.len() / 2).max(least);
                    rest.move_front(usize::MAX, &mut part)?;
                    rest = part;
                    batch.clear();
                }
                result => {
                    result?;
                    if rest.len() > 0 {
                        self.count *= if batch.record_bytes() < self.limit / 4 { 2 } else { 1 };
                        self.work = Some(Work::Indices(rest));
                    }
                    (self.records.len, self.records.indices) = (part.len(), part.indices.into());
                    return Ok(());
                }
            }
        }
    }

    fn run_stage(&self, span: Range<usize>, state: &mut S::State) -> CallResult<S::Output> {
        let (pass, records, record_count) = (&*self.pass, &self.records, span.len() as u64);
        let (losses, kept) = pass.loss_rule.account(records, span.clone());
        let output = kept.and_then(|kept| {
            let samples =
                Samples { records, epoch: pass.epoch.as_deref(), span, kept: kept.as_deref() };
            let name_record = |RecordFailure { place, error }| {
                pass.input.source.with_record_context(error, records.index(samples.in_task(place)))
            };
            (!samples.is_empty())
                .then(|| pass.stage.run(&samples, state).map_err(name_record))
                .transpose()
        });
        CallResult { record_count, losses, output }
    }

    fn fail(&mut self, error: Error) {
        self.work = None;
        self.results.push_back(CallResult {
            record_count: 0,
            losses: Vec::new(),
            output: Err(error),
        });
    }
}

/// The records from `start` on that go into one call of the stage. Without a batch size, those are
/// all lost or all intact, so that each loss is reported in its place.
fn next_span(records: &TaskRecords, start: usize, cuts: Cuts) -> Range<usize> {
    let is_unlike = |&at: &usize| records.is_lost(at) != records.is_lost(start);
    let end = match cuts {
        Cuts::Anywhere => (start..records.gaps.len()).find(is_unlike).unwrap_or(records.len),
        _ => cuts.round_up(records.first, start + 1),
    };
    start..end.min(records.len)
}

impl<S: Stage> pool::Task for Task<S> {
    type State = (Batch, S::State);

    fn run(&mut self, (own_buffer, state): &mut Self::State) {
        let Some(work) = self.work.take() else { return };
        let uses_own_buffer = self.pass.records_use == RecordsUse::Dropped;
        if uses_own_buffer {
            std::mem::swap(&mut self.records.batch, own_buffer);
        }
        if let Err(error) = self.try_run(work, state) {
            self.fail(error);
        }
        if uses_own_buffer {
            std::mem::swap(&mut self.records.batch, own_buffer);
            self.records.batch.faults = std::mem::take(&mut own_buffer.faults);
            own_buffer.clear();
        }
    }
}
