//! `recshard.Writer`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};
use recshard::fields::MapBuilder;
use recshard::{Encoding, IfExists, Reservation, WriteOptions};

use crate::encode::{self, Refusal};
use crate::errors::{self, Failure, Result};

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
#[pyclass(module = "recshard")]
pub struct Writer {
    /// The lock is never taken. It only makes the class `Sync`.
    stage: Mutex<Stage>,
    options: WriteOptions,
    name: String,
    encoding: Option<Encoding>,
    pickles: bool,
    written: u64,
    fields: MapBuilder,
}

enum Stage {
    /// The first record tells the encoding.
    Reserved(Reservation),
    Writing(Box<recshard::Writer>),
    Finished,
    Failed,
    Aborted,
}

#[derive(FromPyObject)]
enum Note {
    #[pyo3(annotation = "str")]
    Text(String),
    #[pyo3(annotation = "bytes")]
    Bytes(Vec<u8>),
}

pub fn if_exists(overwrite: bool, append: bool) -> Result<IfExists> {
    match (overwrite, append) {
        (true, true) => Err(errors::argument("give overwrite or append, not both")),
        (true, _) => Ok(IfExists::Overwrite),
        (_, true) => Ok(IfExists::Append),
        _ => Ok(IfExists::Fail),
    }
}

impl Writer {
    fn stage(&mut self) -> &mut Stage {
        self.stage.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the writer if need be.
    fn take_writer(&mut self, py: Python) -> Result<Box<recshard::Writer>> {
        match std::mem::replace(self.stage(), Stage::Failed) {
            Stage::Writing(writer) => Ok(writer),
            Stage::Reserved(reservation) => {
                let encoding = self.encoding.or(reservation.encoding()).unwrap_or_default();
                let options = self.options.clone().encoding(encoding);
                Ok(py.detach(|| reservation.start(&options))?.into())
            }
            closed => {
                *self.stage() = closed;
                Err(errors::argument(format_args!("{}: the writer is closed", self.name)))
            }
        }
    }

    #[inline]
    fn write_bytes(&mut self, py: Python, record: &[u8]) -> Result<()> {
        match self.stage() {
            Stage::Writing(writer) if writer.is_ready(record.len()) => writer.write(record)?,
            _ => self.wait_for(py, |writer| writer.write(record))?,
        }
        self.written += 1;
        Ok(())
    }

    fn wait_for(
        &mut self,
        py: Python,
        step: impl Send + FnOnce(&mut recshard::Writer) -> recshard::Result<()>,
    ) -> Result<()> {
        py.check_signals()?;
        let mut writer = self.take_writer(py)?;
        let result = py.detach(|| step(&mut writer));
        *self.stage() = Stage::Writing(writer);
        Ok(result?)
    }

    #[inline(never)]
    fn write_other(&mut self, record: &Bound<PyAny>) -> Result<()> {
        static TO_BYTES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = record.py();
        if let (Ok(dict), None | Some(Encoding::Fields)) = (record.cast::<PyDict>(), self.encoding)
        {
            let mut fields = std::mem::take(&mut self.fields);
            fields.clear();
            encode::insert_all(dict, &mut fields, 1).map_err(|refusal| self.refuse(refusal))?;
            self.encoding = Some(Encoding::Fields);
            self.write_bytes(py, fields.finish()?.as_record())?;
            self.fields = fields;
            return Ok(());
        }
        let arguments = (record, self.encoding.map(Encoding::name), self.pickles);
        let bytes = TO_BYTES.import(py, "recshard._values", "to_bytes")?.call1(arguments).map_err(
            |error| {
                let is_exit = !error.is_instance_of::<pyo3::exceptions::PyException>(py);
                if is_exit { error.into() } else { self.refuse(error.into()) }
            },
        )?;
        self.encoding.get_or_insert(Encoding::Bytes);
        self.write_bytes(py, bytes.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())
    }

    fn refuse(&self, Refusal { mut path, class, problem }: Refusal) -> Failure {
        path.reverse();
        let field =
            if path.is_empty() { String::new() } else { format!("field {:?}: ", path.join(".")) };
        errors::new(class, format_args!("{}: record {}: {field}{problem}", self.name, self.written))
    }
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
        let known = |name| {
            Encoding::from_name(name)
                .ok_or_else(|| errors::argument(format_args!("unknown encoding {name:?}")))
        };
        let encoding = encoding.map(known).transpose()?.or(pickle.then_some(Encoding::Pickle));
        if pickle && encoding != Some(Encoding::Pickle) {
            return Err(errors::argument("give pickle or encoding, not both"));
        } else if shards.is_some() && shard_size.is_some() {
            return Err(errors::argument("give shards or shard_size, not both"));
        }
        let mut options =
            WriteOptions::new().compression(compression.parse()?).solid(solid).sync(sync);
        options = options.threads(threads).if_exists(if_exists(overwrite, append)?);
        options = shards.into_iter().fold(options, WriteOptions::shards);
        options = shard_size.into_iter().fold(options, WriteOptions::shard_size);
        options = chunk_size.into_iter().fold(options, WriteOptions::chunk_size);
        options = name.into_iter().fold(options, WriteOptions::name);
        options = shuffle.then_some(seed).into_iter().fold(options, WriteOptions::shuffle);
        options = shuffle_memory.into_iter().fold(options, WriteOptions::shuffle_memory);
        options = metadata.into_iter().flatten().fold(options, |options, (key, note)| match note {
            Note::Text(text) => options.metadata(key, text),
            Note::Bytes(bytes) => options.metadata(key, bytes),
        });
        let stage = Stage::Reserved(match _part {
            Some((job, number)) => crate::job::parse(&job)?.reserve(number)?,
            None => py.detach(|| options.reserve(&path))?,
        });
        let stage = stage.into();
        let name = path.display().to_string();
        Ok(Self {
            stage,
            options,
            name,
            encoding,
            pickles: pickle,
            written: 0,
            fields: MapBuilder::new(),
        })
    }

