//! Opens a dataset, describes it, and reads single records.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use recshard::{Cancel, Dataset};

use crate::options::Options;
use crate::pointers::{self, create, destroy, fill, output, shared, text};
use crate::status::{Result, Stop, c_string, guard, invalid_argument};

/// An open dataset, or a view of others. Any number of threads may use one at once.
pub struct DatasetHandle {
    pub(crate) dataset: Dataset,
    encoding: CString,
    /// Empty until it is asked for, since a view must be read for it.
    digest: OnceLock<CString>,
    identity: CString,
}

impl DatasetHandle {
    pub(crate) fn new(dataset: Dataset) -> Self {
        Self {
            encoding: c_string(dataset.encoding().name()),
            digest: OnceLock::new(),
            identity: c_string(&dataset.identity().to_string()),
            dataset,
        }
    }

    fn digest(&self) -> Result<&CString> {
        if let Some(known) = self.digest.get() {
            return Ok(known);
        }
        let digest = self.dataset.read_digest(&Cancel::new())?;
        Ok(self.digest.get_or_init(|| c_string(&digest.to_string())))
    }
}

/// Opens a dataset's folder or URL, one shard, or a glob of shards. The caller owns `*out`, and
/// frees it with `recshard_close`. Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_open(path: *const c_char, out: *mut *mut DatasetHandle) -> c_int {
    // SAFETY: the contract of the header.
    unsafe { recshard_open_with(path, ptr::null(), out) }
}

/// Like `recshard_open`, with these options:
///
/// skip_damaged  Scans and epochs go around damage, and report it as gaps.
/// max_lost      With skip_damaged, they fail after all once more records than this are lost.
/// threads       How many threads decode. The default, 0, is one for each core.
/// mmap          Map local files, which is faster. It installs a handler of SIGBUS, for cut files.
/// cache         A folder for what is read of remote shards, up to cache_size bytes (10 GiB).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_open_with(
    path: *const c_char,
    options: *const *const c_char,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out, || {
            let dataset = Options::read(options)?.for_opening()?.open(pointers::path(path)?)?;
            Ok(DatasetHandle::new(dataset))
        })
    })
}

/// Frees a dataset, which no other thread may be using. Its views, mixes, batches, scans, epochs
/// and streams stay valid. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_close(dataset: *mut DatasetHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(dataset) }
}

/// This `part` of `dataset`. If that is null or `part` fails, this sets the last error.
unsafe fn describe<T>(
    dataset: *const DatasetHandle,
    part: fn(&DatasetHandle) -> Result<T>,
) -> Option<T> {
    let mut found = None;
    // SAFETY: passed on to the caller.
    guard(|| unsafe { shared(dataset, "dataset") }.and_then(part).map(|part| found = Some(part)));
    found
}

/// The number of records. For a null dataset it is 0, and the last error says so. Threads may share
/// the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_len(dataset: *const DatasetHandle) -> u64 {
    // SAFETY: the contract of the header.
    unsafe { describe(dataset, |handle| Ok(handle.dataset.len())) }.unwrap_or(0)
}

/// What the records hold: "bytes", "text", "json", "pickle", "fields" and so on. The dataset owns
/// the text, and for a null one it is null. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_encoding(dataset: *const DatasetHandle) -> *const c_char {
    // SAFETY: the contract of the header.
    unsafe { describe(dataset, |handle| Ok(handle.encoding.as_ptr())) }.unwrap_or(ptr::null())
}

/// A hash of the records, in hex, which no order, sharding or compression changes. For a view, the
/// first call reads all its records. The dataset owns the text. If the dataset is null or that read
/// fails, the text is null and the last error says why. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_digest(dataset: *const DatasetHandle) -> *const c_char {
    // SAFETY: the contract of the header.
    unsafe { describe(dataset, |handle| Ok(handle.digest()?.as_ptr())) }.unwrap_or(ptr::null())
}

/// A hash of exactly these shards in this order and of how a view was made of them, in hex. The
/// dataset owns the text, and for a null one it is null. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_identity(dataset: *const DatasetHandle) -> *const c_char {
    // SAFETY: the contract of the header.
    unsafe { describe(dataset, |handle| Ok(handle.identity.as_ptr())) }.unwrap_or(ptr::null())
}

/// Gives the length of `field` in each record: an array's first dimension, a list's items, the
/// characters of text, or a number of bytes. `lengths` has room for `count` numbers, which must be
/// the dataset's length. Without an index of the lengths, this scans. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_lengths(
    dataset: *const DatasetHandle,
    field: *const c_char,
    lengths: *mut u32,
    count: usize,
) -> c_int {
    // SAFETY: the contract of the header. There is a length for each record, so `count` of them.
    guard(|| unsafe {
        let (dataset, field) = (&shared(dataset, "dataset")?.dataset, text(field, "field")?);
        if count as u64 != dataset.len() {
            let records = dataset.len();
            return Err(invalid_argument(format!(
                "`count` is {count}, but the dataset has {records} records"
            )));
        }
        fill(lengths, &dataset.lengths(field)?, "lengths")
    })
}

/// Cuts the dataset into at most `parts` ranges of about as many records each. The cuts fall between
/// chunks, so that no chunk is read twice. `ends` has room for `parts` numbers, and gets the end of
/// each of the `*count` ranges, of which the first starts at 0. A slice whose step is not 1 cannot be
/// split. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_split(
    dataset: *const DatasetHandle,
    parts: usize,
    ends: *mut u64,
    count: *mut usize,
) -> c_int {
    // SAFETY: the contract of the header. `split` gives at most `parts` ranges.
    guard(|| unsafe {
        let count = output(count, 0, "count")?;
        let ranges = shared(dataset, "dataset")?.dataset.split(.., parts)?;
        fill(ends, &Vec::from_iter(ranges.iter().map(|range| range.end)), "ends")?;
        *count = ranges.len();
        Ok(())
    })
}

/// Gives C the bytes that `read` returns, for `recshard_free`.
unsafe fn hand_over(
    (data, size): (*mut *mut u8, *mut usize),
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result {
    // SAFETY: passed on to the caller.
    let (data, size) = unsafe { (output(data, ptr::null_mut(), "data"), output(size, 0, "size")) };
    let (data, size) = (data?, size?);
    let bytes = Box::into_raw(read()?.into_boxed_slice());
    (*data, *size) = (bytes.cast(), bytes.len());
    Ok(())
}

/// Reads and checks the record `index`, from 0. The caller owns `*data`, which is not null even for
/// an empty record, and frees it with `recshard_free`. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_get(
    dataset: *const DatasetHandle,
    index: u64,
    data: *mut *mut u8,
    size: *mut usize,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        hand_over((data, size), || Ok(shared(dataset, "dataset")?.dataset.get(index)?))
    })
}

/// Reads the writer's note `key`, or returns RECSHARD_END if there is none. The caller owns `*data`,
/// and frees it with `recshard_free`. Threads may share the dataset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_metadata(
    dataset: *const DatasetHandle,
    key: *const c_char,
    data: *mut *mut u8,
    size: *mut usize,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        hand_over((data, size), || {
            shared(dataset, "dataset")?
                .dataset
                .metadata()?
                .remove(text(key, "key")?)
                .ok_or(Stop::End)
        })
    })
}

/// Frees bytes from `recshard_get` or `recshard_metadata`, with the size that they came with. Null
/// is allowed. Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_free(data: *mut u8, size: usize) {
    if !data.is_null() {
        // SAFETY: `hand_over` made this pointer of a box of that size.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data, size)) });
    }
}
