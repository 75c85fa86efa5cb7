//! Turns Arrow's values into those of `fields`.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, RecordBatch, StructArray, downcast_dictionary_array, downcast_run_array,
};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use recshard::fields::{self, Dtype, ListBuilder, MapBuilder, Value};
use recshard::internal::RowBuilder;

use crate::form::{self, Form, Members};
use crate::tensor::{self, Tensor};
use crate::{Error, ErrorKind, Note, Result, Take, Types, exact, json};

/// The rows of a record batch, as records with a field for each column.
///
/// Structs, lists and nulls keep their nesting. A map with text keys becomes a map, and any other
/// a list of its entries. Decimals become text, and times become arrays of no dimensions. Arrow's
/// fixed-shape tensors and Hugging Face's `Array2D` to `Array5D` become arrays of their shape.
#[derive(Debug)]
pub struct BatchRecords {
    rows: StructArray,
    members: Members,
    record: MapBuilder,
    /// The places of the columns in the order of their names, and a builder of those names. It is
    /// `None` unless every record has each name once.
    sorted: Option<(Vec<usize>, RowBuilder)>,
}

impl BatchRecords {
    /// A column that has a note of its name becomes the field that the note describes again.
    /// `notes` may be empty.
    pub fn new(batch: RecordBatch, notes: &[Note]) -> Self {
        let mut members = tensor::members(batch.schema_ref().fields(), false);
        members.extend(form::members(notes));
        Self::with_members(batch, members)
    }

    /// Also makes each list of numbers an array of their type. Nested lists give more dimensions.
    /// A cell that holds a null, or lists that differ in length, stays a list.
    pub fn with_arrays(batch: RecordBatch) -> Self {
        let members = tensor::members(batch.schema_ref().fields(), true);
        Self::with_members(batch, members)
    }

    fn with_members(batch: RecordBatch, members: Members) -> Self {
        let fields = batch.schema_ref().fields();
        let mut places = Vec::from_iter(0..fields.len());
        places.sort_by_key(|&place| fields[place].name());
        let builder = RowBuilder::new(places.iter().map(|&place| fields[place].name().as_str()));
        let has_all_names = members.values().all(|member| !member.null_is_absent);
        let sorted = builder.ok().filter(|_| has_all_names).map(|builder| (places, builder));
        Self { rows: batch.into(), members, record: MapBuilder::new(), sorted }
    }

    /// The names of the columns whose cells become arrays, if they can.
    pub fn array_columns(&self) -> impl Iterator<Item = &str> {
        let arrays = self.members.iter().filter(|(_, one)| matches!(one.form, Form::Tensor(_)));
        arrays.map(|(name, _)| name.as_str())
    }

    /// The record of one row. A row that fails has no effect on the others.
    ///
    /// # Panics
    /// If the batch has no such row.
    pub fn get(&mut self, row: usize) -> Result<&[u8]> {
        assert!(row < self.rows.len(), "row {row} of a batch of {}", self.rows.len());
        let Some((places, record)) = &mut self.sorted else {
            self.record.clear();
            insert_members(&self.rows, row, Some(&self.members), &mut self.record)?;
            return Ok(self.record.finish()?.as_record());
        };
        record.clear();
        let fields = self.rows.fields();
        for &place in places.iter() {
            let name = fields[place].name();
            let form = self.members.get(name).map(|member| &member.form);
            lend(self.rows.column(place), row, form, &mut |value| Ok(record.push(value)?))
                .map_err(|error| error.in_field(name))?;
        }
        Ok(record.finish())
    }
}

fn insert_members(
    columns: &StructArray,
    row: usize,
    members: Option<&Members>,
    out: &mut MapBuilder,
) -> Result<()> {
    for (field, column) in columns.fields().iter().zip(columns.columns()) {
        let name = field.name();
        let member = members.and_then(|members| members.get(name));
        if member.is_some_and(|member| member.null_is_absent) && locate(column, row).is_none() {
            continue;
        }
        let form = member.map(|member| &member.form);
        lend(column, row, form, &mut |value| Ok(out.insert(name, value)?))
            .map_err(|error| error.in_field(name))?;
    }
    Ok(())
}

