//! Detects a table's dialect from its content.

use std::collections::HashMap;

use super::dialect::{Dialect, LineEnd};
use super::header::shows_row_names;
use super::numbers::is_number;
use super::row::Row;
use super::rows::{MAX_ROW, Rows};
use crate::error::Result;
use crate::formats::lines;
use crate::input::{Confidence, Head, Source};
use crate::options::Options;
use crate::options::values::{Delimiter, Escape};
use crate::syntax::BOM;

pub const SAMPLE_SIZE: usize = 1 << 20;
const SAMPLE_ROWS: usize = 200;
/// The sample grows beyond its usual size until it has this many whole rows.
const LEAST_ROWS: usize = 4;

/// The first `size` bytes of a source from which nothing has been consumed.
pub fn head<'s>(source: &'s mut Source, size: usize) -> Result<Head<'s>> {
    let is_whole = !source.require(size + 1)?;
    Ok(Head { bytes: &source.window()[..source.window().len().min(size)], is_whole })
}

/// The delimiter that Excel names in a first line such as `sep=;`.
pub fn declared_delimiter(start: &[u8]) -> Option<Delimiter> {
    match start.strip_prefix(BOM).unwrap_or(start) {
        &[b's', b'e', b'p', b'=', byte, b'\r' | b'\n', ..] if Delimiter::is_valid_byte(byte) => {
            Some(Delimiter::Byte(byte))
        }
        _ => None,
    }
}

impl Dialect {
    /// Detects all but a TSV's quoting, and consumes nothing of `source`.
    pub fn detect(source: &mut Source, format: &str, options: &Options) -> Result<Self> {
        let start = head(source, SAMPLE_SIZE)?.bytes;
        let declared = declared_delimiter(start);
        let is_sql = options.escape == Some(Escape::Sql);
        let with = |delimiter| Self {
            delimiter,
            quoting: options.quoting.unwrap_or(!is_sql || delimiter != Delimiter::Byte(b'\t')),
            escape: options.escape.unwrap_or(Escape::Double),
            line_end: LineEnd::Any,
            keeps_blank_rows: is_sql || options.nulls.iter().any(String::is_empty),
            skip_lines: options.skip_lines.unwrap_or(declared.is_some().into()),
        };
        let mut dialect = with(match (options.delimiter.or(declared), format) {
            (Some(delimiter), _) => delimiter,
            (None, "whitespace") => Delimiter::Whitespace,
            (None, "tsv") if is_sql || start.contains(&b'\t') || start.trim_ascii().is_empty() => {
                Delimiter::Byte(b'\t')
            }
            (None, _) => {
                let mut best = (1, if format == "tsv" { b'\t' } else { b',' });
                // A tie goes to the later delimiter, since the earlier ones are likelier to be
                // data.
                for &byte in b"|,;\t" {
                    let Head { bytes, is_whole } = head(source, SAMPLE_SIZE)?;
                    if is_whole && !bytes.contains(&byte) {
                        continue;
                    }
                    let score = delimiter_score(&with(Delimiter::Byte(byte)).first_rows(source)?);
                    if score >= best.0 {
                        best = (score, byte);
                    }
                }
                Delimiter::Byte(best.1)
            }
        });
        if is_sql {
            dialect.line_end = dialect.find_line_end(source)?;
        } else if dialect.escape == Escape::Backslash && dialect.is_of_r(source)? {
            dialect.escape = Escape::R;
        }
        Ok(dialect)
    }

    /// The line end of a database's export.
    pub fn find_line_end(self, source: &mut Source) -> Result<LineEnd> {
        let Head { bytes, is_whole } = head(source, SAMPLE_SIZE)?;
        let count = |end: &[u8]| memchr::memmem::find_iter(bytes, end).count();
        let (feeds, pairs) = (count(b"\n"), count(b"\r\n"));
        if pairs == 0 || is_whole && bytes.ends_with(b"\n") && !bytes.ends_with(b"\r\n") {
            return Ok(if feeds == 0 && is_whole { LineEnd::Any } else { LineEnd::Lf });
        } else if pairs == feeds {
            return Ok(LineEnd::CrLf);
        }
        let is_even = |line_end| {
            let rows = Self { line_end, ..self }.sample(Head { bytes, is_whole });
            rows.iter().all(|row| row.fault.is_none() && row.width() == rows[0].width())
        };
        let is_crlf = !is_even(LineEnd::Lf) && is_even(LineEnd::CrLf);
        Ok(if is_crlf { LineEnd::CrLf } else { LineEnd::Lf })
    }

    /// Whether the backslashes before quotes are R's. Unlike Spark, R doubles no backslash.
    fn is_of_r(self, source: &mut Source) -> Result<bool> {
        if self.delimiter == Delimiter::Whitespace {
            return Ok(true);
        }
        let rows = Self { escape: Escape::R, ..self }.first_rows(source)?;
        let has_lone_backslash = |row: &Row| {
            let mut quoted = row.cells().enumerate().filter(|&(index, _)| row.is_quoted(index));
            quoted.any(|(_, cell)| cell.split("\\\\").any(|piece| piece.contains('\\')))
        };
        let is_sound = rows.iter().all(|row| row.fault.is_none());
        Ok(is_sound && (shows_row_names(&rows) || rows.iter().any(has_lone_backslash)))
    }

