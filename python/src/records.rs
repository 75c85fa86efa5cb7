//! The iterator over a dataset.

use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::gil_cell::GilCell;
use crate::{interruptible, read_into};

/// Records in order, read and verified ahead. An error is raised again by every later call.
#[pyclass(module = "recshard", frozen)]
pub struct Records {
    dataset: Dataset,
    state: GilCell<State>,
}

struct State {
    records: Option<Box<recshard::Records>>,
    warned: usize,
    has_ended: bool,
}

impl Records {
    pub fn new(dataset: &Dataset) -> Self {
        let mut records = dataset.inner.iter();
        if dataset.gives_bytes {
            records.defer_checks();
        }
        let state = State { records: Some(records.into()), warned: 0, has_ended: false };
        Self { dataset: dataset.clone(), state: GilCell::new(state) }
    }

    #[cold]
    fn prepare(
        &self,
        py: Python,
        State { records, warned, has_ended }: &mut State,
    ) -> Result<bool> {
        let is_remote = self.dataset.inner.is_remote();
        let has_more = interruptible::prepare(py, is_remote, records, recshard::Records::prepare)?;
        errors::warn_of_gaps(py, records.as_ref().map_or(&[], |records| records.gaps()), warned)?;
        if !has_more && !std::mem::replace(has_ended, true) {
            errors::warn_of_total(py, records.as_ref().map_or(0, |records| records.skipped()))?;
        }
        Ok(has_more)
    }
}

#[pymethods]
impl Records {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        let mut state = self.state.borrow(py)?;
        while !state.records.as_ref().is_some_and(|records| records.is_ready()) {
            if let Some(records) = &mut state.records
                && let Some(record) = read_into::next(py, records)?
            {
                return Ok(Some(record));
            }
            if !self.prepare(py, &mut state)? {
                return Ok(None);
            }
        }
        let Some(records) = &mut state.records else { return Ok(None) };
        let index = records.next_number();
        records.next_record()?.map(|record| self.dataset.to_python(py, index, record)).transpose()
    }

    /// The options of `Writer` that store these records as they are.
    #[getter]
    fn _copy_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyDict>> {
        self.dataset.copy_options(py)
    }

    /// What skip_damaged has passed over so far.
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyAny>>> {
        let state = self.state.borrow(py)?;
        Ok(errors::gaps_to_python(
            py,
            state.records.as_ref().map_or(&[], |records| records.gaps()),
        )?)
    }
}
