//! Why a value could not be converted.

use std::collections::TryReserveError;
use std::fmt;

/// The result of a conversion.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A value that could not be converted. The caller knows the file and the row, and adds them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The names that lead to the value, outermost first.
    pub path: Vec<String>,
    /// The problem, without the path.
    pub message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The value is malformed, or the other side has no way to hold it.
    Invalid,
    /// The value could be stored as it is, but not as the field that its note describes.
    Mismatch,
    /// There is not enough memory. The value itself may be fine.
    NoMemory,
}

impl Error {
    fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, path: Vec::new(), message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn mismatch(message: impl ToString) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.path.insert(0, name.into());
        self
    }

    /// The library's error, which can name a file and a record. `noun` says what the path leads to.
    pub(crate) fn about(self, noun: &str) -> recshard::Error {
        let kind = match self.kind {
            ErrorKind::NoMemory => recshard::ErrorKind::TooLarge,
            _ => recshard::ErrorKind::InvalidRecord,
        };
        let path = self.path.join(".");
        let place = if self.path.is_empty() { path } else { format!("{noun} '{path}': ") };
        recshard::Error::new(kind, place + &self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for name in &self.path {
            write!(f, "{name}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<recshard::Error> for Error {
    fn from(error: recshard::Error) -> Self {
        match error.kind() {
            recshard::ErrorKind::TooLarge => Self::new(ErrorKind::NoMemory, error),
            _ => Self::invalid(error),
        }
    }
}

impl From<TryReserveError> for Error {
    fn from(error: TryReserveError) -> Self {
        Self::new(ErrorKind::NoMemory, error)
    }
}
