//! The functions that make datasets: of a path, of a pickle, or of several others.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use recshard::{Description, Encoding, Mix, OpenOptions};

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::interruptible::wait_for;
use crate::shutdown::protect_thread;

#[doc = docstring!("open")]
#[pyfunction]
#[pyo3(signature = (path, mmap=None, skip_damaged=false, *, max_lost=None, unpickle=false, threads=0, cache=None, cache_size=10_737_418_240))]
#[allow(clippy::too_many_arguments)]
pub fn open(
    path: &Bound<PyAny>,
    mmap: Option<bool>,
    skip_damaged: bool,
    max_lost: Option<u64>,
    unpickle: bool,
    threads: usize,
    cache: Option<PathBuf>,
    cache_size: u64,
) -> Result<Dataset> {
    protect_thread();
    let is_one = path.is_instance_of::<PyString>()
        || path.is_instance_of::<PyBytes>()
        || path.hasattr("__fspath__")?;
    let paths: Vec<PathBuf> = match is_one {
        true => vec![path.extract()?],
        false => path.try_iter()?.map(|one| one?.extract()).collect::<PyResult<_>>()?,
    };
    let may_stall = paths.iter().any(|path| is_remote(path.clone()));
    let options = OpenOptions::new().skip_damaged(skip_damaged).threads(threads);
    let options = options.mmap_and_copy(mmap).on_rebuild(errors::note_rebuilt);
    let options = max_lost.into_iter().fold(options, OpenOptions::max_lost);
    let options = cache.iter().fold(options, |all, folder| all.cache(folder, cache_size));
    let opened = wait_for(path.py(), may_stall, move || options.open_all(&paths))??;
    errors::warn_of_rebuilt(path.py())?;
    let encoding = opened.encoding();
    if unpickle && !matches!(encoding, Encoding::Pickle | Encoding::Bytes) {
        return Err(errors::argument(format_args!(
            "these are {encoding} records, not pickles; leave out unpickle=True"
        )));
    }
    Ok(Dataset::new(opened, unpickle))
}

/// Whether the path names something in an object store or on a web server.
#[pyfunction]
pub fn is_remote(path: PathBuf) -> bool {
    recshard::internal::local_path(&path).is_none()
}

/// Opens a pickled dataset, or makes a view of the `stored` ones again.
#[pyfunction]
pub fn reopen(
    py: Python,
    json: &str,
    stored: Vec<Bound<Dataset>>,
    unpickle: bool,
    may_stall: bool,
) -> Result<Dataset> {
    let description: Description = serde_json::from_str(json).map_err(errors::argument)?;
    let (stored, options) =
        (views_of(&stored), OpenOptions::new().on_rebuild(errors::note_rebuilt));
    let open = move || options.open_described_over(&description, &stored);
    let opened = wait_for(py, may_stall, open)??;
    errors::warn_of_rebuilt(py)?;
    Ok(Dataset::new(opened, unpickle))
}

#[doc = docstring!("concat")]
#[pyfunction]
pub fn concat(datasets: &Bound<PyAny>) -> Result<Dataset> {
    combine(datasets, recshard::Dataset::concat)
}

#[doc = docstring!("zip")]
#[pyfunction]
pub fn zip(datasets: &Bound<PyAny>) -> Result<Dataset> {
    combine(datasets, recshard::Dataset::zip)
}

fn combine(
    datasets: &Bound<PyAny>,
    make: fn(Vec<recshard::Dataset>) -> recshard::Result<recshard::Dataset>,
) -> Result<Dataset> {
    let parts = read_datasets(datasets)?;
    let views = views_of(&parts);
    let may_stall = views.iter().any(recshard::Dataset::is_remote);
    let view = wait_for(datasets.py(), may_stall, move || make(views))??;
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
        let views = views_of(&read_datasets(sources)?);
        let may_stall = views.iter().any(recshard::Dataset::is_remote);
        let mut mix = wait_for(sources.py(), may_stall, move || Mix::new(views))??;
        for (position, weights) in phases {
            mix = mix.weights(position, &weights)?;
        }
        Ok(Self(length.into_iter().try_fold(mix, Mix::length)?))
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }
}
