//! Finds what interrupted writers left behind.
//!
//! Publishing stages the new manifest and then a journal, which names the files about to be
//! added and those to be deleted afterwards. The next writer can therefore finish or undo an
//! interrupted attempt, without touching any file that was not part of it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::destination::unretired;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{self, MANIFEST, STAGING};
use crate::storage::disk::{Disk, if_present};

pub(super) const CLAIM_PREFIX: &str = ".claim-";
pub(super) const JOURNAL_SUFFIX: &str = ".journal";
/// Ends the name of a manifest that was taken out of its claim before it could be published.
pub(super) const WITHDRAWN_SUFFIX: &str = ".withdrawn";
/// A stored staging folder may instead have this one journal, with its manifest beside it.
const SHARED_JOURNAL: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub added: Vec<String>,
    pub replaced: Vec<String>,
}

pub(crate) fn is_journal(name: &str) -> bool {
    name.ends_with(JOURNAL_SUFFIX) || name == SHARED_JOURNAL
}

pub(super) struct Leftovers {
    /// The names in the staging folder.
    pub(super) staged: Vec<String>,
    /// Shards in the dataset's folder that were never published, or have been replaced.
    pub shards: BTreeSet<String>,
}

impl Leftovers {
    pub(super) fn find(disk: &dyn Disk, folder: &Path) -> io::Result<Self> {
        let read = |path: PathBuf| if_present(disk.read(&path, MAX_MANIFEST_SIZE));
        let staging = folder.join(STAGING);
        let staged = if_present(disk.list(&staging))?.unwrap_or_default();
        let mut shards = BTreeSet::new();
        for name in staged.iter().filter(|name| is_journal(name)) {
            // A journal that does not parse was never synced, so nothing has acted on it.
            let Some(Ok(Journal { added, replaced })) =
                read(staging.join(name))?.map(|bytes| serde_json::from_slice(&bytes))
            else {
                continue;
            };
            match read(folder.join(MANIFEST))?.map(|bytes| Manifest::parse(unretired(&bytes))) {
                Some(Ok(current)) => {
                    shards.extend(added.into_iter().chain(replaced));
                    for listed in &current.shards {
                        shards.remove(&listed.name);
                    }
                }
                None if is_unpublished(disk, &staging, name)? => shards.extend(added),
                // These may be the shards of a dataset that has lost its manifest since.
                _ => {}
            }
        }
        shards.retain(|name| names::is_plain(name) && name.ends_with(names::SHARD_SUFFIX));
        Ok(Self { staged, shards })
    }
}

/// Whether the manifest that belongs to `journal` has never left the staging folder.
fn is_unpublished(disk: &dyn Disk, staging: &Path, journal: &str) -> io::Result<bool> {
    let exists = |path: PathBuf| if_present(disk.read(&path, 0)).map(|found| found.is_some());
    let Some(id) = journal.strip_suffix(JOURNAL_SUFFIX) else {
        return exists(staging.join(MANIFEST));
    };
    // In this order, since another writer may be moving it from the first place to the second.
    Ok(exists(staging.join(format!("{CLAIM_PREFIX}{id}")).join(MANIFEST))?
        || exists(staging.join(format!("{id}{WITHDRAWN_SUFFIX}")))?)
}
