//! Tables in text: CSV, TSV and values between spaces. Each row is a record. A first pass over all
//! the inputs settles the type of each column, and a second pass writes the records.

mod cell_counts;
mod columns;
mod detect;
mod dialect;
mod encoder;
mod first_pass;
mod first_row;
mod header;
mod lookalikes;
mod numbers;
mod quoting;
mod row;
mod rows;
mod same_table;
mod schema;
mod short_number;
mod survey;
mod table;

use std::sync::Arc;

use recshard::Encoding;

use self::encoder::Encoder;
use self::schema::Schema;
use crate::error::Result;
use crate::input::{Family, Format, Group, Reader, Sink};
use crate::options::Options;

const FAMILY: Family = Family { name: "tables", read };

pub const TSV: Format = Format {
    name: "tsv",
    about: "Tab-separated values, quoted or not",
    extensions: &["tsv", "tab"],
    sniff: |head| detect::sniff_delimited(head, b"\t"),
    is_text: true,
    reader: Reader::Grouped(&FAMILY),
};

pub const CSV: Format = Format {
    name: "csv",
    about: "Values between commas, semicolons or another delimiter",
    extensions: &["csv"],
    sniff: |head| detect::sniff_delimited(head, b",;"),
    is_text: true,
    reader: Reader::Grouped(&FAMILY),
};

pub const WHITESPACE: Format = Format {
    name: "whitespace",
    about: "Values between runs of spaces, with # comments",
    extensions: &[],
    sniff: detect::sniff_whitespace,
    is_text: true,
    reader: Reader::Grouped(&FAMILY),
};

fn read(group: &Group, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let options = &Arc::new(options.clone());
    let recalled = sink.checkpoints().and_then(|run| run.recall(FAMILY.name));
    let recalled = recalled.and_then(|state| serde_json::from_value(state).ok());
    let schema: Schema = match recalled {
        Some(schema) => schema,
        None => first_pass::run(group, options, sink)?,
    };
    if let Some(run) = sink.checkpoints() {
        run.keep(FAMILY.name, serde_json::json!(schema));
    }
    sink.begin(Encoding::Fields)?;
    if sink.offer_count(schema.rows) {
        return Ok(());
    }
    let first = schema.tables.iter().find(|(table, _)| !table.header.names.is_empty());
    if first.is_some_and(|(table, _)| table.header.is_named) {
        sink.note_columns(&schema.names());
    }
    let (threads, mut indices) = (options.thread_count(), group.indices());
    for (table, inputs) in &schema.tables {
        let table = &Arc::new(table.clone());
        let mut encoder = Encoder::new(&schema, table, &group.added_columns, options.clone())?;
        // An empty part says nothing about the format of the others.
        let is_telling = first.is_none() || !table.header.names.is_empty();
        let (mut wrappers, mut description) = (None, String::new());
        for index in indices.by_ref().take(*inputs) {
            let name = group.name(index);
            group.enter(index, sink);
            if sink.skip_part() {
                continue;
            }
            let mut source = group.open(index, true)?;
            if wrappers.as_deref() != Some(source.wrappers()) {
                wrappers = Some(source.wrappers().to_vec());
                description = table.describe(&source, schema.has_decimal_commas());
            }
            if is_telling {
                sink.detected(&description);
            }
            let passed_over = table.for_each(name, &mut source, &mut encoder, threads, sink)?;
            table.report(passed_over, sink);
        }
    }
    Ok(())
}
