//! The flags of `convert`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use recshard::{Compression, Encoding, IfExists, WriteOptions};

use super::split::Shares;
use crate::{input, text};

const EXAMPLES: &str = "\
Examples:
  recshard convert train.jsonl.gz -o train --shards 8
  recshard convert 'logs/*.txt.zst' -o logs --solid --shard-size 1GiB
  python make_samples.py | recshard convert - --from pickle -o samples
  recshard convert photos/ --labels -o photos-split --shuffle --split train=0.9,val=0.1
  recshard convert mnist.npz --field image=x_train --field label=y_train -o mnist
  recshard convert train -o train-small --solid --compression zstd:19
  recshard convert more.jsonl -o train --append";

/// Turn files of records into a dataset
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("random").multiple(true))]
pub struct Args {
    /// Files, folders, datasets, globs, or - for standard input; gzip and zstd are taken off
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The folder to write the dataset in
    #[arg(short, long, value_name = "DATASET")]
    pub output: PathBuf,
    /// Replace the dataset that is there, once the new one is whole
    #[arg(long, conflicts_with = "append")]
    overwrite: bool,
    /// Add shards to the dataset that is there
    #[arg(long)]
    pub append: bool,
    /// How many threads compress [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Show no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,

    /// Leave out bad rows instead of stopping; they are listed, and the exit status is 4
    #[arg(long)]
    pub skip_bad: bool,

    #[command(flatten)]
    pub input: input::Options,

    /// Write N shards, in input order, whose record counts differ by at most one
    #[arg(long, value_name = "N", conflicts_with = "shard_size", help_heading = "Output")]
    pub shards: Option<NonZeroUsize>,
    /// Start a new shard at about this size [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = text::parse_size, help_heading = "Output")]
    shard_size: Option<u64>,
    /// Shuffle all the records, on disk if need be
    #[arg(long, group = "random", help_heading = "Output")]
    pub shuffle: bool,
    /// How much memory the shuffle may use
    #[arg(long, value_name = "SIZE", value_parser = text::parse_size, default_value = "256MiB")]
    #[arg(requires = "shuffle", help_heading = "Output")]
    shuffle_memory: u64,
    /// Deal the records at random into datasets inside --output, as in train=0.9,val=0.1
    #[arg(long, value_name = "NAME=SHARE,...", group = "random", help_heading = "Output")]
    pub split: Option<Shares>,
    /// The seed of --shuffle and --split
    #[arg(
        long,
        value_name = "S",
        default_value_t = 0,
        requires = "random",
        help_heading = "Output"
    )]
    pub seed: u64,
    /// The NAME of NAME-00000-of-00003.recs [default: data]
    #[arg(long, help_heading = "Output")]
    name: Option<String>,
    /// none, snappy, zstd or zstd:LEVEL
    #[arg(long, value_name = "CODEC", default_value_t, help_heading = "Output")]
    compression: Compression,
    /// Compress each chunk as one block: smaller, but slow for random reads
    #[arg(long, help_heading = "Output")]
    solid: bool,
    /// The size of a chunk before compression [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = text::parse_size, help_heading = "Output")]
    chunk_size: Option<u64>,
    /// Label the records with this encoding, unchecked [default: that of the inputs]
    #[arg(long = "as", value_name = "ENCODING", value_parser = parse_encoding)]
    #[arg(help_heading = "Output")]
    pub label: Option<Encoding>,
    /// Store a note in every shard; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_note, help_heading = "Output")]
    pub metadata: Vec<(String, String)>,
}

impl Args {
    /// For a dataset that gets this `share` of the records. The inputs tell the encoding and count.
    pub fn write_options(&self, share: f64) -> WriteOptions {
        let mut options = WriteOptions::new()
            .compression(self.compression)
            .solid(self.solid)
            .threads(self.threads.map_or(0, NonZeroUsize::get))
            .if_exists(match (self.overwrite, self.append) {
                (true, _) => IfExists::Overwrite,
                (_, true) => IfExists::Append,
                _ => IfExists::Fail,
            });
        if let Some(count) = self.shards {
            options = options.shards(count.get());
        }
        if let Some(bytes) = self.shard_size {
            options = options.shard_size(bytes);
        }
        if let Some(bytes) = self.chunk_size {
            options = options.chunk_size(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(name) = &self.name {
            options = options.name(name);
        }
        if self.shuffle {
            let memory = (self.shuffle_memory as f64 * share) as usize;
            let least = self.shuffle_memory.min(1 << 20) as usize;
            options = options.shuffle(self.seed).shuffle_memory(memory.max(least));
        }
        options
    }
}

fn parse_encoding(name: &str) -> Result<Encoding, &'static str> {
    Encoding::from_name(name)
        .ok_or("expected bytes, text, json, pickle, postcard, tf.example or fields")
}

fn parse_note(note: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        note.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
