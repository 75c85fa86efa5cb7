//! What Parquet and Arrow inputs share: the choice of columns, and a record for each row of a batch.

use std::error::Error as StdError;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use recshard::Cancel;
use recshard::fields::{self, Value};
use recshard_arrow::internal::Table;
use recshard_arrow::{BatchRecords, ErrorKind};

use crate::error::{Error, Result};
use crate::input::Sink;
use crate::options::Options;
use crate::panics;
use crate::row_error::RowError;

pub type Failure = Box<dyn StdError>;

/// Turns a panic in `step` into an error, since the decoders panic on some damaged files.
pub fn catch_panic<T>(step: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    panics::catch(step).unwrap_or_else(|| Err("its contents contradict each other".into()))
}

/// Chooses the columns that `--fields` needs, and tells the sink their names and features. `rows` is
/// the number of rows, if that is known.
pub fn open_table(
    input: &str,
    schema: &Schema,
    rows: Option<u64>,
    options: &Options,
    sink: &mut dyn Sink,
) -> Result<Table> {
    let table = Table::new(schema, rows, &options.fields).map_err(|error| refusal(input, error))?;
    sink.note_columns(&Vec::from_iter(table.names.iter().map(String::as_str)));
    sink.note_features(&table.features);
    table.warning.iter().for_each(|warning| sink.warn(warning));
    Ok(table)
}

/// The error for a column that cannot be stored. `problem` ends by advising to leave it out.
pub fn refusal(input: &str, problem: impl Display) -> Error {
    Error::data(format!("{input}: {problem} (--fields)"))
}

/// Applies [`Table::complete`] to a batch that a decoder has made of a file that may be damaged.
pub fn complete(input: &str, table: &Table, batch: RecordBatch, row: u64) -> Result<RecordBatch> {
    match panics::catch(|| table.complete(batch, row)) {
        Some(completed) => completed.map_err(|error| refusal(input, error)),
        None => Err(Error::data(format!("{input}: the file is damaged; get a fresh copy"))),
    }
}

/// Gives the rows of one input's batches to a sink.
#[derive(Clone)]
pub struct Rows {
    input: Arc<str>,
    /// Whether lists of numbers become arrays.
    arrays: bool,
    cancel: Cancel,
    /// How many rows there have been.
    pub count: u64,
    /// Whether the user knows that some cells stay lists.
    pub has_warned: bool,
}

impl Rows {
    pub fn new(input: &str, options: &Options) -> Self {
        let (arrays, cancel) = (options.arrays, options.cancel.clone());
        Self { input: input.into(), arrays, cancel, count: 0, has_warned: false }
    }

    pub fn emit(
        &mut self,
        batch: RecordBatch,
        rows: Range<usize>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if self.count == 0 && !rows.is_empty() && !self.arrays {
            suggest_arrays(&batch, sink);
        }
        let mut records = match self.arrays {
            true => BatchRecords::with_arrays(batch),
            false => BatchRecords::new(batch, &[]),
        };
        let arrays: Vec<String> = records.array_columns().map(String::from).collect();
        let input = self.input.clone();
        for row in rows {
            self.cancel.check()?;
            let number = self.count;
            let place = format_args!("{input}: row {number}");
            // Moving the borrow into the closure lets the record outlive it.
            let records = &mut records;
            match panics::catch(|| std::convert::identity(records).get(row)) {
                Some(Ok(record)) => {
                    self.warn_of_lists(record, &arrays, sink);
                    sink.record(record)?;
                }
                Some(Err(error)) if error.kind == ErrorKind::NoMemory => {
                    sink.reject_row(place, RowError::NoMemory)?;
                }
                Some(Err(error)) => sink.reject_row(place, RowError::Invalid(error.to_string()))?,
                None => {
                    let problem = "the file is damaged; get a fresh copy";
                    return Err(RowError::Invalid(problem.into()).at(place));
                }
            }
            self.count += 1;
        }
        Ok(())
    }

    /// Reports the first cell that could not become the array that its column calls for.
    fn warn_of_lists(&mut self, record: &[u8], arrays: &[String], sink: &mut dyn Sink) {
        let is_list =
            |name: &&String| matches!(fields::get(record, name), Ok(Some(Value::List(_))));
        if !self.has_warned
            && let Some(name) = arrays.iter().find(is_list)
        {
            self.has_warned = true;
            sink.warn(&format!(
                "row {}: {name:?} holds a null or lists that differ in length, so it and cells \
                 like it stay lists",
                self.count
            ));
        }
    }
}

fn suggest_arrays(batch: &RecordBatch, sink: &mut dyn Sink) {
    let plain = BatchRecords::new(batch.clone(), &[]);
    let with_arrays = BatchRecords::with_arrays(batch.clone());
    let is_list = |name: &&str| plain.array_columns().all(|tensor| tensor != *name);
    if let Some(name) = with_arrays.array_columns().find(is_list) {
        sink.warn(&format!("{name:?} holds lists of numbers; --arrays stores them as arrays"));
    }
}
