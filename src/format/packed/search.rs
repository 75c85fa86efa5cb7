//! Searches through a column's codes, with the vector instructions that the processor has.

use std::ops::RangeInclusive;

use multiversion::multiversion;

/// From the least to the greatest of the `codes` that are not `skipped`. It is empty if there are none.
#[multiversion(targets = "simd")]
pub(super) fn span(codes: &[u64], skipped: &[bool]) -> RangeInclusive<u64> {
    let (mut least, mut most) = (u64::MAX, 0);
    for (&code, &is_skipped) in codes.iter().zip(skipped) {
        let mask = u64::from(is_skipped).wrapping_neg();
        (least, most) = (least.min(code | mask), most.max(code & !mask));
    }
    least..=most
}

/// The rows whose code is not in `window`, in order.
#[multiversion(targets = "simd")]
pub(super) fn rows_outside(codes: &[u64], window: &RangeInclusive<u64>) -> Vec<usize> {
    let (start, end, mut rows) = (*window.start(), *window.end(), Vec::new());
    for (block, first) in codes.chunks(64).zip((0..).step_by(64)) {
        let mut found = 0_u64;
        for (place, &code) in block.iter().enumerate() {
            found |= u64::from((code < start) | (code > end)) << place;
        }
        while found != 0 {
            rows.push(first + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
    rows
}
