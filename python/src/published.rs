//! A write that is published, but whose caller has steps left that can fail.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use recshard::internal;

use crate::errors::Result;
use crate::interruptible::Waiter;

/// Until `confirm` is called, another append of the same records counts as a repeat of this one.
#[pyclass(module = "recshard._native", frozen)]
pub struct Published(Mutex<Option<internal::Published>>);

impl Published {
    pub fn new(published: Option<internal::Published>) -> Self {
        Self(Mutex::new(published))
    }
}

#[pymethods]
impl Published {
    pub fn confirm(&self, py: Python) -> Result<()> {
        py.check_signals()?;
        let published = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(published) = published else { return Ok(()) };
        // This step has a short time limit of its own, and must not end in an exception.
        let waiter = Waiter { may_stall: false, ..Waiter::interruptible() };
        waiter.wait(py, || published.confirm(&waiter.cancel).map(drop))
    }
}
