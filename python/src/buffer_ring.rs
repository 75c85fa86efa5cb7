//! Buffers of Python's, such as pinned ones, that the reading threads fill with arrays.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, Weak};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use recshard::{TensorBuffer, TensorMemory};

use crate::errors::{self, Result};

/// A smaller array goes to a device as quickly from any memory.
const LEAST_SIZE: usize = 64 << 10;

/// Lends each of its buffers to one array at a time. A buffer is free again once nothing refers to
/// that array. An array that finds no free buffer gets ordinary memory, and its size is noted.
#[pyclass(module = "recshard._native", frozen)]
pub struct BufferRing(pub Arc<Ring>);

#[derive(Debug)]
pub struct Ring {
    /// The lock is only tried by the threads, since a fork may have copied it while it was held.
    state: Mutex<State>,
    this: Weak<Ring>,
}

#[derive(Debug, Default)]
struct State {
    free: Vec<Buffer>,
    wanted: Vec<usize>,
}

#[derive(Debug)]
struct Buffer {
    words: NonNull<[u64]>,
    /// The array that has the words. Dropping it does not wait for the GIL.
    _owner: Py<PyAny>,
}

// SAFETY: a buffer is the only way to its words, as a `Box` would be. See `BufferRing::add`.
unsafe impl Send for Buffer {}
// SAFETY: likewise.
unsafe impl Sync for Buffer {}

/// A buffer that an array has.
struct Loan {
    buffer: Option<Buffer>,
    ring: Weak<Ring>,
}

#[pymethods]
impl BufferRing {
    #[new]
    fn new() -> Self {
        Self(Arc::new_cyclic(|this| Ring { state: Mutex::default(), this: this.clone() }))
    }

    /// The size in bytes of each buffer that was missed since the last call.
    fn take_wanted(&self) -> Vec<usize> {
        self.0.with_state(|state| std::mem::take(&mut state.wanted)).unwrap_or_default()
    }

    /// Takes over a NumPy array of int64. The caller must keep no other way to its memory.
    fn add(&self, array: Bound<PyAny>) -> Result<()> {
        let view = PyBuffer::<i64>::get(&array)?;
        let words = view.as_slice_ptr().filter(|_| !view.readonly());
        let words =
            words.ok_or_else(|| errors::argument("a buffer must be writable and contiguous"))?;
        let buffer = Buffer {
            words: NonNull::slice_from_raw_parts(words.cast(), words.len()),
            _owner: array.unbind(),
        };
        self.0.with_state(|state| state.free.push(buffer));
        Ok(())
    }
}

impl Ring {
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        const TRIES: usize = 1000;
        let try_lock = |_| self.state.try_lock().inspect_err(|_| std::thread::yield_now()).ok();
        (0..TRIES).find_map(try_lock).map(|mut state| work(&mut state))
    }
}

impl TensorMemory for Ring {
    fn lend(&self, size: usize) -> Option<Box<dyn TensorBuffer>> {
        // Sizes are rounded up, so that padded batches of many sizes share a few buffers.
        let size = size.checked_next_power_of_two().filter(|_| size >= LEAST_SIZE)?;
        let buffer = self.with_state(|state| {
            let place = state.free.iter().position(|buffer| 8 * buffer.words.len() == size);
            state.wanted.extend(place.is_none().then_some(size));
            place.map(|place| state.free.remove(place))
        })??;
        Some(Box::new(Loan { buffer: Some(buffer), ring: self.this.clone() }))
    }
}

impl AsRef<[u64]> for Loan {
    fn as_ref(&self) -> &[u64] {
        // SAFETY: the owner keeps the words alive, `PyBuffer` has checked their alignment, and they
        // are reached only through this loan.
        self.buffer.as_ref().map_or(&[], |buffer| unsafe { buffer.words.as_ref() })
    }
}

impl AsMut<[u64]> for Loan {
    fn as_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `as_ref`, and the array is writable.
        self.buffer.as_mut().map_or(&mut [], |buffer| unsafe { buffer.words.as_mut() })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(ring) = self.ring.upgrade() {
            ring.with_state(|state| state.free.extend(self.buffer.take()));
        }
    }
}
