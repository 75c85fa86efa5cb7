//! Which fields make up an array of a batch, and in which type.

use super::number::Number;

/// The fields that make up one array of a batch.
///
/// Arrays keep their type. Different types become `i8` if all are integers (`u8` if one is that),
/// and otherwise `f8`. An integer that the common type cannot hold exactly is an error.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Columns {
    pub(super) names: Vec<String>,
    pub(super) is_matrix: bool,
    pub(super) dtype: Option<String>,
    pub(super) casts_integers: bool,
    /// For each name, what its values are filled up with.
    pub(super) pads: Vec<Option<Number>>,
}

impl Columns {
    /// The values of one field, which keep their shape.
    pub fn field(name: impl Into<String>) -> Self {
        Self { is_matrix: false, ..Self::matrix([name]) }
    }

    /// One matrix, with the values of each field flattened and put side by side.
    pub fn matrix(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = Vec::from_iter(names.into_iter().map(Into::into));
        let pads = vec![None; names.len()];
        Self { names, is_matrix: true, dtype: None, casts_integers: false, pads }
    }

    /// Casts the array to this type, such as `f4`. Floats may round, and any other loss is an error.
    pub fn dtype(self, dtype: impl Into<String>) -> Self {
        Self { dtype: Some(dtype.into()), casts_integers: true, ..self }
    }

    /// Like [`dtype`](Self::dtype), but only if the array would be of floats, as suits labels.
    /// An integer among those floats is never rounded.
    pub fn float_dtype(self, dtype: impl Into<String>) -> Self {
        Self { casts_integers: false, ..self.dtype(dtype) }
    }

    /// Lets the lengths of each field's dimensions and nested lists differ, and fills each up at its
    /// end with `value` to the longest of the batch. A batch beyond half the memory is an error.
    pub fn pad(mut self, value: impl Into<Number>) -> Self {
        self.pads.fill(Some(value.into()));
        self
    }

    /// Like [`pad`](Self::pad), for the field `name` alone.
    pub fn pad_field(mut self, name: &str, value: impl Into<Number>) -> Self {
        let (value, pads) = (value.into(), self.names.iter().zip(&mut self.pads));
        pads.filter(|(own, _)| *own == name).for_each(|(_, pad)| *pad = Some(value));
        self
    }

    /// The names of the fields.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}
