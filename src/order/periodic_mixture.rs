//! Version 1 of a mix's order, which a state of that version has followed up to its position.
//!
//! Its pattern of sources is periodic, and so falls in step with ranks and lanes. An epoch only
//! uses it to work out which records such a state has seen.

use super::lanes::{Lane, LanePlace, lane_len};

/// How many of the first `items` of `lane` go to the half of the sources that weighs `first` of `all`.
#[inline]
pub(super) fn to_first_half(first: u64, all: u64, lane: Lane, items: u64) -> u64 {
    let (first, all) = (u128::from(first), u128::from(all));
    let rounding = all * u128::from(2 * lane.number + 1) / u128::from(2 * lane.of);
    ((u128::from(items) * first + rounding) / all) as u64
}

/// How many records `lane` takes in each pass over a source of `len` records.
pub(super) fn pass_len(len: u64, lane: Lane) -> u64 {
    let of = lane.of.min(len);
    lane_len(len, of, lane.number % of)
}

/// The place in a source of `len` records from which `lane` takes one, after `count` others.
pub(super) fn place(len: u64, lane: Lane, count: u64) -> LanePlace {
    let (own_lane, each) = (lane.number % lane.of.min(len), pass_len(len, lane));
    LanePlace { pass: count / each, lane: own_lane, item: count % each, is_rotated: false }
}
