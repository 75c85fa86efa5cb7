//! The records of one lane's window, read once and held until the last of them has been taken.

use std::sync::{Arc, OnceLock, Weak};

use crate::error::Result;
use crate::order::windows::Window;
use crate::shard::read::batch::Batch;
use crate::support::pool::Task;
use crate::view::View;

pub(super) struct WindowBuffer {
    pub window: Window,
    /// The source whose indices the window lists.
    view: View,
    /// About how many bytes its records take.
    pub size: u64,
    records: OnceLock<Result<Batch>>,
}

impl WindowBuffer {
    pub(super) fn new(window: Window, view: &View) -> Self {
        let chunks = window.chunks.ranges.iter();
        let size =
            chunks.map(|chunk| (chunk.end - chunk.start) * (view.cost(chunk.start).size + 16));
        Self { size: size.sum(), window, view: view.clone(), records: OnceLock::new() }
    }

    pub(super) fn is_read(&self) -> bool {
        self.records.get().is_some()
    }

    /// The records in the order of the chunks. One thread reads them, and any other waits for it.
    pub(super) fn records(&self) -> Result<&Batch> {
        let read = || {
            let indices = Vec::from_iter(self.window.chunks.ranges.iter().cloned().flatten());
            let (policy, mut batch) = (self.view.summary().policy, Batch::default());
            batch.is_exact = true;
            let threads = if policy.is_remote { policy.threads } else { 1 };
            self.view.gather(&indices, threads, &mut batch).map(|()| batch)
        };
        self.records.get_or_init(read).as_ref().map_err(Clone::clone)
    }
}

/// Reads a window ahead of its first use, unless nobody wants it any more.
pub(super) struct Prefetch(pub Weak<WindowBuffer>);

impl Task for Prefetch {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        // An error is kept in the buffer, for whoever takes a record from it.
        let _ = self.0.upgrade().as_deref().map(WindowBuffer::records);
    }
}

/// A record's window, and its place there.
pub(super) type Slot = (Arc<WindowBuffer>, usize);

/// Adds the records in `slots` to `batch`.
pub(super) fn copy_from_windows(slots: &[Slot], batch: &mut Batch) -> Result<()> {
    for (buffer, place) in slots {
        let records = buffer.records()?;
        match records.gap_at(*place) {
            Some(gap) => batch.add_lost(gap),
            None => batch.add_record([&records[*place]])?,
        }
    }
    Ok(())
}
