//! Adds columns to a JSON object, whose own text stays byte for byte.

use recshard::fields::Value;
use recshard::internal::json::{Checker, Parser, Tokens};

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
        if let Some(own) = find_member(object, name) {
            // A value that cannot be parsed is not plainly another.
            let _ = Parser::new(own, false).field(&mut |own| {
                clash = differs(own, constant).then_some(name.as_str()).or(clash);
                Ok(())
            });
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

/// The text of the value of the object's own member `name`.
fn find_member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut tokens, mut checker) = (Tokens::new(object), Checker::default());
    let mut has_more = tokens.skip(b'{');
    while has_more {
        let (key, value) = (tokens.key().ok()?, tokens.value(&mut checker).ok()?);
        if Tokens::unquote(key).is_some_and(|key| key == name) {
            return Some(value);
        }
        has_more = tokens.has_more(b'}').ok()?;
    }
    None
}
