//! Detects a table's dialect from its content.

use std::collections::HashMap;

use super::dialect::Dialect;
use super::numbers::is_number;
use super::row::Row;
use super::rows::{BAD_QUOTE, MAX_ROW, Rows};
use crate::error::{Error, Result};
use crate::formats::lines;
use crate::input::{Confidence, Group, Head, Source};
use crate::options::Options;
use crate::options::values::{Delimiter, Escape};
use crate::syntax::BOM;

const SAMPLE_SIZE: usize = 1 << 20;
const SAMPLE_ROWS: usize = 200;
/// The sample grows beyond its usual size until it has this many whole rows.
const LEAST_ROWS: usize = 4;

/// The first `size` bytes of a source from which nothing has been consumed.
fn head<'s>(source: &'s mut Source, size: usize) -> Result<Head<'s>> {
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
        let with = |delimiter| Self {
            delimiter,
            quoting: options.quoting.unwrap_or(true),
            escape: options.escape.unwrap_or(Escape::Double),
            skip_lines: options.skip_lines.unwrap_or(declared.is_some().into()),
        };
        Ok(with(match (options.delimiter.or(declared), format) {
            (Some(delimiter), _) => delimiter,
            (None, "whitespace") => Delimiter::Whitespace,
            (None, "tsv") if start.contains(&b'\t') || start.trim_ascii().is_empty() => {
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
        }))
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

    /// Decides whether a TSV uses quoting, unless the options say. Any row may decide it, so an
    /// input that is large or has quotes is read through, and `source` is then opened anew.
    pub fn settle_quoting<'a>(
        &mut self,
        mut source: Source<'a>,
        group: &Group<'a>,
        index: usize,
        options: &Options,
    ) -> Result<Source<'a>> {
        if options.quoting.is_some() || self.delimiter != Delimiter::Byte(b'\t') {
            return Ok(source);
        }
        self.quoting = self.escape != Escape::Sql;
        let Head { bytes, is_whole } = head(&mut source, SAMPLE_SIZE)?;
        // Spark and R, which escape with backslashes, always quote.
        if self.escape != Escape::Double || is_whole && !bytes.contains(&b'"') {
            return Ok(source);
        }
        if is_whole {
            self.quoting =
                self.is_quoted(&|| Ok(Source::new(group.name(index), bytes)), options)?;
            return Ok(source);
        }
        drop(source);
        self.quoting = self.is_quoted(&|| group.open(index, false), options)?;
        group.open(index, false)
    }

    fn is_quoted<'a>(
        self,
        open: &dyn Fn() -> Result<Source<'a>>,
        options: &Options,
    ) -> Result<bool> {
        let doubt = |line, problem| Err(Error::at_line(open()?.name(), line, problem));
        let (uneven, spanning) = match self.scan_widths(open()?)? {
            Scan::BadQuote { line } => {
                let escaped = Self { escape: Escape::Backslash, ..self };
                if options.escape.is_none()
                    && let Scan::Sound { uneven: 0, .. } = escaped.scan_widths(open()?)?
                {
                    return doubt(
                        line,
                        "the quotes here may be escaped by backslashes, or be ordinary \
                         characters; say which with --escape backslash or --quoting off",
                    );
                }
                return Ok(false);
            }
            Scan::Sound { spanning: None, .. } => return Ok(true),
            Scan::Sound { uneven, spanning: Some(line) } => (uneven, line),
        };
        match (Self { quoting: false, ..self }).scan_widths(open()?)? {
            Scan::Sound { uneven: unquoted, .. } if unquoted == uneven => doubt(
                spanning,
                "the quote here may enclose a cell, or be an ordinary character; \
                 say which with --quoting on or --quoting off",
            ),
            Scan::Sound { uneven: unquoted, .. } => Ok(unquoted > uneven),
            Scan::BadQuote { .. } => Ok(true),
        }
    }

    fn scan_widths(&self, mut source: Source) -> Result<Scan> {
        let mut rows = Rows::new(&mut source, self)?;
        let (mut width, mut uneven, mut spanning) = (None, 0, None);
        while let Some(row) = rows.next()? {
            if row.fault == Some(BAD_QUOTE) {
                return Ok(Scan::BadQuote { line: row.line });
            }
            uneven += u64::from(*width.get_or_insert(row.width()) != row.width());
            if spanning.is_none()
                && row.has_quotes
                && row.cells().any(|cell| cell.contains(['\t', '\n', '\r']))
            {
                spanning = Some(row.line);
            }
        }
        Ok(Scan::Sound { uneven, spanning })
    }
}

/// How a whole input reads in one dialect.
enum Scan {
    BadQuote {
        line: u64,
    },
    Sound {
        /// How many rows differ in width from the first.
        uneven: u64,
        /// The first line where quotes enclose a tab or a line end.
        spanning: Option<u64>,
    },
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
