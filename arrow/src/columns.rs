//! Finds the columns of a dataset: from its manifests where those suffice, and otherwise by a scan.

use std::collections::HashMap;

use recshard::fields::{self, Field, Kind};
use recshard::internal::{Summary, merge_fields};
use recshard::{Cancel, Encoding, Error, ErrorKind, Result};
use recshard::{Dataset, RecordFailure, Samples, Stage};

use crate::Note;

/// A note for each column of `dataset`: in the order of the table that it was converted from, and
/// otherwise by name. A field that a record lacks is a null there.
///
/// If no manifest gives each field one type, the records are scanned until `cancel` is set. The first
/// whose field differs in type from the earlier ones is then an error.
pub fn columns(dataset: &Dataset, cancel: &Cancel) -> Result<Vec<Note>> {
    let (mut fields, count) = match dataset.fields() {
        _ if dataset.encoding() != Encoding::Fields => (Vec::new(), 0),
        Some(fields) if find_mixed(fields).is_none() => (fields.to_vec(), summed_up(dataset)),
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

/// The summary of the intact records, and their count.
fn scan(dataset: &Dataset, cancel: &Cancel) -> Result<(Vec<Field>, u64)> {
    let (mut known, mut count) = (Vec::new(), 0);
    for run in dataset.pipe(SummaryStage)?.cancel(cancel) {
        let (indices, fields) = run?;
        count += indices.len() as u64;
        match merge_fields(Some(known.clone()), fields) {
            Some(merged) if find_mixed(&merged).is_none() => known = merged,
            // Going through the run again finds the record that is at fault.
            _ => {
                for (&index, record) in indices.iter().zip(&dataset.get_batch(&indices)?) {
                    known = add_record(dataset, known, index, record)?;
                }
            }
        }
    }
    Ok((known, count))
}

/// Sums up the fields of each run of records, and gives their indices with that.
struct SummaryStage;

impl Stage for SummaryStage {
    type Output = (Vec<u64>, Option<Vec<Field>>);
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, _: u64) -> u64 {
        size_of::<u64>() as u64
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Self::Output, RecordFailure> {
        let mut summary = Summary::new();
        for (place, record) in samples.records().enumerate() {
            let parsed = fields::parse(record);
            summary.observe(parsed.map_err(|error| RecordFailure::from_error(place, error))?);
        }
        Ok(((0..samples.len()).map(|place| samples.index(place)).collect(), summary.finish()))
    }
}

/// Adds a record to the summary of those before it, unless that leaves a field without one type.
fn add_record(
    dataset: &Dataset,
    known: Vec<Field>,
    index: u64,
    record: &[u8],
) -> Result<Vec<Field>> {
    let refuse =
        |problem| dataset.name_record(Error::new(ErrorKind::InvalidRecord, problem), index);
    let mut summary = Summary::new();
    summary.observe(fields::parse(record).map_err(|error| dataset.name_record(error, index))?);
    let own = summary.finish();
    let merged = merge_fields(Some(known.clone()), own.clone())
        .ok_or_else(|| refuse("the records have too many names to be columns".into()))?;
    let Some(path) = find_mixed(&merged) else { return Ok(merged) };
    let problem = match (follow(&own.unwrap_or_default(), &path), follow(&known, &path)) {
        (Some(new), Some(old))
            if new.kind != Kind::Mixed && (new.kind, old.kind) != (Kind::Map, Kind::Map) =>
        {
            format!("it is {new} here, but {old} in the records before")
        }
        _ => "its values differ in type, or are maps with too many names".into(),
    };
    let (path, remedy) = (path.join("."), "a column has one type, so select only the other fields");
    Err(refuse(format!("field '{path}': {problem}; {remedy}")))
}

/// The names that lead to the first field that has no one type.
fn find_mixed(fields: &[Field]) -> Option<Vec<&str>> {
    fields.iter().find_map(|field| {
        let mut path = match field.kind {
            Kind::Mixed => Vec::new(),
            _ => find_mixed(&field.fields)?,
        };
        path.insert(0, &field.name);
        Some(path)
    })
}

fn follow<'a>(fields: &'a [Field], path: &[&str]) -> Option<&'a Field> {
    let (name, rest) = path.split_first()?;
    let field = fields.iter().find(|field| field.name == *name)?;
    if rest.is_empty() { Some(field) } else { follow(&field.fields, rest) }
}
