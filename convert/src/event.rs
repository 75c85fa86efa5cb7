//! What a conversion reports while it runs.

use std::fmt;

use crate::error::Error;

/// One report to the callback of [`convert`](crate::convert).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A stage begins.
    Started {
        /// Which stage it is.
        stage: Stage,
        /// How many bytes it will process, if that is known.
        total: Option<u64>,
    },
    /// The current stage has processed this many bytes so far.
    Progress(u64),
    /// The current stage is over.
    Finished,
    /// One of the first ten warnings about the inputs.
    Warning(Warning),
    /// There is an eleventh warning. Neither it nor any later one is reported.
    MoreWarnings,
    /// A bad row was left out, as [`skip_bad`](crate::Options::skip_bad) allows.
    SkippedRow(Error),
}

/// A pass over the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The local inputs are hashed, so that a later run that resumes can tell if they changed.
    Hashing,
    /// The inputs are read to find the type in which the values of each column meet.
    Surveying,
    /// The inputs are read to count their records, so that the shards come out even.
    Counting,
    /// The inputs are read and their records are written.
    Converting,
    /// Records that had to wait on disk are moved into their shards.
    Sharding,
    /// A published dataset is checked, and its parity is written.
    Protecting,
}

/// Something that the user should know, but that does not stop the work.
///
/// The message may quote the input, so escape it before it goes to a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning(pub(crate) String);

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
