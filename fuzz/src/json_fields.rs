//! `--parse-json` and `--json-path`, against serde_json.

use recshard::fields::{self, Value};
use recshard_convert::Options;
use recshard_convert::internal::{Source, find_format};
use serde_json::Value as Json;

use crate::parsers::collect;

/// Reads the array at `a.b`.
pub fn check(bytes: &[u8]) {
    let read = |arrays| {
        let mut options = Options::default();
        (options.json_path, options.parse_json) = (Some("a.b".into()), true);
        options.arrays = arrays;
        let format = find_format("json").expect("a known format");
        collect(|sink| format.read(&mut Source::new("x", bytes), &options, sink))
    };
    let parsed = read(false);
    assert_eq!(parsed.accepted, read(true).accepted);
    // Of two keys `a`, serde_json keeps the last, which need not be the one with the array.
    if let Ok(document) = serde_json::from_slice::<Json>(bytes)
        && let Some(items) = document["a"]["b"].as_array()
        && parsed.accepted
        // A tag such as `$bytes` is an object only to serde_json.
        && !bytes.contains(&b'$')
    {
        assert_eq!(parsed.records.len(), items.len());
        for (record, item) in parsed.records.iter().zip(items) {
            assert!(is_same(Value::Map(fields::parse(record).expect("fields are valid")), item));
        }
    }
}

fn is_same(value: Value, json: &Json) -> bool {
    match (value, json) {
        // An object whose only key is a tag, such as `$bytes`, spells another value.
        (_, Json::Object(members))
            if members.len() == 1 && members.keys().all(|key| key.starts_with('$')) =>
        {
            true
        }
        (Value::Null, Json::Null) => true,
        (Value::Bool(ours), Json::Bool(theirs)) => ours == *theirs,
        // serde_json reads -0 as a float, and does not always find the nearest float.
        (Value::Int(0), _) => json.as_f64() == Some(0.0),
        (Value::Int(int), Json::Number(number)) => number.as_i128() == Some(int),
        (Value::Float(ours), _) => json
            .as_f64()
            .is_some_and(|theirs| (ours - theirs).abs() <= ours.abs() * 1e-14 + f64::MIN_POSITIVE),
        (Value::Text(ours), Json::String(theirs)) => ours == theirs,
        (Value::List(list), Json::Array(items)) => {
            list.iter().count() == items.len()
                && list.iter().zip(items).all(|(ours, theirs)| is_same(ours, theirs))
        }
        (Value::Map(map), Json::Object(members)) => {
            map.iter().count() == members.len()
                && map
                    .iter()
                    .all(|(name, ours)| members.get(name).is_some_and(|m| is_same(ours, m)))
        }
        _ => false,
    }
}
