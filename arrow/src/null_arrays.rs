//! Accepts arrays of Arrow's null type as Polars exports them, with one absent buffer.
//!
//! The C data interface gives that type no buffers, and `arrow_array` refuses any.

use std::ffi::{c_char, c_int, c_void};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream as Stream;

/// The start of the interface's `ArrowArray`, whose fields `arrow_array` keeps private.
#[repr(C)]
struct ArrayHead {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const c_void,
    children: *const *mut ArrayHead,
    dictionary: *mut ArrayHead,
}

/// A stream of the same arrays, in which those of the null type have no buffer.
pub fn without_buffers(stream: Stream) -> Stream {
    if stream.release().is_none() {
        return stream;
    }
    // SAFETY: the callbacks expect a boxed stream as the private data. Each is present only if the
    // one that it forwards to is.
    unsafe {
        Stream::new_unchecked(
            stream.get_schema().and(Some(get_schema)),
            stream.get_next().and(Some(get_next)),
            stream.get_last_error().and(Some(get_last_error)),
            Some(release),
            Box::into_raw(Box::new(stream)).cast(),
        )
    }
}

unsafe extern "C" fn get_schema(outer: *mut Stream, out: *mut FFI_ArrowSchema) -> c_int {
    // SAFETY: `outer` is a live stream from `without_buffers`.
    unsafe {
        let inner = (*outer).private_data().cast::<Stream>();
        (*inner).get_schema().unwrap_unchecked()(inner, out)
    }
}

unsafe extern "C" fn get_next(outer: *mut Stream, out: *mut FFI_ArrowArray) -> c_int {
    // SAFETY: `outer` is a live stream from `without_buffers`. After a success `out` is an array
    // that we own, or is marked as released.
    unsafe {
        let inner = (*outer).private_data().cast::<Stream>();
        let status = (*inner).get_next().unwrap_unchecked()(inner, out);
        if status == 0 && !(*out).is_released() {
            drop_absent_buffers(out.cast());
        }
        status
    }
}

unsafe extern "C" fn get_last_error(outer: *mut Stream) -> *const c_char {
    // SAFETY: `outer` is a live stream from `without_buffers`.
    unsafe {
        let inner = (*outer).private_data().cast::<Stream>();
        (*inner).get_last_error().unwrap_unchecked()(inner)
    }
}

unsafe extern "C" fn release(outer: *mut Stream) {
    // SAFETY: `outer` is a live stream from `without_buffers`, and is then marked as released.
    unsafe {
        drop(Box::from_raw((*outer).private_data().cast::<Stream>()));
        (*outer).set_release(None);
    }
}

/// Only the null type can be all null with neither a validity buffer nor anything else.
///
/// # Safety
/// `array` must be null, or an array by the interface that nothing else uses.
unsafe fn drop_absent_buffers(array: *mut ArrayHead) {
    // SAFETY: by the interface, the counts give the lengths of `buffers` and `children`.
    unsafe {
        let Some(array) = array.as_mut() else { return };
        let is_bare = (array.n_buffers, array.n_children) == (1, 0) && (*array.buffers).is_null();
        if is_bare && array.null_count == array.length {
            array.n_buffers = 0;
        }
        for child in 0..array.n_children {
            drop_absent_buffers(*array.children.offset(child as isize));
        }
        drop_absent_buffers(array.dictionary);
    }
}
