//! Reads many records at once.

use std::ffi::c_int;

use recshard::{Batch, Error, ErrorKind};

use crate::dataset::DatasetHandle;
use crate::pointers::{Bytes, create, destroy, output, shared, slice};
use crate::status::guard;

/// Checked records that were read together. Any number of threads may read one at once.
pub struct BatchHandle(Batch);

/// Reads the records with these `count` indices, in that order, repeats included. That is much
/// faster than one at a time. The caller owns `*out`, and frees it with `recshard_batch_free`.
/// Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_get_batch(
    dataset: *const DatasetHandle,
    indices: *const u64,
    count: usize,
    out: *mut *mut BatchHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out, || {
            let indices = slice(indices, count, "indices")?;
            Ok(BatchHandle(shared(dataset, "dataset")?.dataset.get_batch(indices)?))
        })
    })
}

/// Gives the record at `place` in the batch, from 0. The batch owns its bytes. Threads may share the
/// batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_batch_get(
    batch: *const BatchHandle,
    place: usize,
    record: *mut Bytes,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (record, batch) =
            unsafe { (output(record, Bytes::NONE, "record")?, &shared(batch, "batch")?.0) };
        if place >= batch.len() {
            let message = format!("there is no record {place} in a batch of {}", batch.len());
            return Err(Error::new(ErrorKind::OutOfRange, message).into());
        }
        *record = Bytes::of(&batch[place]);
        Ok(())
    })
}

/// Frees a batch and its records, which no other thread may be using. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_batch_free(batch: *mut BatchHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(batch) }
}
