//! The iterator over a dataset.

use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::gil::GilCell;
use crate::{interruptible, read_into};

#[doc = docstring!("Records")]
#[pyclass(module = "recshard", frozen)]
pub struct Records {
    #[pyo3(get, name = "_dataset")]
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
    fn prepare(&self, py: Python, state: &mut State) -> Result<bool> {
        let is_remote = self.dataset.inner.is_remote();
        let (has_more, skipped) =
            interruptible::lend(py, is_remote, &mut state.records, |records| {
                records.prepare().map(|has_more| (has_more, records.skipped()))
            })??;
        errors::warn_of_gaps(py, gaps_of(&state.records), &mut state.warned)?;
        if !has_more && !std::mem::replace(&mut state.has_ended, true) {
            errors::warn_of_total(py, skipped)?;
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

    #[doc = docstring!("Records.gaps")]
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyAny>>> {
        Ok(errors::gaps_to_python(py, gaps_of(&self.state.borrow(py)?.records))?)
    }
}

fn gaps_of(records: &Option<Box<recshard::Records>>) -> &[recshard::Gap] {
    records.as_ref().map_or(&[], |records| records.gaps())
}
