//! Lets a long task use the threads that other tasks leave idle.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Counts the threads that are busy with items, among all the tasks that share it.
///
/// A few large tasks fill the memory budget before they fill the cores, and so do the last tasks of
/// a pass. Such a task starts helpers, which end as soon as other tasks need the cores again.
pub(crate) struct IdleThreads {
    limit: usize,
    busy: AtomicUsize,
}

/// One thread's place in the count.
struct Busy<'a>(&'a AtomicUsize);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl IdleThreads {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, busy: AtomicUsize::new(0) }
    }

    /// Runs `work` on each of `items`, which are begun in order. Each helper has a `state` of its own.
    pub(crate) fn for_each<T, S: Default>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        state: &mut S,
        work: impl Fn(T, &mut S) + Sync,
    ) {
        let items = Mutex::new(items);
        let next = || {
            let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
            items.next().map(|item| (item, items.len()))
        };
        let help = |_busy: Busy| {
            let mut state = S::default();
            while self.busy.load(Relaxed) <= self.limit
                && let Some((item, _)) = next()
            {
                work(item, &mut state);
            }
        };
        thread::scope(|scope| {
            self.busy.fetch_add(1, Relaxed);
            let _busy = Busy(&self.busy);
            while let Some((item, left)) = next() {
                for busy in std::iter::from_fn(|| self.take_idle()).take(left) {
                    // If no thread can be started, this one does the work.
                    let helper = thread::Builder::new().name("recshard".into());
                    let _ = helper.spawn_scoped(scope, || help(busy));
                }
                work(item, state);
            }
        });
    }

    fn take_idle(&self) -> Option<Busy<'_>> {
        let one_more = |busy| (busy < self.limit).then_some(busy + 1);
        self.busy.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Busy(&self.busy))
    }
}
