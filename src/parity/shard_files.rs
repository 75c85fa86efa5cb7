//! Finds and reads the file that holds each shard, which after a swap has another name.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::error::{Error, Result};
use crate::format::envelope::{FOOTER_LEN, Footer};
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::format::names::{self, SHARD_SUFFIX};
use crate::format::parity::SET_ASIDE;
use crate::storage::location::{Access, Location, OpenFile};
use crate::support::pool::map_in_parallel;
use crate::support::try_cache::TryCache;

const MAX_OPEN: usize = 2048;
/// In a store with more shards than this, a missing one is not looked for under other names.
const MAX_REMOTE_SEARCH: usize = 1024;

/// The remedy for a file that [`ShardFiles::is_foreign`].
pub(crate) const FOREIGN: &str = "it may belong to a newer version, so parity does not replace it; \
                                  finish copying that version, or move the file away and run \
                                  `recshard restore`";

pub(crate) struct ShardFiles {
    pub folder: Location,
    /// What the folder held when the parity was found, unless it cannot be listed.
    pub names: Option<BTreeSet<String>>,
    /// The files that may hold a shard. Copies that were set aside come last.
    candidates: Vec<String>,
    identities: OnceBox<Vec<(String, Option<Digest>)>>,
    names_by_identity: OnceBox<HashMap<Digest, String>>,
    open: TryCache<StoredFile>,
}

/// The identity that the footer of `file` states, if it has a sound one at either of two readings.
fn identity_of(file: &StoredFile) -> Result<Option<Digest>> {
    for _ in 0..2 {
        if let Ok(footer) = Footer::parse(&file.read_end(true, 0, FOOTER_LEN as u64)?) {
            return Ok(Some(Digest(footer.identity)));
        }
    }
    Ok(None)
}

pub(super) fn is_shard_name(name: &str) -> bool {
    name.ends_with(SHARD_SUFFIX) && names::is_plain(name)
}

