//! Runs the tasks of a plan ahead of the caller, and hands their results back in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::losses::{LossBudget, LossRule};
use super::plans::state::EpochState;
use super::plans::{Plan, Route, TaskLimits, Work};
use super::records::until_error;
use super::shared_read::{Prefetch, ReadSettings};
use super::source::Input;
use super::stage::{Stage, TaskRecords};
use super::task::{Pass, RecordsUse, Task};
use crate::error::{Error, Gap, Result};
use crate::shard::read::batch::{Batch, check_batch_size};
use crate::support::cancel::Cancel;
use crate::support::pool::{Pool, Task as _};

/// A task takes as many batches as the stage gets through in about this time. A costly stage then
/// has a task for each thread, even if its records are small.
const TASK_TIME: Duration = Duration::from_millis(1);
/// The results of a task take about this much at most, unless it has only one.
const MAX_TASK_OUTPUT: u64 = 8 << 20;
/// Two tasks are under way at once even if each takes this much memory. A larger one runs alone.
const MAX_PAIRED_MEMORY: u64 = 256 << 20;
/// A task that may run beside another counts as this much at most: half of the pool's budget.
const HALF_THE_BUDGET: u64 = 32 << 20;

/// How far a pass has come. It outlives an executor, so that another can go on with another stage.
pub(crate) struct Progress {
    /// How many of the reader's records have been handed out or skipped.
    pub taken: u64,
    pub losses: LossBudget,
    /// Damage that has cost no record.
    pub faults: Vec<Error>,
    /// The part of the caller's waits that is due to reading, and not to the stage.
    pub storage_wait: Duration,
}

impl Progress {
    pub(super) fn new(input: &Input) -> Self {
        Self {
            taken: 0,
            losses: LossBudget::new(input),
            faults: Vec::new(),
            storage_wait: Duration::ZERO,
        }
    }
}

pub(super) struct Executor<S: Stage> {
    pass: Arc<Pass<S>>,
    pub route: Route,
    /// Whether a last batch that is short is left out.
    pub drops_last: bool,
    pub cancel: Cancel,
    /// The task whose results are being handed out.
    current: Task<S>,
    /// `None` until the first read.
    ahead: Option<ReadAhead<S>>,
    /// Where the next result starts. If the progress is anywhere else, the reading starts anew.
    taken: u64,
    failure: Option<Error>,
}

struct ReadAhead<S: Stage> {
    plan: Plan,
    /// How many of the reader's records are in tasks so far.
    planned: u64,
    tasks: Pool<Task<S>>,
    shared_reads: Pool<Prefetch>,
    batches_per_task: usize,
}

impl<S: Stage> Executor<S> {
    pub(super) fn new(input: Input, route: Route, stage: S, records_use: RecordsUse) -> Self {
        let epoch = route.epoch().cloned();
        let settings = ReadSettings {
            fields: stage.fields().map(Arc::from),
            // What lies between the records of a lane is another rank's.
            skips_range_merging: epoch.as_ref().is_some_and(|epoch| epoch.lane_layout().is_some()),
        };
        let cancel = epoch.as_ref().map(|epoch| epoch.options.cancel.clone()).unwrap_or_default();
        let loss_rule = LossRule::new(&input, epoch.as_ref());
        let pass = Arc::new(Pass { input, epoch, stage, settings, loss_rule, records_use });
        let current = Task::new(&pass, 0, None, Batch::default());
        Self {
            pass,
            route,
            drops_last: false,
            cancel,
            current,
            ahead: None,
            taken: 0,
            failure: None,
        }
    }

    pub(super) fn loss_rule(&self) -> &LossRule {
        &self.pass.loss_rule
    }

    pub(super) fn input(&self) -> &Input {
        &self.pass.input
    }

    /// Fails unless the stage's batches are possible for a reader that has `remaining` records.
    pub(super) fn check_batch_size(&self, remaining: u64) -> Result<()> {
        match self.pass.stage.batch_size() {
            Some(0) => Err(Error::argument("the batch size must be at least 1")),
            size => check_batch_size(remaining.min(size.unwrap_or(0) as u64)),
        }
    }

    /// The records that the last result was made of, if they are lent.
    #[inline]
    pub(super) fn records(&self) -> &TaskRecords {
        &self.current.records
    }

    /// Whether [`next`](Self::next) has a result at hand and will not wait.
    pub(super) fn is_ready(&self, progress: &Progress) -> bool {
        let first = self.current.results.front().filter(|_| progress.taken == self.taken);
        first.is_some_and(|result| matches!(result.output, Ok(Some(_))))
    }

    /// Drops all that was read ahead.
    pub(super) fn stop(&mut self) {
        if self.ahead.take().is_some() {
            self.current = Task::new(&self.pass, 0, None, Batch::default());
        }
    }

