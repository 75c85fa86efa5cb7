//! `recshard.Writer`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use recshard::{Encoding, IfExists, WriteOptions};

use crate::arrow::parse_notes;
use crate::arrow_capsule::ArrowBatch;
use crate::errors::{self, Result};
use crate::gil_cell::GilCell;
use crate::interruptible::Waiter;
use crate::published::Published;
use crate::writer_state::WriterState;

/// Writes a dataset, which appears whole when the `with` block ends, or not at all.
///
/// Records are all bytes, or all dicts of fields.
///
/// compression: "none", "snappy", "zstd" or "zstd:LEVEL".
/// solid: compress each chunk as one block; smaller, but slow for random reads.
/// sync: wait for the disk, so that the finished dataset survives a power cut.
/// shards: write this many, with counts that differ by at most one; or else
/// shard_size: start a new shard at this many bytes (256 MiB).
/// shuffle: shuffle all the records by `seed`, on disk beyond `shuffle_memory` bytes (256 MiB).
/// pickle: pickle every record, so that any object will do.
/// encoding: what the bytes hold, such as "text" or "json", both of which take str too.
/// metadata: notes to store in every shard.
#[pyclass(module = "recshard", frozen)]
pub struct Writer(GilCell<WriterState>);

#[derive(FromPyObject)]
enum Note {
    #[pyo3(annotation = "str")]
    Text(String),
    #[pyo3(annotation = "bytes")]
    Bytes(Vec<u8>),
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (
        path, compression="zstd", solid=false, sync=true, *, shards=None, shard_size=None,
        chunk_size=None, name=None, shuffle=false, seed=0, shuffle_memory=None, pickle=false,
        encoding=None, metadata=None, overwrite=false, append=false, threads=0, _part=None,
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        path: PathBuf,
        compression: &str,
        solid: bool,
        sync: bool,
        shards: Option<usize>,
        shard_size: Option<u64>,
        chunk_size: Option<usize>,
        name: Option<String>,
        shuffle: bool,
        seed: u64,
        shuffle_memory: Option<usize>,
        pickle: bool,
        encoding: Option<&str>,
        metadata: Option<BTreeMap<String, Note>>,
        overwrite: bool,
        append: bool,
        threads: usize,
        _part: Option<(String, u32)>,
    ) -> Result<Self> {
        // An import can swallow what a signal handler raises, so it must not be left to a `write`.
        crate::shutdown::protect_thread();
        py.import("recshard._values")?;
        let known = |name| {
            Encoding::from_name(name)
                .ok_or_else(|| errors::argument(format_args!("unknown encoding {name:?}")))
        };
        let encoding = encoding.map(known).transpose()?.or(pickle.then_some(Encoding::Pickle));
        if pickle && encoding != Some(Encoding::Pickle) {
            return Err(errors::argument("give pickle or encoding, not both"));
        }
        let mut options =
            WriteOptions::new().compression(compression.parse()?).solid(solid).sync(sync);
        options = options.threads(threads).if_exists(IfExists::from_switches(overwrite, append)?);
        options = options.shards_or_size(shards, shard_size)?;
        options = chunk_size.into_iter().fold(options, WriteOptions::chunk_size);
        options = name.into_iter().fold(options, WriteOptions::name);
        options = shuffle.then_some(seed).into_iter().fold(options, WriteOptions::shuffle);
        options = shuffle_memory.into_iter().fold(options, WriteOptions::shuffle_memory);
        options = metadata.into_iter().flatten().fold(options, |options, (key, note)| match note {
            Note::Text(text) => options.metadata(key, text),
            Note::Bytes(bytes) => options.metadata(key, bytes),
        });
        let waiter = Waiter::new(&path);
        let options = options.cancel(&waiter.cancel);
        let reservation = match _part {
            Some((job, number)) => {
                crate::job::parse(&job)?.with_cancel(&waiter.cancel).reserve(number)?
            }
            None => waiter.wait(py, || options.reserve(&path))?,
        };
        Ok(Self(GilCell::new(WriterState::new(
            reservation,
            options,
            path.display().to_string(),
            encoding,
            pickle,
            waiter,
        ))))
    }

    /// Adds a record. One that is refused leaves the writer usable.
    #[pyo3(signature = (record, /))]
    fn write(&self, record: &Bound<PyAny>) -> Result<()> {
        self.0.borrow(record.py())?.write(record)
    }

    /// Adds a record for each row. Its columns are fields, unless the writer has another encoding
    /// or `is_opaque` says that the one column holds whole records.
    #[pyo3(signature = (batch, notes="[]", is_opaque=false))]
    fn _write_batch(
        &self,
        py: Python,
        batch: &ArrowBatch,
        notes: &str,
        is_opaque: bool,
    ) -> Result<()> {
        self.0.borrow(py)?.write_batch(py, &batch.0, &parse_notes(notes)?, is_opaque)
    }

    /// Hands the records so far to the system, so that `recshard repair` finds them after a kill.
    fn flush(&self, py: Python) -> Result<()> {
        self.0.borrow(py)?.flush(py)
    }

    /// Like flush, and they outlast a power cut too.
    fn sync(&self, py: Python) -> Result<()> {
        self.0.borrow(py)?.sync(py)
    }

    /// Publishes the dataset.
    fn finish(&self, py: Python) -> Result<()> {
        self._publish(py)?.confirm(py)
    }

    /// Like finish, for a caller that has more to do and then confirms the result.
    fn _publish(&self, py: Python) -> Result<Published> {
        self.0.borrow(py)?.publish(py)
    }

    /// Ends a job's part, and returns its receipt.
    fn _finish_part(&self, py: Python) -> Result<String> {
        self.0.borrow(py)?.finish_part(py)
    }

    /// Removes what was written, unless it is published already.
    fn abort(&self, py: Python) -> Result<()> {
        self.0.borrow(py).map(|mut writing| writing.abort(py))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __exit__(
        &self,
        py: Python,
        class: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> Result<()> {
        if class.is_none() && !self.0.borrow(py)?.is_aborted() {
            self.finish(py)
        } else {
            self.abort(py)
        }
    }
}
