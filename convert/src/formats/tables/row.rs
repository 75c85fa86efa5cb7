//! The cells of one row, without their quotes and escapes.

use std::ops::Range;

use super::short_number::{self, ShortNumber};
use crate::options::values::Escape;
use crate::row_error::RowError;

/// The place of a cell that is `\N`. No text has it.
const NULL: Range<usize> = usize::MAX..usize::MAX;

/// How R writes a missing value. It puts the text `NA` in quotes.
pub const R_NULL: &str = "NA";

/// Follows the text of a row, so that eight bytes can be loaded from any cell. It is no delimiter.
const PADDING: &str = "\n\n\n\n\n\n\n\n";

#[derive(Debug, Default)]
pub struct Row {
    /// The line on which it starts.
    pub line: u64,
    pub fault: Option<&'static str>,
    text: String,
    cells: Vec<Range<usize>>,
    /// Which cells were in quotes. It is empty for a line that has none.
    quoted: Vec<bool>,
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

    #[inline]
    pub fn is_quoted(&self, index: usize) -> bool {
        self.quoted.get(index) == Some(&true)
    }

    /// Whether the cell at `index` is `text`, without quotes.
    #[inline]
    pub fn is_bare(&self, index: usize, text: &str) -> bool {
        !self.is_quoted(index) && self.cell(index) == text
    }

    pub fn has_quotes(&self) -> bool {
        self.quoted.contains(&true)
    }

    /// Whether it has cells in quotes, and no others but empty ones.
    pub fn is_all_quoted(&self) -> bool {
        self.has_quotes() && self.cells().zip(&self.quoted).all(|(cell, &is)| is || cell.is_empty())
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    pub fn has_byte(&self, byte: u8) -> bool {
        memchr::memchr(byte, self.text.as_bytes()).is_some()
    }

    /// Empties the row, to be filled from `line`.
    pub fn reset(&mut self, line: u64) {
        (self.line, self.fault) = (line, None);
        self.quoted.clear();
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
        self.quoted.try_reserve(1)?;
        self.quoted.push(is_quoted);
        let start = self.text.len();
        if is_quoted && escape == Escape::R {
            for (place, piece) in cell[1..cell.len() - 1].split("\\\"").enumerate() {
                self.text.extend([if place > 0 { "\"" } else { "" }, piece]);
            }
        } else if is_quoted {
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
