//! The options of a conversion, as plain data. A new option is a field here and a flag of the same
//! name in the command. Python then has it too.

mod de;
pub mod scope;
mod ser;
pub mod values;

use std::num::{NonZeroU32, NonZeroUsize};

use recshard::{Cancel, Compression, Encoding, ParityShare};

use self::values::{Charset, ColumnType, DecimalMark, Delimiter, Escape, Shares};
use crate::error::{Error, Result};

/// How to read the inputs and write the dataset. The default detects all that it can.
///
/// Set the fields, or deserialize a map. Its keys are the flags of `recshard convert`, with `_`
/// for `-`, and its values are booleans, integers, or the text that the flag takes. A flag that
/// may be repeated takes a list too. An unknown key is an error. It serializes as such a map.
///
/// ```
/// let json = r#"{"from": "csv", "shard_size": "1GiB", "null": ["NA", "?"]}"#;
/// let options: recshard_convert::Options = serde_json::from_str(json)?;
/// assert_eq!(options.shard_size, Some(1 << 30));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The name of one of the [`input_formats`](crate::input_formats). By default the format is
    /// told from each input's content, then its name. The key is `from`.
    #[serde(rename = "from")]
    pub format: Option<String>,
    /// The character set of text with no byte order mark, if not UTF-8. The key is `encoding`.
    #[serde(rename = "encoding", deserialize_with = "de::parsed", serialize_with = "ser::text")]
    pub charset: Option<Charset>,
    /// Leaves out and reports bad rows instead of failing.
    pub skip_bad: bool,
    /// Keeps only the fields of these names. By default all are kept.
    #[serde(deserialize_with = "de::columns")]
    pub fields: Vec<String>,
    /// Turns each JSON object into fields.
    pub parse_json: bool,
    /// The key of the array of records in a JSON object, with dots between nested keys.
    pub json_path: Option<String>,
    /// Stores the lists of numbers in Parquet, Arrow and parsed JSON as arrays.
    pub arrays: bool,

    /// What separates a table's cells. By default it is detected.
    #[serde(deserialize_with = "de::parsed", serialize_with = "ser::text")]
    pub delimiter: Option<Delimiter>,
    /// Whether double quotes enclose cells. By default they do, and for TSV it is detected.
    pub quoting: Option<bool>,
    /// How special characters are written inside cells. By default a quote is doubled.
    pub escape: Option<Escape>,
    /// Reads the first cell of each row as its name, for which the header has no cell, as in R.
    pub row_names: bool,
    /// Takes a table's first row for the names of its columns.
    pub header: bool,
    /// Takes a table's first row for data.
    pub no_header: bool,
    /// Names for the columns, in place of the header's.
    #[serde(deserialize_with = "de::columns")]
    pub columns: Vec<String>,
    /// How many lines to leave out at the top of each table.
    pub skip_lines: Option<u64>,
    /// The types of named columns, or with `None` of all the others. The key is `type`.
    #[serde(rename = "type", deserialize_with = "de::column_types")]
    #[serde(serialize_with = "ser::column_types")]
    pub types: Vec<(Option<String>, ColumnType)>,
    /// The cells that mean no value, such as `NA`. The key is `null`.
    #[serde(rename = "null", deserialize_with = "de::each_parsed")]
    pub nulls: Vec<String>,
    /// The decimal mark. By default it is a point, and between semicolons it is detected.
    pub decimal: Option<DecimalMark>,
    /// What separates the thousands in numbers: a comma, point, space, apostrophe or underscore.
    pub thousands: Option<char>,

    /// The name of each field and of the array or file that fills it. By default every array is
    /// a field. The key is `field`.
    #[serde(
        rename = "field",
        deserialize_with = "de::array_fields",
        serialize_with = "ser::pairs"
    )]
    pub array_fields: Vec<(String, String)>,
    /// Turns each `tf.Example` of a TFRecord file into fields.
    pub parse_example: bool,
    /// Makes a record of each file of a folder, even if the files are the parts of a table.
    pub blobs: bool,
    /// Gives each file of a folder the `class` and `label` of the folder that it is in.
    pub labels: bool,
    /// The level of folders that are the classes, from 1 for the top. By default it is the first
    /// below any splits.
    pub label_depth: Option<NonZeroUsize>,
    /// Which subset of a Hugging Face repository to take.
    pub subset: Option<String>,
    /// Takes a numbered set of parts even if some of them are missing.
    pub partial: bool,
    /// Adds no column for splits and partitions, so that their rows are joined with no mark.
    pub unmarked: bool,
    /// Takes only those files of a folder whose path matches one of these patterns.
    #[serde(deserialize_with = "de::each_parsed", serialize_with = "ser::texts")]
    pub include: Vec<glob::Pattern>,
    /// Makes each JPEG, PNG and WebP image smaller whose shorter side has more pixels than this. See
    /// [`recshard_media::shrink`].
    pub shrink: Option<NonZeroU32>,

    /// Replaces the dataset that is at the output, once the new one is whole.
    pub overwrite: bool,
    /// Adds shards to the dataset that is at the output.
    pub append: bool,
    /// Keeps the finished shards if the run is stopped, and goes on from those of an earlier such
    /// run with the same inputs and options.
    pub resume: bool,
    /// Protects each dataset with this share of parity, once it is published.
    #[serde(deserialize_with = "de::parsed", serialize_with = "ser::text")]
    pub parity: Option<ParityShare>,
    /// How many threads parse and compress. By default there is one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Writes this many shards, whose record counts differ by at most one.
    pub shards: Option<NonZeroUsize>,
    /// Starts a new shard at about this many bytes.
    #[serde(deserialize_with = "de::size")]
    pub shard_size: Option<u64>,
    /// Shuffles all the records, on disk if need be.
    pub shuffle: bool,
    /// How many bytes of memory the shuffle may use. The default is 256 MiB.
    #[serde(deserialize_with = "de::size")]
    pub shuffle_memory: Option<u64>,
    /// Deals the records at random into datasets inside the output folder.
    #[serde(deserialize_with = "de::parsed", serialize_with = "ser::text")]
    pub split: Option<Shares>,
    /// The seed of `shuffle` and `split`.
    pub seed: u64,
    /// What the shards' file names start with. The default is `data`.
    pub name: Option<String>,
    /// The codec, if not the library's default.
    #[serde(deserialize_with = "de::parsed")]
    pub compression: Option<Compression>,
    /// Compresses each chunk as one block, which is smaller but slow for random reads.
    pub solid: bool,
    /// The size of a chunk in bytes before compression.
    #[serde(deserialize_with = "de::size")]
    pub chunk_size: Option<u64>,
    /// Labels the records with this encoding, unchecked. The key is `as`.
    #[serde(rename = "as", deserialize_with = "de::encoding")]
    pub record_encoding: Option<Encoding>,
    /// The keys and values to store in every shard.
    #[serde(deserialize_with = "de::notes", serialize_with = "ser::pairs")]
    pub metadata: Vec<(String, String)>,

    /// Stops the conversion when it is set. Nothing is then published. It has no key.
    #[serde(skip)]
    pub cancel: Cancel,
}

