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

const DETAILS: &str = "\
--key stores a hash of each value, never the value itself, in about 8 bytes a record. Values may
repeat, and records may lack the field. Its sort takes about 100 MB of memory, and 20 bytes a
record under TMPDIR.

--lengths stores each record's length in 1 or 2 bytes or, for a number such as a duration, the
number. For `bucket` it also stores a hash of each small value: a number, a flag, a map, text or
bytes up to a length of 256, or a flat list or array of up to 8 items. A number or a hash takes 8
bytes, or 1 if few differ. A record that lacks the field stops the run with status 1, as does a
null among large values. A loader keeps up to 1 GiB of the index in memory for each of `by_length`
and `bucket`.

The files are named recshard.keys-* and recshard.lengths-*, and may be deleted at any time.
Readers scan wherever one is missing, damaged or stale, but a failure to read one is an error. Run
this again after an append: it scans only the shards that lack a sound file.";

/// Index a field, so that packing, batching or finding by it needs no scan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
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
