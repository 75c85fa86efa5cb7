//! Adds columns to a JSON object, whose own text stays byte for byte.

use recshard::fields::Value;
use serde::Deserialize;

use crate::layouts::Constant;

/// Writes `object`, which is valid JSON, to `out` with the columns that it lacks. Returns the name
/// of any that it has with another value.
pub fn add<'a>(
    object: &[u8],
    columns: &'a [(String, Constant)],
    out: &mut Vec<u8>,
) -> Option<&'a str> {
    let open = object.trim_ascii_end().strip_suffix(b"}").unwrap_or(object);
    out.clear();
    out.extend_from_slice(open);
    let (mut clash, mut is_empty) = (None, open.trim_ascii() == b"{");
    for (name, constant) in columns {
        if let Some(rest) = find_member(open, name) {
            let own =
                serde_json::Value::deserialize(&mut serde_json::Deserializer::from_slice(rest));
            let own = match &own {
                Ok(serde_json::Value::String(text)) => Some(Value::Text(text)),
                Ok(other) => other.as_i64().map(|int| Value::Int(int.into())),
                Err(_) => None,
            };
            if own.is_some_and(|own| differs(own, constant)) {
                clash = Some(name.as_str());
            }
            continue;
        }
        let value = match constant.value() {
            Value::Int(int) => int.to_string(),
            Value::Float(float) => format!("{float:?}"),
            Value::Text(text) => serde_json::Value::from(text).to_string(),
            // Only a Delta table has other values, and its parts are never JSON.
            _ => "null".into(),
        };
        let comma = if std::mem::take(&mut is_empty) { "" } else { "," };
        out.extend(format!("{comma}{}:{value}", serde_json::Value::from(name.as_str())).bytes());
    }
    out.push(b'}');
    clash
}

/// Whether a row's own value plainly is not the one that its path gives, however each is typed.
pub fn differs(own: Value, constant: &Constant) -> bool {
    match (own, constant) {
        (Value::Text(own), Constant::Text(text)) => own != text,
        (Value::Text(own), Constant::Int(int)) => own.parse() != Ok(*int),
        (Value::Int(own), Constant::Text(text)) => text.parse() != Ok(own),
        (Value::Int(own), Constant::Int(int)) => own != i128::from(*int),
        _ => false,
    }
}

/// The text after the colon of the object's own member `name`.
fn find_member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut place, mut depth) = (0, 0);
    while let Some(&byte) = object.get(place) {
        let start = place;
        place += 1;
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                loop {
                    place += memchr::memchr2(b'"', b'\\', object.get(place..)?)? + 1;
                    if object[place - 1] == b'"' {
                        break;
                    }
                    place += 1;
                }
                if depth == 1
                    && let Some(value) = object[place..].trim_ascii_start().strip_prefix(b":")
                    && spells(&object[start..place], name)
                {
                    return Some(value);
                }
            }
            _ => {}
        }
    }
    None
}

fn spells(quoted: &[u8], name: &str) -> bool {
    match quoted.contains(&b'\\') {
        true => serde_json::from_slice::<String>(quoted).is_ok_and(|key| key == name),
        false => &quoted[1..quoted.len() - 1] == name.as_bytes(),
    }
}
