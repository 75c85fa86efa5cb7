//! Gives the reading threads buffers of Python's, such as pinned ones, to fill with arrays.

use std::ptr::NonNull;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::errors::{self, Result};

/// Lends each of its buffers to one array at a time, until nothing refers to that array.
#[pyclass(module = "recshard._native", frozen)]
pub struct BufferRing(pub recshard::BufferRing);

#[pymethods]
impl BufferRing {
    #[new]
    fn new() -> Self {
        Self(recshard::BufferRing::new())
    }

    /// The size in bytes of each buffer that was missed since the last call.
    fn take_wanted(&self) -> Vec<usize> {
        self.0.take_wanted()
    }

    /// Takes over a NumPy array of int64. The caller must keep no other way to its memory.
    fn add(&self, array: Bound<PyAny>) -> Result<()> {
        let view = PyBuffer::<i64>::get(&array)?;
        let words = view.as_slice_ptr().filter(|_| !view.readonly());
        let words =
            words.ok_or_else(|| errors::argument("a buffer must be writable and contiguous"))?;
        let words = NonNull::slice_from_raw_parts(words.cast(), words.len());
        self.0.add(Buffer { words, _owner: array.unbind() });
        Ok(())
    }
}

struct Buffer {
    words: NonNull<[u64]>,
    /// The array that has the words. Unlike a `PyBuffer`, it is dropped without waiting for the GIL.
    _owner: Py<PyAny>,
}

// SAFETY: a buffer is the only way to its words, as a `Box` would be. The loader sees to that.
unsafe impl Send for Buffer {}
// SAFETY: likewise.
unsafe impl Sync for Buffer {}

impl AsRef<[u64]> for Buffer {
    fn as_ref(&self) -> &[u64] {
        // SAFETY: the owner keeps the words alive, `PyBuffer` has checked their alignment, and they
        // are reached only through this buffer.
        unsafe { self.words.as_ref() }
    }
}

impl AsMut<[u64]> for Buffer {
    fn as_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `as_ref`, and the array is writable.
        unsafe { self.words.as_mut() }
    }
}
