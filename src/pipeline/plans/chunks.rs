//! The plan of a scan: whole chunks in order, as ranges.

use std::collections::VecDeque;
use std::ops::Range;

use super::{TaskLimits, Work};
use crate::error::{ErrorKind, Gap, Result};
use crate::format::MAX_CHUNK_RECORDS;
use crate::pipeline::source::Input;
use crate::shard::read::REMOTE_READ_SIZE;

/// Local chunks that are smaller than this are read together.
const MIN_TASK_SIZE: u64 = 256 << 10;
/// What a record takes besides its bytes while it is read.
const RECORD_OVERHEAD: u64 = 16;

pub(crate) struct ChunkPlan {
    input: Input,
    /// The ranges whose chunks are not yet known. Each lies within one shard.
    unopened: VecDeque<Range<u64>>,
    /// The chunks that are in no task yet, and where the ranges that they were cut from start.
    chunks: VecDeque<Range<u64>>,
    borders: VecDeque<u64>,
    /// Whether to check what lies between the ranges, and after the last.
    checks_borders: bool,
    /// The shards of unknown length that end at the last border.
    open_ends: VecDeque<Gap>,
}

impl ChunkPlan {
    /// Starts after the first `taken` records of `ranges`.
    pub(super) fn new(
        input: &Input,
        mut ranges: Vec<Range<u64>>,
        mut taken: u64,
        checks_borders: bool,
    ) -> Self {
        for range in &mut ranges {
            let passed = taken.min(range.end - range.start);
            (range.start, taken) = (range.start + passed, taken - passed);
        }
        ranges.retain(|range| !range.is_empty());
        Self {
            input: input.clone(),
            unopened: ranges.into(),
            chunks: VecDeque::new(),
            borders: VecDeque::new(),
            checks_borders,
            open_ends: VecDeque::new(),
        }
    }

    pub(super) fn next(&mut self, limits: TaskLimits) -> Option<Work> {
        self.try_next(limits).unwrap_or_else(|error| {
            self.unopened.clear();
            self.chunks.clear();
            self.checks_borders = false;
            Some(Work::Failed(error))
        })
    }

    fn try_next(&mut self, limits: TaskLimits) -> Result<Option<Work>> {
        loop {
            if let Some(gap) = self.open_ends.pop_front() {
                return Ok(Some(Work::Lost(gap, 0)));
            }
            let Some(start) = self.chunks.front().map(|chunk| chunk.start) else {
                if !self.unopened.is_empty() {
                    self.open_shards()?;
                } else if std::mem::take(&mut self.checks_borders) {
                    self.open_ends = self.input.source.check_border(self.input.len)?.into();
                } else {
                    return Ok(None);
                }
                continue;
            };
            if self.borders.pop_front_if(|border| *border == start).is_none() {
                return Ok(Some(self.take_chunks(start, limits)));
            } else if self.checks_borders {
                self.open_ends = self.input.source.check_border(start)?.into();
            }
        }
    }

    /// Finds the chunks of the next range. Remote shards are opened several at a time, so that
    /// their requests overlap.
    fn open_shards(&mut self) -> Result<()> {
        let (policy, source) = (self.input.policy, &self.input.source);
        let unopened = self.unopened.make_contiguous();
        let mut count = unopened.len().min(if policy.is_remote { policy.threads } else { 1 });
        let chunks = match source.chunk_ranges(&unopened[..count]) {
            // The records before a damaged shard come first.
            Err(error)
                if count > 1 && !matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled) =>
            {
                count = 1;
                source.chunk_ranges(&unopened[..1])?
            }
            chunks => chunks?,
        };
        self.chunks = chunks.into();
        self.borders = self.unopened.drain(..count).map(|range| range.start).collect();
        Ok(())
    }

    /// The next chunk, which begins at `start`, with as many of its successors as suit one task.
    fn take_chunks(&mut self, start: u64, limits: TaskLimits) -> Work {
        let source = &self.input.source;
        if let Some(gap) = source.known_gap(&self.chunks[0]) {
            let lost = self.chunks.pop_front().unwrap_or_default();
            return Work::Lost(gap, lost.end - lost.start);
        }
        let least = if self.input.policy.is_remote { REMOTE_READ_SIZE } else { MIN_TASK_SIZE };
        // Cutting a solid or remote chunk would repeat its decoding or its request. Only a lost
        // shard is longer than any chunk.
        let may_cut = limits.records < MAX_CHUNK_RECORDS && source.is_cheap(start);
        let most = start + if may_cut { limits.records } else { MAX_CHUNK_RECORDS } as u64;
        let (mut end, mut size) = (start, 0);
        while size < least
            && let Some(chunk) = self.chunks.front_mut()
            && (end == start
                || (chunk.end <= most
                    && self.borders.front() != Some(&chunk.start)
                    && source.known_gap(chunk).is_none()))
        {
            end = chunk.end.min(most);
            size += (end - chunk.start) * (source.cost(chunk.start).size + RECORD_OVERHEAD);
            chunk.start = end;
            self.chunks.pop_front_if(|chunk| chunk.start == chunk.end);
        }
        Work::Range(start..end, size)
    }
}
