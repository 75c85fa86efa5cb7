//! Turns the records of a view into something else, a chunk at a time, on the reading threads.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::dataset::read::loss_budget::LossBudget;
use crate::dataset::read::policy::ReadPolicy;
use crate::error::{Gap, Result};
use crate::format::MAX_CHUNK_RECORDS;
use crate::shard::read::REMOTE_READ_SIZE;
use crate::shard::read::batch::Batch;
use crate::support::pool::{Pool, Task};
use crate::view::View;
use crate::view::source::Structure;

/// Chunks that are smaller than this are read together.
const MIN_RUN_SIZE: u64 = 256 << 10;
/// The runs of a zip follow the chunks of one part, and each decodes a whole chunk of a solid other.
const ZIP_RUN_SIZE: u64 = 4 << 20;
/// Where each record costs a chunk or a request, as many as possible should share those.
const SCATTERED_RUN_SIZE: u64 = 32 << 20;
/// A chunk is cut into several runs if its results would take more than this besides the records.
const MAX_RUN_PADDING: u64 = 8 << 20;
/// What a record takes besides its bytes while it is read.
const RECORD_OVERHEAD: u64 = 16;

type Work<T> = Arc<dyn Fn(&[u64], &Batch) -> T + Send + Sync>;
/// The result of a run if any record is intact, and the gaps of the others with how many each has.
type Outcome<T> = (Option<T>, Vec<(Gap, u64)>);

/// The results of [`View::map_chunks`], in order. It ends after the first error.
pub struct ChunkMap<T: Send + 'static> {
    view: View,
    work: Work<T>,
    /// How many bytes of a result each record takes, however small it is.
    row_size: u64,
    /// The shards whose chunks are not yet known, and the chunks that are in no run yet.
    shards: VecDeque<Range<u64>>,
    chunks: VecDeque<Range<u64>>,
    /// The runs that are in the pool.
    started: VecDeque<Range<u64>>,
    pool: Pool<Run<T>>,
    loss_budget: LossBudget,
    has_ended: bool,
}

struct Run<T> {
    view: View,
    work: Work<T>,
    records: Range<u64>,
    threads: usize,
    outcome: Result<Outcome<T>>,
}

impl View {
    /// Calls `work` with the indices and the bytes of about a chunk of records at a time, on several
    /// threads and a bounded way ahead. The records are checked copies. Those that are lost are an
    /// error or, if damage is skipped, left out. `work` never gets an empty batch.
    #[doc(hidden)]
    pub fn map_chunks<T: Send + 'static>(
        &self,
        work: impl Fn(&[u64], &Batch) -> T + Send + Sync + 'static,
    ) -> Result<ChunkMap<T>> {
        Ok(ChunkMap {
            view: self.clone(),
            work: Arc::new(work),
            row_size: 0,
            shards: self.shard_ranges().into(),
            chunks: VecDeque::new(),
            started: VecDeque::new(),
            pool: self.summary().policy.pool(),
            loss_budget: self.loss_budget()?,
            has_ended: false,
        })
    }

    /// Like [`map_chunks`](Self::map_chunks), but a lost record is an error even if damage is skipped.
    pub(super) fn map_intact_chunks<T: Send + 'static>(
        &self,
        work: impl Fn(&[u64], &Batch) -> T + Send + Sync + 'static,
    ) -> Result<ChunkMap<T>> {
        let strict = ReadPolicy { skip_damaged: false, ..self.summary().policy };
        Ok(ChunkMap { loss_budget: LossBudget::new(strict), ..self.map_chunks(work)? })
    }
}

