//! Reads a range of records chunk by chunk, on threads that work ahead of the caller.

use std::ops::Range;
use std::sync::Arc;

use super::Dataset;
use crate::error::{Error, Result};
use crate::shard::batch::Batch;
use crate::shard::{Scrutiny, Shard};
use crate::support::pool::{Pool, Task};
use crate::support::process;

/// Consecutive records of one chunk, and what came of reading them.
#[derive(Default)]
pub(super) struct Run {
    pub records: Range<u64>,
    /// If the run stands for lost chunks, this has their gap and no spans.
    pub batch: Batch,
    /// Why nothing could be read.
    pub failure: Option<Error>,
    /// Damage that lost no record.
    pub fault: Option<Error>,
    /// The size of the chunk in its file.
    pub stored: u64,
    pub work: Option<(Arc<Shard>, Scrutiny)>,
}

impl Task for Run {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        let Some((shard, scrutiny)) = self.work.take() else { return };
        let pick = shard.pick(self.records.start);
        if let Some(gap) = pick.chunk.lost() {
            return self
                .batch
                .gaps
                .push(crate::Gap { records: self.records.clone(), ..gap.clone() });
        }
        let indices = pick.index()..pick.index() + (self.records.end - self.records.start) as u32;
        match shard.read_chunk(pick.chunk, indices, scrutiny, &mut self.batch) {
            Ok(fault) => self.fault = fault,
            Err(error) => self.failure = Some(error),
        }
    }
}

pub(super) struct Runs {
    pub dataset: Dataset,
    scrutiny: Scrutiny,
    /// The records that no run has been handed out for.
    remaining: Range<u64>,
    /// The first record that no run has been started for.
    planned: u64,
    /// The next shard that the scan has not entered.
    next_shard: usize,
    pool: Pool<Run>,
}

impl Runs {
    pub(super) fn new(dataset: &Dataset, records: Range<u64>, scrutiny: Scrutiny) -> Self {
        let catalog = &dataset.catalog;
        let next_shard = match records.start {
            0 => 0,
            start if start < dataset.len() => catalog.locator.find(start),
            _ => dataset.shards().len(),
        };
        Self {
            dataset: dataset.clone(),
            scrutiny,
            planned: records.start,
            remaining: records,
            next_shard,
            pool: Pool::new(process::threads(catalog.options.threads)),
        }
    }

    /// The runs of the shard at `place`, touching no other.
    pub(super) fn of_shard(dataset: &Dataset, place: usize, scrutiny: Scrutiny) -> Self {
        let records = dataset.catalog.locator.range(place);
        Self { next_shard: dataset.shards().len(), ..Self::new(dataset, records, scrutiny) }
    }

    /// The next run. `spent` lends its buffers to a later one.
    pub(super) fn next(&mut self, spent: Run) -> Option<Run> {
        if !self.pool.owner().is_current() {
            *self = Self::new(&self.dataset, self.remaining.clone(), self.scrutiny);
        }
        let mut spare = Some(spent.batch);
        while !self.pool.is_full() {
            let mut run = match self.plan() {
                Ok(Some(run)) => run,
                Ok(None) => break,
                Err(failure) => {
                    let records = std::mem::replace(&mut self.planned, self.remaining.end)
                        ..self.remaining.end;
                    self.next_shard = self.dataset.shards().len();
                    Run { records, failure: Some(failure), ..Run::default() }
                }
            };
            run.batch = spare.take().unwrap_or_default();
            run.batch.clear();
            let memory = run
                .work
                .as_ref()
                .map_or(0, |(shard, _)| shard.pick(run.records.start).chunk.header.decoded);
            self.pool.push(run, memory as usize);
        }
        self.pool.pop().inspect(|run| self.remaining.start = run.records.end)
    }

    fn plan(&mut self) -> Result<Option<Run>> {
        let (catalog, start, end) = (&self.dataset.catalog, self.planned, self.remaining.end);
        // Empty shards on the way are opened too, so that a missing one is noticed.
        while self.next_shard < catalog.manifest.shards.len()
            && catalog.locator.range(self.next_shard).start <= start
            && (start < end || end == catalog.locator.total())
        {
            if catalog.locator.range(self.next_shard).is_empty() {
                catalog.shard(self.next_shard)?;
            }
            self.next_shard += 1;
        }
        if start == end {
            return Ok(None);
        }
        let shard = catalog.shard_of(start)?.into_owned();
        let place = shard.locator.find(start - shard.base);
        self.planned = end.min(shard.base + shard.locator.range(place).end);
        let stored = shard.chunks[place].header.len();
        Ok(Some(Run {
            records: start..self.planned,
            stored,
            work: Some((shard, self.scrutiny)),
            ..Run::default()
        }))
    }
}
