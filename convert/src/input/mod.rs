//! What every reader is written against: the [`Source`] that it reads, the [`Sink`] that takes its
//! records, and the [`Format`] that describes it. Nothing here knows any particular format.

mod blocks;
mod checkpoints;
mod format;
mod group;
mod left_out;
mod recording;
mod report;
mod sink;
mod source;
mod workers;

pub use blocks::{BlockParser, parse_in_blocks};
pub use checkpoints::Checkpoints;
pub use format::{Confidence, Family, Format, Reader};
pub use group::Group;
pub use left_out::LeftOut;
pub use report::Report;
pub use sink::{Demand, EachRecord, Sink};
pub use source::{Head, NOT_UTF8, Source, cannot_copy};
pub use workers::Workers;