/// Follows dictionaries, runs and unions to the place of a value. `None` if that is null.
fn locate(array: &dyn Array, row: usize) -> Option<(&dyn Array, usize)> {
    match array.data_type() {
        _ if array.is_null(row) => None,
        DataType::Null => None,
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => locate(array.values(), array.key(row)?),
            _ => Some((array, row))
        ),
        DataType::RunEndEncoded(..) => downcast_run_array!(
            array => locate(array.values(), array.get_physical_index(row)),
            _ => Some((array, row))
        ),
        DataType::Union(..) => {
            let union = array.as_union();
            locate(union.child(union.type_id(row)), union.value_offset(row))
        }
        _ => Some((array, row)),
    }
}

/// Gives `take` the value of a cell: in the `form` of its field if it can have that, and
/// otherwise as it is.
fn lend(array: &dyn Array, row: usize, form: Option<&Form>, take: Take) -> Result<()> {
    let Some((array, row)) = locate(array, row) else { return take(Value::Null) };
    macro_rules! get {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    // Text keeps every digit, which a float would not.
    macro_rules! decimal {
        ($type:ty) => {{
            let digits = array.as_primitive::<$type>().value_as_string(row);
            return match (form, digits.parse()) {
                (Some(Form::Int | Form::Unsigned), Ok(int)) => take(Value::Int(int)),
                _ => take(Value::Text(&digits)),
            };
        }};
    }
    if let Some(Form::Array { dtype, shape }) = form {
        return restore_array(array, row, Dtype::parse(dtype)?, shape, take);
    } else if let Some(Form::Tensor(tensor)) = form {
        return lend_tensor(array, row, tensor, take);
    } else if let Some(text) = text(array, row) {
        return match form {
            Some(Form::Json) => json::parse(text, take),
            _ => take(Value::Text(text)),
        };
    } else if let Some(items) = items(array, row) {
        return list(
            &items,
            if let Some(Form::List(item)) = form { Some(item) } else { None },
            take,
        );
    }
    use DataType as T;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let time = |ticks: i64, take: Take| {
        let dtype = Dtype::parse(form::time_dtype(array.data_type()).unwrap_or_default())?;
        take(Value::Array(fields::Array::new(dtype, &[], &ticks.to_le_bytes())?))
    };
    match array.data_type() {
        T::Boolean => take(Value::Bool(array.as_boolean().value(row))),
        T::Int8 => take(Value::Int(get!(Int8Type).into())),
        T::Int16 => take(Value::Int(get!(Int16Type).into())),
        T::Int32 => take(Value::Int(get!(Int32Type).into())),
        T::Int64 => take(Value::Int(get!(Int64Type).into())),
        T::UInt8 => take(Value::Int(get!(UInt8Type).into())),
        T::UInt16 => take(Value::Int(get!(UInt16Type).into())),
        T::UInt32 => take(Value::Int(get!(UInt32Type).into())),
        T::UInt64 => take(Value::Int(get!(UInt64Type).into())),
        T::Float16 => take(Value::Float(get!(Float16Type).into())),
        T::Float32 => take(Value::Float(get!(Float32Type).into())),
        T::Float64 => take(Value::Float(get!(Float64Type))),
        T::Binary => take(Value::Bytes(array.as_binary::<i32>().value(row))),
        T::LargeBinary => take(Value::Bytes(array.as_binary::<i64>().value(row))),
        T::BinaryView => take(Value::Bytes(array.as_binary_view().value(row))),
        T::FixedSizeBinary(_) => take(Value::Bytes(array.as_fixed_size_binary().value(row))),
        T::Decimal32(..) => decimal!(Decimal32Type),
        T::Decimal64(..) => decimal!(Decimal64Type),
        T::Decimal128(..) => decimal!(Decimal128Type),
        T::Decimal256(..) => decimal!(Decimal256Type),
        T::Date32 => time(get!(Date32Type).into(), take),
        T::Date64 => time(get!(Date64Type), take),
        T::Timestamp(Second, _) => time(get!(TimestampSecondType), take),
        T::Timestamp(Millisecond, _) => time(get!(TimestampMillisecondType), take),
        T::Timestamp(Microsecond, _) => time(get!(TimestampMicrosecondType), take),
        T::Timestamp(Nanosecond, _) => time(get!(TimestampNanosecondType), take),
        T::Time32(Second) => time(get!(Time32SecondType).into(), take),
        T::Time32(_) => time(get!(Time32MillisecondType).into(), take),
        T::Time64(Microsecond) => time(get!(Time64MicrosecondType), take),
        T::Time64(_) => time(get!(Time64NanosecondType), take),
        T::Duration(Second) => time(get!(DurationSecondType), take),
        T::Duration(Millisecond) => time(get!(DurationMillisecondType), take),
        T::Duration(Microsecond) => time(get!(DurationMicrosecondType), take),
        T::Duration(Nanosecond) => time(get!(DurationNanosecondType), take),
        T::Interval(IntervalUnit::YearMonth) => time(get!(IntervalYearMonthType).into(), take),
        T::Map(_, _) => map(&array.as_map().value(row), take),
        T::Struct(_) => {
            let members = if let Some(Form::Map(members)) = form { Some(members) } else { None };
            let mut map = MapBuilder::new();
            insert_members(array.as_struct(), row, members, &mut map)?;
            take(Value::Map(map.finish()?))
        }
        other => {
            Err(Error::invalid(format_args!("the type {other} cannot be stored; cast it first")))
        }
    }
}

/// The text in a cell, if the array is one of text.
pub(crate) fn text(array: &dyn Array, row: usize) -> Option<&str> {
    match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Some(array.as_string_view().value(row)),
        _ => None,
    }
}

