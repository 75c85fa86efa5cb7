//! The library's own stages: batches with arrays of numeric or decoded fields, the lengths of a field,
//! the search for its values, and the digest.

pub(crate) mod batch;
pub(crate) mod buffer_ring;
pub(crate) mod columns;
pub(crate) mod decode;
pub(crate) mod digest;
pub(crate) mod find;
mod form;
pub(crate) mod lengths;
pub(crate) mod number;
pub(crate) mod padding;
mod stack;
pub(crate) mod stacker;
pub(crate) mod tensor;
