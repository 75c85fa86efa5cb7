//! Turns stored values into Python's.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyMemoryError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyDict, PyList, PyString, PyTuple};
use recshard::fields::{Map, Value};

/// The object that a function of Python's C interface makes. Where memory is lacking this raises
/// `MemoryError`, and PyO3's own constructors panic.
macro_rules! new_object {
    ($py:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the GIL is held. Each function that this is used with reads only what its arguments
        // describe, and returns a new reference or null.
        unsafe { Bound::from_owned_ptr_or_err($py, ffi::$function($($argument),*)) }
    };
}

#[inline]
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    new_object!(py, PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize))
}

/// Ends a long run of new objects with `MemoryError` shortly before they use up the memory. Once they
/// have, Rust's own small allocations would abort the process, even those that report the error.
#[derive(Default)]
pub struct Headroom {
    /// The stored bytes that have become objects since the last look.
    decoded: usize,
}

impl Headroom {
    const INTERVAL: usize = 128 << 10;
    /// Small values take up to about this many times their stored size as objects.
    const GROWTH: usize = 64;

    /// Call this before each record. The bulk of a large one is one allocation, which fails cleanly.
    #[inline]
    pub fn check(&mut self, record: &[u8]) -> PyResult<()> {
        self.decoded += 1 + record.len().min(1024);
        if self.decoded < Self::INTERVAL {
            return Ok(());
        }
        self.decoded = 0;
        let mut untouched = Vec::<u8>::new();
        let reserved =
            std::hint::black_box(&mut untouched).try_reserve(Self::INTERVAL * Self::GROWTH);
        reserved.map_err(|_| PyMemoryError::new_err("the records do not fit in memory"))
    }
}

pub fn unpickle<'py>(py: Python<'py>, record: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    static LOAD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    LOAD.import(py, "recshard._values", "unpickle")?.call1((bytes(py, record)?,))
}

/// A writable NumPy array with its own copy of `data`.
pub fn array<'py>(
    py: Python<'py>,
    dtype: &str,
    shape: &[u64],
    data: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    let buffer = PyByteArray::new_with(py, data.len(), |buffer| {
        buffer.copy_from_slice(data);
        Ok(())
    })?;
    array_over(&buffer, dtype, shape)
}

/// A NumPy array whose elements are the bytes of `buffer`.
pub fn array_over<'py>(
    buffer: &Bound<'py, PyAny>,
    dtype: &str,
    shape: &[u64],
) -> PyResult<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = buffer.py();
    let arguments = (PyTuple::new(py, shape)?, format!("<{dtype}"), buffer);
    NDARRAY.import(py, "numpy", "ndarray")?.call1(arguments)
}

pub fn map<'py>(py: Python<'py>, map: Map) -> PyResult<Bound<'py, PyAny>> {
    let dict = new_object!(py, PyDict_New())?.cast_into::<PyDict>()?;
    map.iter().try_for_each(|(name, item)| {
        dict.set_item(PyString::from_bytes(py, name.as_bytes())?, value(py, item)?)
    })?;
    Ok(dict.into_any())
}

pub fn value<'py>(py: Python<'py>, stored: Value) -> PyResult<Bound<'py, PyAny>> {
    match stored {
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(int @ 0..) => new_object!(py, PyLong_FromUnsignedLongLong(int as u64)),
        Value::Int(int) => new_object!(py, PyLong_FromLongLong(int as i64)),
        Value::Float(float) => new_object!(py, PyFloat_FromDouble(float)),
        Value::Text(text) => Ok(PyString::from_bytes(py, text.as_bytes())?.into_any()),
        Value::Bytes(data) => bytes(py, data),
        Value::Array(stored) => {
            array(py, stored.dtype().name(), &Vec::from_iter(stored.shape()), stored.data())
        }
        Value::List(list) => {
            let items = new_object!(py, PyList_New(0))?.cast_into::<PyList>()?;
            list.iter().try_for_each(|item| items.append(value(py, item)?))?;
            Ok(items.into_any())
        }
        Value::Map(entries) => map(py, entries),
        _ => Ok(py.None().into_bound(py)),
    }
}

pub fn json<'py>(py: Python<'py>, value: &serde_json::Value) -> PyResult<Bound<'py, PyAny>> {
    crate::shutdown::protect_thread();
    py.import("json")?.call_method1("loads", (value.to_string(),))
}
