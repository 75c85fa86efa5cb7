//! The iterator over a dataset.

use std::ops::Range;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::errors::{self, Result};
use crate::source::Source;
use crate::waiting;

/// Records in order, read and verified ahead. An error is raised again by every later call.
#[pyclass(module = "recshard")]
pub struct Records {
    source: Arc<Source>,
    records: Option<Box<recshard::Records>>,
    warned: usize,
}

impl Records {
    pub fn new(source: &Arc<Source>, range: Range<u64>) -> Result<Self> {
        Ok(Self {
            source: Arc::clone(source),
            records: Some(source.dataset.range(range)?.into()),
            warned: 0,
        })
    }

    #[cold]
    fn prepare(&mut self, py: Python) -> Result<()> {
        waiting::prepare(py, self.source.is_remote, &mut self.records, recshard::Records::prepare)?;
        Ok(errors::warn_of_gaps(
            py,
            self.records.as_ref().map_or(&[], |r| r.gaps()),
            &mut self.warned,
        )?)
    }
}

#[pymethods]
impl Records {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        if !self.records.as_ref().is_some_and(|records| records.is_ready()) {
            self.prepare(py)?;
        }
        let Some(records) = &mut self.records else { return Ok(None) };
        let number = records.next_number();
        records.next_record()?.map(|record| self.source.to_python(py, number, record)).transpose()
    }

    /// What skip_damaged has passed over so far.
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        errors::gaps_to_python(py, self.records.as_ref().map_or(&[], |records| records.gaps()))
    }
}
