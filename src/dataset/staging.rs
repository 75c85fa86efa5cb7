//! The hidden folder where shards wait until they are published, and its clean-up.
//!
//! Publishing stages the new manifest and then a journal, which names the files about to be
//! added and those to be deleted afterwards. Whoever next holds the lock can therefore finish
//! or undo an interrupted attempt, without touching any file that was not part of it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{self, MANIFEST};
use crate::storage::disk::Disk;

pub(super) const FOLDER: &str = ".recshard-staging";
pub(super) const JOURNAL: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub added: Vec<String>,
    pub replaced: Vec<String>,
}

pub(super) fn shard_name(number: usize) -> String {
    format!("{number:06}{}", names::SHARD_SUFFIX)
}

/// `None` in place of "not found".
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// What the last writer in a folder left behind.
pub(super) struct Leftovers {
    folder: PathBuf,
    staged: Option<Vec<String>>,
    /// Shards in the dataset's folder that were never published, or have been replaced.
    pub shards: HashSet<String>,
}

impl Leftovers {
    pub(super) fn find(disk: &dyn Disk, folder: &Path) -> io::Result<Self> {
        let read = |path: PathBuf| if_present(disk.read(&path, MAX_MANIFEST_SIZE));
        let staged = if_present(disk.list(&folder.join(FOLDER)))?;
        let mut shards = HashSet::new();
        // A journal that does not parse was never synced, so nothing has acted on it.
        let journal = read(folder.join(FOLDER).join(JOURNAL))?;
        if let Some(Ok(Journal { added, replaced })) =
            journal.map(|bytes| serde_json::from_slice(&bytes))
        {
            let unpublished = staged.iter().flatten().any(|name| name == MANIFEST);
            let current = read(folder.join(MANIFEST))?.map(|bytes| Manifest::parse(&bytes));
            match (unpublished, &current) {
                (true, None | Some(Ok(_))) => shards.extend(added),
                (false, Some(Ok(_))) => shards.extend(replaced),
                _ => {}
            }
            for listed in current.into_iter().flatten().flat_map(|manifest| manifest.shards) {
                shards.remove(&listed.name);
            }
            shards.retain(|name| names::is_plain(name) && name.ends_with(names::SHARD_SUFFIX));
        }
        Ok(Self { folder: folder.to_owned(), staged, shards })
    }

    /// Each step is synced before the evidence for it goes, unless `sync` is off.
    pub(super) fn remove(self, disk: &dyn Disk, sync: bool) -> io::Result<()> {
        let Some(staged) = self.staged else { return Ok(()) };
        let staging = self.folder.join(FOLDER);
        let remove = |path: PathBuf| if_present(disk.remove_file(&path)).map(drop);
        let settle = |folder| if sync { disk.sync_folder(folder) } else { Ok(()) };
        // Until the manifest's rename is synced, a power cut can make the journal needed again.
        if staged.iter().any(|name| name == JOURNAL) {
            settle(&self.folder)?;
        }
        if !self.shards.is_empty() {
            self.shards.iter().try_for_each(|name| remove(self.folder.join(name)))?;
            settle(&self.folder)?;
            remove(staging.join(JOURNAL))?;
            settle(&staging)?;
        }
        remove(staging.join(JOURNAL))?;
        staged.iter().try_for_each(|name| remove(staging.join(name)))?;
        disk.remove_folder(&staging)
    }
}
