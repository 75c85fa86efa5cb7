//! Mutable state that the GIL guards. PyO3's own check takes two atomic operations a call, which
//! is a quarter of the time of a small record.

use std::cell::{RefCell, RefMut};

use pyo3::Python;

use crate::errors::{self, Result};

pub struct GilCell<T>(RefCell<T>);

// SAFETY: the cell's flag is only touched by `borrow` and by dropping the `RefMut` that it returns.
// Both happen under the GIL: the `RefMut` cannot outlive the token that `borrow` took, and it cannot
// enter `detach` or another thread, since it is not `Send`. The module declares that it uses the
// GIL, and abi3 does not load in builds without one.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    #[inline]
    pub fn borrow<'a>(&'a self, _: Python<'a>) -> Result<RefMut<'a, T>> {
        self.0
            .try_borrow_mut()
            .map_err(|_| errors::argument("another thread is using this; give each its own"))
    }
}
