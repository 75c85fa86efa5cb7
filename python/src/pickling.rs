//! Pickles a dataset as the library's description of it, and makes it again from that.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use recshard::{Description, OpenOptions};

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::interruptible::wait_for;
use crate::rebuilt;

pub fn reduce<'py>(py: Python<'py>, dataset: &Dataset) -> Result<Bound<'py, PyTuple>> {
    let json = serde_json::to_string(&dataset.inner.description()?).map_err(errors::argument)?;
    let function = py.import("recshard._native")?.getattr("open_described")?;
    Ok((function, (json, dataset.unpickle)).into_pyobject(py)?)
}

/// Opens a pickled dataset, and makes its views again.
#[pyfunction]
pub fn open_described(py: Python, json: &str, unpickle: bool) -> Result<Dataset> {
    let description: Description = serde_json::from_str(json).map_err(errors::argument)?;
    let options = OpenOptions::new().on_rebuild(rebuilt::note);
    let opened = wait_for(py, true, move || options.open_described(&description))??;
    rebuilt::warn(py)?;
    Ok(Dataset::new(opened, unpickle))
}
