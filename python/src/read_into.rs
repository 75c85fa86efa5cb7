//! Reads large records straight into `bytes` objects, checking each as it is copied.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::Result;

/// The mean record sizes from which this beats checking first and copying afterwards.
pub const FOR_ONE: u64 = 8 << 10;
pub const FOR_A_BATCH: u64 = 1 << 10;
/// A larger batch is read in the ordinary way, which reports a lack of memory for its lists too.
pub const MAX_RECORDS: usize = 1 << 16;

/// `None` if the ordinary way must be taken: the records are compressed, unmapped or damaged.
pub fn read<'py>(
    py: Python<'py>,
    dataset: &recshard::Dataset,
    indices: &[u64],
) -> Result<Option<Vec<Bound<'py, PyAny>>>> {
    let Some(located) = py.detach(|| dataset.locate(indices))? else { return Ok(None) };
    keep_heap(located.sizes().sum());
    let (mut objects, mut buffers) =
        (Vec::with_capacity(indices.len()), Vec::with_capacity(indices.len()));
    for size in located.sizes() {
        // SAFETY: `objects` keeps each alive while its buffer is used, and is returned only if
        // all of them are filled.
        let (object, buffer) = unsafe { unfilled_bytes(py, size) }?;
        objects.push(object);
        buffers.push(buffer);
    }
    Ok(py.detach(|| located.copy_to(buffers)).then_some(objects))
}

/// The next record of a scan, if it was left in its mapped file and its copy passes the check.
#[inline(never)]
pub fn next<'py>(
    py: Python<'py>,
    records: &mut recshard::Records,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let mut record = None;
    let is_filled = records.copy_next(|size| {
        // SAFETY: `record` keeps it alive while its buffer is used, and is returned only if filled.
        let (object, buffer) = unsafe { unfilled_bytes(py, size) }?;
        record = Some(object);
        Ok::<_, PyErr>(buffer)
    })?;
    Ok(record.filter(|_| is_filled))
}

/// A new `bytes` object and its memory.
///
/// # Safety
/// The buffer must not outlive the object, and no other code may see the object until it is filled.
#[inline]
unsafe fn unfilled_bytes<'py, 'a>(
    py: Python<'py>,
    size: usize,
) -> PyResult<(Bound<'py, PyAny>, &'a mut [MaybeUninit<u8>])> {
    // SAFETY: with a null source, Python makes a new object with room for `size` bytes, for its
    // maker to fill. Only the empty object is shared, and its buffer is empty.
    unsafe {
        let object = ffi::PyBytes_FromStringAndSize(std::ptr::null(), size as isize);
        let object = Bound::from_owned_ptr_or_err(py, object)?;
        let start = ffi::PyBytes_AsString(object.as_ptr()).cast();
        Ok((object, std::slice::from_raw_parts_mut(start, size)))
    }
}

/// When a batch is dropped, glibc returns its memory to the system, and faulting that in again for
/// the next takes longer than the reading. It stops doing so for twice the size of the largest
/// block, of up to 32 MiB, that it has seen freed. The block is never touched.
pub fn keep_heap(batch_size: usize) {
    static LARGEST: AtomicUsize = AtomicUsize::new(128 << 10);
    let size = batch_size.min(31 << 20);
    if cfg!(target_env = "gnu") && size > LARGEST.load(Ordering::Relaxed) {
        LARGEST.store(size, Ordering::Relaxed);
        let mut block = Vec::<u8>::new();
        let _ = block.try_reserve_exact(size);
        drop(std::hint::black_box(block));
    }
}
