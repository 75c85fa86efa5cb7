//! Keeps the GIL's cost low for small records.

use std::cell::{RefCell, RefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use pyo3::Python;

use crate::errors::{self, Result};

/// Mutable state that the GIL guards. PyO3's own check takes two atomic operations a call, which
/// is a quarter of the time of a small record.
pub struct GilCell<T>(RefCell<T>);

// SAFETY: the cell's flag is only touched by `borrow` and by dropping the `RefMut` that it returns.
// Both happen under the GIL: the `RefMut` cannot outlive the token that `borrow` took, and it cannot
// enter `detach` or another thread, since it is not `Send`. The module declares that it uses the
// GIL, and abi3 does not load in builds without one.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    #[inline]
    pub fn borrow<'a>(&'a self, _: Python<'a>) -> Result<RefMut<'a, T>> {
        self.0
            .try_borrow_mut()
            .map_err(|_| errors::argument("another thread is using this; give each its own"))
    }
}

const TIME_EVERY: u32 = 8;
/// A get from memory takes less than this, and one from a disk takes more.
const QUICK: Duration = Duration::from_micros(15);
/// The GIL is kept once this many gets in a row have been fast.
const FAST_GETS_NEEDED: u32 = 256;

/// Decides whether a get should release the GIL.
///
/// A small, uncompressed record in memory takes a microsecond. Releasing the GIL for that adds a
/// tenth, and a whole switch interval if another thread wants it. Only the clock can tell whether
/// a mapped file is in memory, so some gets are timed. This counts consecutive fast ones. A lost
/// update only delays the switch, so relaxed ordering is enough.
#[derive(Default)]
pub struct GilPolicy(AtomicU32);

impl GilPolicy {
    /// `get` also says whether it needed neither decoding nor a system call.
    #[inline]
    pub fn run<T: Send>(&self, py: Python, get: impl Send + FnOnce() -> (T, bool)) -> T {
        let streak = self.0.load(Ordering::Relaxed);
        let timed = || {
            let start = streak.is_multiple_of(TIME_EVERY).then(Instant::now);
            let (result, is_plain) = get();
            (result, is_plain && start.is_none_or(|start| start.elapsed() < QUICK))
        };
        let (result, was_quick) =
            if streak < FAST_GETS_NEEDED { py.detach(timed) } else { timed() };
        self.0.store(if was_quick { streak.wrapping_add(1) } else { 0 }, Ordering::Relaxed);
        result
    }
}
