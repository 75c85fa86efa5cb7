//! An open dataset, with all that it takes to open it again in another process.

use std::path::PathBuf;

use pyo3::prelude::*;
use recshard::{Encoding, OpenOptions};

use crate::decode;
use crate::errors::{self, Failure, Result};
use crate::pace::Pace;
use crate::{mapping, waiting};

/// It pickles as a dict, and holds no handle and no credential.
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
    pub dataset: recshard::Dataset,
    pub description: Description,
    pub is_remote: bool,
    pub record_bytes: u64,
    /// The mean size of the records if they are local and returned as `bytes`, or else 0.
    pub plain_size: u64,
    pub pace: Pace,
    encoding: Encoding,
}

pub fn is_url(path: &std::ffi::OsStr) -> bool {
    path.to_str().is_some_and(|path| path.contains("://") && !path.starts_with("file://"))
}

impl Source {
    pub fn open(py: Python, mut description: Description) -> Result<Self> {
        let Description { mmap, skip_damaged, max_lost, threads, .. } = description;
        let (paths, is_remote) =
            (description.paths.clone(), description.paths.iter().any(|path| is_url(path)));
        for path in description
            .paths
            .iter_mut()
            .chain(&mut description.cache)
            .filter(|path| !is_url(path) && !path.is_empty())
        {
            let plain = path
                .to_str()
                .and_then(|url| url.strip_prefix("file://"))
                .map_or(&**path, AsRef::as_ref);
            *path = std::path::absolute(plain).map_err(PyErr::from)?.into();
        }
        let absolute: Vec<PathBuf> = description.paths.iter().map(PathBuf::from).collect();
        let options = OpenOptions::new().skip_damaged(skip_damaged).threads(threads);
        let options = max_lost.into_iter().fold(options, OpenOptions::max_lost);
        let options = description
            .cache
            .iter()
            .fold(options, |all, folder| all.cache(folder, description.cache_size));
        let dataset = waiting::wait_for(py, is_remote, move || {
            // SAFETY: `recshard.open` documents that mapped files must not be changed or cut.
            let open = |mmap| unsafe { options.clone().mmap(mmap) }.open_shards(&paths);
            if mmap.is_some() || is_remote || !absolute.iter().all(|path| mapping::is_local(path)) {
                return open(mmap.unwrap_or(false));
            }
            let mapped = open(true)?;
            let bytes = mapped.shards().iter().map(|shard| shard.bytes).sum();
            if mapping::fits_in_memory(bytes) { Ok(mapped) } else { open(false) }
        })??;
        let encoding = dataset.encoding();
        if description.unpickle && !matches!(encoding, Encoding::Pickle | Encoding::Bytes) {
            return Err(errors::argument(format_args!(
                "these are {encoding} records, not pickles; leave out unpickle=True"
            )));
        }
        let record_bytes: u64 = dataset.shards().iter().map(|shard| shard.record_bytes).sum();
        let is_plain = !is_remote && encoding != Encoding::Fields && !description.unpickle;
        let plain_size = if is_plain { record_bytes / dataset.len().max(1) } else { 0 };
        Ok(Self {
            dataset,
            description,
            is_remote,
            record_bytes,
            plain_size,
            pace: Pace::default(),
            encoding,
        })
    }

    pub fn name(&self) -> String {
        self.description.paths[0].to_string_lossy().into_owned()
    }

    /// Whether records are returned as `bytes`.
    #[inline]
    pub fn is_opaque(&self) -> bool {
        self.encoding != Encoding::Fields && !self.description.unpickle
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
        if self.description.unpickle {
            return Ok(decode::unpickle(py, record)?);
        }
        let fields = recshard::fields::parse(record).map_err(|error| self.blame(number, error))?;
        Ok(decode::map(py, fields)?)
    }

    #[cold]
    pub fn blame(&self, number: u64, problem: impl std::fmt::Display) -> Failure {
        errors::new("RecordError", format_args!("{}: record {number}: {problem}", self.name()))
    }
}
