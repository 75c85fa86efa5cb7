//! Counts cores, detects forks and makes names that are unique across processes.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use once_cell::race::OnceNonZeroUsize;

use crate::error::{Error, Result};

/// `wanted` threads, or one for each core if that is zero.
pub fn threads(wanted: usize) -> usize {
    static CORES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    match wanted {
        // Asking takes several system calls, too slow for each batch.
        0 => CORES
            .get_or_init(|| std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN))
            .get(),
        _ => wanted.min(1024),
    }
}

/// The process that made a value. A forked child has copies of its locks and files, but none
/// of its threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner(usize);

/// This count goes up in each forked child. Unlike the process id, it is read with no system call.
static FORKS: AtomicUsize = AtomicUsize::new(0);

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // A `Once` could be forked while it is locked. Threads that race here only count a fork twice.
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    if !IS_COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, which is allowed in a forked child.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.store(status == 0, Ordering::Release);
    }
}

impl Owner {
    pub(crate) fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn may_write(self) -> Result<()> {
        self.is_current().then_some(()).ok_or_else(|| {
            Error::argument("a writer cannot be used after a fork; give each process its own")
        })
    }
}

/// Hex digits that no other call, in any process, is likely to give. Later ones sort later.
pub(crate) fn unique_name() -> String {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    // Forked children share the hasher's keys.
    let random = RandomState::new().hash_one((std::process::id(), now));
    format!("{:011x}{:09x}", now.as_millis(), random >> 28)
}
