//! Passes Arrow batches and streams to and from Python without a copy, by Arrow's PyCapsule
//! interface. Notes travel as JSON.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use arrow_array::ffi::{self, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use recshard::internal::Features;
use recshard_arrow::internal::{ImportedStream, TableStream, check_for_nul};
use recshard_arrow::{BatchBuilder, Note, Types, ViewReader};

use crate::dataset::Dataset;
use crate::errors::{self, Failure, Result};
use crate::gil::GilCell;
use crate::shutdown::protect_thread;
use crate::{decode, interruptible};

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

type Capsule<'py> = Bound<'py, PyCapsule>;

fn cannot_pass(error: ArrowError) -> Failure {
    errors::new("RecordError", format_args!("the columns cannot pass as an Arrow batch: {error}"))
}

/// A batch that `pyarrow.record_batch` and its like can take.
#[pyclass(module = "recshard", frozen)]
pub struct ArrowBatch(pub RecordBatch);

#[pymethods]
impl ArrowBatch {
    /// The interface lets a producer ignore `requested_schema`.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<(Capsule<'py>, Capsule<'py>)> {
        drop(requested_schema);
        let schema = export_schema(py, self.0.schema_ref())?;
        let array = ffi::FFI_ArrowArray::new(&StructArray::from(self.0.clone()).into_data());
        Ok((schema, PyCapsule::new_with_value(py, array, ARRAY)?))
    }
}

/// Dropping a capsule's structure releases it, unless a consumer has moved it out.
pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> Result<Capsule<'py>> {
    check_for_nul(schema.fields())?;
    let schema = FFI_ArrowSchema::try_from(schema).map_err(cannot_pass)?;
    Ok(PyCapsule::new_with_value(py, schema, SCHEMA)?)
}

/// A producer may answer a request for other types with its own, which the consumer then casts.
/// It must refuse one that cannot describe the same data.
pub fn export_stream<'py>(
    py: Python<'py>,
    dataset: &Dataset,
    requested_schema: Option<&Capsule>,
) -> Result<Capsule<'py>> {
    let batches = Stream::new(py, dataset)?;
    let schema = batches.schema();
    check_for_nul(schema.fields())?;
    if let Some(capsule) = requested_schema {
        let requested = capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>();
        // SAFETY: by the interface, a capsule of this name holds a schema. It outlives this block.
        let requested = Schema::try_from(unsafe { requested.as_ref() }).map_err(cannot_pass)?;
        let (wanted, own) = (requested.fields().len(), schema.fields().len());
        if wanted != own {
            return Err(errors::argument(format_args!(
                "the requested schema has {wanted} columns, and the dataset {own}; \
                 choose columns with select_columns"
            )));
        }
    }
    Ok(PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)?)
}

pub fn parse_notes(notes: &str) -> Result<Vec<Note>> {
    serde_json::from_str(notes)
        .map_err(|error| errors::argument(format_args!("not the notes of columns: {error}")))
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
        let (reader, warned) = &mut *self.state.borrow(py)?;
        let batch = interruptible::lend(py, self.is_remote, reader, ViewReader::next_batch)?;
        errors::warn_of_gaps(py, reader.as_ref().map_or(&[], |reader| reader.gaps()), warned)?;
        Ok(batch?.map(ArrowBatch))
    }
}

/// The batches of an object that has `__arrow_c_stream__`, for `Writer._write_batch`.
#[pyclass(module = "recshard", frozen)]
pub struct ArrowInput {
    stream: GilCell<ImportedStream>,
    /// `None` for a stream of single values.
    schema: Option<Schema>,
}

#[pymethods]
impl ArrowInput {
    #[new]
    fn new(source: &Bound<PyAny>) -> Result<Self> {
        protect_thread();
        let capsule = source.call_method0("__arrow_c_stream__")?;
        let capsule = capsule.cast::<PyCapsule>().map_err(PyErr::from)?;
        let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
        // SAFETY: by the interface, a capsule of this name holds a stream, and the capsule outlives
        // this block. `from_raw` moves the stream out and marks the original as released, so that
        // its capsule does not free it again.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
        let stream = source.py().detach(|| ImportedStream::new(stream))?;
        let schema = stream.schema().cloned();
        Ok(Self { stream: GilCell::new(stream), schema })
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
        protect_thread();
        let stream = &mut *self.stream.borrow(py)?;
        // The producer may need the GIL.
        py.detach(|| Ok(stream.next_batch()?.map(ArrowBatch)))
    }
}

/// Gives the batches of one table the values that a Parquet file of it would have.
///
/// first: a stream with the table's schema. rows: how many the table has, if that is known.
#[pyclass(module = "recshard", frozen)]
pub struct ArrowTable(GilCell<TableStream>);

#[pymethods]
impl ArrowTable {
    #[new]
    fn new(first: &ArrowInput, rows: Option<u64>) -> Result<Self> {
        let schema = first.schema.as_ref().ok_or_else(|| errors::argument("this is no table"))?;
        Ok(Self(GilCell::new(TableStream::new(schema, rows)?)))
    }

    /// The names of the columns, with that of an index.
    #[getter]
    fn names(&self, py: Python) -> Result<Vec<String>> {
        Ok(self.0.borrow(py)?.table.names.clone())
    }

    /// What the user should know about the table.
    #[getter]
    fn warning(&self, py: Python) -> Result<Option<String>> {
        Ok(self.0.borrow(py)?.table.warning.clone())
    }

    /// The note `features` for the records of this table, after records that have the note `earlier`.
    fn features(&self, py: Python, earlier: Option<&str>) -> Result<Option<String>> {
        let earlier = earlier.and_then(|note| Features::parse(note.as_bytes()));
        let mut features = earlier.unwrap_or_default();
        features.join(&self.0.borrow(py)?.table.features).map_err(|problem| {
            errors::argument(format_args!("{problem}; convert each split apart"))
        })?;
        Ok((!features.is_empty()).then(|| features.to_json()))
    }

    /// Changes the next batch.
    fn complete(&self, py: Python, batch: &ArrowBatch) -> Result<ArrowBatch> {
        protect_thread();
        let table = &mut *self.0.borrow(py)?;
        Ok(ArrowBatch(py.detach(|| table.complete(batch.0.clone()))?))
    }

    /// Checks the table after its last batch.
    fn finish(&self, py: Python) -> Result<()> {
        Ok(self.0.borrow(py)?.finish()?)
    }
}

/// Taking the GIL can cost milliseconds, so a local stream looks for signals only this often.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Next = Option<std::result::Result<RecordBatch, ArrowError>>;

/// A dataset as an Arrow C stream. Its consumer calls it from any thread, with or without the GIL.
struct Stream {
    schema: SchemaRef,
    /// `None` once Python has raised, which no stream survives.
    reader: Option<Box<ViewReader>>,
    is_remote: bool,
    warned: usize,
    checked: Instant,
}

impl Stream {
    fn new(py: Python, dataset: &Dataset) -> Result<Self> {
        let notes = dataset.scan(py, recshard_arrow::columns)?;
        let reader = ViewReader::with_notes(&dataset.inner, notes, Types::NoHalfFloats)?;
        Ok(Self {
            schema: reader.schema(),
            reader: Some(reader.into()),
            is_remote: dataset.inner.is_remote(),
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
        if reader.gaps().len().min(errors::MAX_WARNINGS) > self.warned
            || errors::is_any_warning_waiting()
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
