//! Views, which are datasets made of other datasets.

use std::ffi::{c_char, c_int};

use recshard::Dataset;

use crate::dataset::DatasetHandle;
use crate::options::Options;
use crate::pointers::{create, shared, slice, text};
use crate::status::{Result, guard};

/// Gives C a handle of the view that `make` returns. `out` must be null or valid.
unsafe fn create_view(
    out: *mut *mut DatasetHandle,
    make: impl FnOnce() -> Result<Dataset>,
) -> c_int {
    // SAFETY: passed on to the caller.
    guard(|| unsafe { create(out, || make().map(DatasetHandle::new)) })
}

/// The datasets of an array of `count` handles. The array and each handle must be null or valid.
pub(crate) unsafe fn datasets(
    handles: *const *const DatasetHandle,
    count: usize,
    name: &str,
) -> Result<Vec<Dataset>> {
    // SAFETY: passed on to the caller.
    unsafe {
        let handles = slice(handles, count, name)?.iter().enumerate();
        handles
            .map(|(at, &handle)| Ok(shared(handle, &format!("{name}[{at}]"))?.dataset.clone()))
            .collect()
    }
}

/// Makes a view of every `step`th record from `start` up to `end`, or from the last of those back
/// if `step` is negative. An `end` of UINT64_MAX means all the rest.
///
/// A view is a dataset like any other. Making one copies no record, and it stays valid after its
/// parents are closed. The caller owns `*out`, and frees it with `recshard_close`. Threads may share
/// the parents.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_slice(
    dataset: *const DatasetHandle,
    start: u64,
    end: u64,
    step: i64,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe {
        create_view(out, || {
            let dataset = &shared(dataset, "dataset")?.dataset;
            let end = if end == u64::MAX { dataset.len() } else { end };
            Ok(dataset.slice(start..end)?.step_by(step)?)
        })
    }
}

/// Makes a view of the records with these `count` indices, in that order, repeats included.
/// `recshard_slice` says who owns a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_select(
    dataset: *const DatasetHandle,
    indices: *const u64,
    count: usize,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe {
        create_view(out, || {
            let dataset = &shared(dataset, "dataset")?.dataset;
            Ok(dataset.select(slice(indices, count, "indices")?.to_vec())?)
        })
    }
}

/// Makes a view of the same records with only the fields that have these `count` names.
/// `recshard_slice` says who owns a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_select_columns(
    dataset: *const DatasetHandle,
    names: *const *const c_char,
    count: usize,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe {
        create_view(out, || {
            let names = slice(names, count, "names")?.iter().enumerate();
            let names = names.map(|(at, &name)| text(name, &format!("names[{at}]")));
            let names = names.collect::<Result<Vec<_>>>()?;
            Ok(shared(dataset, "dataset")?.dataset.select_columns(names)?)
        })
    }
}

/// Makes a view of the records of `count` datasets, one dataset after another. They must have one
/// encoding. `recshard_slice` says who owns a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_concat(
    parts: *const *const DatasetHandle,
    count: usize,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe { create_view(out, || Ok(Dataset::concat(datasets(parts, count, "parts")?)?)) }
}

/// Makes a view whose records have the fields of all `count` datasets, which must be equally long
/// and share no field's name. `recshard_slice` says who owns a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_zip(
    parts: *const *const DatasetHandle,
    count: usize,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe { create_view(out, || Ok(Dataset::zip(datasets(parts, count, "parts")?)?)) }
}

/// Makes a view that joins the tokens in `field` and cuts them into records of `length` tokens. The
/// remainder is left out. Without an index of the lengths, this scans the dataset once.
/// `recshard_slice` says who owns a view. The options are:
///
/// separator  A token to put after each document.
/// segments   "true" adds the field "segments", which numbers each record's documents from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_pack(
    dataset: *const DatasetHandle,
    field: *const c_char,
    length: u64,
    options: *const *const c_char,
    out: *mut *mut DatasetHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe {
        create_view(out, || {
            let (field, options) = (text(field, "field")?, Options::read(options)?.for_a_pack()?);
            Ok(shared(dataset, "dataset")?.dataset.pack(field, length, &options)?)
        })
    }
}
