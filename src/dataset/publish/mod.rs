//! The destinations of a writer: a local folder, a prefix in an object store, or a job's part. Each
//! keeps new shards out of sight, and then makes the whole dataset visible in one step or not at
//! all.

pub(crate) mod append;
pub(crate) mod destination;
pub(crate) mod kept;
pub(crate) mod local;
#[cfg(feature = "object-store")]
pub(crate) mod object_store;
pub(crate) mod resumable;
pub(crate) mod revision;
mod side_files;
pub(crate) mod staging;
pub(crate) mod unpublished;
