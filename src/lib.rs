//! Checksummed, seekable record shards for training data.

mod format;

pub use format::encoding::Encoding;
