//! Changes which sets a folder has, in an order that is safe at every step.
//!
//! New sets are written before old ones go. A marker says meanwhile that missing parts are unfinished
//! work and not damage.

use std::collections::HashSet;
use std::sync::Arc;

use super::discover::Parity;
use super::set::Set;
use crate::error::{ErrorKind, Result};
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::MANIFEST;
use crate::format::parity::{Header, LIST, PARTS, PREFIX, UNFINISHED, part_name};
use crate::storage::location::Location;
use crate::storage::replacement::replace;

pub(crate) const ALL_PARTS: [usize; PARTS] = [0, 1, 2, 3];

/// The contents of the list of `sets`.
pub(crate) fn list_of(sets: &[Arc<Set>]) -> Vec<u8> {
    let mut headers = Vec::from_iter(sets.iter().map(|set| set.layout.header));
    headers.sort_by_key(|header| (header.first_shard, header.shard_count, header.id()));
    headers.into_iter().flat_map(Header::to_bytes).collect()
}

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

    /// Lists `sets`, whose parts are stored, and deletes all other parity.
    pub(crate) fn keep_only(&self, sets: &[Arc<Set>]) -> Result<()> {
        let (folder, list) = (&self.files.folder, list_of(sets));
        let parts = |set: &Arc<Set>| ALL_PARTS.map(|part| part_name(set.layout.id, part));
        let mut kept: HashSet<_> = sets.iter().flat_map(parts).collect();
        if !sets.is_empty() {
            if self.list.as_ref() != Some(&list) {
                replace(folder.join(LIST), &list)?;
            }
            kept.insert(LIST.into());
        }
        let mut outdated = folder.list()?;
        outdated.retain(|name| name.starts_with(PREFIX) && !kept.contains(name));
        let (marker, others): (Vec<_>, Vec<_>) =
            outdated.into_iter().partition(|n| n == UNFINISHED);
        folder.remove(&others)?;
        folder.remove(&marker)
    }
}

/// Follows a manifest that was just published in `folder`, which holds `names`. After an overwrite it
/// deletes the parity. After an append it stores the new manifest, so that the old copy is not taken
/// for the latest.
pub(crate) fn follow_manifest(folder: &Location, names: &[String]) -> Result<()> {
    if !names.iter().any(|name| name.starts_with(PREFIX)) {
        return Ok(());
    }
    let parity = Parity::among(folder, Some(names.to_vec()))?;
    parity.refuse_newer()?;
    let bytes = folder.join(MANIFEST).read(MAX_MANIFEST_SIZE)?;
    let manifest = Manifest::parse(&bytes)?;
    let mut sets = parity.sets_of(&manifest);
    if let Some(latest) = sets.iter().max_by_key(|set| set.listed_shards)
        && latest.listed_shards < manifest.shards.len()
    {
        let (header, packed) = Header::for_manifest(&bytes, latest.layout.header.share)?;
        let copy = Arc::new(Set::new(header, (&manifest, packed.into()), &parity.files)?);
        parity.begin_update()?;
        copy.write(&ALL_PARTS, 1, |_| Ok(()))?;
        sets.push(copy);
    }
    parity.keep_only(&sets)
}
