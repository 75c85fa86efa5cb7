//! Splits text into rows of cells.

use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::dialect::Dialect;
use super::options::Delimiter;
use crate::input::charset::{BOM, NOT_UTF8};
use crate::input::{Result, Source};

/// An open quote would otherwise draw the whole input into memory.
const MAX_ROW: usize = 128 << 20;

pub const BAD_QUOTE: &str = "a quoted cell is not closed, or has text after its closing quote; \
                             if quotes are ordinary characters here, give --quoting off";

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The line on which it starts.
    pub line: u64,
    pub fault: Option<&'static str>,
    text: String,
    cells: Vec<Range<usize>>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Empty beyond the last.
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).and_then(|cell| self.text.get(cell.clone())).unwrap_or_default()
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.width()).map(|index| self.cell(index))
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }
}

/// The csv crate forgives any quote, so each row is held against its raw text.
pub struct Rows<'a, 'b> {
    source: &'a mut Source<'b>,
    dialect: Dialect,
    reader: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    line: u64,
    row: Row,
    /// How many rows of nothing but delimiters were passed over.
    pub blank_rows: u64,
}

impl<'a, 'b> Rows<'a, 'b> {
    pub fn new(source: &'a mut Source<'b>, dialect: &Dialect) -> Result<Self> {
        source.skip_prefix(BOM)?;
        let reader = match dialect.delimiter {
            Delimiter::Byte(byte) => {
                ReaderBuilder::new().delimiter(byte).quoting(dialect.quoting).build()
            }
            Delimiter::Whitespace => csv_core::Reader::new(),
        };
        let (bytes, ends, row) = (vec![0; 256], vec![0; 16], Row::default());
        let mut rows =
            Self { source, dialect: *dialect, reader, bytes, ends, line: 1, row, blank_rows: 0 };
        while rows.line <= dialect.skip_lines && !rows.source.at_end()? {
            let length = rows.line_length()?;
            rows.pass(length)?;
        }
        Ok(rows)
    }

    /// The next row that is not blank.
    pub fn next(&mut self) -> Result<Option<&Row>> {
        while !self.source.at_end()? {
            let mut length = self.line_length()?;
            let line = &self.source.window()[..length];
            (self.row.line, self.row.fault) = (self.line, None);
            self.row.cells.clear();
            self.row.text.clear();
            match self.dialect.delimiter {
                Delimiter::Whitespace if line.trim_ascii_start().starts_with(b"#") => {}
                Delimiter::Whitespace => self.split_words(length),
                Delimiter::Byte(delimiter)
                    if line.iter().all(|b| [delimiter, b' '].contains(b)) =>
                {
                    self.blank_rows += u64::from(line.contains(&delimiter));
                }
                Delimiter::Byte(delimiter) => match self.split_cells(delimiter)? {
                    Some(whole) => length = whole,
                    // Only this line is at fault: the rest may be rows of their own.
                    None => self.row.fault = Some(BAD_QUOTE),
                },
            }
            self.pass(length)?;
            if self.row.width() > 0 || self.row.fault.is_some() {
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }

    /// Brings a line into the window, and returns its length without the line end.
    fn line_length(&mut self) -> Result<usize> {
        let mut searched = 0;
        loop {
            let window = self.source.window();
            if let Some(index) = memchr::memchr2(b'\n', b'\r', &window[searched..]) {
                return Ok(searched + index);
            }
            searched = window.len();
            if searched > MAX_ROW {
                let problem = "the line is over 128 MiB, so this is no table (see --from)";
                return Err(super::invalid(self.source.name(), self.line, problem));
            }
            if !self.source.extend()? {
                return Ok(searched);
            }
        }
    }

    /// Moves past `length` bytes and the line end after them.
    fn pass(&mut self, length: usize) -> Result<()> {
        self.line += 1 + memchr::memchr_iter(b'\n', &self.source.window()[..length]).count() as u64;
        self.source.advance(length);
        self.source.skip_prefix(b"\r")?;
        self.source.skip_prefix(b"\n")
    }

    fn split_words(&mut self, length: usize) {
        let Ok(line) = str::from_utf8(&self.source.window()[..length]) else {
            return self.row.fault = Some(NOT_UTF8);
        };
        let mut rest = line.trim_ascii_start();
        while !rest.is_empty() {
            let quoted = rest.strip_prefix('"').filter(|_| self.dialect.quoting);
            let (word, after) = match quoted.map(|quoted| quoted.split_once('"')) {
                None => rest.split_once([' ', '\t']).unwrap_or((rest, "")),
                Some(Some(split)) if split.1.is_empty() || split.1.starts_with([' ', '\t']) => {
                    split
                }
                Some(_) => return self.row.fault = Some(BAD_QUOTE),
            };
            let start = self.row.text.len();
            self.row.text.push_str(word);
            self.row.cells.push(start..self.row.text.len());
            rest = after.trim_ascii_start();
        }
    }

    /// Returns the length of the row without its line end, or `None` if its quotes are wrong.
    fn split_cells(&mut self, delimiter: u8) -> Result<Option<usize>> {
        let (mut read, mut written, mut count) = (0, 0, 0);
        // Once it has read something, the reader no longer drops a leading U+FEFF.
        self.reader.reset();
        self.reader.read_record(b"\n", &mut self.bytes, &mut self.ends);
        loop {
            self.source.require(read + 1)?;
            let input = &self.source.window()[read..];
            let (result, more_read, more_written, more_ends) =
                self.reader.read_record(input, &mut self.bytes[written..], &mut self.ends[count..]);
            (read, written, count) = (read + more_read, written + more_written, count + more_ends);
            match result {
                _ if read > MAX_ROW => return Ok(None),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record | ReadRecordResult::End => break,
            }
        }
        let cells = self.ends[..count]
            .iter()
            .scan(0, |start, &end| Some(std::mem::replace(start, end)..end));
        self.row.cells.extend(cells);
        let (raw, mut length) = (&self.source.window()[..read], 0);
        for (place, cell) in self.row.cells.iter().enumerate() {
            length += usize::from(place > 0 && raw.get(length) == Some(&delimiter));
            let cell = &self.bytes[cell.clone()];
            let Some(spelled) = spelled_length(cell, &raw[length..], self.dialect.quoting) else {
                return Ok(None);
            };
            length += spelled;
        }
        match (simdutf8::basic::from_utf8(&raw[..length]), str::from_utf8(&self.bytes[..written])) {
            (Ok(_), Ok(text)) => self.row.text.push_str(text),
            _ => self.row.fault = Some(NOT_UTF8),
        }
        Ok(Some(length))
    }
}

/// How much of `raw` spells `cell`, if any quotes around it are as RFC 4180 has them.
fn spelled_length(cell: &[u8], raw: &[u8], quoting: bool) -> Option<usize> {
    let Some(mut rest) = raw.strip_prefix(b"\"").filter(|_| quoting) else {
        return Some(cell.len());
    };
    for piece in cell.split_inclusive(|&byte| byte == b'"') {
        rest = rest.strip_prefix(piece)?;
        if piece.ends_with(b"\"") {
            rest = rest.strip_prefix(b"\"")?;
        }
    }
    rest.strip_prefix(b"\"").map(|rest| raw.len() - rest.len())
}
