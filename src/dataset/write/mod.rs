//! Turns a stream of records into shards: it shuffles them if asked, decides where each shard ends,
//! and hands the finished shards to a destination from `publish`.

mod pipeline;
pub(crate) mod reservation;
pub(crate) mod sealed;
mod shuffle_buffer;
pub(crate) mod writer;
