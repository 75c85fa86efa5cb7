//! The settings of a writer.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::format::codec::Compression;
use crate::format::encoding::Encoding;
use crate::format::manifest::MAX_SHARDS;
use crate::format::names::{self, ShardName};
use crate::format::section::Metadata;
use crate::format::{MAX_CHUNK_SIZE, MAX_SECTION_SIZE};
use crate::storage::location::{CustomStore, Location};
use crate::support::cancel::Cancel;
use crate::support::choice;

/// How to write. Finish with [`create`](Self::create) for a dataset, or with
/// [`create_shard`](Self::create_shard) for one shard, which ignores the settings for datasets.
///
/// The same records, settings and flush points give the same bytes, whatever the thread count.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteOptions {
    pub(crate) compression: Compression,
    pub(crate) solid: bool,
    pub(crate) chunk_size: usize,
    pub(crate) threads: usize,
    pub(crate) metadata: Metadata,
    pub(crate) sharding: Sharding,
    pub(crate) expected_records: Option<u64>,
    pub(crate) shuffle: Option<u64>,
    pub(crate) shuffle_memory: usize,
    pub(crate) name: String,
    pub(crate) if_exists: IfExists,
    pub(crate) sync: bool,
    pub(crate) cancel: Cancel,
    pub(crate) store: CustomStore,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Sharding {
    Size(u64),
    Count(usize),
    /// Shards end when the writer is told, after about this many records.
    OnRequest(u64),
}

/// What a writer does with a dataset that is already at its destination.
/// As text and in serde, it is its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfExists {
    /// Fail with [`AlreadyExists`](crate::ErrorKind::AlreadyExists).
    #[default]
    Fail,
    /// Replace it in one step when the new one is finished, and then delete its shards.
    Overwrite,
    /// Add shards after its own, which stay as they are.
    Append,
}

impl IfExists {
    /// The choice that the two switches `overwrite` and `append` make. Both at once are an error.
    pub fn from_switches(overwrite: bool, append: bool) -> Result<Self> {
        match (overwrite, append) {
            (true, true) => Err(Error::argument("give overwrite or append, not both")),
            (true, false) => Ok(Self::Overwrite),
            (false, true) => Ok(Self::Append),
            (false, false) => Ok(Self::Fail),
        }
    }
}

impl FromStr for IfExists {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choice::parse("if_exists", name, &[Self::Fail, Self::Overwrite, Self::Append])
    }
}

impl fmt::Display for IfExists {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fail => "fail",
            Self::Overwrite => "overwrite",
            Self::Append => "append",
        })
    }
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            compression: Compression::default(),
            solid: false,
            chunk_size: 1 << 20,
            threads: 0,
            metadata: Metadata::default(),
            sharding: Sharding::Size(256 << 20),
            expected_records: None,
            shuffle: None,
            shuffle_memory: 256 << 20,
            name: "data".to_owned(),
            if_exists: IfExists::Fail,
            sync: true,
            cancel: Cancel::new(),
            store: CustomStore::default(),
        }
    }
}

impl WriteOptions {
    /// The defaults: zstd level 3, tables packed and other records direct, shards of 256 MiB, all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// The codec and its level. With any codec but none, chunks of a table are packed where that is smaller.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Compresses each chunk as one block: the smallest files, but a get decodes a whole chunk.
    /// A chunk of a table is still packed where that is smaller.
    pub fn solid(self, solid: bool) -> Self {
        Self { solid, ..self }
    }

    /// The size of a chunk before compression: 1 MiB by default, 64 MiB at most. A larger
    /// record gets a chunk of its own.
    pub fn chunk_size(self, bytes: usize) -> Self {
        Self { chunk_size: bytes, ..self }
    }

