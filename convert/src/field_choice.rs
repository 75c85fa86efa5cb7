//! Keeps the fields that `--fields` names. It acts on finished records, so it sees the fields that
//! a folder adds too.

use std::collections::BTreeMap;

use recshard::Encoding;
use recshard::fields::{self, MapBuilder};
use recshard::internal::Features;

use crate::error::{Error, Result};
use crate::row_error::RowError;

/// The chosen names, in sorted order.
#[derive(Debug)]
pub struct FieldChoice<'a> {
    names: Vec<&'a str>,
    record: MapBuilder,
}

impl<'a> FieldChoice<'a> {
    /// With no `names`, records stay as they are.
    pub fn new(names: &'a [String]) -> Self {
        let mut names = Vec::from_iter(names.iter().map(String::as_str));
        names.sort_unstable();
        names.dedup();
        Self { names, record: MapBuilder::new() }
    }

    /// Takes the other names out of the note `columns`, which keeps the order of a table's columns.
    pub fn narrow_columns(&self, notes: &mut BTreeMap<String, Vec<u8>>) {
        if !self.names.is_empty()
            && let Some(note) = notes.get_mut("columns")
            && let Ok(mut columns) = serde_json::from_slice::<Vec<String>>(note)
        {
            columns.retain(|column| self.names.iter().any(|name| name == column));
            *note = serde_json::Value::from(columns).to_string().into();
        }
    }

    /// Takes the other fields out of `features`.
    pub fn narrow_features(&self, features: &mut Features) {
        features.0.retain(|name, _| self.names.is_empty() || self.names.contains(&name.as_str()));
    }

    /// The record with only the chosen fields. `input` names its input in errors. `found` says of
    /// each name whether some record has had it, and is empty before the first record.
    pub fn apply<'r>(
        &'r mut self,
        record: &'r [u8],
        encoding: Encoding,
        input: &str,
        found: &mut Vec<bool>,
    ) -> Result<&'r [u8]> {
        if self.names.is_empty() {
            return Ok(record);
        } else if encoding != Encoding::Fields {
            return Err(Error::usage(format!(
                "{input}: --fields needs records with fields, and these are {encoding}; \
                 see --parse-json and --parse-example"
            )));
        }
        let failed = |error| RowError::from(error).at(input);
        found.resize(self.names.len(), false);
        self.record.clear();
        for (name, is_found) in self.names.iter().zip(found) {
            if let Some(value) = fields::get(record, name).map_err(failed)? {
                *is_found = true;
                self.record.insert(name, value).map_err(failed)?;
            }
        }
        Ok(self.record.finish().map_err(failed)?.as_record())
    }

    /// Fails if there were records, and none of them had one of the names.
    pub fn check(&self, found: &[bool]) -> Result<()> {
        match self.names.iter().zip(found).find(|(_, is_found)| !**is_found) {
            Some((name, _)) => Err(Error::usage(format!(
                "--fields: no record has the field {name:?}; check its spelling"
            ))),
            None => Ok(()),
        }
    }
}
