//! A dataset as an Arrow C stream. Its consumer calls it from any thread, with or without the GIL.

use std::time::{Duration, Instant};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use recshard::Dataset;
use recshard_arrow::{Note, Types, ViewReader};

use crate::errors::{self, Result};
use crate::shutdown::protect_thread;
use crate::{interruptible, rebuilt, scans};

/// Taking the GIL can cost milliseconds, so a local stream looks for signals only this often.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Next = Option<std::result::Result<RecordBatch, ArrowError>>;

pub struct Stream {
    schema: SchemaRef,
    /// `None` once Python has raised, which no stream survives.
    reader: Option<Box<ViewReader>>,
    is_remote: bool,
    warned: usize,
    checked: Instant,
}

/// The columns of a view. Finding them may take a request or a scan.
pub fn columns(py: Python, dataset: &Dataset) -> Result<Vec<Note>> {
    scans::scan(py, dataset, recshard_arrow::columns)
}

impl Stream {
    pub fn new(py: Python, dataset: &Dataset) -> Result<Self> {
        let reader = ViewReader::with_notes(dataset, columns(py, dataset)?, Types::Native)?;
        Ok(Self {
            schema: reader.schema(),
            reader: Some(reader.into()),
            is_remote: dataset.is_remote(),
            warned: 0,
            checked: Instant::now(),
        })
    }

    fn advance(&mut self) -> PyResult<Next> {
        let mut reader = self.reader.take().ok_or_else(interruptible::was_interrupted)?;
        let next;
        if (self.is_remote || self.checked.elapsed() > SIGNAL_INTERVAL) && is_python_thread() {
            self.checked = Instant::now();
            protect_thread();
            (next, reader) = Python::attach(|py| {
                py.check_signals()?;
                interruptible::wait_for(py, self.is_remote, move || (reader.next(), reader))
            })?;
        } else {
            next = reader.next();
        }
        if reader.gaps().len().min(errors::MAX_WARNINGS) > self.warned || rebuilt::is_any_waiting()
        {
            protect_thread();
            Python::try_attach(|py| errors::warn_of_gaps(py, reader.gaps(), &mut self.warned))
                .transpose()?;
        }
        self.reader = Some(reader);
        Ok(next)
    }
}

/// A consumer's own threads get no signals, and waiting for the GIL would only hold them up.
fn is_python_thread() -> bool {
    // SAFETY: both calls only read, and may be made at any time without the GIL.
    unsafe {
        pyo3::ffi::Py_IsInitialized() != 0 && !pyo3::ffi::PyGILState_GetThisThreadState().is_null()
    }
}

impl Iterator for Stream {
    type Item = std::result::Result<RecordBatch, ArrowError>;

    /// The interface carries only the text of an exception, as a C string.
    fn next(&mut self) -> Next {
        self.advance().unwrap_or_else(|raised| {
            Some(Err(ArrowError::ExternalError(raised.to_string().replace('\0', "\\0").into())))
        })
    }
}

impl RecordBatchReader for Stream {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
