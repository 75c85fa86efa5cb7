//! Hands out the records of a pass one by one, without copying them again.

use std::mem::MaybeUninit;
use std::ops::Range;

use serde::de::DeserializeOwned;

use super::executor::{Executor, Progress};
use super::plans::Route;
use super::source::Input;
use super::stage::{RecordFailure, Samples, Stage};
use super::task::RecordsUse;
use crate::error::{Error, ErrorKind, Gap, Result};
use crate::format::fields;
use crate::shard::read::Pick;
use crate::storage::sigbus;
use crate::support::buffer::try_to_vec;
use crate::support::prefetch::prefetch_beyond;

/// The stage that leaves the records as they are. Its result is where they lie in their task.
pub(crate) struct KeepRecords;

impl Stage for KeepRecords {
    type Output = Range<usize>;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, _: u64) -> u64 {
        0
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Range<usize>, RecordFailure> {
        Ok(samples.span.clone())
    }
}

/// A place among the records of a pass.
pub(super) struct Cursor {
    pub executor: Executor<KeepRecords>,
    /// This already counts the `ready` and `deferred` records as taken.
    pub progress: Progress,
    /// The places, in the executor's records, of those that are read but not handed out.
    ready: Range<usize>,
    /// The places of the records that are still unchecked in their mapped file.
    deferred: Range<usize>,
}

impl Cursor {
    pub(super) fn new(input: Input, route: Route, progress: Progress) -> Self {
        let executor = Executor::new(input, route, KeepRecords, RecordsUse::Lent);
        Self { executor, progress, ready: 0..0, deferred: 0..0 }
    }

    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.ready.start < self.ready.end
    }

    /// How many records have been handed out or skipped.
    #[inline]
    pub(super) fn taken(&self) -> u64 {
        self.progress.taken - (self.ready.len() + self.deferred.len()) as u64
    }

    /// Waits until a record is ready or deferred, and returns `false` if there are no more.
    #[inline(never)]
    pub(super) fn prepare(&mut self) -> Result<bool> {
        if self.is_ready() {
            return Ok(true);
        } else if !self.deferred.is_empty() {
            // The copy of a deferred record has failed its check. An ordinary read says why.
            self.set_records_use(RecordsUse::Lent);
        }
        let Some(places) = self.executor.next(&mut self.progress)? else { return Ok(false) };
        match self.executor.records().batch.deferred {
            Some(_) => self.deferred = places,
            None => self.ready = places,
        }
        Ok(true)
    }

    /// Takes the next record, and gives its place in the executor's records.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<usize>> {
        while !self.is_ready() {
            if !self.prepare()? {
                return Ok(None);
            }
        }
        Ok(self.ready.next())
    }

    /// Gives back the records that were read ahead, so that the progress is exact.
    pub(super) fn rewind(&mut self) -> &mut Progress {
        self.progress.taken = self.taken();
        // The fillers among them will be counted when they are read again.
        let (records, epoch) = (self.executor.records(), self.executor.route.epoch());
        let is_padding =
            |at| epoch.is_some_and(|epoch| epoch.is_padding(records.first + at as u64));
        let fillers =
            self.ready.clone().filter(|&at| records.damage(at).is_some() && !is_padding(at));
        self.progress.losses.skipped -= fillers.count() as u64;
        (self.ready, self.deferred) = (0..0, 0..0);
        self.executor.stop();
        &mut self.progress
    }

    fn set_records_use(&mut self, records_use: RecordsUse) {
        self.rewind();
        let (input, route) = (self.executor.input().clone(), self.executor.route.clone());
        self.executor = Executor::new(input, route, KeepRecords, records_use);
    }

    /// Takes the next record, and gives what `decode` makes of it. Its error names the record.
    #[inline]
    pub(super) fn next_decoded<T>(
        &mut self,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(at) = self.next()? else { return Ok(None) };
        let (records, source) = (self.executor.records(), &self.executor.input().source);
        let name_record = |error| source.with_record_context(error, records.index(at));
        decode(&records.batch[at]).map(Some).map_err(name_record)
    }

    /// Takes a copy of the next record.
    #[inline]
    pub(super) fn next_copy(&mut self) -> Result<Option<Vec<u8>>> {
        self.next_decoded(|record| Ok(try_to_vec(record)?))
    }
}

/// The `next` item of an iterator that ends after its first error.
#[inline]
pub(super) fn until_error<T>(
    has_failed: &mut bool,
    next: impl FnOnce() -> Result<Option<T>>,
) -> Option<Result<T>> {
    let item = if *has_failed { None } else { next().transpose() };
    *has_failed |= matches!(item, Some(Err(_)));
    item
}