/// The items in a cell, if the array is one of lists.
fn items(array: &dyn Array, row: usize) -> Option<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => Some(array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(array.as_list::<i64>().value(row)),
        DataType::ListView(_) => Some(array.as_list_view::<i32>().value(row)),
        DataType::LargeListView(_) => Some(array.as_list_view::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(array.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// Nulls and runs take no room in a batch, so a few bytes can claim any number of them.
fn check_count(items: &dyn Array) -> Result<()> {
    if items.len() > recshard::MAX_RECORD_SIZE {
        return Err(Error::invalid("the list is over the limit of 1 GiB"));
    }
    Ok(())
}

fn list(items: &dyn Array, form: Option<&Form>, take: Take) -> Result<()> {
    check_count(items)?;
    let mut list = ListBuilder::new();
    for row in 0..items.len() {
        lend(items, row, form, &mut |item| Ok(list.push(item)?))?;
    }
    take(Value::List(list.finish()))
}

/// Names are text, so a map with other keys becomes a list of its entries.
fn map(entries: &StructArray, take: Take) -> Result<()> {
    let (keys, values) = (entries.column(0), entries.column(1));
    if !matches!(nesting(keys.data_type()), (0, key) if key.is_string()) {
        return list(entries, None, take);
    }
    let mut map = MapBuilder::new();
    for row in 0..entries.len() {
        let name = locate(keys, row).and_then(|(keys, row)| text(keys, row));
        let name = name.ok_or_else(|| Error::invalid("a key of the map is null"))?;
        lend(values, row, None, &mut |value| Ok(map.insert(name, value)?))?;
    }
    take(Value::Map(map.finish()?))
}

/// Makes an array of a cell of nested lists. `noted` is the shape of the field's arrays.
fn restore_array(
    array: &dyn Array,
    row: usize,
    dtype: Dtype,
    noted: &[Option<u64>],
    take: Take,
) -> Result<()> {
    let flat = flatten(array, row, dtype, noted)?;
    take(Value::Array(fields::Array::new(dtype, &flat.shape, &flat.data)?))
}

fn lend_tensor(array: &dyn Array, row: usize, tensor: &Tensor, take: Take) -> Result<()> {
    let dtype = Dtype::parse(tensor.dtype)?;
    let mut flat = match flatten(array, row, dtype, &tensor.lengths) {
        Err(error) if error.kind == ErrorKind::Mismatch => return lend(array, row, None, take),
        flat => flat?,
    };
    if let Some(layout) = &tensor.layout {
        flat.shape = layout.arrange(&mut flat.data, dtype.size())?;
    }
    take(Value::Array(fields::Array::new(dtype, &flat.shape, &flat.data)?))
}

fn flatten<'a>(
    array: &'a dyn Array,
    row: usize,
    dtype: Dtype<'a>,
    noted: &[Option<u64>],
) -> Result<Flattener<'a>> {
    let (depth, leaf) = nesting(array.data_type());
    let mut flat = Flattener { dtype, depth, leaf, shape: Vec::new(), data: Vec::new() };
    flat.visit(array, row, 0)?;
    // An empty list hides the dimensions below it.
    let noted = if noted.len() == depth { noted } else { &[] };
    for hidden in flat.shape.len()..depth {
        flat.shape.push(noted.get(hidden).copied().flatten().unwrap_or(0));
    }
    Ok(flat)
}

/// How deep the lists of a type nest, and the type inside them.
fn nesting(data_type: &DataType) -> (usize, &DataType) {
    if let DataType::Dictionary(_, values) = data_type {
        return nesting(values);
    }
    let Some(item) = form::item_field(data_type) else { return (0, data_type) };
    let (depth, leaf) = nesting(item.data_type());
    (depth + 1, leaf)
}

/// Collects the shape and the elements of nested lists.
struct Flattener<'a> {
    dtype: Dtype<'a>,
    depth: usize,
    leaf: &'a DataType,
    shape: Vec<u64>,
    data: Vec<u8>,
}

