//! Finds the columns of a schema whose lists stand for arrays.

use arrow_schema::{DataType, Field, Fields};
use serde::Deserialize;

use crate::form::{self, Form, Member, Members};
use crate::{Error, Note, Result, Types};

const NUMBERS: [&str; 11] = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"];

/// The key in the metadata of a field whose nulls are left out of the records.
pub const OPTIONAL: &str = "recshard.optional";

/// How the lists of a column become arrays.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub dtype: &'static str,
    /// The stated length of each level of lists, for those that an empty list hides.
    pub lengths: Vec<Option<u64>>,
    /// The dimensions of elements that are stored as one flat list.
    pub layout: Option<Layout>,
}

/// The metadata of the extension type `arrow.fixed_shape_tensor`.
#[derive(Clone, Debug, Deserialize)]
pub struct Layout {
    /// The dimensions in the order in which they are stored.
    shape: Vec<u64>,
    /// For each dimension of the tensor, its place in `shape`.
    permutation: Option<Vec<usize>>,
}

/// The forms of those `fields` that carry a note, or hold tensors or, with `all_lists`, any lists
/// of numbers.
pub fn members(fields: &Fields, all_lists: bool) -> Members {
    let mut members = Members::new();
    for field in fields {
        if let Some(note) = Note::attached_to(field) {
            members.insert(field.name().clone(), Member::of(&note));
        } else if field.metadata().contains_key(OPTIONAL) {
            members.insert(field.name().clone(), Member { form: Form::Text, null_is_absent: true });
        } else if let Some(form) = form_of(field, all_lists) {
            members.insert(field.name().clone(), Member { form, null_is_absent: false });
        }
    }
    members
}

fn form_of(field: &Field, all_lists: bool) -> Option<Form> {
    if let Some(tensor) = tensor_of(field, all_lists) {
        return Some(Form::Tensor(tensor));
    }
    match field.data_type() {
        DataType::Struct(fields) => {
            let members = members(fields, all_lists);
            (!members.is_empty()).then_some(Form::Map(members))
        }
        other => Some(Form::List(form_of(form::item_field(other)?, all_lists)?.into())),
    }
}

fn tensor_of(field: &Field, all_lists: bool) -> Option<Tensor> {
    let (mut leaf, mut lengths) = (field.data_type(), Vec::new());
    while let Some(item) = form::item_field(leaf) {
        if item.extension_type_name().is_some_and(is_tensor) {
            return None;
        }
        lengths.push(match leaf {
            DataType::FixedSizeList(_, length) => u64::try_from(*length).ok(),
            _ => None,
        });
        leaf = item.data_type();
    }
    let extension = field.extension_type_name().filter(|name| is_tensor(name));
    let mut dtypes = NUMBERS.into_iter().chain(extension.map(|_| "b1"));
    let dtype = dtypes.find(|dtype| form::element_type(dtype, Types::Native) == *leaf)?;
    let (metadata, mut layout) = (field.extension_type_metadata().unwrap_or_default(), None);
    match extension {
        _ if lengths.is_empty() => return None,
        Some(FIXED_SHAPE) => layout = Some(serde_json::from_str(metadata).ok()?),
        Some(_) => (lengths, _) = serde_json::from_str::<(_, String)>(metadata).ok()?,
        None if !all_lists => return None,
        None => {}
    }
    Some(Tensor { dtype, lengths, layout })
}

const FIXED_SHAPE: &str = "arrow.fixed_shape_tensor";

/// Hugging Face's `Array2D` to `Array5D` are nested lists, with `[shape, dtype]` as metadata.
pub fn is_tensor(extension: &str) -> bool {
    extension == FIXED_SHAPE
        || (extension.starts_with("datasets.") && extension.ends_with("DExtensionType"))
}

impl Layout {
    /// Puts stored elements of `size` bytes in C order, and returns the tensor's shape.
    pub fn arrange(&self, data: &mut Vec<u8>, size: usize) -> Result<Vec<u64>> {
        let bytes = self.shape.iter().try_fold(size as u64, |all, &length| all.checked_mul(length));
        if bytes != Some(data.len() as u64) {
            return Err(Error::invalid("the tensor does not have the shape that its type states"));
        }
        let Some(order) = &self.permutation else { return Ok(self.shape.clone()) };
        let mut sorted = order.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.shape.len()) {
            return Err(Error::invalid("the tensor's permutation does not fit its shape"));
        }
        let shape: Vec<u64> = order.iter().map(|&axis| self.shape[axis]).collect();
        if order.is_sorted() || data.is_empty() {
            return Ok(shape);
        }
        let mut strides = vec![size; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * self.shape[axis] as usize;
        }
        let mut arranged = Vec::new();
        arranged.try_reserve_exact(data.len())?;
        for element in 0..data.len() / size {
            let (mut rest, mut start) = (element, 0);
            for &axis in order.iter().rev() {
                start += rest % self.shape[axis] as usize * strides[axis];
                rest /= self.shape[axis] as usize;
            }
            arranged.extend_from_slice(&data[start..start + size]);
        }
        *data = arranged;
        Ok(shape)
    }
}
