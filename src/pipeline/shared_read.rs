//! What a task reads, and the large reads that many tasks share.
//!
//! Where a record costs a request or a whole chunk, many records must be read together. Such a
//! read is made once, ahead of its turn, and each task then takes its own records from it. So a
//! stage runs on all the threads, however large a window is.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use super::source::{Input, Request, Source};
use crate::error::{ErrorKind, Result};
use crate::shard::read::batch::Batch;
use crate::support::buffer::{NoMemory, try_reserve};
use crate::support::pool::Task;

/// A read may take this many times the bytes that were planned for it, and at least `MIN_LIMIT`.
const LIMIT_FACTOR: u64 = 3;
const MIN_LIMIT: u64 = 8 << 20;

pub(super) fn byte_limit(planned_size: u64) -> usize {
    usize::try_from(MIN_LIMIT.max(planned_size.saturating_mul(LIMIT_FACTOR))).unwrap_or(usize::MAX)
}

/// The settings that all the reads of one pass have in common.
#[derive(Clone, Default)]
pub(super) struct ReadSettings {
    pub fields: Option<Arc<[String]>>,
    pub skips_range_merging: bool,
}

impl ReadSettings {
    pub(super) fn request<'a>(&'a self, indices: &'a [u64], threads: usize) -> Request<'a> {
        let (fields, skips_range_merging) = (self.fields.as_deref(), self.skips_range_merging);
        Request { fields, skips_range_merging, ..Request::new(indices, threads) }
    }
}

pub(super) enum SharedRecords {
    Chunks(Vec<Range<u64>>),
    Indices(Vec<u64>),
}

/// Records that are read together, and held until the last task has taken its own.
pub(super) struct SharedRead {
    source: Arc<dyn Source>,
    wanted: SharedRecords,
    settings: ReadSettings,
    threads: usize,
    /// About how many bytes the records take. They count in `held` until this is dropped.
    pub size: u64,
    held: Arc<AtomicU64>,
    records: OnceLock<Result<Batch>>,
}

impl SharedRead {
    pub(super) fn new(
        input: &Input,
        wanted: SharedRecords,
        settings: &ReadSettings,
        size: u64,
        held: &Arc<AtomicU64>,
    ) -> Arc<Self> {
        held.fetch_add(size, Ordering::Relaxed);
        Arc::new(Self {
            source: Arc::clone(&input.source),
            wanted,
            settings: settings.clone(),
            threads: input.policy.threads_for(size),
            size,
            held: Arc::clone(held),
            records: OnceLock::new(),
        })
    }

    /// A task that makes the read ahead of its first use, unless there has been one.
    pub(super) fn prefetch(self: &Arc<Self>) -> Option<Prefetch> {
        let is_new = Arc::weak_count(self) == 0 && self.records.get().is_none();
        is_new.then(|| Prefetch(Arc::downgrade(self)))
    }

    /// One thread reads the records, and any other waits for it. `None` if they are far larger than
    /// was planned, so that each task must read its own.
    fn records(&self) -> Result<Option<&Batch>> {
        let read = || {
            let indices = match &self.wanted {
                SharedRecords::Chunks(chunks) => &Vec::from_iter(chunks.iter().cloned().flatten()),
                SharedRecords::Indices(indices) => indices,
            };
            let (request, mut batch) =
                (self.settings.request(indices, self.threads), Batch::default());
            let request = Request { byte_limit: Some(byte_limit(self.size)), ..request };
            self.source.read(&request, &mut batch).map(|()| batch.into_shareable())
        };
        match self.records.get_or_init(read) {
            Ok(records) => Ok(Some(records)),
            Err(error) if error.kind() == ErrorKind::TooLarge => Ok(None),
            Err(error) => Err(error.clone()),
        }
    }
}

impl Drop for SharedRead {
    fn drop(&mut self) {
        self.held.fetch_sub(self.size, Ordering::Relaxed);
    }
}

/// Makes a shared read, unless nobody wants it any more.
pub(super) struct Prefetch(Weak<SharedRead>);

impl Task for Prefetch {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        // An error stays in the shared read, for whoever takes a record from it.
        let _ = self.0.upgrade().as_deref().map(SharedRead::records);
    }
}

/// Consecutive records of an [`IndexList`], and their places in the shared read that has them.
pub(super) struct Segment {
    /// `None` if the task reads them itself.
    pub shared: Option<Arc<SharedRead>>,
    pub places: Range<usize>,
}

/// Records by their indices, and the shared reads that hold some of them.
#[derive(Default)]
pub(super) struct IndexList {
    pub indices: VecDeque<u64>,
    pub segments: VecDeque<Segment>,
    /// About how many bytes the records take.
    pub size: u64,
}

impl IndexList {
    pub(super) fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether a shared read has any of the records.
    pub(super) fn is_shared(&self) -> bool {
        self.segments.iter().any(|segment| segment.shared.is_some())
    }

    /// Moves the first `count` records, or all that there are, to the end of `other`.
    pub(super) fn move_front(&mut self, count: usize, other: &mut Self) -> Result<(), NoMemory> {
        if count >= self.len() && other.len() == 0 {
            *other = std::mem::take(self);
            return Ok(());
        }
        let mut count = count.min(self.len());
        let size = (u128::from(self.size) * count as u128 / self.len().max(1) as u128) as u64;
        (self.size, other.size) = (self.size - size, other.size + size);
        let (indices, segments) = (&mut other.indices, &mut other.segments);
        let reserved =
            indices.try_reserve(count).and(segments.try_reserve(count.min(self.segments.len())));
        reserved.or(Err(NoMemory(8 * (indices.len() + count))))?;
        indices.extend(self.indices.drain(..count));
        while let Some(whole) = self.segments.pop_front_if(|first| first.places.len() <= count) {
            count -= whole.places.len();
            segments.push_back(whole);
        }
        if let Some(Segment { shared, places }) = self.segments.front_mut().filter(|_| count > 0) {
            segments.push_back(Segment {
                shared: shared.clone(),
                places: places.start..places.start + count,
            });
            places.start += count;
        }
        Ok(())
    }

    /// Fills the empty `batch`. `request` has the settings for the records that no shared read has.
    pub(super) fn read(
        &mut self,
        source: &dyn Source,
        request: &Request,
        batch: &mut Batch,
    ) -> Result<()> {
        let is_shared = self.is_shared();
        let indices = &*self.indices.make_contiguous();
        if !is_shared {
            return source.read_in_pieces(&request.with_indices(indices), batch);
        }
        let (mut unshared, mut start) = (Vec::new(), 0);
        for segment in &self.segments {
            if segment.records()?.is_none() {
                try_reserve(&mut unshared, segment.places.len())?;
                unshared.extend_from_slice(&indices[start..][..segment.places.len()]);
            }
            start += segment.places.len();
        }
        if !unshared.is_empty() {
            source.read_in_pieces(&request.with_indices(&unshared), batch)?;
        }
        let mut own_spans = batch.spans.split_off(0).into_iter();
        try_reserve(&mut batch.spans, indices.len())?;
        // The size is an estimate, which only saves the buffer from growing step by step.
        let _ = batch.buffer.spare(self.size.min(indices.len() as u64 * 2048) as usize);
        for segment in &self.segments {
            match segment.records()? {
                Some(records) => batch.add_from(records, segment.places.clone())?,
                None => batch.spans.extend(own_spans.by_ref().take(segment.places.len())),
            }
        }
        Ok(())
    }
}

impl Segment {
    #[inline]
    fn records(&self) -> Result<Option<&Batch>> {
        self.shared.as_ref().map_or(Ok(None), |shared| shared.records())
    }
}
