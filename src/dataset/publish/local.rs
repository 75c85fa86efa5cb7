//! Writes a dataset into a local folder so that it appears whole or not at all.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::append::AppendBase;
use super::destination::{
    Destination, ExistingDataset, MAYBE_PUBLISHED, Publisher, fingerprint, next_batch,
};
use super::staging::{Journal, Leftovers, Staging};
use super::{kept, side_files};
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, REBUILD, ShardInfo};
use crate::format::names::{MANIFEST, SHARD_SUFFIX, STAGING, ShardName};
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::{Disk, Lock, if_present};
use crate::storage::location::Location;
use crate::storage::sink::{FileSink, ShardSink};

const LOCK: &str = ".recshard-lock";
const NEEDS_RENAME: &str = "publishing needs a mount that can rename; write to the bucket's URL \
                            (such as s3://), or to a local disk and then copy the folder";

pub(crate) struct LocalDestination {
    /// This field comes before `folder`, so that staging is cleared while the lock is still held.
    pub staging: Staging,
    folder: LockedFolder,
    stem: String,
    sync: bool,
    old: ExistingDataset,
    append_base: Option<AppendBase>,
}

/// The dataset's folder, locked if the mount allows it.
struct LockedFolder {
    disk: Arc<dyn Disk>,
    location: Location,
    path: PathBuf,
    /// The folders that this writer made, innermost first. They are removed if they stay empty.
    created: Vec<PathBuf>,
    lock: Option<Lock>,
}

impl LocalDestination {
    pub(crate) fn begin(
        disk: Arc<dyn Disk>,
        location: &Location,
        options: &WriteOptions,
    ) -> Result<Self> {
        LockedFolder::lock(disk, location)
            .and_then(|folder| Self::take_over(folder, options))
            .map_err(|error| side_files::suggest_restore(location, error.in_file(location)))
    }

    fn take_over(folder: LockedFolder, options: &WriteOptions) -> Result<Self> {
        // A writer that is going to be refused must leave the files of others alone.
        folder.inspect(options.if_exists)?;
        let mut staging = Staging::new(Arc::clone(&folder.disk), &folder.path, options.sync);
        staging.claim().map_err(|error| folder.error("write", error))?;
        staging.try_rename().map_err(|error| {
            use io::ErrorKind::{AlreadyExists, PermissionDenied, Unsupported};
            match error.kind() {
                Unsupported | PermissionDenied | AlreadyExists => {
                    Error::io("rename a file", error).with_remedy(NEEDS_RENAME)
                }
                _ => folder.error("write", error),
            }
        })?;
        let tidy = |error| folder.error("clear what an earlier writer left", error);
        staging.take_over().map_err(tidy)?;
        // Only now can no earlier writer change what is here.
        let (old, leftovers) = folder.inspect(options.if_exists)?;
        staging.clear(leftovers).map_err(tidy)?;
        let append_base = old.append_base(Arc::clone(&folder.disk), &folder.location, options);
        let (stem, sync) = (options.name.clone(), options.sync);
        Ok(Self { staging, folder, stem, sync, old, append_base })
    }

    /// Does all of publishing `manifest` but its last step.
    pub(super) fn stage_manifest(&self, manifest: &[u8], journal: &Journal) -> Result<()> {
        let synced = if self.sync { self.folder.sync_parents() } else { Ok(()) };
        synced
            .and_then(|()| self.staging.prepare(manifest, journal))
            .map_err(|error| self.folder.error("publish", error))
    }

    /// Publishes the staged manifest and acts on its journal, so that another can be staged.
    pub(super) fn publish_and_clear(&self) -> Result<()> {
        let LockedFolder { disk, path, .. } = &self.folder;
        self.staging
            .publish()
            .and_then(|()| self.staging.clear(Leftovers::find(&**disk, path)?))
            .map_err(|error| self.folder.error("publish", error))
    }
}

/// Refuses a second writer in `folder` at once. `None` if the mount has no locks; a writer's claim is
/// what keeps the data safe.
pub(crate) fn try_lock(disk: &dyn Disk, folder: &Path) -> Result<Option<Lock>> {
    let busy = || {
        Error::new(ErrorKind::Busy, "another writer is at work here")
            .with_remedy("wait for it to finish, or choose another place")
    };
    match disk.lock(&folder.join(LOCK)) {
        Ok(lock) => lock.map(Some).ok_or_else(busy),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
        // A writer that gave up has removed the folder that it made.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(busy()),
        Err(error) => Err(Error::io("lock the folder", error)),
    }
}

