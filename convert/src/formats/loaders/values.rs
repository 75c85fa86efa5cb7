//! The encodings of values that MDS and LitData have in common.

use recshard::fields::{Array, Dtype, Element, ListBuilder, Value};
use recshard::internal::json::Parser;

use crate::row_error::RowError;

pub type Result<T = ()> = std::result::Result<T, RowError>;

/// Receives a value, which may borrow from its decoder's buffers.
pub type Take<'a> = &'a mut dyn FnMut(Value) -> Result;

pub fn invalid(problem: impl Into<String>) -> RowError {
    RowError::Invalid(problem.into())
}

/// Says in which field a value was bad.
pub fn in_field(name: &str, error: RowError) -> RowError {
    match error {
        RowError::Invalid(problem) => invalid(format!("field {name:?}: {problem}")),
        other => other,
    }
}

/// The bytes of a sample that have not been decoded yet.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, size: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(size).ok().and_then(|size| self.0.split_off(..size));
        taken.ok_or_else(|| invalid("a size reaches past the end of the data, which is damaged"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.try_into().expect("N bytes were taken"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// Takes a little-endian integer of 32 bits.
    pub fn word(&mut self) -> Result<u64> {
        Ok(u32::from_le_bytes(self.array()?).into())
    }

    /// Takes a length, and that many bytes.
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let size = self.word()?;
        self.take(size)
    }

    pub fn finish(self) -> Result {
        match self.0.len() {
            0 => Ok(()),
            left => Err(invalid(format!("{left} bytes are left over, so the data is damaged"))),
        }
    }
}

pub fn text(data: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(data).map_err(|_| invalid("the text is not UTF-8"))
}

/// A little-endian integer or float of this NumPy type.
pub fn number(dtype: &str, data: &[u8]) -> Result<Value<'static>> {
    let dtype = Dtype::parse(dtype)?;
    match (data.len() == dtype.size()).then(|| dtype.element(data)) {
        Some(Element::Int(int)) => Ok(Value::Int(int)),
        Some(Element::Float(float)) => Ok(Value::Float(float)),
        _ => Err(invalid(format!("{} bytes are not a number of type {dtype}", data.len()))),
    }
}

pub fn array(dtype: &str, shape: &[u64], data: &[u8], take: Take) -> Result {
    take(Value::Array(Array::new(Dtype::parse(dtype)?, shape, data)?))
}

/// An array of one dimension, which is as long as `data`.
pub fn vector(dtype: &str, data: &[u8], take: Take) -> Result {
    array(dtype, &[(data.len() / Dtype::parse(dtype)?.size()) as u64], data, take)
}

/// The value that Python's `json.loads` finds.
pub fn json(data: &[u8], take: Take) -> Result {
    let mut parsed = ListBuilder::new();
    Parser::without_tags(data).field(&mut |value| parsed.push(value))?;
    parsed.finish().iter().try_for_each(take)
}

/// The raw pixels of a Pillow image, as the array that `numpy.asarray` makes of that image.
pub fn pixels(data: &[u8], take: Take) -> Result {
    let mut cursor = Cursor(data);
    let (width, height) = (cursor.word()?, cursor.word()?);
    let (dtype, channels) = match text(cursor.sized()?)? {
        "1" => return bits(width, height, cursor.0, take),
        "L" | "P" => ("u1", None),
        "I" => ("i4", None),
        "F" => ("f4", None),
        "I;16" | "I;16L" | "I;16N" => ("u2", None),
        "I;16B" => {
            let mut swapped = cursor.0.to_vec();
            swapped.chunks_exact_mut(2).for_each(<[u8]>::reverse);
            return array("u2", &[height, width], &swapped, take);
        }
        "LA" | "La" | "PA" => ("u1", Some(2)),
        "RGB" | "YCbCr" | "LAB" | "HSV" => ("u1", Some(3)),
        "RGBA" | "RGBa" | "RGBX" | "CMYK" => ("u1", Some(4)),
        _ => return Err(invalid("the image has no mode that Pillow knows")),
    };
    array(dtype, &Vec::from_iter([height, width].into_iter().chain(channels)), cursor.0, take)
}

/// Unpacks an image of one bit for each pixel, whose rows are padded to whole bytes.
fn bits(width: u64, height: u64, packed: &[u8], take: Take) -> Result {
    let row_size = width.div_ceil(8);
    if row_size * height != packed.len() as u64 {
        return Err(invalid(format!("{} bytes are no image of {width} by {height}", packed.len())));
    }
    let mut pixels = Vec::new();
    pixels.try_reserve(packed.len() * 8)?;
    for row in packed.chunks(row_size.max(1) as usize) {
        pixels.extend((0..width as usize).map(|x| (row[x / 8] >> (7 - x % 8)) & 1));
    }
    array("b1", &[height, width], &pixels, take)
}

pub fn bytes(data: &[u8], take: Take) -> Result {
    take(Value::Bytes(data))
}

/// A list that is stored as its length, the size of each item, and the items.
pub fn list(data: &[u8], item: fn(&[u8], Take) -> Result, take: Take) -> Result {
    let (mut cursor, mut list) = (Cursor(data), ListBuilder::new());
    let count = cursor.word()?;
    let mut sizes = Cursor(cursor.take(4 * count)?);
    for _ in 0..count {
        item(cursor.take(sizes.word()?)?, &mut |value| Ok(list.push(value)?))?;
    }
    cursor.finish()?;
    take(Value::List(list.finish()))
}
