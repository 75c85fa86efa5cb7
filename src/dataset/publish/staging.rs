//! The hidden folder where shards wait until they are published, and what interrupted writers leave
//! there.
//!
//! A lock does not keep writers apart on every mount, so the writer that began last owns the
//! dataset's folder. Each has a claim: a folder of its own, which the next writer deletes along
//! with the staged shards. A writer changes the dataset's folder only by renaming a staged shard,
//! or by renaming into or out of its claim. One that has lost both can therefore change nothing.
//!
//! Publishing stages the new manifest and then a journal, which names the files about to be added
//! and those to be deleted afterwards. The next writer can therefore finish or undo an interrupted
//! attempt, without touching any file that was not part of it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::destination::unretired;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{self, MANIFEST, SHARD_SUFFIX, STAGING};
use crate::storage::disk::{Disk, if_present};
use crate::support::process::unique_name;

/// One writer's share of the staging folder. Dropping it undoes an unpublished write, or deletes
/// the shards that a published one replaced.
pub(crate) struct Staging {
    disk: Arc<dyn Disk>,
    dataset: PathBuf,
    pub path: PathBuf,
    claim: PathBuf,
    id: String,
    sync: bool,
    /// Whether every earlier writer has been shut out, so that their journals may be acted on.
    has_taken_over: bool,
}

impl Staging {
    /// Chooses the names, and touches no file yet.
    pub(super) fn new(disk: Arc<dyn Disk>, dataset: &Path, sync: bool) -> Self {
        let (path, id) = (dataset.join(STAGING), unique_name());
        let claim = path.join(format!("{CLAIM_PREFIX}{id}"));
        Self { disk, dataset: dataset.to_owned(), path, claim, id, sync, has_taken_over: false }
    }

    pub(super) fn claim(&self) -> io::Result<()> {
        // This comes first, since a killed writer's shards may have filled the disk.
        self.remove_shards("")?;
        self.disk.create_folders(&self.claim).map(drop)
    }

    /// Renames one file over another, as publishing will.
    pub(super) fn try_rename(&self) -> io::Result<()> {
        let [from, to] = ["from", "to"].map(|name| self.claim.join(name));
        self.disk.create(&from)?.close()?;
        self.disk.create(&to)?.close()?;
        self.disk.rename(&from, &to)
    }

    /// Shuts out every writer that claimed before this one, whether it is alive or was killed.
    pub(super) fn take_over(&mut self) -> io::Result<()> {
        for name in self.disk.list(&self.path)? {
            if let Some(id) = name.strip_prefix(CLAIM_PREFIX).filter(|&id| id != self.id) {
                if_present(self.evict(id))?;
            }
        }
        self.remove_shards("")?;
        self.has_taken_over = true;
        Ok(())
    }

    /// Deletes a claim. Its manifest is kept, as the proof that it was never published.
    fn evict(&self, id: &str) -> io::Result<()> {
        let claim = self.path.join(format!("{CLAIM_PREFIX}{id}"));
        for name in self.disk.list(&claim)? {
            if name == MANIFEST {
                let withdrawn = self.path.join(format!("{id}{WITHDRAWN_SUFFIX}"));
                if_present(self.disk.rename(&claim.join(name), &withdrawn))?;
            } else {
                self.remove_file(&claim.join(name))?;
            }
        }
        // A power cut must not undo a rename out of the claim once the claim is gone.
        self.sync_folder(&self.path)?;
        self.sync_folder(&self.dataset)?;
        self.disk.remove_folder(&claim)
    }

    pub(super) fn shard_name(&self, number: usize) -> String {
        format!("{}-{number:06}{SHARD_SUFFIX}", self.id)
    }

