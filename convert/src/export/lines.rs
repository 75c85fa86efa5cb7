//! The formats with a record on each line: JSON Lines and plain lines.

use std::io::{self, BufWriter, Write};

use recshard::Encoding;
use recshard::fields::{MapBuilder, Value};

use super::exporter::{ExportFormat, Exporter, Method, parse_fields, write_parts};
use super::json;
use crate::error::{Error, Result};
use crate::row_error::RowError;
use crate::syntax::tf_example;
use crate::text;

pub const JSONL: ExportFormat = ExportFormat {
    name: "jsonl",
    aliases: &[],
    about: "JSON Lines: json records as they are, text as strings, fields as objects",
    is_binary: false,
    method: Method::Records(|encoding, to_terminal| match encoding {
        Encoding::Json => Ok(Box::new(Json { to_terminal })),
        Encoding::Text => Ok(Box::new(Quoted { to_terminal })),
        Encoding::Fields | Encoding::TfExample => Ok(Box::new(Objects { to_terminal, encoding })),
        _ => Err(Error::usage(format!(
            "{encoding} records cannot be written as JSON Lines; use --to frames or --to lines"
        ))),
    }),
};

pub const LINES: ExportFormat = ExportFormat {
    name: "lines",
    aliases: &[],
    about: "Each record and a line feed; escaped on a terminal",
    is_binary: false,
    method: Method::Records(|_, to_terminal| {
        Ok(if to_terminal { Box::new(Escaped) } else { Box::new(Plain) })
    }),
};

/// Writes the record as it is.
struct Plain;

impl Exporter for Plain {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        if memchr::memchr(b'\n', record).is_some() {
            return Err(Error::data(format!(
                "record {number} holds a line feed, so it would read back as several; \
                 use --to frames, or --to jsonl for text"
            )));
        }
        write_parts(out, &[record, b"\n"])
    }
}

/// Writes the record with escapes, so that it is safe on a terminal.
struct Escaped;

impl Exporter for Escaped {
    fn write(&mut self, _: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        write_parts(out, &[text::escape(record).as_bytes(), b"\n"])
    }
}

/// Writes a record that is JSON already.
struct Json {
    to_terminal: bool,
}

impl Exporter for Json {
    fn write(&mut self, _: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        // In JSON a line feed can only be white space, so a space can replace it.
        write_json(out, self.to_terminal, |out| {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', record) {
                out.write_all(&record[start..end])?;
                out.write_all(b" ")?;
                start = end + 1;
            }
            out.write_all(&record[start..])
        })
    }
}

/// Writes a text record as a JSON string.
struct Quoted {
    to_terminal: bool,
}

impl Exporter for Quoted {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let text = str::from_utf8(record)
            .map_err(|_| Error::data(format!("record {number} is not UTF-8; use --to frames")))?;
        write_json(out, self.to_terminal, |out| json::write(Value::Text(text), out))
    }
}

/// Writes fields, or a `tf.Example`, as a JSON object.
struct Objects {
    to_terminal: bool,
    encoding: Encoding,
}

impl Exporter for Objects {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let mut features = MapBuilder::new();
        let fields = if self.encoding == Encoding::Fields {
            parse_fields(number, record)?
        } else {
            let decoded = tf_example::decode(record, &mut features);
            decoded.map_err(|error| match error {
                RowError::Invalid(problem) => {
                    Error::data(format!("record {number} is {problem}; use --to frames"))
                }
                RowError::NoMemory => error.at(format_args!("record {number}")),
            })?;
            features.finish()?
        };
        write_json(out, self.to_terminal, |out| {
            // JSON comes in small pieces, which a buffer takes faster than a `dyn Write` does.
            let mut buffered = BufWriter::new(out);
            json::write(Value::Map(fields), &mut buffered)?;
            let (out, rest) = buffered.into_parts();
            out.write_all(&rest.unwrap_or_default())
        })
    }
}

/// Except to a terminal, the line is streamed, so that a huge record needs no memory of its own.
fn write_json(
    out: &mut dyn Write,
    to_terminal: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    if !to_terminal {
        return write(out).and_then(|()| out.write_all(b"\n")).map_err(Error::writing);
    }
    let mut json = Vec::new();
    write(&mut json).map_err(Error::writing)?;
    // Nothing has checked that the record is what its label says, hence the second escaping.
    let shown = text::escape(text::escape_json(&String::from_utf8_lossy(&json)));
    write_parts(out, &[shown.as_bytes(), b"\n"])
}
