//! The C interface. It converts pointers, values and errors, and leaves the format to the library.
//!
//! # Safety
//! Every function has the contract at the top of `include/recshard.h`: each pointer is null or valid
//! for what its function does with it, and no handle is used after it is freed, or by two threads at
//! once where its function forbids that. The unsafe blocks here rest on that contract alone.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![expect(clippy::missing_safety_doc, reason = "the contract above holds for every function")]

pub mod arrow;
pub mod batch;
pub mod checks;
pub mod dataset;
pub mod fields;
pub mod iterators;
pub mod mix;
mod options;
mod pointers;
pub mod status;
pub mod typed_batches;
pub mod views;
pub mod writer;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The text is static. Any thread may call this.
#[unsafe(no_mangle)]
pub extern "C" fn recshard_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
