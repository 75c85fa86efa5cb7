//! `recshard.Epoch`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use recshard::{BatchOptions, Cancel, EpochOptions, EpochState, Mix};

use crate::batches::{Batches, Choice};
use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::interruptible::{self, Waiter};
use crate::source::Source;

/// Working out this many indices is too quick to be worth a thread that looks for signals.
const FEW_INDICES: u64 = 1 << 12;

/// An iterator over one rank's records of an epoch. Its len() is that of the whole pass.
#[pyclass(module = "recshard")]
pub struct Epoch {
    pub source: Arc<Source>,
    epoch: Option<Box<recshard::Epoch>>,
    /// The start to report in place of the epoch's own, after a step that did not complete.
    pub held_start: Option<u64>,
    /// The state to report while a wait has the epoch, and after an interrupted one.
    lent_state: Option<EpochState>,
    len: u64,
    warned: usize,
    /// Whether the count of skipped records is still to be reported when the pass ends.
    pub owes_total: bool,
    /// Whether a wait can be long, because of a store or a scan for lengths.
    may_stall: bool,
    /// Stops the scan that an interrupted wait has left behind.
    cancel: Cancel,
    /// The number of the last record returned, in the dataset or view before any slicing.
    #[pyo3(get)]
    pub number: Option<u64>,
    /// Whether the last record is a repeat that pads the tail or stands in for a lost record.
    #[pyo3(get)]
    pub is_filler: bool,
}

impl Epoch {
    pub fn new(
        py: Python,
        dataset: &Dataset,
        mut options: EpochOptions,
        resume: Option<&Bound<PyAny>>,
        mix: Option<&Mix>,
    ) -> Result<Self> {
        crate::shutdown::protect_thread();
        if let Some(state) = resume {
            let json: String = py.import("json")?.call_method1("dumps", (state,))?.extract()?;
            options = options.resume(&json.parse()?);
        }
        let cancel = Cancel::new();
        let options = options.cancel(&cancel);
        let epoch = mix.map_or_else(|| dataset.view.epoch(&options), |mix| mix.epoch(&options))?;
        let source = Arc::clone(&dataset.source);
        let may_stall = source.is_remote || epoch.groups_by_length();
        let (len, epoch) = (epoch.len(), Some(epoch.into()));
        Ok(Self {
            source,
            epoch,
            held_start: None,
            lent_state: None,
            len,
            warned: 0,
            owes_total: true,
            may_stall,
            cancel,
            number: None,
            is_filler: false,
        })
    }

    /// How many records all the ranks together have been given.
    pub fn start(&self) -> Option<u64> {
        self.held_start.or_else(|| self.epoch.as_ref().map(|epoch| epoch.start()))
    }

    fn state(&self) -> Option<EpochState> {
        let own = self.epoch.as_ref().zip(self.start());
        own.map(|(epoch, start)| epoch.state_at(start)).or(self.lent_state)
    }

    /// The library's epoch, unless an interrupted wait has taken it away.
    #[inline]
    pub fn inner(&mut self) -> Result<&mut recshard::Epoch> {
        self.epoch.as_deref_mut().ok_or_else(interruptible::was_interrupted)
    }

    /// Waits until a record is at hand, and returns `false` if there are no more.
    pub fn prepare(&mut self, py: Python) -> Result<bool> {
        (self.held_start, self.lent_state) = (self.start(), self.state());
        let prepared =
            interruptible::prepare(py, self.may_stall, &mut self.epoch, recshard::Epoch::prepare);
        let Some(epoch) = &self.epoch else {
            self.cancel.cancel();
            return prepared;
        };
        let has_more = prepared?;
        errors::warn_of_gaps(py, epoch.gaps(), &mut self.warned)?;
        if !has_more && std::mem::take(&mut self.owes_total) {
            errors::warn_of_total(py, epoch.skipped())?;
        }
        Ok(has_more)
    }
}

#[pymethods]
impl Epoch {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __len__(&self) -> usize {
        self.len as usize
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        if !self.inner()?.is_ready() {
            self.prepare(py)?;
        }
        self.held_start = None;
        let Some(epoch) = &mut self.epoch else { return Ok(None) };
        let Some(sample) = epoch.next_sample()? else { return Ok(None) };
        (self.number, self.is_filler) = (Some(sample.number), sample.is_filler);
        self.source.to_python(py, sample.number, sample.record).map(Some)
    }

