//! Results, and the last error of each thread.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use recshard::{Error, ErrorKind};

/// The call did its work.
pub const RECSHARD_OK: c_int = 0;
/// There is nothing more to read. This is no error, and damage never looks like it.
pub const RECSHARD_END: c_int = 1;
/// Stored bytes are wrong, cut off, missing or not recshard's.
pub const RECSHARD_CORRUPT: c_int = 2;
/// Storage failed or refused, or there is no dataset. The data may be fine.
pub const RECSHARD_IO: c_int = 3;
/// The dataset was replaced while in use. Open it again.
pub const RECSHARD_CHANGED: c_int = 4;
/// The data is whole, but needs a newer recshard.
pub const RECSHARD_UNSUPPORTED: c_int = 5;
/// A record or a value is not valid in its encoding.
pub const RECSHARD_INVALID_RECORD: c_int = 6;
/// A size exceeds a limit of the format, or the memory available.
pub const RECSHARD_TOO_LARGE: c_int = 7;
/// There is no record with that index.
pub const RECSHARD_OUT_OF_RANGE: c_int = 8;
/// A pointer is null, or an argument or option cannot be used.
pub const RECSHARD_INVALID_ARGUMENT: c_int = 9;
/// There is already a dataset at the path.
pub const RECSHARD_ALREADY_EXISTS: c_int = 10;
/// Another writer is at work on the dataset.
pub const RECSHARD_BUSY: c_int = 11;
/// A fault in recshard itself. The handles of that call may only be freed.
pub const RECSHARD_INTERNAL: c_int = 12;

/// Why a call does not return `RECSHARD_OK`.
pub(crate) enum Stop {
    End,
    Failed(Error),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) fn invalid_argument(message: impl Into<String>) -> Stop {
    Error::new(ErrorKind::InvalidArgument, message).into()
}

struct LastError {
    status: c_int,
    text: CString,
    file: Option<CString>,
    cause: Option<Error>,
}

thread_local! {
    static LAST_ERROR: RefCell<Option<LastError>> = const { RefCell::new(None) };
}

/// A NUL, which may come from a field's name, would cut the text short.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Runs the body of a function, and turns its outcome or its panic into a result for C.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> c_int {
    let (status, text, cause) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return RECSHARD_OK,
        Ok(Err(Stop::End)) => return RECSHARD_END,
        Ok(Err(Stop::Failed(error))) => (status_of(error.kind()), error.to_string(), Some(error)),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(panic.downcast_ref().copied()).unwrap_or("a panic");
            (RECSHARD_INTERNAL, format!("internal error: {message}"), None)
        }
    };
    let file = cause.as_ref().and_then(Error::file).map(c_string);
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| {
        last.replace(Some(LastError { status, text: c_string(&text), file, cause }))
    });
    status
}

fn status_of(kind: ErrorKind) -> c_int {
    match kind {
        ErrorKind::Corrupt => RECSHARD_CORRUPT,
        ErrorKind::Io => RECSHARD_IO,
        ErrorKind::Changed => RECSHARD_CHANGED,
        ErrorKind::Unsupported => RECSHARD_UNSUPPORTED,
        ErrorKind::InvalidRecord => RECSHARD_INVALID_RECORD,
        ErrorKind::TooLarge => RECSHARD_TOO_LARGE,
        ErrorKind::OutOfRange => RECSHARD_OUT_OF_RANGE,
        ErrorKind::InvalidArgument => RECSHARD_INVALID_ARGUMENT,
        ErrorKind::AlreadyExists => RECSHARD_ALREADY_EXISTS,
        ErrorKind::Busy => RECSHARD_BUSY,
        _ => RECSHARD_INTERNAL,
    }
}

fn of_last_error<T>(part: impl FnOnce(&LastError) -> Option<T>) -> Option<T> {
    LAST_ERROR.try_with(|last| last.borrow().as_ref().and_then(part)).ok().flatten()
}

/// The message of this thread's last error, with its file, place and remedy, or "" if it has had
/// none. The library owns the text, which lasts until this thread's next error or its end.
#[unsafe(no_mangle)]
pub extern "C" fn recshard_last_error() -> *const c_char {
    of_last_error(|last| Some(last.text.as_ptr())).unwrap_or(c"".as_ptr())
}

/// The kind of this thread's last error, or RECSHARD_OK if it has had none. It is for functions that
/// return no kind themselves, such as `recshard_digest`.
#[unsafe(no_mangle)]
pub extern "C" fn recshard_last_error_status() -> c_int {
    of_last_error(|last| Some(last.status)).unwrap_or(RECSHARD_OK)
}

/// The path or URL that this thread's last error is about, or null if there is none. The library
/// owns the text, which lasts until this thread's next error or its end.
#[unsafe(no_mangle)]
pub extern "C" fn recshard_last_error_file() -> *const c_char {
    of_last_error(|last| Some(last.file.as_ref()?.as_ptr())).unwrap_or(ptr::null())
}

/// Gives the byte offset of this thread's last error. Returns false if that is not known, or if
/// `offset` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_last_error_offset(offset: *mut u64) -> bool {
    let known = of_last_error(|last| last.cause.as_ref()?.offset()).filter(|_| !offset.is_null());
    // SAFETY: the pointer is not null, so it is valid.
    known.map(|known| unsafe { offset.write(known) }).is_some()
}

/// Gives the records of this thread's last error, from `start` up to `end`. Returns false if they
/// are not known, or if a pointer is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_last_error_records(start: *mut u64, end: *mut u64) -> bool {
    let known = of_last_error(|last| last.cause.as_ref()?.records());
    let known = known.filter(|_| !start.is_null() && !end.is_null());
    // SAFETY: the pointers are not null, so they are valid.
    known.map(|known| unsafe { (start.write(known.start), end.write(known.end)) }).is_some()
}

#[test]
fn a_panic_becomes_a_result_and_a_message() {
    assert_eq!(guard(|| panic!("a {} b", '\0')), RECSHARD_INTERNAL);
    // SAFETY: the text lasts until the next error.
    let message = unsafe { std::ffi::CStr::from_ptr(recshard_last_error()) };
    assert_eq!(message, c"internal error: a \\0 b");
}
