//! The calls that may read all the records of a dataset before they return.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use recshard::{Cancel, Column, Dataset, OpenOptions, PackOptions, fields};

use crate::errors::{self, Result};
use crate::interruptible::{Waiter, wait_for};
use crate::{decode, rebuilt};

/// Runs `work` on another thread. Ctrl-C returns at once, and tells the work to stop.
pub fn scan<T: Send + 'static>(
    py: Python,
    dataset: &Dataset,
    work: impl FnOnce(&Dataset, &Cancel) -> recshard::Result<T> + Send + 'static,
) -> Result<T> {
    let cancel = Cancel::new();
    let (dataset, shared) = (dataset.clone(), cancel.clone());
    let outcome =
        wait_for(py, true, move || work(&dataset, &shared)).inspect_err(|_| cancel.cancel())?;
    rebuilt::warn(py)?;
    Ok(outcome?)
}

pub fn pack(
    py: Python,
    dataset: &Dataset,
    field: &str,
    length: i64,
    options: PackOptions,
) -> Result<Dataset> {
    // The library refuses 0 with a message that names the argument.
    let (field, length) = (field.to_owned(), length.max(0) as u64);
    scan(py, dataset, move |dataset, cancel| dataset.pack(&field, length, &options.cancel(cancel)))
}

pub fn lengths<'py>(
    py: Python<'py>,
    dataset: &Dataset,
    field: String,
) -> Result<Bound<'py, PyAny>> {
    let lengths =
        scan(py, dataset, move |dataset, cancel| dataset.lengths_with_cancel(&field, cancel))?;
    let array = decode::array(py, "u4", &[lengths.len() as u64], bytemuck::cast_slice(&lengths))?;
    drop(lengths);
    // Sums and differences of unsigned lengths would wrap around.
    Ok(array.call_method1("astype", ("i8",))?)
}

pub fn column<'py>(py: Python<'py>, dataset: &Dataset, field: &str) -> Result<Bound<'py, PyAny>> {
    let name = field.to_owned();
    let records = match scan(py, dataset, move |dataset, cancel| {
        dataset.column_with_cancel(&name, cancel)
    })? {
        Column::Numbers(all) => return Ok(crate::tensor::to_numpy(py, all)?),
        Column::Elements { dtype, shape, data } => {
            return Ok(decode::array(py, &dtype, &shape, &data)?);
        }
        Column::Values(records) => records,
        _ => return Err(errors::argument("this kind of column has no NumPy type")),
    };
    let (values, mut headroom) = (PyList::empty(py), decode::Headroom::default());
    for (record, index) in records.iter().zip(0..) {
        py.check_signals()?;
        headroom.check(record)?;
        let value =
            fields::get(record, field).map_err(|error| dataset.name_record(error, index))?;
        values.append(decode::value(py, value.unwrap_or(fields::Value::Null))?)?;
    }
    Ok(py.import("numpy")?.call_method1("fromiter", (values, "O", records.len()))?)
}

/// Stores each record's length in the field `lengths` beside the dataset at `path`, as the command
/// `recshard index` does, so that `pack`, `lengths` and `by_length` need no scan.
///
/// Returns the counts `records`, `total_length`, `shards` and `scanned_shards`.
#[pyfunction]
#[pyo3(signature = (path, lengths, *, threads=0))]
pub fn index<'py>(
    py: Python<'py>,
    path: PathBuf,
    lengths: &str,
    threads: usize,
) -> Result<Bound<'py, PyDict>> {
    let waiter = Waiter::interruptible();
    let options =
        OpenOptions::new().threads(threads).cancel(&waiter.cancel).on_rebuild(rebuilt::note);
    let indexed = waiter.wait(py, || options.index_lengths(&path, lengths, |_, _| {}))?;
    rebuilt::warn(py)?;
    let counts = PyDict::new(py);
    counts.set_item("records", indexed.records)?;
    counts.set_item("total_length", indexed.total_length)?;
    counts.set_item("shards", indexed.shards)?;
    counts.set_item("scanned_shards", indexed.scanned_shards)?;
    Ok(counts)
}
