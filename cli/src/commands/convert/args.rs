//! The flags of `convert`. Each serializes as the conversion option of the same name.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser};
use recshard::{Compression, ParityShare};
use recshard_convert::internal::{parse_column_type, parse_encoding, parse_note, parse_size};
use recshard_convert::{Charset, Delimiter, Options, Pattern, Shares, input_formats};
use serde::Serialize;

use crate::error::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  recshard convert train.jsonl.gz -o train --shards 8
  recshard convert 'logs/*.txt.zst' -o logs --solid --shard-size 1GiB
  python make_samples.py | recshard convert - --from pickle -o samples
  recshard convert photos/ --labels -o photos-split --shuffle --split train=0.9,val=0.1
  recshard convert mnist.npz --field image=x_train --field label=y_train -o mnist
  recshard convert train -o train-small --solid --compression zstd:19
  recshard convert more.jsonl -o train --append";

const DETAILS: &str = "\
In a SIZE, K, M, G, T and KiB to TiB are powers of 1024, and KB to TB are powers of 1000. The
output is the same for any number of threads, and a --seed gives the same result in every release.
--dry-run looks at the first 10,000 records.

--shards reads files twice, first to count; records from a pipe are spooled to disk instead. What
exceeds --shuffle-memory waits beside the output, uncompressed. The counts of --split are within a
record or two of the shares. No split is published until all are written. If a run with
--overwrite stops while it publishes them, some splits do not open until it is run again.

With datasets as input, this reshards, recompresses or merges them, keeps the first one's notes,
and checks that the digest is unchanged.";

/// Turn files of records into a dataset
#[derive(clap::Args, Serialize)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    /// Files, folders, archives, datasets, globs, URLs, or - for standard input; compression is taken off
    #[arg(required = true, value_name = "INPUT")]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The folder to write the dataset in
    #[arg(short, long, value_name = "DATASET", required_unless_present = "dry_run")]
    #[serde(skip)]
    pub output: Option<PathBuf>,
    /// Print the files, layout, splits, classes and columns that were found, and write nothing
    #[arg(long)]
    #[serde(skip)]
    pub dry_run: bool,
    /// Replace the dataset that is there, once the new one is whole
    #[arg(long)]
    overwrite: bool,
    /// Add shards to the dataset that is there
    #[arg(long)]
    pub append: bool,
    /// Keep the finished shards if this run is stopped, and go on from those of an earlier such run
    #[arg(long)]
    resume: bool,
    /// How many threads parse and compress [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Show no progress and no summary
    #[arg(short, long)]
    #[serde(skip)]
    pub quiet: bool,

    /// Leave out bad rows instead of stopping; they are listed, and the exit status is 4
    #[arg(long)]
    skip_bad: bool,

    #[command(flatten)]
    #[serde(flatten)]
    input: InputArgs,

    /// Write N shards, in input order, whose record counts differ by at most one
    #[arg(long, value_name = "N", help_heading = "Output")]
    shards: Option<NonZeroUsize>,
    /// Start a new shard at about this size [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Output")]
    shard_size: Option<u64>,
    /// Shuffle all the records, on disk if need be
    #[arg(long, help_heading = "Output")]
    shuffle: bool,
    /// How much memory the shuffle may use
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256MiB")]
    #[arg(requires = "shuffle", help_heading = "Output")]
    shuffle_memory: u64,
    /// Deal the records at random into datasets inside --output, as in train=0.9,val=0.1
    #[arg(long, value_name = "NAME=SHARE,...", help_heading = "Output")]
    #[arg(value_parser = checked(Shares::from_str))]
    split: Option<String>,
    /// The seed of --shuffle and --split
    #[arg(long, value_name = "S", default_value_t = 0, help_heading = "Output")]
    seed: u64,
    /// The NAME of NAME-00000-of-00003.recs [default: data]
    #[arg(long, help_heading = "Output")]
    name: Option<String>,
    /// none, snappy, zstd or zstd:LEVEL
    #[arg(long, value_name = "CODEC", value_parser = checked(Compression::from_str))]
    #[arg(default_value_t = Compression::default().to_string(), help_heading = "Output")]
    compression: String,
    /// Compress each chunk as one block: smaller, but slow for random reads
    #[arg(long, help_heading = "Output")]
    solid: bool,
    /// The size of a chunk before compression [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Output")]
    chunk_size: Option<u64>,
    /// Protect the dataset with parity of this share, such as 10%, as `recshard protect` does
    #[arg(long, value_name = "SHARE", value_parser = checked(ParityShare::from_str))]
    #[arg(help_heading = "Output")]
    parity: Option<String>,
    /// Label the records with this encoding, unchecked [default: that of the inputs]
    #[arg(long, value_name = "ENCODING", value_parser = checked(parse_encoding))]
    #[arg(help_heading = "Output")]
    r#as: Option<String>,
    /// Store a note in every shard; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = checked(parse_note))]
    #[arg(help_heading = "Output")]
    metadata: Vec<String>,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Input")]
