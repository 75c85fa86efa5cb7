//! What a dataset writer needs of the place that it writes to.

use std::fs::File;
use std::io::Write;

use crate::ErrorKind;
use crate::error::{Error, Result};
use crate::format::encoding::Encoding;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::ShardName;
use crate::shard::options::IfExists;

/// Takes shards and then makes them visible all at once. Dropped before that, it removes them.
pub(super) trait Destination: Send {
    /// That of the records that are there already, and stay.
    fn encoding(&self) -> Option<Encoding>;

    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>>;

    /// A file with no name, for records that must wait.
    fn temporary_file(&self) -> Result<File>;

    /// Makes the names of the shards so far survive a power cut.
    fn sync(&mut self) -> Result<()>;

    /// Names the shards, and returns them as published.
    fn publish(&mut self, written: Manifest) -> Result<Vec<ShardInfo>>;
}

pub(super) trait ShardSink: Write + Send {
    /// The path or URL, for errors.
    fn name(&self) -> &str;

    /// Makes the bytes so far survive a power cut, as far as the storage can.
    fn sync(&mut self) -> Result<()>;

    /// Called once the shard is whole.
    fn close(&mut self) -> Result<()>;
}

/// The shards that stay and the shards that go, when a writer finds `existing` in its place.
pub(super) fn inherit(
    existing: Option<Result<Manifest>>,
    if_exists: IfExists,
) -> Result<(Manifest, Vec<ShardInfo>)> {
    let nothing = Manifest::default();
    match (existing, if_exists) {
        (None, _) => Ok((nothing, Vec::new())),
        (Some(_), IfExists::Fail) => {
            Err(Error::new(ErrorKind::AlreadyExists, "there is already a dataset here")
                .with_remedy("choose another place, or ask to overwrite or append"))
        }
        // With no list to go by, no shard is deleted.
        (Some(old), IfExists::Overwrite) => Ok((nothing, old.map_or(Vec::new(), |old| old.shards))),
        (Some(old), IfExists::Append) => Ok((old?, Vec::new())),
    }
}

/// The batch number that sorts after, and so differs from, all of `names`.
pub(super) fn next_batch<'a>(names: impl Iterator<Item = &'a String>) -> u64 {
    names.filter_map(|name| ShardName::parse(name)).map(|name| name.batch + 1).max().unwrap_or(0)
}
