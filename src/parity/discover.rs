//! Finds the parity in a dataset's folder, and decides what of it to believe.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use super::set::Set;
use super::shard_files::{ShardFiles, is_shard_name};
use super::stored_file::StoredFile;
use crate::error::{Error, ErrorKind, Result};
use crate::format::DecodeError;
use crate::format::hash::hash64;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::{CHECKPOINT, STAGING};
use crate::format::parity::{HEADER_SIZE, Header, LIST, PARTS, id_in_name, part_name};
use crate::storage::location::Location;

/// The list is read up to this size, which holds 16,384 sets.
const MAX_LIST_SIZE: u64 = 1 << 20;

pub(crate) struct Parity {
    pub files: Arc<ShardFiles>,
    /// What the folder holds, unless it cannot be listed.
    pub names: Option<Vec<String>>,
    /// The bytes of the list of sets, if there is one.
    pub list: Option<Vec<u8>>,
    /// The sets that can be read, the best first. They need not belong to the current manifest.
    pub sets: Vec<Arc<Set>>,
    /// Why each other set cannot be read, and its header if that is left.
    pub unreadable: Vec<(Error, Option<Header>)>,
}

/// A manifest as it was stored, and parsed.
pub(crate) type ManifestCopy = (Vec<u8>, Manifest);

impl Parity {
    pub(crate) fn find(folder: &Location) -> Result<Self> {
        match folder.list() {
            Err(error) if error.kind() == ErrorKind::Io => Self::among(folder, None),
            names => Self::among(folder, Some(names?)),
        }
    }

    /// Like [`find`](Self::find), for a folder that holds `names`.
    pub(crate) fn among(folder: &Location, names: Option<Vec<String>>) -> Result<Self> {
        let known = names.as_deref().unwrap_or_default();
        let list = match &names {
            Some(names) if !names.iter().any(|name| name == LIST) => None,
            _ => match folder.join(LIST).read(MAX_LIST_SIZE) {
                // Without the right to list, a store may refuse a missing file in other words.
                Err(error) if error.is_not_found() || (names.is_none() && is_denied(&error)) => {
                    None
                }
                list => Some(list?),
            },
        };
        let mut ids = BTreeMap::<u64, (Option<Header>, usize)>::new();
        for bytes in list.as_deref().unwrap_or_default().as_chunks().0 {
            ids.extend(Header::parse(bytes).map(|header| (header.id(), (Some(header), 0))));
        }
        for id in known.iter().filter_map(|name| id_in_name(name)) {
            ids.entry(id).or_default().1 += 1;
        }
        let files = Arc::new(ShardFiles::new(folder, known));
        let (mut sets, mut unreadable) = (Vec::new(), Vec::new());
        for (&id, &(mut header, _)) in &ids {
            match read_set(&files, id, &mut header) {
                Ok(set) => sets.push(Arc::new(set)),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) =>
                {
                    unreadable.push((error.in_file(folder.join(&part_name(id, 0))), header));
                }
                Err(error) => return Err(error),
            }
        }
        // Sets overlap only after a run was killed, and the one that it was writing may lack parts.
        sets.sort_by_key(|set| Reverse((ids[&set.layout.id].1, set.listed_shards)));
        Ok(Self { files, names, list, sets, unreadable })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().flatten().any(|known| known == name)
    }

    /// The sets that were made for `manifest`.
    pub(crate) fn sets_of(&self, manifest: &Manifest) -> Vec<Arc<Set>> {
        self.sets.iter().filter(|set| set.belongs_to(manifest)).cloned().collect()
    }

    /// The set that covers the `shard` at `place` in the manifest, and its number within that.
    pub(crate) fn cover(&self, place: usize, shard: &ShardInfo) -> Option<(&Arc<Set>, usize)> {
        self.sets.iter().find_map(|set| Some((set, set.find(place, shard)?)))
    }

    /// The latest copy of the manifest that the folder bears out, or why there is none.
    ///
    /// A writer that knows nothing of parity may have appended or overwritten since the copy was
    /// made. It has then left shards that the copy does not list.
    pub(crate) fn manifest_copy(&self) -> Result<Result<ManifestCopy, String>> {
        let Some(names) = &self.names else {
            return Ok(Err("the folder cannot be listed to confirm the parity's copy".into()));
        };
        let (mut sets, mut doubt) = (self.sets.clone(), None);
        sets.sort_by_key(|set| Reverse(set.listed_shards));
        for set in sets {
            let (bytes, manifest) = set.layout.header.unpack(&set.packed)?;
            match self.doubt(&manifest, names)? {
                None => return Ok(Ok((bytes, manifest))),
                found => doubt = doubt.or(found),
            }
        }
        Ok(Err(doubt.unwrap_or_else(|| "no parity holds a copy of it".into())))
    }

    fn doubt(&self, copy: &Manifest, names: &[String]) -> Result<Option<String>> {
        let listed: HashSet<_> = copy.shards.iter().map(|shard| &shard.name).collect();
        let identities: HashSet<_> = copy.shards.iter().map(|shard| shard.identity).collect();
        let (own, others): (Vec<_>, Vec<_>) =
            names.iter().filter(|name| is_shard_name(name)).partition(|name| listed.contains(name));
        let stranger = |name| Some(format!("the parity's copy does not list the shard {name:?}"));
        for name in others {
            if !self.files.identity_in(name)?.is_some_and(|found| identities.contains(&found)) {
                return Ok(stranger(name));
            }
        }
        let is_written_to = self.has(STAGING) || self.has(CHECKPOINT);
        let mut doubt = is_written_to.then(|| "a writer has not finished".into());
        for name in own {
            match self.files.identity_in(name)? {
                Some(found) if identities.contains(&found) => return Ok(None),
                Some(_) => doubt = stranger(name),
                None => {}
            }
        }
        Ok(doubt)
    }
}

fn is_denied(error: &Error) -> bool {
    error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

/// Takes the header, unless it is known, and the manifest from either end of any part.
fn read_set(files: &Arc<ShardFiles>, id: u64, header: &mut Option<Header>) -> Result<Set> {
    let mut parts = Vec::new();
    for part in 0..PARTS {
        let file = StoredFile::open(&files.folder.join(&part_name(id, part)), 0)?;
        for is_last in [false, true] {
            if header.is_none()
                && let Ok(bytes) = file.read_end(is_last, 0, HEADER_SIZE as u64)?.try_into()
            {
                *header = match Header::parse(&bytes) {
                    Err(newer @ DecodeError::Newer(_)) => return Err(newer.into()),
                    parsed => parsed.ok().filter(|header| header.id() == id),
                };
            }
        }
        parts.push(file);
        let Some(header) = *header else { continue };
        for file in parts.drain(..) {
            for is_last in [false, true] {
                let packed =
                    file.read_end(is_last, HEADER_SIZE as u64, header.packed_size.into())?;
                if hash64(0, &packed) == header.packed_hash {
                    let (_, manifest) = header.unpack(&packed)?;
                    return Set::new(header, (&manifest, packed.into()), files);
                }
            }
        }
    }
    Err(Error::corrupt("all parts of this parity are missing or damaged"))
}
