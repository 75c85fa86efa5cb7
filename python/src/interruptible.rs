//! Waits for the library with the GIL released, and with Ctrl-C still working.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use recshard::Cancel;

use crate::errors::{self, Result};
use crate::shutdown::protect_thread;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A request can be retried for minutes, so work that `may_stall` gets a thread that Ctrl-C leaves
/// behind.
pub fn wait_for<T: Send + 'static>(
    py: Python,
    may_stall: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if !may_stall {
        return Ok(py.detach(work));
    }
    protect_thread();
    let (sender, receiver) = mpsc::channel();
    let started =
        std::thread::Builder::new().name("recshard".into()).spawn(move || sender.send(work()).ok());
    started.map_err(|error| {
        errors::new("StorageError", format_args!("cannot start a thread: {error}"))
    })?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(errors::new("Error", "a thread has died"));
                }
            }
        }
    })
}

#[cold]
pub fn was_interrupted() -> errors::Failure {
    errors::argument("this iterator was interrupted; make a new one")
}

/// Lends the iterator in `home` to `work`. If that is interrupted, `home` stays empty.
pub fn lend<I: Send + 'static, T: Send + 'static>(
    py: Python,
    may_stall: bool,
    home: &mut Option<Box<I>>,
    work: impl FnOnce(&mut I) -> T + Send + 'static,
) -> Result<T> {
    // A loop in C, such as `list(dataset)`, never looks for signals itself.
    py.check_signals()?;
    let mut lent = home.take().ok_or_else(was_interrupted)?;
    let (outcome, returned) = wait_for(py, may_stall, move || (work(&mut lent), lent))?;
    *home = Some(returned);
    Ok(outcome)
}

/// Waits for work that writes. Such work is cancelled, not left behind, since it could still publish.
pub struct Waiter {
    pub cancel: Cancel,
    may_stall: bool,
    /// When to cancel even without a signal.
    pub deadline: Option<Instant>,
}

impl Waiter {
    /// Signals are looked for meanwhile only if the work `may_stall`.
    pub fn new(may_stall: bool) -> Self {
        Self { cancel: Cancel::new(), may_stall, deadline: None }
    }

    pub fn interruptible() -> Self {
        Self::new(true)
    }

    /// The result of `work`, unless a signal handler raised meanwhile.
    pub fn wait<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce() -> recshard::Result<T> + Send,
    ) -> Result<T> {
        let (result, signal) = self.run(py, work);
        signal?;
        Ok(result?)
    }

    /// Runs `work` to its end. Also returns what a signal handler raised, which cancelled it.
    pub fn run<T: Send>(&self, py: Python, work: impl FnOnce() -> T + Send) -> (T, PyResult<()>) {
        protect_thread();
        if !self.may_stall {
            return (py.detach(work), Ok(()));
        }
        py.detach(|| {
            std::thread::scope(|scope| {
                let (running, ended) = mpsc::channel::<()>();
                let worker = scope.spawn(move || {
                    let _running = running;
                    work()
                });
                let mut signal = Ok(());
                while signal.is_ok()
                    && ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
                {
                    signal = Python::attach(|py| py.check_signals());
                    if signal.is_err() || self.deadline.is_some_and(|end| end < Instant::now()) {
                        self.cancel.cancel();
                    }
                }
                (worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), signal)
            })
        })
    }
}
