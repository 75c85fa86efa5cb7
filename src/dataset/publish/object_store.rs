//! Writes a dataset into an object store. There is no lock and no rename, so shards get names of
//! their own, and a conditional put of the manifest decides between writers.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::append::AppendBase;
use super::destination::{
    Destination, ExistingDataset, MAYBE_PUBLISHED, Publisher, fingerprint, left_unfinished,
    unretired,
};
use super::unpublished::Unpublished;
use super::{kept, side_files};
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::MANIFEST;
use crate::shard::write::options::WriteOptions;
use crate::storage::disk::{RealDisk, if_present};
use crate::storage::location::Location;
use crate::storage::remote::{PutFailure, Remote, Version};
use crate::storage::sink::ShardSink;
use crate::support::process::unique_name;

pub(crate) struct StoreDestination {
    folder: Location,
    /// The version that the manifest must have for a put to succeed.
    version: Option<Version>,
    pub shards: Unpublished,
    old: ExistingDataset,
    append_base: Option<AppendBase>,
    /// The manifest that is ready to be put.
    new: Manifest,
    /// Whether the store has carried out the put of the manifest, or may still do so.
    pub may_be_published: bool,
}

pub(super) fn manifest_in(folder: &Location) -> Remote {
    let Location::Remote(manifest) = folder.join(MANIFEST) else {
        unreachable!("the location is in an object store")
    };
    manifest
}

/// The bytes and the version of the manifest, if there is one.
pub(crate) fn read_manifest(folder: &Location) -> Result<(Option<Vec<u8>>, Option<Version>)> {
    let found = if_present(manifest_in(folder).read_with_version(MAX_MANIFEST_SIZE));
    Ok(found.map_err(|error| folder.join(MANIFEST).error("read", error))?.unzip())
}

pub(super) fn conflict(folder: &Location) -> Error {
    Error::new(ErrorKind::Busy, "another writer has published here meanwhile")
        .in_file(folder)
        .with_remedy("run again, or choose another place")
}

impl StoreDestination {
    pub(crate) fn begin(folder: &Location, options: &WriteOptions) -> Result<Self> {
        manifest_in(folder).check_writable()?;
        let (bytes, version) = read_manifest(folder)?;
        let old = match bytes {
            Some(bytes) => {
                ExistingDataset::from_manifest(bytes, &folder.join(MANIFEST), options.if_exists)
                    .map_err(|error| side_files::suggest_restore(folder, error.in_file(folder)))?
            }
            None => ExistingDataset::default(),
        };
        let stem = format!("{}-{}", options.name, unique_name());
        Ok(Self {
            folder: folder.clone(),
            version,

            shards: Unpublished::new(folder.clone(), stem, false),
            append_base: old.append_base(Arc::new(RealDisk), folder, options),
            old,
            new: Manifest::default(),
            may_be_published: false,
        })
    }

    fn put_manifest(&mut self) -> Result<()> {
        self.may_be_published = true;
        let put = manifest_in(&self.folder).put_if(self.version.clone(), self.new.to_bytes());
        let (error, is_refused) = match put {
            Ok(()) => return Ok(()),
            Err(PutFailure::Refused(error)) => (error, true),
            Err(PutFailure::Unknown(error)) => (error, false),
        };
        // The answer to a put that succeeded can be lost, and a retry of it is then refused.
        if let Ok((Some(bytes), _)) = read_manifest(&self.folder)
            && fingerprint(Some(&bytes)) != self.old.fingerprint
            && let Ok(now) = Manifest::parse(unretired(&bytes))
        {
            if self.new.shards.last().is_some_and(|ours| now.shards.contains(ours)) {
                return Ok(());
            }
            self.may_be_published = false;
            return Err(conflict(&self.folder));
        }
        if is_refused {
            self.may_be_published = false;
            return Err(self.refused(error));
        }
        Err(left_unfinished(self.folder.error("publish", error), MAYBE_PUBLISHED))
    }

    fn refused(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::AlreadyExists => conflict(&self.folder),
            _ => self.folder.error("publish", error),
        }
    }
}

impl Publisher for StoreDestination {
    fn base(&self) -> Result<Option<Digest>> {
        Ok(self.old.fingerprint)
    }

    /// In a store, the shards are in place under their final names already.
    fn prepare_stored(&mut self, _: &Location, written: Manifest) -> Result<Manifest> {
        self.new = std::mem::take(&mut self.old.kept);
        self.new.extend(&written).map(|()| written)
    }
}

impl Destination for StoreDestination {
    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        self.shards.create_shard(number)
    }

    fn temporary_file(&self) -> Result<File> {
        self.shards.temporary_file()
    }

    fn sync(&mut self) -> Result<()> {
        self.shards.sync()
    }

    fn prepare(&mut self, written: Manifest) -> Result<Manifest> {
        let written = self.shards.prepare(written)?;
        self.prepare_stored(&self.folder.clone(), written)
    }

    fn set_retired(&mut self, is_retired: bool) -> Result<()> {
        let Some(bytes) = self.old.manifest_bytes(is_retired) else { return Ok(()) };
        let put = manifest_in(&self.folder).put_if(self.version.clone(), bytes.clone());
        // The next put needs the new version, and this also tells how the put ended.
        let (now, version) = read_manifest(&self.folder)?;
        if now == Some(bytes) {
            self.version = version;
            return Ok(());
        }
        Err(match put {
            Ok(()) => conflict(&self.folder),
            Err(PutFailure::Refused(error) | PutFailure::Unknown(error)) => self.refused(error),
        })
    }

    fn has_published_nothing(&self) -> bool {
        !self.may_be_published
    }

    fn append_base(&self) -> Option<&AppendBase> {
        self.append_base.as_ref()
    }

    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        kept::write(&self.folder, name, bytes, false)
    }

    fn publish(&mut self) -> Result<()> {
        let outcome = self.put_manifest();
        if self.may_be_published {
            self.shards.delete_on_drop.clear();
        }
        outcome?;
        let listed: HashSet<&String> = self.new.shards.iter().map(|shard| &shard.name).collect();
        let replaced = self.old.replaced.drain(..).map(|shard| shard.name);
        self.shards.delete_on_drop = replaced.filter(|name| !listed.contains(name)).collect();
        side_files::update(&self.folder);
        Ok(())
    }
}
