//! Turns C's pointers into references, or into an error if they are null.
//!
//! Each function is unsafe because a pointer that is not null must be valid for `'a`.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr::{self, NonNull};

use crate::status::{Result, guard, invalid_argument};

/// Bytes that belong to something else. No NUL ends them, and they may be unaligned.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    /// The first byte. From the library it is never null, even if there are no bytes.
    pub data: *const u8,
    /// How many bytes there are.
    pub size: usize,
}

impl Bytes {
    pub(crate) const NONE: Self = Self { data: ptr::null(), size: 0 };

    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len() }
    }

    pub(crate) unsafe fn get<'a>(self, name: &str) -> Result<&'a [u8]> {
        // SAFETY: passed on to the caller.
        unsafe { slice(self.data, self.size, name) }
    }
}

fn not_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| invalid_argument(format!("`{name}` is null")))
}

pub(crate) unsafe fn shared<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: passed on to the caller.
    Ok(unsafe { not_null(pointer, name)?.as_ref() })
}

pub(crate) unsafe fn exclusive<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: passed on to the caller.
    Ok(unsafe { not_null(pointer, name)?.as_mut() })
}

/// A place for a result. It may be uninitialised, and holds `initial` from now on.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T, initial: T, name: &str) -> Result<&'a mut T> {
    let mut place = not_null(pointer, name)?;
    // SAFETY: passed on to the caller. The place is initialised before there is a reference to it.
    unsafe {
        place.write(initial);
        Ok(place.as_mut())
    }
}

pub(crate) unsafe fn slice<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    } else if count > isize::MAX as usize / size_of::<T>() {
        return Err(invalid_argument(format!("`{name}` cannot have {count} items")));
    }
    // SAFETY: passed on to the caller.
    Ok(unsafe { std::slice::from_raw_parts(not_null(first, name)?.as_ptr(), count) })
}

/// Copies `items` to the caller's array, which must have room for them and may be uninitialised.
pub(crate) unsafe fn fill<T: Copy>(first: *mut T, items: &[T], name: &str) -> Result {
    if !items.is_empty() {
        // SAFETY: passed on to the caller. The items are the library's own, so they lie elsewhere.
        unsafe {
            not_null(first, name)?.as_ptr().copy_from_nonoverlapping(items.as_ptr(), items.len())
        };
    }
    Ok(())
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: passed on to the caller.
    let text = unsafe { CStr::from_ptr(not_null(text, name)?.as_ptr()) };
    text.to_str().map_err(|_| invalid_argument(format!("`{name}` is not UTF-8")))
}

pub(crate) unsafe fn path<'a>(path: *const c_char) -> Result<&'a Path> {
    #[cfg(unix)]
    // SAFETY: passed on to the caller.
    let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(unsafe {
        CStr::from_ptr(not_null(path, "path")?.as_ptr()).to_bytes()
    });
    #[cfg(not(unix))]
    // SAFETY: passed on to the caller.
    let path = unsafe { text(path, "path")? };
    Ok(Path::new(path))
}

/// Gives C the handle that `make` returns, or null.
pub(crate) unsafe fn create<T>(out: *mut *mut T, make: impl FnOnce() -> Result<T>) -> Result {
    // SAFETY: passed on to the caller.
    let out = unsafe { output(out, ptr::null_mut(), "out")? };
    *out = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// Takes back a handle from [`create`], which C must not use again.
pub(crate) unsafe fn take<T>(handle: *mut T, name: &str) -> Result<Box<T>> {
    // SAFETY: passed on to the caller.
    Ok(unsafe { Box::from_raw(not_null(handle, name)?.as_ptr()) })
}

/// Drops a handle from [`create`], unless it is null.
pub(crate) unsafe fn destroy<T>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: passed on to the caller.
        guard(|| unsafe { take(handle, "handle") }.map(drop));
    }
}
