//! Replaces a dataset's manifest with one whose shards the caller names, and which may keep some of the
//! old ones. `copy` and `delete` publish in this way, and may do so more than once.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use super::destination::{Destination, fingerprint, unretired};
#[cfg(feature = "object-store")]
use super::destination::{ExistingDataset, MAYBE_PUBLISHED, left_unfinished};
use super::kept;
use super::local::LocalDestination;
#[cfg(feature = "object-store")]
use super::object_store::{conflict, manifest_in, read_manifest};
use super::staging::Journal;
use crate::error::Result;
use crate::format::checkpoint::SideFile;
use crate::format::cleanup_note::{CLEANUP_PREFIX, CleanupNote, Deletion};
use crate::format::manifest::Manifest;
#[cfg(feature = "object-store")]
use crate::format::names::MANIFEST;
use crate::format::names::STAGING;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::{Disk, RealDisk};
use crate::storage::location::Location;
#[cfg(feature = "object-store")]
use crate::storage::remote::{PutFailure, Version};
use crate::support::process::unique_name;

pub(crate) struct Revision {
    pub folder: Location,
    /// The manifest as it was found, or as it was last published from here.
    pub stored: Option<Vec<u8>>,
    /// Whether a manifest from here has been published, or may yet be.
    pub may_be_published: bool,
    guard: Guard,
}

/// What keeps the work of another writer from being undone.
enum Guard {
    Claim(Box<LocalDestination>),
    /// The version that the manifest must have for a put to succeed.
    #[cfg(feature = "object-store")]
    Condition(Option<Version>),
}

impl Revision {
    /// Locks a local `folder`, and clears what killed writers have staged there.
    pub(crate) fn begin(folder: &Location) -> Result<Self> {
        folder.check_writable()?;
        let (stored, guard) = match folder {
            Location::Local(_) => {
                let options = WriteOptions::new().if_exists(IfExists::Overwrite);
                let claim = LocalDestination::begin(Arc::new(RealDisk), folder, &options)?;
                (kept::read_manifest(folder)?, Guard::Claim(Box::new(claim)))
            }
            #[cfg(feature = "object-store")]
            Location::Remote(_) => {
                let (stored, version) = read_manifest(folder)?;
                if let Some(bytes) = stored.clone() {
                    // This refuses the file of another program.
                    let file = folder.join(MANIFEST);
                    ExistingDataset::from_manifest(bytes, &file, IfExists::Overwrite)?;
                }
                (stored, Guard::Condition(version))
            }
        };
        Ok(Self { folder: folder.clone(), stored, may_be_published: false, guard })
    }

    /// What the stored manifest lists. That is nothing if there is none, or if it cannot be read.
    pub(crate) fn listed(&self) -> Manifest {
        let parsed = self.stored.as_deref().map(|bytes| Manifest::parse(unretired(bytes)));
        parsed.and_then(Result::ok).unwrap_or_default()
    }

    /// Where to write the new shard with this `number`, which is to have this `name`.
    #[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
    pub(crate) fn staged(&self, number: usize, name: &str) -> Location {
        match &self.guard {
            Guard::Claim(claim) => {
                self.folder.join(STAGING).join(&claim.staging.shard_name(number))
            }
            #[cfg(feature = "object-store")]
            Guard::Condition(_) => self.folder.join(name),
        }
    }

    /// Makes the file `name` appear whole in the folder.
    pub(crate) fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        match &mut self.guard {
            Guard::Claim(claim) => claim.write_side_file(name, bytes),
            #[cfg(feature = "object-store")]
            Guard::Condition(_) => kept::write(&self.folder, name, bytes, false),
        }
    }

    /// Stores what is to be done once the manifest has changed, and returns the name of that note.
    pub(crate) fn write_note(
        &mut self,
        files: Vec<String>,
        deletion: Option<Deletion>,
    ) -> Result<String> {
        let note = CleanupNote { base: fingerprint(self.stored.as_deref()), files, deletion };
        let name = format!("{CLEANUP_PREFIX}{}", unique_name());
        self.write_side_file(&name, &note.to_bytes()).map(|()| name)
    }

    /// The names of the listed shards that `next` does not list.
    pub(crate) fn replaced_by(&self, next: &Manifest) -> Vec<String> {
        let kept = HashSet::<_>::from_iter(next.shards.iter().map(|shard| &shard.name));
        let names = self.listed().shards.into_iter().map(|shard| shard.name);
        names.filter(|name| !kept.contains(name)).collect()
    }

    /// Publishes `manifest` as `bytes`. `added` names the [staged](Self::staged) shards, by number. In a
    /// local folder this also deletes the shards that are no longer listed.
    pub(crate) fn publish(
        &mut self,
        (bytes, manifest): (&[u8], &Manifest),
        added: Vec<String>,
    ) -> Result<()> {
        match &self.guard {
            Guard::Claim(claim) => {
                claim.stage_manifest(
                    bytes,
                    &Journal { added, replaced: self.replaced_by(manifest) },
                )?;
                self.may_be_published = true;
                claim.publish_and_clear()?;
            }
            #[cfg(feature = "object-store")]
            Guard::Condition(version) => self.put(version.clone(), bytes, manifest)?,
        }
        self.stored = Some(bytes.to_vec());
        Ok(())
    }

    #[cfg(feature = "object-store")]
    fn put(&mut self, version: Option<Version>, bytes: &[u8], manifest: &Manifest) -> Result<()> {
        let put = manifest_in(&self.folder).put_if(version, bytes.to_vec());
        self.may_be_published |= !matches!(put, Err(PutFailure::Refused(_)));
        // The next put needs the new version, and this also tells how a put with no answer has ended.
        let found = read_manifest(&self.folder).ok().filter(|(now, _)| *now != self.stored);
        let has_changed = found.is_some();
        let (now, version) = found.unwrap_or_default();
        if now.as_deref() == Some(bytes) {
            (self.guard, self.may_be_published) = (Guard::Condition(version), true);
            return Ok(());
        }
        let now = now.and_then(|bytes| Manifest::parse(&bytes).ok());
        match put {
            Ok(()) => Ok(()),
            // An append has followed it.
            Err(PutFailure::Unknown(_))
                if now.is_some_and(|now| now.shards.starts_with(&manifest.shards)) =>
            {
                Ok(())
            }
            Err(_) if has_changed => Err(conflict(&self.folder)),
            Err(PutFailure::Refused(error)) => Err(self.folder.error("publish", error)),
            Err(PutFailure::Unknown(error)) => {
                Err(left_unfinished(self.folder.error("publish", error), MAYBE_PUBLISHED))
            }
        }
    }
}

/// Stages the bytes of the local file `from` without copying them, where the mount can.
pub(crate) fn link(from: &Location, staged: &Location) -> Result<()> {
    RealDisk.link(&from.absolute(), &staged.absolute()).map_err(|error| from.error("stage", error))
}

/// Gives a `staged` shard its name ahead of the manifest, so that it outlives this writer. In a store it
/// has that name already.
pub(crate) fn keep(staged: &Location, target: &Location) -> Result<()> {
    let renamed = staged.path().map_or(Ok(()), |from| fs::rename(from, target.absolute()));
    renamed.map_err(|error| target.error("write", error))
}
