//! Commits a job in a local folder, in such a way that a failed commit can be repeated.
//!
//! The parts are linked into the staging folder, so the job keeps them. Just before the last step
//! the job notes the names that they will have, by which a later commit tells if that step ran.
//! An abort deletes only the job's own names for the parts, so it cannot harm a commit that runs.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::dataset::publish::append::publish_one;
use crate::dataset::publish::destination::{Destination, Publisher, adds_anything, unretired};
use crate::dataset::publish::kept;
use crate::dataset::publish::local::LocalDestination;
use crate::error::Result;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, ShardInfo};
use crate::format::names::{MANIFEST, SHARD_SUFFIX};
use crate::shard::write::options::WriteOptions;
use crate::storage::disk::{Disk, if_present};
use crate::storage::location::Location;

const INTENT: &str = "commit.json";

/// Publishes the `written` shards, which lie in the folder `parts`, unless that was done before.
pub(crate) fn commit(
    disk: &Arc<dyn Disk>,
    location: &Location,
    parts: &Location,
    written: Manifest,
    options: &WriteOptions,
) -> Result<Vec<ShardInfo>> {
    let (path, intent) = (location.absolute(), parts.absolute().join(INTENT));
    let failed = |error| location.error("commit", error);
    // This comes first, so that no other commit of this job can publish after the check below.
    let folder = LocalDestination::begin(Arc::clone(disk), location, options);
    if let Some(shards) = published(&**disk, &path, &intent).map_err(failed)? {
        if options.sync {
            disk.sync_folder(&path).map_err(failed)?;
        }
        return Ok(shards);
    }
    let mut folder = folder?;
    if !adds_anything(folder.encoding(), &written).map_err(|error| error.in_file(location))? {
        return Ok(Vec::new());
    }
    let shards = folder.prepare_stored(parts, written)?.shards;
    let note = || {
        if_present(disk.remove_file(&intent))?;
        folder.staging.write(&intent, &serde_json::to_vec(&shards)?)
    };
    let outcome = note()
        .map_err(failed)
        .and_then(|()| options.cancel.check())
        .and_then(|()| publish_one(&mut folder, &shards));
    if outcome.is_err() && matches!(published(&**disk, &path, &intent), Ok(None)) {
        // Another writer could publish equal shards under those names, and pass for this job.
        let _ = disk.remove_file(&intent);
    }
    outcome
}

/// The shards that an earlier commit meant to publish, if the manifest lists them.
fn published(disk: &dyn Disk, folder: &Path, intent: &Path) -> io::Result<Option<Vec<ShardInfo>>> {
    let read = |path: &Path| if_present(disk.read(path, MAX_MANIFEST_SIZE));
    // A note that does not parse was cut short, so its commit went no further.
    let Some(Ok(shards)) =
        read(intent)?.map(|bytes| serde_json::from_slice::<Vec<ShardInfo>>(&bytes))
    else {
        return Ok(None);
    };
    let Some(Ok(manifest)) = read(&folder.join(MANIFEST))?.map(|b| Manifest::parse(unretired(&b)))
    else {
        return Ok(None);
    };
    Ok(kept::lists(&manifest, &shards).then_some(shards))
}

/// Deletes a job's folder. The shards go first, since without the note they could be published
/// again.
pub(crate) fn remove_parts(disk: &dyn Disk, parts: &Path) -> io::Result<()> {
    let mut names = disk.list(parts)?;
    names.sort_by_key(|name| !name.ends_with(SHARD_SUFFIX));
    for name in names {
        if_present(disk.remove_file(&parts.join(name)))?;
    }
    disk.remove_folder(parts)
}
