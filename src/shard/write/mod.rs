//! Writes one shard. The chunker gathers records into chunks, which are encoded on all cores, and
//! the file writer lays those out with the index and the footer. Where the bytes go is up to the
//! caller.

pub(crate) mod chunk_encode;
pub(crate) mod chunker;
pub(crate) mod dictionary_training;
pub(crate) mod options;
pub(crate) mod shard_writer;
