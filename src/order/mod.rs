//! The order of an epoch, as pure arithmetic. `SPEC.md` defines it, and saved states rely on it.

pub(crate) mod by_length;
pub(crate) mod lanes;
pub(crate) mod mixture;
mod periodic_mixture;
pub(crate) mod permutation;
pub(crate) mod planned_batches;
pub(crate) mod share;
pub(crate) mod weights;
pub(crate) mod windows;

use crate::format::hash::mix;

/// The key for part `number` of whatever `key` is for.
#[inline]
pub fn derive(key: u64, number: u64) -> u64 {
    mix(mix(key) ^ number)
}