impl ShardFiles {
    pub(super) fn new(folder: &Location, names: Option<BTreeSet<String>>) -> Self {
        let shards = names.iter().flatten().filter(|name| is_shard_name(name));
        let set_aside = names.iter().flatten().filter(|name| name.starts_with(SET_ASIDE));
        let candidates = Vec::from_iter(shards.chain(set_aside).cloned());
        let slots = if names.is_some() { 2 * candidates.len() + 16 } else { MAX_OPEN };
        Self {
            folder: folder.clone(),
            names,
            candidates,
            identities: OnceBox::new(),
            names_by_identity: OnceBox::new(),
            open: TryCache::new(slots.min(MAX_OPEN)),
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.as_ref().is_some_and(|names| names.contains(name))
    }

    /// Opens a file that was written with `size` bytes. If it has been deleted since the folder was
    /// listed, a writer may have replaced it, so that is the error `Changed` and not a loss.
    fn open_file(&self, name: &str, size: u64) -> Result<StoredFile> {
        let file = StoredFile::open(&self.folder.join(name), size)?;
        if file.size().is_none() && self.has(name) {
            // A link to nothing is listed, but cannot be opened.
            if !self.folder.list_if_allowed()?.iter().flatten().any(|listed| listed == name) {
                return Err(Error::changed().in_file(self.folder.join(name)));
            }
        }
        Ok(file)
    }

    /// Like [`open_file`](Self::open_file), for a part of parity, which a server may deny because it is
    /// missing.
    pub(super) fn open_part(&self, name: &str, size: u64) -> Result<StoredFile> {
        match self.open_file(name, size) {
            Err(error) if self.names.is_none() && self.folder.means_missing(&error) => {
                Ok(StoredFile::missing(size))
            }
            file => file,
        }
    }

    fn identity_in(&self, name: &str) -> Result<Option<Digest>> {
        identity_of(&StoredFile::open(&self.folder.join(name), 0)?)
    }

    /// Each file that may hold a shard, with the identity in its footer.
    pub(super) fn identities(&self) -> Result<&Vec<(String, Option<Digest>)>> {
        self.identities.get_or_try_init(|| {
            let identify = |name: &String| Ok((name.clone(), self.identity_in(name)?));
            let found = map_in_parallel(&self.candidates, 16, identify);
            found.into_iter().collect::<Result<_>>().map(Box::new)
        })
    }

    /// Whether the file under the name of `shard` ends as a shard does that has none of the dataset's
    /// `identities`. Nothing tells such a file from a newer version of the shard.
    pub(crate) fn is_foreign(&self, shard: &ShardInfo, identities: &[Digest]) -> Result<bool> {
        let found = self.identity_in(&shard.name)?;
        Ok(found.is_some_and(|found| found != shard.identity && !identities.contains(&found)))
    }

    /// The file of the shard at `place` in the manifest.
    pub(crate) fn open(&self, place: usize, shard: &ShardInfo) -> Result<Arc<StoredFile>> {
        if self.open.get_or_make(key(place, shard), || Err(())).is_ok_and(|file| file.was_resized())
        {
            self.close(place, shard);
        }
        self.open.get_or_make(key(place, shard), || {
            let own = self.open_file(&shard.name, shard.bytes)?;
            match self.search(shard, &own)? {
                Some(name) => self.open_file(name, shard.bytes),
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
        self.search(shard, &self.open_file(&shard.name, shard.bytes)?)
    }

    fn search(&self, shard: &ShardInfo, own: &StoredFile) -> Result<Option<&str>> {
        let is_slow = self.folder.path().is_none() && self.candidates.len() > MAX_REMOTE_SEARCH;
        match identity_of(own)? {
            Some(identity) if identity == shard.identity => return Ok(None),
            None if is_slow => return Ok(None),
            _ => {}
        }
        let names = self.names_by_identity.get_or_try_init(|| -> Result<_> {
            let files = self.identities()?.iter();
            Ok(Box::new(files.filter_map(|(name, id)| Some(((*id)?, name.clone()))).collect()))
        })?;
        Ok(names.get(&shard.identity).map(String::as_str))
    }
}

/// Neighbouring shards get neighbouring slots.
fn key(place: usize, shard: &ShardInfo) -> u128 {
    shard.identity.0 << 64 | place as u128
}

/// A file of known size that may be missing, cut or shifted.
pub(crate) struct StoredFile {
    file: Option<OpenFile>,
    /// The size that it was written with.
    expected: u64,
}

impl StoredFile {
    pub(super) fn open(location: &Location, expected: u64) -> Result<Self> {
        match location.open(&Access::default(), None) {
            Err(error) if error.is_not_found() => Ok(Self::missing(expected)),
            file => Ok(Self { file: Some(file?), expected }),
        }
    }

    pub(super) fn missing(expected: u64) -> Self {
        Self { file: None, expected }
    }

    /// `None` if the file is missing.
    pub(crate) fn size(&self) -> Option<u64> {
        self.file.as_ref().map(|file| file.source.size())
    }

    /// Whether the file was cut or has grown since it was opened.
    fn was_resized(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.source.current_size().ok() != self.size())
    }

    /// By how much the file's bytes may have moved: not at all, or by as many as it has gained or
    /// lost. After one insertion or deletion, every block but one is found at either distance.
    pub(super) fn shifts(&self) -> impl Iterator<Item = i64> + use<> {
        let gained = self.size().map(|size| size.wrapping_sub(self.expected) as i64);
        [gained.map(|_| 0), gained.filter(|&gained| gained != 0)].into_iter().flatten()
    }

    /// Fills `buffer` with the ascending `ranges`, moved by `shift`. It gets zeros for what lies
    /// outside the file, or outside what was written.
    pub(super) fn read(&self, ranges: &[Range<u64>], shift: i64, buffer: &mut [u8]) -> Result<()> {
        let Some(file) = &self.file else {
            buffer.fill(0);
            return Ok(());
        };
        let limit = file.source.size().min(self.expected.saturating_add_signed(shift));
        let moved = |offset: u64| offset.saturating_add_signed(shift).min(limit);
        let mut present = Vec::from_iter(ranges.iter().map(|at| moved(at.start)..moved(at.end)));
        present.retain(|range| !range.is_empty());
        let start = shift.min(0).unsigned_abs();
        let before: u64 = ranges.iter().map(|at| at.end.min(start) - at.start.min(start)).sum();
        let length: u64 = present.iter().map(|range| range.end - range.start).sum();
        let (head, rest) = buffer.split_at_mut(before as usize);
        let (middle, tail) = rest.split_at_mut(length as usize);
        head.fill(0);
        tail.fill(0);
        let read = file.source.read_exact_ranges(&present, middle);
        read.map_err(|error| Error::io("read", error).in_file(&file.name))
    }

    pub(super) fn read_range(&self, range: Range<u64>, shift: i64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(&[range], shift, &mut bytes).map(|()| bytes)
    }

    /// The `length` bytes that lie `skip` bytes from the first or the last end of the file. There
    /// are none if the file is too short.
    pub(super) fn read_end(&self, is_last: bool, skip: u64, length: u64) -> Result<Vec<u8>> {
        let Some(latest) = self.size().and_then(|size| size.checked_sub(skip + length)) else {
            return Ok(Vec::new());
        };
        let start = if is_last { latest } else { skip };
        let whole = Self { file: self.file.clone(), expected: u64::MAX };
        whole.read_range(start..start + length, 0)
    }
}
