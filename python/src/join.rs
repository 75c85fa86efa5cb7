//! `recshard.join`.

use pyo3::prelude::*;
use recshard::JoinOptions;

use crate::dataset::{Dataset, read_names};
use crate::errors::Result;

#[doc = docstring!("join")]
#[pyfunction]
#[pyo3(signature = (left, right, on, *, missing="error", repeated="error"))]
pub fn join(
    left: &Dataset,
    right: &Dataset,
    on: &Bound<PyAny>,
    missing: &str,
    repeated: &str,
) -> Result<Dataset> {
    let options =
        JoinOptions::on(read_names(on)?).missing(missing.parse()?).repeated(repeated.parse()?);
    let right = right.inner.clone();
    let joined =
        left.scan(on.py(), move |left, cancel| left.join(&right, &options.cancel(cancel)))?;
    Ok(Dataset::new(joined, false))
}
