//! Reads a file of a Delta table as the table now has it: with the current schema, and without the
//! rows that were deleted.

use std::sync::Arc;

use recshard::Encoding;
use recshard::fields::{self, MapBuilder};
use roaring::RoaringTreemap;

use super::delta_deletions::DeletionVector;
use super::delta_log::{Schema, unsupported};
use super::plan::Decoder;
use crate::detect::read_source;
use crate::error::{Error, Result};
use crate::input::{Demand, Report, Sink, Source};
use crate::options::Options;
use crate::row_error::RowError;
use crate::tree::File;

#[derive(Debug)]
pub struct DeltaPart {
    pub schema: Arc<Schema>,
    /// The part's deletion vector, and the file that holds it unless the log does.
    pub deletions: Option<(DeletionVector, Option<File>)>,
}

impl Decoder for DeltaPart {
    fn read(&self, source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
        let (schema, name) = (&*self.schema, source.name().to_owned());
        let deleted = match &self.deletions {
            Some((vector, file)) => vector.load(file.as_ref(), &name, &options.cancel)?,
            None => RoaringTreemap::new(),
        };
        let builder = MapBuilder::new();
        let mut rows = CurrentRows {
            inner: sink,
            schema,
            name,
            deleted,
            count: 0,
            builder,
            stored: Vec::new(),
        };
        let chosen =
            schema.members.all.iter().filter(|member| options.fields.contains(&member.name));
        let fields = chosen.map(|member| member.stored_name.clone()).collect();
        read_source(source, &Options { fields, ..options.clone() }, &mut rows)?;
        rows.check()
    }

    fn format(&self) -> &'static str {
        "parquet"
    }

    fn fingerprint(&self) -> serde_json::Value {
        serde_json::json!([self.schema.checksum, self.deletions.as_ref().map(|(vector, _)| vector)])
    }
}

/// Stands between the reader of a file and the sink of the table.
struct CurrentRows<'a> {
    inner: &'a mut dyn Sink,
    schema: &'a Schema,
    name: String,
    deleted: RoaringTreemap,
    /// How many rows the file has had, deleted and bad ones included.
    count: u64,
    builder: MapBuilder,
    /// The names of the file's columns.
    stored: Vec<String>,
}

impl CurrentRows<'_> {
    /// Moves past a row, and returns whether it is deleted.
    fn advance(&mut self) -> bool {
        self.count += 1;
        self.deleted.contains(self.count - 1)
    }

    /// Fails if the whole file, now that it has been read, does not go with the log.
    fn check(&self) -> Result<()> {
        // Delta's own writers name each column as the log does, even if it is mapped by id.
        let is_foreign = |name: &String| {
            self.schema.members.find(name).is_none()
                && !name.starts_with("col-")
                && !name.starts_with('_')
        };
        let problem = if self.deleted.max().is_some_and(|last| last >= self.count) {
            "deletes rows that this file lacks; get a fresh copy".into()
        } else if self.schema.is_mapped_by_id && self.stored.iter().any(is_foreign) {
            unsupported("columns that are known only by their ids")
        } else {
            return Ok(());
        };
        Err(Error::data(format!("{}: the Delta table {problem}", self.name)))
    }
}

impl Sink for CurrentRows<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        if encoding != Encoding::Fields {
            let problem =
                "this part of a Delta table is not Parquet; get a fresh copy, or see --from";
            return Err(Error::data(format!("{}: {problem}", self.name)));
        }
        self.inner.begin(encoding)
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        if self.advance() {
            return Ok(());
        }
        let (row, members) = (fields::parse(record)?, &self.schema.members);
        if members.fits(row) {
            return self.inner.record(record);
        }
        self.builder.clear();
        let conformed = members.conform(row, &mut self.builder);
        match conformed.and_then(|()| self.builder.finish().map_err(RowError::from)) {
            Ok(row) => self.inner.record(row.as_record()),
            Err(error) => {
                self.inner.reject_row(format_args!("{}: row {}", self.name, self.count - 1), error)
            }
        }
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if self.advance() { Ok(()) } else { self.inner.bad_row(error) }
    }

    fn demand(&self) -> Demand {
        self.inner.demand()
    }

    fn offer_count(&mut self, records: u64) -> bool {
        let is_taken = self.inner.offer_count(records.saturating_sub(self.deleted.len()));
        self.count += if is_taken { records } else { 0 };
        is_taken
    }

    fn report(&mut self, report: Report) {
        self.inner.report(match report {
            Report::Columns(stored) => {
                self.stored = stored;
                Report::Columns(self.schema.names.clone())
            }
            Report::Warning(warning) => {
                let renamed = self
                    .schema
                    .members
                    .all
                    .iter()
                    .filter(|member| member.name != member.stored_name);
                Report::Warning(renamed.fold(warning, |warning, member| {
                    warning.replace(
                        &format!("{:?}", member.stored_name),
                        &format!("{:?}", member.name),
                    )
                }))
            }
            other => other,
        });
    }
}
