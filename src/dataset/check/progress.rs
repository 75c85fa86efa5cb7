//! Counts the bytes that a job of several passes has done.

use crate::error::Result;
use crate::support::cancel::Cancel;

pub(super) struct Progress<'a> {
    report: &'a mut dyn FnMut(u64, u64),
    cancel: &'a Cancel,
    done: u64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub(super) fn new(report: &'a mut dyn FnMut(u64, u64), cancel: &'a Cancel) -> Self {
        Self { report, cancel, done: 0, total: 0 }
    }

    /// Adds work that is yet to be done.
    pub(super) fn expect(&mut self, bytes: u64) {
        self.total += bytes;
    }

    /// Fails once the job is cancelled.
    pub(super) fn advance(&mut self, bytes: u64) -> Result<()> {
        self.done += bytes;
        (self.report)(self.done, self.total);
        self.cancel.check()
    }
}
