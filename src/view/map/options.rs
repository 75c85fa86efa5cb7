//! The settings of a map, and how its source is cut into parts.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::checkpoint::Request;
use crate::format::encoding::Encoding;
use crate::shard::write::options::WriteOptions;
use crate::view::Dataset;

/// A part has about this many of the source's bytes at most.
const PART_SIZE: u64 = 64 << 20;
/// A function may be slow on few bytes, so there are at least this many parts, records allowing.
const MIN_PARTS: u64 = 64;

/// What a map is asked to do. The settings for writing are those of [`WriteOptions`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct MapOptions {
    /// Whether the results are new fields, to be shown beside those of the source.
    pub adds_columns: bool,
    /// The only fields that the function gets.
    pub fields: Option<Vec<String>>,
    pub batch_size: Option<u64>,
    pub overwrite: bool,
    pub resume: bool,
    pub compression: Option<String>,
    pub solid: bool,
    pub sync: Option<bool>,
    pub shards: Option<usize>,
    pub shard_size: Option<u64>,
    pub chunk_size: Option<usize>,
    pub name: Option<String>,
    pub shuffle: bool,
    pub seed: u64,
    pub pickle: bool,
    pub encoding: Option<Encoding>,
    pub metadata: BTreeMap<String, Vec<u8>>,
}

impl MapOptions {
    /// The encoding of the results, unless the first of them decides it.
    pub fn fixed_encoding(&self) -> Option<Encoding> {
        let implied = if self.adds_columns { Some(Encoding::Fields) } else { None };
        self.encoding.or(self.pickle.then_some(Encoding::Pickle)).or(implied)
    }

    pub(super) fn check(&self) -> Result<()> {
        let encoding = self.fixed_encoding();
        let complaint = if self.pickle && encoding != Some(Encoding::Pickle) {
            "give pickle or encoding, not both"
        } else if self.adds_columns && encoding != Some(Encoding::Fields) {
            "new columns are always fields; leave out pickle and encoding"
        } else if self.adds_columns && self.shuffle {
            "new columns keep the order of their source; leave out shuffle"
        } else {
            return self.for_writing()?.check();
        };
        Err(Error::argument(complaint))
    }

    pub(super) fn for_writing(&self) -> Result<WriteOptions> {
        let mut options = WriteOptions::new().solid(self.solid).sync(self.sync.unwrap_or(true));
        let compression = self.compression.as_deref().map(str::parse).transpose()?;
        options = compression.into_iter().fold(options, WriteOptions::compression);
        options = self.chunk_size.into_iter().fold(options, WriteOptions::chunk_size);
        options = self.name.iter().fold(options, WriteOptions::name);
        options.shuffle = self.shuffle.then_some(self.seed);
        options.metadata.user = self.metadata.clone();
        options.shards_or_size(self.shards, self.shard_size)
    }

    /// Whether no shard can be written before all the records are known.
    pub(super) fn needs_all_records(&self) -> bool {
        self.shuffle || self.shards.is_some()
    }

    /// All that decides the bytes of the result, but for the function. Defaults are left out, so that
    /// a new option does not change the requests of stopped runs.
    pub(super) fn request(&self, source: &Dataset, parts: usize) -> Request {
        let serde_json::Value::Object(mut options) = serde_json::json!(self) else {
            unreachable!("a struct is an object")
        };
        let defaults = serde_json::json!(Self::default());
        options.retain(|name, value| {
            *value != defaults[name] && !matches!(&**name, "overwrite" | "resume" | "sync")
        });
        let mut request = Vec::from_iter(options.into_iter().map(|(k, v)| (k, v.to_string())));
        request.sort();
        request.insert(0, ("source".into(), source.identity().to_string()));
        request.push(("parts".into(), parts.to_string()));
        request
    }
}

/// Cuts the records of `input` into the parts that workers take. They depend on the data alone, and
/// each but the last holds whole batches.
pub fn map_parts(input: &Dataset, batch_size: Option<u64>) -> Vec<Range<u64>> {
    let len = input.len();
    // More records get more parts even if they are small, so that a cluster has work.
    let count = (input.record_bytes() / PART_SIZE).max((len.isqrt() / 8).clamp(MIN_PARTS, 4096));
    let batch_size = batch_size.unwrap_or(1).clamp(1, len.max(1));
    let length = len.div_ceil(count).max(1).next_multiple_of(batch_size);
    (0..len.div_ceil(length)).map(|part| part * length..len.min((part + 1) * length)).collect()
}
