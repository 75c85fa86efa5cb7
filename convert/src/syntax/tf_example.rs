//! Decodes `tf.train.Example`, refusing any message that holds more than fields would keep.

use std::cmp::Reverse;

use recshard::fields::{Array, Dtype, ListBuilder, MapBuilder, Value};
use recshard::internal::varint;

use crate::row_error::RowError;

type Result<T = ()> = std::result::Result<T, RowError>;

const MAX_FEATURES: usize = 1 << 20;

/// Fills `out`, and returns the number of features. Bytes become a list, and numbers an array.
pub fn decode(message: &[u8], out: &mut MapBuilder) -> Result<usize> {
    let mut features = Vec::new();
    for_each_field(message, |number, map| {
        for_each_field(map.delimited(number == 1)?, |number, entry| {
            let (mut name, mut feature) = ("", &[][..]);
            for_each_field(entry.delimited(number == 1)?, |number, part| {
                match number {
                    1 => name = str::from_utf8(part.delimited(true)?).map_err(|_| malformed())?,
                    _ => feature = part.delimited(number == 2)?,
                }
                Ok(())
            })?;
            if features.len() == MAX_FEATURES {
                let problem =
                    format!("a tf.Example with more than the {MAX_FEATURES} features allowed");
                return Err(RowError::Invalid(problem));
            }
            features.try_reserve(1)?;
            features.push((name, Reverse(features.len()), feature));
            Ok(())
        })
    })?;
    // As in any protobuf map, the last entry of a name wins.
    features.sort_unstable();
    features.dedup_by_key(|(name, ..)| *name);
    out.clear();
    features.iter().try_for_each(|(name, _, feature)| insert(name, feature, out))?;
    Ok(features.len())
}

fn malformed() -> RowError {
    RowError::Invalid("no tf.Example".into())
}

fn insert(name: &str, feature: &[u8], out: &mut MapBuilder) -> Result {
    let (mut kind, mut items, mut numbers) = (None, ListBuilder::new(), Vec::new());
    let mut append = |bytes: &[u8]| -> Result {
        numbers.try_reserve(bytes.len())?;
        numbers.extend_from_slice(bytes);
        Ok(())
    };
    for_each_field(feature, |number, list| {
        for_each_field(list.delimited(*kind.get_or_insert(number) == number)?, |field, value| {
            match (number, field, value) {
                (1, 1, WireValue::LengthDelimited(bytes)) => items.push(Value::Bytes(bytes))?,
                (2, 1, WireValue::LengthDelimited(floats) | WireValue::Fixed(floats))
                    if floats.len() % 4 == 0 =>
                {
                    append(floats)?;
                }
                (3, 1, WireValue::Varint(int)) => append(&int.to_le_bytes())?,
                (3, 1, WireValue::LengthDelimited(mut packed)) => {
                    while !packed.is_empty() {
                        append(
                            &varint::take_lenient(&mut packed).ok_or_else(malformed)?.to_le_bytes(),
                        )?;
                    }
                }
                _ => return Err(malformed()),
            }
            Ok(())
        })
    })?;
    let dtype = match kind {
        None => return Ok(out.insert(name, Value::Null)?),
        Some(1) => return Ok(out.insert(name, Value::List(items.finish()))?),
        Some(2) => Dtype::parse("f4")?,
        Some(3) => Dtype::parse("i8")?,
        Some(_) => return Err(malformed()),
    };
    let shape = [(numbers.len() / dtype.size()) as u64];
    Ok(out.insert(name, Value::Array(Array::new(dtype, &shape, &numbers)?))?)
}

enum WireValue<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    LengthDelimited(&'a [u8]),
}

impl<'a> WireValue<'a> {
    fn delimited(self, is_expected: bool) -> Result<&'a [u8]> {
        if let (Self::LengthDelimited(bytes), true) = (self, is_expected) {
            Ok(bytes)
        } else {
            Err(malformed())
        }
    }
}

fn for_each_field<'a>(
    mut rest: &'a [u8],
    mut visit: impl FnMut(u64, WireValue<'a>) -> Result,
) -> Result {
    while !rest.is_empty() {
        let (number, value) = take_field(&mut rest).ok_or_else(malformed)?;
        visit(number, value)?;
    }
    Ok(())
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, WireValue<'a>)> {
    let key = varint::take_lenient(rest)?;
    let value = match key & 7 {
        0 => WireValue::Varint(varint::take_lenient(rest)?),
        2 => {
            let length = usize::try_from(varint::take_lenient(rest)?).ok()?;
            WireValue::LengthDelimited(rest.split_off(..length)?)
        }
        5 => WireValue::Fixed(rest.split_off(..4)?),
        _ => return None,
    };
    Some((key >> 3, value))
}
