//! Which fields make up an array of a batch, and in which type.

/// The fields that make up one array of a batch.
///
/// Arrays keep their type. Unlike types meet in `i8` if all are integers, and otherwise in `f8`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Columns {
    pub(super) names: Vec<String>,
    pub(super) is_matrix: bool,
    pub(super) dtype: Option<String>,
    pub(super) casts_integers: bool,
    pub(super) pad: Option<f64>,
}

impl Columns {
    /// The values of one field, which keep their shape.
    pub fn field(name: impl Into<String>) -> Self {
        Self { is_matrix: false, ..Self::matrix([name]) }
    }

    /// One matrix, with the values of each field flattened and put side by side.
    pub fn matrix(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { names, is_matrix: true, dtype: None, casts_integers: false, pad: None }
    }

    /// Casts the array to this type, such as `f4`. Floats may round, and any other loss is an error.
    pub fn dtype(self, dtype: impl Into<String>) -> Self {
        Self { dtype: Some(dtype.into()), casts_integers: true, ..self }
    }

    /// Like [`dtype`](Self::dtype), but only if the array would be of floats, as suits labels.
    pub fn float_dtype(self, dtype: impl Into<String>) -> Self {
        Self { casts_integers: false, ..self.dtype(dtype) }
    }

    /// Lets the first dimension of each field differ between records, and fills each up with
    /// `value` to the longest of the batch.
    pub fn pad(self, value: f64) -> Self {
        Self { pad: Some(value), ..self }
    }

    /// The names of the fields.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}