impl<T: Send + 'static> ChunkMap<T> {
    /// Says that each record takes `bytes` of its result, however small it is. Runs get shorter and
    /// fewer if that is much.
    pub fn row_size(self, bytes: usize) -> Self {
        Self { row_size: bytes as u64, ..self }
    }

    /// What has been skipped so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.loss_budget.gaps
    }

    fn advance(&mut self) -> Result<Option<T>> {
        if !self.pool.owner().is_current() {
            // A fork has left the threads behind, so their runs start again.
            self.pool = self.view.summary().policy.pool();
            self.started.drain(..).rev().for_each(|run| self.chunks.push_front(run));
        }
        loop {
            while !self.pool.is_full() {
                match self.plan() {
                    Ok(Some((records, size))) => self.start(records, size),
                    // The runs before a shard that does not open come first.
                    Err(error) if self.started.is_empty() => return Err(error),
                    Ok(None) | Err(_) => break,
                }
            }
            self.started.pop_front();
            let Some(run) = self.pool.pop() else { return Ok(None) };
            let (result, gaps) = run.outcome?;
            for (gap, count) in gaps {
                (0..count).try_for_each(|_| self.loss_budget.admit_record(&gap))?;
            }
            if result.is_some() {
                return Ok(result);
            }
        }
    }

    fn start(&mut self, records: Range<u64>, size: u64) {
        self.started.push_back(records.clone());
        let (view, work) = (self.view.clone(), Arc::clone(&self.work));
        // Few long runs are under way at once, so each needs threads of its own.
        let is_long = size >= SCATTERED_RUN_SIZE && view.structure().is_scattered;
        let threads = if is_long { view.summary().policy.threads } else { 1 };
        let padding = MAX_RUN_PADDING.min((records.end - records.start) * self.row_size);
        let run = Run { view, work, records, threads, outcome: Ok((None, Vec::new())) };
        self.pool.push(run, (size + padding) as usize);
    }

    /// The records of the next run, and about how many bytes they take.
    fn plan(&mut self) -> Result<Option<(Range<u64>, u64)>> {
        let policy = self.view.summary().policy;
        if self.chunks.is_empty() {
            // Remote shards are opened several at a time, so that their requests overlap.
            let count = self.shards.len().min(if policy.is_remote { policy.threads } else { 1 });
            self.chunks = self.view.chunk_ranges(&self.shards.make_contiguous()[..count])?.into();
            self.shards.drain(..count);
        }
        let Some(start) = self.chunks.front().map(|chunk| chunk.start) else { return Ok(None) };
        let Structure { is_scattered, has_zip, .. } = self.view.structure();
        let shares_chunks = (is_scattered || has_zip) && !self.view.is_cheap(start);
        let least = match shares_chunks {
            true if is_scattered => SCATTERED_RUN_SIZE,
            _ if policy.is_remote => REMOTE_READ_SIZE,
            true => ZIP_RUN_SIZE,
            false => MIN_RUN_SIZE,
        };
        // Cutting a longer run would repeat its requests or its decoding.
        let most = match self.row_size {
            1.. if least == MIN_RUN_SIZE => start + MAX_RUN_PADDING.div_ceil(self.row_size),
            _ => u64::MAX,
        };
        let (mut end, mut size) = (start, 0);
        while size < least
            && end < most
            && let Some(chunk) = self.chunks.pop_front()
        {
            // Only a lost shard is longer than any chunk.
            end = chunk.end.min(chunk.start + MAX_CHUNK_RECORDS as u64).min(most);
            if end < chunk.end {
                self.chunks.push_front(end..chunk.end);
            }
            size += (end - chunk.start) * (self.view.cost(chunk.start).size + RECORD_OVERHEAD);
        }
        Ok(Some((start..end, size)))
    }
}

impl<T: Send + 'static> Iterator for ChunkMap<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let next = if self.has_ended { None } else { self.advance().transpose() };
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl<T: Send + 'static> Task for Run<T> {
    /// Its buffers stay in the cache of the thread's core.
    type State = Batch;

    fn run(&mut self, batch: &mut Batch) {
        let mut indices = Vec::from_iter(self.records.clone());
        batch.clear();
        self.outcome = self.view.gather(&indices, self.threads, batch).map(|()| {
            let mut gaps: Vec<(Gap, u64)> = Vec::new();
            if !batch.gaps.is_empty() {
                for gap in (0..batch.len()).filter_map(|place| batch.gap_at(place)) {
                    match gaps.last_mut() {
                        Some((last, count)) if last == gap => *count += 1,
                        _ => gaps.push((gap.clone(), 1)),
                    }
                }
                let mut spans = batch.spans.iter();
                indices.retain(|_| spans.next().is_some_and(|span| !span.is_lost()));
                batch.spans.retain(|span| !span.is_lost());
            }
            ((!batch.is_empty()).then(|| (self.work)(&indices, batch)), gaps)
        });
    }
}
