//! Passes record batches to and from Python without a copy, by Arrow's PyCapsule interface.

use std::ffi::CStr;

use arrow_array::ffi::{self, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow_schema::{ArrowError, Schema};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use recshard_arrow::internal::{ImportedStream, check_for_nul};

use crate::errors::{self, Failure, Result};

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
    batches: impl RecordBatchReader + Send + 'static,
    requested_schema: Option<&Capsule>,
) -> Result<Capsule<'py>> {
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

/// The stream of an object that has `__arrow_c_stream__`.
pub fn import_stream(source: &Bound<PyAny>) -> Result<ImportedStream> {
    let capsule = source.call_method0("__arrow_c_stream__")?;
    let capsule = capsule.cast::<PyCapsule>().map_err(PyErr::from)?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: by the interface, a capsule of this name holds a stream, and the capsule outlives
    // this block. `from_raw` moves the stream out and marks the original as released, so that its
    // capsule does not free it again.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    Ok(source.py().detach(|| ImportedStream::new(stream))?)
}
