//! Finds the records that have a value which someone has typed.

use recshard::fields::Value;
use recshard::{Cancel, Dataset, Encoding};
use recshard_convert::internal::find_typed;

use crate::cell::spell;
use crate::failure::Result;
use crate::opened::Opened;
use crate::record::Record;

pub struct Search {
    pub field: String,
    pub value: String,
    /// The records that were found, ascending.
    pub indices: Vec<u64>,
}

impl Search {
    /// A lost record that must be read is an error, since it might have had the value.
    pub fn run(opened: &Opened, field: String, value: String, cancel: &Cancel) -> Result<Self> {
        let (dataset, features) = (opened.dataset()?, opened.features()?);
        // The page shows a class by its name, so that name finds it too, unless it is a number.
        let mut classes = features.0.get(&field).into_iter().flat_map(|f| f.labelled_classes());
        let class = classes.find(|&(_, name)| name == value && name.parse::<i64>().is_err());
        let wanted = class.map_or_else(|| value.clone(), |(label, _)| label.to_string());
        let indices = match dataset.encoding() {
            Encoding::Fields => find_typed(dataset, &field, &wanted, cancel)?,
            _ => scan(dataset, &field, &wanted, cancel)?,
        };
        Ok(Self { field, value, indices })
    }
}

/// Searches records that have fields only on the page, such as JSON objects.
fn scan(
    dataset: &Dataset,
    field: &str,
    wanted: &str,
    cancel: &Cancel,
) -> recshard::Result<Vec<u64>> {
    let (mut records, mut found) = (dataset.iter(), Vec::new());
    while let Some(bytes) = records.next() {
        cancel.check()?;
        let record = Record::new(bytes?, dataset.encoding());
        if record.fields().into_iter().any(|(name, value)| name == field && matches(value, wanted))
        {
            found.push(records.next_number() - 1);
        }
    }
    records.gaps().first().map_or(Ok(found), |gap| Err(gap.clone().into()))
}

/// A list or an array of one item matches as that item does, since a `tf.Example` has no other values.
fn matches(value: Value, wanted: &str) -> bool {
    match value {
        Value::Text(text) => text == wanted,
        Value::Bytes(bytes) => bytes == wanted.as_bytes(),
        Value::Float(float) => wanted.trim().parse() == Ok(float),
        Value::List(list) => {
            list.iter().count() == 1 && list.iter().all(|item| matches(item, wanted))
        }
        Value::Array(array) if array.elements().len() != 1 => false,
        Value::Map(_) => false,
        _ => spell(value) == wanted.trim(),
    }
}
