//! Values as JSON for other programs, with arrays as nested lists.

use std::io::{self, Write};

use recshard::fields::{Array, Dtype, Element, Value};
use recshard::internal::json::{ArraySpelling, Tagged};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

use super::time;

/// Writes `value` as JSON on one line.
pub fn write(value: Value, out: impl Write) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &Tagged(value, AsLists))?)
}

#[derive(Clone, Copy)]
struct AsLists;

impl ArraySpelling for AsLists {
    fn serialize<S: Serializer>(self, array: Array, out: S) -> Result<S::Ok, S::Error> {
        Nested(array.dtype(), &Vec::from_iter(array.shape()), array.data()).serialize(out)
    }
}

/// Part of an array, as nested lists.
struct Nested<'a>(Dtype<'a>, &'a [u64], &'a [u8]);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(dtype, shape, data) = *self;
        if let Some((&length, shape)) = shape.split_first() {
            let size = data.len() / (length as usize).max(1);
            let part = |place| Nested(dtype, shape, &data[place * size..][..size]);
            return out.collect_seq((0..length as usize).map(part));
        }
        let float = |float| Tagged(Value::Float(float), AsLists);
        match dtype.element(data) {
            Element::Bool(truth) => out.serialize_bool(truth),
            Element::Int(int) => out.serialize_i128(int),
            Element::Float(value) => float(value).serialize(out),
            Element::Complex(real, imaginary) => [float(real), float(imaginary)].serialize(out),
            Element::Time(i64::MIN, _) | Element::Duration(i64::MIN, _) => out.serialize_none(),
            Element::Time(ticks, unit) => match time::iso(ticks, unit) {
                Some(time) => out.serialize_str(&time),
                None => out.serialize_i64(ticks),
            },
            Element::Duration(ticks, _) => out.serialize_i64(ticks),
            Element::Bytes(bytes) => Tagged(Value::Bytes(bytes), AsLists).serialize(out),
            Element::Text(text) => out.serialize_str(&text),
            _ => Err(S::Error::custom(format_args!("JSON has no form for the type {dtype}"))),
        }
    }
}
