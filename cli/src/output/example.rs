//! Encodes fields as `tf.train.Example`, whose features are flat lists of bytes, floats or ints.

use std::collections::BTreeMap;

use recshard::fields::{Map, Value};

use super::elements::{self, Element};

/// The numbers of the three kinds of list in a `Feature`.
const BYTES: u8 = 1;
const FLOATS: u8 = 2;
const INTS: u8 = 3;

pub struct Example {
    pub message: Vec<u8>,
    pub was_rounded: bool,
}

#[derive(Default)]
struct Feature {
    kind: Option<u8>,
    values: Vec<u8>,
    was_rounded: bool,
}

/// The entries of a map become features named `map/entry`.
pub fn encode(fields: Map) -> Result<Example, String> {
    let (mut features, mut entries, mut message) = (BTreeMap::new(), Vec::new(), Vec::new());
    flatten("", fields, &mut features)?;
    for (name, Feature { kind, values, .. }) in &features {
        let (mut list, mut feature, mut entry) = (Vec::new(), Vec::new(), Vec::new());
        match kind {
            Some(FLOATS | INTS) if !values.is_empty() => put_sized(&mut list, 1, values),
            _ => list.clone_from(values),
        }
        kind.iter().for_each(|&kind| put_sized(&mut feature, kind, &list));
        put_sized(&mut entry, 1, name.as_bytes());
        put_sized(&mut entry, 2, &feature);
        put_sized(&mut entries, 1, &entry);
    }
    put_sized(&mut message, 1, &entries);
    Ok(Example { message, was_rounded: features.values().any(|feature| feature.was_rounded) })
}

fn flatten(prefix: &str, map: Map, out: &mut BTreeMap<String, Feature>) -> Result<(), String> {
    for (name, value) in map.iter() {
        let (name, mut feature) = (format!("{prefix}{name}"), Feature::default());
        match value {
            Value::Map(map) => {
                flatten(&format!("{name}/"), map, out)?;
                continue;
            }
            Value::Null => Some(()),
            Value::List(list) => {
                // Only a list of bytes comes back from a tf.Example as a list.
                feature.kind = list.iter().next().is_none().then_some(BYTES);
                list.iter().try_for_each(|item| feature.push_scalar(item))
            }
            Value::Array(array) => {
                let kinds = [("f", FLOATS), ("SU", BYTES), ("biuMm", INTS)];
                feature.kind =
                    kinds.iter().find(|(of, _)| of.contains(array.dtype().kind())).map(|k| k.1);
                elements::all(&array).try_for_each(|element| feature.push(element))
            }
            scalar => feature.push_scalar(scalar),
        }
        .ok_or_else(|| format!("tf.Example cannot hold the field {name:?}"))?;
        if out.insert(name.clone(), feature).is_some() {
            return Err(format!("two features would be named {name:?}"));
        }
    }
    Ok(())
}

impl Feature {
    fn push_scalar(&mut self, value: Value) -> Option<()> {
        self.push(match value {
            Value::Bool(truth) => Element::Bool(truth),
            Value::Int(int) => Element::Int(int),
            Value::Float(float) => Element::Float(float),
            Value::Text(text) => Element::Bytes(text.as_bytes()),
            Value::Bytes(bytes) => Element::Bytes(bytes),
            _ => return None,
        })
    }

    fn push(&mut self, element: Element) -> Option<()> {
        let kind = match element {
            Element::Bool(truth) => return self.push(Element::Int(truth.into())),
            Element::Time(ticks, _) | Element::Duration(ticks) => {
                return self.push(Element::Int(ticks.into()));
            }
            Element::Text(text) => return self.push(Element::Bytes(text.as_bytes())),
            Element::Complex(..) => return None,
            Element::Int(int) => {
                put_varint(&mut self.values, i64::try_from(int).ok()? as u64);
                INTS
            }
            Element::Float(float) => {
                self.was_rounded |= f64::from(float as f32) != float && !float.is_nan();
                self.values.extend((float as f32).to_le_bytes());
                FLOATS
            }
            Element::Bytes(bytes) => {
                put_sized(&mut self.values, 1, bytes);
                BYTES
            }
        };
        (*self.kind.get_or_insert(kind) == kind).then_some(())
    }
}

fn put_sized(out: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    out.push(field << 3 | 2);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn put_varint(out: &mut Vec<u8>, value: u64) {
    let last = (value | 1).ilog2() / 7;
    out.extend((0..=last).map(|at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at < last) << 7));
}
