//! The table of the process's mapped shards. It is their budget, and it tells the handler of SIGBUS
//! which addresses are ours. It takes no lock, so a signal handler and a forked child can use it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Linux allows a process 65,530 maps by default, and the rest of the program needs some too.
const MAX_MAPS: usize = 32 << 10;

static TABLE: [Entry; MAX_MAPS] = [const { Entry::unused() }; MAX_MAPS];
/// Where the search for an unused entry starts.
static NEXT: AtomicUsize = AtomicUsize::new(0);

struct Entry {
    is_taken: AtomicBool,
    has_failed: AtomicBool,
    /// This is odd while `start` and `len` describe a map. It goes up whenever that begins or ends.
    version: AtomicUsize,
    start: AtomicUsize,
    len: AtomicUsize,
}

impl Entry {
    const fn unused() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            version: AtomicUsize::new(0),
            start: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
        }
    }
}

/// The right to map one file. Dropping it frees its entry.
pub(super) struct Slot(&'static Entry);

impl Slot {
    pub(super) fn acquire() -> Option<Self> {
        let first = NEXT.load(Relaxed);
        let take = |&at: &usize| {
            !TABLE[at].is_taken.load(Relaxed) && !TABLE[at].is_taken.swap(true, SeqCst)
        };
        let place = (first..MAX_MAPS).chain(0..first).find(take)?;
        NEXT.store(place, Relaxed);
        TABLE[place].has_failed.store(false, SeqCst);
        Some(Self(&TABLE[place]))
    }

    /// Lets [`mark_failed`] find these addresses until the slot is dropped. Call it at most once.
    pub(super) fn watch(&self, start: usize, len: usize) {
        self.0.start.store(start, SeqCst);
        self.0.len.store(len, SeqCst);
        self.0.version.fetch_add(1, SeqCst);
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.0.has_failed.load(Relaxed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.version.fetch_add(self.0.version.load(SeqCst) % 2, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

/// Marks the watched map that holds `address` as failed, and returns its start and its length.
#[cfg(unix)]
pub(super) fn mark_failed(address: usize) -> Option<(usize, usize)> {
    TABLE.iter().find_map(|entry| {
        let version = entry.version.load(SeqCst);
        let (start, len) = (entry.start.load(SeqCst), entry.len.load(SeqCst));
        let is_watched = version % 2 == 1 && entry.version.load(SeqCst) == version;
        (is_watched && address.wrapping_sub(start) < len).then(|| {
            entry.has_failed.store(true, SeqCst);
            (start, len)
        })
    })
}