struct InputArgs {
    /// The format of the inputs [default: told from the content, then the name]
    #[arg(long, value_name = "FORMAT", value_parser = format_names())]
    from: Option<String>,
    /// The character set of text, such as windows-1252 [default: UTF-8, or as a BOM says]
    #[arg(long, value_name = "CHARSET", value_parser = checked(Charset::from_str))]
    encoding: Option<String>,
    /// Keep only these fields or columns [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,
    /// Turn each JSON object into fields
    #[arg(long)]
    parse_json: bool,
    /// The key of the array of records in a JSON object, such as data or result.rows
    #[arg(long, value_name = "KEY")]
    json_path: Option<String>,
    /// Store lists of numbers in Parquet, Arrow and parsed JSON as arrays
    #[arg(long)]
    arrays: bool,
    #[command(flatten)]
    #[serde(flatten)]
    tables: TableArgs,
    #[command(flatten)]
    #[serde(flatten)]
    stored_arrays: ArrayArgs,
    #[command(flatten)]
    #[serde(flatten)]
    samples: SampleArgs,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Tables")]
struct TableArgs {
    /// What separates cells: one or more characters, `tab` or `whitespace` [default: detected]
    #[arg(long, value_name = "TEXT", value_parser = checked(Delimiter::from_str))]
    delimiter: Option<String>,
    /// Whether double quotes enclose cells [default: on; detected for TSV]
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    quoting: Option<bool>,
    /// How cells hold special characters: "" (double), \" as in Spark (backslash) or R (r), or
    /// \t and \N as in PostgreSQL and MySQL (sql) [default: double]
    #[arg(long, value_name = "STYLE", value_parser = ["double", "backslash", "r", "sql"])]
    escape: Option<String>,
    /// Each row starts with its name, for which the header has no cell, as in R
    #[arg(long)]
    row_names: bool,
    /// The first row names the columns [default: unless it holds numbers as the others do]
    #[arg(long)]
    header: bool,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// Names for the columns [default: the header's, or c0, c1 and so on]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Leave out this many lines at the top, such as a title
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// Make a column text, int, float or bool; without COLUMN=, all of them. May be repeated
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = checked(parse_column_type))]
    r#type: Vec<String>,
    /// A cell that means no value, such as NA. May be repeated
    #[arg(long, value_name = "TEXT")]
    null: Vec<String>,
    /// The decimal mark [default: point, or comma between semicolons]
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// What separates thousands in numbers, such as the comma of 1,234.5
    #[arg(long, value_name = "CHAR")]
    thousands: Option<char>,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Arrays")]
struct ArrayArgs {
    /// Make a field of an array in an .npz, or of an input file; others are left out. May be
    /// repeated [default: every array, under its own name]
    #[arg(long, value_name = "NAME=ARRAY")]
    field: Vec<String>,
}

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "TFRecord files, folders and archives")]
struct SampleArgs {
    /// Turn each tf.Example of a TFRecord file into fields
    #[arg(long)]
    parse_example: bool,
    /// Make a record of each file of a folder, even of a table's parts and of metadata files
    #[arg(long)]
    blobs: bool,
    /// Give each file the `class` and the number (`label`) of the folder that it is in
    #[arg(long)]
    labels: bool,
    /// The level of folders that are the classes, from 1 [default: the first below any splits]
    #[arg(long, value_name = "N")]
    label_depth: Option<NonZeroUsize>,
    /// Resize each JPEG, PNG and WebP image whose shorter side is larger than this
    #[arg(long, value_name = "PIXELS")]
    shrink: Option<NonZeroU32>,
    /// Take this subset of a Hugging Face repository [default: its only or default one]
    #[arg(long, value_name = "NAME")]
    subset: Option<String>,
    /// Take a set of parts such as -00001-of-00004 even if some are missing
    #[arg(long)]
    partial: bool,
    /// Join splits and partitions without a column that tells them apart
    #[arg(long)]
    unmarked: bool,
    /// Take only a folder's files whose path matches, such as '*.jpg'. May be repeated
    #[arg(long, value_name = "GLOB", value_parser = checked(Pattern::new))]
    include: Vec<String>,
}

impl Args {
    /// Sets each option from the flag of its name.
    pub fn options(&self) -> Result<Options> {
        let options = serde_json::to_value(self).and_then(serde_json::from_value);
        options.map_err(|error| Error::Usage(error.to_string()))
    }
}

fn format_names() -> PossibleValuesParser {
    input_formats().map(|format| PossibleValue::new(format.name).help(format.about)).into()
}

/// Keeps a value as text, but has clap refuse it, under its flag's name, if `parse` does.
fn checked<T, E>(parse: fn(&str) -> Result<T, E>) -> impl Fn(&str) -> Result<String, E> + Clone {
    move |text| parse(text).map(|_| text.into())
}
