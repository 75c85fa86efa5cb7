//! Changes which sets a folder has, in an order that is safe at every step.
//!
//! New sets are written and proved before old ones go. A marker says meanwhile that missing parts are
//! unfinished work and not damage.

use std::collections::HashSet;
use std::sync::Arc;

use super::discover::{List, Parity};
use super::set::Set;
use super::share::ParityShare;
use crate::error::{ErrorKind, Result};
use crate::format::manifest::Manifest;
use crate::format::parity::{ALL_PARTS, Header, UNFINISHED, is_parity_file, list_name};
use crate::storage::replacement::replace;

impl Parity {
    /// Refuses to change parity that this version cannot read.
    pub(crate) fn refuse_newer(&self) -> Result<()> {
        let newer =
            self.unreadable.iter().find(|(error, _)| error.kind() == ErrorKind::Unsupported);
        newer.map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    /// Must come before a new set is written.
    pub(crate) fn begin_update(&self) -> Result<()> {
        replace(self.files.folder.join(UNFINISHED), b"")
    }

    /// Lists `sets`, whose parts are stored, and deletes the other parity that was found. Parity that
    /// has appeared since belongs to another run, which a store has no lock to keep out.
    pub(crate) fn keep_only(&self, sets: &[Arc<Set>]) -> Result<()> {
        let folder = &self.files.folder;
        let parts = |set: &Arc<Set>| ALL_PARTS.map(|part| set.part_name(part));
        let mut kept: HashSet<_> = sets.iter().flat_map(parts).collect();
        if let Some(list) = List::of(sets) {
            let name = list_name(list.naming);
            if self.list.as_ref() != Some(&list) {
                replace(folder.join(&name), &list.bytes)?;
            }
            kept.insert(name);
        }
        let (marker, mut outdated): (Vec<_>, Vec<_>) =
            folder.list()?.into_iter().partition(|name| name == UNFINISHED);
        outdated.retain(|name| is_parity_file(name) && self.has(name) && !kept.contains(name));
        folder.remove(&outdated)?;
        folder.remove(&marker)
    }

    /// A set of no shards, which holds the `manifest` that was stored as `bytes`.
    pub(crate) fn manifest_set(
        &self,
        (bytes, manifest): (&[u8], &Manifest),
        share: ParityShare,
    ) -> Result<Set> {
        let (header, packed) = Header::for_manifest(bytes, share.0)?;
        Set::new(header, (manifest, packed.into()), &self.files)
    }

    /// Follows a `manifest` that was just published as `bytes`. After an overwrite it deletes the parity.
    /// After an append it stores the new manifest, so that the old copy is not taken for the latest.
    pub(crate) fn follow_manifest(&self, bytes: &[u8], manifest: &Manifest) -> Result<()> {
        self.refuse_newer()?;
        let mut sets = self.sets_of(manifest);
        if let Some(share) = share_of(&sets)
            && !sets.iter().any(|set| set.holds(manifest))
        {
            let copy = Arc::new(self.manifest_set((bytes, manifest), share)?);
            self.begin_update()?;
            copy.write(&ALL_PARTS, 0, 1, |_| Ok(()))?;
            sets.push(copy);
        }
        self.keep_only(&sets)
    }
}

/// The share of the best of a dataset's `sets`.
pub(crate) fn share_of(sets: &[Arc<Set>]) -> Option<ParityShare> {
    sets.first().map(|set| ParityShare(set.layout.header.share))
}
