//! Arrays, and the types of their elements.

use std::fmt;

use super::invalid;
use crate::error::Result;
use crate::format::varint;

const MAX_DIMENSIONS: usize = 32;
const TIME_UNITS: [&str; 13] =
    ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];

/// The type of an array's elements, spelled as in NumPy without the byte order.
///
/// The types are `b1`; `i` and `u` of 1, 2, 4 or 8 bytes; `f2`, `f4` and `f8`; `c8` and `c16`;
/// times such as `M8[ns]` and durations such as `m8[s]`; and NUL-padded strings of `n` bytes
/// (`Sn`) or `n` UTF-32 characters (`Un`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype<'a> {
    name: &'a str,
    size: usize,
}

impl<'a> Dtype<'a> {
    /// The type with this name, such as `f4`.
    pub fn parse(name: &'a str) -> Result<Self> {
        Self::known(name)
            .ok_or_else(|| invalid(format!("arrays of type {name:?} cannot be stored")))
    }

    #[inline]
    fn known(name: &'a str) -> Option<Self> {
        let width = || name[1..].parse::<u32>().ok().filter(|&width| width <= 1 << 28);
        let size = match name.as_bytes() {
            [b'b' | b'i' | b'u', b'1'] => 1,
            [b'i' | b'u' | b'f', digit @ (b'2' | b'4' | b'8')] => usize::from(digit - b'0'),
            b"c8" => 8,
            b"c16" => 16,
            [b'M' | b'm', b'8', b'[', .., b']']
                if TIME_UNITS.contains(&&name[3..name.len() - 1]) =>
            {
                8
            }
            [b'S', b'1'..=b'9', ..] => width()? as usize,
            [b'U', b'1'..=b'9', ..] => width()? as usize * 4,
            _ => return None,
        };
        Some(Self { name, size })
    }

    /// The name, such as `f4`.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// The first letter of the name, such as `f`.
    pub fn kind(self) -> char {
        char::from(self.name.as_bytes()[0])
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        self.size
    }
}

impl fmt::Display for Dtype<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// An n-dimensional array: little-endian elements, the last index changing fastest.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    dtype: Dtype<'a>,
    shape: Shape<'a>,
    data: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
enum Shape<'a> {
    Given(&'a [u64]),
    /// The lengths as they are stored, in varints that have been checked.
    Stored(&'a [u8]),
}

impl<'a> Array<'a> {
    /// An array of at most 32 dimensions, whose `data` has exactly the size that they call for.
    pub fn new(dtype: Dtype<'a>, shape: &'a [u64], data: &'a [u8]) -> Result<Self> {
        let array = Self { dtype, shape: Shape::Given(shape), data };
        if shape.len() <= MAX_DIMENSIONS && array.is_consistent() {
            return Ok(array);
        }
        Err(invalid(format!(
            "{} bytes are not an array of {dtype} with shape {shape:?}",
            data.len()
        )))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype<'a> {
        self.dtype
    }

    /// The length of each dimension.
    pub fn shape(&self) -> impl Iterator<Item = u64> + Clone + use<'a> {
        let (given, mut stored) = match self.shape {
            Shape::Given(given) => (given, &[][..]),
            Shape::Stored(stored) => (&[][..], stored),
        };
        given.iter().copied().chain(std::iter::from_fn(move || varint::take(&mut stored)))
    }

    /// The elements. They are not aligned.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The arrays that the first index selects, each with one dimension fewer.
    pub(super) fn rows(self) -> impl Iterator<Item = Self> {
        let count = self.shape().next().unwrap_or(0) as usize;
        let shape = match self.shape {
            Shape::Given(given) => Shape::Given(given.get(1..).unwrap_or_default()),
            Shape::Stored(mut stored) => {
                varint::take(&mut stored);
                Shape::Stored(stored)
            }
        };
        let size = self.data.len() / count.max(1);
        (0..count).map(move |row| Self { shape, data: &self.data[row * size..][..size], ..self })
    }

    /// Whether the data fits the shape and the dtype. The shape of an empty array is bounded too,
    /// so that it is cheap to print.
    fn is_consistent(&self) -> bool {
        let size =
            self.shape().filter(|&n| n > 0).try_fold(self.dtype.size as u64, u64::checked_mul);
        let is_empty = self.shape().any(|length| length == 0);
        size.is_some_and(|size| {
            size <= 1 << 30 && self.data.len() as u64 == if is_empty { 0 } else { size }
        }) && (self.dtype.kind() != 'b' || self.data.iter().all(|&byte| byte <= 1))
    }

    #[inline]
    pub(super) fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let dtype = Dtype::known(str::from_utf8(super::parse::take_sized(&mut bytes)?).ok()?)?;
        let dimensions =
            varint::take(&mut bytes).filter(|&count| count <= MAX_DIMENSIONS as u64)?;
        let shape = bytes;
        (0..dimensions).try_for_each(|_| varint::take(&mut bytes).map(drop))?;
        let array =
            Self { dtype, shape: Shape::Stored(&shape[..shape.len() - bytes.len()]), data: bytes };
        array.is_consistent().then_some(array)
    }

    /// Appends the array, with its length in front.
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        put_header(out, self.dtype, self.shape(), self.data.len());
        out.extend_from_slice(self.data);
    }
}

/// Appends all of an array that comes before its `size` bytes of elements.
#[inline]
pub(super) fn put_header(
    out: &mut Vec<u8>,
    dtype: Dtype,
    shape: impl Iterator<Item = u64> + Clone,
    size: usize,
) {
    let name = dtype.name.as_bytes();
    let shape_len: usize = shape.clone().map(varint::len).sum();
    varint::put(out, (2 + name.len() + shape_len + size) as u64);
    varint::put(out, name.len() as u64);
    out.extend_from_slice(name);
    varint::put(out, shape.clone().count() as u64);
    shape.for_each(|length| varint::put(out, length));
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape().eq(other.shape()) && self.data == other.data
    }
}
