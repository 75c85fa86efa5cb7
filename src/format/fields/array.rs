//! Arrays, the types of their elements, and the decoding of those elements.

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
    shape: Dimensions<'a>,
    data: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
enum Dimensions<'a> {
    Given(&'a [u64]),
    /// The lengths as they are stored, in varints that have been checked.
    Stored(&'a [u8]),
}

impl<'a> Array<'a> {
    /// An array of at most 32 dimensions, whose `data` has exactly the size that they call for.
    pub fn new(dtype: Dtype<'a>, shape: &'a [u64], data: &'a [u8]) -> Result<Self> {
        let array = Self { dtype, shape: Dimensions::Given(shape), data };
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
            Dimensions::Given(given) => (given, &[][..]),
            Dimensions::Stored(stored) => (&[][..], stored),
        };
        given.iter().copied().chain(std::iter::from_fn(move || varint::take(&mut stored)))
    }

    /// The elements. They are not aligned.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The arrays that the first index selects, each with one dimension fewer.
    pub(crate) fn rows(self) -> impl Iterator<Item = Self> {
        let count = self.shape().next().unwrap_or(0) as usize;
        let shape = match self.shape {
            Dimensions::Given(given) => Dimensions::Given(given.get(1..).unwrap_or_default()),
            Dimensions::Stored(mut stored) => {
                varint::take(&mut stored);
                Dimensions::Stored(stored)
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
        let array = Self {
            dtype,
            shape: Dimensions::Stored(&shape[..shape.len() - bytes.len()]),
            data: bytes,
        };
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

/// One element of an [`Array`], widened without loss.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Element<'a> {
    /// An element of type `b1`.
    Bool(bool),
    /// A signed or unsigned integer of any size.
    Int(i128),
    /// A float of any size.
    Float(f64),
    /// The real and the imaginary part of a complex number.
    Complex(f64, f64),
    /// A count of units since 1970, and the unit, such as `ns`. `i64::MIN` is NumPy's `NaT`.
    Time(i64, &'a str),
    /// A count of units, and the unit, such as `ns`. `i64::MIN` is NumPy's `NaT`.
    Duration(i64, &'a str),
    /// A byte string, without the NULs that pad it.
    Bytes(&'a [u8]),
    /// A string, without the NULs that pad it. A code that is no character becomes U+FFFD.
    Text(String),
}

impl<'a> Array<'a> {
    /// The decoded elements, the last index changing fastest.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Element<'a>> + Clone + use<'a> {
        let dtype = self.dtype();
        self.data().chunks_exact(dtype.size()).map(move |bytes| dtype.element(bytes))
    }
}

impl<'a> Dtype<'a> {
    /// Decodes one element of this type.
    ///
    /// # Panics
    /// If the length of `bytes` is not [`size`](Self::size).
    #[inline]
    pub fn element(self, bytes: &'a [u8]) -> Element<'a> {
        assert_eq!(bytes.len(), self.size(), "the size of an element of type {self}");
        let unit = || self.name()[2..].trim_matches(['[', ']']);
        match self.kind() {
            'b' => Element::Bool(bytes[0] != 0),
            'u' => Element::Int(unsigned(bytes).into()),
            'i' => Element::Int(signed(bytes).into()),
            'f' => Element::Float(float(bytes)),
            'c' => {
                let (real, imaginary) = bytes.split_at(bytes.len() / 2);
                Element::Complex(float(real), float(imaginary))
            }
            'M' => Element::Time(signed(bytes), unit()),
            'm' => Element::Duration(signed(bytes), unit()),
            'U' => Element::Text(utf32(bytes)),
            _ => {
                let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                Element::Bytes(&bytes[..length])
            }
        }
    }
}

#[inline]
fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[inline]
fn signed(bytes: &[u8]) -> i64 {
    let unused_bits = 64 - 8 * bytes.len();
    (unsigned(bytes) << unused_bits) as i64 >> unused_bits
}

#[inline]
fn float(bytes: &[u8]) -> f64 {
    match bytes.len() {
        2 => half::f16::from_bits(unsigned(bytes) as u16).into(),
        4 => f32::from_bits(unsigned(bytes) as u32).into(),
        _ => f64::from_bits(unsigned(bytes)),
    }
}

fn utf32(bytes: &[u8]) -> String {
    let mut text = String::new();
    for code in bytes.chunks_exact(4) {
        text.push(char::from_u32(unsigned(code) as u32).unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    text.truncate(text.trim_end_matches('\0').len());
    text
}

#[test]
fn every_kind_of_element_is_decoded() {
    let cases: [(&str, &[u8], Element); 10] = [
        ("b1", &[1], Element::Bool(true)),
        ("i2", &[0xfe, 0xff], Element::Int(-2)),
        ("u8", &[0xff; 8], Element::Int(u64::MAX.into())),
        ("f2", &[0, 0xbe], Element::Float(-1.5)),
        ("f8", &0.1f64.to_le_bytes(), Element::Float(0.1)),
        ("c8", &[0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0], Element::Complex(1.0, -2.0)),
        ("M8[ms]", &[0xff; 8], Element::Time(-1, "ms")),
        ("m8[D]", &7i64.to_le_bytes(), Element::Duration(7, "D")),
        ("S4", b"a\0b\0", Element::Bytes(b"a\0b")),
        ("U3", b"\xe9\0\0\0\0\xd8\0\0\0\0\0\0", Element::Text("\u{e9}\u{fffd}".into())),
    ];
    for (name, bytes, element) in cases {
        let twice = bytes.repeat(2);
        let array = Array::new(Dtype::parse(name).unwrap(), &[2], &twice).unwrap();
        assert_eq!(array.elements().collect::<Vec<_>>(), [element.clone(), element], "{name}");
    }
}
