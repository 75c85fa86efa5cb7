//! Stacks numeric fields of many records into one array.
//!
//! A batch is first measured, to find its type and shape, and then written. Once that layout is
//! known, later batches are written in one pass that only confirms it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::columns::Columns;
use super::form::{Form, FormWriter};
use super::number::{Cast, Number, NumberType, cast_all, with_type};
use super::padding::{Padder, check_padded_size, enclose};
use super::tensor::Tensor;
use crate::error::{Error, Result};
use crate::format::fields::cells::Cells;
use crate::format::fields::schema::Numbers;
use crate::format::fields::shape::StoredValue;
use crate::format::fields::{Field, Kind, Value};
use crate::pipeline::stage::RecordFailure;
use crate::support::buffer::try_with_capacity;

#[derive(Clone)]
pub(crate) struct Stack {
    columns: Arc<Columns>,
    wanted: Option<NumberType>,
    /// For each column, whether its summary says that the types are mixed, but not which they are.
    is_vague: Arc<[bool]>,
    pub layout: Arc<StackLayout>,
}

/// What the batches so far have shown.
#[derive(Clone)]
pub(crate) struct StackLayout {
    /// The shape of each column, or nothing before the first batch. A padded column has the shape
    /// of the latest batch.
    shapes: Vec<Vec<u64>>,
    /// The type that holds every value so far.
    common: Option<NumberType>,
    /// How each column was last stored, unless one holds lists or is padded.
    forms: Option<Vec<Form>>,
}

impl Stack {
    /// With the dataset's `fields`, the first batch has the type that the last one needs.
    pub(crate) fn new(columns: &Columns, fields: &HashMap<&str, &Field>) -> Result<Self> {
        if columns.names.is_empty() {
            return Err(Error::argument("a matrix needs at least one column"));
        }
        let parse = |name: &String| {
            let problem = || format!("a batch cannot have the type {name:?}; choose a numeric one");
            NumberType::from_name(name).ok_or_else(|| Error::argument(problem()))
        };
        let wanted = columns.dtype.as_ref().map(parse).transpose()?;
        let (mut common, mut is_vague) = (None, Vec::new());
        for field in columns.names.iter().map(|name| fields.get(&**name).copied()) {
            let numbers = field.map_or(Numbers::None, Field::numbers);
            if let Numbers::Of(name) = numbers {
                NumberType::from_name(name).into_iter().for_each(|own| widen(&mut common, own));
            }
            let innermost = std::iter::successors(field, |field| field.fields.first()).last();
            is_vague.push(
                numbers == Numbers::Unknown
                    && innermost.is_some_and(|field| field.kind == Kind::Mixed),
            );
        }
        let columns = Arc::new(columns.clone());
        let layout = StackLayout { shapes: Vec::new(), common, forms: None };
        Ok(Self { columns, wanted, is_vague: is_vague.into(), layout: Arc::new(layout) })
    }

    /// How many values it takes from each record.
    pub(crate) fn width(&self) -> usize {
        self.columns.names.len()
    }

    /// Checks a `tensor` that another thread has made, which had this `layout` afterwards, against
    /// the batches so far. Gives it the type that holds those as well.
    pub(crate) fn reconcile(
        &mut self,
        tensor: Tensor,
        layout: Arc<StackLayout>,
    ) -> Result<Tensor, RecordFailure> {
        if Arc::ptr_eq(&self.layout, &layout) {
            return Ok(tensor);
        }
        for (column, (usual, shape)) in self.layout.shapes.iter().zip(&layout.shapes).enumerate() {
            let is_padded = self.columns.pads[column].is_some();
            if usual != shape && !(is_padded && enclose(&mut usual.clone(), shape)) {
                return Err(self.fault(column, ragged(shape, usual)));
            }
        }
        let mut common = self.layout.common;
        layout.common.into_iter().for_each(|own| widen(&mut common, own));
        self.layout = match common == layout.common {
            true => layout,
            false => Arc::new(StackLayout { common, ..(*layout).clone() }),
        };
        let (output, may_round) = self.output(&self.layout);
        if output == tensor.number_type {
            return Ok(tensor);
        }
        let mut wider = Tensor::zeroed(output, tensor.shape().to_vec())?;
        let rows = tensor.shape()[0] as usize;
        let (from, to) = (tensor.data().len() / rows, wider.data().len() / rows);
        let both = tensor.data().chunks(from.max(1)).zip(wider.data_mut().chunks_mut(to.max(1)));
        for (row, (from, to)) in both.enumerate() {
            let cast =
                with_type!(output, T => cast_all::<T>(tensor.number_type, from, may_round, to));
            cast.map_err(|number| {
                self.fault(row * self.width(), too_wide(number, output.name(), may_round))
            })?;
        }
        Ok(wider)
    }

