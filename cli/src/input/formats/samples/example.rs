//! Decodes `tf.train.Example`, refusing any message that holds more than fields would keep.

use std::collections::BTreeMap;

use recshard::fields::{Array, Dtype, ListBuilder, MapBuilder, Value};

/// Fills `out`, and returns the number of features. Bytes become a list, and numbers an array.
pub fn decode(message: &[u8], out: &mut MapBuilder) -> Option<usize> {
    let mut features = BTreeMap::new();
    for_each(message, |number, map| {
        for_each(map.sized(number == 1)?, |number, entry| {
            let (mut name, mut feature) = ("", &[][..]);
            for_each(entry.sized(number == 1)?, |number, part| {
                match number {
                    1 => name = str::from_utf8(part.sized(true)?).ok()?,
                    _ => feature = part.sized(number == 2)?,
                }
                Some(())
            })?;
            // As in any protobuf map, the last entry of a name wins.
            features.insert(name, feature);
            Some(())
        })
    })?;
    out.clear();
    features.iter().try_for_each(|(name, feature)| insert(name, feature, out))?;
    Some(features.len())
}

fn insert(name: &str, feature: &[u8], out: &mut MapBuilder) -> Option<()> {
    let (mut kind, mut items, mut numbers) = (None, ListBuilder::new(), Vec::new());
    for_each(feature, |number, list| {
        for_each(list.sized(*kind.get_or_insert(number) == number)?, |field, value| {
            match (number, field, value) {
                (1, 1, Wire::Sized(bytes)) => items.push(Value::Bytes(bytes)).ok()?,
                (2, 1, Wire::Sized(floats) | Wire::Fixed(floats)) if floats.len() % 4 == 0 => {
                    numbers.extend_from_slice(floats);
                }
                (3, 1, Wire::Varint(int)) => numbers.extend(int.to_le_bytes()),
                (3, 1, Wire::Sized(mut packed)) => {
                    while !packed.is_empty() {
                        numbers.extend(take_varint(&mut packed)?.to_le_bytes());
                    }
                }
                _ => return None,
            }
            Some(())
        })
    })?;
    let dtype = match kind {
        None => return out.insert(name, Value::Null).ok(),
        Some(1) => return out.insert(name, Value::List(items.finish())).ok(),
        Some(2) => Dtype::parse("f4").ok()?,
        Some(3) => Dtype::parse("i8").ok()?,
        Some(_) => return None,
    };
    let shape = [(numbers.len() / dtype.size()) as u64];
    out.insert(name, Value::Array(Array::new(dtype, &shape, &numbers).ok()?)).ok()
}

enum Wire<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Sized(&'a [u8]),
}

impl<'a> Wire<'a> {
    fn sized(self, is_expected: bool) -> Option<&'a [u8]> {
        if let (Self::Sized(bytes), true) = (self, is_expected) { Some(bytes) } else { None }
    }
}

fn for_each<'a>(
    mut rest: &'a [u8],
    mut visit: impl FnMut(u64, Wire<'a>) -> Option<()>,
) -> Option<()> {
    while !rest.is_empty() {
        let key = take_varint(&mut rest)?;
        let value = match key & 7 {
            0 => Wire::Varint(take_varint(&mut rest)?),
            2 => {
                let length = usize::try_from(take_varint(&mut rest)?).ok()?;
                Wire::Sized(rest.split_off(..length)?)
            }
            5 => Wire::Fixed(rest.split_off(..4)?),
            _ => return None,
        };
        visit(key >> 3, value)?;
    }
    Some(())
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let length = 1 + rest.iter().take(10).position(|&byte| byte < 0x80)?;
    Some(rest.split_off(..length)?.iter().rfold(0, |n, &byte| n << 7 | u64::from(byte & 0x7f)))
}
