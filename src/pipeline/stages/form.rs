//! Writes values into an array in one pass, as long as they are stored as those before them were.

use std::ops::Range;

use super::number::{Cast, Number, NumberType, cast_all};
use crate::format::fields::Value;
use crate::format::fields::cells::{CellKind, Cells};
use crate::format::fields::shape::StoredValue;

/// How the values of a column are stored.
#[derive(Clone)]
pub(super) enum Form {
    Scalar,
    /// `header` is all that comes before the elements, so it holds their type and shape.
    Array {
        header: Vec<u8>,
        element: NumberType,
        count: usize,
    },
}

impl Form {
    /// `stored` are the bytes of `value`, which has been measured.
    pub(super) fn of(stored: &[u8], value: Value) -> Option<Self> {
        match value {
            Value::Array(array) => {
                let element = NumberType::from_name(array.dtype().name())?;
                let header = stored[..stored.len() - array.data().len()].to_vec();
                Some(Self::Array { header, element, count: array.data().len() / element.size() })
            }
            Value::List(_) => None,
            _ => Some(Self::Scalar),
        }
    }

    /// How many elements a value has.
    #[inline]
    fn count(&self) -> usize {
        match *self {
            Self::Scalar => 1,
            Self::Array { count, .. } => count,
        }
    }
}

/// Says which kinds of plain number the type of the batches so far holds.
#[derive(Clone, Copy)]
pub(super) struct FormWriter {
    bools: bool,
    signed: bool,
    unsigned: bool,
    floats: bool,
    may_round: bool,
}

impl FormWriter {
    pub(super) fn new(common: NumberType, may_round: bool) -> Self {
        let [bools, signed, unsigned, floats] =
            [NumberType::B1, NumberType::I8, NumberType::U8, NumberType::F8]
                .map(|own| common.widen(own) == common);
        Self { bools, signed, unsigned, floats, may_round }
    }

    /// Fills `out` with `values`, which are those of each record in turn.
    pub(super) fn write_stored<T: Cast>(
        self,
        forms: &[Form],
        values: &[Option<StoredValue>],
        mut out: &mut [u8],
    ) -> Option<()> {
        for row in values.chunks_exact(forms.len()) {
            for (value, form) in row.iter().zip(forms) {
                let room = out.split_off_mut(..form.count() * size_of::<T>())?;
                match form {
                    Form::Scalar => self.write_scalar::<T>((*value)?.try_decode()?, room)?,
                    _ => self.write_array::<T>(form, (*value)?.bytes(), room)?,
                }
            }
        }
        Some(())
    }

    /// Fills `out` with the `rows` of `columns`.
    pub(super) fn write_cells<T: Cast>(
        self,
        forms: &[Form],
        columns: &[Cells],
        rows: Range<usize>,
        out: &mut [u8],
    ) -> Option<()> {
        let (row_size, mut start) =
            (out.len().checked_div(rows.len()).filter(|&size| size > 0)?, 0);
        for (form, cells) in forms.iter().zip(columns) {
            let place = start..start + form.count() * size_of::<T>();
            start = place.end;
            let (kinds, words) = (&cells.kinds[rows.clone()], &cells.words[rows.clone()]);
            let rooms = out.chunks_exact_mut(row_size).map(|row| &mut row[place.clone()]);
            // With no early exit, the compiler can use vector instructions.
            let are_all = |wanted| kinds.iter().fold(true, |all, &kind| all & (kind == wanted));
            match form {
                Form::Scalar if self.floats && are_all(CellKind::Float) => {
                    let floats = words.iter().map(|&word| Number::Float(f64::from_bits(word)));
                    self.write_numbers::<T>(floats, rooms)?;
                }
                Form::Scalar if self.signed && are_all(CellKind::Int) => {
                    self.write_numbers::<T>(words.iter().map(|&word| (word as i64).into()), rooms)?;
                }
                Form::Scalar => rows.clone().zip(rooms).try_for_each(|(row, room)| {
                    self.write_scalar::<T>(cells.value(row).ok()??, room)
                })?,
                _ if are_all(CellKind::Encoded) => {
                    words.iter().zip(rooms).try_for_each(|(&word, room)| {
                        self.write_array::<T>(form, cells.bytes(word), room)
                    })?
                }
                _ => return None,
            }
        }
        Some(())
    }

    #[inline(always)]
    fn write_numbers<'a, T: Cast>(
        self,
        numbers: impl Iterator<Item = Number>,
        rooms: impl Iterator<Item = &'a mut [u8]>,
    ) -> Option<()> {
        let write = |all_fit, (number, room)| all_fit & T::write(number, self.may_round, room);
        numbers.zip(rooms).fold(true, write).then_some(())
    }

    #[inline(always)]
    fn write_scalar<T: Cast>(self, value: Value, room: &mut [u8]) -> Option<()> {
        let mut write = |number| T::write(number, self.may_round, room);
        let is_written = match value {
            Value::Float(float) => self.floats && write(Number::Float(float)),
            Value::Int(int) => {
                (if int > i64::MAX.into() { self.unsigned } else { self.signed })
                    && write(Number::Int(int))
            }
            Value::Bool(truth) => self.bools && write(Number::Int(truth.into())),
            _ => false,
        };
        is_written.then_some(())
    }

    #[inline(always)]
    fn write_array<T: Cast>(self, form: &Form, stored: &[u8], room: &mut [u8]) -> Option<()> {
        let Form::Array { header, element, .. } = form else { return None };
        let data = stored.strip_prefix(&header[..])?;
        (*element != NumberType::B1 || data.iter().all(|&byte| byte <= 1)).then_some(())?;
        cast_all::<T>(*element, data, self.may_round, room).ok()
    }
}
