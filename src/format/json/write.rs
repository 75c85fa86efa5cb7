//! Spells values as JSON, with a tag for what JSON lacks.

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};

use super::TAGS;
use crate::format::fields::{Array, Map, Value};

/// A value that serializes as JSON, and the way in which its arrays do.
#[derive(Clone, Copy, Debug)]
pub struct Tagged<'a, A>(pub Value<'a>, pub A);

/// A way to write arrays.
pub trait ArraySpelling: Copy {
    /// Writes one array.
    fn serialize<S: Serializer>(self, array: Array, out: S) -> Result<S::Ok, S::Error>;
}

/// Writes arrays under the tag `$array`, which keeps their element type.
#[derive(Clone, Copy, Debug)]
pub struct TypedArrays;

impl ArraySpelling for TypedArrays {
    fn serialize<S: Serializer>(self, array: Array, out: S) -> Result<S::Ok, S::Error> {
        let (dtype, shape) = (array.dtype(), Vec::from_iter(array.shape()));
        let order = if dtype.size() == 1 || dtype.kind() == 'S' { '|' } else { '<' };
        let data = Tagged(Value::Bytes(array.data()), self);
        tagged(out, "$array", (format!("{order}{dtype}"), shape, data))
    }
}

struct Entries<'a, A>(Map<'a>, A);

fn tagged<S: Serializer>(out: S, tag: &str, value: impl Serialize) -> Result<S::Ok, S::Error> {
    out.collect_map([(tag, value)])
}

impl<A: ArraySpelling> Serialize for Tagged<'_, A> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(value, arrays) = *self;
        match value {
            Value::Null => out.serialize_none(),
            Value::Bool(truth) => out.serialize_bool(truth),
            Value::Int(int) => out.serialize_i128(int),
            Value::Float(float) if float.is_finite() => out.serialize_f64(float),
            Value::Float(f64::INFINITY) => tagged(out, "$float", "Infinity"),
            Value::Float(f64::NEG_INFINITY) => tagged(out, "$float", "-Infinity"),
            Value::Float(_) => tagged(out, "$float", "NaN"),
            Value::Text(text) => out.serialize_str(text),
            Value::Bytes(bytes) => tagged(
                out,
                "$bytes",
                format_args!("{}", Base64Display::new(bytes, &BASE64_STANDARD)),
            ),
            Value::Array(array) => arrays.serialize(array, out),
            Value::List(list) => out.collect_seq(list.iter().map(|item| Tagged(item, arrays))),
            Value::Map(map) => {
                let (mut names, entries) = (map.iter().map(|(name, _)| name), Entries(map, arrays));
                match (names.next(), names.next()) {
                    (Some(only), None) if TAGS.contains(&only) => tagged(out, "$map", entries),
                    _ => entries.serialize(out),
                }
            }
        }
    }
}

impl<A: ArraySpelling> Serialize for Entries<'_, A> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| (name, Tagged(value, self.1))))
    }
}
