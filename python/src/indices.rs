//! Reads Python's indices and masks as places in a dataset.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyMemoryError, PyOverflowError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyRange};
use recshard::Dataset;
use recshard::internal::check_batch_size;

use crate::errors::{self, Result};
use crate::shutdown::protect_thread;

/// The place that `index` means in `dataset`.
#[inline]
pub fn place(index: &Bound<PyAny>, dataset: &Dataset) -> Result<u64> {
    if !index.is_exact_instance_of::<PyInt>() {
        protect_thread();
    }
    let place = match index.extract::<i64>() {
        Ok(place) => place,
        Err(error) if error.is_instance_of::<PyOverflowError>(index.py()) => i64::MAX,
        Err(error) => return Err(error.into()),
    };
    let len = dataset.len();
    let place = if place < 0 { len.wrapping_add_signed(place) } else { place as u64 };
    if place >= len {
        let problem = format!("there is no record {}: the dataset has {len} records", index.str()?);
        return Err(errors::new("OutOfRangeError", format_args!("{}: {problem}", dataset.name())));
    }
    Ok(place)
}

/// Like [`places`], for one batch, whose size is limited.
pub fn batch_places(items: &Bound<PyAny>, dataset: &Dataset) -> Result<Vec<u64>> {
    protect_thread();
    if items.is_instance_of::<PyRange>() {
        check_batch_size(items.len()? as u64)?;
    }
    places(items, dataset, check_batch_size)
}

/// The places that an iterable of indices names, or that a mask with a bool for each record selects.
/// `check_count` may refuse their number as it grows, since the iterable could be endless.
fn places(
    items: &Bound<PyAny>,
    dataset: &Dataset,
    check_count: fn(u64) -> recshard::Result<()>,
) -> Result<Vec<u64>> {
    protect_thread();
    let refuse = |problem: &str| errors::argument(format_args!("{}: {problem}", dataset.name()));
    let (mut places, mut is_mask, mut count) = (Vec::with_capacity(256), None, 0);
    // An array gives its elements as Python's own ints and bools far faster in one call.
    let listed = items.getattr_opt(intern!(items.py(), "tolist"))?.map(|list| list.call0());
    for item in listed.transpose()?.as_ref().unwrap_or(items).try_iter()? {
        let item = item?;
        let is_bool = is_bool(&item)?;
        if *is_mask.get_or_insert(is_bool) != is_bool {
            return Err(refuse("give indices or a mask of bools, not a mixture"));
        }
        if places.len() == places.capacity() {
            check_count(places.len() as u64 + u64::from(!is_bool))?;
            places.try_reserve(1).map_err(|_| no_memory())?;
        }
        if count % (1 << 16) == 0 {
            items.py().check_signals()?;
        }
        if !is_bool {
            places.push(place(&item, dataset)?);
        } else if item.is_truthy()? {
            places.push(count);
        }
        count += 1;
    }
    let len = dataset.len();
    if is_mask == Some(true) && count != len {
        return Err(refuse(&format!("the mask has {count} bools, but the dataset {len} records")));
    }
    Ok(places)
}

/// Like [`places`], but an array or a range takes no Python object for each of its elements.
pub fn many_places(items: &Bound<PyAny>, dataset: &Dataset) -> Result<Vec<u64>> {
    protect_thread();
    let (py, len) = (items.py(), dataset.len());
    let array = py.import("recshard._values")?.call_method1("to_indices", (items, len))?;
    if array.is_none() {
        return places(items, dataset, |_| Ok(()));
    }
    let buffer = PyBuffer::<i64>::get(&array)?;
    let mut places: Vec<u64> =
        bytemuck::try_zeroed_vec(buffer.item_count()).map_err(|()| no_memory())?;
    buffer.copy_to_slice(py, bytemuck::cast_slice_mut(&mut places))?;
    for index in places.iter_mut().filter(|index| **index >= len) {
        let from_end = len.checked_add_signed(*index as i64).filter(|_| (*index as i64) < 0);
        *index = match from_end {
            Some(place) => place,
            None => place(PyInt::new(py, *index as i64).as_any(), dataset)?,
        };
    }
    Ok(places)
}

fn no_memory() -> PyErr {
    PyMemoryError::new_err("the indices do not fit in memory")
}

/// Python's bools and PyTorch's would pass for the indices 0 and 1.
#[inline]
fn is_bool(item: &Bound<PyAny>) -> PyResult<bool> {
    if item.is_instance_of::<PyInt>() {
        return Ok(item.is_instance_of::<PyBool>());
    }
    let scalar = item.getattr_opt(intern!(item.py(), "item"))?;
    scalar.map_or(Ok(false), |scalar| Ok(scalar.call0()?.is_instance_of::<PyBool>()))
}
