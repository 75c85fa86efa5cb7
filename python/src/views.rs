//! The views and the order that are made of several datasets.

use pyo3::prelude::*;
use recshard::Mix;

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::shutdown::protect_thread;

/// A view of the records of all these datasets, one after another. They must have one encoding.
#[pyfunction]
pub fn concat(datasets: &Bound<PyAny>) -> Result<Dataset> {
    combine(datasets, recshard::Dataset::concat)
}

/// A view whose records have the fields of all these datasets, which must be equally long and
/// share no name.
#[pyfunction]
pub fn zip(datasets: &Bound<PyAny>) -> Result<Dataset> {
    combine(datasets, recshard::Dataset::zip)
}

fn combine(
    datasets: &Bound<PyAny>,
    make: fn(Vec<recshard::Dataset>) -> recshard::Result<recshard::Dataset>,
) -> Result<Dataset> {
    let parts = read_datasets(datasets)?;
    let view = make(views_of(&parts))?;
    let unpickle = parts[0].get().unpickle;
    if parts.iter().any(|part| part.get().unpickle != unpickle) {
        return Err(errors::argument("open all the datasets with unpickle=True, or none"));
    }
    Ok(Dataset::new(view, unpickle))
}

fn read_datasets<'py>(datasets: &Bound<'py, PyAny>) -> Result<Vec<Bound<'py, Dataset>>> {
    protect_thread();
    let refusal = || errors::argument("give a list of datasets, as from recshard.open");
    if datasets.is_instance_of::<Dataset>() {
        return Err(refusal());
    }
    datasets.try_iter()?.map(|item| item?.cast_into().map_err(|_| refusal())).collect()
}

fn views_of(datasets: &[Bound<Dataset>]) -> Vec<recshard::Dataset> {
    datasets.iter().map(|dataset| dataset.get().inner.clone()).collect()
}

/// The native half of `recshard.Mix`.
#[pyclass(module = "recshard", frozen)]
pub struct Mixture(pub Mix);

#[pymethods]
impl Mixture {
    #[new]
    fn new(
        sources: &Bound<PyAny>,
        phases: Vec<(u64, Vec<f64>)>,
        length: Option<u64>,
    ) -> Result<Self> {
        let mut mix = Mix::new(views_of(&read_datasets(sources)?))?;
        for (position, weights) in phases {
            mix = mix.weights(position, &weights)?;
        }
        Ok(Self(length.into_iter().try_fold(mix, Mix::length)?))
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }
}