    /// `values` has, for each record in turn, one for each of the names. An error changes nothing.
    pub(crate) fn fill(&mut self, values: &[Option<StoredValue>]) -> Result<Tensor, RecordFailure> {
        if let Some(tensor) = self.write_if_unchanged(values) {
            return Ok(tensor);
        }
        let mut decoded = try_with_capacity(values.len())?;
        for (at, value) in values.iter().enumerate() {
            let value = value.ok_or_else(|| self.fault(at, "is missing".into()))?.decode();
            decoded
                .push(value.map_err(|error| RecordFailure::from_error(at / self.width(), error))?);
        }
        let mut layout = self.measure(&decoded)?;
        let tensor = self.write(&layout, &decoded)?;
        let last = values.iter().flatten().zip(&decoded).skip(values.len() - self.width());
        layout.forms = last.map(|(stored, &value)| Form::of(stored.bytes(), value)).collect();
        layout.forms.take_if(|_| self.columns.pads.iter().any(Option::is_some));
        self.layout = Arc::new(layout);
        Ok(tensor)
    }

    fn fault(&self, at: usize, problem: String) -> RecordFailure {
        let message = format!("the column {:?} {problem}", self.columns.names[at % self.width()]);
        RecordFailure::new(at / self.width(), message)
    }

    /// The array's type, and whether integers may be rounded to it, since they were to be cast.
    fn output(&self, layout: &StackLayout) -> (NumberType, bool) {
        let common = layout.common.unwrap_or(NumberType::F8);
        let wanted = self.wanted.filter(|_| self.columns.casts_integers || common.is_float());
        (wanted.unwrap_or(common), wanted.is_some() && self.columns.casts_integers)
    }

    fn shape(&self, layout: &StackLayout, values: usize) -> Vec<u64> {
        let (mut shape, shapes) = (vec![(values / self.width()) as u64], layout.shapes.iter());
        if self.columns.is_matrix {
            shape.push(shapes.map(|shape| elements(shape)).fold(0, u64::saturating_add));
        } else {
            shape.extend(shapes.flatten());
        }
        shape
    }

    /// `None` unless every value is stored as the last batch's were, and fits.
    fn write_if_unchanged(&self, values: &[Option<StoredValue>]) -> Option<Tensor> {
        let layout = &*self.layout;
        let (forms, common) = layout.forms.as_deref().zip(layout.common)?;
        let ((output, may_round), shape) = (self.output(layout), self.shape(layout, values.len()));
        if let &[Form::Array { ref header, element, count }] = forms
            && element == output
            && element != NumberType::B1
            && (count * element.size()).is_multiple_of(8)
        {
            let rows = values.iter().map(|value| (*value)?.bytes().strip_prefix(&header[..]));
            return Tensor::from_rows(element, shape, count * element.size() / 8, rows);
        }
        let mut tensor = Tensor::zeroed(output, shape).ok()?;
        let (writer, out) = (FormWriter::new(common, may_round), tensor.data_mut());
        with_type!(output, T => writer.write_stored::<T>(forms, values, out))?;
        Some(tensor)
    }

    /// Whether a batch has shown how the values are stored, so that the next may come as cells.
    pub(crate) fn is_settled(&self) -> bool {
        self.layout.forms.is_some()
    }

    /// Like [`write_if_unchanged`](Self::write_if_unchanged), for the `rows` of a column for each name.
    pub(crate) fn fill_from_cells(&self, columns: &[Cells], rows: Range<usize>) -> Option<Tensor> {
        let layout = &*self.layout;
        let (forms, common) = layout.forms.as_deref().zip(layout.common)?;
        let (output, may_round) = self.output(layout);
        let mut tensor =
            Tensor::zeroed(output, self.shape(layout, rows.len() * self.width())).ok()?;
        let (writer, out) = (FormWriter::new(common, may_round), tensor.data_mut());
        with_type!(output, T => writer.write_cells::<T>(forms, columns, rows, out))?;
        Some(tensor)
    }

    /// The layout that holds `values` as well.
    fn measure(&self, values: &[Value]) -> Result<StackLayout, RecordFailure> {
        let pads = &self.columns.pads;
        let (mut shapes, mut common) = (self.layout.shapes.clone(), self.layout.common);
        let mut shape = Vec::new();
        for ((at, &value), column) in values.iter().enumerate().zip((0..self.width()).cycle()) {
            shape.clear();
            let is_padded = pads[column].is_some();
            measure(value, is_padded, &mut shape, &mut common)
                .map_err(|problem| self.fault(at, problem))?;
            if self.is_vague[column] {
                // The values of later batches are a guess. Arrays mostly differ in the width of their
                // type, and plain numbers in whether they are floats.
                let is_array = matches!(value, Value::Array(_));
                widen(&mut common, if is_array { NumberType::I8 } else { NumberType::F8 });
            }
            if column == shapes.len() {
                shapes.push(shape.clone());
            }
            let usual = &mut shapes[column];
            if is_padded && at == column {
                usual.clone_from(&shape);
            } else if *usual != shape && !(is_padded && enclose(usual, &shape)) {
                return Err(self.fault(at, ragged(&shape, usual)));
            }
        }
        Ok(StackLayout { shapes, common, forms: None })
    }

