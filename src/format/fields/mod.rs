//! Records of named values: a safe, language-neutral replacement for pickle.
//!
//! Each record carries its own names, and one value can be read without decoding the others.
//! The encoding is canonical, so equal values have equal bytes and equal digests. Values borrow
//! from the record, and nothing is allocated to read them. [`to_record`] and [`from_record`]
//! convert between records and serde types.
//!
//! ```
//! use recshard::fields::{self, Array, Dtype, MapBuilder, Value};
//!
//! let mut builder = MapBuilder::new();
//! builder.insert("label", Value::Int(7))?;
//! builder.insert("image", Value::Array(Array::new(Dtype::parse("u1")?, &[2, 2], &[0, 9, 9, 0])?))?;
//! let record = builder.finish()?.as_record();
//!
//! assert_eq!(fields::get(record, "label")?, Some(Value::Int(7)));
//! let names: Vec<&str> = fields::parse(record)?.iter().map(|(name, _)| name).collect();
//! assert_eq!(names, ["image", "label"]);
//! # Ok::<(), recshard::Error>(())
//! ```

mod array;
pub(crate) mod build;
#[doc(hidden)]
pub mod cast;
pub(crate) mod cells;
pub(crate) mod common_type;
mod deserialize;
pub(crate) mod features;
mod parse;
pub(crate) mod schema;
mod serde_error;
mod serialize;
pub(crate) mod shape;

pub use array::{Array, Dtype, Element};
pub use build::{ListBuilder, MapBuilder};
pub use deserialize::from_record;
pub use parse::{get, parse};
pub(crate) use parse::{is_one_value, raw_entries, take_sized};
pub use schema::{Field, Kind};
pub use serialize::{ArrayItem, as_array, as_bytes, to_record};

use crate::error::{Error, ErrorKind};

/// How deep lists and maps may nest, counting the record itself.
pub const MAX_DEPTH: usize = 32;

/// One value of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer from -2^63 to 2^64 - 1.
    Int(i128),
    /// A 64-bit float. Every NaN is stored as the same one.
    Float(f64),
    /// UTF-8 text.
    Text(&'a str),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// An n-dimensional array. One of no dimensions is a scalar that keeps its type.
    Array(Array<'a>),
    /// Values in order.
    List(List<'a>),
    /// Values by name.
    Map(Map<'a>),
}

/// A checked sequence of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct List<'a>(&'a [u8]);

/// Checked named values, in the order of the names' bytes. A record is one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map<'a>(&'a [u8]);

/// The byte that starts each kind of value.
mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const NATURAL: u8 = 3;
    pub const NEGATIVE: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const TEXT: u8 = 6;
    pub const BYTES: u8 = 7;
    pub const ARRAY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const MAP: u8 = 10;
}

const CANONICAL_NAN: u64 = 0x7ff8 << 48;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRecord, message)
}