impl LockedFolder {
    fn lock(disk: Arc<dyn Disk>, location: &Location) -> Result<Self> {
        let path = location.absolute();
        let created = disk.create_folders(&path).map_err(|e| Error::io("create the folder", e))?;
        let mut folder = Self { disk, location: location.clone(), path, created, lock: None };
        let lock = try_lock(&*folder.disk, &folder.path);
        if lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy) {
            // On Windows, even a failed attempt to remove a folder can make the other writer fail.
            folder.created.clear();
        }
        folder.lock = lock.map_err(|error| error.in_file(location))?;
        Ok(folder)
    }

    /// Finds the existing dataset and what interrupted writers left, and changes nothing.
    fn inspect(&self, if_exists: IfExists) -> Result<(ExistingDataset, Leftovers)> {
        let leftovers = Leftovers::find(&*self.disk, &self.path)
            .map_err(|error| Error::io("read what an earlier writer left", error))?;
        let manifest = self.location.join(MANIFEST);
        let bytes = if_present(self.disk.read(&self.path.join(MANIFEST), MAX_MANIFEST_SIZE));
        let is_shard =
            |name: &String| name.ends_with(SHARD_SUFFIX) && !leftovers.shards.contains(name);
        let old = match bytes.map_err(|error| manifest.error("read", error))? {
            Some(bytes) => ExistingDataset::from_manifest(bytes, &manifest, if_exists)?,
            None if self.names()?.iter().any(is_shard) => {
                let lost = Error::corrupt("the manifest is missing").in_file(manifest);
                ExistingDataset::from_dataset(Err(lost.with_remedy(REBUILD)), if_exists)?
            }
            None => ExistingDataset::default(),
        };
        Ok((old, leftovers))
    }

    fn names(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).map_err(|error| self.error("list", error))
    }

    /// Syncs every ancestor, since a killed writer may have made any of them. Those that deny
    /// access are skipped, as no writer can have changed them.
    fn sync_parents(&self) -> io::Result<()> {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        self.path.ancestors().skip(1).try_for_each(|parent| match self.disk.sync_folder(parent) {
            Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => Ok(()),
            result => result,
        })
    }

    /// Reports as `Busy` the errors that a second writer causes: staged files that vanish, or files
    /// that appear in a claim while it is deleted.
    fn error(&self, action: &str, error: io::Error) -> Error {
        use io::ErrorKind::{DirectoryNotEmpty, NotFound, StaleNetworkFileHandle};
        if !matches!(error.kind(), NotFound | StaleNetworkFileHandle | DirectoryNotEmpty) {
            return self.location.error(action, error);
        }
        Error::new(ErrorKind::Busy, "another writer has taken over, or staged files were deleted")
            .in_file(&self.location)
            .with_remedy("run again, one writer at a time")
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        self.lock = None;
        let _ = self.created.iter().try_for_each(|folder| self.disk.remove_folder(folder));
    }
}

impl Publisher for LocalDestination {
    fn base(&self) -> Result<Option<Digest>> {
        Ok(fingerprint(kept::read_manifest(&self.folder.location)?.as_deref()))
    }

    fn prepare_stored(&mut self, folder: &Location, written: Manifest) -> Result<Manifest> {
        for (number, shard) in written.shards.iter().enumerate() {
            let file = folder.join(&shard.name);
            let staged = self.staging.path.join(self.staging.shard_name(number));
            let linked = self.folder.disk.link(&file.absolute(), &staged);
            linked.map_err(|error| file.error("stage", error))?;
        }
        self.prepare(written)
    }
}

impl Destination for LocalDestination {
    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        let LockedFolder { disk, location, .. } = &self.folder;
        let shard = location.join(STAGING).join(&self.staging.shard_name(number));
        let file = disk.create(&shard.absolute());
        let file = file.map_err(|error| self.folder.error("create a shard", error))?;
        Ok(Box::new(FileSink::new(file, shard.to_string(), self.sync)))
    }

    /// The file lies beside the dataset, since the system's temporary folder is often small or in
    /// memory.
    fn temporary_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.staging.path)
            .map_err(|error| self.folder.error("create a temporary file", error))
    }

    fn sync(&mut self) -> Result<()> {
        [&self.staging.path, &self.folder.path]
            .into_iter()
            .try_for_each(|path| self.folder.disk.sync_folder(path))
            .and_then(|()| self.folder.sync_parents())
            .map_err(|error| self.folder.error("sync", error))
    }

    fn prepare(&mut self, mut written: Manifest) -> Result<Manifest> {
        let listed = self.old.kept.shards.iter().chain(&self.old.replaced).map(|shard| &shard.name);
        let batch = next_batch(self.folder.names()?.iter().chain(listed));
        let count = written.shards.len() as u32;
        for (shard, number) in written.shards.iter_mut().zip(0..) {
            shard.name = ShardName { batch, stem: &self.stem, count, number }.to_string();
        }
        let names = |shards: &[ShardInfo]| shards.iter().map(|shard| shard.name.clone()).collect();
        let journal =
            Journal { added: names(&written.shards), replaced: names(&self.old.replaced) };
        let mut manifest = std::mem::take(&mut self.old.kept);
        manifest.extend(&written)?;
        self.stage_manifest(&manifest.to_bytes(), &journal).map(|()| written)
    }

    fn set_retired(&mut self, is_retired: bool) -> Result<()> {
        let Some(bytes) = self.old.manifest_bytes(is_retired) else { return Ok(()) };
        self.staging.replace(MANIFEST, &bytes).map_err(|error| self.folder.error("publish", error))
    }

    fn append_base(&self) -> Option<&AppendBase> {
        self.append_base.as_ref()
    }

    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.staging.replace(name, bytes).map_err(|error| self.folder.error("publish", error))
    }

    fn publish(&mut self) -> Result<()> {
        self.staging.publish().map_err(|error| match self.folder.error("publish", error) {
            error if error.kind() == ErrorKind::Busy => error,
            error => error.with_remedy(MAYBE_PUBLISHED),
        })?;
        side_files::update(&self.folder.location);
        Ok(())
    }
}
