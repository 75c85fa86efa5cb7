//! Reading and checking encoded values.

use super::shape::StoredValue;
use super::{Array, CANONICAL_NAN, List, MAX_DEPTH, Map, Value, invalid, tag};
use crate::error::{Error, Result};
use crate::format::varint;

/// Checks a whole record, and returns its fields.
pub fn parse(record: &[u8]) -> Result<Map<'_>> {
    check(Value::Map(Map(record)), MAX_DEPTH).map(|()| Map(record)).ok_or_else(malformed)
}

/// The field `name` of a record. The others are stepped over, not decoded.
pub fn get<'a>(mut record: &'a [u8], name: &str) -> Result<Option<Value<'a>>> {
    while !record.is_empty() {
        if take_sized(&mut record).ok_or_else(malformed)? == name.as_bytes() {
            return StoredValue(record).decode().map(Some);
        }
        skip_value(&mut record).ok_or_else(malformed)?;
    }
    Ok(None)
}

/// The name and the stored bytes of each field, with no value decoded. The bytes of some of them,
/// in the order of their names, are a record too.
pub(crate) fn raw_entries(mut record: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8])>> {
    std::iter::from_fn(move || {
        let start = Some(record).filter(|rest| !rest.is_empty())?;
        let name = take_sized(&mut record).filter(|_| skip_value(&mut record).is_some());
        let entry = name.map(|name| (name, &start[..start.len() - record.len()]));
        record = if entry.is_some() { record } else { &[] };
        Some(entry.ok_or_else(malformed))
    })
}

/// Whether `bytes` are as long as the value that starts them says. Its contents are not checked.
pub(crate) fn is_one_value(mut bytes: &[u8]) -> bool {
    skip_value(&mut bytes).is_some() && bytes.is_empty()
}

#[cold]
pub(super) fn malformed() -> Error {
    invalid(format!(
        "not a valid fields record: malformed, not canonical, or nested more than {MAX_DEPTH} deep"
    ))
}

impl<'a> List<'a> {
    /// The stored items, which are equal for equal lists.
    pub(crate) fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// The values, in order.
    pub fn iter(&self) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_value(&mut rest))
    }
}

impl<'a> Map<'a> {
    /// The names and values, in the order of the names' bytes.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone + use<'a> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_entry(&mut rest))
    }

    /// The value called `name`.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        get(self.0, name).ok().flatten()
    }

    /// The bytes of the record that has exactly these fields.
    pub fn as_record(&self) -> &'a [u8] {
        self.0
    }
}

/// Checks what lies inside a list or a map, which may nest `depth` deep, itself included.
#[inline(always)]
pub(super) fn check(value: Value, depth: usize) -> Option<()> {
    match value {
        Value::List(List(contents)) => check_list(contents, depth.checked_sub(1)?),
        Value::Map(Map(contents)) => check_map(contents, depth.checked_sub(1)?),
        _ => Some(()),
    }
}

fn check_list(mut rest: &[u8], depth: usize) -> Option<()> {
    while !rest.is_empty() {
        check(take_value(&mut rest)?, depth)?;
    }
    Some(())
}

fn check_map(mut rest: &[u8], depth: usize) -> Option<()> {
    let mut previous = None;
    while !rest.is_empty() {
        let (name, value) = take_entry(&mut rest)?;
        check(value, depth).filter(|()| previous.replace(name) < Some(name))?;
    }
    Some(())
}

#[inline]
pub(crate) fn take_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(varint::take(rest)?).ok()?;
    rest.split_off(..len)
}

#[inline]
fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, Value<'a>)> {
    Some((str::from_utf8(take_sized(rest)?).ok()?, take_value(rest)?))
}

/// Takes one value. The contents of a list or a map are not checked until [`check`] runs.
#[inline(always)]
pub(super) fn take_value<'a>(rest: &mut &'a [u8]) -> Option<Value<'a>> {
    Some(match *rest.split_off_first()? {
        tag::NULL => Value::Null,
        tag::FALSE => Value::Bool(false),
        tag::TRUE => Value::Bool(true),
        tag::NATURAL => Value::Int(varint::take(rest)?.into()),
        tag::NEGATIVE => Value::Int(-1 - i128::from(i64::try_from(varint::take(rest)?).ok()?)),
        tag::FLOAT => {
            let float = f64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
            (!float.is_nan() || float.to_bits() == CANONICAL_NAN).then_some(Value::Float(float))?
        }
        tag::TEXT => Value::Text(simdutf8::basic::from_utf8(take_sized(rest)?).ok()?),
        tag::BYTES => Value::Bytes(take_sized(rest)?),
        tag::ARRAY => Value::Array(Array::parse(take_sized(rest)?)?),
        tag::LIST => Value::List(List(take_sized(rest)?)),
        tag::MAP => Value::Map(Map(take_sized(rest)?)),
        _ => return None,
    })
}

#[inline(always)]
pub(super) fn skip_value(rest: &mut &[u8]) -> Option<()> {
    match *rest.split_off_first()? {
        tag::NULL..=tag::TRUE => Some(()),
        tag::NATURAL | tag::NEGATIVE => varint::take(rest).map(drop),
        tag::FLOAT => rest.split_off(..8).map(drop),
        tag::TEXT..=tag::MAP => take_sized(rest).map(drop),
        _ => None,
    }
}
