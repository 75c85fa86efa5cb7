//! The flags of `inspect`.

use crate::commands::dataset::Paths;

const EXAMPLES: &str = "\
Examples:
  recshard inspect train
  recshard inspect train --histogram --record 0
  recshard inspect train --json | jq .records";

const DETAILS: &str = "\
It opens every shard, and reads up to 16 records if they may hold media.

Keys of --json:
  records          The number of records
  bytes            The size of the shards
  record_bytes     The size of the records before compression
  encoding         What the records hold
  codecs, layouts  Lists of those in use
  digest           The content digest. A saved view has none
  view             A saved view's steps, each with kind, of and detail. Its shards are those of
                   its sources, and its fields are from a sample
  metadata         The first shard's notes
  features         Class names and media types, if there are any
  media            The media types that were found in each field, if any
  fields           Each field's name, type, shape and counts, as in the manifest
  fields_sample    How many records those describe, if not all
  shards           For each: name, records, bytes, record_bytes, digest and, with --chunks, chunks
  chunks           For each: offset, first_record, records, bytes, record_bytes, codec, dictionary
                   and layout
  parity           If there is any: what `protect --json` prints
  histogram        For each range of sizes: min, max and records
  record           The number, the bytes and an escaped preview of the first 1,024 bytes";

/// Show what a dataset holds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    #[command(flatten)]
    pub paths: Paths,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// List the chunks of every shard
    #[arg(long)]
    pub chunks: bool,
    /// Show how large the records are; this reads them all
    #[arg(long)]
    pub histogram: bool,
    /// Show the start of this record, escaped
    #[arg(long, value_name = "N")]
    pub record: Option<u64>,
}
