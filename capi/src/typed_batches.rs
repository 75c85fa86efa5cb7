//! Reads an epoch in batches, with numeric fields stacked into tensors.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

use recshard::internal::Batcher;

use crate::iterators::EpochHandle;
use crate::options::Options;
use crate::pointers::{Bytes, create, destroy, exclusive, slice};
use crate::status::{Result, Stop, c_string, guard, invalid_argument};

/// An array of numbers whose first dimension is the records of a batch.
#[repr(C)]
pub struct Tensor {
    /// The type of the elements as NumPy spells it, such as "u1" or "f4".
    pub dtype: *const c_char,
    /// The length of each dimension.
    pub shape: *const u64,
    /// How many dimensions there are.
    pub dimensions: usize,
    /// The elements: aligned, little-endian, and with the last index changing fastest. The caller
    /// may change them.
    pub data: *mut c_void,
    /// How many bytes the elements take.
    pub size: usize,
}

/// One batch of an epoch. It owns all that it points to, and stays valid after its epoch is freed.
#[repr(C)]
pub struct TypedBatch {
    /// How many records it has.
    pub count: usize,
    /// The index of each record in the dataset, as in `recshard_sample`.
    pub numbers: *const u64,
    /// Whether each record is a repeat that pads the tail, or stands in for a lost record.
    pub is_filler: *const bool,
    /// The tensors, in the order in which they were asked for.
    pub tensors: *const Tensor,
    /// How many tensors there are.
    pub tensor_count: usize,
    /// The bytes of each record if no tensor was asked for, and otherwise null.
    pub records: *const Bytes,
}

/// C gets a pointer to `public`, which is also one to the whole. The other members keep what
/// `public` points to. All of that is on the heap, so moving them moves none of it.
#[repr(C)]
struct OwnedBatch {
    public: TypedBatch,
    batch: recshard::TypedBatch,
    dtypes: Vec<CString>,
    tensors: Vec<Tensor>,
    records: Vec<Bytes>,
}

impl OwnedBatch {
    fn new(mut batch: recshard::TypedBatch) -> Self {
        let dtypes = Vec::from_iter(batch.tensors.iter().map(|tensor| c_string(tensor.dtype())));
        let describe = |(tensor, dtype): (&mut recshard::Tensor, &CString)| Tensor {
            dtype: dtype.as_ptr(),
            shape: tensor.shape().as_ptr(),
            dimensions: tensor.shape().len(),
            size: tensor.data().len(),
            data: tensor.data_mut().as_mut_ptr().cast(),
        };
        let tensors = Vec::from_iter(batch.tensors.iter_mut().zip(&dtypes).map(describe));
        let records = Vec::from_iter(batch.records.iter().map(Bytes::of));
        let public = TypedBatch {
            count: batch.indices.len(),
            numbers: batch.indices.as_ptr(),
            is_filler: batch.is_filler.as_ptr(),
            tensors: tensors.as_ptr(),
            tensor_count: tensors.len(),
            records: if tensors.is_empty() { records.as_ptr() } else { ptr::null() },
        };
        Self { public, batch, dtypes, tensors, records }
    }
}

/// Says what `recshard_epoch_next_batch` gives from now on: batches of `size` records, each with
/// `count` tensors. The one option is drop_last, which leaves out a last batch that is short. An
/// error leaves the epoch as it was. One thread at a time.
///
/// Each of `tensors` is a list of these options:
///
/// field   The field whose values are stacked. They keep their shape.
/// column  In place of field, and repeated: fields that are flattened, side by side, into a matrix.
/// dtype   Cast to this type, such as "f4". Floats may round, and any other loss is an error.
/// pad     Let a field's first dimension differ between records, and fill it up with this number to
///         the longest of the batch. "pad=FIELD=NUMBER" does so for one column, and may be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_set_batches(
    epoch: *mut EpochHandle,
    size: usize,
    tensors: *const *const *const c_char,
    count: usize,
    options: *const *const c_char,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        let handle = exclusive(epoch, "epoch")?;
        let mut options = Options::read(options)?.for_batches(size)?;
        for &tensor in slice(tensors, count, "tensors")? {
            options = options.tensor(Options::read(tensor)?.for_a_tensor()?);
        }
        handle.batcher = Some(Batcher::new(&handle.epoch, options.into())?);
        Ok(())
    })
}

/// Gives the next batch, or returns RECSHARD_END. An error repeats on every later call. The epoch's
/// state counts the batches that were given. The caller owns `*out`, and frees it with
/// `recshard_typed_batch_free`. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_epoch_next_batch(
    epoch: *mut EpochHandle,
    out: *mut *mut TypedBatch,
) -> c_int {
    // SAFETY: the contract of the header. An `OwnedBatch` starts with its `TypedBatch`.
    guard(|| unsafe { create(out.cast::<*mut OwnedBatch>(), || next(exclusive(epoch, "epoch")?)) })
}

fn next(handle: &mut EpochHandle) -> Result<OwnedBatch> {
    let unset = || invalid_argument("call recshard_epoch_set_batches before asking for a batch");
    let batch = handle.batcher.as_mut().ok_or_else(unset)?.next(&mut handle.epoch)?;
    batch.map(OwnedBatch::new).ok_or(Stop::End)
}

/// Frees a batch with its tensors and records, which no other thread may be using. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_typed_batch_free(batch: *mut TypedBatch) {
    // SAFETY: `recshard_epoch_next_batch` made this pointer of an `OwnedBatch`.
    unsafe { destroy(batch.cast::<OwnedBatch>()) }
}
