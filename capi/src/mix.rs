//! Mixes, which draw from several datasets in given shares.

use std::ffi::{c_char, c_int};

use recshard::Mix;

use crate::dataset::DatasetHandle;
use crate::iterators::{EpochHandle, create_epoch};
use crate::pointers::{create, destroy, exclusive, shared, slice};
use crate::status::guard;
use crate::views::datasets;

/// Datasets with their weights. Threads may share one while none of them changes it.
pub struct MixHandle(Mix);

/// Starts a mix of `count` datasets, which must have one encoding and may be closed afterwards. At
/// first the weights are their lengths, and the mix's length is their sum. The caller owns `*out`,
/// and frees it with `recshard_mix_free`. Threads may share the datasets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_mix_create(
    sources: *const *const DatasetHandle,
    count: usize,
    out: *mut *mut MixHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out, || Ok(MixHandle(Mix::new(datasets(sources, count, "sources")?)?)))
    })
}

/// Gives each of the `count` sources its weight, once all the ranks together have had `position`
/// records. Call it with 0, and again for each later phase. An error leaves the mix as it was. One
/// thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_mix_set_weights(
    mix: *mut MixHandle,
    position: u64,
    weights: *const f64,
    count: usize,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (mix, weights) = unsafe { (exclusive(mix, "mix")?, slice(weights, count, "weights")?) };
        mix.0 = mix.0.clone().weights(position, weights)?;
        Ok(())
    })
}

/// Sets how many records an epoch has, for all the ranks together. A source that runs out starts
/// again in a new order. An error leaves the mix as it was. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_mix_set_length(mix: *mut MixHandle, length: u64) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let mix = unsafe { exclusive(mix, "mix")? };
        mix.0 = mix.0.clone().length(length)?;
        Ok(())
    })
}

/// Like `recshard_epoch_create`, for a mix. The `number` of a sample counts through the sources one
/// after another, as in their `recshard_concat`. Changing or freeing the mix does not affect the
/// epoch. Threads may share the mix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_mix_epoch(
    mix: *const MixHandle,
    options: *const *const c_char,
    out: *mut *mut EpochHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe { create_epoch(options, out, |options| Ok(shared(mix, "mix")?.0.epoch(options)?)) }
}

/// Frees a mix, which no other thread may be using. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_mix_free(mix: *mut MixHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(mix) }
}
