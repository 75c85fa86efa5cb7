//! `recshard.join`.

use pyo3::prelude::*;
use recshard::JoinOptions;

use crate::dataset::{Dataset, read_names};
use crate::errors::Result;

/// A view of the records of `left`, each with the other fields of the record of `right` that has its key.
///
/// on: the name of the key's field, or a list of names. Several records of `left` may have one key.
/// missing: for a key that is None, absent or not in `right`: "error", "drop" to leave the record out,
///     or "null" to give it None in each field of `right`.
/// repeated: for a key that `right` has more than once: "error", "first" or "last".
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
