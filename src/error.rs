//! The one error type, and the gaps that damage leaves.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

/// The result of any recshard operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in classes that call for different reactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Stored bytes are wrong, cut off, missing or not recshard's. The only kind that
    /// [`skip_damaged`](crate::OpenOptions::skip_damaged) reads around.
    Corrupt,
    /// Storage failed or refused. The data may be fine.
    Io,
    /// The dataset was replaced while in use. Open it again.
    Changed,
    /// The data is whole, but needs a newer recshard.
    Unsupported,
    /// A record is not a valid value of the type or encoding asked for.
    InvalidRecord,
    /// A size exceeds a limit of the format, or the memory available.
    TooLarge,
    /// A record number lies beyond the end of the dataset.
    OutOfRange,
    /// An option or argument cannot be used.
    InvalidArgument,
    /// There is already a dataset at the destination.
    AlreadyExists,
    /// Another writer is at work on the destination.
    Busy,
    /// A [`Cancel`](crate::Cancel) flag was set.
    Cancelled,
}

/// A failure, with the file, byte offset and record numbers where they are known.
///
/// It converts into an [`io::Error`] of a fitting kind, and back from that without loss.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    offset: Option<u64>,
    records: Option<Range<u64>>,
    open_ended: bool,
    remedy: Option<&'static str>,
    io: Option<Arc<io::Error>>,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The path or URL of the file concerned.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// Where in the file the faulty region starts.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The numbers of the records concerned. If a cut hides how many were lost, this is the
    /// empty range at the first of them.
    pub fn records(&self) -> Option<Range<u64>> {
        self.0.records.clone()
    }

    /// What is wrong, without the place. `Display` gives place, message and remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The error that storage gave, for [`ErrorKind::Io`].
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_deref()
    }

    #[cold]
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            file: None,
            offset: None,
            records: None,
            open_ended: false,
            remedy: None,
            io: None,
        }))
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn changed() -> Self {
        let message = "was replaced or removed while in use; open the dataset again";
        Self::new(ErrorKind::Changed, message)
    }

    /// `action` completes "cannot …". An `Error` inside the `io::Error` comes back as it was.
    #[cold]
    pub(crate) fn io(action: &str, error: io::Error) -> Self {
        Self::from_io(&format!("cannot {action}: "), error)
    }

    fn from_io(context: &str, error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            let mut ours = Self::new(ErrorKind::Io, format!("{context}{error}"));
            ours.0.io = Some(Arc::new(error));
            ours
        })
    }

    /// Names the file, unless a lower layer already has.
    pub(crate) fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(crate) fn for_records(mut self, records: Range<u64>) -> Self {
        self.0.records = Some(records);
        self
    }

    /// Says that the fault costs the records of `gap`.
    pub(crate) fn losing(mut self, gap: &Gap) -> Self {
        self.0.open_ended = gap.open_ended;
        self.for_records(gap.records.clone())
    }

    pub(crate) fn with_remedy(mut self, remedy: &'static str) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Says that parity can undo the fault.
    pub(crate) fn restorable(self) -> Self {
        self.with_remedy("run `recshard restore`, which rebuilds it from the dataset's parity")
    }

    pub(crate) fn is_corrupt(&self) -> bool {
        self.kind() == ErrorKind::Corrupt
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
    }
}

pub(crate) const RESTORE_OR_REPAIR: &str =
    "restore the file from a copy, or save what is intact with `recshard repair`";

impl std::error::Error for Error {
    /// The error that storage gave, as from [`io_error`](Self::io_error).
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.io_error()?)
    }
}

/// The result is never `Interrupted`, which `read_exact` and the like would retry without end.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Io => match error.io_error().map(Self::kind) {
                None | Some(io::ErrorKind::Interrupted) => io::ErrorKind::Other,
                Some(kind) => kind,
            },
            ErrorKind::Corrupt | ErrorKind::InvalidRecord => io::ErrorKind::InvalidData,
            ErrorKind::OutOfRange | ErrorKind::InvalidArgument => io::ErrorKind::InvalidInput,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::TooLarge => io::ErrorKind::FileTooLarge,
            ErrorKind::AlreadyExists => io::ErrorKind::AlreadyExists,
            ErrorKind::Busy => io::ErrorKind::ResourceBusy,
            ErrorKind::Changed | ErrorKind::Cancelled => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// An [`Error`] inside comes back as it was. Anything else has the kind [`ErrorKind::Io`].
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from_io("", error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = self.file() {
            write!(f, "{file}: ")?;
        }
        if let Some(offset) = self.offset() {
            write!(f, "byte {offset}: ")?;
        }
        if let Some(records) = &self.0.records {
            write_records(f, records, self.0.open_ended)?;
        }
        f.write_str(self.message())?;
        self.0.remedy.map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

fn write_records(f: &mut fmt::Formatter<'_>, records: &Range<u64>, open: bool) -> fmt::Result {
    match records.end - records.start {
        _ if open => write!(f, "records from {} on: ", records.start),
        0 => Ok(()),
        1 => write!(f, "record {}: ", records.start),
        _ => write!(f, "records {}..{}: ", records.start, records.end),
    }
}

/// Records that damage has made unreadable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The path or URL of the shard.
    pub file: String,
    /// The region of the file that holds the damage.
    pub bytes: Range<u64>,
    /// The numbers, in the dataset, of the lost records.
    pub records: Range<u64>,
    /// Whether an unknown number of records is lost from `records.start` on. That happens when
    /// a shard is cut or missing and no manifest gives its count.
    pub open_ended: bool,
    /// What is wrong.
    pub cause: String,
}

impl Gap {
    /// How many records are known to be lost.
    pub fn lost(&self) -> u64 {
        self.records.end - self.records.start
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: bytes {}..{}: ", self.file, self.bytes.start, self.bytes.end)?;
        write_records(f, &self.records, self.open_ended)?;
        f.write_str(&self.cause)
    }
}

impl From<Gap> for Error {
    fn from(gap: Gap) -> Self {
        let error = Self::corrupt(&gap.cause).in_file(&gap.file).at(gap.bytes.start);
        error.losing(&gap).with_remedy(RESTORE_OR_REPAIR)
    }
}
