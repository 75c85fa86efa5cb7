//! The errors of this crate, which are the library's.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use recshard::{Error, ErrorKind, Result};

pub fn argument(problem: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, problem.to_string())
}

pub fn bad_image(problem: impl Display) -> Error {
    Error::new(ErrorKind::InvalidRecord, problem.to_string())
}

/// For a file of this `format` that its decoder has refused.
pub fn invalid(format: &str, cause: impl Display) -> Error {
    bad_image(format_args!("the {format} file is invalid: {}", cause.to_string().trim()))
}

pub fn cut_short(format: &str) -> Error {
    bad_image(format_args!("the {format} file is cut short"))
}

/// Runs a decoder. A file that makes it panic is one bad image, and must not end the pass.
pub fn catch_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(bad_image("the image is invalid: its decoder has panicked")))
}
