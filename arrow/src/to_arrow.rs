//! Fills Arrow's columns from records.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions, make_array};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use recshard::fields::{Array, Element, Map, Value};
use recshard::internal::{CellKind, Cells, Shape, StoredValue, cast};

use crate::buffers::Buffers;
use crate::exact::{self, NOT_A_TIME};
use crate::form::{self, Form, Member, Members};
use crate::{Error, Note, Result, Types, json};

const FULL_ROWS: usize = 8192;
const FULL_BYTES: usize = 8 << 20;
/// The columns are measured whenever records and their nulls have added about this many bytes.
const MEASURING_INTERVAL: usize = 16 << 10;

/// Collects records into record batches. Each thread that converts has one of its own.
#[derive(Debug)]
pub struct BatchBuilder {
    schema: SchemaRef,
    /// Finds the field of each column. `None` if the one column holds whole records.
    shape: Option<Shape>,
    columns: Vec<(Member, Buffers)>,
    rows: usize,
    bytes: usize,
    row_size: usize,
    /// The size of the columns when they were last measured, and an estimate of what has come since.
    measured: usize,
    unmeasured: usize,
    failure: Option<Error>,
}

impl BatchBuilder {
    /// A builder with a column for each note, in that order. Other fields are stepped over.
    ///
    /// Except for Spark, a column whose type does not say all about its field has its note
    /// as metadata, which [`BatchRecords`](crate::BatchRecords) follows.
    pub fn new(notes: &[Note], types: Types) -> Self {
        let mut fields = Vec::new();
        for note in notes {
            let field = Field::new(note.name(), Member::of(note).form.data_type(types), true);
            fields.push(if types == Types::Spark { field } else { note.attach(field) });
        }
        Self::with_schema(notes, Arc::new(Schema::new(fields)))
    }

    /// `schema` is that of another builder with these notes.
    pub(crate) fn with_schema(notes: &[Note], schema: SchemaRef) -> Self {
        let buffers = schema.fields().iter().map(|field| Buffers::new(field.data_type()));
        let columns = Vec::from_iter(notes.iter().map(Member::of).zip(buffers));
        let row_size = columns.iter().map(|(_, column)| column.null_size()).sum();
        let has_fields = !matches!(notes, [Note::Records { .. }]);
        let shape = has_fields.then(|| Shape::new(notes.iter().map(Note::name)));
        Self {
            schema,
            shape,
            columns,
            rows: 0,
            bytes: 0,
            row_size,
            measured: 0,
            unmeasured: 0,
            failure: None,
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Whether it is time to [`finish`](Self::finish), which is at 8,192 records, or 8 MiB of
    /// records or of columns.
    pub fn is_full(&self) -> bool {
        self.rows >= FULL_ROWS || self.bytes.max(self.output_size()) >= FULL_BYTES
    }

    /// Adds a record as a row. A value takes the type of its note where that is exact, as an integer
    /// among floats does, and is otherwise an error.
    ///
    /// A failure can leave half a row behind, so every later call repeats the error.
    pub fn push(&mut self, record: &[u8]) -> Result<()> {
        self.check()?;
        self.rows += 1;
        self.bytes += record.len();
        self.push_row(record).inspect_err(|error| self.failure = Some(error.clone()))?;
        self.unmeasured += record.len() + self.row_size;
        if self.unmeasured >= MEASURING_INTERVAL {
            self.measured = self.columns.iter().map(|(_, column)| column.size()).sum();
            self.unmeasured = 0;
        }
        Ok(())
    }

    /// About how many bytes the columns take. Sparse records take far more there than they do stored.
    pub(crate) fn output_size(&self) -> usize {
        self.measured + self.unmeasured
    }

    /// How many bytes a row of nulls takes.
    pub(crate) fn row_size(&self) -> usize {
        self.row_size
    }

    /// The size of the records since the last batch.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes room for `bytes` of further records, if they are like those so far, but not for more
    /// than `limit` bytes of columns.
    pub(crate) fn reserve(&mut self, bytes: usize, limit: usize) {
        let most = limit as f64 / self.output_size().max(1) as f64;
        let times = most.min(1.1 * bytes as f64 / self.bytes.max(1) as f64);
        self.columns.iter_mut().for_each(|(_, column)| column.reserve(times));
    }

    /// The rows since the last call, as a batch.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        self.check()?;
        self.take_batch().map_err(Error::invalid)
    }

    /// A batch of the cells of each column, of which there must be some. It takes their memory.
    pub(crate) fn batch_of_cells(mut self, all: &mut [Cells]) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        for ((member, column), cells) in self.columns.iter_mut().zip(all) {
            let words = match member.form {
                Form::Float => cells.take_words(CellKind::Float),
                Form::Int => cells.take_words(CellKind::Int),
                _ => None,
            };
            let array = match words {
                Some(words) => column.of_words(words, &cells.kinds),
                None => {
                    let push = |row| push_member(column, member, cells.value(row)?);
                    (0..cells.kinds.len()).try_for_each(push)?;
                    column.finish()
                }
            };
            arrays.push(make_array(array.map_err(Error::invalid)?));
        }
        RecordBatch::try_new(self.schema, arrays).map_err(Error::invalid)
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn push_row(&mut self, record: &[u8]) -> Result<()> {
        let Some(shape) = &mut self.shape else { return self.columns[0].1.push_bytes(record) };
        let row = shape.read(record)?;
        for (place, (member, column)) in self.columns.iter_mut().enumerate() {
            // The most common cells take no call.
            if matches!(member.form, Form::Float)
                && let Some(float) = row.stored(place).and_then(StoredValue::plain_float)
                && column.push_if_room(float.to_le_bytes())
            {
                continue;
            }
            let pushed = match (&member.form, row.get(place)?) {
                (Form::Int, Some(Value::Int(int))) if int <= i64::MAX.into() => {
                    column.push_fixed(&(int as i64).to_le_bytes(), 1)
                }
                (_, value) => push_member(column, member, value),
            };
            if let Err(error) = pushed {
                return Err(error.in_field(self.schema.field(place).name()));
            }
        }
        Ok(())
    }

    fn take_batch(&mut self) -> Result<RecordBatch, ArrowError> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        (self.rows, self.bytes, self.measured, self.unmeasured) = (0, 0, 0, 0);
        let columns = self.columns.iter_mut().map(|(_, column)| column.finish().map(make_array));
        let columns = columns.collect::<Result<_, _>>()?;
        RecordBatch::try_new_with_options(self.schema(), columns, &options)
    }
}

