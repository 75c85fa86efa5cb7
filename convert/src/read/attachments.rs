//! The further files of a sample, such as its mask, which its metadata names in columns that end in
//! `_file_name` or `_file_names`. They become fields of that sample, and no samples of their own.

use std::collections::HashSet;
use std::sync::Arc;

use recshard::fields::{self, ListBuilder, MapBuilder, Value};

use super::metadata::{Metadata, Row};
use super::sample_file::load;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::tree::{Tree, paths};

/// The fields that a file's record has from the file and its folders.
const OWN_FIELDS: [&str; 5] = ["class", "data", "label", "path", "split"];

#[derive(Default)]
pub struct Attachments {
    columns: Vec<Column>,
    /// The paths of all the files.
    pub paths: HashSet<String>,
}

struct Column {
    name: String,
    /// The field that gets the bytes.
    field: String,
    /// The field that gets a single file's path, unless the metadata has a column of that name.
    path_field: Option<String>,
}

impl Attachments {
    /// Takes from `metadata` each such column that names files which have no row of their own. If only
    /// some of its values do, those files might be samples, so that is an error.
    pub fn take(metadata: &mut Metadata, tree: &Arc<Tree>) -> Result<Self> {
        let mut attachments = Self::default();
        for name in metadata.columns.clone() {
            let single = name.strip_suffix("_file_name");
            let Some(field) = single.or(name.strip_suffix("_file_names")) else { continue };
            let rows = metadata.rows.iter().filter(|(path, _)| tree.find(path).is_some());
            let named = rows.flat_map(|(_, rows)| rows).map(|row| named_files(row, &name));
            let Some(named) = named.collect::<Option<Vec<_>>>() else { continue };
            let (found, others): (Vec<_>, Vec<_>) = (named.concat().into_iter())
                .partition(|path| tree.find(path).is_some() && !metadata.rows.contains_key(path));
            let Some(first) = found.iter().min() else { continue };
            let is_free =
                |field: &str| !metadata.columns.contains(field) && !OWN_FIELDS.contains(&field);
            let place =
                |path: &str| format!("{}: the metadata column {name}", tree.locate(path).display());
            if let Some(other) = others.iter().min() {
                return Err(Error::data(format!(
                    "{} names this file, which is missing or has a row of its own, unlike {first}; \
                     fix the row, or rename the column to keep it as text",
                    place(other)
                )));
            } else if !is_free(field) {
                return Err(Error::data(format!(
                    "{} names this file, but the field {field} is taken; rename the column",
                    place(first)
                )));
            }
            let path_field = single.map(|field| format!("{field}_path")).filter(|own| is_free(own));
            metadata.columns.remove(&name);
            attachments.paths.extend(found);
            attachments.columns.push(Column { field: field.into(), name, path_field });
        }
        Ok(attachments)
    }

    /// Reads the files that `row` names, and adds their fields to `record`.
    pub fn add_fields(
        &self,
        row: &Row,
        tree: &Arc<Tree>,
        options: &Options,
        record: &mut MapBuilder,
    ) -> Result<()> {
        for Column { name, field, path_field } in &self.columns {
            let (named, mut files) =
                (named_files(row, name).unwrap_or_default(), ListBuilder::new());
            for file in named.iter().filter_map(|path| tree.find(path)) {
                let mut data = Vec::new();
                load(&file, options, false, &mut data)?.map_or(Ok(()), Err)?;
                files.push(Value::Bytes(&data))?;
            }
            record.insert(
                field,
                match fields::get(&row.fields, name)? {
                    Some(Value::List(_)) => Value::List(files.finish()),
                    _ => files.finish().iter().next().unwrap_or(Value::Null),
                },
            )?;
            if let Some(field) = path_field {
                record
                    .insert(field, named.first().map_or(Value::Null, |path| Value::Text(path)))?;
            }
        }
        Ok(())
    }
}

/// The paths that `row` has in this `column`, or `None` if its value is no name or list of names.
fn named_files(row: &Row, column: &str) -> Option<Vec<String>> {
    let resolve = |value| match value {
        Value::Text(name) => Some(paths::resolve(&row.folder, name)),
        _ => None,
    };
    match fields::get(&row.fields, column).ok()? {
        None | Some(Value::Null | Value::Text("")) => Some(Vec::new()),
        Some(Value::List(names)) => names.iter().map(resolve).collect(),
        Some(name) => Some(vec![resolve(name)?]),
    }
}
