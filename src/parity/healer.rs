//! What the readers of one dataset turn to when they meet damage. Until then it reads nothing.
//!
//! Healing starts only where a read has failed twice: in `shard/read/whole_chunk.rs`, or when the
//! catalog opens a shard.

use std::fmt;
use std::io::{self, Write};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;

use super::block_store::BlockStore;
use super::folder::Parity;
use super::shard_files::FOREIGN;
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::storage::ByteSource;
use crate::storage::location::{Location, OpenFile};

/// The most rebuilt bytes of one dataset that a reader keeps in memory. That holds a lost shard of the
/// default size.
const MEMORY_LIMIT: usize = 320 << 20;

const REBUILDING: &str =
    "reading goes on from the dataset's parity; run `recshard restore` to put the file back";

/// Tells of a damaged file that parity stands in for. By default it writes to standard error.
#[derive(Clone, Default)]
pub(crate) struct Warner(Option<Arc<AssertUnwindSafe<Box<Callback>>>>);

type Callback = dyn Fn(&Error) + Send + Sync;

impl Warner {
    pub(crate) fn new(callback: Box<Callback>) -> Self {
        Self(Some(Arc::new(AssertUnwindSafe(callback))))
    }

    pub(crate) fn warn(&self, fault: Error) {
        self.say(fault.with_remedy(REBUILDING));
    }

    pub(crate) fn say(&self, warning: Error) {
        match &self.0 {
            Some(callback) => (callback.0)(&warning),
            None => {
                let text = warning.to_string().replace(char::is_control, "\u{fffd}");
                // If standard error is closed, there is nowhere to complain.
                let _ = writeln!(io::stderr(), "recshard: warning: {text}");
            }
        }
    }
}

impl fmt::Debug for Warner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Warner").finish_non_exhaustive()
    }
}

pub(crate) struct Healer {
    folder: Location,
    warner: Warner,
    identities: Vec<Digest>,
    /// For each shard, whether parity has made up for a fault of it.
    has_healed: Box<[AtomicBool]>,
    store: BlockStore,
    first: OnceBox<Found>,
}

/// The parity that one search of the folder has found. A search that fails is not remembered.
struct Found {
    parity: Parity,
    manifest: OnceBox<Option<Manifest>>,
    /// The next search, made after an append, `protect` or `restore` has replaced files.
    next: OnceBox<Found>,
}

/// The way from one shard to its dataset's parity. As a source, it is the shard as it was written.
#[derive(Clone)]
pub(crate) struct ShardHealer {
    pub healer: Arc<Healer>,
    pub place: usize,
    pub listed: ShardInfo,
}

impl Healer {
    pub(crate) fn new(folder: Location, manifest: &Manifest, warner: Warner) -> Self {
        Self {
            folder,
            warner,
            identities: manifest.identities(),
            has_healed: manifest.shards.iter().map(|_| AtomicBool::new(false)).collect(),
            store: BlockStore::new(MEMORY_LIMIT, None),
            first: OnceBox::new(),
        }
    }

    /// The last search in the list that starts at `link`, which is made now if that list is empty.
    fn latest<'a>(&self, link: &'a OnceBox<Found>) -> Result<&'a Found> {
        let mut found = link.get_or_try_init(|| -> Result<_> {
            let parity = Parity::find(&self.folder)?;
            Ok(Box::new(Found { parity, manifest: OnceBox::new(), next: OnceBox::new() }))
        })?;
        while let Some(next) = found.next.get() {
            found = next;
        }
        Ok(found)
    }

    /// Whether the parity's copy of a lost manifest lists `shards`.
    pub(crate) fn vouches_for(&self, shards: &[ShardInfo]) -> Result<bool> {
        let Found { parity, manifest, .. } = self.latest(&self.first)?;
        let copy = manifest.get_or_try_init(|| -> Result<_> {
            Ok(Box::new(parity.manifest_copy()?.ok().map(|(_, manifest)| manifest)))
        })?;
        Ok(copy.as_ref().is_some_and(|copy| copy.shards.starts_with(shards)))
    }
}

impl ShardHealer {
    /// The shard as it was written, if there is parity for it and its file is not a foreign shard.
    pub(crate) fn open(&self) -> Result<Option<OpenFile>> {
        let has_healed = self.healer.has_healed[self.place].load(Ordering::Relaxed);
        if !has_healed && (!self.is_covered()? || self.is_foreign()?) {
            return Ok(None);
        }
        let location = self.healer.folder.join(&self.listed.name);
        let file = OpenFile::new(&location, self.clone());
        Ok(Some(OpenFile { remote: location.path().is_none(), ..file }))
    }

    fn is_covered(&self) -> Result<bool> {
        let parity = &self.healer.latest(&self.healer.first)?.parity;
        Ok(parity.cover(self.place, &self.listed, &self.healer.identities).is_some())
    }

    fn is_foreign(&self) -> Result<bool> {
        let files = &self.healer.latest(&self.healer.first)?.parity.files;
        files.is_foreign(&self.listed, &self.healer.identities)
    }

    /// Gives `fault` its remedy if the shard is covered, but a foreign one has taken its place.
    pub(crate) fn explain(&self, fault: Error) -> Result<Error> {
        let is_held_back = self.is_covered()? && self.is_foreign()?;
        Ok(if is_held_back { fault.with_remedy(FOREIGN) } else { fault })
    }

    /// Reports the first `fault` of this shard that parity has made up for.
    pub(crate) fn warn(&self, fault: Error) {
        if !self.healer.has_healed[self.place].swap(true, Ordering::Relaxed) {
            self.healer.warner.warn(fault);
        }
    }

    fn read_from(&self, found: &Found, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let Healer { folder, identities, store, .. } = &*self.healer;
        let cover = found.parity.cover(self.place, &self.listed, identities);
        let (set, shard) = cover.ok_or_else(|| Error::changed().in_file(folder))?;
        set.read_healed(shard, store, offset, buffer)
    }
}

impl ByteSource for ShardHealer {
    fn size(&self) -> u64 {
        self.listed.bytes
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let found = self.healer.latest(&self.healer.first)?;
        Ok(match self.read_from(found, offset, buffer) {
            Err(error) if error.kind() == ErrorKind::Changed => {
                self.read_from(self.healer.latest(&found.next)?, offset, buffer)
            }
            read => read,
        }?)
    }
}