    /// The rest of the epoch in batches: lists of records, or with `features` NumPy arrays.
    ///
    /// features: a name gives that field's values, with their shape. A list of names gives one
    ///     matrix of them side by side, and a list of lists one such matrix for each.
    /// labels: likewise. With them, each batch is (features, labels).
    /// dtype: the type of the features, and of labels that are floats. By default nothing is cast.
    /// drop_last: leave out a last batch that is short.
    /// pad: fill each field up with this number to the longest of the batch. A dict gives a number
    ///     for each field that needs one, such as {"tokens": 0, "labels": -100}.
    /// mark_fillers: add, as a last item, an array that is true for each filler.
    #[pyo3(signature = (batch_size, features=None, labels=None, *, dtype=None, drop_last=false, mark_fillers=false, pad=None))]
    #[allow(clippy::too_many_arguments)]
    fn batches(
        this: Bound<Self>,
        batch_size: i64,
        features: Option<Bound<PyAny>>,
        labels: Option<Bound<PyAny>>,
        dtype: Option<Bound<PyAny>>,
        drop_last: bool,
        mark_fillers: bool,
        pad: Option<Bound<PyAny>>,
    ) -> Result<Batches> {
        let features = features.as_ref().map(Choice::read).transpose()?;
        let labels = labels.as_ref().map(Choice::read).transpose()?;
        let options = BatchOptions::new(batch_size.max(0) as usize).drop_last(drop_last);
        Batches::new(this, options, [features, labels], dtype, pad, mark_fillers)
    }

    /// Like `batches` with `mark_fillers`, but each batch is (numbers, stored records, is_filler).
    /// Another process can then `_decode` them.
    fn _stored_batches(this: Bound<Self>, batch_size: i64, drop_last: bool) -> Result<Batches> {
        Ok(Self::batches(this, batch_size, None, None, None, drop_last, true, None)?.stored())
    }

    /// The values of records from `_stored_batches`.
    #[staticmethod]
    fn _decode<'py>(
        dataset: &Dataset,
        numbers: Vec<u64>,
        records: Vec<Bound<'py, PyBytes>>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let decode = |(number, record): (u64, Bound<'py, PyBytes>)| match dataset.source.is_opaque()
        {
            true => Ok(record.into_any()),
            false => dataset.source.to_python(record.py(), number, record.as_bytes()),
        };
        numbers.into_iter().zip(records).map(decode).collect()
    }

    /// The `skip_damaged` and `max_lost` that hold for all the datasets that it reads.
    fn _loss_limits(&mut self) -> Result<(bool, Option<u64>)> {
        Ok(self.inner()?.loss_limits())
    }

    /// Where the epoch is, for `Dataset.epoch(resume=...)` on any number of ranks.
    pub fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        crate::decode::json(py, &serde_json::json!(self.state()))
    }

    /// The indices of this rank's remaining records, `limit` at most, as a NumPy array. No record is
    /// read or taken. They index the dataset or view, or the `records` of a mix.
    #[pyo3(signature = (limit=None))]
    fn indices<'py>(&mut self, py: Python<'py>, limit: Option<u64>) -> Result<Bound<'py, PyAny>> {
        let (limit, waiter) = (limit.unwrap_or(u64::MAX), Waiter::interruptible());
        let cancel = waiter.cancel.clone();
        let indices = if self.source.is_remote {
            self.lent_state = self.state();
            let epoch = self.epoch.take().ok_or_else(interruptible::was_interrupted)?;
            let find = move || (epoch.indices_with_cancel(limit, &cancel), epoch);
            let found = interruptible::wait_for(py, true, find);
            let (indices, epoch) = found.inspect_err(|_| waiter.cancel.cancel())?;
            self.epoch = Some(epoch);
            indices?
        } else {
            let epoch = self.inner()?;
            let waiter =
                Waiter { may_stall: limit > FEW_INDICES || epoch.groups_by_length(), ..waiter };
            waiter.wait(py, move || epoch.indices_with_cancel(limit, &cancel))?
        };
        Ok(crate::decode::array(py, "i8", &[indices.len() as u64], bytemuck::cast_slice(&indices))?)
    }

    /// The state once all the ranks together have had `start` records.
    fn _state_at<'py>(&mut self, py: Python<'py>, start: u64) -> Result<Bound<'py, PyAny>> {
        Ok(crate::decode::json(py, &serde_json::json!(self.inner()?.state_at(start)))?)
    }

    /// The options of `Writer` that store these records as they are.
    #[getter]
    fn _copy_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyDict>> {
        self.source.copy_options(py)
    }

    /// The damage that skip_damaged has met so far.
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        errors::gaps_to_python(py, self.epoch.as_ref().map_or(&[], |epoch| epoch.gaps()))
    }
}
