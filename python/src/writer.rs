//! `recshard.Writer`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};
use recshard::fields::MapBuilder;
use recshard::{Encoding, IfExists, Reservation, Sealed, WriteOptions};
use recshard_arrow::BatchRecords;
use recshard_arrow::internal::write_batch;

use crate::arrow::{ArrowBatch, parse_notes};
use crate::encode::{self, Refusal};
use crate::errors::{self, Failure, Result};
use crate::gil::GilCell;
use crate::interruptible::Waiter;
use crate::job::JobPart;
use crate::open::is_remote;
use crate::shutdown::protect_thread;

#[doc = docstring!("Writer")]
#[pyclass(module = "recshard", frozen)]
pub struct Writer(GilCell<State>);

/// Signals are looked for after about this many bytes or rows of an Arrow batch.
const SLICE_SIZE: usize = 16 << 20;
const SLICE_ROWS: usize = 16_384;

struct State {
    stage: Stage,
    options: WriteOptions,
    name: String,
    encoding: Option<Encoding>,
    pickles: bool,
    written: u64,
    fields: MapBuilder,
    waiter: Waiter,
}

enum Stage {
    /// The place is held, and the first record will decide the encoding.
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

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (
        path, compression="zstd", solid=false, sync=true, *, shards=None, shard_size=None,
        chunk_size=None, name=None, shuffle=false, seed=0, shuffle_memory=None, pickle=false,
        encoding=None, metadata=None, overwrite=false, append=false, threads=0,
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        path: &Bound<PyAny>,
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
    ) -> Result<Self> {
        // An import can swallow what a signal handler raises, so it must not be left to a `write`.
        protect_thread();
        py.import("recshard._values")?;
        let (part, path) =
            (path.cast::<JobPart>().ok().map(Bound::get), path.extract::<PathBuf>()?);
        let encoding = encoding.map(str::parse).transpose()?.or(pickle.then_some(Encoding::Pickle));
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
        let waiter = Waiter::new(is_remote(path.clone()));
        let options = options.cancel(&waiter.cancel);
        let reservation = match part {
            Some(part) => {
                crate::job::parse(&part.job)?.with_cancel(&waiter.cancel).reserve(part.number)?
            }
            None => waiter.wait(py, || options.reserve(&path))?,
        };
        Ok(Self(GilCell::new(State {
            stage: Stage::Reserved(reservation),
            options,
            name: path.display().to_string(),
            encoding,
            pickles: pickle,
            written: 0,
            fields: MapBuilder::new(),
            waiter,
        })))
    }

    #[doc = docstring!("Writer.write")]
    #[pyo3(signature = (record, /))]
    fn write(&self, record: &Bound<PyAny>) -> Result<()> {
        self.0.borrow(record.py())?.write(record)
    }

    /// Adds a record for each row. Its columns are fields, unless the writer has another encoding
    /// or `is_opaque` says that the one column holds whole records.
    fn _write_batch(
        &self,
        py: Python,
        batch: &ArrowBatch,
        notes: &str,
        is_opaque: bool,
    ) -> Result<()> {
        let (mut state, batch, notes) = (self.0.borrow(py)?, &batch.0, parse_notes(notes)?);
        let rows = batch.num_rows();
        if state.pickles {
            // Only Python can pickle, so each row becomes an object first.
            let mut records = BatchRecords::new(batch.clone(), &notes);
            for row in 0..rows {
                let record = records.get(row).map_err(|error| errors::new("RecordError", error))?;
                let fields = crate::decode::map(py, recshard::fields::parse(record)?)?;
                state.write(&if is_opaque { fields.get_item("record")? } else { fields })?;
            }
            return Ok(());
        }
        let row_size = batch.get_array_memory_size() / rows.max(1);
        let step = (SLICE_SIZE / row_size.max(1)).clamp(1, SLICE_ROWS);
        for start in (0..rows).step_by(step) {
            state.encoding.get_or_insert(if is_opaque {
                Encoding::Bytes
            } else {
                Encoding::Fields
            });
            let slice = batch.slice(start, step.min(rows - start));
            state.written += slice.num_rows() as u64;
            state.wait_for(py, |writer| write_batch(writer, slice, &notes))?;
        }
        Ok(())
    }

    #[doc = docstring!("Writer.flush")]
    fn flush(&self, py: Python) -> Result<()> {
        let mut state = self.0.borrow(py)?;
        if state.written == 0 { Ok(()) } else { state.wait_for(py, recshard::Writer::flush) }
    }

    #[doc = docstring!("Writer.sync")]
    fn sync(&self, py: Python) -> Result<()> {
        let mut state = self.0.borrow(py)?;
        if state.written == 0 { Ok(()) } else { state.wait_for(py, recshard::Writer::sync) }
    }

    #[doc = docstring!("Writer.finish")]
    fn finish(&self, py: Python) -> Result<()> {
        self._publish(py)?.confirm(py)
    }

