//! What every reader is written against: the [`Source`] that it reads, the [`Sink`] that takes its
//! records, and the [`Format`] that describes it. Nothing here knows any particular format.

mod blocks;
mod each_record;
mod format;
mod group;
mod left_out;
mod recording;
mod sink;
mod source;
mod workers;

pub use blocks::{BlockParser, parse_in_blocks};
pub use each_record::EachRecord;
pub use format::{Confidence, Family, Format, Reader};
pub use group::Group;
pub use left_out::LeftOut;
pub use sink::Sink;
pub use source::{Head, NOT_UTF8, Source, cannot_copy};
pub use workers::Workers;
