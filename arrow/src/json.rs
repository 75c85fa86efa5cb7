//! Any value as JSON text, for columns that no Arrow type fits. Nothing is lost, since arrays keep
//! their element type.

use recshard::fields::{ListBuilder, Value};
use recshard::internal::json::{Parser, Tagged, TypedArrays};

use crate::{Error, ErrorKind, Result, Take};

pub fn to_string(value: Value) -> String {
    serde_json::to_string(&Tagged(value, TypedArrays)).expect("JSON has a form for every value")
}

/// Gives `take` the value that `text` spells.
pub fn parse(text: &str, take: Take) -> Result<()> {
    let mut parsed = ListBuilder::new();
    let outcome = Parser::new(text.as_bytes(), false).field(&mut |value| parsed.push(value));
    match outcome.map_err(Error::from) {
        Err(error) if error.kind == ErrorKind::Invalid => {
            Err(Error::mismatch(format_args!("it is not the JSON text of a value: {error}")))
        }
        outcome => outcome.and_then(|()| parsed.finish().iter().try_for_each(take)),
    }
}
