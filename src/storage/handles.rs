//! The process's budget of open files, which all datasets share.
//!
//! Locks are only ever tried. One that is busy, or was held during a `fork`, costs a reopening.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock, Weak};

/// The handles that were opened, oldest first.
static OPENED: Mutex<VecDeque<Weak<Handle>>> = Mutex::new(VecDeque::new());
static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// A quarter of the limit on open files, which the program may change at any time.
fn max_open_files() -> usize {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    limit.map_or(1024, |limit| (limit / 4).clamp(1, 4096)) as usize
}

/// A file that stays open until the budget is needed for newer ones.
#[derive(Default)]
pub(super) struct Handle(RwLock<Option<Arc<File>>>);

impl Handle {
    /// The file, from `open` if it is closed.
    pub(super) fn get(
        self: &Arc<Self>,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Arc<File>> {
        if let Some(file) = self.0.try_read().ok().and_then(|file| file.clone()) {
            return Ok(file);
        }
        make_room();
        let file = Arc::new(open()?);
        if let (Ok(mut opened), Ok(mut kept)) = (OPENED.try_lock(), self.0.try_write())
            && kept.is_none()
        {
            *kept = Some(Arc::clone(&file));
            OPEN_FILES.fetch_add(1, Ordering::Relaxed);
            opened.push_back(Arc::downgrade(self));
        }
        Ok(file)
    }

    /// Returns `false` if another thread has the lock. Reads under way keep the file until they
    /// end.
    fn close(&self) -> bool {
        let Ok(mut kept) = self.0.try_write() else { return false };
        if kept.take().is_some() {
            OPEN_FILES.fetch_sub(1, Ordering::Relaxed);
        }
        true
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close();
    }
}

/// Closes the oldest files until one more fits the budget.
fn make_room() {
    let budget = max_open_files();
    let Ok(mut opened) = OPENED.try_lock() else { return };
    if opened.len() > 2 * budget {
        opened.retain(|handle| handle.strong_count() > 0);
    }
    for _ in 0..opened.len() {
        if OPEN_FILES.load(Ordering::Relaxed) < budget {
            break;
        }
        let oldest = opened.pop_front().and_then(|handle| handle.upgrade());
        if let Some(busy) = oldest.filter(|handle| !handle.close()) {
            opened.push_back(Arc::downgrade(&busy));
        }
    }
}
