//! What every exporter implements, and the helpers that they share.

use std::io::Write;
use std::path::Path;

use recshard::{Encoding, fields};
use recshard_media::MediaType;

use crate::error::{Error, Result};
use crate::event::Warning;

/// A format that records can be written in.
#[derive(Debug)]
#[non_exhaustive]
pub struct ExportFormat {
    /// The value of [`ExportOptions::format`](crate::ExportOptions::format).
    pub name: &'static str,
    /// Other names that choose it.
    pub aliases: &'static [&'static str],
    /// One line that describes the format.
    pub about: &'static str,
    /// Whether the output is unfit for a terminal.
    pub(super) is_binary: bool,
    pub(super) method: Method,
}

#[derive(Debug)]
pub enum Method {
    /// Makes an exporter for records of an encoding. The flag says that a terminal is the output.
    Records(fn(Encoding, bool) -> Result<Box<dyn Exporter>>),
    /// Makes an exporter that puts files in a folder.
    Folder(fn(Encoding, &Path) -> Box<dyn Exporter>),
    /// Starts a file of columns, whose types must be known before the first record.
    #[cfg(feature = "arrow")]
    Table(super::table::Start),
}

impl ExportFormat {
    /// Whether the format has columns, so that `export_table` writes it, and no [`Exporter`].
    pub fn is_table(&self) -> bool {
        !matches!(self.method, Method::Records(_) | Method::Folder(_))
    }
}

/// Writes records in one format. [`exporter`](crate::exporter) makes one.
///
/// The caller drives it record by record, and so decides on progress and on when to stop.
pub trait Exporter {
    /// Writes one record. `number` is its index in the dataset.
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()>;

    /// Ends the output. Do not call it after a failure, so that such output looks cut short.
    fn finish(&mut self, _out: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    /// Takes the warning that has arisen since the last call, if there is one.
    fn take_warning(&mut self) -> Option<Warning> {
        None
    }
}

/// A warning that is given only for the first record that calls for it.
#[derive(Default)]
pub struct WarnOnce {
    was_given: bool,
    pub pending: Option<Warning>,
}

impl WarnOnce {
    pub fn warn(&mut self, number: u64, message: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.was_given, true) {
            self.pending = Some(Warning(format!("record {number}, and maybe others: {message}")));
        }
    }
}

pub fn parse_fields(number: u64, record: &[u8]) -> Result<fields::Map<'_>> {
    fields::parse(record).map_err(|error| Error::data(format!("record {number}: {error}")))
}

/// The extension of a file that holds all of a `record` without fields.
pub fn record_extension(encoding: Encoding, record: &[u8]) -> &'static str {
    match encoding {
        Encoding::Text => "txt",
        Encoding::Json => "json",
        // Pickles get `bin` too, since WebDataset's decoder would load a `pkl` unasked.
        Encoding::Pickle => "bin",
        _ => MediaType::of(record).map_or("bin", MediaType::extension),
    }
}

pub fn write_parts(out: &mut dyn Write, parts: &[&[u8]]) -> Result<()> {
    parts.iter().try_for_each(|part| out.write_all(part)).map_err(Error::writing)
}
