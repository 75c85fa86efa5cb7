//! Datasets as Arrow batches and back, for `recshard._arrow`. Notes travel as JSON.

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use pyo3::prelude::*;
use recshard_arrow::internal::{ImportedStream, batch_without_seconds};
use recshard_arrow::{BatchBuilder, Note, Types, ViewReader};

use crate::arrow_capsule::{self, ArrowBatch};
use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::gil_cell::GilCell;
use crate::{decode, interruptible};

pub fn parse_notes(notes: &str) -> Result<Vec<Note>> {
    serde_json::from_str(notes)
        .map_err(|error| errors::argument(format_args!("not the notes of columns: {error}")))
}

/// Whether the path names something in an object store or on a web server.
#[pyfunction]
pub fn is_remote(path: PathBuf) -> bool {
    recshard::internal::local_path(&path).is_none()
}

/// One note for each column of the dataset.
#[pyfunction]
pub fn arrow_notes<'py>(py: Python<'py>, dataset: &Dataset) -> Result<Bound<'py, PyAny>> {
    let view = &dataset.inner;
    let Some(notes) =
        Note::all(view.encoding(), view.fields(), view.stored_len().unwrap_or(view.len()))
    else {
        return Err(errors::argument(
            "the columns are unknown without a manifest; open the dataset's folder, \
             or make one with `recshard convert`",
        ));
    };
    Ok(decode::json(py, &serde_json::json!(notes))?)
}

/// A batch with the columns of these notes, and no rows.
#[pyfunction]
pub fn empty_arrow_batch(notes: &str) -> Result<ArrowBatch> {
    let schema = BatchBuilder::new(&parse_notes(notes)?, Types::Spark).schema();
    Ok(ArrowBatch(RecordBatch::new_empty(schema)))
}

/// An iterator over a dataset as batches of Spark's types, with a column for each note. Unlike a
/// C stream, it raises errors as themselves.
#[pyclass(module = "recshard", frozen)]
pub struct ArrowBatches {
    /// The reader, unless it was interrupted, and how many of its gaps were warned of.
    state: GilCell<(Option<Box<ViewReader>>, usize)>,
    is_remote: bool,
}

#[pymethods]
impl ArrowBatches {
    #[new]
    fn new(dataset: &Dataset, notes: &str) -> Result<Self> {
        let reader = ViewReader::with_notes(&dataset.inner, parse_notes(notes)?, Types::Spark)?;
        let state = GilCell::new((Some(reader.into()), 0));
        Ok(Self { state, is_remote: dataset.inner.is_remote() })
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python) -> Result<Option<ArrowBatch>> {
        let (home, warned) = &mut *self.state.borrow(py)?;
        py.check_signals()?;
        let mut reader = home.take().ok_or_else(interruptible::was_interrupted)?;
        let work = move || (reader.next_batch(), reader);
        let (batch, reader) = interruptible::wait_for(py, self.is_remote, work)?;
        errors::warn_of_gaps(py, home.insert(reader).gaps(), warned)?;
        Ok(batch?.map(ArrowBatch))
    }
}

/// The batches of an object that has `__arrow_c_stream__`, for `Writer._write_batch`.
///
/// as_parquet: give the values that a Parquet file of the batches would.
#[pyclass(module = "recshard", frozen)]
pub struct ArrowInput {
    stream: GilCell<ImportedStream>,
    /// `None` for a stream of single values.
    schema: Option<Schema>,
    as_parquet: bool,
}

#[pymethods]
impl ArrowInput {
    #[new]
    #[pyo3(signature = (source, as_parquet=false))]
    fn new(source: &Bound<PyAny>, as_parquet: bool) -> Result<Self> {
        crate::shutdown::protect_thread();
        let stream = arrow_capsule::import_stream(source)?;
        let schema = stream.schema().cloned();
        Ok(Self { stream: GilCell::new(stream), schema, as_parquet })
    }

    /// The names of the columns, or None if this is no table.
    #[getter]
    fn names(&self) -> Option<Vec<&String>> {
        Some(self.schema.as_ref()?.fields().iter().map(|column| column.name()).collect())
    }

    /// The encoding that the columns call for.
    #[getter]
    fn encoding(&self) -> Option<&'static str> {
        Some(recshard_arrow::encoding_of(self.schema.as_ref()?).name())
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python) -> Result<Option<ArrowBatch>> {
        crate::shutdown::protect_thread();
        let stream = &mut *self.stream.borrow(py)?;
        // The producer may need the GIL.
        py.detach(|| {
            Ok(match stream.next_batch()? {
                Some(batch) if self.as_parquet => Some(ArrowBatch(batch_without_seconds(batch)?)),
                batch => batch.map(ArrowBatch),
            })
        })
    }
}