impl Flattener<'_> {
    fn visit(&mut self, array: &dyn Array, row: usize, level: usize) -> Result<()> {
        if level == self.depth {
            return lend(array, row, None, &mut |value| self.push_element(value));
        }
        let items = locate(array, row).and_then(|(array, row)| items(array, row));
        let items = items.ok_or_else(|| Error::mismatch("a null stands for a list"))?;
        if level == self.shape.len() {
            self.shape.push(items.len() as u64);
        } else if self.shape[level] != items.len() as u64 {
            return Err(Error::mismatch("its lists differ in length"));
        }
        if self.can_copy(&items) {
            let (elements, size) = (items.to_data(), self.dtype.size());
            let bytes = &elements.buffers()[0][elements.offset() * size..][..items.len() * size];
            self.data.try_reserve(bytes.len())?;
            self.data.extend_from_slice(bytes);
            return Ok(());
        }
        check_count(&items)?;
        (0..items.len()).try_for_each(|row| self.visit(&items, row, level + 1))
    }

    /// Whether `items` are numbers whose bytes are already those of the array's elements.
    fn can_copy(&self, items: &dyn Array) -> bool {
        cfg!(target_endian = "little")
            && "iuf".contains(self.dtype.kind())
            && items.null_count() == 0
            && *items.data_type() == form::element_type(self.dtype.name(), Types::Native)
    }

    fn push_element(&mut self, value: Value) -> Result<()> {
        let not_a_time = exact::NOT_A_TIME.to_le_bytes();
        let value = match (value, form::time_dtype(self.leaf)) {
            (Value::Null, Some(time)) => {
                Value::Array(fields::Array::new(Dtype::parse(time)?, &[], &not_a_time)?)
            }
            (Value::Text(digits), _) if self.leaf.is_numeric() => {
                let problem = || format!("{} cannot hold {digits} exactly", self.dtype);
                exact::decimal(digits).ok_or_else(|| Error::mismatch(problem()))?
            }
            _ => value,
        };
        exact::put_element(value, self.dtype, &mut self.data)
    }
}
