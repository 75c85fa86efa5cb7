//! Validates, protects, restores and indexes a dataset. Each returns what its command reports.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use recshard::{Cancel, OpenOptions, ParityShare};
use serde_json::{Value, json};

use crate::decode;
use crate::errors::{self, Failure, Result};
use crate::interruptible::Waiter;

/// Each call of `progress` waits for the GIL, so it is called only this often, and at the end.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work` without the GIL. An exception from `progress` or from a signal handler cancels it.
pub fn run<'py>(
    py: Python<'py>,
    threads: usize,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&OpenOptions, &Cancel, &mut dyn FnMut(u64, u64)) -> recshard::Result<Value> + Send,
) -> Result<Bound<'py, PyAny>> {
    let (waiter, mut raised) = (Waiter::interruptible(), Ok(()));
    let options = OpenOptions::new().threads(threads).cancel(&waiter.cancel);
    let mut due = Instant::now();
    let mut report = |done: u64, total: u64| {
        if let (Some(progress), Ok(())) = (&progress, &raised)
            && (done == total || due <= Instant::now())
        {
            due = Instant::now() + PROGRESS_INTERVAL;
            raised = Python::attach(|py| progress.call1(py, (done, total)).map(drop));
            if raised.is_err() {
                waiter.cancel.cancel();
            }
        }
    };
    let outcome = waiter.wait(py, || work(&options, &waiter.cancel, &mut report));
    raised?;
    Ok(decode::json(py, &outcome?)?)
}

#[doc = docstring!("validate")]
#[pyfunction]
#[pyo3(signature = (path, *, decode=None, threads=0, progress=None))]
pub fn validate(
    py: Python<'_>,
    path: PathBuf,
    decode: Option<String>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> Result<Bound<'_, PyAny>> {
    run(py, threads, progress, |options, cancel, progress| {
        let mut report = options.validate(&path, progress)?;
        if let Some(field) = decode {
            let dataset = options.clone().skip_damaged(true).open(&path)?;
            recshard_media::check_images(&dataset, &field, &mut report, |_| cancel.check())?;
        }
        Ok(json!(report))
    })
}

#[doc = docstring!("protect")]
#[pyfunction]
#[pyo3(signature = (path, parity=None, *, threads=0, progress=None))]
pub fn protect<'py>(
    py: Python<'py>,
    path: PathBuf,
    parity: Option<&Bound<PyAny>>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let share: ParityShare = parity.map_or(Ok(ParityShare::default()), parse_share)?;
    run(py, threads, progress, |options, _, progress| {
        Ok(json!(options.protect(path, share, progress)?))
    })
}

fn parse_share(parity: &Bound<PyAny>) -> Result<ParityShare> {
    Ok(parity.str()?.to_cow()?.parse()?)
}

/// `parity` as a percentage, or an error if it is no share.
#[pyfunction]
pub fn parity_share(parity: &Bound<PyAny>) -> Result<String> {
    Ok(parse_share(parity)?.to_string())
}

#[doc = docstring!("restore")]
#[pyfunction]
#[pyo3(signature = (path, *, threads=0, progress=None))]
pub fn restore(
    py: Python<'_>,
    path: PathBuf,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> Result<Bound<'_, PyAny>> {
    let mut first_fault = None;
    let report = run(py, threads, progress, |options, _, progress| {
        let outcome = options.restore(path, progress)?;
        first_fault = outcome.unrestored.first().cloned();
        Ok(json!(outcome))
    })?;
    let Some(fault) = first_fault else { return Ok(report) };
    let error = PyErr::from(Failure::from(fault));
    error.value(py).setattr("report", report)?;
    Err(error.into())
}

#[doc = docstring!("index")]
#[pyfunction]
#[pyo3(signature = (path, lengths=None, *, key=None, threads=0))]
pub fn index<'py>(
    py: Python<'py>,
    path: PathBuf,
    lengths: Option<&str>,
    key: Option<&str>,
    threads: usize,
) -> Result<Bound<'py, PyDict>> {
    let waiter = Waiter::interruptible();
    let options =
        OpenOptions::new().threads(threads).cancel(&waiter.cancel).on_rebuild(errors::note_rebuilt);
    let indexed = waiter.wait(py, || {
        let lengths = lengths.map(|field| options.index_lengths(&path, field, |_, _| {}));
        let lengths = lengths.transpose()?;
        let key = key.map(|field| options.index_key(&path, field, |_, _| {})).transpose()?;
        Ok(lengths.into_iter().chain(key).reduce(|mut both, key| {
            both.scanned_shards = both.scanned_shards.max(key.scanned_shards);
            both
        }))
    })?;
    let indexed = indexed.ok_or_else(|| errors::argument("give lengths=FIELD or key=FIELD"))?;
    errors::warn_of_rebuilt(py)?;
    let counts = PyDict::new(py);
    counts.set_item("records", indexed.records)?;
    counts.set_item("total_length", indexed.total_length)?;
    counts.set_item("shards", indexed.shards)?;
    counts.set_item("scanned_shards", indexed.scanned_shards)?;
    Ok(counts)
}
