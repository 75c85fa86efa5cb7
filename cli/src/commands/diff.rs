//! `recshard diff`, which counts and lists the records in which two datasets differ.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use recshard::fields::Value;
use recshard::{Cancel, Diff, Difference};
use recshard_convert::internal::write_json;

use super::dataset::reading;
use crate::error::{Error, Result};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  recshard diff train train-v2
  recshard diff train train-v2 --key id --json
  recshard diff train s3://bucket/train --limit 0 --exit-code";

const DETAILS: &str = "\
Status 1 means damage or a bad key, so a difference gives status 0, or 5 with --exit-code.

Keys of --json:
  added, removed, changed  The counts. Without --key, no record has changed
  differences              For each: change, the indices a and b, and key. What it lacks is null
  unlisted                 How many --limit has left out";

/// Count and list the records that were added, removed or changed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    /// The earlier dataset or saved view
    a: PathBuf,
    /// The later one
    b: PathBuf,
    /// Pair the records by this field, whose values must be unique, and so find the changed ones
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
    /// List only this many differences. All are counted
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit 5 if the datasets differ
    #[arg(long)]
    exit_code: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (a, b) = (reading().open(&args.a)?, reading().open(&args.b)?);
    let diff = a.diff(&b, args.key.as_deref(), &Cancel::new())?;
    let (differs, limit) = (diff.total() > 0, args.limit.unwrap_or(u64::MAX));
    let mut out = BufWriter::new(io::stdout().lock());
    let mut print = |text: &str| out.write_all(text.as_bytes()).map_err(Error::writing_stdout);
    let printed = match args.json {
        true => print_json(diff, limit, &mut print),
        false => print_text(diff, args.key.as_deref(), limit, &mut print),
    };
    match printed.and_then(|()| out.flush().map_err(Error::writing_stdout)) {
        // A closed pipe must not turn a difference into success.
        Ok(()) | Err(Error::OutputClosed) if differs && args.exit_code => Err(Error::Differs),
        printed => printed,
    }
}

/// A key as `cat` prints it.
fn key_to_json(key: Value) -> Result<String> {
    let mut json = Vec::new();
    write_json(key, &mut json).map_err(|cause| Error::Data(cause.to_string()))?;
    Ok(text::escape_json(&String::from_utf8_lossy(&json)))
}

fn print_text(
    diff: Diff,
    field: Option<&str>,
    limit: u64,
    mut print: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let [added, removed, changed] = [diff.added, diff.removed, diff.changed].map(text::number);
    let name = field.map(text::escape).unwrap_or_default();
    diff.for_each(limit, |Difference { change, a, b, key, .. }| {
        let mut words = vec![change.name().to_owned()];
        words.extend(a.map(|index| format!("A[{index}]")));
        words.extend(b.map(|index| format!("B[{index}]")));
        words.extend(key.map(key_to_json).transpose()?.map(|key| format!("{name}={key}")));
        print(&(words.join(" ") + "\n"))
    })?;
    let changed = field.map(|_| format!(", {changed} changed")).unwrap_or_default();
    print(&format!("{added} added, {removed} removed{changed}\n"))
}

/// The list may be larger than memory, so it is printed as it comes.
fn print_json(diff: Diff, limit: u64, mut print: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let Diff { added, removed, changed, .. } = diff;
    let unlisted = diff.total().saturating_sub(limit);
    print(&format!(
        "{{\n  \"added\": {added},\n  \"removed\": {removed},\n  \"changed\": {changed},\n  \
         \"unlisted\": {unlisted},\n  \"differences\": ["
    ))?;
    let mut separator = "";
    diff.for_each(limit, |Difference { change, a, b, key, .. }| {
        let [a, b] = [a, b].map(|index| serde_json::json!(index));
        let (change, key) = (change.name(), key_to_json(key.unwrap_or(Value::Null))?);
        let separator = std::mem::replace(&mut separator, ",");
        print(&format!(
            "{separator}\n    {{\"change\": \"{change}\", \"a\": {a}, \"b\": {b}, \"key\": {key}}}"
        ))
    })?;
    print(if separator.is_empty() { "]\n}\n" } else { "\n  ]\n}\n" })
}
