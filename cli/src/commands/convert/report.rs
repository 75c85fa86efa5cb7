//! What `convert` says when it is done.

use recshard_convert::{Outcome, Shrunk};

use super::args::Args;
use crate::commands::protect;
use crate::error::{Error, Result};
use crate::{console, text};

/// Prints the summary, and fails with [`Error::Incomplete`] if rows were skipped.
pub fn summarize(outcome: &Outcome, args: &Args, has_warned: bool) -> Result<()> {
    // The warnings about the inputs have already said why there are no records.
    let is_explained = has_warned && outcome.datasets.iter().all(|dataset| dataset.records() == 0);
    for dataset in &outcome.datasets {
        if let Some(warning) = dataset.warning().filter(|_| !is_explained) {
            console::say(format_args!("warning: {warning}"));
        }
        if !args.quiet {
            console::say(format_args!(
                "{}: {} {} in {} ({}), from {}",
                dataset.path.display(),
                match (dataset.was_finished, args.append) {
                    (true, true) => "an earlier run added",
                    (true, false) => "an earlier run wrote",
                    (false, true) => "added",
                    (false, false) => "wrote",
                },
                text::count(dataset.records(), &format!("{} record", outcome.encoding)),
                text::count(dataset.shards.len() as u64, "shard"),
                text::size(dataset.shards.iter().map(|shard| shard.bytes).sum()),
                outcome.formats.join(", "),
            ));
            if let Some(protection) = &dataset.protection {
                let parity = protect::describe(protection);
                console::say(format_args!("{}: parity of {parity}", dataset.path.display()));
            }
        }
    }
    if let Some(shrunk) = outcome.shrunk.filter(|_| !args.quiet) {
        console::say(describe_shrinking(shrunk));
    }
    if let Some(digest) = outcome.unchanged_digest.filter(|_| !args.quiet) {
        console::say(format_args!("the digest is unchanged: {digest}"));
    }
    match outcome.skipped_rows {
        0 => Ok(()),
        rows => Err(Error::Incomplete(format!("skipped {}", text::count(rows, "bad row")))),
    }
}

fn describe_shrinking(
    Shrunk { images, shrunk, undecodable, bytes_before, bytes_after, .. }: Shrunk,
) -> String {
    let change = match bytes_before.checked_sub(bytes_after) {
        Some(saved) => format!("saved {}", text::size(saved)),
        None => format!("added {}", text::size(bytes_after - bytes_before)),
    };
    let left = match undecodable {
        0 => String::new(),
        count => format!("; {} could not be decoded, and stayed as they were", text::number(count)),
    };
    format!(
        "shrank {} of {}, which {change} of {}{left}",
        text::number(shrunk),
        text::count(images, "image"),
        text::size(bytes_before),
    )
}
