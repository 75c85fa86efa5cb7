//! Reads the next few small files on other threads. Larger ones are read in their turn, and their
//! formats then spread the work themselves.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::location::Input;
use super::{identify, open, read_identified};
use crate::error::Result;
use crate::formats::dataset;
use crate::input::{Format, Sink, Workers};
use crate::options::Options;

/// A file is small if it has at most this many bytes for each thread.
const SIZE_PER_THREAD: u64 = 1 << 20;
const MAX_SIZE: u64 = 32 << 20;
/// How many times its stored size a file's records usually take, and how many at most.
const USUAL_GROWTH: usize = 4;
const MAX_GROWTH: usize = 8;
const MIN_LIMIT: usize = 1 << 20;
/// The memory for reading ahead grows by one pool's budget for this many threads.
const THREADS_PER_BUDGET: usize = 4;

pub struct ReadAhead<'a> {
    inputs: &'a [Input],
    threads: usize,
    /// The options of the conversion, with one thread.
    options: Arc<Options>,
    /// Each job tells whether it has read its file to the end.
    workers: Workers<bool>,
    /// The indices of the inputs that the workers have.
    started: VecDeque<usize>,
    /// The first input that has not been considered.
    next: usize,
}

impl<'a> ReadAhead<'a> {
    pub fn new(inputs: &'a [Input], options: &Options) -> Self {
        let threads = options.thread_count();
        let options = Arc::new(Options { threads: Some(NonZeroUsize::MIN), ..options.clone() });
        let (workers, started) = (Workers::new(threads), VecDeque::new());
        Self { inputs, threads, options, workers, started, next: 0 }
    }

    /// Starts on as many of the inputs after `index` as there is room for.
    pub fn start_after(&mut self, index: usize, sink: &dyn Sink) {
        if self.threads == 1 || sink.only_counts() {
            return;
        }
        self.next = self.next.max(index + 1);
        while !self.workers.is_full()
            && let Some(input) = self.inputs.get(self.next)
        {
            let input = input.part().map_or(input, |part| &part.file);
            if let &Input::File { size, .. } = input
                && size <= MAX_SIZE.min(self.threads as u64 * SIZE_PER_THREAD)
            {
                let (input, options, size) = (input.clone(), self.options.clone(), size as usize);
                let memory = USUAL_GROWTH * size / self.threads.div_ceil(THREADS_PER_BUDGET);
                self.workers.push(sink, MIN_LIMIT + MAX_GROWTH * size, memory, move |recording| {
                    read_alone(&input, &options, recording).unwrap_or(false)
                });
                self.started.push_back(self.next);
            }
            self.next += 1;
        }
    }

    /// Gives `sink` all of the input at `index` if that has been read ahead. If it has not, or
    /// reading it has failed, this returns false and the caller must read it.
    pub fn replay(&mut self, index: usize, sink: &mut dyn Sink) -> Result<bool> {
        if self.started.pop_front_if(|first| *first == index).is_none()
            || self.workers.pop() != Some(true)
        {
            return Ok(false);
        }
        self.workers.replay(&[], sink)?;
        self.start_after(index, sink);
        Ok(true)
    }
}

/// Reads a file, unless its format depends on other inputs or on the dataset being written.
fn read_alone(input: &Input, options: &Options, sink: &mut dyn Sink) -> Result<bool> {
    let mut source = open::open(input, &options.cancel, &|_| {})?;
    open::refuse_pointer(input, source.head()?.bytes)?;
    let (source, format) = identify(source, options)?;
    let depends =
        |format: &Format| format.family().is_some() || format.name == dataset::FORMAT.name;
    if format.is_some_and(depends) {
        return Ok(false);
    }
    read_identified(source, format, options, sink).map(|()| true)
}
