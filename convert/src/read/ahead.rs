//! Reads the next few small files on other threads. Larger ones are read in their turn, and their
//! formats then spread the work themselves.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::holds_tree;
use crate::detect::{Content, identify, read_identified};
use crate::error::Result;
use crate::formats::dataset;
use crate::input::{Sink, Workers};
use crate::layouts::{Input, Part, Plan};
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

/// `None` unless a file was read to its end. Then it has the name of the format, if there is one.
type Outcome = Option<Option<&'static str>>;

pub struct ReadAhead<'a> {
    inputs: &'a [Input],
    threads: usize,
    /// The options of the conversion, with one thread.
    options: Arc<Options>,
    workers: Workers<Outcome>,
    /// The indices of the inputs that the workers have.
    started: VecDeque<usize>,
    /// The first input that has not been considered.
    next: usize,
}

impl<'a> ReadAhead<'a> {
    pub fn new(plan: &'a Plan, options: &Options) -> Self {
        let threads = options.thread_count();
        let options = Arc::new(Options { threads: Some(NonZeroUsize::MIN), ..options.clone() });
        let (workers, started) = (Workers::new(threads), VecDeque::new());
        Self { inputs: &plan.inputs, threads, options, workers, started, next: 0 }
    }

    /// Starts on as many of the inputs after `index` as there is room for.
    pub fn start_after(&mut self, index: usize, sink: &dyn Sink) {
        if self.threads == 1 || sink.demand().only_counts {
            return;
        }
        self.next = self.next.max(index + 1);
        while !self.workers.is_full()
            && let Some(input) = self.inputs.get(self.next)
        {
            if let Input::Part(part @ Part { file, .. }, _) = input
                && !(file.is_stream() || file.tree().is_remote())
                && file.size() <= MAX_SIZE.min(self.threads as u64 * SIZE_PER_THREAD)
            {
                let (part, options, size) =
                    (part.clone(), self.options.clone(), file.size() as usize);
                let memory = USUAL_GROWTH * size / self.threads.div_ceil(THREADS_PER_BUDGET);
                self.workers.push(sink, MIN_LIMIT + MAX_GROWTH * size, memory, move |recording| {
                    read_alone(&part, &options, recording).ok().flatten()
                });
                self.started.push_back(self.next);
            }
            self.next += 1;
        }
    }

    /// Gives `sink` all of the input at `index` if that has been read ahead. If it has not, or
    /// reading it has failed, the caller must read it.
    pub fn replay(&mut self, index: usize, sink: &mut dyn Sink) -> Result<Outcome> {
        let started = self.started.pop_front_if(|first| *first == index);
        let outcome = started.and_then(|_| self.workers.pop()?);
        if outcome.is_some() {
            self.workers.replay(&[], sink)?;
            self.start_after(index, sink);
        }
        Ok(outcome)
    }
}

/// Reads a file, unless its format depends on other inputs or on the dataset being written.
fn read_alone(part: &Part, options: &Options, sink: &mut dyn Sink) -> Result<Outcome> {
    let source = part.file.open(&options.cancel, &|_| {})?.with_cancel(&options.cancel);
    if let Some(decoder) = &part.decoder {
        return decoder.read(source, options, sink).map(|()| Some(Some(decoder.format())));
    }
    let (mut source, content) = identify(source, options)?;
    let format = if let Content::Records(format) = content { Some(format) } else { None };
    if format.is_some_and(|format| format.family().is_some() || format.name == dataset::FORMAT.name)
        || holds_tree(&mut source, content, options)?
    {
        return Ok(None);
    }
    read_identified(source, content, options, sink).map(|()| Some(format.map(|format| format.name)))
}
