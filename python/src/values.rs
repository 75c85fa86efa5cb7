//! Turns the records of a dataset into the values that Python gets.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::dataset::Dataset;
use crate::errors::Result;
use crate::shutdown::protect_thread;
use crate::{decode, read_into};

impl Dataset {
    /// The options of `Writer` that keep the encoding. Unpickled objects have none of their own.
    pub fn copy_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let options = PyDict::new(py);
        if !self.unpickle {
            options.set_item("encoding", self.inner.encoding().name())?;
        }
        Ok(options)
    }

    /// The value of `record`, which is the one at `index`.
    #[inline(always)]
    pub fn to_python<'py>(
        &self,
        py: Python<'py>,
        index: u64,
        record: &[u8],
    ) -> Result<Bound<'py, PyAny>> {
        if self.gives_bytes {
            Ok(decode::bytes(py, record)?)
        } else {
            self.parse(py, index, record)
        }
    }

    #[inline(never)]
    fn parse<'py>(&self, py: Python<'py>, index: u64, record: &[u8]) -> Result<Bound<'py, PyAny>> {
        protect_thread();
        if self.unpickle {
            return Ok(decode::unpickle(py, record)?);
        }
        let fields = recshard::fields::parse(record);
        Ok(decode::map(py, fields.map_err(|error| self.inner.name_record(error, index))?)?)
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
        let (records, mut headroom) = (PyList::empty(py), decode::Headroom::default());
        for (&index, record) in indices.iter().zip(batch) {
            headroom.check(record)?;
            records.append(self.to_python(py, index, record)?)?;
        }
        Ok(records)
    }
}
