//! Lets one reader at a time fetch a part of a shard into the cache, while the others wait.
//!
//! The lock only saves downloads: the cache is correct without it. So a reader that cannot have it
//! goes on alone. The system releases the lock of a process that is killed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::cancel::Cancel;

const POLL: Duration = Duration::from_millis(3);
/// How long to wait for a holder, which may have been stopped.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct CacheLock {
    file: File,
    path: PathBuf,
}

impl CacheLock {
    /// `None` if the file system has no locks or `patience` runs out. Fails only at a cancel.
    pub(super) fn acquire(
        path: PathBuf,
        patience: Duration,
        cancel: &Cancel,
    ) -> io::Result<Option<Self>> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            // Each holder deletes the file, so each attempt opens it anew.
            let opened =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let Ok(file) = opened else { return Ok(None) };
            match file.try_lock() {
                Ok(()) if path.exists() => return Ok(Some(Self { file, path })),
                Ok(()) | Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
                Err(TryLockError::Error(_)) => break,
            }
            cancel.check().map_err(io::Error::other)?;
        }
        // Later readers make a new file, and so do not wait for the same holder again.
        let _ = fs::remove_file(path);
        Ok(None)
    }
}

impl Drop for CacheLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // Closing would not release the lock if a forked child has the file open too.
        let _ = self.file.unlock();
    }
}

#[test]
fn a_wait_ends_with_a_cancel_or_with_its_patience() {
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::new());
    let acquire = |patience| CacheLock::acquire(folder.path().join("lock"), patience, &cancel);
    let stopped = acquire(PATIENCE).unwrap().unwrap();
    assert!(acquire(10 * POLL).unwrap().is_none());
    // Windows may keep the name of a deleted file while it is open. The reader then goes on alone.
    assert!(acquire(PATIENCE).unwrap().is_some() || cfg!(windows));
    drop(stopped);
    let next = acquire(PATIENCE).unwrap().unwrap();
    cancel.cancel();
    assert!(acquire(PATIENCE).is_err());
    drop(next);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
