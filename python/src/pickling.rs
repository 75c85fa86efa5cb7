//! Pickles a dataset as the library's description of it, and makes it again from that.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use recshard::{Description, OpenOptions};

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::interruptible::wait_for;
use crate::rebuilt;

pub fn reduce<'py>(py: Python<'py>, dataset: &Dataset) -> Result<Bound<'py, PyTuple>> {
    let to_json = |description: &_| {
        serde_json::to_string::<Description>(description).map_err(errors::argument)
    };
    let (mut description, mut stored) = (dataset.inner.description()?, Vec::new());
    if dataset.inner.stored_len() != Some(dataset.inner.len()) {
        let share = py.import("recshard._pickling")?.getattr("share")?;
        for one in description.split_off_stored() {
            stored.push(share.call1((to_json(&one)?,))?);
        }
    }
    let function = py.import("recshard._native")?.getattr("reopen")?;
    Ok((function, (to_json(&description)?, stored, dataset.unpickle)).into_pyobject(py)?)
}

/// Opens a pickled dataset, or makes a view of the `stored` ones again.
#[pyfunction]
pub fn reopen(py: Python, json: &str, stored: Vec<Py<Dataset>>, unpickle: bool) -> Result<Dataset> {
    let description: Description = serde_json::from_str(json).map_err(errors::argument)?;
    let stored = Vec::from_iter(stored.iter().map(|one| one.get().inner.clone()));
    let options = OpenOptions::new().on_rebuild(rebuilt::note);
    let opened = wait_for(py, true, move || options.open_described_over(&description, &stored))??;
    rebuilt::warn(py)?;
    Ok(Dataset::new(opened, unpickle))
}
