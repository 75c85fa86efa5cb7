//! The native half of `recshard.Job`. Jobs and receipts travel as JSON.

use std::path::PathBuf;

use pyo3::prelude::*;
use recshard::{Job, Receipt, WriteOptions};

use crate::errors::{self, Failure, Result};
use crate::writer::if_exists;

fn malformed(error: serde_json::Error) -> Failure {
    errors::argument(format_args!("not a job or a receipt: {error}"))
}

pub fn parse(job: &str) -> Result<Job> {
    serde_json::from_str(job).map_err(malformed)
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
    let options =
        WriteOptions::new().name(name).sync(sync).if_exists(if_exists(overwrite, append)?);
    serde_json::to_string(&py.detach(|| options.begin_job(path))?).map_err(malformed)
}

#[pyfunction]
pub fn commit_job(py: Python, job: &str, parts: u32, receipts: Vec<String>) -> Result<()> {
    let receipts = receipts.iter().map(|receipt| serde_json::from_str(receipt).map_err(malformed));
    let (job, receipts) = (parse(job)?, receipts.collect::<Result<Vec<Receipt>>>()?);
    Ok(py.detach(|| job.commit(parts, receipts).map(drop))?)
}

#[pyfunction]
pub fn abort_job(py: Python, job: &str) -> Result<()> {
    let job = parse(job)?;
    Ok(py.detach(|| job.abort())?)
}
