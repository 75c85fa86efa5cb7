//! `recshard index`, which stores an index of a field's lengths or of its values beside a dataset.

use super::folder_job::FolderJob;
use crate::error::Result;
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard index train --lengths tokens
  recshard index train --key id
  recshard index speech --lengths seconds --lengths language
  recshard index s3://bucket/train --lengths tokens --lengths text --quiet";

/// Index a field, so that packing, batching or finding by it needs no scan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The field to pack, group or bucket by. May be repeated
    #[arg(long, required_unless_present = "key", value_name = "FIELD")]
    lengths: Vec<String>,
    /// The field to find records by, as `cat --where` does. May be repeated
    #[arg(long, value_name = "FIELD")]
    key: Vec<String>,
    #[command(flatten)]
    job: FolderJob,
}

pub fn run(args: &Args) -> Result<()> {
    let lengths = args.lengths.iter().map(|field| (field, false));
    let fields = lengths.chain(args.key.iter().map(|field| (field, true)));
    let jobs = fields.flat_map(|(field, is_key)| {
        args.job.each(Some(field)).into_iter().map(move |job| (field, is_key, job))
    });
    for (field, is_key, job) in jobs {
        let indexed = job.run(
            || console::record_progress("Indexing"),
            |options, path, progress| match is_key {
                true => options.index_key(path, field, progress),
                false => options.index_lengths(path, field, progress),
            },
        )?;
        if !job.quiet {
            let total = match indexed.total_length {
                0 => String::new(),
                total => format!(", of total length {total}"),
            };
            console::say(format_args!(
                "{}: indexed {}{field:?} in {}{total}; scanned {} of {}",
                job.path.display(),
                if is_key { "the key " } else { "" },
                text::count(indexed.records, "record"),
                indexed.scanned_shards,
                text::count(indexed.shards, "shard"),
            ));
        }
    }
    Ok(())
}
