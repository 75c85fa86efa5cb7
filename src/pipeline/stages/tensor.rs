//! An array of numbers that a batch has stacked.

use std::fmt::{self, Debug};

use super::buffer_ring::{BufferRing, Loan};
use super::number::{NumberType, Scalar};
use crate::support::buffer::NoMemory;

/// An n-dimensional array of numbers, whose first dimension is the records.
pub struct Tensor {
    pub(crate) number_type: NumberType,
    shape: Vec<u64>,
    words: Words,
    size: usize,
}

/// They are words, so that the elements are aligned.
enum Words {
    Own(Vec<u64>),
    Lent(Loan),
}

impl Tensor {
    pub(crate) fn zeroed(number_type: NumberType, shape: Vec<u64>) -> Result<Self, NoMemory> {
        Self::unfilled(number_type, shape, None)
    }

    /// An array in a buffer of `ring`, which holds what it last did, or else one of zeros.
    pub(crate) fn unfilled(
        number_type: NumberType,
        shape: Vec<u64>,
        ring: Option<&BufferRing>,
    ) -> Result<Self, NoMemory> {
        let size = shape.iter().fold(number_type.size(), |n, &by| n.saturating_mul(by as usize));
        let words = match ring.and_then(|ring| ring.lend(size)) {
            Some(buffer) => Words::Lent(buffer),
            None => Words::Own(bytemuck::try_zeroed_vec(size.div_ceil(8)).or(Err(NoMemory(size)))?),
        };
        Ok(Self { number_type, shape, words, size })
    }

    /// Moves the elements into a buffer of `ring`, if it has one.
    pub(crate) fn move_to(&mut self, ring: &BufferRing) {
        if let Some(mut buffer) = ring.lend(self.size) {
            bytemuck::cast_slice_mut(buffer.words_mut())[..self.size].copy_from_slice(self.data());
            self.words = Words::Lent(buffer);
        }
    }

    /// Keeps these `rows`, in place. One that is moved to a later place must also stay in its own.
    pub(crate) fn select_rows(&mut self, rows: &[usize]) {
        let size = self.size / self.shape[0] as usize;
        for (to, &from) in rows.iter().enumerate().filter(|(to, from)| to != *from) {
            self.data_mut().copy_within(from * size..(from + 1) * size, to * size);
        }
        (self.shape[0], self.size) = (rows.len() as u64, rows.len() * size);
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
        Some(Self { number_type, shape, size: 8 * words.len(), words: Words::Own(words) })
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
        &bytemuck::cast_slice(self.words())[..self.size]
    }

    /// Like [`data`](Self::data), to change them in place.
    pub fn data_mut(&mut self) -> &mut [u8] {
        let words = match &mut self.words {
            Words::Own(words) => words,
            Words::Lent(buffer) => buffer.words_mut(),
        };
        &mut bytemuck::cast_slice_mut(words)[..self.size]
    }

    fn words(&self) -> &[u64] {
        match &self.words {
            Words::Own(words) => words,
            Words::Lent(buffer) => buffer.words(),
        }
    }

    /// The elements, if their type is `T` and the machine is little-endian.
    pub fn as_slice<T: Scalar>(&self) -> Option<&[T]> {
        let is_native = T::TYPE == self.number_type && cfg!(target_endian = "little");
        is_native.then(|| bytemuck::cast_slice(self.data()))
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        let words = Words::Own(self.words()[..self.size.div_ceil(8)].to_vec());
        Self { shape: self.shape.clone(), words, ..*self }
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.number_type, &self.shape, self.data())
            == (other.number_type, &other.shape, other.data())
    }
}

impl Eq for Tensor {}

impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        fields
            .field("dtype", &self.dtype())
            .field("shape", &self.shape)
            .field("data", &self.data())
            .finish()
    }
}
