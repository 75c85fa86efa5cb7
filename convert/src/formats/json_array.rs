//! A JSON array, which is the whole file or lies at `--json-path`. Each item is a record, less the
//! white space between its tokens.

use recshard::fields::MAX_DEPTH;
use recshard::internal::json::{Checker, Tokens};

use super::json_records::JsonRecords;
use super::jsonl;
use crate::error::{Error, Result};
use crate::input::{Confidence, Format, Head, NOT_UTF8, Reader, Sink, Source};
use crate::options::Options;
use crate::syntax::BOM;

pub const FORMAT: Format = Format {
    name: "json",
    about: "One JSON array, a record for each item",
    extensions: &["json"],
    sniff,
    is_text: true,
    reader: Reader::Single(read),
};

/// How many of an object's keys an error lists.
const KEYS_SHOWN: usize = 10;

fn sniff(head: Head) -> Confidence {
    let text = head.bytes.strip_prefix(BOM).unwrap_or(head.bytes).trim_ascii_start();
    let Some(items) = text.strip_prefix(b"[") else { return Confidence::None };
    let is_json = Checker::default().check(text).err().is_none_or(|e| e.index + 9 >= text.len());
    if is_json && items.starts_with(b"\n") | items.starts_with(b"\r\n") {
        return Confidence::Certain;
    }
    if (is_json && !head.is_whole) || items.trim_ascii_start().starts_with(b"{") {
        return Confidence::Likely;
    }
    if Checker::default().check(text).is_ok() { Confidence::Likely } else { Confidence::None }
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    source.skip_prefix(BOM)?;
    let start = source.head()?.bytes.trim_ascii_start();
    if options.json_path.is_none() && !start.starts_with(b"[") {
        let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        if first_line.trim_ascii() != b"{" {
            return jsonl::FORMAT.read(source, options, sink);
        }
        let remedy =
            "name its array with --json-path KEY, or put each object on a line with `jq -c .`";
        return Err(source.invalid_at("line 1", format_args!("an object, not an array; {remedy}")));
    }
    let records = JsonRecords::begin(options, sink)?;
    let mut array =
        Array { source, line: 1, item: Vec::new(), checker: Checker::default(), records };
    if let Some(path) = &options.json_path {
        if path.split('.').count() > MAX_DEPTH {
            return Err(Error::usage(format!("--json-path takes at most {MAX_DEPTH} keys")));
        }
        // Objects may follow each other, as the pages of an API's answer do.
        while array.skip_space()?.is_some() {
            array.emit_at(path, sink)?;
        }
        return Ok(());
    }
    array.emit_items(sink)?;
    match array.skip_space()? {
        None => Ok(()),
        Some(_) => {
            Err(array.invalid(0, "more follows the array; for JSON Lines give --from jsonl"))
        }
    }
}

struct Array<'a, 'b> {
    source: &'a mut Source<'b>,
    /// The line on which the window starts.
    line: usize,
    item: Vec<u8>,
    checker: Checker,
    records: JsonRecords,
}

impl Array<'_, '_> {
    fn line_at(&self, index: usize) -> usize {
        self.line + memchr::memchr_iter(b'\n', &self.source.window()[..index]).count()
    }

    fn advance(&mut self, count: usize) {
        self.line = self.line_at(count);
        self.source.advance(count);
    }

    fn invalid(&self, index: usize, problem: impl std::fmt::Display) -> Error {
        self.source.invalid_at(format_args!("line {}", self.line_at(index)), problem)
    }

    /// Skips white space, and returns the next byte without consuming it.
    fn skip_space(&mut self) -> Result<Option<u8>> {
        loop {
            match self.source.peek()? {
                Some([b' ' | b'\t' | b'\r' | b'\n']) => self.advance(1),
                next => return Ok(next.map(|[byte]| byte)),
            }
        }
    }

    /// Skips white space, and `token` too if it comes next.
    fn skip(&mut self, token: u8) -> Result<bool> {
        let is_next = self.skip_space()? == Some(token);
        self.advance(is_next.into());
        Ok(is_next)
    }

