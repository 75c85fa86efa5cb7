//! JSON Lines. Each line is checked, and kept byte for byte.

use recshard::internal::json::Checker;

use super::json_array;
use super::json_records::JsonRecords;
use super::lines::{self, Line, LineVisitor};
use crate::error::Result;
use crate::input::{Confidence, Format, Head, Reader, Sink, Source};
use crate::options::Options;
use crate::syntax::BOM;

pub const FORMAT: Format = Format {
    name: "jsonl",
    about: "JSON Lines, a JSON value on each line",
    extensions: &["jsonl", "ndjson", "jsonlines"],
    sniff,
    is_text: true,
    reader: Reader::Single(read),
};

/// What starts like JSON Lines is taken for it, so that a bad line is an error and not a reason
/// to store the whole input as plain text.
fn sniff(head: Head) -> Confidence {
    let text = head.bytes.strip_prefix(BOM).unwrap_or(head.bytes).trim_ascii_start();
    let mut checker = Checker::default();
    let mut is_json = |line: &[u8]| checker.check(line).is_ok();
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !is_blank(line));
    let first = lines.next().unwrap_or_default();
    // The last line of the head may be cut.
    let cut = if head.is_whole { None } else { lines.next_back() };
    let first_is_cut = !head.is_whole && cut.is_none();
    match first {
        [b'{', ..] if is_json(first) => Confidence::Certain,
        [b'{', rest @ ..] if !rest.contains(&0) => Confidence::Likely,
        [b'[', ..] if is_json(first) && lines.next().is_some_and(&mut is_json) => {
            Confidence::Certain
        }
        [b'[', ..] => Confidence::None,
        _ if is_json(first) && lines.all(is_json) => Confidence::Likely,
        _ if first_is_cut && checker.check(first).is_err_and(|e| e.index + 9 >= first.len()) => {
            Confidence::Likely
        }
        _ => Confidence::None,
    }
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    if options.json_path.is_some() {
        return json_array::FORMAT.read(source, options, sink);
    }
    let visitor = JsonLines::new(JsonRecords::begin(options, sink)?);
    let JsonLines { records, first_byte, .. } = lines::for_each(source, visitor, options, sink)?;
    let input = source.name();
    // Spark names JSON Lines `part-*.json`, and a part may well have one row.
    let is_part = input.rsplit('/').next().is_some_and(|name| name.starts_with("part-"));
    if records == 1 && first_byte == Some(b'[') {
        sink.warn("one JSON array became one record; --from json makes a record of each item");
    } else if records == 1 && !is_part && (input.ends_with(".json") || input.contains(".json.")) {
        sink.warn(
            "one JSON value became one record; --json-path KEY takes an array out of an object",
        );
    }
    Ok(())
}

struct JsonLines {
    values: JsonRecords,
    checker: Checker,
    records: u64,
    /// The first byte of the first record.
    first_byte: Option<u8>,
}

impl JsonLines {
    fn new(values: JsonRecords) -> Self {
        Self { values, checker: Checker::default(), records: 0, first_byte: None }
    }

    fn check(&mut self, line: &Line) -> Result<()> {
        line.check_utf8()?;
        self.checker.check(line.bytes).map_err(|fault| {
            let remedy = match line.bytes.trim_ascii() {
                [b'`' | b'#' | b'/', ..] => {
                    "JSON has no comments or code fences, so remove this line"
                }
                _ if line.bytes[..fault.index].ends_with(b"\r") => {
                    "lines must end in LF, not in CR alone"
                }
                [b'{', .., b'[' | b'{' | b',']
                    if self.records == 0 && fault.index == line.bytes.len() =>
                {
                    "name the array in this object with --json-path KEY, or put each object on a \
                     line with `jq -c .`"
                }
                _ => "each line must be one whole JSON value (see --from and --skip-bad)",
            };
            line.invalid(fault.index, format_args!("invalid JSON: {}; {remedy}", fault.problem))
        })
    }
}

impl LineVisitor for JsonLines {
    fn visit(&mut self, line: Line, sink: &mut dyn Sink) -> Result<()> {
        if is_blank(line.bytes) {
            return Ok(());
        }
        if !sink.demand().only_counts
            && let Err(error) = self.check(&line)
        {
            return sink.bad_row(error);
        }
        self.records += 1;
        self.first_byte.get_or_insert(line.bytes[0]);
        self.values.emit(line.bytes, sink, line.input(), |problem| line.invalid(0, problem))
    }

    fn fork(&self) -> Self {
        Self::new(self.values.fork())
    }

    fn join(&mut self, later: Self) {
        self.records += later.records;
        self.first_byte = self.first_byte.or(later.first_byte);
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
}
