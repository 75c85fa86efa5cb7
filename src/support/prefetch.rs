//! Prefetches memory, so that cache misses overlap. A hint never faults.

#[inline]
fn hint(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address changes nothing that a
    // program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline]
pub(crate) fn prefetch_range(start: *const u8, len: usize) {
    (0..len).step_by(64).chain(len.checked_sub(1)).for_each(|at| hint(start.wrapping_add(at)));
}

#[inline]
pub(crate) fn prefetch_all(bytes: &[u8]) {
    prefetch_range(bytes.as_ptr(), bytes.len());
}

/// Prefetches at these byte `distances` from the start of `items`, even beyond their end.
#[inline]
pub(crate) fn prefetch_beyond<T, const N: usize>(items: &[T], distances: [usize; N]) {
    for distance in distances {
        hint(items.as_ptr().cast::<u8>().wrapping_add(distance));
    }
}
