//! Splits text into rows of cells.

use std::ops::Range;

use super::dialect::{Dialect, LineEnd};
use super::row::Row;
use crate::error::{Error, Result};
use crate::input::{NOT_UTF8, Source};
use crate::options::values::{Delimiter, Escape};
use crate::syntax::BOM;

/// An open quote would otherwise draw the whole input into memory.
pub const MAX_ROW: usize = 128 << 20;

pub const BAD_QUOTE: &str = "a quoted cell is not closed, or has text after its closing quote; \
                             if quotes are ordinary characters here, give --quoting off, and if \
                             they are written \\\", give --escape backslash for Spark, --escape r \
                             for R or --escape sql for MySQL";
const BAD_QUOTE_OF_R: &str = "a quoted cell is not closed, or has text after its closing quote; \
                              R's write.table does that to text that ends in a backslash, so \
                              save the table with write.csv";

/// Counts the lines that were no rows, but may have been meant as such.
#[derive(Clone, Copy, Default)]
pub struct PassedOver {
    /// Lines of nothing but delimiters.
    pub blank_rows: u64,
    pub empty_lines: u64,
    /// Comments whose `#` starts a word, as in `#ff0000`.
    pub hashed_words: u64,
}

/// How far the reading of a table has come.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The line on which the next row starts.
    pub line: u64,
    pub passed_over: PassedOver,
    /// Whether the input ended inside a line or a quoted cell.
    pub ran_out: bool,
    /// The offset of the latest fault in quoting. The row that ran into it was inside quotes at
    /// every line end on the way, so any other row that is inside quotes at one must run into it
    /// too. Knowing that keeps a run of open quotes from taking quadratic time.
    quote_fault: u64,
}

impl Position {
    pub fn at_line(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    /// Moves on to the end of the block that follows, which was read by itself.
    pub fn join(&mut self, later: Self) {
        self.line = later.line;
        self.passed_over.blank_rows += later.passed_over.blank_rows;
        self.passed_over.empty_lines += later.passed_over.empty_lines;
        self.passed_over.hashed_words += later.passed_over.hashed_words;
    }
}

/// Reads the rows of a dialect. The csv crate is not used, since it accepts any misplaced quote.
pub struct Rows<'a, 'b> {
    source: &'a mut Source<'b>,
    dialect: Dialect,
    /// Where the cells of the row are in the window, quotes included.
    spans: Vec<Range<usize>>,
    row: Row,
    pub position: Position,
    /// The number of columns, if rows of empty cells are to be returned. An empty line is such a
    /// row only in a table of one column.
    pub blank_width: Option<usize>,
}

impl<'a, 'b> Rows<'a, 'b> {
    /// Goes on from `position`, which is that of the start of the window.
    pub fn resume(source: &'a mut Source<'b>, dialect: &Dialect, position: Position) -> Self {
        let (spans, row) = Default::default();
        Self { source, dialect: *dialect, spans, row, position, blank_width: None }
    }

    /// Starts at the top of an input.
    pub fn new(source: &'a mut Source<'b>, dialect: &Dialect) -> Result<Self> {
        source.skip_prefix(BOM)?;
        let mut rows = Self::resume(source, dialect, Position::at_line(1));
        while rows.position.line <= dialect.skip_lines && !rows.source.at_end()? {
            let length = rows.line_end(0)?;
            rows.consume_row(length)?;
        }
        Ok(rows)
    }

    /// Whether the offset `until` has been reached, with no known fault in quoting ahead.
    pub fn has_reached(&self, until: u64) -> bool {
        self.source.offset() >= until.max(self.position.quote_fault)
    }

