//! Waits for the library with the GIL released, and with Ctrl-C still working.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::{self, Result};

const PATIENCE: Duration = Duration::from_millis(50);

/// A request can be retried for minutes, so remote work gets a thread that Ctrl-C leaves behind.
pub fn wait_for<T: Send + 'static>(
    py: Python,
    is_remote: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if !is_remote {
        return Ok(py.detach(work));
    }
    let (sender, receiver) = mpsc::channel();
    let started =
        std::thread::Builder::new().name("recshard".into()).spawn(move || sender.send(work()).ok());
    started.map_err(|error| {
        errors::new("StorageError", format_args!("cannot start a thread: {error}"))
    })?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(PATIENCE) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(errors::new("Error", "a thread has died"));
                }
            }
        }
    })
}

/// Lends the iterator in `home` to `prepare`. If that is interrupted, `home` stays empty.
pub fn prepare<T: Send + 'static>(
    py: Python,
    is_remote: bool,
    home: &mut Option<Box<T>>,
    prepare: fn(&mut T) -> recshard::Result<bool>,
) -> Result<bool> {
    // A loop in C, such as `list(dataset)`, never looks for signals itself.
    py.check_signals()?;
    let mut lent = home
        .take()
        .ok_or_else(|| errors::argument("this iterator was interrupted; make a new one"))?;
    let (prepared, returned) = wait_for(py, is_remote, move || (prepare(&mut lent), lent))?;
    *home = Some(returned);
    Ok(prepared?)
}
