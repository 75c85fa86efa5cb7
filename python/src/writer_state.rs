//! The state behind `recshard.Writer`.

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};
use recshard::fields::MapBuilder;
use recshard::{Encoding, Reservation, Sealed, WriteOptions};
use recshard_arrow::internal::write_batch;
use recshard_arrow::{BatchRecords, Note};

use crate::encode::{self, Refusal};
use crate::errors::{self, Failure, Result};
use crate::interruptible::Waiter;
use crate::published::Published;
use crate::shutdown::protect_thread;

/// Signals are looked for after about this many bytes or rows of an Arrow batch.
const SLICE_SIZE: usize = 16 << 20;
const SLICE_ROWS: usize = 16_384;

pub struct WriterState {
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

impl WriterState {
    pub fn new(
        reservation: Reservation,
        options: WriteOptions,
        name: String,
        encoding: Option<Encoding>,
        pickles: bool,
        waiter: Waiter,
    ) -> Self {
        Self {
            stage: Stage::Reserved(reservation),
            options,
            name,
            encoding,
            pickles,
            written: 0,
            fields: MapBuilder::new(),
            waiter,
        }
    }

    pub fn is_aborted(&self) -> bool {
        matches!(self.stage, Stage::Aborted)
    }

    #[inline]
    pub fn write(&mut self, record: &Bound<PyAny>) -> Result<()> {
        let takes_bytes = !self.pickles && !matches!(self.encoding, None | Some(Encoding::Fields));
        match record.cast_exact::<PyBytes>() {
            Ok(bytes) if takes_bytes => self.write_bytes(record.py(), bytes.as_bytes()),
            _ => self.write_other(record),
        }
    }

    pub fn write_batch(
        &mut self,
        py: Python,
        batch: &RecordBatch,
        notes: &[Note],
        is_opaque: bool,
    ) -> Result<()> {
        if self.pickles {
            return self.pickle_rows(
                py,
                BatchRecords::new(batch.clone(), notes),
                batch.num_rows(),
                is_opaque,
            );
        }
        let rows = batch.num_rows();
        let row_size = batch.get_array_memory_size() / rows.max(1);
        let step = (SLICE_SIZE / row_size.max(1)).clamp(1, SLICE_ROWS);
        for start in (0..rows).step_by(step) {
            self.encoding.get_or_insert(if is_opaque { Encoding::Bytes } else { Encoding::Fields });
            let slice = batch.slice(start, step.min(rows - start));
            self.written += slice.num_rows() as u64;
            self.wait_for(py, |writer| write_batch(writer, slice, notes))?;
        }
        Ok(())
    }

    /// Only Python can pickle, so each row becomes an object first.
    fn pickle_rows(
        &mut self,
        py: Python,
        mut records: BatchRecords,
        rows: usize,
        is_opaque: bool,
    ) -> Result<()> {
        for row in 0..rows {
            let record = records.get(row).map_err(|error| errors::new("RecordError", error))?;
            let fields = crate::decode::map(py, recshard::fields::parse(record)?)?;
            self.write(&if is_opaque { fields.get_item("record")? } else { fields })?;
        }
        Ok(())
    }

    pub fn flush(&mut self, py: Python) -> Result<()> {
        if self.written == 0 { Ok(()) } else { self.wait_for(py, recshard::Writer::flush) }
    }

    pub fn sync(&mut self, py: Python) -> Result<()> {
        if self.written == 0 { Ok(()) } else { self.wait_for(py, recshard::Writer::sync) }
    }

    pub fn publish(&mut self, py: Python) -> Result<Published> {
        if matches!(self.stage, Stage::Finished) {
            return Ok(Published::new(None));
        }
        let writer = self.take_writer(py)?;
        let watch = |_, _| Python::attach(|py| py.check_signals()).map_err(Failure::from);
        let publish = || Result::Ok(Sealed::publish_unconfirmed(vec![writer.seal_with(watch)?])?);
        let (published, signal) = self.waiter.run(py, publish);
        if published.is_ok() {
            self.stage = Stage::Finished;
        }
        signal?;
        Ok(Published::new(Some(published?)))
    }

    pub fn finish_part(&mut self, py: Python) -> Result<String> {
        let writer = self.take_writer(py)?;
        let receipt = self.waiter.wait(py, || writer.finish_part())?;
        self.stage = Stage::Finished;
        Ok(serde_json::json!(receipt).to_string())
    }

    pub fn abort(&mut self, py: Python) {
        if !matches!(self.stage, Stage::Finished) {
            // Uploads end at once, and deleting them takes a few seconds at most.
            self.waiter.cancel.cancel();
            let stage = std::mem::replace(&mut self.stage, Stage::Aborted);
            py.detach(|| drop(stage));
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

impl Drop for WriterState {
    /// A writer that is collected unfinished must not hold the GIL through a stalled upload.
    fn drop(&mut self) {
        self.waiter.cancel.cancel();
    }
}