    /// How many threads compress; 0, the default, is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// What the records hold.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.metadata.encoding = encoding;
        self
    }

    /// Stores a value of your own in every shard; 16 MiB in all at most.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.metadata.user.insert(key.into(), value.into());
        self
    }

    /// Starts a new shard before one would exceed `bytes`. Replaces [`shards`](Self::shards).
    pub fn shard_size(self, bytes: u64) -> Self {
        Self { sharding: Sharding::Size(bytes), ..self }
    }

    /// Writes exactly `count` shards, in input order, whose record counts differ by at most
    /// one. Without [`expected_records`](Self::expected_records), the records wait uncompressed
    /// in a temporary file until `finish`. Replaces [`shard_size`](Self::shard_size).
    pub fn shards(self, count: usize) -> Self {
        Self { sharding: Sharding::Count(count), ..self }
    }

    /// Sets whichever of [`shards`](Self::shards) and [`shard_size`](Self::shard_size) is given.
    /// Both at once are an error.
    pub fn shards_or_size(self, count: Option<usize>, bytes: Option<u64>) -> Result<Self> {
        match (count, bytes) {
            (Some(_), Some(_)) => Err(Error::argument("give shards or shard_size, not both")),
            (Some(count), None) => Ok(self.shards(count)),
            (None, Some(bytes)) => Ok(self.shard_size(bytes)),
            (None, None) => Ok(self),
        }
    }

    /// Promises the exact number of records. Writing more or fewer is an error.
    pub fn expected_records(self, count: u64) -> Self {
        Self { expected_records: Some(count), ..self }
    }

    /// Shuffles all the records uniformly. The order depends only on `seed` and their number.
    /// Those that exceed [`shuffle_memory`](Self::shuffle_memory) wait uncompressed in a
    /// temporary file until `finish`.
    pub fn shuffle(self, seed: u64) -> Self {
        Self { shuffle: Some(seed), ..self }
    }

    /// How much a shuffle holds in memory: 256 MiB by default, 1 MiB at least. Merging then
    /// takes 32 KiB for each time that this was filled.
    pub fn shuffle_memory(self, bytes: usize) -> Self {
        Self { shuffle_memory: bytes, ..self }
    }

    /// The `NAME` of `NAME-00000-of-00003.recs`; `data` by default.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What to do if the destination holds a dataset.
    pub fn if_exists(self, if_exists: IfExists) -> Self {
        Self { if_exists, ..self }
    }

    /// Whether `finish` waits for the disk, as it does by default. Without that, a finished
    /// dataset survives a killed process, but a power cut may leave it damaged.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Lets `cancel` stop the writer, even while it waits for an object store.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Writes to a store of your own, in which paths are then keys, as with
    /// [`OpenOptions::store`](crate::OpenOptions::store). Publishing needs the store's conditional
    /// puts: `PutMode::Create` for a new dataset, and `PutMode::Update` to replace or extend one.
    #[cfg(feature = "object-store")]
    pub fn store(self, store: std::sync::Arc<dyn object_store::ObjectStore>) -> Self {
        Self { store: CustomStore::new(store), ..self }
    }

    pub(crate) fn locate(&self, path: impl AsRef<Path>) -> Result<Location> {
        Location::resolve(path.as_ref(), &self.store, &self.cancel)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.compression.checked()?;
        let example = format!("{}-00000-of-00001.recs", self.name);
        let name_is_usable = names::is_plain(&self.name)
            && self.name.len() <= 200
            && !self.name.contains(['*', '?', '[', '"', '<', '>', '|'])
            && ShardName::parse(&example).is_some_and(|name| name.batch == 0);
        let complaint = if !(1..=MAX_CHUNK_SIZE).contains(&self.chunk_size) {
            "the chunk size must be from 1 byte to 64 MiB".to_owned()
        } else if matches!(self.sharding, Sharding::Size(0)) {
            "the shard size must be above zero".to_owned()
        } else if matches!(self.sharding, Sharding::Count(n) if !(1..=MAX_SHARDS).contains(&n)) {
            format!("the number of shards must be from 1 to {MAX_SHARDS}")
        } else if self.shuffle_memory < 1 << 20 {
            "a shuffle needs at least 1 MiB of memory".to_owned()
        } else if self.metadata.to_bytes().len() > MAX_SECTION_SIZE {
            "the metadata exceeds 16 MiB; store large values as records".to_owned()
        } else if !name_is_usable {
            format!(
                "{:?} cannot name shards; use a plain file name that does not start with a dot \
                 or end in a dot and a number",
                self.name
            )
        } else {
            return Ok(());
        };
        Err(Error::argument(complaint))
    }
}
