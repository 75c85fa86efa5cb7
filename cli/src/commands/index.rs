//! `recshard index`, which stores the lengths, numbers or keys of a field beside a dataset.

use super::folder_job::FolderJob;
use crate::error::Result;
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard index train --lengths tokens
  recshard index speech --lengths seconds --lengths language
  recshard index s3://bucket/train --lengths tokens --lengths text --quiet";

/// Store a field's lengths or small values, so that packing and batching need no scan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The field to pack, group or bucket by. May be repeated
    #[arg(long, required = true, value_name = "FIELD")]
    lengths: Vec<String>,
    #[command(flatten)]
    job: FolderJob,
}

pub fn run(args: &Args) -> Result<()> {
    for field in &args.lengths {
        let indexed = args.job.run(
            || console::record_progress("Indexing"),
            |options, path, progress| options.index_lengths(path, field, progress),
        )?;
        if !args.job.quiet {
            let total = match indexed.total_length {
                0 => String::new(),
                total => format!(", of total length {total}"),
            };
            console::say(format_args!(
                "{}: indexed {field:?} in {}{total}; scanned {} of {}",
                args.job.path.display(),
                text::count(indexed.records, "record"),
                indexed.scanned_shards,
                text::count(indexed.shards, "shard"),
            ));
        }
    }
    Ok(())
}
