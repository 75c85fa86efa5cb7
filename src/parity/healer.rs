//! What the readers of one dataset turn to when they meet damage. Until then it reads nothing.

use std::fmt;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;

use super::block_store::BlockCache;
use super::discover::Parity;
use super::healed;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::storage::location::{Location, OpenFile};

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
        let warning = fault.with_remedy(REBUILDING);
        match &self.0 {
            Some(callback) => (callback.0)(&warning),
            None => {
                let text = warning.to_string().replace(char::is_control, "\u{fffd}");
                // If standard error is closed, there is nowhere to complain.
                let _ = writeln!(std::io::stderr(), "recshard: warning: {text}");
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
    shard_count: usize,
    found: OnceBox<Found>,
}

struct Found {
    parity: Parity,
    cache: Arc<BlockCache>,
    has_warned: Box<[AtomicBool]>,
    manifest: OnceBox<Option<Manifest>>,
}

/// The way from one shard to its dataset's parity.
pub(crate) struct ShardHealer {
    pub healer: Arc<Healer>,
    pub place: usize,
    pub listed: ShardInfo,
}

impl Healer {
    pub(crate) fn new(folder: Location, shard_count: usize, warner: Warner) -> Self {
        Self { folder, warner, shard_count, found: OnceBox::new() }
    }

    /// `None` if the folder cannot be searched, since the damage then says more than that failure.
    fn found(&self) -> Result<Option<&Found>> {
        let find = || -> Result<_> {
            let parity = Parity::find(&self.folder)?;
            let cache = BlockCache::new(parity.sets.iter().map(|set| &set.layout)).into();
            let has_warned = (0..self.shard_count).map(|_| AtomicBool::new(false)).collect();
            Ok(Box::new(Found { parity, cache, has_warned, manifest: OnceBox::new() }))
        };
        match self.found.get_or_try_init(find) {
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Whether the parity's copy of a lost manifest lists `shards`.
    pub(crate) fn vouches_for(&self, shards: &[ShardInfo]) -> Result<bool> {
        let Some(Found { parity, manifest, .. }) = self.found()? else { return Ok(false) };
        let copy = manifest.get_or_try_init(|| -> Result<_> {
            Ok(Box::new(parity.manifest_copy()?.ok().map(|(_, manifest)| manifest)))
        })?;
        Ok(copy.as_ref().is_some_and(|copy| copy.shards.starts_with(shards)))
    }
}

impl ShardHealer {
    /// The shard as it was written, if there is parity for it.
    pub(crate) fn open(&self) -> Result<Option<OpenFile>> {
        let Some(Found { parity, cache, .. }) = self.healer.found()? else { return Ok(None) };
        let cover = parity.cover(self.place, &self.listed);
        Ok(cover.map(|(set, shard)| healed::open(set, shard, Arc::clone(cache) as _)))
    }

    /// Reports the first `fault` of this shard that parity has made up for.
    pub(crate) fn warn(&self, fault: Error) {
        let Some(Found { has_warned, .. }) = self.healer.found.get() else { return };
        if !has_warned[self.place].swap(true, Ordering::Relaxed) {
            self.healer.warner.warn(fault);
        }
    }
}
