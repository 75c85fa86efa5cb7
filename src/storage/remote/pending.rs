//! Runs a request on the runtime, and waits for it on the caller's thread.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use super::client::{runtime, to_io};
use super::transport::recording_status;
use crate::support::cancel::Cancel;
use crate::support::process::Owner;

/// How often a wait looks at the flag, which a signal handler sets without waking anyone.
const POLL_MILLIS: u64 = 25;
/// How long one request of a clean-up may take, with its retries.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long all clean-up together may take after a cancel.
const CLEAN_UP_AFTER_CANCEL_MILLIS: u64 = 3000;

/// A request that is under way. Dropping it aborts the request.
///
/// Waiting on a channel, unlike `block_on`, works in async code too.
pub(super) struct Pending<T> {
    result: Receiver<io::Result<T>>,
    task: AbortHandle,
    owner: Owner,
    cancel: Cancel,
}

impl<T: Send + 'static> Pending<T> {
    /// Starts `request`, unless `cancel` is set.
    pub(super) fn start(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<Self> {
        cancel.check().map_err(io::Error::other)?;
        Self::spawn(cancel, request)
    }

    /// Runs a request that deletes something. It runs after a cancel too, but only briefly.
    pub(super) fn clean_up(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let pending = Self::spawn(cancel, request)?;
        let deadline = Instant::now() + CLEAN_UP_TIMEOUT;
        loop {
            if let Some(result) = pending.poll() {
                return result;
            }
            if cancel.is_cancelled()
                && cancel.clean_up_millis.fetch_add(POLL_MILLIS, Ordering::Relaxed)
                    >= CLEAN_UP_AFTER_CANCEL_MILLIS
            {
                cancel.check().map_err(io::Error::other)?;
            }
            if Instant::now() >= deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "the store does not respond"));
            }
        }
    }

    fn spawn(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, result) = mpsc::channel();
        let started = Instant::now();
        let run = async move {
            let result = request.await.map_err(|error| to_io(error, started.elapsed()));
            sender.send(result).ok()
        };
        let task = runtime()?.spawn(recording_status(run)).abort_handle();
        Ok(Self { result, task, owner: Owner::current(), cancel: cancel.clone() })
    }

    /// Waits until the request ends or is cancelled.
    pub(super) fn wait(self) -> io::Result<T> {
        loop {
            if let Some(result) = self.poll() {
                return result;
            }
            self.cancel.check().map_err(io::Error::other)?;
        }
    }

    /// Lets the request end by itself, unless it is cancelled or `deadline` passes.
    pub(super) fn wait_until(self, deadline: Instant) {
        while !self.cancel.is_cancelled() && Instant::now() < deadline && self.poll().is_none() {}
    }

    fn poll(&self) -> Option<io::Result<T>> {
        if !self.owner.is_current() {
            return Some(Err(io::Error::other("the request belongs to the parent process")));
        }
        match self.result.recv_timeout(Duration::from_millis(POLL_MILLIS)) {
            Ok(result) => Some(result),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(io::Error::other("the storage client has failed")))
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        // In a forked child, the parent's runtime may be locked for good.
        if self.owner.is_current() {
            self.task.abort();
        }
    }
}
