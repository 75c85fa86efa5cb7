//! Hands the library's arrays to NumPy with no copy.

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use recshard::Tensor;

use crate::decode;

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
pub fn to_numpy(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    decode::array_over(&Bound::new(py, Elements(tensor))?.into_any(), dtype, &shape)
}
