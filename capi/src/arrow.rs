//! Reads and writes through the Arrow C stream interface.

use std::ffi::c_int;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use recshard_arrow::ViewReader;
use recshard_arrow::internal::{ImportedStream, TableStream, check_for_nul, write_batch};

use crate::dataset::DatasetHandle;
use crate::pointers::{exclusive, output, shared};
use crate::status::guard;
use crate::writer::WriterHandle;

/// Streams the dataset as Arrow batches, with a column for each field. The caller owns `*out`, and
/// calls its `release`. Threads may share the dataset, but one at a time may use the stream.
///
/// Damage is EINVAL from `get_next` and a failure to read is EIO. `get_last_error` names the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_arrow_stream(
    dataset: *const DatasetHandle,
    out: *mut FFI_ArrowArrayStream,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (out, handle) = unsafe {
            (output(out, FFI_ArrowArrayStream::empty(), "out")?, shared(dataset, "dataset")?)
        };
        let reader = ViewReader::new(&handle.dataset)?;
        check_for_nul(reader.schema().fields())?;
        *out = FFI_ArrowArrayStream::new(Box::new(reader));
        Ok(())
    })
}

/// Adds a record for each row of `stream`, and releases the stream, even if it fails. With
/// "encoding=fields" each column is a field, and otherwise the one column holds whole records. After
/// an error some rows may be written, so abort the writer. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_write_arrow(
    writer: *mut WriterHandle,
    stream: *mut FFI_ArrowArrayStream,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (stream, writer) = unsafe {
            (
                FFI_ArrowArrayStream::from_raw(exclusive(stream, "stream")?),
                exclusive(writer, "writer")?,
            )
        };
        let mut batches = ImportedStream::new(stream)?;
        let Some(schema) = batches.schema() else { return Ok(batches.next_batch().map(drop)?) };
        let mut table = TableStream::new(schema, None)?;
        while let Some(batch) = batches.next_batch()? {
            write_batch(&mut writer.0, table.complete(batch)?, &[])?;
        }
        Ok(table.finish()?)
    })
}
