//! An open dataset or view, with all that it takes to make it again in another process.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use recshard::{Batch, Encoding, OpenOptions, View};

use crate::errors::{self, Result};
use crate::gil_policy::GilPolicy;
use crate::interruptible;
use crate::origin::Origin;
use crate::shutdown::protect_thread;
use crate::{decode, read_into, rebuilt};

/// The arguments of `open`. They pickle as a dict, which holds no handle and no credential.
#[derive(Clone, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Description {
    pub paths: Vec<std::ffi::OsString>,
    pub mmap: Option<bool>,
    pub skip_damaged: bool,
    pub max_lost: Option<u64>,
    pub unpickle: bool,
    pub threads: usize,
    pub cache: Option<std::ffi::OsString>,
    pub cache_size: u64,
}

pub struct Source {
    /// All of the dataset or view, whatever slice of it is being read.
    pub view: View,
    pub origin: Arc<Origin>,
    pub unpickle: bool,
    pub is_remote: bool,
    /// The mean size of the records if they are local and returned as `bytes`, or else 0.
    pub plain_size: u64,
    pub gil_policy: GilPolicy,
    encoding: Encoding,
}

impl Source {
    pub fn open(py: Python, mut description: Description) -> Result<Self> {
        let Description { mmap, skip_damaged, max_lost, threads, .. } = description;
        let paths = description.paths.clone();
        for path in description.paths.iter_mut().chain(&mut description.cache) {
            *path = recshard::internal::absolute(&*path)?.into();
        }
        let is_remote =
            paths.iter().any(|path| recshard::internal::local_path(path.as_ref()).is_none());
        let options = OpenOptions::new().skip_damaged(skip_damaged).threads(threads);
        let options = options.mmap_and_copy(mmap).on_rebuild(rebuilt::note);
        let options = max_lost.into_iter().fold(options, OpenOptions::max_lost);
        let options = description
            .cache
            .iter()
            .fold(options, |all, folder| all.cache(folder, description.cache_size));
        let view = interruptible::wait_for(py, is_remote, move || options.open_all(&paths))??;
        rebuilt::warn(py)?;
        let encoding = view.encoding();
        if description.unpickle && !matches!(encoding, Encoding::Pickle | Encoding::Bytes) {
            return Err(errors::argument(format_args!(
                "these are {encoding} records, not pickles; leave out unpickle=True"
            )));
        }
        Ok(Self::new(view, description.unpickle, Origin::Opened(description)))
    }

    pub fn new(view: View, unpickle: bool, origin: Origin) -> Self {
        let (encoding, is_remote) = (view.encoding(), view.is_remote());
        let is_plain = !is_remote && encoding != Encoding::Fields && !unpickle;
        let plain_size = if is_plain && view.dataset().is_some() { view.record_size() } else { 0 };
        let gil_policy = GilPolicy::default();
        Self { view, origin: origin.into(), unpickle, is_remote, plain_size, gil_policy, encoding }
    }

    pub fn name(&self) -> String {
        match &*self.origin {
            Origin::Opened(description) => description.paths[0].to_string_lossy().into_owned(),
            _ => self.view.name().into(),
        }
    }

    /// The options of `Writer` that keep the encoding. Unpickled objects have none of their own.
    pub fn copy_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let options = PyDict::new(py);
        if !self.unpickle {
            options.set_item("encoding", self.encoding.name())?;
        }
        Ok(options)
    }

    /// Whether records are returned as `bytes`.
    #[inline]
    pub fn is_opaque(&self) -> bool {
        self.encoding != Encoding::Fields && !self.unpickle
    }

    /// The record `number` as Python gets it.
    #[inline(always)]
    pub fn to_python<'py>(
        &self,
        py: Python<'py>,
        number: u64,
        record: &[u8],
    ) -> Result<Bound<'py, PyAny>> {
        if self.is_opaque() {
            Ok(decode::bytes(py, record)?)
        } else {
            self.decode(py, number, record)
        }
    }

    #[inline(never)]
    fn decode<'py>(
        &self,
        py: Python<'py>,
        number: u64,
        record: &[u8],
    ) -> Result<Bound<'py, PyAny>> {
        protect_thread();
        if self.unpickle {
            return Ok(decode::unpickle(py, record)?);
        }
        let fields =
            recshard::fields::parse(record).map_err(|error| self.view.blame(error, number))?;
        Ok(decode::map(py, fields)?)
    }

    /// The records of `batch`, whose `numbers` these are, as Python gets them.
    pub fn to_list<'py>(
        &self,
        py: Python<'py>,
        numbers: &[u64],
        batch: &Batch,
    ) -> Result<Bound<'py, PyList>> {
        read_into::keep_heap(batch.iter().map(<[u8]>::len).sum());
        // Growing a list raises `MemoryError`, where making one of the whole size would panic.
        let (records, mut headroom) = (PyList::empty(py), decode::Headroom::default());
        for (&number, record) in numbers.iter().zip(batch) {
            headroom.check(record)?;
            records.append(self.to_python(py, number, record)?)?;
        }
        Ok(records)
    }
}
