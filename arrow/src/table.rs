//! What the schema of a table says besides the types of its columns: class names, media, and an index
//! that pandas has kept only as a range.

use std::sync::Arc;

use arrow_array::{Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use recshard::internal::Features;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, extensions, features, media, nested};

/// Turns the batches of one table into batches whose columns are the fields of its records.
#[derive(Clone, Debug)]
pub struct Table {
    /// The names of all the columns, and then those of the ranges.
    pub names: Vec<String>,
    /// The places of the columns that are to be read.
    pub columns: Vec<usize>,
    /// The features of those columns.
    pub features: Features,
    /// What the user should know about the table.
    pub warning: Option<String>,
    ranges: Vec<RangeIndex>,
}

/// An entry of `index_columns` in the metadata of pandas.
#[derive(Clone, Debug, Deserialize)]
struct RangeIndex {
    name: Value,
    start: i64,
    stop: i64,
    step: i64,
    #[serde(skip)]
    field: String,
}

impl Table {
    /// Fails if a column cannot be stored. `rows` is their number, if it is known in advance. Unless
    /// `wanted` is empty, only the columns that give those fields are read.
    pub fn new(schema: &Schema, rows: Option<u64>, wanted: &[String]) -> Result<Self> {
        let is_wanted = |name: &String| wanted.is_empty() || wanted.contains(name);
        let mut features = features::of_schema(schema);
        features.0.retain(|name, feature| {
            is_wanted(name) || feature.path_field.as_ref().is_some_and(is_wanted)
        });
        let mut names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        let is_read = |name| is_wanted(name) || features.0.contains_key(name);
        let columns = Vec::from_iter((0..names.len()).filter(|&place| is_read(&names[place])));
        extensions::check(&Vec::from_iter(columns.iter().map(|&at| schema.fields()[at].clone())))?;
        let (mut ranges, mut warning) = (Vec::new(), None);
        for range in named_ranges(schema) {
            match rows.and_then(|rows| range.misfit(rows)) {
                _ if !is_wanted(&range.field) => {}
                // pandas drops such an index too. It is left behind by filters and partitions.
                Some(problem) => warning = Some(format!("{problem}, so it is left out")),
                None => {
                    names.push(range.field.clone());
                    ranges.push(range);
                }
            }
        }
        Ok(Self { names, columns, features, warning, ranges })
    }

    /// Changes a batch of the chosen columns, which has the rows from `first_row` on.
    pub fn complete(&self, batch: RecordBatch, first_row: u64) -> Result<RecordBatch> {
        let batch = extensions::decode(batch)?;
        let has_media = self.features.leaves().iter().any(|(_, leaf)| leaf.path_field.is_some());
        if !has_media && self.ranges.is_empty() {
            return Ok(batch);
        }
        nested::change_batch(batch, |rows| {
            let mut columns = nested::children(&media::split(rows, &self.features)?);
            for RangeIndex { start, step, field, .. } in &self.ranges {
                // Rows beyond the range may wrap around, and `check_end` then refuses the table.
                let id = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64));
                let ids = (0..rows.len() as u64).map(|row| id(first_row.wrapping_add(row)));
                let field = Arc::new(Field::new(field, DataType::Int64, false));
                columns.push((field, Int64Array::from_iter_values(ids).into_data()));
            }
            nested::with_children(rows, columns)
        })
    }

    /// Fails if the table, which has turned out to have this many rows, was given the wrong index.
    pub fn check_end(&self, rows: u64) -> Result<()> {
        match self.ranges.iter().find_map(|range| range.misfit(rows)) {
            Some(problem) => Err(Error::invalid(format_args!(
                "{problem}; make the table again with `preserve_index=True`, or leave the index out"
            ))),
            None => Ok(()),
        }
    }
}

/// The levels of the index that have a name but no column.
fn named_ranges(schema: &Schema) -> Vec<RangeIndex> {
    let pandas = schema.metadata().get("pandas").and_then(|text| serde_json::from_str(text).ok());
    let pandas: Value = pandas.unwrap_or_default();
    let mut ranges = Vec::<RangeIndex>::new();
    for (level, entry) in pandas["index_columns"].as_array().into_iter().flatten().enumerate() {
        let Ok(mut range) = RangeIndex::deserialize(entry) else { continue };
        range.field = match &range.name {
            Value::Null => continue,
            Value::String(name) => name.clone(),
            other => other.to_string(),
        };
        let is_taken = |name: &str| {
            schema.fields().find(name).is_some() || ranges.iter().any(|other| other.field == name)
        };
        // This is what pandas calls any other index whose name is that of a column.
        if is_taken(&range.field) {
            range.field = format!("__index_level_{level}__");
        }
        if range.step != 0 && !is_taken(&range.field) {
            ranges.push(range);
        }
    }
    ranges
}

impl RangeIndex {
    /// Describes the problem, if the range cannot be the index of this many rows.
    fn misfit(&self, rows: u64) -> Option<String> {
        let is_empty = (self.stop > self.start) != (self.step > 0);
        let span = if is_empty { 0 } else { self.stop.abs_diff(self.start) };
        let length = span.div_ceil(self.step.unsigned_abs());
        (length != rows).then(|| {
            let name = &self.name;
            format!(
                "the pandas index {name} is kept as a range of {length}, but there are {rows} rows"
            )
        })
    }
}
