//! JSON Lines. Each line is checked, and kept byte for byte.

use recshard::Encoding;

use super::{Format, Likeness, lines};
use crate::input::json::Checker;
use crate::input::{Head, Options, Result, Sink, Source};

pub const FORMAT: Format = Format {
    name: "jsonl",
    about: "JSON Lines, a JSON value on each line",
    extensions: &["jsonl", "ndjson", "json", "jsonlines"],
    sniff,
    read,
    together: None,
};

/// What starts like JSON Lines is taken for it, so that a bad line is an error and not a reason
/// to store the whole input as plain text.
fn sniff(head: Head) -> Likeness {
    let text = head.bytes.strip_prefix(lines::BOM).unwrap_or(head.bytes).trim_ascii_start();
    let mut checker = Checker::default();
    let mut is_json = |line: &[u8]| checker.check(line).is_ok();
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !is_blank(line));
    let first = lines.next().unwrap_or_default();
    // The last line of the head may be cut.
    let cut = if head.is_whole { None } else { lines.next_back() };
    let first_is_cut = !head.is_whole && cut.is_none();
    match first {
        [b'{', ..] if is_json(first) => Likeness::Certain,
        [b'{', rest @ ..] if !rest.contains(&0) => Likeness::Likely,
        [b'[', rest @ ..] if is_json(first) || is_blank(rest) => Likeness::Likely,
        _ if is_json(first) && lines.all(is_json) => Likeness::Likely,
        _ if first_is_cut && checker.check(first).is_err_and(|e| e.index + 9 >= first.len()) => {
            Likeness::Likely
        }
        _ => Likeness::None,
    }
}

fn read(source: &mut Source, _: &Options, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(Encoding::Json)?;
    let checks = !sink.only_counts();
    let mut checker = Checker::default();
    let (mut records, mut is_array) = (0u64, false);
    lines::for_each(source, |line| {
        if is_blank(line.bytes) {
            return Ok(());
        }
        if checks {
            line.check_utf8()?;
            checker.check(line.bytes).map_err(|fault| {
                let remedy = "each line must be one whole JSON value (--from lines takes any text)";
                line.invalid(fault.index, format_args!("invalid JSON: {}; {remedy}", fault.problem))
            })?;
        }
        records += 1;
        is_array = line.bytes.starts_with(b"[");
        sink.record(line.bytes)
    })?;
    if records == 1 && is_array {
        sink.warn("one JSON array became one record; `jq -c '.[]'` puts each item on a line");
    }
    Ok(())
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
}
