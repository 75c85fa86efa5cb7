//! Finds the file that holds each shard, which after a swap has another name.

use std::collections::HashMap;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::stored_file::StoredFile;
use crate::error::Result;
use crate::format::envelope::{FOOTER_LEN, Footer};
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::format::names::{self, SHARD_SUFFIX};
use crate::format::parity::SET_ASIDE;
use crate::storage::location::Location;
use crate::support::pool::map_in_parallel;
use crate::support::try_cache::TryCache;

const MAX_OPEN: usize = 2048;
/// In a store with more shards than this, a missing one is not looked for under other names.
const MAX_REMOTE_SEARCH: usize = 1024;

pub(crate) struct ShardFiles {
    pub folder: Location,
    /// The files that may hold a shard. Copies that were set aside come last.
    candidates: Vec<String>,
    names_by_identity: OnceBox<HashMap<Digest, String>>,
    open: TryCache<StoredFile>,
}

/// The identity that the footer of `file` states, if it has a sound one.
fn identity_of(file: &StoredFile) -> Result<Option<Digest>> {
    let footer = Footer::parse(&file.read_end(true, 0, FOOTER_LEN as u64)?);
    Ok(footer.ok().map(|footer| Digest(footer.identity)))
}

pub(super) fn is_shard_name(name: &str) -> bool {
    name.ends_with(SHARD_SUFFIX) && names::is_plain(name)
}

impl ShardFiles {
    /// `names` are those of the files in the folder.
    pub(super) fn new(folder: &Location, names: &[String]) -> Self {
        let shards = names.iter().filter(|name| is_shard_name(name));
        let set_aside = names.iter().filter(|name| name.starts_with(SET_ASIDE));
        let candidates = Vec::from_iter(shards.chain(set_aside).cloned());
        let open = TryCache::new((2 * candidates.len() + 16).min(MAX_OPEN));
        Self { folder: folder.clone(), candidates, names_by_identity: OnceBox::new(), open }
    }

    pub(super) fn identity_in(&self, name: &str) -> Result<Option<Digest>> {
        identity_of(&StoredFile::open(&self.folder.join(name), 0)?)
    }

    /// The file of the shard at `place` in the manifest.
    pub(crate) fn open(&self, place: usize, shard: &ShardInfo) -> Result<Arc<StoredFile>> {
        if self.open.get_or_make(key(place, shard), || Err(())).is_ok_and(|file| file.was_resized())
        {
            self.close(place, shard);
        }
        self.open.get_or_make(key(place, shard), || {
            let own = StoredFile::open(&self.folder.join(&shard.name), shard.bytes)?;
            match self.search(shard, &own)? {
                Some(name) => StoredFile::open(&self.folder.join(name), shard.bytes),
                None => Ok(own),
            }
        })
    }

    /// Closes the file of a shard, which is about to be replaced.
    pub(crate) fn close(&self, place: usize, shard: &ShardInfo) {
        self.open.remove(key(place, shard));
    }

    /// The name of the file that holds `shard`, if that is not its own.
    pub(crate) fn other_name(&self, shard: &ShardInfo) -> Result<Option<&str>> {
        self.search(shard, &StoredFile::open(&self.folder.join(&shard.name), shard.bytes)?)
    }

    fn search(&self, shard: &ShardInfo, own: &StoredFile) -> Result<Option<&str>> {
        let is_slow = self.folder.path().is_none() && self.candidates.len() > MAX_REMOTE_SEARCH;
        match identity_of(own)? {
            Some(identity) if identity == shard.identity => return Ok(None),
            None if is_slow => return Ok(None),
            _ => {}
        }
        let names = self.names_by_identity.get_or_try_init(|| -> Result<_> {
            let mut names = HashMap::new();
            let found = map_in_parallel(&self.candidates, 16, |name| self.identity_in(name));
            for (identity, name) in found.into_iter().zip(&self.candidates) {
                names.extend(identity?.map(|identity| (identity, name.clone())));
            }
            Ok(Box::new(names))
        })?;
        Ok(names.get(&shard.identity).map(String::as_str))
    }
}

/// Neighbouring shards get neighbouring slots.
fn key(place: usize, shard: &ShardInfo) -> u128 {
    shard.identity.0 << 64 | place as u128
}
