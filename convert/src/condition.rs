//! The command's `--where FIELD=VALUE` and `--where FIELD=@FILE`.
//!
//! A value is text that someone typed, so it is read by the type of the field. A file has a value on
//! each line, and may have been saved by hand or by a spreadsheet.

use std::fs;
use std::ops::Range;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime};
use encoding_rs::{Encoding, UTF_8};
use recshard::fields::{Array, Dtype, Field, Kind, ListBuilder, Value};
use recshard::internal::json::{Parser, number};
use recshard::{Cancel, Dataset};

use crate::error::{Error, Result};

/// The records that a condition selects.
#[derive(Debug)]
pub struct Matches {
    /// The name of the field.
    pub field: String,
    /// The indices of the records, ascending.
    pub indices: Vec<u64>,
    /// The values that no record has, as they were written.
    pub unmatched: Vec<String>,
}

/// Finds the records of `dataset` that meet `condition`, which is `FIELD=VALUE` or `FIELD=@FILE`.
pub fn find_where(dataset: &Dataset, condition: &str, cancel: &Cancel) -> Result<Matches> {
    let (field, text) = split(dataset, condition)?;
    let mut values = Values::new(dataset, field)?;
    let (contents, mut entries);
    match text.strip_prefix('@') {
        Some(path) if !path.starts_with('@') => {
            (contents, entries) = (read_text(path)?, Vec::new());
            for (number, line) in lines(&contents).filter(|(_, line)| !trim(line).is_empty()) {
                let is_header = entries.is_empty() && unquote(line) == field;
                let entry = Entry { is_header, ..values.add_entry(line, &unquote(line))? };
                if entry.is_unreadable() && !is_header {
                    return Err(values.unreadable(line).at(format_args!("{path}: line {number}")));
                }
                entries.push(entry);
            }
            if entries.iter().all(Entry::is_unreadable) {
                return Err(Error::usage(format!("{path} lists no values")));
            }
        }
        escaped => {
            let text = escaped.unwrap_or(text);
            entries = vec![values.add_entry(text, text)?];
            if entries[0].is_unreadable() {
                return Err(values.unreadable(text).at("--where"));
            }
        }
    }
    let found = dataset.find_each(field, &Vec::from_iter(values.list.finish().iter()), cancel)?;
    let (mut indices, mut unmatched) = (Vec::new(), Vec::new());
    for Entry { text, exact, tidied, is_header } in entries {
        let has_match = |places: &Range<usize>| found[places.clone()].iter().any(|f| !f.is_empty());
        match [exact, tidied].into_iter().find(has_match) {
            Some(places) => indices.extend(found[places].iter().flatten()),
            None if is_header => {}
            None => unmatched.push(text.to_owned()),
        }
    }
    indices.sort_unstable();
    indices.dedup();
    Ok(Matches { field: field.into(), indices, unmatched })
}

/// The indices of the records that have the value which someone typed as `text`. No file is read.
pub fn find_typed(dataset: &Dataset, field: &str, text: &str, cancel: &Cancel) -> Result<Vec<u64>> {
    let mut values = Values::new(dataset, field)?;
    if values.add(text)?.is_empty() {
        return Err(values.unreadable(text));
    }
    let mut indices =
        dataset.find_each(field, &Vec::from_iter(values.list.finish().iter()), cancel)?.concat();
    indices.sort_unstable();
    indices.dedup();
    Ok(indices)
}

/// The field and what follows it. Both may contain `=`.
fn split<'a>(dataset: &Dataset, condition: &'a str) -> Result<(&'a str, &'a str)> {
    let mut splits =
        condition.match_indices('=').map(|(at, _)| (&condition[..at], &condition[at + 1..]));
    let first = splits.clone().next();
    splits.find(|(field, _)| dataset.require_field(field).is_ok()).or(first).ok_or_else(|| {
        Error::usage(format!("--where takes FIELD=VALUE or FIELD=@FILE, not {condition:?}"))
    })
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
fn read_text(path: &str) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| {
        Error::reading(format_args!("{path} (write @@ for a value that starts with @)"), cause)
    })?;
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.filter(|text| !text.contains('\0')).map(String::from).ok_or_else(|| {
        Error::usage(format!("{path} is not {} text; save it as UTF-8", encoding.name()))
    })
}

/// Each line and its number. A line ends with LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

/// A line without the spaces around it, and without the marks that joining files leaves.
fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'))
}

/// A trimmed line without the quotes that a CSV writer puts around a cell.
fn unquote(line: &str) -> String {
    match trim(line).strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(cell) => cell.replace("\"\"", "\""),
        None => trim(line).into(),
    }
}

/// One written value, and the places in [`Values`] of what it may mean.
struct Entry<'a> {
    text: &'a str,
    exact: Range<usize>,
    /// What it means without spaces and quotes. That counts only if no record has it as it is.
    tidied: Range<usize>,
    /// Whether it is a first line that names the field, which need not match.
    is_header: bool,
}

