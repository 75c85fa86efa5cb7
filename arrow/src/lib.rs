//! Reads [`recshard`] datasets as Arrow record batches, and writes them from batches.
//!
//! A [`ViewReader`] streams any dataset or view, and [`write()`] stores any stream of batches. No
//! value is changed on the way: one that does not fit is an error.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
//! use recshard::{Dataset, Encoding, WriteOptions};
//! use recshard_arrow::ViewReader;
//!
//! # let folder = tempfile::tempdir()?;
//! let labels: ArrayRef = Arc::new(Int64Array::from(vec![7, 8]));
//! let batch = RecordBatch::try_from_iter([("label", labels.clone())])?;
//! let mut writer = WriteOptions::new().encoding(Encoding::Fields).create(&folder)?;
//! recshard_arrow::write(&mut writer, RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))?;
//! writer.finish()?;
//!
//! for batch in ViewReader::new(&Dataset::open(&folder)?)? {
//!     assert_eq!(batch?.column(0), &labels);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This is the only place where the two sets of types meet. The parts below those two do no I/O:
//!
//! - A [`Note`] describes a column, from the summary of its field.
//! - A [`BatchBuilder`] fills those columns from records.
//! - [`BatchRecords`] turns the rows of any batch into records. With notes it restores what Arrow
//!   cannot say, such as the element type of an array, or that a null was an absent field.

#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod buffers;
#[cfg(feature = "ffi")]
mod c_stream;
mod columns;
mod error;
mod exact;
mod extensions;
mod features;
mod form;
mod json;
mod media;
mod milliseconds;
mod nested;
mod note;
#[cfg(feature = "ffi")]
#[expect(unsafe_code, reason = "it wraps the callbacks of a C stream")]
mod null_arrays;
mod periods;
mod reader;
mod table;
mod tensor;
mod to_arrow;
mod to_fields;
mod writer;

pub use columns::columns;
pub use error::{Error, ErrorKind, Result};
pub use form::Types;
pub use note::Note;
pub use reader::ViewReader;
pub use to_arrow::BatchBuilder;
pub use to_fields::BatchRecords;
pub use writer::{encoding_of, write};

/// What the other crates of this project need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "ffi")]
    pub use crate::c_stream::{ImportedStream, check_for_nul};
    pub use crate::milliseconds::{batch_without_seconds, schema_without_seconds};
    pub use crate::table::Table;
    pub use crate::writer::{TableStream, check_names, write_batch};
}

/// Receives a value that borrows from its maker's temporary buffers.
type Take<'a> = &'a mut dyn FnMut(recshard::fields::Value) -> Result<()>;
