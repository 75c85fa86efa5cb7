//! General tools that know nothing of the format: buffers that report a lack of memory, a thread
//! pool, cancellation, fork detection and small lookup structures. They use only `error`.

pub(crate) mod buffer;
pub(crate) mod cancel;
pub(crate) mod choice;
pub(crate) mod external_sort;
pub(crate) mod gcd;
pub(crate) mod idle_threads;
pub(crate) mod index_set;
pub(crate) mod pool;
pub(crate) mod prefetch;
pub(crate) mod process;
pub(crate) mod range_index;
pub(crate) mod slice;
pub(crate) mod stored_bytes;
pub(crate) mod try_cache;