impl Entry<'_> {
    fn is_unreadable(&self) -> bool {
        self.exact.is_empty() && self.tidied.is_empty()
    }
}

/// The values to look for in a field with this summary.
struct Values<'a> {
    field: &'a str,
    summary: Option<&'a Field>,
    list: ListBuilder,
    count: usize,
}

impl<'a> Values<'a> {
    fn new(dataset: &'a Dataset, field: &'a str) -> Result<Self> {
        dataset.require_field(field)?;
        let summary = dataset.fields().and_then(|all| all.iter().find(|own| own.name == field));
        Ok(Self { field, summary, list: ListBuilder::new(), count: 0 })
    }

    fn unreadable(&self, text: &str) -> Error {
        let kind = self.summary.map(Field::to_string).unwrap_or_default();
        Error::usage(format!("{text:?} is no value of {:?}, which holds {kind}", self.field))
    }

    fn add_entry<'t>(&mut self, text: &'t str, tidied: &str) -> Result<Entry<'t>> {
        let exact = self.add(text)?;
        let tidied = if tidied == text { 0..0 } else { self.add(tidied)? };
        Ok(Entry { text, exact, tidied, is_header: false })
    }

    /// Adds all that `text` may mean, and returns its places. In a field of one type, that is one value
    /// at most, bytes aside.
    fn add(&mut self, text: &str) -> Result<Range<usize>> {
        let start = self.count;
        let kind = self.summary.map_or(Kind::Mixed, |field| match (&field.dtype, &field.shape) {
            (Some(dtype), Some(shape)) if shape.is_empty() => match dtype.as_bytes().first() {
                Some(b'b') => Kind::Bool,
                Some(b'i' | b'u' | b'f' | b'm') => Kind::Float,
                Some(b'U') => Kind::Text,
                Some(b'S') => Kind::Bytes,
                _ => field.kind,
            },
            _ => field.kind,
        });
        match (kind, text.trim()) {
            (Kind::Text, _) => self.push(Value::Text(text))?,
            (Kind::Bytes, word) => {
                self.push(Value::Bytes(text.as_bytes()))?;
                if word.starts_with('{') {
                    self.push_json(word)?;
                }
            }
            (Kind::Bool | Kind::Int | Kind::Float, "null") => self.push(Value::Null)?,
            (Kind::Bool, word) => match &*word.to_ascii_lowercase() {
                "true" | "1" => self.push(Value::Bool(true))?,
                "false" | "0" => self.push(Value::Bool(false))?,
                _ => {}
            },
            (Kind::Int | Kind::Float, word) => self.push_number(word)?,
            (Kind::Array | Kind::List | Kind::Map, word) => {
                self.push_json(word)?;
                self.push_time(word)?;
            }
            (_, word) => {
                self.push(Value::Text(text))?;
                self.push(Value::Bytes(text.as_bytes()))?;
                self.push_json(word)?;
                self.push_time(word)?;
            }
        }
        Ok(start..self.count)
    }

    fn push(&mut self, value: Value) -> Result<()> {
        self.list.push(value)?;
        self.count += 1;
        Ok(())
    }

    fn push_ticks(&mut self, dtype: &str, ticks: i64) -> Result<()> {
        self.push(Value::Array(Array::new(Dtype::parse(dtype)?, &[], &ticks.to_le_bytes())?))
    }

    /// A duration is a count of its unit, as `cat` prints it.
    fn push_number(&mut self, word: &str) -> Result<()> {
        let dtype = self.summary.and_then(|field| field.dtype.as_deref()).unwrap_or_default();
        if dtype.starts_with('m') {
            return word.parse().map_or(Ok(()), |ticks| self.push_ticks(dtype, ticks));
        }
        number(word).map_or(Ok(()), |value| self.push(value))
    }

    fn push_json(&mut self, word: &str) -> Result<()> {
        let mut parsed = ListBuilder::new();
        match Parser::new(word.as_bytes(), false).field(&mut |value| parsed.push(value)) {
            Ok(()) => parsed.finish().iter().try_for_each(|value| self.push(value)),
            Err(_) => Ok(()),
        }
    }

    /// Adds a date or a time in ISO 8601. One with an offset is turned into UTC.
    fn push_time(&mut self, word: &str) -> Result<()> {
        let word = word.replacen(' ', "T", 1);
        let time = (word.parse::<NaiveDateTime>().ok())
            .or_else(|| word.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0))
            .or_else(|| Some(word.parse::<DateTime<FixedOffset>>().ok()?.naive_utc()));
        let Some(time) = time.map(|time| time.and_utc()) else { return Ok(()) };
        match time.timestamp_nanos_opt() {
            Some(ticks) => self.push_ticks("M8[ns]", ticks),
            None => self.push_ticks("M8[us]", time.timestamp_micros()),
        }
    }
}