    /// Adds a record. One that is refused leaves the writer usable.
    #[pyo3(signature = (record, /))]
    fn write(&mut self, record: &Bound<PyAny>) -> Result<()> {
        let takes_bytes = !self.pickles && !matches!(self.encoding, None | Some(Encoding::Fields));
        match record.cast_exact::<PyBytes>() {
            Ok(bytes) if takes_bytes => self.write_bytes(record.py(), bytes.as_bytes()),
            _ => self.write_other(record),
        }
    }

    /// Hands the records so far to the system, so that `recshard repair` finds them after a kill.
    fn flush(&mut self, py: Python) -> Result<()> {
        if self.written == 0 { Ok(()) } else { self.wait_for(py, recshard::Writer::flush) }
    }

    /// Like flush, and they outlast a power cut too.
    fn sync(&mut self, py: Python) -> Result<()> {
        if self.written == 0 { Ok(()) } else { self.wait_for(py, recshard::Writer::sync) }
    }

    /// Publishes the dataset.
    fn finish(&mut self, py: Python) -> Result<()> {
        if !matches!(self.stage(), Stage::Finished) {
            let writer = self.take_writer(py)?;
            let watch = |_, _| Python::attach(|py| py.check_signals()).map_err(Failure::from);
            py.detach(|| writer.finish_with(watch))?;
            *self.stage() = Stage::Finished;
        }
        Ok(())
    }

    /// Ends a job's part, and returns its receipt.
    fn _finish_part(&mut self, py: Python) -> Result<String> {
        let writer = self.take_writer(py)?;
        let receipt = py.detach(|| writer.finish_part())?;
        *self.stage() = Stage::Finished;
        Ok(serde_json::json!(receipt).to_string())
    }

    /// Removes what was written, unless it is published already.
    fn abort(&mut self, py: Python) {
        if !matches!(self.stage(), Stage::Finished) {
            let stage = std::mem::replace(self.stage(), Stage::Aborted);
            py.detach(|| drop(stage));
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __exit__(
        &mut self,
        py: Python,
        class: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> Result<()> {
        if !class.is_none() {
            self.abort(py);
        }
        if matches!(self.stage(), Stage::Aborted) { Ok(()) } else { self.finish(py) }
    }
}