/// Records in order, read and verified ahead on other threads.
///
/// [`next_record`](Self::next_record) lends each record and allocates nothing for it. As an
/// [`Iterator`] it yields owned copies, and ends after the first error.
pub struct Records {
    cursor: Cursor,
    /// The index of the first record in the dataset.
    offset: u64,
    has_failed: bool,
}

impl Records {
    pub(crate) fn new(input: Input, offset: u64) -> Self {
        let route = Route::in_order(&input, None);
        let progress = Progress::new(&input);
        Self { cursor: Cursor::new(input, route, progress), offset, has_failed: false }
    }

    /// The records in `range`, which lies within one shard.
    pub(crate) fn in_shard(input: Input, range: Range<u64>) -> Self {
        let (offset, progress) = (range.start, Progress::new(&input));
        let route = Route::Ranges([range].into_iter().filter(|range| !range.is_empty()).collect());
        Self { cursor: Cursor::new(input, route, progress), offset, has_failed: false }
    }

    /// The next record, or `None` at the end. An error repeats on every later call.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        let Some(at) = self.cursor.next()? else { return Ok(None) };
        let batch = &self.cursor.executor.records().batch;
        let record = &batch[at];
        // Another core checked the following records, so they are not in this core's cache yet.
        prefetch_beyond(&batch.spans[at..], [512]);
        prefetch_beyond(record, [1536, 1600]);
        Ok(Some(record))
    }

    /// The next record of a `fields` dataset as a `T`, by the rules of [`fields::from_record`].
    /// A record that does not fit `T` is an error, and the next call goes on after it.
    pub fn next_fields<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.cursor.next_decoded(|record| fields::from_record(record))
    }

    /// The next record, as [`Writer::write_value`](crate::Writer::write_value) stored it.
    pub fn next_value<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.cursor.next_decoded(decode_postcard)
    }

    /// The index after that of the record last returned; at first, the start of the range.
    #[inline]
    pub fn next_number(&self) -> u64 {
        self.offset + self.cursor.taken()
    }

    /// What [`skip_damaged`](crate::OpenOptions::skip_damaged) has skipped so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.cursor.progress.losses.gaps
    }

    /// How many records those gaps are known to have taken.
    pub fn skipped(&self) -> u64 {
        self.cursor.progress.losses.skipped
    }

    /// Whether [`next_record`](Self::next_record) has a record at hand and will not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.cursor.is_ready()
    }

    /// Waits until a record is at hand, and returns `false` if there are no more.
    pub fn prepare(&mut self) -> Result<bool> {
        self.cursor.prepare()
    }
}

/// For bindings, which copy each record into memory of their own. None of this is stable.
#[doc(hidden)]
impl Records {
    /// From now on, [`prepare`](Self::prepare) may leave a large record unchecked in its mapped
    /// file. The caller should then take it with [`copy_next`](Self::copy_next).
    pub fn defer_checks(&mut self) {
        self.cursor.set_records_use(RecordsUse::LentOrDeferred);
    }

    /// Copies an unchecked next record into the room that `allocate` gives for its size, and
    /// returns whether the copy is right. If not, call [`prepare`](Self::prepare).
    #[inline]
    pub fn copy_next<'a, E>(
        &mut self,
        allocate: impl FnOnce(usize) -> Result<&'a mut [MaybeUninit<u8>], E>,
    ) -> Result<bool, E> {
        let Cursor { executor, deferred, .. } = &mut self.cursor;
        let waiting = executor.records().batch.deferred.as_ref();
        let Some((shard, first)) = waiting.filter(|_| deferred.start < deferred.end) else {
            return Ok(false);
        };
        let pick = shard.pick(first + deferred.start as u64);
        sigbus::keep_installed();
        let following = (deferred.len() > 1)
            .then(|| shard.pick(pick.number + 1))
            .as_ref()
            .and_then(Pick::in_place);
        let following = following.map(|(_, record)| record).unwrap_or_default();
        let is_right = match pick.in_place() {
            Some((entry, record)) => {
                entry.verify_into(record, allocate(record.len())?, following).is_some()
            }
            None => false,
        };
        deferred.start += usize::from(is_right);
        Ok(is_right)
    }
}

impl Iterator for Records {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        until_error(&mut self.has_failed, || self.cursor.next_copy())
    }
}

pub(crate) fn decode_postcard<T: DeserializeOwned>(record: &[u8]) -> Result<T> {
    let reason = match postcard::take_from_bytes(record) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
        Err(error) => error.to_string(),
    };
    let message = format!("not a postcard value of type {}: {reason}", std::any::type_name::<T>());
    Err(Error::new(ErrorKind::InvalidRecord, message))
}
