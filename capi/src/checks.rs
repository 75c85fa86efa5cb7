//! Validates, protects and restores a dataset.

use std::ffi::{c_char, c_int};

use recshard::{Error, OpenOptions};

use crate::pointers::{self, text};
use crate::status::{Result, guard};

fn first_of(problems: Vec<Error>) -> Result {
    problems.into_iter().next().map_or(Ok(()), |problem| Err(problem.into()))
}

/// Checks every byte of the dataset and of its parity, and fails with the first problem. Any thread
/// may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_validate(path: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let path = unsafe { pointers::path(path)? };
        first_of(OpenOptions::new().validate(path, |_, _| {})?.problems)
    })
}

/// Stores `parity`, a share such as "10%", beside the dataset. Reads then go on past damage, and
/// write a warning to standard error. Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_protect(path: *const c_char, parity: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let (path, share) = unsafe { (pointers::path(path)?, text(parity, "parity")?.parse()?) };
        Ok(OpenOptions::new().protect(path, share, |_, _| {}).map(drop)?)
    })
}

/// Puts the dataset's damaged files back from its parity. If some are beyond that, it restores the
/// others and fails with the first. Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_restore(path: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let path = unsafe { pointers::path(path)? };
        first_of(OpenOptions::new().restore(path, |_, _| {})?.unrestored)
    })
}
