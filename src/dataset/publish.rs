//! Writes a dataset into a local folder so that it appears whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::destination::{Destination, inherit, next_batch, recognise};
use super::staging::{self, Journal, Leftovers, if_present};
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, REBUILD, ShardInfo};
use crate::format::names::{MANIFEST, SHARD_SUFFIX, ShardName};
use crate::shard::options::WriteOptions;
use crate::storage::disk::{Disk, Lock};
use crate::storage::location::Location;
use crate::storage::sink::{FileSink, ShardSink};

const LOCK: &str = ".recshard-lock";

pub(super) struct Folder {
    disk: Box<dyn Disk>,
    location: Location,
    path: PathBuf,
    stem: String,
    sync: bool,
    /// The folders that we made, innermost first. They go again unless a dataset is published.
    created: Vec<PathBuf>,
    lock: Option<Lock>,
    /// Whether the staging folder is ours, and no longer a killed writer's.
    is_staging: bool,
    kept: Manifest,
    replaced: Vec<ShardInfo>,
}

impl Folder {
    pub(super) fn begin(
        disk: Box<dyn Disk>,
        location: &Location,
        options: &WriteOptions,
    ) -> Result<Self> {
        let path = location.absolute();
        let created =
            disk.create_folders(&path).map_err(|e| location.error("create the folder", e))?;
        let mut folder = Self {
            disk,
            location: location.clone(),
            path,
            stem: options.name.clone(),
            sync: options.sync,
            created,
            lock: None,
            is_staging: false,
            kept: Manifest::default(),
            replaced: Vec::new(),
        };
        folder.claim(options).map_err(|error| error.in_file(location))?;
        Ok(folder)
    }

    fn claim(&mut self, options: &WriteOptions) -> Result<()> {
        let (disk, path) = (&*self.disk, self.path.as_path());
        self.lock =
            disk.lock(&path.join(LOCK)).map_err(|error| Error::io("lock the folder", error))?;
        if self.lock.is_none() {
            let error = Error::new(ErrorKind::Busy, "another writer is at work here");
            return Err(error.with_remedy("wait for it to finish, or choose another place"));
        }
        let tidy = |error| Error::io("clear what an earlier writer left", error);
        let leftovers = Leftovers::find(disk, path).map_err(tidy)?;
        let existing = self.existing(&leftovers)?;
        (self.kept, self.replaced) = inherit(existing, options.if_exists)?;
        leftovers.remove(disk, self.sync).map_err(tidy)?;
        self.is_staging = true;
        disk.create_folders(&self.staging()).map(drop).map_err(|error| Error::io("write", error))
    }

    /// The dataset that is here, if any, or why its manifest cannot be used.
    fn existing(&self, leftovers: &Leftovers) -> Result<Option<Result<Manifest>>> {
        let manifest = self.location.join(MANIFEST);
        let bytes = if_present(self.disk.read(&self.path.join(MANIFEST), MAX_MANIFEST_SIZE));
        match bytes.map_err(|error| manifest.error("read", error))? {
            Some(bytes) => recognise(&bytes, &manifest).map(Some),
            None => {
                let is_shard = |name: &String| {
                    name.ends_with(SHARD_SUFFIX) && !leftovers.shards.contains(name)
                };
                let lost = Error::corrupt("the manifest is missing")
                    .in_file(manifest)
                    .with_remedy(REBUILD);
                Ok(self.names()?.iter().any(is_shard).then_some(Err(lost)))
            }
        }
    }

    /// Takes a finished shard from elsewhere on the file system, in place of writing one.
    pub(super) fn adopt(&self, number: usize, shard: &Location) -> Result<()> {
        let staged = self.staging().join(staging::shard_name(number));
        self.disk.rename(&shard.absolute(), &staged).map_err(|error| shard.error("move", error))
    }

    fn names(&self) -> Result<Vec<String>> {
        self.disk.list(self.path.as_path()).map_err(|error| self.location.error("list", error))
    }

    fn staging(&self) -> PathBuf {
        self.path.join(staging::FOLDER)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if self.sync { self.disk.sync_folder(path) } else { Ok(()) }
    }

    /// All of them, since a killed writer may have made any. It made none in those closed to us.
    fn sync_parents(&self) -> io::Result<()> {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        self.path.ancestors().skip(1).try_for_each(|parent| match self.disk.sync_folder(parent) {
            Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => Ok(()),
            result => result,
        })
    }

    fn stage(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.disk.create(&self.staging().join(name))?;
        file.write_all(bytes)?;
        if self.sync {
            file.sync()?;
        }
        self.sync_folder(&self.staging())
    }

    fn commit(&self, manifest: &Manifest, journal: &Journal) -> io::Result<()> {
        let (folder, staging) = (self.path.as_path(), self.staging());
        if self.sync {
            self.sync_parents()?;
        }
        self.stage(MANIFEST, &manifest.to_bytes())?;
        self.stage(staging::JOURNAL, &serde_json::to_vec(journal)?)?;
        self.sync_folder(folder)?;
        for (number, name) in journal.added.iter().enumerate() {
            self.disk.rename(&staging.join(staging::shard_name(number)), &folder.join(name))?;
        }
        self.sync_folder(folder)?;
        self.disk.rename(&staging.join(MANIFEST), &folder.join(MANIFEST))?;
        self.sync_folder(folder)?;
        self.sync_folder(&staging)
    }
}

impl Destination for Folder {
    fn encoding(&self) -> Option<Encoding> {
        self.kept.shards.first().map(|_| self.kept.encoding)
    }

    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        let location = self.location.join(staging::FOLDER).join(&staging::shard_name(number));
        let file = self
            .disk
            .create(&location.absolute())
            .map_err(|error| location.error("create", error))?;
        Ok(Box::new(FileSink { file, name: location.to_string(), sync: self.sync }))
    }

    /// Beside the dataset, since the system's temporary folder is often small or in memory.
    fn temporary_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.staging())
            .map_err(|e| self.location.error("create a temporary file", e))
    }

    fn sync(&mut self) -> Result<()> {
        [&self.staging(), &self.path]
            .into_iter()
            .try_for_each(|folder| self.disk.sync_folder(folder))
            .and_then(|()| self.sync_parents())
            .map_err(|e| self.location.error("sync", e))
    }

    fn publish(&mut self, mut written: Manifest) -> Result<Manifest> {
        let listed = self.kept.shards.iter().chain(&self.replaced).map(|shard| &shard.name);
        let batch = next_batch(self.names()?.iter().chain(listed));
        let count = written.shards.len() as u32;
        for (shard, number) in written.shards.iter_mut().zip(0..) {
            shard.name = ShardName { batch, stem: &self.stem, count, number }.to_string();
        }
        let names = |shards: &[ShardInfo]| shards.iter().map(|shard| shard.name.clone()).collect();
        let journal = Journal { added: names(&written.shards), replaced: names(&self.replaced) };
        let mut manifest = std::mem::take(&mut self.kept);
        manifest.extend(&written)?;
        self.commit(&manifest, &journal).map_err(|error| self.location.error("publish", error))?;
        self.created.clear();
        Ok(written)
    }
}

impl Drop for Folder {
    /// Undoes an unpublished write, or deletes the shards that a published one replaced. What
    /// fails here is left to the next writer.
    fn drop(&mut self) {
        let disk = &*self.disk;
        if self.is_staging {
            let _ =
                Leftovers::find(disk, self.path.as_path()).and_then(|l| l.remove(disk, self.sync));
        }
        self.lock = None;
        let _ = self.created.iter().try_for_each(|folder| disk.remove_folder(folder));
    }
}

#[cfg(test)]
mod tests;
