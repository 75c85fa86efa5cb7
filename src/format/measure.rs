//! What planning needs to know of a value: its length, its size or its key.
//!
//! Each is a 64-bit word, in memory as in the index. SPEC.md defines them, since orders depend on them.

use super::fields::{Array, Element, Field, Kind, Value};
use super::hash::hash64;
use super::varint;

/// The word of a record that is lost or has no such measure. Reading the record tells which.
pub(crate) const UNKNOWN: u64 = u64::MAX;
/// Marks a size that is stored as a float. Any other size is the word itself, just as a length is.
const FLOAT_BIT: u64 = 1 << 63;
const TWO_TO_THE_63: f64 = FLOAT_BIT as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    /// An array's first dimension, the items of a list, the characters of text or a count of bytes.
    Length,
    /// A number itself, or else the length. [`size_from_word`] decodes it.
    Size,
    /// A hash that equal values share.
    Key,
}

impl Measure {
    pub(crate) const ALL: [Self; 3] = [Self::Length, Self::Size, Self::Key];

    /// The word of `value`, or why it has none. `length` must be the [`length_of`] the value.
    pub(crate) fn word(self, value: Value, length: Option<u64>) -> Result<u64, &'static str> {
        match (self, length, value) {
            (Self::Key, ..) => Ok(key_of(value)),
            (_, Some(length), _) => Ok(length),
            (_, _, Value::Null) => Err("it is null"),
            (Self::Length, _, Value::Array(_)) => Err("it is a scalar"),
            (Self::Length, ..) => Err("it is no array, list, text or bytes"),
            (Self::Size, ..) => {
                size_to_word(number_of(value).ok_or("it is no number, array, list, text or bytes")?)
            }
        }
    }
}

pub(crate) fn length_of(value: Value) -> Option<u64> {
    match value {
        Value::Array(array) => array.shape().next(),
        Value::List(list) => Some(list.iter().count() as u64),
        Value::Text(text) => Some(text.chars().count() as u64),
        Value::Bytes(bytes) => Some(bytes.len() as u64),
        _ => None,
    }
}

/// Whether the values with this summary have lengths, nulls aside. `None` if it does not show that.
pub(crate) fn has_lengths(field: &Field) -> Option<bool> {
    match field.kind {
        Kind::Array => field.shape.as_ref().map(|shape| !shape.is_empty()),
        Kind::Mixed => None,
        kind => Some(matches!(kind, Kind::List | Kind::Text | Kind::Bytes)),
    }
}

fn number_of(value: Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        Value::Array(array) => match array.elements().next()? {
            Element::Int(number) => Some(number as f64),
            Element::Float(number) => Some(number),
            _ => None,
        },
        _ => None,
    }
}

fn size_to_word(size: f64) -> Result<u64, &'static str> {
    match size {
        _ if size.is_nan() => Err("it is NaN"),
        _ if size < 0.0 => Err("it is negative"),
        _ if size.is_infinite() => Err("it is infinite"),
        _ if size.fract() == 0.0 && size < TWO_TO_THE_63 => Ok(size as u64),
        _ => Ok(size.to_bits() | FLOAT_BIT),
    }
}

/// The size that `word` stands for. It is finite and not negative, even for a forged word.
#[inline]
pub(crate) fn size_from_word(word: u64) -> f64 {
    if word < FLOAT_BIT { word as f64 } else { f64::from_bits(word ^ FLOAT_BIT).min(f64::MAX) }
}

fn key_of(value: Value) -> u64 {
    let mut form = NormalForm(Vec::with_capacity(64));
    form.value(value);
    hash64(0, &form.0).min(UNKNOWN - 1)
}

/// Replaces `form` with bytes that equal values share, and no other value has.
pub(crate) fn normal_form(value: Value, form: &mut Vec<u8>) {
    form.clear();
    let mut encoder = NormalForm(std::mem::take(form));
    encoder.value(value);
    *form = encoder.0;
}

/// An encoding in which equal values have equal bytes, whatever types they were stored with.
struct NormalForm(Vec<u8>);

impl NormalForm {
    fn value(&mut self, value: Value) {
        match value {
            Value::Null => self.0.push(0),
            Value::Bool(flag) => self.0.push(1 + u8::from(flag)),
            Value::Int(number) if number >= 0 => self.tagged(3, number as u64),
            Value::Int(number) => self.tagged(4, (-1 - number) as u64),
            Value::Float(number) => self.float(number),
            Value::Text(text) => self.sized(6, text.as_bytes()),
            Value::Bytes(bytes) => self.sized(7, bytes),
            Value::Array(array) => self.array(array),
            Value::List(list) => {
                self.tagged(9, list.iter().count() as u64);
                list.iter().for_each(|item| self.value(item));
            }
            Value::Map(map) => {
                self.tagged(10, map.iter().count() as u64);
                for (name, item) in map.iter() {
                    self.value(Value::Text(name));
                    self.value(item);
                }
            }
        }
    }

    fn float(&mut self, number: f64) {
        if number.fract() == 0.0 && (-TWO_TO_THE_63..2.0 * TWO_TO_THE_63).contains(&number) {
            return self.value(Value::Int(number as i128));
        }
        self.0.push(5);
        let bits = if number.is_nan() { 0x7ff8 << 48 } else { number.to_bits() };
        self.0.extend(bits.to_le_bytes());
    }

    fn array(&mut self, array: Array) {
        let dimensions = array.shape().count();
        if dimensions > 1 && array.data().is_empty() {
            // As nested lists, a few bytes of shape could take gigabytes.
            self.tagged(8, dimensions as u64);
            array.shape().for_each(|length| varint::put(&mut self.0, length));
        } else if let Some(length) = array.shape().next() {
            self.tagged(9, length);
            match dimensions {
                1 => array.elements().for_each(|element| self.element(element)),
                _ => array.rows().for_each(|row| self.array(row)),
            }
        } else {
            array.elements().for_each(|element| self.element(element));
        }
    }

    fn element(&mut self, element: Element) {
        match element {
            Element::Bool(flag) => self.value(Value::Bool(flag)),
            Element::Int(number) => self.value(Value::Int(number)),
            Element::Float(number) => self.float(number),
            Element::Bytes(bytes) => self.value(Value::Bytes(bytes)),
            Element::Text(text) => self.value(Value::Text(&text)),
            Element::Complex(real, imaginary) => {
                self.0.push(11);
                self.float(real);
                self.float(imaginary);
            }
            Element::Time(count, unit) => self.time(12, count, unit),
            Element::Duration(count, unit) => self.time(13, count, unit),
        }
    }

    fn time(&mut self, tag: u8, count: i64, unit: &str) {
        self.sized(tag, unit.as_bytes());
        self.value(Value::Int(count.into()));
    }

    fn tagged(&mut self, tag: u8, number: u64) {
        self.0.push(tag);
        varint::put(&mut self.0, number);
    }

    fn sized(&mut self, tag: u8, bytes: &[u8]) {
        self.tagged(tag, bytes.len() as u64);
        self.0.extend(bytes);
    }
}