    /// `layout` has measured the values.
    fn write(&self, layout: &StackLayout, values: &[Value]) -> Result<Tensor, RecordFailure> {
        let (output, may_round) = self.output(layout);
        let shape = self.shape(layout, values.len());
        if self.columns.pads.iter().any(Option::is_some) {
            check_padded_size(&shape, output.size() as u64)
                .map_err(|error| RecordFailure::from_error(0, error))?;
        }
        let mut tensor = Tensor::zeroed(output, shape)?;
        let columns = layout.shapes.iter().zip(&self.columns.pads).cycle();
        let (dtype, mut out) = (tensor.dtype(), tensor.data_mut());
        with_type!(output, T => {
            for ((at, &value), (shape, pad)) in values.iter().enumerate().zip(columns) {
                let size = elements(shape) as usize;
                let mut room = out.split_off_mut(..size * size_of::<T>()).unwrap_or_default();
                let written = match *pad {
                    None => append::<T>(value, may_round, &mut room),
                    Some(pad) => {
                        let problem = || format!("cannot be padded with {pad} as {dtype}; give a dtype");
                        let padder = Padder::<T>::new(pad, may_round);
                        padder.ok_or_else(|| self.fault(at, problem()))?.write(value, shape, room)
                    }
                };
                written.map_err(|number| self.fault(at, too_wide(number, dtype, may_round)))?;
            }
        });
        Ok(tensor)
    }
}

fn elements(shape: &[u64]) -> u64 {
    shape.iter().copied().fold(1, u64::saturating_mul)
}

fn ragged(shape: &[u64], usual: &[u64]) -> String {
    format!("is ragged: its shape is {shape:?} here, but {usual:?} before")
}

fn too_wide(number: Number, dtype: &str, may_round: bool) -> String {
    match number {
        Number::Int(_) if !may_round => {
            format!("has an integer that the array's type, {dtype}, cannot hold: {number}")
        }
        _ => format!("holds {number}, which {dtype} cannot; choose a wider type"),
    }
}

#[inline]
fn widen(common: &mut Option<NumberType>, other: NumberType) {
    *common = Some(common.map_or(other, |common| common.widen(other)));
}

/// Appends the value's dimensions to `shape`, and widens `common` to hold it. If it `is_padded`,
/// its lists may differ in length, and the longest count.
fn measure(
    value: Value,
    is_padded: bool,
    shape: &mut Vec<u64>,
    common: &mut Option<NumberType>,
) -> Result<(), String> {
    let not_numeric = |what: &str| format!("is not numeric: it holds {what}");
    let own = match value {
        Value::Bool(_) => NumberType::B1,
        Value::Int(int) if int > i64::MAX.into() => NumberType::U8,
        Value::Int(_) => NumberType::I8,
        Value::Float(_) => NumberType::F8,
        Value::Array(array) => {
            shape.extend(array.shape());
            NumberType::from_name(array.dtype().name())
                .ok_or_else(|| not_numeric(&format!("an array of {}", array.dtype())))?
        }
        Value::List(list) => {
            let (mut usual, mut inner, mut count) = (None, Vec::new(), 0);
            for item in list.iter() {
                inner.clear();
                measure(item, is_padded, &mut inner, common)?;
                let usual = usual.get_or_insert_with(|| inner.clone());
                if *usual != inner && !(is_padded && enclose(usual, &inner)) {
                    return Err("is ragged: its lists differ in length or depth".into());
                }
                count += 1;
            }
            shape.push(count);
            shape.extend(usual.unwrap_or_default());
            return Ok(());
        }
        Value::Null => return Err("is missing: it is null".into()),
        Value::Text(_) => return Err(not_numeric("text")),
        Value::Bytes(_) => return Err(not_numeric("bytes")),
        Value::Map(_) => return Err(not_numeric("a map")),
    };
    widen(common, own);
    Ok(())
}

/// Writes a measured value at the start of `out`, and moves `out` past it. Fails with the first
/// number that would change.
pub(super) fn append<T: Cast>(
    value: Value,
    may_round: bool,
    out: &mut &mut [u8],
) -> Result<(), Number> {
    let mut room = |count| out.split_off_mut(..count * size_of::<T>()).unwrap_or_default();
    let number = match value {
        Value::Bool(truth) => Number::Int(truth.into()),
        Value::Int(int) => Number::Int(int),
        Value::Float(float) => Number::Float(float),
        Value::Array(array) => {
            let from = NumberType::from_name(array.dtype().name()).expect("it was measured");
            let room = room(array.data().len() / from.size());
            return cast_all::<T>(from, array.data(), may_round, room);
        }
        Value::List(list) => {
            return list.iter().try_for_each(|item| append::<T>(item, may_round, out));
        }
        _ => unreachable!("it was measured"),
    };
    if T::write(number, may_round, room(1)) { Ok(()) } else { Err(number) }
}
