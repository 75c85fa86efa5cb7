//! Buffers that the arrays of batches take in turn.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

/// A smaller array gains nothing from a buffer: it is as quick to allocate, and to copy to a device.
const LEAST_SIZE: usize = 64 << 10;
/// A ring that allocates its own buffers keeps this many free ones at most.
const MAX_SPARES: usize = 4;

/// The memory of an array. It is words, so that elements of any type are aligned.
pub trait TensorBuffer: AsRef<[u64]> + AsMut<[u64]> + Send + Sync + 'static {}

impl<T: AsRef<[u64]> + AsMut<[u64]> + Send + Sync + 'static> TensorBuffer for T {}

/// Buffers of the caller's, such as pinned ones, for [`BatchOptions::buffers`](crate::BatchOptions::buffers).
/// Clones share them.
///
/// Each is lent to one [`Tensor`](crate::Tensor) at a time, and is free again when that is dropped. An
/// array that finds none free gets ordinary memory, and so does one of less than 64 KiB.
///
/// ```
/// let ring = recshard::BufferRing::new();
/// // After each batch, so that the ring grows until no buffer is missed:
/// for size in ring.take_wanted() {
///     ring.add(vec![0_u64; size / 8]);
/// }
/// ```
#[derive(Clone, Default)]
pub struct BufferRing(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether it allocates what it misses. That spares a large array the page faults of new memory.
    allocates: bool,
}

#[derive(Default)]
struct State {
    free: Vec<Box<dyn TensorBuffer>>,
    wanted: Vec<usize>,
}

/// A buffer that an array has.
pub(super) struct Loan {
    buffer: Option<Box<dyn TensorBuffer>>,
    ring: Weak<Shared>,
}

impl BufferRing {
    /// A ring with no buffers yet.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn allocating() -> Self {
        Self(Arc::new(Shared { allocates: true, ..Shared::default() }))
    }

    /// The size in bytes of each buffer that was missed since the last call. Sizes are powers of two,
    /// so that padded batches of many shapes share a few buffers.
    pub fn take_wanted(&self) -> Vec<usize> {
        self.0.with_state(|state| std::mem::take(&mut state.wanted)).unwrap_or_default()
    }

    /// Adds a buffer, which has exactly one of those sizes.
    pub fn add(&self, buffer: impl TensorBuffer) {
        self.0.with_state(|state| state.free.push(Box::new(buffer)));
    }

    /// A buffer of at least `size` bytes, which holds what it last did.
    pub(super) fn lend(&self, size: usize) -> Option<Loan> {
        let words = size.checked_next_power_of_two().filter(|_| size >= LEAST_SIZE)? / 8;
        let free = self.0.with_state(|state| {
            let place = state.free.iter().position(|buffer| (**buffer).as_ref().len() == words);
            state.wanted.extend((place.is_none() && !self.0.allocates).then_some(8 * words));
            place.map(|place| state.free.remove(place))
        })?;
        let buffer = match free {
            None if self.0.allocates => Box::new(bytemuck::try_zeroed_vec::<u64>(words).ok()?),
            free => free?,
        };
        Some(Loan { buffer: Some(buffer), ring: Arc::downgrade(&self.0) })
    }
}

impl Shared {
    /// The lock is only tried, since a fork may have copied it while it was held.
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        const TRIES: usize = 1000;
        let try_lock = |_| self.state.try_lock().inspect_err(|_| std::thread::yield_now()).ok();
        (0..TRIES).find_map(try_lock).map(|mut state| work(&mut state))
    }
}

impl PartialEq for BufferRing {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for BufferRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferRing").finish_non_exhaustive()
    }
}

impl Loan {
    pub(super) fn words(&self) -> &[u64] {
        self.buffer.as_deref().map_or(&[], AsRef::as_ref)
    }

    pub(super) fn words_mut(&mut self) -> &mut [u64] {
        self.buffer.as_deref_mut().map_or(&mut [], AsMut::as_mut)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(ring) = self.ring.upgrade() else { return };
        ring.with_state(|state| {
            let has_room = !ring.allocates || state.free.len() < MAX_SPARES;
            state.free.extend(self.buffer.take_if(|_| has_room));
        });
    }
}
