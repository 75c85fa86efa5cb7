//! Reads the metadata files of a folder, whose rows each describe the file that `file_name` names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use recshard::Encoding;
use recshard::fields::{self, Value};

use crate::detect::{by_name, identify, read_source};
use crate::error::{Error, Result};
use crate::input::{Format, Group, LeftOut, Report, Sink};
use crate::options::Options;
use crate::tree::{File, Tree, paths};

const KEY: &str = "file_name";

#[derive(Default)]
pub struct Metadata {
    /// The rows for each path.
    pub rows: HashMap<String, Vec<Row>>,
    /// The names of all their columns but the key.
    pub columns: BTreeSet<String>,
}

#[derive(Default)]
pub struct Row {
    /// The folder of its metadata file, from which its file names count.
    pub folder: Arc<str>,
    /// Its columns, as a `fields` record.
    pub fields: Vec<u8>,
}

impl Metadata {
    pub fn read(
        files: &[File],
        tree: &Arc<Tree>,
        options: &Options,
        sink: &mut dyn Sink,
    ) -> Result<Self> {
        let (mut metadata, mut left_out) = (Self::default(), LeftOut::default());
        let all_rows = read_rows(files, options, sink)
            .map_err(|error| error.with_suffix("; --blobs stores a metadata file as it is"))?;
        for (file, rows) in files.iter().zip(all_rows) {
            if !rows.is_empty() && !rows.iter().any(|row| file_name(row).is_some()) {
                return Err(Error::usage(format!(
                    "{file}: there is no column {KEY} to say which file a row describes; rename that \
                     column, or store this as a file with --blobs"
                )));
            }
            let folder = Arc::from(paths::split(file.path()).0);
            for (number, row) in (1..).zip(rows) {
                let Some(name) = file_name(&row) else {
                    let problem = format!("there is no {KEY}; add one, or see --skip-bad");
                    sink.bad_row(Error::data(format!("{file}: row {number}: {problem}")))?;
                    continue;
                };
                let path = paths::resolve(&folder, &name);
                if tree.find(&path).is_none() && tree.is_whole() {
                    left_out.add("metadata row", &path);
                    continue;
                }
                for (name, _) in fields::parse(&row)?.iter() {
                    if name != KEY && !metadata.columns.contains(name) {
                        metadata.columns.insert(name.into());
                    }
                }
                let row = Row { folder: Arc::clone(&folder), fields: row };
                metadata.rows.entry(path).or_default().push(row);
            }
        }
        if let Some(rows) = left_out.describe() {
            sink.warn(&format!("{rows} whose file is missing"));
        }
        Ok(metadata)
    }
}

/// The rows of each file. The tables among them are read together, so that a column has one type.
fn read_rows(files: &[File], options: &Options, sink: &mut dyn Sink) -> Result<Vec<Vec<Vec<u8>>>> {
    let options =
        &Options { header: true, parse_json: true, fields: Vec::new(), ..options.clone() };
    let mut rows =
        RowsByFile { rows: vec![Vec::new(); files.len()], place: 0, warnings: Vec::new() };
    let (mut tables, mut family) = (Group::new(&options.cancel), None);
    tables.added_columns.extend(["path", "class", "label", "split"]);
    for (place, file) in files.iter().enumerate() {
        let open = move || file.open(&options.cancel, &|_| {});
        match by_name(file.path()).filter(|format| format.family().is_some()) {
            Some(format) => {
                family = Format::family(format);
                tables.add(place, &file.to_string(), format.name, move |_| {
                    Ok(identify(open()?, options)?.0)
                });
            }
            None => {
                rows.place = place;
                read_source(open()?, options, &mut rows)?;
            }
        }
    }
    family.map_or(Ok(()), |family| (family.read)(&tables, options, &mut rows))?;
    rows.warnings.iter().for_each(|warning| sink.warn(&format!("in the metadata, {warning}")));
    crate::columns::unify(&mut rows.rows)?;
    Ok(rows.rows)
}

struct RowsByFile {
    rows: Vec<Vec<Vec<u8>>>,
    place: usize,
    warnings: Vec<String>,
}

impl Sink for RowsByFile {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.rows[self.place].record(record)
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Place(place) => self.place = place,
            Report::Warning(warning) => self.warnings.push(warning),
            _ => {}
        }
    }
}

fn file_name(row: &[u8]) -> Option<String> {
    match fields::get(row, KEY).ok()?? {
        Value::Text(name) if !name.is_empty() => Some(name.into()),
        Value::Int(number) => Some(number.to_string()),
        _ => None,
    }
}
