//! Scans and epochs, which read ahead on threads of their own.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use recshard::internal::Batcher;
use recshard::{Epoch, EpochOptions, Records};

use crate::dataset::DatasetHandle;
use crate::options::Options;
use crate::pointers::{Bytes, create, destroy, exclusive, output, shared};
use crate::status::{Result, Stop, c_string, guard};

/// Records in order. One thread at a time may use it.
pub struct RecordsHandle(Records);

/// One rank's pass over a dataset or a mix, in a seeded order. One thread at a time may use it.
pub struct EpochHandle {
    pub(crate) epoch: Epoch,
    /// Set by `recshard_epoch_set_batches`.
    pub(crate) batcher: Option<Batcher>,
    state: CString,
}

/// Reads the `options` of an epoch, and gives C the one that `plan` makes with them.
pub(crate) unsafe fn create_epoch(
    options: *const *const c_char,
    out: *mut *mut EpochHandle,
    plan: impl FnOnce(&EpochOptions) -> Result<Epoch>,
) -> c_int {
    // SAFETY: passed on to the caller.
    guard(|| unsafe {
        create(out, || {
            let epoch = plan(&Options::read(options)?.for_an_epoch()?)?;
            Ok(EpochHandle { epoch, batcher: None, state: CString::default() })
        })
    })
}

/// A record of a scan or of an epoch.
#[repr(C)]
pub struct Sample {
    /// Its bytes, which have been checked.
    pub record: Bytes,
    /// Its index in the dataset or view that is being read.
    pub number: u64,
    /// Whether it is a repeat that pads an epoch's tail, or stands in for a lost record.
    pub is_filler: bool,
}

/// Records that damage has made unreadable.
#[repr(C)]
pub struct Gap {
    /// The path or URL of the shard, in UTF-8.
    pub file: Bytes,
    /// What is wrong, in UTF-8.
    pub cause: Bytes,
    /// The index of the first lost record in the stored dataset, even if a view is being read.
    pub start: u64,
    /// The index after the last lost record.
    pub end: u64,
    /// Whether an unknown number more are lost.
    pub open_ended: bool,
}

unsafe fn empty_sample<'a>(sample: *mut Sample) -> Result<&'a mut Sample> {
    // SAFETY: passed on to the caller.
    unsafe { output(sample, Sample { record: Bytes::NONE, number: 0, is_filler: false }, "sample") }
}

unsafe fn give_gap(gaps: Result<&[recshard::Gap]>, place: usize, out: *mut Gap) -> Result {
    let none = Gap { file: Bytes::NONE, cause: Bytes::NONE, start: 0, end: 0, open_ended: false };
    // SAFETY: passed on to the caller.
    let out = unsafe { output(out, none, "gap")? };
    let gap = gaps?.get(place).ok_or(Stop::End)?;
    (out.file, out.cause) = (Bytes::of(gap.file.as_bytes()), Bytes::of(gap.cause.as_bytes()));
    (out.start, out.end, out.open_ended) = (gap.records.start, gap.records.end, gap.open_ended);
    Ok(())
}

/// Starts a scan of the records from `start` up to `end`. An `end` of UINT64_MAX means all the rest.
/// The caller owns `*out`, and frees it with `recshard_records_free`. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_scan(
    dataset: *const DatasetHandle,
    start: u64,
    end: u64,
    out: *mut *mut RecordsHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out, || {
            let dataset = &shared(dataset, "dataset")?.dataset;
            let end = if end == u64::MAX { dataset.len() } else { end };
            Ok(RecordsHandle(dataset.range(start..end)?))
        })
    })
}

/// Gives the next record, or returns RECSHARD_END. An error repeats on every later call. The scan
/// owns the bytes, which last until the next call of this function. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_records_next(
    records: *mut RecordsHandle,
    sample: *mut Sample,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (sample, records) =
            unsafe { (empty_sample(sample)?, &mut exclusive(records, "records")?.0) };
        sample.record = Bytes::of(records.next_record()?.ok_or(Stop::End)?);
        sample.number = records.next_number() - 1;
        Ok(())
    })
}

/// Gives the gap at `place` among those that skip_damaged has met so far, or returns RECSHARD_END.
/// The scan owns its texts, which last until `recshard_records_next`. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_records_gap(
    records: *const RecordsHandle,
    place: usize,
    gap: *mut Gap,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe { give_gap(shared(records, "records").map(|all| all.0.gaps()), place, gap) })
}

/// Stops a scan and frees it. No other thread may be using it. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_records_free(records: *mut RecordsHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(records) }
}

/// Plans an epoch, whose order is the same in every language. The caller owns `*out`, and frees it
/// with `recshard_epoch_free`. Threads may share the dataset. The options are:
///
/// seed, epoch       Together they choose the order. Both are 0 by default.
/// rank, world_size  Read the share of this rank, from 0, among that many.
/// tail              "keep" reads each record once. "drop" and "pad" give the ranks equal counts.
/// shuffle           "false" keeps the dataset's order.
/// window, lanes     Shuffle so that each chunk is read once, for solid or remote data.
/// by_length, group  Put records of about one length in this field into groups of that size.
/// start             How many records all the ranks together have had already.
/// resume            A text from `recshard_epoch_state`. It gives the order and the start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_create(
    dataset: *const DatasetHandle,
    options: *const *const c_char,
    out: *mut *mut EpochHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe {
        create_epoch(options, out, |options| {
            Ok(shared(dataset, "dataset")?.dataset.epoch(options)?)
        })
    }
}

/// Gives the next record, or returns RECSHARD_END. An error repeats on every later call. The epoch
/// owns the bytes, which last until the next record or batch is asked for. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_next(
    epoch: *mut EpochHandle,
    sample: *mut Sample,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (sample, handle) = unsafe { (empty_sample(sample)?, exclusive(epoch, "epoch")?) };
        let next = handle.epoch.next_sample()?.ok_or(Stop::End)?;
        *sample = Sample {
            record: Bytes::of(next.record),
            number: next.index,
            is_filler: next.is_filler,
        };
        Ok(())
    })
}

/// Gives how many records are still to come, lost ones included. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_remaining(
    epoch: *const EpochHandle,
    count: *mut u64,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (count, handle) = unsafe { (output(count, 0, "count")?, shared(epoch, "epoch")?) };
        *count = handle.epoch.remaining();
        Ok(())
    })
}

/// Gives where the epoch is if every rank has taken as many records as this one, as JSON for the
/// option `resume`, on any number of ranks. The epoch owns the text, which lasts until the next call
/// of this function. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_state(
    epoch: *mut EpochHandle,
    state: *mut *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (state, handle) =
            unsafe { (output(state, ptr::null(), "state")?, exclusive(epoch, "epoch")?) };
        handle.state = c_string(&handle.epoch.state().to_string());
        *state = handle.state.as_ptr();
        Ok(())
    })
}

/// Gives the gap at `place` among those that skip_damaged has met so far, or returns RECSHARD_END.
/// The epoch owns its texts, which last until the next record or batch is asked for. One thread at a
/// time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_gap(
    epoch: *const EpochHandle,
    place: usize,
    gap: *mut Gap,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe { give_gap(shared(epoch, "epoch").map(|all| all.epoch.gaps()), place, gap) })
}

/// Stops an epoch and frees it. No other thread may be using it. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_free(epoch: *mut EpochHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(epoch) }
}
