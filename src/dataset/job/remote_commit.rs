//! Commits and aborts a job in an object store.
//!
//! A put that got no answer can take effect at any later time, and the abort may run in another
//! process. So a commit first stores a note of the shards that it is about to publish, and an
//! abort spares them for as long as that put could succeed.
//!
//! An abort in turn stores a marker before it looks for notes, and a commit looks for markers after
//! it has stored its note. Of two that run at once, at least one therefore sees the other. The
//! marker goes only after the shards, so a commit that sees none finds out if they were deleted.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::dataset::publish::append::publish_one;
use crate::dataset::publish::destination::{
    Destination, Publisher, adds_anything, fingerprint, unretired,
};
use crate::dataset::publish::kept;
use crate::dataset::publish::object_store::{StoreDestination, read_manifest};
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, ShardInfo};
use crate::format::names::MANIFEST;
use crate::shard::write::options::WriteOptions;
use crate::storage::location::Location;
use crate::support::process::unique_name;

const INTENT_SUFFIX: &str = ".commit";
const MARKER_SUFFIX: &str = ".abort";

#[derive(Serialize, Deserialize)]
struct Intent {
    /// The fingerprint of the manifest that the put is to replace.
    base: Option<Digest>,
    shards: Vec<String>,
}

/// Publishes the `written` shards, unless some with the job's `stem` were published before.
pub(super) fn commit(
    folder: &Location,
    stem: &str,
    written: Manifest,
    options: &WriteOptions,
) -> Result<Vec<ShardInfo>> {
    // This comes first, so that ours is refused if an earlier put takes effect after the check
    // below.
    let destination = StoreDestination::begin(folder, options);
    let mut published = listed(folder, read_manifest(folder)?.0.as_deref()).unwrap_or_default();
    published.retain(|shard| shard.name.starts_with(stem));
    if !published.is_empty() {
        return Ok(published);
    }
    let mut destination = destination?;
    if !adds_anything(destination.encoding(), &written).map_err(|error| error.in_file(folder))? {
        return Ok(Vec::new());
    }
    let written = destination.prepare_stored(folder, written)?;
    let shards = written.shards.iter().map(|shard| shard.name.clone()).collect();
    let name = format!("{stem}{}{INTENT_SUFFIX}", unique_name());
    let intent = serde_json::to_vec(&Intent { base: destination.base()?, shards });
    let outcome =
        kept::write(folder, &name, &intent.expect("plain fields always serialise"), false)
            .and_then(|()| check_not_aborted(folder, stem, &written.shards))
            .and_then(|()| options.cancel.check())
            .and_then(|()| publish_one(&mut destination, &written.shards));
    if !destination.may_be_published {
        destination.shards.delete_on_drop.push(name);
    }
    outcome
}

/// Fails if an abort may be deleting `shards`, or has deleted any.
fn check_not_aborted(folder: &Location, stem: &str, shards: &[ShardInfo]) -> Result<()> {
    // A listing is no snapshot, so the shards are sought in a second one.
    if !own_names(folder, stem)?.iter().any(|name| name.ends_with(MARKER_SUFFIX)) {
        let names = own_names(folder, stem)?;
        if shards.iter().all(|shard| names.contains(&shard.name)) {
            return Ok(());
        }
    }
    Err(Error::argument("the job was aborted, so this commit published nothing")
        .in_file(folder)
        .with_remedy("abort it again to delete what is left, and begin a new job"))
}

fn own_names(folder: &Location, stem: &str) -> Result<HashSet<String>> {
    Ok(folder.list()?.into_iter().filter(|name| name.starts_with(stem)).collect())
}

/// Deletes the objects with the job's `stem` that are not published, and never can be.
pub(crate) fn abort(folder: &Location, stem: &str) -> Result<()> {
    let mut names = own_names(folder, stem)?;
    for shard in listed(folder, read_manifest(folder)?.0.as_deref())? {
        names.remove(&shard.name);
    }
    if names.is_empty() {
        return Ok(());
    }
    let marker = format!("{stem}{}{MARKER_SUFFIX}", unique_name());
    kept::write(folder, &marker, b"", false)?;
    let mut intents = Vec::new();
    for name in own_names(folder, stem)?.into_iter().filter(|name| name.ends_with(INTENT_SUFFIX)) {
        let note = folder.join(&name);
        // A note that has gone is that of a commit that has ended.
        if let Some(bytes) = kept::read_if_present(&note, MAX_MANIFEST_SIZE)? {
            let damaged = |_| Error::corrupt("the note of a commit is damaged").in_file(note);
            intents.push((name, serde_json::from_slice::<Intent>(&bytes).map_err(damaged)?));
        }
    }
    // The manifest is read last, so that it shows the work of every commit that has ended.
    let (manifest, _) = read_manifest(folder)?;
    for shard in listed(folder, manifest.as_deref())? {
        names.remove(&shard.name);
    }
    let now = fingerprint(manifest.as_deref());
    intents.retain(|(_, intent)| intent.base == now);
    for name in intents.iter().flat_map(|(name, intent)| intent.shards.iter().chain([name])) {
        names.remove(name);
    }
    let (mut markers, others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.ends_with(MARKER_SUFFIX));
    folder.remove(&others)?;
    if !intents.is_empty() {
        // Another abort may have come too early to see those notes, and still be deleting.
        markers.clear();
    }
    markers.push(marker);
    folder.remove(&markers)
}

fn listed(folder: &Location, manifest: Option<&[u8]>) -> Result<Vec<ShardInfo>> {
    let Some(bytes) = manifest else { return Ok(Vec::new()) };
    let manifest = Manifest::parse(unretired(bytes));
    Ok(manifest.map_err(|error| error.in_file(folder.join(MANIFEST)))?.shards)
}
