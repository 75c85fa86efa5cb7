//! Counts the bytes of a copy or a delete for the caller's progress, while several threads do the work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use crate::error::Result;
use crate::format::manifest::ShardInfo;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;

/// Adds bytes that are done. It fails once the work is cancelled.
pub(super) type Advance<'a> = &'a dyn Fn(u64) -> Result<()>;

pub(super) struct Meter<'a> {
    report: &'a mut dyn FnMut(u64, u64),
    cancel: Cancel,
    done: u64,
    total: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(report: &'a mut dyn FnMut(u64, u64), cancel: &Cancel) -> Self {
        Self { report, cancel: cancel.clone(), done: 0, total: 0 }
    }

    /// Adds work that is yet to be done.
    pub(super) fn expect(&mut self, bytes: u64) {
        self.total = self.total.saturating_add(bytes);
    }

    pub(super) fn advance(&mut self, bytes: u64) -> Result<()> {
        self.done = self.total.min(self.done.saturating_add(bytes));
        (self.report)(self.done, self.total);
        self.cancel.check()
    }

    /// The progress of a last step that counts its own bytes.
    pub(super) fn continued(&mut self) -> impl FnMut(u64, u64) {
        |done, total| (self.report)(self.total + done, self.total + total)
    }

    /// The results of `work` on each of `items`, whose bytes must be expected. After a failure no further
    /// item is begun.
    pub(super) fn for_each<I: Sync, T: Send>(
        &mut self,
        items: &[I],
        threads: usize,
        work: impl Fn(&I, Advance) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (cancel, has_failed) = (&self.cancel.clone(), &AtomicBool::new(false));
        let (work, (sender, receiver)) = (&work, mpsc::channel());
        let run = move || {
            let advance = |bytes: u64| {
                // The receiver outlives the threads.
                let _ = sender.send(bytes);
                cancel.check()
            };
            map_in_parallel(items, threads, |item| {
                let result = (!has_failed.load(Ordering::Relaxed)).then(|| work(item, &advance))?;
                has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
                Some(result)
            })
        };
        let results = std::thread::scope(|scope| -> Result<_> {
            let running = std::thread::Builder::new().spawn_scoped(scope, run)?;
            for bytes in receiver {
                // The threads look for a cancel themselves.
                let _ = self.advance(bytes);
            }
            Ok(running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        results?.into_iter().flatten().collect()
    }
}

/// How many of `shards` to move or check at once, unless a number is `wanted`. The threads mostly wait for
/// storage, and each holds a few pieces of a large shard, so their number does not follow the cores.
pub(super) fn threads_for(wanted: usize, shards: &[ShardInfo]) -> usize {
    match wanted {
        0 if shards.iter().all(|shard| shard.bytes < 8 << 20) => 16,
        0 => 4,
        wanted => crate::support::process::threads(wanted),
    }
}
