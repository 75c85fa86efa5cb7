//! A bounded cache that never blocks.

use std::sync::{Arc, Mutex};

/// Each key has one possible slot. A slot that is in use counts as a miss, so a lock that
/// another thread held during a `fork` cannot hang the child.
pub(crate) struct TryCache<T>(Box<[Slot<T>]>);

type Slot<T> = Mutex<Option<(u128, Arc<T>)>>;

impl<T> TryCache<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self((0..capacity.max(1)).map(|_| Mutex::new(None)).collect())
    }

    pub(crate) fn has(&self, key: u128) -> bool {
        self.get_or_make(key, || Err(())).is_ok()
    }

    /// Empties the slot of `key`, unless another thread is using it.
    pub(crate) fn remove(&self, key: u128) {
        if let Ok(mut entry) = self.0[key as usize % self.0.len()].try_lock() {
            *entry = None;
        }
    }

    pub(crate) fn get_or_make<E>(
        &self,
        key: u128,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let slot = &self.0[key as usize % self.0.len()];
        if let Ok(entry) = slot.try_lock()
            && let Some((_, value)) = entry.as_ref().filter(|(entry, _)| *entry == key)
        {
            return Ok(Arc::clone(value));
        }
        let value = Arc::new(make()?);
        if let Ok(mut entry) = slot.try_lock() {
            *entry = Some((key, Arc::clone(&value)));
        }
        Ok(value)
    }
}