    /// The next row. Blank ones are passed over, unless `blank_width` is set.
    pub fn next(&mut self) -> Result<Option<&Row>> {
        let delimiter = self.dialect.delimiter;
        let (is_whitespace, delimiter) = (delimiter == Delimiter::Whitespace, delimiter.as_bytes());
        while !self.source.at_end()? {
            let mut length = self.line_end(0)?;
            let line = &self.source.window()[..length];
            self.row.reset(self.position.line);
            let is_blank = match line.trim_ascii_start() {
                start if is_whitespace => start.is_empty() || start.starts_with(b"#"),
                _ => {
                    let is_row = |width| width == 1 || find(delimiter, line).is_some();
                    is_blank(line, delimiter) && !self.blank_width.is_some_and(is_row)
                }
            };
            if is_blank {
                match line.trim_ascii_start() {
                    [b'#', next, ..] if is_whitespace => {
                        self.position.passed_over.hashed_words +=
                            u64::from(next.is_ascii_alphanumeric());
                    }
                    _ if is_whitespace => {}
                    _ if find(delimiter, line).is_some() => {
                        self.position.passed_over.blank_rows += 1
                    }
                    _ => self.position.passed_over.empty_lines += 1,
                }
            } else if let Some(byte) = self.dialect.plain_delimiter(line)
                && let Ok(text) = simdutf8::basic::from_utf8(line)
            {
                self.row.split(text, byte).map_err(|_| self.source.no_memory())?;
            } else if let Some(whole) = self.split_cells(delimiter, length)? {
                let from = if self.dialect.line_end == LineEnd::CrLf { 0 } else { length };
                let rest = &self.source.window()[from..whole];
                self.position.line += memchr::memchr_iter(b'\n', rest).count() as u64;
                length = whole;
            } else {
                // Only this line is at fault: the rest may be rows of their own.
                let line = &self.source.window()[..length];
                let width = match is_whitespace {
                    true => self.spans.len(),
                    false => 1 + memchr::memmem::find_iter(line, delimiter).count(),
                };
                let fault =
                    if self.dialect.escape == Escape::R { BAD_QUOTE_OF_R } else { BAD_QUOTE };
                self.row.set_fault(fault, width).map_err(|_| self.source.no_memory())?;
            }
            self.consume_row(length)?;
            if !is_blank {
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }

    /// Hands over the row that [`Self::next`] returned last, which may be too large to copy.
    pub fn take_row(&mut self) -> Row {
        std::mem::take(&mut self.row)
    }

    /// Brings the line at index `searched` of the window into it, and returns where that ends.
    fn line_end(&mut self, mut searched: usize) -> Result<usize> {
        loop {
            let window = self.source.window();
            if let Some(index) = self.dialect.line_end.find(&window[searched..]) {
                return Ok(searched + index);
            }
            // The last byte may be the first half of a line end.
            let length = window.len();
            searched = searched.max(length.saturating_sub(1));
            if length > MAX_ROW {
                let problem = "the line is over 128 MiB, so this is no table (see --from)";
                return Err(Error::at_line(self.source.name(), self.position.line, problem));
            }
            if !self.source.extend()? {
                self.position.ran_out = true;
                return Ok(length);
            }
        }
    }

    /// Moves past `length` bytes and the line end after them.
    fn consume_row(&mut self, length: usize) -> Result<()> {
        self.position.line += 1;
        if self.source.window().get(length) == Some(&b'\n') {
            self.source.advance(length + 1);
            return Ok(());
        }
        self.source.advance(length);
        self.source.skip_prefix(b"\r")?;
        self.source.skip_prefix(b"\n")
    }

    /// Returns the length of the row without its line end, or `None` if its quotes are wrong.
    fn split_cells(&mut self, delimiter: &[u8], first_line: usize) -> Result<Option<usize>> {
        let Dialect { quoting, escape, .. } = self.dialect;
        let is_whitespace = self.dialect.delimiter == Delimiter::Whitespace;
        let precedes_known_fault =
            self.source.offset() + (first_line as u64) < self.position.quote_fault;
        let limit = if precedes_known_fault { first_line } else { MAX_ROW };
        let (mut start, mut line_end) = (0, first_line);
        self.spans.clear();
        loop {
            let mut line = &self.source.window()[start..line_end];
            if is_whitespace {
                line = line.trim_ascii_start();
                start = line_end - line.len();
                if line.is_empty() {
                    break;
                }
            }
            let end = if quoting && line.starts_with(b"\"") {
                let Some(end) = self.quoted_end(start, delimiter, limit)? else { return Ok(None) };
                if end > line_end {
                    line_end = self.line_end(end)?;
                }
                end
            } else if is_whitespace {
                start + memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len())
            } else if escape == Escape::Sql {
                self.escaped_end(start, delimiter, &mut line_end)?
            } else {
                start + find(delimiter, line).unwrap_or(line.len())
            };
            self.spans.try_reserve(1).map_err(|_| self.source.no_memory())?;
            self.spans.push(start..end);
            if end == line_end {
                break;
            }
            start = end + delimiter.len();
        }
        let filled = match simdutf8::basic::from_utf8(&self.source.window()[..line_end]) {
            Ok(text) => self.spans.iter().try_for_each(|span| {
                let cell = &text[span.clone()];
                self.row.push(cell, quoting && cell.starts_with('"'), escape)
            }),
            Err(_) => self.row.set_fault(NOT_UTF8, self.spans.len()),
        };
        filled.and_then(|()| self.row.finish()).map_err(|_| self.source.no_memory())?;
        Ok(Some(line_end))
    }

    /// Where the unquoted cell at `start` ends, if a backslash escapes delimiters and line ends.
    fn escaped_end(
        &mut self,
        start: usize,
        delimiter: &[u8],
        line_end: &mut usize,
    ) -> Result<usize> {
        let mut at = start;
        loop {
            let line = &self.source.window()[at..*line_end];
            let Some(index) = memchr::memchr2(delimiter[0], b'\\', line) else {
                return Ok(*line_end);
            };
            at += index;
            if line[index..].starts_with(delimiter) {
                return Ok(at);
            }
            at += if line[index] == b'\\' { 2 } else { 1 };
            if at > *line_end {
                if !self.source.require(at)? {
                    return Ok(*line_end);
                }
                *line_end = self.line_end(at)?;
            }
        }
    }

    /// Where the cell ends whose opening quote is at `start`. `None` if it is not closed before
    /// `limit`, or if text follows its closing quote.
    fn quoted_end(
        &mut self,
        start: usize,
        delimiter: &[u8],
        limit: usize,
    ) -> Result<Option<usize>> {
        let escape = if self.dialect.escape == Escape::Double { b'"' } else { b'\\' };
        let is_of_r = self.dialect.escape == Escape::R;
        let is_whitespace = self.dialect.delimiter == Delimiter::Whitespace;
        let mut at = start + 1;
        while at < limit {
            if !self.source.require(at + 1)? {
                self.position.ran_out = true;
                break;
            }
            let text = &self.source.window()[at..self.source.window().len().min(limit)];
            let Some(index) = memchr::memchr2(b'"', escape, text) else {
                at += text.len();
                continue;
            };
            let is_backslash = text[index] == b'\\';
            at += index + 1;
            self.source.require(at + delimiter.len().max(2))?;
            match &self.source.window()[at..] {
                rest if is_backslash => at += usize::from(!is_of_r || rest.starts_with(b"\"")),
                [b'"', ..] if !is_of_r => at += 1,
                rest if rest.is_empty() || self.dialect.line_end.starts(rest) => {
                    return Ok(Some(at));
                }
                [b'\t', ..] if is_whitespace => return Ok(Some(at)),
                rest if rest.starts_with(delimiter) => return Ok(Some(at)),
                _ => break,
            }
        }
        self.position.quote_fault = self.position.quote_fault.max(self.source.offset() + at as u64);
        Ok(None)
    }
}

fn find(delimiter: &[u8], line: &[u8]) -> Option<usize> {
    match delimiter {
        &[byte] => memchr::memchr(byte, line),
        _ => memchr::memchr_iter(delimiter[0], line).find(|&at| line[at..].starts_with(delimiter)),
    }
}

/// Whether the line has nothing but delimiters and spaces.
fn is_blank(mut line: &[u8], delimiter: &[u8]) -> bool {
    if line.first().is_some_and(|&byte| byte != delimiter[0] && byte != b' ') {
        return false;
    }
    while let Some(rest) = line.strip_prefix(delimiter).or_else(|| line.strip_prefix(b" ")) {
        line = rest;
    }
    line.is_empty()
}
