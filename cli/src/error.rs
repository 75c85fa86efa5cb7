//! The error that ends a command, and its exit status.

use std::borrow::Borrow;
use std::{fmt, io};

use recshard_convert::ErrorKind;

use crate::interrupt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command stopped. It carries the exit status.
#[derive(Clone, Debug)]
pub enum Error {
    /// The data is damaged or invalid.
    Data(String),
    /// The command line asks for something that cannot be done.
    Usage(String),
    /// Something could not be read or written.
    Io(String),
    /// The work is done, but records were lost or skipped.
    Incomplete(String),
    /// `diff --exit-code` has found differences, and has printed them.
    Differs,
    /// This signal asked the command to stop.
    Interrupted(u8),
    /// This signal cut a step short, which then failed with this message.
    CutShort(u8, String),
    /// The reader of standard output has closed it, as `head` does. This is no failure.
    OutputClosed,
}

impl Error {
    pub fn status(&self) -> u8 {
        match self {
            Self::OutputClosed => 0,
            Self::Data(_) => 1,
            Self::Usage(_) => 2,
            Self::Io(_) => 3,
            Self::Incomplete(_) => 4,
            Self::Differs => 5,
            Self::Interrupted(signal) | Self::CutShort(signal, _) => 128 + signal,
        }
    }

    pub(crate) fn reading(name: impl fmt::Display, cause: io::Error) -> Self {
        Self::Io(format!("{name}: cannot read: {cause}"))
    }

    pub(crate) fn writing_stdout(cause: impl Borrow<io::Error>) -> Self {
        let cause = cause.borrow();
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Io(format!("cannot write to standard output: {cause}")),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(message)
            | Self::Usage(message)
            | Self::Io(message)
            | Self::CutShort(_, message)
            | Self::Incomplete(message) => f.write_str(message),
            Self::Interrupted(_) => f.write_str("interrupted; nothing was published"),
            Self::Differs => f.write_str("the datasets differ"),
            Self::OutputClosed => f.write_str("standard output was closed"),
        }
    }
}

impl std::error::Error for Error {}

impl From<recshard_convert::Error> for Error {
    fn from(error: recshard_convert::Error) -> Self {
        let message = error.to_string();
        match (error.kind(), interrupt::signal(), error.io_error()) {
            (ErrorKind::Cancelled, Some(signal), _) => Self::Interrupted(signal),
            (_, Some(signal), _) if error.library_error().is_some() => {
                Self::CutShort(signal, message)
            }
            (ErrorKind::Output, _, Some(cause)) => Self::writing_stdout(cause),
            (ErrorKind::Io, ..) => Self::Io(message),
            (ErrorKind::Usage, ..) => Self::Usage(message),
            _ => Self::Data(message),
        }
    }
}

impl From<recshard::Error> for Error {
    fn from(error: recshard::Error) -> Self {
        recshard_convert::Error::from(error).into()
    }
}