    /// Does all of publishing but its last step, so that readers see no change yet.
    pub(super) fn prepare(&self, manifest: &[u8], journal: &Journal) -> io::Result<()> {
        self.write(&self.claim.join(MANIFEST), manifest)?;
        let journal_path = self.path.join(format!("{}{JOURNAL_SUFFIX}", self.id));
        self.write(&journal_path, &serde_json::to_vec(journal)?)?;
        self.sync_folder(&self.dataset)?;
        for (number, name) in journal.added.iter().enumerate() {
            self.disk.rename(&self.path.join(self.shard_name(number)), &self.dataset.join(name))?;
        }
        self.sync_folder(&self.dataset)
    }

    /// Publishes the manifest that [`Self::prepare`] staged.
    pub(super) fn publish(&self) -> io::Result<()> {
        self.install(&self.claim.join(MANIFEST), MANIFEST)
    }

    /// Replaces the dataset's file `name` with `bytes`, and leaves the prepared manifest staged.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let staged = self.claim.join(unique_name());
        self.write(&staged, bytes)?;
        self.install(&staged, name)
    }

    fn install(&self, staged: &Path, name: &str) -> io::Result<()> {
        self.disk.rename(staged, &self.dataset.join(name))?;
        self.sync_folder(&self.dataset)?;
        // A later writer may have deleted the claim by now.
        if_present(self.sync_folder(&self.claim)).map(drop)
    }

    /// Creates a file, and syncs it and its name.
    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.disk.create(path)?;
        file.write_all(bytes)?;
        if self.sync {
            file.sync()?;
        }
        file.close()?;
        path.parent().map_or(Ok(()), |folder| self.sync_folder(folder))
    }

    /// Finishes or undoes what the journals describe. Each step is synced before the evidence for
    /// it goes.
    pub(super) fn clear(&self, leftovers: Leftovers) -> io::Result<()> {
        let (journals, others): (Vec<_>, Vec<_>) =
            leftovers.staged.iter().partition(|name| is_journal(name));
        if !journals.is_empty() {
            // Until the manifest's rename is synced, a power cut can bring the old one back.
            self.sync_folder(&self.dataset)?;
            for name in &leftovers.shards {
                // A later writer may have used the name again, but then the claim is gone.
                if_present(self.disk.rename(&self.dataset.join(name), &self.claim.join(name)))?;
            }
            self.sync_folder(&self.dataset)?;
        }
        // This fails if the claim is lost, and the journals are then the later writer's to act on.
        let claimed = self.disk.list(&self.claim)?;
        for name in journals.into_iter().chain(others) {
            if !name.starts_with(CLAIM_PREFIX) {
                self.remove_file(&self.path.join(name))?;
            }
        }
        claimed.iter().try_for_each(|name| self.remove_file(&self.claim.join(name)))
    }

    /// Deletes the staged shards whose names start with `prefix`.
    fn remove_shards(&self, prefix: &str) -> io::Result<()> {
        for name in if_present(self.disk.list(&self.path))?.unwrap_or_default() {
            if name.starts_with(prefix) && name.ends_with(SHARD_SUFFIX) {
                self.remove_file(&self.path.join(name))?;
            }
        }
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        if_present(self.disk.remove_file(path)).map(drop)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if self.sync { self.disk.sync_folder(path) } else { Ok(()) }
    }

    fn release(&self) -> io::Result<()> {
        if self.has_taken_over {
            self.clear(Leftovers::find(&*self.disk, &self.dataset)?)?;
            self.disk.remove_folder(&self.claim)
        } else {
            self.evict(&self.id)
        }
    }
}

impl Drop for Staging {
    /// What fails here is left to the next writer.
    fn drop(&mut self) {
        let _ = self.remove_shards(&self.id);
        let _ = self.release();
        let _ = self.disk.remove_folder(&self.path);
    }
}

const CLAIM_PREFIX: &str = ".claim-";
const JOURNAL_SUFFIX: &str = ".journal";
/// Ends the name of a manifest that was taken out of its claim before it could be published.
const WITHDRAWN_SUFFIX: &str = ".withdrawn";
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
