//! Serializes option values as the text that their flags take.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::values::ColumnType;

pub fn text<S: Serializer>(value: &Option<impl Display>, out: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(out)
}

pub fn texts<S: Serializer>(values: &[impl Display], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(values.iter().map(ToString::to_string))
}

pub fn pairs<S: Serializer>(pairs: &[(String, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(pairs.iter().map(|(key, value)| format!("{key}={value}")))
}

pub fn column_types<S: Serializer>(
    types: &[(Option<String>, ColumnType)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(types.iter().map(|(column, kind)| match column {
        Some(column) => format!("{column}={kind}"),
        None => kind.to_string(),
    }))
}