    /// Some whole rows from the top of `source`, of which nothing is consumed.
    pub fn first_rows(&self, source: &mut Source) -> Result<Vec<Row>> {
        self.read_sample(source, SAMPLE_ROWS)
    }

    /// Like [`Self::first_rows`], for one row.
    pub fn first_row(&self, source: &mut Source) -> Result<Option<Row>> {
        Ok(self.read_sample(source, 1)?.pop())
    }

    fn read_sample(&self, source: &mut Source, most: usize) -> Result<Vec<Row>> {
        let mut size = SAMPLE_SIZE;
        loop {
            let Head { bytes, is_whole } = head(source, size)?;
            // A first row that is over the limit is returned cut, for the reader to refuse.
            let is_whole = is_whole || size >= MAX_ROW;
            let rows = self.sample_up_to(Head { bytes, is_whole }, most);
            // Nothing but a lack of memory fails in bytes that are at hand.
            let rows = rows.map_err(|_| source.no_memory())?;
            if is_whole || rows.len() >= LEAST_ROWS.min(most) {
                return Ok(rows);
            }
            size *= 2;
        }
    }

    fn sample(&self, head: Head) -> Vec<Row> {
        self.sample_up_to(head, SAMPLE_ROWS).unwrap_or_default()
    }

    /// The first rows of `head`, without one that is cut.
    fn sample_up_to(&self, head: Head, most: usize) -> Result<Vec<Row>> {
        let (mut source, mut sample) = (Source::new("", head.bytes), Vec::new());
        let mut rows = Rows::new(&mut source, self)?;
        while sample.len() < most
            && rows.next()?.is_some()
            && (head.is_whole || !rows.position.ran_out)
        {
            sample.push(rows.take_row());
        }
        Ok(sample)
    }
}

/// The commonest number of cells, and how many rows have it. A tie goes to the earliest row.
pub fn usual_width(rows: &[Row]) -> (usize, usize) {
    if let Some(first) = rows.first()
        && rows.iter().all(|row| row.width() == first.width())
    {
        return (first.width(), rows.len());
    }
    let mut counts = HashMap::new();
    rows.iter().for_each(|row| *counts.entry(row.width()).or_insert(0) += 1);
    let counted = rows.iter().rev().map(|row| (row.width(), counts[&row.width()]));
    counted.max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// How well a delimiter explains `rows`: zero if it splits neither most of them nor the first.
fn delimiter_score(rows: &[Row]) -> usize {
    match (usual_width(rows), rows.first().map_or(0, Row::width)) {
        ((2.., count), _) => 1 + 1000 * count / rows.len(),
        (_, 2..) => 1,
        _ => 0,
    }
}

pub fn sniff_delimited(head: Head, delimiters: &[u8]) -> Confidence {
    let is_table = |&byte: &u8| {
        // Only a TSV may have quotes that are ordinary characters.
        let quotings: &[bool] = match byte {
            _ if memchr::memchr(byte, head.bytes).is_none() => &[],
            b'\t' if head.bytes.contains(&b'"') => &[true, false],
            _ => &[true],
        };
        quotings.iter().any(|&quoting| {
            let rows = Dialect { quoting, ..Dialect::new(Delimiter::Byte(byte)) }.sample(head);
            let (width, count) = usual_width(&rows);
            // Prose has a space after its commas.
            let is_prose = || {
                rows.iter().all(|row| row.cell(1).starts_with(' ') && !row.cells().any(is_number))
            };
            width > 1 && count > 1 && count * 10 >= rows.len() * 9 && !is_prose()
        })
    };
    let is_table = delimiters.iter().any(is_table) && lines::sniff(head) != Confidence::None;
    if is_table { Confidence::Likely } else { Confidence::None }
}

/// Only a table of decimals outranks a name such as `.txt`: lines of integers may be tokens.
pub fn sniff_whitespace(head: Head) -> Confidence {
    if memchr::memchr2(b' ', b'\t', head.bytes).is_none() {
        return Confidence::None;
    }
    let rows = Dialect::new(Delimiter::Whitespace).sample(head);
    let (width, count) = usual_width(&rows);
    if width < 2 || count < 2 || count * 10 < rows.len() * 9 {
        return Confidence::None;
    }
    let cells = || rows[1..].iter().flat_map(Row::cells);
    let (all, numbers) = (cells().count(), cells().filter(|cell| is_number(cell)).count());
    if 2 * numbers <= all {
        Confidence::None
    } else if numbers == all && cells().any(|c| c.contains('.')) && !head.bytes.contains(&b'\t') {
        Confidence::Certain
    } else {
        Confidence::Likely
    }
}
