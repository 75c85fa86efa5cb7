//! Finds the columns of a dataset: from its manifests where those suffice, and otherwise by a scan.

use std::collections::HashMap;

use recshard::fields::{self, Field, Kind};
use recshard::internal::CommonTypes;
use recshard::{Cancel, Dataset, Encoding, Error, ErrorKind, Result};

use crate::Note;

/// A note for each column of `dataset`: in the order of the table that it was converted from, and
/// otherwise by name. A field that a record lacks is a null there.
///
/// If no manifest gives each field one type, the records are scanned until `cancel` is set. Integers
/// among floats then become floats, and so on for arrays and times. The first record whose field meets
/// the earlier ones in no type is an error.
pub fn columns(dataset: &Dataset, cancel: &Cancel) -> Result<Vec<Note>> {
    let (mut fields, count) = match dataset.fields() {
        _ if dataset.encoding() != Encoding::Fields => (Vec::new(), 0),
        Some(fields) if !has_mixed(fields) => (fields.to_vec(), summed_up(dataset)),
        _ => scan(dataset, cancel)?,
    };
    fields.iter_mut().for_each(|field| treat_absent_as_null(field, count));
    let places: HashMap<String, usize> = table_order(dataset)?.into_iter().zip(0..).collect();
    fields.sort_by_key(|field| places.get(&field.name).map_or(usize::MAX, |&place| place));
    Ok(Note::all(dataset.encoding(), Some(&fields), count).unwrap_or_default())
}

/// How many records the view's summary covers. For a view of several datasets this is an estimate,
/// which only decides whether a null becomes an absent field again.
fn summed_up(dataset: &Dataset) -> u64 {
    let most = dataset.fields().unwrap_or_default().iter().map(|field| field.count).max();
    dataset.stored_len().unwrap_or(most.unwrap_or(0).max(dataset.len()))
}

/// Counts a field as present in all of its `maps` if it is null in some, so that it keeps its type.
/// Telling the two apart would take JSON text.
fn treat_absent_as_null(field: &mut Field, maps: u64) {
    if field.nulls > 0 && field.count < maps {
        (field.nulls, field.count) = (field.nulls.saturating_add(maps - field.count), maps);
    }
    let own = if field.kind == Kind::Map { field.count.saturating_sub(field.nulls) } else { 0 };
    field.fields.iter_mut().for_each(|member| treat_absent_as_null(member, own));
}

/// The names in the metadata `columns`, which a conversion from a table writes.
fn table_order(dataset: &Dataset) -> Result<Vec<String>> {
    let metadata = match dataset.metadata() {
        // Reading the records reports the damage, or skips it.
        Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(Vec::new()),
        metadata => metadata?,
    };
    let names = metadata.get("columns").and_then(|names| serde_json::from_slice(names).ok());
    Ok(names.unwrap_or_default())
}

/// The common types of the intact records, and their count.
fn scan(dataset: &Dataset, cancel: &Cancel) -> Result<(Vec<Field>, u64)> {
    let (mut types, mut count, mut records) = (CommonTypes::default(), 0, dataset.iter());
    while records.prepare()? {
        cancel.check()?;
        while records.is_ready() {
            let record = fields::parse(records.next_record()?.unwrap_or_default());
            let (clash, index) =
                (record.map(|record| types.observe(record)), records.next_number() - 1);
            count += 1;
            let problem = match clash.map_err(|error| dataset.name_record(error, index))? {
                Some(clash) => {
                    let (path, (new, old)) = (clash.path, clash.types);
                    format!(
                        "field '{path}': it is {new} here, but {old} in the values before; a column has \
                         one type, so select only the other fields, or convert with --type {path}=text"
                    )
                }
                None if types.is_complete() => continue,
                None => "the records have too many names to be columns".into(),
            };
            return Err(dataset.name_record(Error::new(ErrorKind::InvalidRecord, problem), index));
        }
    }
    Ok((types.fields(), count))
}

fn has_mixed(fields: &[Field]) -> bool {
    fields.iter().any(|field| field.kind == Kind::Mixed || has_mixed(&field.fields))
}