    /// The next result, or `None` at the end. An error repeats on every later call.
    pub(super) fn next(&mut self, progress: &mut Progress) -> Result<Option<S::Output>> {
        if progress.taken != self.taken {
            self.stop();
            (self.taken, self.failure) = (progress.taken, None);
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let next = self.advance(progress);
        self.taken = progress.taken;
        next.inspect_err(|error| {
            self.failure = Some(error.clone());
            self.stop();
        })
    }

    fn advance(&mut self, progress: &mut Progress) -> Result<Option<S::Output>> {
        loop {
            if let Some(result) = self.current.results.pop_front() {
                for (gap, count) in &result.losses {
                    progress.losses.admit(gap, *count)?;
                }
                let output = result.output?;
                progress.taken += result.record_count;
                if output.is_some() {
                    return Ok(output);
                }
                continue;
            }
            self.cancel.check()?;
            let started = Instant::now();
            if self.current.has_work() {
                self.current.run(&mut Default::default());
            } else if !self.take_task(progress.taken) {
                return Ok(None);
            }
            progress.storage_wait += started.elapsed().mul_f64(self.current.reading_share);
            progress.faults.append(&mut self.current.records.batch.faults);
        }
    }

    /// Starts as many tasks as there is room for, and makes the oldest the current one once it has
    /// run. Returns `false` if there is none.
    fn take_task(&mut self, taken: u64) -> bool {
        let pass = &self.pass;
        let (policy, batch_size) = (pass.input.policy, pass.stage.batch_size());
        // A fork leaves the threads behind.
        self.ahead.take_if(|ahead| !ahead.tasks.owner().is_current());
        let ahead = self.ahead.get_or_insert_with(|| {
            let multiple = batch_size.filter(|_| self.drops_last).unwrap_or(1) as u64;
            ReadAhead {
                plan: self.route.plan(&pass.input, &pass.settings, taken, multiple),
                planned: taken,
                tasks: policy.pool(),
                shared_reads: policy.pool(),
                batches_per_task: 1,
            }
        });
        let output_size = pass.stage.output_size(pass.input.record_size);
        let by_output =
            MAX_TASK_OUTPUT.checked_div(output_size).map_or(usize::MAX, |most| most as usize);
        let by_time =
            batch_size.map_or(usize::MAX, |size| size.saturating_mul(ahead.batches_per_task));
        let limits = TaskLimits { batch_size, records: by_output.min(by_time).max(1) };

        let mut spare = std::mem::take(&mut self.current.records.batch);
        ahead.shared_reads.discard_finished();
        while !ahead.tasks.is_full()
            && let Some(work) = ahead.plan.next(limits)
        {
            for prefetch in ahead.plan.take_prefetches().into_iter().filter(|_| policy.threads > 1)
            {
                ahead.shared_reads.push(prefetch, 0);
            }
            let (count, memory) = (work.len(), memory_of(pass, &work, output_size));
            let task = Task::new(pass, ahead.planned, Some(work), std::mem::take(&mut spare));
            ahead.tasks.push(task, memory as usize);
            ahead.planned += count;
        }
        let Some(task) = ahead.tasks.pop() else { return false };
        if let Some(time) = task.time_per_call {
            ahead.batches_per_task =
                (TASK_TIME.as_nanos() / time.as_nanos().max(1)).max(1) as usize;
        }
        self.current = task;
        true
    }
}

/// How much of the pool's budget a task takes until its results have been handed out.
fn memory_of<S>(pass: &Pass<S>, work: &Work, output_size: u64) -> u64 {
    let output = if pass.records_use == RecordsUse::Dropped {
        work.len().saturating_mul(output_size)
    } else {
        0
    };
    match work.size().max(output) {
        memory @ ..=MAX_PAIRED_MEMORY => memory.min(HALF_THE_BUDGET),
        _ => MAX_PAIRED_MEMORY,
    }
}

/// The results of a [`Stage`], in order. As an iterator, it ends after the first error.
///
/// The threads stay a bounded way ahead, and end when this is dropped. It goes on after a fork.
pub struct Pipeline<S: Stage> {
    executor: Executor<S>,
    pub(crate) progress: Progress,
    has_failed: bool,
}

impl<S: Stage> Pipeline<S> {
    pub(crate) fn new(input: Input, route: Route, stage: S) -> Result<Self> {
        let progress = Progress::new(&input);
        Self::resume(input, route, stage, progress)
    }

    /// Reads all of `input` in order.
    pub(crate) fn scan(input: Input, stage: S) -> Result<Self> {
        let route = Route::in_order(&input, stage.batch_size());
        Self::new(input, route, stage)
    }

    pub(super) fn resume(input: Input, route: Route, stage: S, progress: Progress) -> Result<Self> {
        let remaining = route.epoch().map_or(input.len, |epoch| epoch.len) - progress.taken;
        let executor = Executor::new(input, route, stage, RecordsUse::Dropped);
        executor.check_batch_size(remaining)?;
        Ok(Self { executor, progress, has_failed: false })
    }

    /// Lets `cancel` end the pass with an error.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.executor.cancel = cancel.clone();
        self
    }

    /// The next result, or `None` at the end. An error repeats on every later call.
    pub fn next_output(&mut self) -> Result<Option<S::Output>> {
        self.executor.next(&mut self.progress)
    }

    /// What [`skip_damaged`](crate::OpenOptions::skip_damaged) has skipped so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.progress.losses.gaps
    }

    /// As [`Epoch::state`](crate::Epoch::state), if this was made of an epoch. Only the results that
    /// were returned count.
    pub fn state(&self) -> Option<EpochState> {
        let epoch = self.executor.route.epoch().filter(|epoch| epoch.has_state())?;
        Some(epoch.state_at(epoch.reached(self.progress.taken)))
    }
}

impl<S: Stage> Iterator for Pipeline<S> {
    type Item = Result<S::Output>;

    fn next(&mut self) -> Option<Self::Item> {
        until_error(&mut self.has_failed, || self.executor.next(&mut self.progress))
    }
}
