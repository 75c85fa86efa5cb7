//! The readers of the input formats. Each turns one [`Source`](crate::input::Source), or a group of
//! them, into records. To add a format, give it a file here that defines a [`Format`], and a line
//! in [`ALL`].
//!
//! Detection, `--from`, the help and `convert_files` then know it. Add a fuzz target too. An option
//! is a field of `Options`, a flag of that name in the command, and a line in `options/scope.rs`
//! that says what it applies to.

mod arrays;
#[cfg(feature = "arrow")]
mod arrow;
#[cfg(feature = "arrow")]
mod batches;
pub mod dataset;
pub mod foreign;
mod frames;
mod json_array;
mod json_records;
mod jsonl;
mod lines;
pub mod loaders;
mod mxnet;
mod paddle;
#[cfg(feature = "parquet")]
pub mod parquet;
mod pickle;
pub mod region;
#[cfg(feature = "arrow")]
mod row_queue;
mod tables;
pub mod tfrecord;
pub mod webdataset;
pub mod zip_member;

use crate::input::Format;

/// Every input format. Of two that suit an input equally well, the earlier is chosen.
const ALL: &[Format] = &[
    jsonl::FORMAT,
    json_array::FORMAT,
    lines::FORMAT,
    frames::FORMAT,
    pickle::FORMAT,
    paddle::FORMAT,
    dataset::FORMAT,
    tfrecord::FORMAT,
    mxnet::FORMAT,
    webdataset::FORMAT,
    arrays::NPY,
    arrays::NPZ,
    arrays::IDX,
    #[cfg(feature = "parquet")]
    parquet::FORMAT,
    #[cfg(feature = "arrow")]
    arrow::FORMAT,
    tables::TSV,
    tables::CSV,
    tables::WHITESPACE,
];

/// The formats that [`convert`](crate::convert) reads.
pub fn all() -> impl DoubleEndedIterator<Item = &'static Format> {
    ALL.iter()
}

/// The format of this name.
pub fn find(name: &str) -> Option<&'static Format> {
    all().find(|format| format.name == name)
}

/// Lists the formats' names, for messages.
pub(crate) fn names() -> String {
    Vec::from_iter(all().map(|format| format.name)).join(", ")
}
