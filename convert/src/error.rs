//! The error that ends a conversion or an export.

use std::sync::Arc;
use std::{fmt, io};

/// The result of a conversion or an export.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in classes that call for different reactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input is damaged or invalid, or a record does not fit the output format.
    Data,
    /// The options or the inputs ask for something that cannot be done.
    Usage,
    /// Something could not be read or stored, or memory ran out. The data may be fine.
    Io,
    /// The writer that was given to an exporter failed.
    Output,
    /// The [`Cancel`](recshard::Cancel) flag was set.
    Cancelled,
}

/// A failure. Its message names the input, the place in it and the remedy, where they are known.
///
/// The message may quote the input, so escape it before it goes to a terminal.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    io: Option<Arc<io::Error>>,
    library: Option<recshard::Error>,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that the operating system or an exporter's writer gave, if that is the cause.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_deref()
    }

    /// The error from reading or writing a dataset, if that is the cause.
    pub fn library_error(&self) -> Option<&recshard::Error> {
        self.0.library.as_ref()
    }

    #[cold]
    fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new(Details { kind, message, io: None, library: None }))
    }

    pub(crate) fn data(message: String) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn usage(message: String) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn io(message: String) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    pub(crate) fn at_line(name: &str, line: u64, problem: impl fmt::Display) -> Self {
        Self::data(format!("{name}: line {line}: {problem}"))
    }

    pub(crate) fn reading(name: impl fmt::Display, cause: io::Error) -> Self {
        Self::io(format!("{name}: cannot read: {cause}")).caused_by(cause)
    }

    pub(crate) fn writing(cause: io::Error) -> Self {
        Self::new(ErrorKind::Output, format!("cannot write: {cause}")).caused_by(cause)
    }

    pub(crate) fn caused_by(mut self, cause: io::Error) -> Self {
        self.0.io = Some(Arc::new(cause));
        self
    }

    /// Keeps the cause, but gives it the kind `Io` and another message.
    pub(crate) fn into_io(mut self, message: &str) -> Self {
        (self.0.kind, self.0.message) = (ErrorKind::Io, message.into());
        self
    }

    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message.insert_str(0, &format!("{place}: "));
        self
    }

    pub(crate) fn with_suffix(mut self, suffix: &str) -> Self {
        self.0.message.push_str(suffix);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<recshard::Error> for Error {
    fn from(cause: recshard::Error) -> Self {
        use recshard::ErrorKind as Kind;
        let kind = match cause.kind() {
            Kind::Io | Kind::Changed | Kind::Busy => ErrorKind::Io,
            Kind::InvalidArgument | Kind::OutOfRange | Kind::AlreadyExists => ErrorKind::Usage,
            Kind::Cancelled => ErrorKind::Cancelled,
            _ => ErrorKind::Data,
        };
        let mut error = Self::new(kind, cause.to_string());
        error.0.library = Some(cause);
        error
    }
}
