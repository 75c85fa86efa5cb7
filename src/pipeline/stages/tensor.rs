//! An array of numbers that a batch has stacked.

use super::number::{NumberType, Scalar};
use crate::support::buffer::NoMemory;

/// An n-dimensional array of numbers, whose first dimension is the records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) number_type: NumberType,
    shape: Vec<u64>,
    /// Words, so that the elements are aligned.
    words: Vec<u64>,
    size: usize,
}

impl Tensor {
    pub(crate) fn zeroed(number_type: NumberType, shape: Vec<u64>) -> Result<Self, NoMemory> {
        let size = shape.iter().fold(number_type.size(), |n, &by| n.saturating_mul(by as usize));
        let words = bytemuck::try_zeroed_vec(size.div_ceil(8)).or(Err(NoMemory(size)))?;
        Ok(Self { number_type, shape, words, size })
    }

    /// An array of `rows` with `row_words` words each, whose memory is written only once.
    pub(crate) fn from_rows<'a>(
        number_type: NumberType,
        shape: Vec<u64>,
        row_words: usize,
        rows: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    ) -> Option<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(rows.len().checked_mul(row_words)?).ok()?;
        for row in rows {
            let row = row.filter(|row| row.len() == 8 * row_words)?;
            words.extend(row.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)));
        }
        Some(Self { number_type, shape, size: 8 * words.len(), words })
    }

    /// The type of the elements, spelled as a [`Dtype`](crate::fields::Dtype), such as `f4`.
    pub fn dtype(&self) -> &'static str {
        self.number_type.name()
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The elements, little-endian, the last index changing fastest.
    pub fn data(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.size]
    }

    /// Like [`data`](Self::data), to change them in place.
    pub fn data_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.size]
    }

    /// The elements, if their type is `T` and the machine is little-endian.
    pub fn as_slice<T: Scalar>(&self) -> Option<&[T]> {
        let is_native = T::TYPE == self.number_type && cfg!(target_endian = "little");
        is_native.then(|| bytemuck::cast_slice(self.data()))
    }
}