impl Options {
    pub(crate) fn thread_count(&self) -> usize {
        recshard::internal::threads(self.threads.map_or(0, NonZeroUsize::get))
    }

    /// Refuses options that contradict each other or cannot be used. The library checks those that
    /// are its own.
    pub(crate) fn check(&self) -> Result<()> {
        let problem = if self.header && self.no_header {
            "--header cannot be used with --no-header"
        } else if self.row_names && self.no_header {
            "--row-names cannot be used with --no-header"
        } else if self.thousands.is_some_and(|mark| !",. '_".contains(mark)) {
            "--thousands must be a comma, a point, a space, an apostrophe or an underscore"
        } else if matches!(
            (self.thousands, self.decimal),
            (Some(','), Some(DecimalMark::Comma)) | (Some('.'), Some(DecimalMark::Point))
        ) {
            "--thousands and --decimal must be different marks"
        } else if self.label_depth.is_some() && !self.labels {
            "--label-depth needs --labels"
        } else if self.seed != 0 && !self.shuffle && self.split.is_none() {
            "--seed needs --shuffle or --split"
        } else if matches!(self.delimiter, Some(Delimiter::Byte(b)) if !Delimiter::is_valid_byte(b))
        {
            "--delimiter must be ASCII, and neither a double quote nor a line end"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem.into()))
    }
}
