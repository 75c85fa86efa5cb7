//! Writes the rows of record batches as records.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Schema};
use recshard::{Encoding, Error, ErrorKind, Result, Writer};

use crate::milliseconds::batch_without_seconds;
use crate::table::Table;
use crate::{BatchRecords, Note, extensions};

/// The encoding for a writer of such batches. It is [`Encoding::Fields`], unless their one column
/// holds the whole records that a [`ViewReader`](crate::ViewReader) read.
pub fn encoding_of(schema: &Schema) -> Encoding {
    match &schema.fields()[..] {
        [column] => match Note::attached_to(column) {
            Some(Note::Records { encoding, .. }) => encoding.parse().unwrap_or_default(),
            _ => Encoding::Fields,
        },
        _ => Encoding::Fields,
    }
}

/// Writes a record for each row, one batch at a time, and leaves `writer` to be finished.
///
/// If the writer's encoding is [`Encoding::Fields`], each column is a field, as [`BatchRecords`]
/// describes. The records are those that a Parquet file of the batches gives, so times in seconds
/// become milliseconds. For any other encoding there must be one column, of bytes or text.
pub fn write(writer: &mut Writer, batches: impl RecordBatchReader) -> Result<()> {
    check_names(&batches.schema())?;
    let mut table = TableStream::new(&batches.schema(), None)?;
    for batch in batches {
        write_batch(writer, table.complete(batch.map_err(from_reader)?)?, &[])?;
    }
    table.finish()
}

/// Gives the batches of a stream the values that a Parquet file of them would have.
#[derive(Debug)]
pub struct TableStream {
    /// What the schema says about the table.
    pub table: Table,
    rows: u64,
}

impl TableStream {
    /// `rows` is the number of rows in the stream, if that is known.
    pub fn new(schema: &Schema, rows: Option<u64>) -> Result<Self> {
        let table = Table::new(schema, rows, &[]).map_err(|error| error.about("column"))?;
        Ok(Self { table, rows: 0 })
    }

    /// Changes the next batch.
    pub fn complete(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let first_row = self.rows;
        self.rows += batch.num_rows() as u64;
        let batch = self.table.complete(batch, first_row);
        batch_without_seconds(batch.map_err(|error| error.about("column"))?)
    }

    /// Checks the table after its last batch.
    pub fn finish(&self) -> Result<()> {
        self.table.check_end(self.rows).map_err(|error| error.about("column"))
    }
}

/// The error of a [`ViewReader`](crate::ViewReader) comes back as it was.
fn from_reader(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, cause) => cause.into(),
        ArrowError::ExternalError(cause) => std::io::Error::other(cause).into(),
        other => std::io::Error::other(other).into(),
    }
}

/// Fails if the columns cannot be the fields of a record.
pub fn check_names(schema: &Schema) -> Result<()> {
    let mut names = HashSet::new();
    match schema.fields().iter().find(|column| !names.insert(column.name())) {
        Some(column) => {
            let problem = format!("two columns have the name {:?}; rename one", column.name());
            Err(Error::new(ErrorKind::InvalidArgument, problem))
        }
        None => Ok(()),
    }
}

/// Writes the rows of one batch. A column with a note becomes the field that the note describes.
pub fn write_batch(writer: &mut Writer, batch: RecordBatch, notes: &[Note]) -> Result<()> {
    if writer.encoding() != Encoding::Fields {
        return write_whole_records(writer, &batch);
    }
    let rows = batch.num_rows();
    let batch = extensions::decode(batch).map_err(|error| error.about("column"))?;
    let mut records = BatchRecords::new(batch, notes);
    for row in 0..rows {
        match records.get(row) {
            Ok(record) => writer.write(record)?,
            Err(error) => return Err(writer.refusal(explain(error).about("column"))),
        }
    }
    Ok(())
}

fn explain(mut error: crate::Error) -> crate::Error {
    if error.kind == crate::ErrorKind::Mismatch {
        // The path of a column is its name, and the rest says where in the cell.
        let inner = error.path.split_off(error.path.len().min(1)).join(".");
        error.message = format!(
            "a value does not fit the field that it was read from ({inner}{}{}); make it fit, or \
             have the column written as it is: rename it in Dask, or clear its metadata in Spark \
             or Arrow",
            if inner.is_empty() { "" } else { ": " },
            error.message
        );
    }
    error
}

fn write_whole_records(writer: &mut Writer, batch: &RecordBatch) -> Result<()> {
    for row in 0..batch.num_rows() {
        let cell = match batch.columns() {
            [column] if column.is_valid(row) => bytes(column, row),
            _ => None,
        };
        let Some(record) = cell else {
            let encoding = writer.encoding();
            let problem =
                format!("{encoding} records need one column of bytes or text, without nulls");
            return Err(writer.refusal(Error::new(ErrorKind::InvalidRecord, problem)));
        };
        writer.write(record)?;
    }
    Ok(())
}

fn bytes(column: &dyn Array, row: usize) -> Option<&[u8]> {
    Some(match column.data_type() {
        DataType::Binary => column.as_binary::<i32>().value(row),
        DataType::LargeBinary => column.as_binary::<i64>().value(row),
        DataType::BinaryView => column.as_binary_view().value(row),
        DataType::Utf8 => column.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => column.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => column.as_string_view().value(row).as_bytes(),
        _ => return None,
    })
}
