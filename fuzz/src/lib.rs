//! What the fuzz targets do. Each takes the fuzzer's bytes, and panics if a promise is broken.

mod allocator;
pub mod cleanup;
pub mod containers;
mod damage;
pub mod delta;
pub mod fields;
pub mod image;
pub mod json_fields;
pub mod keys;
pub mod lengths;
pub mod manifest;
pub mod model;
pub mod packed;
pub mod paddle;
pub mod parity;
pub mod parsers;
mod reading;
pub mod recover;
mod reseal;
pub mod shard;
pub mod tree;
pub mod view;
