//! The native half of `recshard.Job`. Jobs and receipts travel as JSON.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use recshard::{IfExists, Job, Receipt, WriteOptions};

use crate::errors::{self, Failure, Result};
use crate::interruptible::Waiter;
use crate::open::is_remote;
use crate::writer::Published;

pub const HURRY: Duration = Duration::from_secs(2);

fn malformed(error: serde_json::Error) -> Failure {
    errors::argument(format_args!("not a job or a receipt: {error}"))
}

pub fn parse(job: &str) -> Result<Job> {
    serde_json::from_str(job).map_err(malformed)
}

/// Stands for the path of a `Writer` that writes one part of a job.
#[pyclass(module = "recshard._native", frozen)]
pub struct JobPart {
    path: PathBuf,
    pub job: String,
    pub number: u32,
}

#[pymethods]
impl JobPart {
    #[new]
    fn new(path: PathBuf, job: String, number: u32) -> Self {
        Self { path, job, number }
    }

    fn __fspath__(&self) -> &OsStr {
        self.path.as_os_str()
    }
}

#[pyfunction]
pub fn begin_job(
    py: Python,
    path: PathBuf,
    name: String,
    overwrite: bool,
    append: bool,
    sync: bool,
) -> Result<String> {
    let waiter = Waiter::new(is_remote(path.clone()));
    let options = WriteOptions::new().name(name).sync(sync).cancel(&waiter.cancel);
    let options = options.if_exists(IfExists::from_switches(overwrite, append)?);
    serde_json::to_string(&waiter.wait(py, || options.begin_job(path))?).map_err(malformed)
}

#[pyfunction]
pub fn commit_job(py: Python, job: &str, parts: u32, receipts: Vec<String>) -> Result<Published> {
    let receipts = receipts.iter().map(|receipt| serde_json::from_str(receipt).map_err(malformed));
    let receipts = receipts.collect::<Result<Vec<Receipt>>>()?;
    let waiter = Waiter::interruptible();
    let job = parse(job)?.with_cancel(&waiter.cancel);
    Ok(Published::new(Some(waiter.wait(py, || job.commit_unconfirmed(parts, receipts))?)))
}

/// With `hurry`, it gives a store a few seconds at most.
#[pyfunction]
pub fn abort_job(py: Python, job: &str, hurry: bool) -> Result<()> {
    let mut waiter = Waiter::interruptible();
    waiter.deadline = hurry.then(|| Instant::now() + HURRY);
    let job = parse(job)?.with_cancel(&waiter.cancel);
    match waiter.wait(py, || job.abort()) {
        Err(Failure::Library(_)) if hurry => Ok(()),
        result => result,
    }
}
