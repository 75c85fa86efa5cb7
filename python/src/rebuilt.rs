//! Warns of files that are read from parity. The reading threads must not take the GIL, so their
//! warnings wait here until a call returns to Python.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;

use crate::errors;

static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());
static IS_ANY_WAITING: AtomicBool = AtomicBool::new(false);

pub fn note(fault: &recshard::Error) {
    // The lock is only tried, since a fork may have copied it while it was held.
    for _ in 0..1000 {
        if let Ok(mut waiting) = WAITING.try_lock() {
            waiting.push(fault.to_string());
            return IS_ANY_WAITING.store(true, Ordering::Release);
        }
        std::thread::yield_now();
    }
}

#[inline]
pub fn is_any_waiting() -> bool {
    IS_ANY_WAITING.load(Ordering::Acquire)
}

#[inline]
pub fn warn(py: Python) -> PyResult<()> {
    if is_any_waiting() { warn_of_all(py) } else { Ok(()) }
}

#[cold]
fn warn_of_all(py: Python) -> PyResult<()> {
    let take = |mut waiting: std::sync::MutexGuard<Vec<String>>| {
        IS_ANY_WAITING.store(false, Ordering::Release);
        std::mem::take(&mut *waiting)
    };
    let messages = WAITING.try_lock().map(take).unwrap_or_default();
    messages.into_iter().try_for_each(|message| errors::warn_of_damage(py, message))
}