    /// Like finish, for a caller that has more to do and then confirms the result.
    fn _publish(&self, py: Python) -> Result<Published> {
        let mut state = self.0.borrow(py)?;
        if matches!(state.stage, Stage::Finished) {
            return Ok(Published::new(None));
        }
        let writer = state.take_writer(py)?;
        let watch = |_, _| Python::attach(|py| py.check_signals()).map_err(Failure::from);
        let publish = || Result::Ok(Sealed::publish_unconfirmed(vec![writer.seal_with(watch)?])?);
        let (published, signal) = state.waiter.run(py, publish);
        if published.is_ok() {
            state.stage = Stage::Finished;
        }
        signal?;
        Ok(Published::new(Some(published?)))
    }

    /// Ends a job's part, and returns its receipt.
    fn _finish_part(&self, py: Python) -> Result<String> {
        let mut state = self.0.borrow(py)?;
        let writer = state.take_writer(py)?;
        let receipt = state.waiter.wait(py, || writer.finish_part())?;
        state.stage = Stage::Finished;
        Ok(serde_json::json!(receipt).to_string())
    }

    #[doc = docstring!("Writer.abort")]
    fn abort(&self, py: Python) -> Result<()> {
        let mut state = self.0.borrow(py)?;
        if !matches!(state.stage, Stage::Finished) {
            // Uploads end at once, and deleting them takes a few seconds at most.
            state.waiter.cancel.cancel();
            let stage = std::mem::replace(&mut state.stage, Stage::Aborted);
            py.detach(|| drop(stage));
        }
        Ok(())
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
        let is_aborted = matches!(self.0.borrow(py)?.stage, Stage::Aborted);
        if class.is_none() && !is_aborted { self.finish(py) } else { self.abort(py) }
    }
}

impl State {
    #[inline]
    fn write(&mut self, record: &Bound<PyAny>) -> Result<()> {
        let takes_bytes = !self.pickles && !matches!(self.encoding, None | Some(Encoding::Fields));
        match record.cast_exact::<PyBytes>() {
            Ok(bytes) if takes_bytes => self.write_bytes(record.py(), bytes.as_bytes()),
            _ => self.write_other(record),
        }
    }

    /// Starts the writer if need be.
    fn take_writer(&mut self, py: Python) -> Result<Box<recshard::Writer>> {
        match std::mem::replace(&mut self.stage, Stage::Failed) {
            Stage::Writing(writer) => Ok(writer),
            Stage::Reserved(reservation) => {
                let encoding = self.encoding.or(reservation.encoding()).unwrap_or_default();
                let options = self.options.clone().encoding(encoding);
                Ok(py.detach(|| reservation.start(&options))?.into())
            }
            closed => {
                self.stage = closed;
                Err(errors::argument(format_args!("{}: the writer is closed", self.name)))
            }
        }
    }

    #[inline]
    fn write_bytes(&mut self, py: Python, record: &[u8]) -> Result<()> {
        match &mut self.stage {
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
        let result = self.waiter.wait(py, || step(&mut writer));
        self.stage = Stage::Writing(writer);
        result
    }

    #[inline(never)]
    fn write_other(&mut self, record: &Bound<PyAny>) -> Result<()> {
        static TO_BYTES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = record.py();
        protect_thread();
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
        let to_bytes = TO_BYTES.import(py, "recshard._values", "to_bytes")?;
        let bytes = to_bytes.call1(arguments).map_err(|error| self.refuse(error.into()))?;
        self.encoding.get_or_insert(Encoding::Bytes);
        self.write_bytes(py, bytes.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())
    }

    fn refuse(&self, refusal: Refusal) -> Failure {
        let (mut path, class, problem) = match refusal {
            Refusal::Value { path, class, problem } => (path, class, problem),
            Refusal::Interruption(error) => return Failure::Python(error),
        };
        path.reverse();
        let field =
            if path.is_empty() { String::new() } else { format!("field {:?}: ", path.join(".")) };
        errors::new(class, format_args!("{}: record {}: {field}{problem}", self.name, self.written))
    }
}

impl Drop for State {
    /// A writer that is collected unfinished must not hold the GIL through a stalled upload.
    fn drop(&mut self) {
        self.waiter.cancel.cancel();
    }
}

/// A write that is published, but whose caller has steps left that can fail. Until `confirm`
/// is called, another append of the same records counts as a repeat of this one.
#[pyclass(module = "recshard._native", frozen)]
pub struct Published(Mutex<Option<recshard::internal::Published>>);

impl Published {
    pub fn new(published: Option<recshard::internal::Published>) -> Self {
        Self(Mutex::new(published))
    }
}

#[pymethods]
impl Published {
    pub fn confirm(&self, py: Python) -> Result<()> {
        py.check_signals()?;
        let published = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(published) = published else { return Ok(()) };
        // This step has a short time limit of its own, and must not end in an exception.
        let waiter = Waiter::new(false);
        waiter.wait(py, || published.confirm(&waiter.cancel).map(drop))
    }
}
