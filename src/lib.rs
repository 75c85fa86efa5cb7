//! Checksummed, seekable record shards for training data.
//!
//! A record is any bytes. A [`Writer`] packs records into a folder of shard files, and a
//! [`Dataset`] reads them back in order or by number. No read returns a byte that a checksum
//! has not covered.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("greetings");
//! let mut writer = recshard::Writer::create(&path)?;
//! writer.write("hello")?;
//! writer.write(b"any\0bytes")?;
//! writer.finish()?;
//!
//! let dataset = recshard::Dataset::open(&path)?;
//! assert_eq!(dataset.get(0)?, b"hello");
//! for record in &dataset {
//!     println!("{} bytes", record?.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`WriteOptions`] and [`OpenOptions`] hold the settings. [`ShardWriter`] and [`StreamReader`]
//! write and read one shard over any stream. An [`Epoch`] is one rank's shuffled pass for
//! training, and a [`Job`] writes one dataset from many processes. The feature `object-store`
//! lets a path be an `s3://`, `gs://`, `az://` or `http(s)://` URL. [`OpenOptions::protect`] adds
//! parity, from which readers and [`OpenOptions::restore`] rebuild what is damaged.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod dataset;
mod error;
mod format;
mod order;
mod parity;
mod pipeline;
mod shard;
mod storage;
mod support;
mod view;

pub use dataset::check::repair::Repaired;
pub use dataset::check::reports::{Protection, Report, Restored};
pub use dataset::index::Indexed;
pub use dataset::job::{Job, Receipt};
pub use dataset::read::ChunkInfo;
pub use dataset::read::open::OpenOptions;
pub use dataset::rewrite::copy::Copied;
pub use dataset::rewrite::delete::{DeleteOptions, Deleted};
pub use dataset::write::reservation::Reservation;
pub use dataset::write::sealed::Sealed;
pub use dataset::write::writer::Writer;
pub use error::{Error, ErrorKind, Gap, Result};
pub use format::MAX_RECORD_SIZE;
pub use format::codec::Compression;
pub use format::encoding::Encoding;
pub use format::fields;
pub use format::hash::Digest;
pub use format::manifest::ShardInfo;
/// The version of the crate whose stores [`OpenOptions::store`] and [`WriteOptions::store`] take.
#[cfg(feature = "object-store")]
pub use object_store;
pub use order::share::Tail;
pub use parity::plan::ParityShare;
pub use pipeline::batches::{BatchOptions, Batches};
pub use pipeline::epoch::{Epoch, Sample};
pub use pipeline::executor::Pipeline;
pub use pipeline::plans::batch_plan::BatchPlan;
pub use pipeline::plans::options::EpochOptions;
pub use pipeline::plans::state::EpochState;
pub use pipeline::records::Records;
pub use pipeline::stage::{RecordFailure, Samples, Stage};
pub use pipeline::stages::batch::TypedBatch;
pub use pipeline::stages::buffer_ring::{BufferRing, TensorBuffer};
pub use pipeline::stages::columns::Columns;
pub use pipeline::stages::decode::FieldDecoder;
pub use pipeline::stages::number::{Number, Scalar};
pub use pipeline::stages::tensor::Tensor;
pub use shard::read::batch::{Batch, BatchIter, MAX_BATCH_RECORDS};
pub use shard::read::stream::StreamReader;
pub use shard::write::options::{IfExists, WriteOptions};
pub use shard::write::shard_writer::ShardWriter;
pub use storage::{ByteSource, SyncWrite};
pub use support::cancel::Cancel;
pub use view::Dataset;
pub use view::base::MAX_VIEW_DEPTH;
pub use view::column::Column;
pub use view::description::Description;
pub use view::diff::{Change, Diff, Difference};
pub use view::join::{JoinOptions, MissingKey, RepeatedKey};
pub use view::mix::Mix;
pub use view::origin::Origin;
pub use view::pack_options::{Overlong, PackOptions};
pub use view::saved::ViewStep;

/// What the other crates of this project share with the library. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::dataset::job::resumable::FinishedPart;
    pub use crate::dataset::publish::append::{Added, Published};
    pub use crate::dataset::publish::resumable::ReaderState;
    pub use crate::dataset::write::reservation::{Difference, Earlier, Resumed, Run, resume};
    pub use crate::format::checkpoint::Request;
    pub use crate::format::fields::build::RowBuilder;
    pub use crate::format::fields::cast;
    pub use crate::format::fields::cells::{CellKind, Cells};
    pub use crate::format::fields::common_type::CommonTypes;
    pub use crate::format::fields::features::{Feature, Features};
    pub use crate::format::fields::schema::{Summary, merge as merge_fields};
    pub use crate::format::fields::shape::{Row, Shape, StoredValue};
    pub use crate::format::hash::mix;
    pub use crate::format::json;
    pub use crate::format::names::is_side_file;
    pub use crate::format::varint;
    pub use crate::order::derive;
    pub use crate::pipeline::batches::Batcher;
    pub use crate::pipeline::stages::padding::check_padded_size;
    pub use crate::shard::read::batch::check_batch_size;
    pub use crate::storage::glob::expand_glob;
    pub use crate::storage::location::{absolute, local_path, pin_commits, without_revision};
    #[cfg(feature = "object-store")]
    pub use crate::storage::remote::{
        listings::{Listed, Listings},
        object::Download,
    };
    pub use crate::support::buffer::try_reserve;
    pub use crate::support::pool::{Pool, Task};
    pub use crate::support::process::threads;
    pub use crate::view::map::blocks::{Block, Blocks, check_map_losses};
    pub use crate::view::map::merge::Merge;
    pub use crate::view::map::options::{MapOptions, map_parts};
    pub use crate::view::map::part::PartWriter;
    pub use crate::view::map::{MapPlan, MapRun};
}

/// For types whose insides are threads and buffers.
macro_rules! opaque_debug {
    ($($name:ident $(<$inner:ident $(: $bound:path)?>)?),*) => {$(
        impl$(<$inner $(: $bound)?>)? std::fmt::Debug for $name$(<$inner>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Pipeline<S: Stage>, Batches, Epoch, Records, Reservation, Sealed, Writer, ShardWriter<W: std::io::Write>, StreamReader<R>);

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
