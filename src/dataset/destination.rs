//! What a dataset writer needs of the place that it writes to.

use std::fs::File;

use crate::ErrorKind;
use crate::error::{Error, Result};
use crate::format::encoding::Encoding;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::ShardName;
use crate::shard::options::IfExists;
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;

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
    fn publish(&mut self, written: Manifest) -> Result<Manifest>;
}

/// The manifest that a writer finds in its place, or why it cannot be used.
pub(super) fn recognise(bytes: &[u8], manifest: &Location) -> Result<Result<Manifest>> {
    if Manifest::resembles(bytes) {
        return Ok(Manifest::parse(bytes).map_err(|error| error.in_file(manifest)));
    }
    let error = Error::new(
        ErrorKind::AlreadyExists,
        "this file is not recshard's, so it is never replaced",
    );
    Err(error.in_file(manifest).with_remedy("choose another folder"))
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

pub(super) fn check_append(existing: Option<Encoding>, new: Encoding) -> Result<()> {
    let Some(old) = existing.filter(|&old| old != new) else { return Ok(()) };
    Err(Error::argument(format!("cannot append {new} records to {old} records"))
        .with_remedy("give them the same encoding"))
}
