//! How a table is written: its delimiter, its quoting and the lines above it.

use serde::{Deserialize, Serialize};

use crate::options::values::{Delimiter, Escape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quoting: bool,
    pub escape: Escape,
    pub skip_lines: u64,
    #[serde(default)]
    pub line_end: LineEnd,
    /// Whether a row of empty cells is data, as it is for a database. A spreadsheet pads with them.
    #[serde(default)]
    pub keeps_blank_rows: bool,
}

/// What ends a row. MySQL escapes only its own line end, so any other CR or LF is text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineEnd {
    /// LF, CR or both.
    #[default]
    Any,
    Lf,
    CrLf,
}

impl LineEnd {
    /// Where the first line end in `text` starts.
    #[inline]
    pub fn find(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Any => memchr::memchr2(b'\n', b'\r', text),
            Self::Lf => memchr::memchr(b'\n', text),
            Self::CrLf => memchr::memmem::find(text, b"\r\n"),
        }
    }

    #[inline]
    pub fn starts(self, text: &[u8]) -> bool {
        matches!(
            (self, text),
            (Self::Any, [b'\n' | b'\r', ..])
                | (Self::Lf, [b'\n', ..])
                | (Self::CrLf, [b'\r', b'\n', ..])
        )
    }
}

impl Dialect {
    pub fn new(delimiter: Delimiter) -> Self {
        let (escape, line_end) = (Escape::Double, LineEnd::Any);
        Self { delimiter, quoting: true, escape, skip_lines: 0, line_end, keeps_blank_rows: false }
    }

    /// The delimiter, if it is one byte and nothing else in `line` has a meaning.
    #[inline]
    pub fn plain_delimiter(&self, line: &[u8]) -> Option<u8> {
        let Delimiter::Byte(byte) = self.delimiter else { return None };
        let has_quotes = self.quoting && memchr::memchr(b'"', line).is_some();
        (!has_quotes && byte != b'\\' && self.escape != Escape::Sql).then_some(byte)
    }

    /// The length of the whole rows in `text`, going by the number of quotes. Quotes that are
    /// escaped by backslashes, or stand inside a cell, can make it wrong.
    pub fn guess_rows_end(&self, text: &[u8]) -> Option<usize> {
        let is_odd = |text| self.quoting && memchr::memchr_iter(b'"', text).count() % 2 == 1;
        let (mut is_in_quotes, mut end) = (is_odd(text), text.len());
        for at in memchr::memrchr_iter(b'\n', text) {
            is_in_quotes ^= is_odd(&text[at..end]);
            if !is_in_quotes {
                return Some(at + 1);
            }
            end = at;
        }
        None
    }

    /// The format's name, and its delimiter if that is not the usual one.
    pub fn describe(&self) -> (&'static str, Option<String>) {
        match self.delimiter {
            Delimiter::Whitespace => ("whitespace", None),
            Delimiter::Byte(b'\t') => ("tsv", None),
            Delimiter::Byte(b',') => ("csv", None),
            Delimiter::Byte(byte) => ("csv", Some(format!("delimiter {:?}", char::from(byte)))),
            text => {
                ("csv", Some(format!("delimiter {:?}", String::from_utf8_lossy(text.as_bytes()))))
            }
        }
    }
}
