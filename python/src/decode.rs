//! Turns records, stored values and arrays into Python's.

use std::ffi::c_int;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyMemoryError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyDict, PyList, PyString, PyTuple};
use recshard::fields::{self, Map, Value};
use recshard::{Column, Tensor};

use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::read_into;
use crate::shutdown::protect_thread;

/// The object that a function of Python's C interface makes. Where memory is lacking this raises
/// `MemoryError`, and PyO3's own constructors panic.
macro_rules! new_object {
    ($py:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the GIL is held. Each function that this is used with reads only what its arguments
        // describe, and returns a new reference or null.
        unsafe { Bound::from_owned_ptr_or_err($py, ffi::$function($($argument),*)) }
    };
}

impl Dataset {
    /// The value of `record`, which is the one at `index`.
    #[inline(always)]
    pub fn to_python<'py>(
        &self,
        py: Python<'py>,
        index: u64,
        record: &[u8],
    ) -> Result<Bound<'py, PyAny>> {
        if self.gives_bytes { Ok(bytes(py, record)?) } else { self.parse(py, index, record) }
    }

    #[inline(never)]
    fn parse<'py>(&self, py: Python<'py>, index: u64, record: &[u8]) -> Result<Bound<'py, PyAny>> {
        static LOAD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        protect_thread();
        if self.unpickle {
            return Ok(LOAD
                .import(py, "recshard._values", "unpickle")?
                .call1((bytes(py, record)?,))?);
        }
        let parsed = fields::parse(record);
        Ok(map(py, parsed.map_err(|error| self.inner.name_record(error, index))?)?)
    }

    /// The values of the records of `batch`, which are those at `indices`.
    pub fn to_list<'py, 'a>(
        &self,
        py: Python<'py>,
        indices: &[u64],
        batch: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<Bound<'py, PyList>> {
        read_into::keep_heap(batch.clone().map(<[u8]>::len).sum());
        // Growing a list raises `MemoryError`, where making one of the whole size would panic.
        let (records, mut headroom) = (PyList::empty(py), Headroom::default());
        for (&index, record) in indices.iter().zip(batch) {
            headroom.check(record)?;
            records.append(self.to_python(py, index, record)?)?;
        }
        Ok(records)
    }
}

#[inline]
fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    new_object!(py, PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize))
}

/// Ends a long run of new objects with `MemoryError` shortly before they use up the memory. Once they
/// have, Rust's own small allocations would abort the process, even those that report the error.
#[derive(Default)]
struct Headroom {
    /// The stored bytes that have become objects since the last look.
    decoded: usize,
}

impl Headroom {
    const INTERVAL: usize = 128 << 10;
    /// Small values take up to about this many times their stored size as objects.
    const GROWTH: usize = 64;

    /// Call this before each record. The bulk of a large one is one allocation, which fails cleanly.
    #[inline]
    fn check(&mut self, record: &[u8]) -> PyResult<()> {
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

/// Owns the elements of a NumPy array, and lends them through the buffer protocol.
#[pyclass(module = "recshard._native")]
struct Elements(Tensor);

#[pymethods]
impl Elements {
    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let mut elements = this.try_borrow_mut()?;
        let data = elements.0.data_mut();
        // SAFETY: Python gives a view to fill. The view holds a reference to this object, so the
        // elements outlive it, and Rust neither moves nor reads them once the object exists.
        let status = unsafe {
            let (start, size) = (data.as_mut_ptr().cast(), data.len() as isize);
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, size, 0, flags)
        };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}

/// A writable NumPy array whose memory is the tensor's.
pub fn tensor(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    array_over(&Bound::new(py, Elements(tensor))?.into_any(), dtype, &shape)
}

/// A NumPy array whose elements are the bytes of `buffer`.
fn array_over<'py>(
    buffer: &Bound<'py, PyAny>,
    dtype: &str,
    shape: &[u64],
) -> PyResult<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = buffer.py();
    let arguments = (PyTuple::new(py, shape)?, format!("<{dtype}"), buffer);
    NDARRAY.import(py, "numpy", "ndarray")?.call1(arguments)
}

/// The `column` that `dataset` has for `field`, as a NumPy array.
pub fn column<'py>(
    py: Python<'py>,
    dataset: &recshard::Dataset,
    field: &str,
    column: Column,
) -> Result<Bound<'py, PyAny>> {
    let records = match column {
        Column::Numbers(all) => return Ok(tensor(py, all)?),
        Column::Elements { dtype, shape, data } => return Ok(array(py, &dtype, &shape, &data)?),
        Column::Values(records) => records,
        _ => return Err(errors::argument("this kind of column has no NumPy type")),
    };
    let (values, mut headroom) = (PyList::empty(py), Headroom::default());
    for (record, index) in records.iter().zip(0..) {
        py.check_signals()?;
        headroom.check(record)?;
        let stored =
            fields::get(record, field).map_err(|error| dataset.name_record(error, index))?;
        values.append(value(py, stored.unwrap_or(Value::Null))?)?;
    }
    Ok(py.import("numpy")?.call_method1("fromiter", (values, "O", records.len()))?)
}

pub fn map<'py>(py: Python<'py>, map: Map) -> PyResult<Bound<'py, PyAny>> {
    let dict = new_object!(py, PyDict_New())?.cast_into::<PyDict>()?;
    map.iter().try_for_each(|(name, item)| {
        dict.set_item(PyString::from_bytes(py, name.as_bytes())?, value(py, item)?)
    })?;
    Ok(dict.into_any())
}

fn value<'py>(py: Python<'py>, stored: Value) -> PyResult<Bound<'py, PyAny>> {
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
    protect_thread();
    py.import("json")?.call_method1("loads", (value.to_string(),))
}
