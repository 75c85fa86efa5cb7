//! Finds the parity in a dataset's folder, and changes which sets the folder has.
//!
//! Changes come in an order that is safe at every step. New sets are written and proved before old
//! ones go. A marker says meanwhile that missing parts are unfinished work and not damage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::plan::ParityShare;
use super::set::Set;
use super::shard_files::ShardFiles;
use crate::error::{Error, ErrorKind, Result};
use crate::format::DecodeError;
use crate::format::hash::{Digest, hash64};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::Naming;
use crate::format::parity::{
    ALL_PARTS, HEADER_SIZE, Header, PARTS, UNFINISHED, id_in_name, is_parity_file, list_name,
    part_name,
};
use crate::storage::location::Location;
use crate::storage::sink::replace;

/// The list is read up to this size, which holds 16,384 sets.
const MAX_LIST_SIZE: u64 = 1 << 20;

pub(crate) struct Parity {
    pub files: Arc<ShardFiles>,
    /// The list of sets, if there is one.
    pub list: Option<List>,
    /// The sets that can be read, the best first. They need not belong to the current manifest.
    pub sets: Vec<Arc<Set>>,
    /// Why each other set cannot be read, and its header if that is left.
    pub unreadable: Vec<(Error, Option<Header>)>,
}

/// The file with the headers of all sets.
#[derive(PartialEq, Eq)]
pub(crate) struct List {
    pub naming: Naming,
    pub bytes: Vec<u8>,
}

impl List {
    /// The list of `sets`, which is hidden only if all of them are. `None` if there are no sets.
    pub(crate) fn of(sets: &[Arc<Set>]) -> Option<Self> {
        let naming = Naming::ALL.into_iter().find(|&form| sets.iter().any(|s| s.naming == form))?;
        let mut headers = Vec::from_iter(sets.iter().map(|set| set.layout.header));
        headers.sort_by_key(|header| (header.first_shard, header.shard_count, header.id()));
        Some(Self { naming, bytes: headers.into_iter().flat_map(Header::to_bytes).collect() })
    }

    fn read(files: &ShardFiles) -> Result<Option<Self>> {
        let is_listable = files.names.is_some();
        for naming in Naming::ALL {
            let name = list_name(naming);
            if is_listable && !files.has(&name) {
                continue;
            }
            match files.folder.join(&name).read(MAX_LIST_SIZE) {
                Ok(bytes) => return Ok(Some(Self { naming, bytes })),
                Err(error) if error.is_not_found() => {}
                Err(error) if !is_listable && files.folder.means_missing(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl Parity {
    /// A failure to list the folder or to read a file is an error, and never means that there is no
    /// parity.
    pub(crate) fn find(folder: &Location) -> Result<Self> {
        let find = || Self::among(folder, folder.list_if_allowed()?);
        // A writer may be replacing the sets.
        find().or_else(|error| if error.kind() == ErrorKind::Changed { find() } else { Err(error) })
    }

    /// Like [`find`](Self::find), for a folder that holds `names`.
    pub(crate) fn among(folder: &Location, names: Option<Vec<String>>) -> Result<Self> {
        let files = Arc::new(ShardFiles::new(folder, names.map(BTreeSet::from_iter)));
        let list = List::read(&files)?;
        let listed = list.iter().flat_map(|list| list.bytes.as_chunks().0);
        let listed = listed.filter_map(|bytes| Header::parse(bytes).ok());
        let mut headers = BTreeMap::from_iter(listed.map(|header| (header.id(), Some(header))));
        for id in files.names.iter().flatten().filter_map(|name| id_in_name(name)) {
            headers.entry(id).or_default();
        }
        let present =
            |id, naming| (0..PARTS).filter(|&p| files.has(&part_name(id, p, naming))).count();
        let (mut sets, mut unreadable) = (Vec::new(), Vec::new());
        for (&id, &(mut header)) in &headers {
            let mut namings = Naming::ALL;
            namings.sort_by_key(|&naming| Reverse(present(id, naming)));
            let read = match read_set(&files, id, namings[0], &mut header) {
                Err(error) if error.is_corrupt() => read_set(&files, id, namings[1], &mut header),
                read => read,
            };
            match read {
                Ok(set) => sets.push(Arc::new(set)),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) =>
                {
                    let file = folder.join(&part_name(id, 0, namings[0]));
                    unreadable.push((error.in_file(file), header));
                }
                Err(error) => return Err(error),
            }
        }
        // A run that was killed may have left a set that lacks parts, or that it had not yet proved.
        sets.sort_by_cached_key(|set| {
            let id = set.layout.id;
            Reverse((present(id, set.naming), headers[&id].is_some(), set.listed_shards))
        });
        Ok(Self { files, list, sets, unreadable })
    }

    /// Whether the folder's listing has `name`.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.files.has(name)
    }

    /// The sets that were made for `manifest`.
    pub(crate) fn sets_of(&self, manifest: &Manifest) -> Vec<Arc<Set>> {
        self.sets.iter().filter(|set| set.belongs_to(manifest)).cloned().collect()
    }

    /// The set that covers the `shard` at `place` in a dataset with these `identities`, and the shard's
    /// number within that set. A set of another version may cover it too, but can rebuild less.
    pub(crate) fn cover(
        &self,
        place: usize,
        shard: &ShardInfo,
        identities: &[Digest],
    ) -> Option<(&Arc<Set>, usize)> {
        let mut covers = self.sets.iter().filter_map(|set| Some((set, set.find(place, shard)?)));
        let first = covers.next()?;
        let better = covers.find(|(set, _)| !first.0.fits(identities) && set.fits(identities));
        Some(better.unwrap_or(first))
    }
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

/// Takes the header, unless it is known, and the manifest from either end of any part.
fn read_set(
    files: &Arc<ShardFiles>,
    id: u64,
    naming: Naming,
    header: &mut Option<Header>,
) -> Result<Set> {
    let mut parts = Vec::new();
    for part in 0..PARTS {
        let file = files.open_part(&part_name(id, part, naming), 0)?;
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
                    let mut set = Set::new(header, (&manifest, packed.into()), files)?;
                    set.naming = naming;
                    return Ok(set);
                }
            }
        }
    }
    Err(Error::corrupt("all parts of this parity are missing or damaged"))
}
