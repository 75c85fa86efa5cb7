//! Turns stored values into Python's.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyDict, PyList, PyString, PyTuple};
use recshard::fields::{Map, Value};

/// Unlike `PyBytes::new`, this raises `MemoryError` and does not panic.
#[inline]
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the GIL is held, Python copies the slice, and it returns a new reference or null.
    unsafe {
        let object =
            pyo3::ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize);
        Bound::from_owned_ptr_or_err(py, object)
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
    let dict = PyDict::new(py);
    map.iter().try_for_each(|(name, item)| {
        dict.set_item(PyString::from_bytes(py, name.as_bytes())?, value(py, item)?)
    })?;
    Ok(dict.into_any())
}

pub fn value<'py>(py: Python<'py>, stored: Value) -> PyResult<Bound<'py, PyAny>> {
    match stored {
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(int @ 0..) => (int as u64).into_bound_py_any(py),
        Value::Int(int) => (int as i64).into_bound_py_any(py),
        Value::Float(float) => float.into_bound_py_any(py),
        Value::Text(text) => Ok(PyString::from_bytes(py, text.as_bytes())?.into_any()),
        Value::Bytes(data) => bytes(py, data),
        Value::Array(stored) => {
            array(py, stored.dtype().name(), &Vec::from_iter(stored.shape()), stored.data())
        }
        Value::List(list) => {
            let items = PyList::empty(py);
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
