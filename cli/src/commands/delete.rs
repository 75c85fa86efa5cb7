//! `recshard delete`, which takes records out of a dataset for good.

use recshard::{Dataset, DeleteOptions, Deleted};
use recshard_convert::internal::Matches;

use super::condition::{Condition, describe_unmatched};
use super::folder_job::FolderJob;
use crate::error::Result;
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard delete train --where id=1042 --dry-run
  recshard delete s3://bucket/train --where url=@takedowns.txt

If it is interrupted, run the same command again to finish the clean-up.";

const DETAILS: &str = "\
--where is read as `recshard cat --help` describes. If nothing matches, the exit status is 2.

Keys of --json:
  matched, remaining  How many records go, and how many stay
  unmatched           The values that no record has
  shards              The number of shards
  rewritten_shards    How many of them are written again
  rewritten_bytes     The size of those
  leftovers           The unlisted files that are removed, since they may hold the records
  quoting_notes       The notes that contain a deleted value. They are kept
  dry_run             Whether nothing was changed
  is_repeat           Whether this run only finished an interrupted one";

/// Delete records for good, and leave their bytes nowhere in the dataset's folder
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
#[command(mut_arg("path", |path| path.help("A stored dataset's folder or URL")))]
pub struct Args {
    /// The records with this value in this field. FIELD=@FILE takes a value from each line
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    condition: Condition,
    /// Only say what would be deleted and rewritten
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: FolderJob,
}

#[derive(serde::Serialize)]
struct Report {
    #[serde(flatten)]
    deleted: Deleted,
    /// The values that no record has.
    unmatched: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let settings = DeleteOptions::new().dry_run(args.dry_run).request(args.condition.text());
    // The first search is that of the dataset. Any others are of leftovers in its folder.
    let mut first = None;
    let select = |dataset: &Dataset| -> Result<_> {
        let mut matches = args.condition.find(dataset)?;
        let indices = std::mem::take(&mut matches.indices);
        first.get_or_insert(matches);
        Ok(indices)
    };
    let outcome = args.job.run(
        || console::progress("Deleting", Some(0)),
        |options, path, progress| Ok(options.delete(path, &settings, select, progress)),
    )?;
    first.take_if(|_| outcome.as_ref().is_ok_and(|deleted| deleted.is_repeat));
    if let Some(unmatched) = first.as_ref().and_then(describe_unmatched) {
        console::say(format_args!("warning: {unmatched}"));
    }
    let deleted = outcome?;
    for note in &deleted.quoting_notes {
        console::say(format_args!(
            "warning: the note {note:?} contains a value of a deleted record, and notes are kept"
        ));
    }
    if !args.job.quiet {
        console::say(format_args!("{}: {}", args.job.path.display(), describe(&deleted)));
    }
    let unmatched = first.map(|Matches { unmatched, .. }| unmatched).unwrap_or_default();
    if args.json { console::print_json(&Report { deleted, unmatched }) } else { Ok(()) }
}

fn describe(deleted: &Deleted) -> String {
    let records = text::count(deleted.matched, "record");
    if deleted.is_repeat {
        return format!("finished the interrupted delete of {records}");
    }
    let (delete, rewrite, remove) = match deleted.dry_run {
        true => ("would delete", "rewrite", "remove"),
        false => ("deleted", "rewrote", "removed"),
    };
    let leftovers = match &deleted.leftovers[..] {
        [] => String::new(),
        all => format!(", and {remove} {}", text::count(all.len() as u64, "unlisted file")),
    };
    format!(
        "{delete} {records}, leaving {}, and {rewrite} {} of {} ({}){leftovers}",
        text::number(deleted.remaining),
        deleted.rewritten_shards,
        text::count(deleted.shards, "shard"),
        text::size(deleted.rewritten_bytes),
    )
}