    /// Reads an object, and gives `sink` the items of the array that `path` leads to.
    fn emit_at(&mut self, path: &str, sink: &mut dyn Sink) -> Result<()> {
        if !self.skip(b'{')? {
            return Err(
                self.invalid(0, format_args!("--json-path: no object here to hold {path:?}"))
            );
        }
        let (mut keys, mut is_found) = (Vec::new(), false);
        while !self.skip(b'}')? {
            if !keys.is_empty() && !self.skip(b',')? {
                return Err(self.invalid(0, "invalid JSON: expected a comma or the object's end"));
            }
            let key = self.key()?;
            let below = path.strip_prefix(&key).and_then(|rest| rest.strip_prefix('.'));
            let next = self.skip_space()?;
            match below.filter(|_| next == Some(b'{')) {
                None if key != path => self.skip_value()?,
                _ if std::mem::replace(&mut is_found, true) => {
                    return Err(self.invalid(0, format_args!("--json-path: duplicate key {key:?}")));
                }
                Some(below) => self.emit_at(below, sink)?,
                None if next == Some(b'[') => self.emit_items(sink)?,
                None => {
                    return Err(
                        self.invalid(0, format_args!("--json-path: {key:?} is not an array"))
                    );
                }
            }
            if keys.len() < KEYS_SHOWN {
                keys.push(format!("{key:.60}"));
            }
        }
        if is_found {
            return Ok(());
        }
        Err(self.invalid(
            0,
            format_args!("--json-path: there is no {path:?}; the keys include {keys:?}"),
        ))
    }

    /// Reads a key of an object, and its colon.
    fn key(&mut self) -> Result<String> {
        self.skip_space()?;
        let end = self.copy_item(b':')?;
        let mut tokens = Tokens::new(&self.source.window()[..=end]);
        let key = tokens.key().ok().and_then(Tokens::unquote).map(String::from);
        let key = key.ok_or_else(|| self.invalid(0, "invalid JSON: expected a key and a colon"))?;
        self.advance(end + 1);
        Ok(key)
    }

    /// Steps over a value of an object, however large, without checking its grammar.
    fn skip_value(&mut self) -> Result<()> {
        let mut nesting = Nesting::default();
        while !self.source.at_end()? {
            let window = self.source.window();
            let end = window.iter().position(|&byte| nesting.is_end(byte, b'}'));
            self.advance(end.unwrap_or(window.len()));
            if end.is_some() {
                return Ok(());
            }
        }
        Err(self.invalid(0, "invalid JSON: the input ends inside the object"))
    }

    /// Reads the array that comes next.
    fn emit_items(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.skip(b'[')?;
        if !self.skip(b']')? {
            while self.emit_item(sink)? == b',' {}
        }
        Ok(())
    }

    /// Gives the next item to `sink`, and returns the comma or bracket after it.
    fn emit_item(&mut self, sink: &mut dyn Sink) -> Result<u8> {
        self.skip_space()?;
        let end = self.copy_item(b']')?;
        let (raw, next) = (&self.source.window()[..end], self.source.window()[end]);
        match (simdutf8::compat::from_utf8(raw), self.checker.check(raw)) {
            (Err(cause), _) => sink.bad_row(self.invalid(cause.valid_up_to(), NOT_UTF8))?,
            (_, Err(fault)) => {
                let problem = format!("invalid JSON: {}; fix it or see --skip-bad", fault.problem);
                sink.bad_row(self.invalid(fault.index, problem))?;
            }
            _ => {
                let (source, line) = (&*self.source, self.line);
                self.records.emit(&self.item, sink, source.name(), |problem| {
                    source.invalid_at(format_args!("line {line}"), problem)
                })?;
            }
        }
        self.advance(end + 1);
        Ok(next)
    }

    /// Copies what comes before the next comma or `closer` into `item` without its white space, and
    /// returns its length in the window. It tracks only brackets and quotes, so the caller must check the grammar.
    fn copy_item(&mut self, closer: u8) -> Result<usize> {
        let (mut at, mut nesting) = (0, Nesting::default());
        self.item.clear();
        loop {
            let unread = &self.source.window()[at..];
            self.item.try_reserve(unread.len()).map_err(|_| self.source.no_memory())?;
            for &byte in unread {
                if byte == b'\n' && nesting.in_string {
                    return Err(self.invalid(at, "invalid JSON: a string is not closed"));
                } else if nesting.is_end(byte, closer) {
                    return Ok(at);
                }
                if nesting.in_string || !byte.is_ascii_whitespace() {
                    self.item.push(byte);
                }
                at += 1;
            }
            self.source.check_size(at as u64)?;
            if !self.source.extend()? {
                let inside = if closer == b']' { "array" } else { "object" };
                return Err(self.invalid(
                    at,
                    format_args!("invalid JSON: the input ends inside the {inside}"),
                ));
            }
        }
    }
}

/// Follows the brackets and quotes of one value. Unlike the tokenizer it finds the end of a value that
/// is invalid or larger than memory, so that the reader can go on after it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Takes the next byte, and tells whether it is the comma or the `closer` after the value.
    fn is_end(&mut self, byte: u8, closer: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            _ if self.depth == 0 && (byte == b',' || byte == closer) => return true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        false
    }
}
