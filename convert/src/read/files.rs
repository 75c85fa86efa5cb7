//! Makes a record of each file of a folder of samples.

use std::sync::Arc;

use recshard::Encoding;
use recshard::fields::{self, MapBuilder, Value};

use super::attachments::Attachments;
use super::metadata::{Metadata, Row};
use super::sample_file::load;
use crate::error::Result;
use crate::input::Sink;
use crate::layouts::Files;
use crate::options::Options;
use crate::row_error::RowError;
use crate::tree::Tree;

pub fn read(
    files: &Files,
    tree: &Arc<Tree>,
    options: &Options,
    progress: &dyn Fn(u64),
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut metadata = Metadata::read(&files.metadata, tree, options, sink)?;
    let attachments = Attachments::take(&mut metadata, tree)?;
    let samples = files.items.iter().filter(|(file, _)| !attachments.paths.contains(file.path()));
    let mut encoder = Encoder::new(files, &metadata, sink);
    sink.begin(Encoding::Fields)?;
    files.classes.iter().for_each(|classes| sink.note_classes("label", &classes.labels));
    let (mut data, no_rows) = (Vec::new(), vec![Row::default()]);
    for (file, split) in samples.clone() {
        progress(file.size());
        if sink.skip_part() {
            continue;
        }
        if let Some(error) = load(file, options, sink.demand().only_counts, &mut data)? {
            sink.bad_row(error)?;
            continue;
        }
        for row in metadata.rows.get(file.path()).unwrap_or(&no_rows) {
            encoder.record.clear();
            attachments.add_fields(row, tree, options, &mut encoder.record)?;
            let record = encoder.encode(file.path(), split.as_deref(), &data, &row.fields);
            sink.record(record.map_err(|error| error.at(file))?)?;
        }
    }
    let mut undescribed = samples.filter(|(file, _)| !metadata.rows.contains_key(file.path()));
    if let Some((first, _)) = undescribed.next().filter(|_| !files.metadata.is_empty()) {
        let (count, first) = (undescribed.count() + 1, first.path());
        sink.warn(&format!(
            "no metadata row names {count} of the files, such as {first}, so their columns are null"
        ));
    }
    Ok(())
}

/// Gives a file's record its fields: `path`, `data`, and those of its folders and its metadata.
struct Encoder<'a> {
    files: &'a Files,
    /// Whether the field `split` comes from the path.
    marks_splits: bool,
    /// The name of each metadata column, and that of its field.
    columns: Vec<(&'a str, String)>,
    record: MapBuilder,
}

impl<'a> Encoder<'a> {
    fn new(files: &'a Files, metadata: &'a Metadata, sink: &mut dyn Sink) -> Self {
        let marks_splits =
            files.marks_splits && (files.classes.is_some() || !metadata.columns.contains("split"));
        let mut columns = Vec::new();
        for name in &metadata.columns {
            let is_taken = match name.as_str() {
                "path" | "data" => true,
                "class" | "label" => files.classes.is_some(),
                "split" => marks_splits,
                _ => false,
            };
            let field = if is_taken { format!("metadata_{name}") } else { name.clone() };
            if is_taken {
                sink.warn(&format!("the name {name} is taken, so that metadata column is {field}"));
            }
            columns.push((name.as_str(), field));
        }
        Self { files, marks_splits, columns, record: MapBuilder::new() }
    }

    /// Adds those fields to `record`, and finishes it.
    fn encode(
        &mut self,
        path: &str,
        split: Option<&str>,
        data: &[u8],
        row: &[u8],
    ) -> Result<&[u8], RowError> {
        // Without metadata the names come in sorted order, which saves a copy of the data.
        let (record, class) =
            (&mut self.record, self.files.classes.as_ref().and_then(|all| all.of(path)));
        if let Some((name, _)) = class {
            record.insert("class", Value::Text(name))?;
        }
        record.insert("data", Value::Bytes(data))?;
        if let Some((_, label)) = class {
            record.insert("label", Value::Int(label.into()))?;
        }
        record.insert("path", Value::Text(path))?;
        if self.marks_splits {
            record.insert("split", split.map_or(Value::Null, Value::Text))?;
        }
        for (name, field) in &self.columns {
            record.insert(field, fields::get(row, name)?.unwrap_or(Value::Null))?;
        }
        Ok(record.finish()?.as_record())
    }
}
