//! Arrow's C stream interface, for the bindings: checks what comes in, and what can go out.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{Array, ArrayReader, RecordBatch};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Fields, Schema};
use recshard::{Error, ErrorKind, Result};

use crate::null_arrays;
use crate::writer::check_names;

/// The batches of a stream that another library produces. `arrow_array` takes such arrays on trust,
/// so their offsets, keys and text are checked here before anything reads them.
pub struct ImportedStream {
    reader: ArrayStreamReader,
    schema: Option<Schema>,
}

impl ImportedStream {
    /// Takes the stream over. This and [`next_batch`](Self::next_batch) call the producer.
    pub fn new(stream: FFI_ArrowArrayStream) -> Result<Self> {
        let reader = ArrayStreamReader::try_new(null_arrays::without_buffers(stream));
        let reader = reader.map_err(|error| cannot_pass(ErrorKind::InvalidArgument, error))?;
        let schema = match reader.field().data_type() {
            DataType::Struct(columns) => {
                Some(Schema::new_with_metadata(columns.clone(), reader.field().metadata().clone()))
            }
            _ => None,
        };
        schema.iter().try_for_each(check_names)?;
        Ok(Self { reader, schema })
    }

    /// The columns, or `None` for a stream of single values, which has no batches.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    /// A failure of the producer is [`ErrorKind::Io`].
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.schema.is_none() {
            let problem = "the Arrow stream has single values, not columns; make a table of them";
            return Err(Error::new(ErrorKind::InvalidArgument, problem));
        }
        let failed = |error| Error::new(ErrorKind::Io, format!("the Arrow stream failed: {error}"));
        let Some(rows) = self.reader.next().transpose().map_err(failed)? else { return Ok(None) };
        check_values(&rows.to_data())
            .map_err(|error| cannot_pass(ErrorKind::InvalidRecord, error))?;
        match rows.as_struct_opt() {
            Some(rows) if rows.null_count() == 0 => Ok(Some(rows.into())),
            _ => Err(Error::new(
                ErrorKind::InvalidRecord,
                "a whole row of the Arrow stream is null; drop it",
            )),
        }
    }
}

fn cannot_pass(kind: ErrorKind, error: ArrowError) -> Error {
    Error::new(kind, format!("the columns cannot pass as an Arrow batch: {error}"))
}

/// Unlike `validate_full` this allows a null in a column that is declared to have none, as pyarrow does.
fn check_values(data: &ArrayData) -> Result<(), ArrowError> {
    data.validate()?;
    data.validate_values()?;
    data.child_data().iter().try_for_each(check_values)
}

/// Fails if the columns cannot be exported, since names are C strings in the interface.
pub fn check_for_nul(fields: &Fields) -> Result<()> {
    for field in fields {
        let mut inner = field.data_type();
        while let DataType::List(item) = inner {
            inner = item.data_type();
        }
        if field.name().contains('\0') {
            let name = field.name();
            let problem = format!(
                "the name {name:?} has a NUL character, which no column can have; leave it out"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, problem));
        } else if let DataType::Struct(members) = inner {
            check_for_nul(members)?;
        }
    }
    Ok(())
}