/// The members and the map are both sorted by name, so one pass pairs them.
fn push_members(columns: &mut [Buffers], members: &Members, map: Map) -> Result<()> {
    let mut entries = map.iter().peekable();
    for (column, (name, member)) in columns.iter_mut().zip(members) {
        while entries.next_if(|entry| entry.0 < name.as_str()).is_some() {}
        let value = entries.next_if(|entry| entry.0 == name).map(|(_, value)| value);
        push_member(column, member, value).map_err(|error| error.in_field(name))?;
    }
    Ok(())
}

#[inline(never)]
fn push_member(column: &mut Buffers, member: &Member, value: Option<Value>) -> Result<()> {
    match value {
        None => column.push_null(),
        Some(Value::Null) if member.null_is_absent && matches!(member.form, Form::Json) => {
            column.push_bytes(b"null")
        }
        Some(value) => push(column, &member.form, value),
    }
}

fn push(column: &mut Buffers, form: &Form, value: Value) -> Result<()> {
    match (form, value) {
        (_, Value::Null) => column.push_null(),
        (Form::Bool, Value::Bool(truth)) => column.push_int(truth.into()),
        (Form::Int, Value::Int(int)) if int <= i64::MAX.into() => {
            column.push_fixed(&(int as i64).to_le_bytes(), 1)
        }
        (Form::Unsigned, Value::Int(int)) if int >= 0 || column.width() > 8 => column.push_int(int),
        (Form::Unsigned, Value::Int(_)) => Err(Error::invalid(
            "it has both negative integers and some of 2^63 or more, which no 64-bit column holds",
        )),
        (Form::Float, Value::Float(float)) => column.push_fixed(&float.to_le_bytes(), 1),
        (Form::Text, Value::Text(text)) => column.push_bytes(text.as_bytes()),
        (Form::Bytes, Value::Bytes(bytes)) => column.push_bytes(bytes),
        (Form::Json, value) => column.push_bytes(json::to_string(value).as_bytes()),
        (Form::Array { dtype, shape }, Value::Array(array))
            if array.dtype().name() == dtype && array.shape().count() == shape.len() =>
        {
            push_array(column, array)
        }
        (Form::List(form), Value::List(list)) => {
            let mut length = 0;
            for item in list.iter() {
                push(&mut column.children[0], form, item)?;
                length += 1;
            }
            column.push_length(length)
        }
        (Form::Map(members), Value::Map(map)) => {
            column.push_struct();
            push_members(&mut column.children, members, map)
        }
        _ => push_cast(column, form, value),
    }
}

/// Adds a value of a column whose values only meet in its type.
fn push_cast(column: &mut Buffers, form: &Form, value: Value) -> Result<()> {
    let mismatch = || Error::mismatch("the value is not of the type that the manifest states");
    match (form, value) {
        (Form::Float, Value::Int(int)) => push(column, form, Value::Float(cast::to_float(int)?)),
        (Form::Array { dtype, shape }, Value::Array(_) | Value::List(_)) => {
            cast::to_array(value, dtype, shape, |array| {
                match array.shape().count() == shape.len() {
                    true => push_array(column, array),
                    false => Err(mismatch()),
                }
            })
        }
        (Form::List(item), Value::Array(array)) => {
            let length = cast::for_each_row(array, |row| push(&mut column.children[0], item, row))?;
            column.push_length(length)
        }
        _ => Err(mismatch()),
    }
}

fn push_array(mut column: &mut Buffers, array: Array) -> Result<()> {
    let mut count = 1;
    for length in array.shape() {
        for _ in 0..count {
            column.push_length(length)?;
        }
        count *= length;
        column = &mut column.children[0];
    }
    let (dtype, time) = (array.dtype(), form::time_dtype(&column.data_type));
    if time.is_none() && column.width() == dtype.size() {
        return column.push_fixed(array.data(), count as usize);
    }
    for element in array.elements() {
        match (element, time) {
            (Element::Int(int), _) => column.push_int(int)?,
            // Only half floats are widened.
            (Element::Float(float), _) => column.push_fixed(&(float as f32).to_le_bytes(), 1)?,
            (Element::Time(NOT_A_TIME, _) | Element::Duration(NOT_A_TIME, _), _) => {
                column.push_null()?
            }
            (Element::Time(ticks, _) | Element::Duration(ticks, _), Some(time)) => {
                let ticks = exact::time(ticks, dtype.name(), time).filter(|&ticks| {
                    column.data_type != DataType::Date32 || i32::try_from(ticks).is_ok()
                });
                let problem = "it has a time that no timestamp column can hold; \
                    read the records themselves";
                column.push_int(ticks.ok_or_else(|| Error::invalid(problem))?.into())?
            }
            _ => unreachable!("other elements have the width of their column"),
        }
    }
    Ok(())
}
