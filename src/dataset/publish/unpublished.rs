//! Writes shards under names that no other writer uses, and leaves publishing to someone else.

use std::fs::File;

use super::destination::Destination;
use super::kept;
use crate::error::Result;
use crate::format::manifest::Manifest;
use crate::format::names::SHARD_SUFFIX;
use crate::storage::disk::{Disk, RealDisk};
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;

pub(crate) struct Unpublished {
    folder: Location,
    stem: String,
    sync: bool,
    /// The shards to delete if this is dropped.
    pub delete_on_drop: Vec<String>,
}

impl Unpublished {
    pub(crate) fn new(folder: Location, stem: String, sync: bool) -> Self {
        Self { folder, stem, sync, delete_on_drop: Vec::new() }
    }
}

impl Destination for Unpublished {
    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        let name = format!("{}-{number:05}{SHARD_SUFFIX}", self.stem);
        self.folder.join(&name).create(self.sync).inspect(|_| self.delete_on_drop.push(name))
    }

    fn temporary_file(&self) -> Result<File> {
        self.folder.temporary_file()
    }

    fn sync(&mut self) -> Result<()> {
        let synced = self.folder.path().map_or(Ok(()), |path| RealDisk.sync_folder(path));
        synced.map_err(|error| self.folder.error("sync", error))
    }

    fn prepare(&mut self, mut written: Manifest) -> Result<Manifest> {
        for (shard, name) in written.shards.iter_mut().zip(&self.delete_on_drop) {
            shard.name.clone_from(name);
        }
        Ok(written)
    }

    fn set_retired(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        kept::write(&self.folder, name, bytes, self.sync)
    }

    fn publish(&mut self) -> Result<()> {
        self.delete_on_drop.clear();
        Ok(())
    }
}

impl Drop for Unpublished {
    /// A shard that stays behind is in no manifest, so it does no harm.
    fn drop(&mut self) {
        if !self.delete_on_drop.is_empty() {
            let _ = self.folder.remove(&self.delete_on_drop);
        }
    }
}
