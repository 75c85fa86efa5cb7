//! Raises the library's errors as the classes of `recshard._errors`, and warns of damage.

use std::fmt::Display;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use recshard::{ErrorKind, Gap};

/// Only the first few gaps of an iterator are warned of.
pub const MAX_WARNINGS: usize = 10;

/// Lets `?` carry both kinds of error, also where the GIL is not held.
pub enum Failure {
    Library(recshard::Error),
    Python(Box<PyErr>),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<recshard::Error> for Failure {
    fn from(error: recshard::Error) -> Self {
        Self::Library(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => *error,
            Failure::Library(error) => {
                Python::attach(|py| convert(py, &error).unwrap_or_else(|e| e))
            }
        }
    }
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    crate::shutdown::protect_thread();
    py.import("recshard._errors")?.getattr(name)
}

fn range(py: Python<'_>, range: std::ops::Range<u64>) -> PyResult<Bound<'_, PyAny>> {
    py.import("builtins")?.call_method1("range", (range.start, range.end))
}

fn convert(py: Python, error: &recshard::Error) -> PyResult<PyErr> {
    let name = match error.kind() {
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Io if error.io_error().map(io::Error::kind) == Some(io::ErrorKind::NotFound) => {
            "NotFoundError"
        }
        ErrorKind::Io | ErrorKind::Busy => "StorageError",
        ErrorKind::Changed => "ChangedError",
        ErrorKind::InvalidRecord | ErrorKind::TooLarge => "RecordError",
        ErrorKind::OutOfRange => "OutOfRangeError",
        ErrorKind::InvalidArgument => "ArgumentError",
        ErrorKind::AlreadyExists => "ExistsError",
        _ => "Error",
    };
    let raised = class(py, name)?.call1((error.to_string(),))?;
    raised.setattr("file", error.file())?;
    raised.setattr("offset", error.offset())?;
    raised.setattr("records", error.records().map(|records| range(py, records)).transpose()?)?;
    Ok(PyErr::from_value(raised))
}

/// An error of the class `name` that the binding itself has found.
#[cold]
pub fn new(name: &str, message: impl Display) -> Failure {
    let raised =
        Python::attach(|py| class(py, name)?.call1((message.to_string(),)).map(PyErr::from_value));
    raised.unwrap_or_else(|error| error).into()
}

pub fn argument(message: impl Display) -> Failure {
    new("ArgumentError", message)
}

pub fn gaps_to_python<'py>(py: Python<'py>, gaps: &[Gap]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let convert = |gap: &Gap| {
        let (bytes, records) = (range(py, gap.bytes.clone())?, range(py, gap.records.clone())?);
        class(py, "Gap")?.call1((&gap.file, bytes, records, gap.open_ended, &gap.cause))
    };
    gaps.iter().map(convert).collect()
}

/// Warns of the gaps beyond the first `warned`, and counts them in. Also warns of rebuilt files.
pub fn warn_of_gaps(py: Python, gaps: &[Gap], warned: &mut usize) -> PyResult<()> {
    for gap in gaps.iter().take(MAX_WARNINGS).skip(*warned) {
        *warned += 1;
        warn_of_damage(py, format!("lost: {gap}"))?;
    }
    warn_of_rebuilt(py)
}

/// Likewise for the records that could not be decoded.
pub fn warn_of_failures(
    py: Python,
    failures: &[(u64, recshard::Error)],
    warned: &mut usize,
) -> PyResult<()> {
    for (_, error) in failures.iter().take(MAX_WARNINGS).skip(*warned) {
        *warned += 1;
        warn_of_damage(py, format!("lost: {error}"))?;
    }
    Ok(())
}

/// Ends a pass with the count of the records that it has skipped, unless one warning has said all.
pub fn warn_of_total(py: Python, skipped: u64) -> PyResult<()> {
    if skipped < 2 {
        return Ok(());
    }
    warn_of_damage(py, format!("this pass has skipped {skipped} damaged records"))
}

fn warn_of_damage(py: Python, message: String) -> PyResult<()> {
    py.import("warnings")?.call_method1("warn", (message, class(py, "DamageWarning")?)).map(drop)
}

/// The warnings about files that are read from parity. The reading threads must not take the GIL, so
/// these wait here until a call returns to Python.
static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());
static IS_ANY_WAITING: AtomicBool = AtomicBool::new(false);

pub fn note_rebuilt(fault: &recshard::Error) {
    // The lock is only tried, since a fork may have copied it while it was held.
    for _ in 0..1000 {
        if let Ok(mut waiting) = WAITING.try_lock() {
            waiting.push(fault.to_string());
            return IS_ANY_WAITING.store(true, Ordering::Release);
        }
        std::thread::yield_now();
    }
}

#[inline]
pub fn is_any_warning_waiting() -> bool {
    IS_ANY_WAITING.load(Ordering::Acquire)
}

#[inline]
pub fn warn_of_rebuilt(py: Python) -> PyResult<()> {
    if is_any_warning_waiting() { warn_of_waiting(py) } else { Ok(()) }
}

#[cold]
fn warn_of_waiting(py: Python) -> PyResult<()> {
    let take = |mut waiting: std::sync::MutexGuard<Vec<String>>| {
        IS_ANY_WAITING.store(false, Ordering::Release);
        std::mem::take(&mut *waiting)
    };
    let messages = WAITING.try_lock().map(take).unwrap_or_default();
    messages.into_iter().try_for_each(|message| warn_of_damage(py, message))
}
