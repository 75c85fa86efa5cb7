//! Reed-Solomon parity in side files, and the bytes that it gives back. All of this works on blocks
//! of files and knows nothing of records, so whoever takes rebuilt bytes checks them as any others.

pub(crate) mod block_store;
pub(crate) mod check;
mod code;
pub(crate) mod discover;
pub(crate) mod hashing_file;
pub(crate) mod healed;
pub(crate) mod healer;
pub(crate) mod manifest_copy;
pub(crate) mod plan;
mod rebuild;
pub(crate) mod set;
pub(crate) mod shard_files;
pub(crate) mod share;
mod stored_file;
pub(crate) mod update;
mod write;
