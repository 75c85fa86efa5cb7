//! The cells of one row, without their quotes and escapes.

use std::ops::Range;

use super::short_number::{self, ShortNumber};
use crate::options::values::Escape;
use crate::row_error::RowError;

/// The place of a cell that is `\N`. No text has it.
const NULL: Range<usize> = usize::MAX..usize::MAX;

/// Follows the text of a row, so that eight bytes can be loaded from any cell. It is no delimiter.
const PADDING: &str = "\n\n\n\n\n\n\n\n";

#[derive(Debug, Default)]
pub struct Row {
    /// The line on which it starts.
    pub line: u64,
    pub fault: Option<&'static str>,
    /// Whether its first cell was in quotes.
    pub starts_quoted: bool,
    /// Whether any cell was in quotes.
    pub has_quotes: bool,
    text: String,
    cells: Vec<Range<usize>>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The cell at `index`, or an empty one if it is null or the row is shorter.
    #[inline]
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).and_then(|cell| self.text.get(cell.clone())).unwrap_or_default()
    }

    /// The cell at `index` as a number, if it is a short one in the most usual spelling.
    #[inline(always)]
    pub fn short_number(&self, index: usize) -> Option<ShortNumber> {
        let cell = self.cells.get(index)?;
        let word = self.text.as_bytes().get(cell.start..)?.first_chunk()?;
        ShortNumber::parse(*word, cell.end - cell.start)
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.width()).map(|index| self.cell(index))
    }

    /// Whether the dialect itself marks the cell as null.
    pub fn is_null(&self, index: usize) -> bool {
        self.cells.get(index) == Some(&NULL)
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    pub fn has_backslash(&self) -> bool {
        memchr::memchr(b'\\', self.text.as_bytes()).is_some()
    }

    /// Empties the row, to be filled from `line`.
    pub fn reset(&mut self, line: u64) {
        (self.line, self.fault, self.starts_quoted, self.has_quotes) = (line, None, false, false);
        self.cells.clear();
        self.text.clear();
    }

    /// Marks the row as faulty. It keeps a width, which helps to tell the delimiter.
    pub fn set_fault(&mut self, fault: &'static str, width: usize) -> Result<(), RowError> {
        self.cells.try_reserve(width)?;
        self.cells.resize(width, 0..0);
        self.fault = Some(fault);
        Ok(())
    }

    /// Fills an empty row from a line that has neither quotes nor escapes.
    pub fn split(&mut self, line: &str, delimiter: u8) -> Result<(), RowError> {
        self.text.try_reserve(line.len() + PADDING.len())?;
        self.text.push_str(line);
        self.text.push_str(PADDING);
        let words = &self.text.as_bytes().as_chunks().0[..line.len().div_ceil(8)];
        let mut start = 0;
        for (number, group) in words.chunks(8).enumerate() {
            self.cells.try_reserve(65)?;
            let mut found = 0;
            for (place, word) in group.iter().enumerate() {
                found |= short_number::find_byte(*word, delimiter) << (8 * place);
            }
            while found != 0 {
                let end = 64 * number + found.trailing_zeros() as usize;
                self.cells.push(start..end);
                (start, found) = (end + 1, found & (found - 1));
            }
        }
        self.cells.push(start..line.len());
        Ok(())
    }

    /// Follows the last [`push`](Self::push).
    pub fn finish(&mut self) -> Result<(), RowError> {
        self.text.try_reserve(PADDING.len())?;
        self.text.push_str(PADDING);
        Ok(())
    }

    /// Adds a cell as it is written. If it `is_quoted`, its quotes must be well formed.
    pub fn push(&mut self, cell: &str, is_quoted: bool, escape: Escape) -> Result<(), RowError> {
        self.text.try_reserve(cell.len())?;
        self.cells.try_reserve(1)?;
        let start = self.text.len();
        if is_quoted {
            self.has_quotes = true;
            self.starts_quoted |= self.cells.is_empty();
            self.unescape(&cell[1..cell.len() - 1], true, escape);
        } else if escape != Escape::Sql {
            self.text.push_str(cell);
        } else if cell == "\\N" {
            self.cells.push(NULL);
            return Ok(());
        } else {
            self.unescape(cell, false, escape);
        }
        self.cells.push(start..self.text.len());
        Ok(())
    }

    fn unescape(&mut self, mut rest: &str, was_quoted: bool, escape: Escape) {
        let quote = if was_quoted { b'"' } else { b'\\' };
        let backslash = if escape == Escape::Double { b'"' } else { b'\\' };
        while let Some(at) = memchr::memchr2(quote, backslash, rest.as_bytes()) {
            let mut after = rest[at + 1..].chars();
            let Some(next) = after.next() else { break };
            self.text.push_str(&rest[..at]);
            match (escape, next) {
                (Escape::Sql, '0') => self.text.push('\0'),
                (Escape::Sql, 'b') => self.text.push('\x08'),
                (Escape::Sql, 'f') => self.text.push('\x0c'),
                (Escape::Sql, 'n') => self.text.push('\n'),
                (Escape::Sql, 'r') => self.text.push('\r'),
                (Escape::Sql, 't') => self.text.push('\t'),
                (Escape::Sql, 'v') => self.text.push('\x0b'),
                (Escape::Sql, 'Z') => self.text.push('\x1a'),
                (Escape::Sql, _) | (_, '"' | '\\') => self.text.push(next),
                _ => self.text.extend(['\\', next]),
            }
            rest = after.as_str();
        }
        self.text.push_str(rest);
    }
}
