//! Makes records of the rows of Parquet and Arrow inputs on all cores, and passes them on in order.

use arrow_array::RecordBatch;

use super::batches::Rows;
use crate::error::Result;
use crate::input::{Sink, Workers};
use crate::options::Options;
use crate::panics;

/// A piece that is larger than this when it is decoded is never held besides others.
pub const MAX_PIECE_SIZE: usize = 32 << 20;
/// A batch is cut into pieces of about this size.
const SLICE_SIZE: usize = 256 << 10;
/// Each piece has to look at all the columns, so it should have some rows.
const MIN_SLICE_ROWS: usize = 32;
/// The records of a piece may take this many times its size, and this many bytes more.
const MAX_GROWTH: usize = 4;
const MIN_LIMIT: usize = 8 << 20;

/// Emits a run of rows. If that fails on a worker, the calling thread runs it again.
type Piece = Box<dyn Fn(&mut Rows, &mut dyn Sink) -> Result<()> + Send>;

pub struct RowQueue {
    /// What has reached the sink.
    done: Rows,
    /// How many rows have been pushed.
    pub count: u64,
    threads: usize,
    workers: Workers<(Piece, Option<Rows>)>,
}

impl RowQueue {
    /// Runs `fill`, and passes on all that it has pushed. Since those rows come before any error of
    /// `fill`, their own errors go first.
    pub fn run(
        input: &str,
        options: &Options,
        sink: &mut dyn Sink,
        fill: impl FnOnce(&mut Self, &mut dyn Sink) -> Result<()>,
    ) -> Result<()> {
        let (done, threads) = (Rows::new(input, options), options.thread_count());
        let mut queue = Self { done, count: 0, threads, workers: Workers::new(threads) };
        let filled = fill(&mut queue, sink);
        queue.drain(sink).and(filled)
    }

    /// Adds a piece of `rows` rows that takes `size` bytes. It must fail if it has other rows.
    pub fn push(
        &mut self,
        rows: u64,
        size: usize,
        sink: &mut dyn Sink,
        piece: impl Fn(&mut Rows, &mut dyn Sink) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut fork = self.done.clone();
        fork.count = self.count;
        self.count = self.count.saturating_add(rows);
        if self.threads == 1 || size > MAX_PIECE_SIZE {
            self.drain(sink)?;
            return piece(&mut self.done, sink);
        }
        self.workers.push(sink, MIN_LIMIT + MAX_GROWTH * size, size, move |recording| {
            let had_warned = fork.has_warned;
            let is_whole = piece(&mut fork, recording).is_ok();
            fork.has_warned &= !had_warned;
            (Box::new(piece) as Piece, is_whole.then_some(fork))
        });
        while self.workers.is_full() {
            self.pass_oldest(sink)?;
        }
        Ok(())
    }

    pub fn push_batch(&mut self, batch: RecordBatch, sink: &mut dyn Sink) -> Result<()> {
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        let size = panics::catch(|| sizes.sum::<Result<usize, _>>().ok()).flatten();
        let (size, count) =
            (size.unwrap_or_else(|| batch.get_array_memory_size()), batch.num_rows());
        let row_size = size / count.max(1) + 8 * batch.num_columns() + 8;
        let step = (SLICE_SIZE / row_size).max(MIN_SLICE_ROWS);
        for start in (0..count).step_by(step) {
            let (batch, slice) = (batch.clone(), start..count.min(start + step));
            self.push(slice.len() as u64, slice.len() * row_size, sink, move |rows, sink| {
                rows.emit(batch.clone(), slice.clone(), sink)
            })?;
        }
        if size > MAX_PIECE_SIZE { self.drain(sink) } else { Ok(()) }
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> Result<()> {
        while self.pass_oldest(sink)? {}
        Ok(())
    }

    /// Returns whether there was a piece. After an error there is none left.
    fn pass_oldest(&mut self, sink: &mut dyn Sink) -> Result<bool> {
        let passed = match self.workers.pop() {
            None => return Ok(false),
            // A warning must not come twice.
            Some((_, Some(fork))) if !(fork.has_warned && self.done.has_warned) => {
                self.done.count = fork.count;
                self.done.has_warned |= fork.has_warned;
                self.workers.replay(&[], sink)
            }
            Some((piece, _)) => piece(&mut self.done, sink),
        };
        passed.map(|()| true).inspect_err(|_| self.workers = Workers::new(self.threads))
    }
}
