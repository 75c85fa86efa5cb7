//! Runs pieces of reading on all cores, and hands back their recordings in order.

use recshard::internal::{Pool, Task};

use super::recording::Recording;
use super::sink::Sink;
use crate::error::Result;

/// Threads that read ahead. They end when this is dropped.
pub struct Workers<T: Send + 'static> {
    pool: Pool<Job<T>>,
    /// The recording of the job that was popped last.
    popped: Recording,
}

type Work<T> = Box<dyn FnOnce(&mut Recording) -> T + Send>;

struct Job<T> {
    work: Option<Work<T>>,
    recording: Recording,
    result: Option<T>,
}

impl<T: Send + 'static> Task for Job<T> {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        self.result = self.work.take().map(|work| work(&mut self.recording));
    }
}

impl<T: Send + 'static> Workers<T> {
    /// The caller counts as one of the `threads`.
    pub fn new(threads: usize) -> Self {
        Self { pool: Pool::new(threads), popped: Recording::default() }
    }

    /// Whether a job should be popped before another is pushed.
    pub fn is_full(&self) -> bool {
        self.pool.is_full()
    }

    /// Starts `work` with a recording that stands in for `sink` and takes up to `limit` bytes.
    /// `memory` is what the job is expected to hold until it is popped.
    pub fn push(
        &mut self,
        sink: &dyn Sink,
        limit: usize,
        memory: usize,
        work: impl FnOnce(&mut Recording) -> T + Send + 'static,
    ) {
        let mut recording = std::mem::take(&mut self.popped);
        recording.reset(sink, limit);
        self.pool.push(Job { work: Some(Box::new(work)), recording, result: None }, memory);
    }

    /// The result of the oldest job.
    pub fn pop(&mut self) -> Option<T> {
        let job = self.pool.pop()?;
        self.popped = job.recording;
        job.result
    }

    /// Gives `sink` what the job that was popped last has recorded. See [`Recording::replay`].
    pub fn replay(&mut self, lent: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.popped.replay(lent, sink)
    }
}
