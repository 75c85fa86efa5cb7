//! Reed-Solomon parity in side files, and the bytes that it gives back. All of this works on blocks
//! of files and knows nothing of records, so whoever takes rebuilt bytes checks them as any others.

pub(crate) mod block_store;
pub(crate) mod check;
mod code;
pub(crate) mod folder;
pub(crate) mod healer;
pub(crate) mod manifest_copy;
pub(crate) mod plan;
pub(crate) mod rebuild;
pub(crate) mod set;
pub(crate) mod shard_files;
pub(crate) mod write;
