//! Converts files of other formats into [`recshard`] datasets, and writes records back out.
//!
//! [`convert`] is the `recshard convert` command as a function, and [`exporter`] is the heart of
//! `recshard cat`. Neither prints, exits or handles signals: progress and warnings are [`Event`]s,
//! failures are [`Error`]s, and [`Options::cancel`] stops the work. Messages name an option by its
//! flag, such as `--skip-bad`.
//!
//! ```
//! use recshard_convert::{Event, ExportOptions, Options, convert, exporter};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (csv, out) = (folder.path().join("cities.csv"), folder.path().join("cities"));
//! std::fs::write(&csv, "city,people\nOslo,709000\nAtlantis,NA\n")?;
//! let mut options = Options::default();
//! options.nulls.push("NA".into());
//! let outcome = convert(&[csv], &out, &options, |event| {
//!     if let Event::Warning(warning) = event {
//!         eprintln!("{warning}");
//!     }
//! })?;
//! assert_eq!(outcome.datasets[0].records(), 2);
//!
//! let (dataset, mut json) = (recshard::Dataset::open(&out)?, Vec::new());
//! let mut exporter = exporter(dataset.encoding(), &ExportOptions::default())?;
//! exporter.write(1, &dataset.get(1)?, &mut json)?;
//! exporter.finish(&mut json)?;
//! assert_eq!(json, b"{\"city\":\"Atlantis\",\"people\":null}\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// A module imports only from those after it in this list: conversion, preview, request, write, read,
// columns, layouts, tree, detect, export, formats, input, syntax, options, and then the single files.

#![warn(missing_docs)]

mod columns;
mod condition;
mod conversion;
mod detect;
mod error;
mod event;
mod export;
mod field_choice;
mod formats;
mod input;
mod layouts;
mod media_names;
mod options;
mod panics;
mod preview;
mod read;
mod request;
mod row_error;
mod syntax;
mod text;
mod tree;
mod write;

pub use conversion::{Conversion, convert, preview};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Stage, Warning};
pub use export::{
    ExportFormat, ExportOptions, Exporter, FOLDER_METADATA, export_formats, export_table, exporter,
};
pub use formats::all as input_formats;
pub use glob::Pattern;
pub use input::Format as InputFormat;
pub use options::Options;
pub use options::values::{Charset, ColumnType, DecimalMark, Delimiter, Escape, Shares};
pub use panics::is_catching_panics;
pub use preview::Preview;
pub use write::{Outcome, Shrunk, Written};

/// What the command, the viewer, the tests and the fuzz targets need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use recshard::internal::json::Checker;

    pub use crate::condition::{Matches, find_typed, find_where};
    pub use crate::export::json::write as write_json;
    pub use crate::field_choice::FieldChoice;
    pub use crate::formats::find as find_format;
    pub use crate::input::{Head, Report, Sink, Source};
    pub use crate::layouts::delta_log::replay as replay_delta_log;
    pub use crate::options::values::{parse_column_type, parse_encoding, parse_note, parse_size};
    pub use crate::read::read_source;
    pub use crate::syntax::masked_crc;
    pub use crate::syntax::pickle_scan::is_pickle;
    pub use crate::syntax::tf_example::decode as decode_tf_example;
    pub use crate::text::{count, escape, escape_json, number};
}
