//! `recshard.Epoch`.

use std::sync::Arc;

use pyo3::prelude::*;
use recshard::internal::Batcher;
use recshard::{BatchOptions, Cancel, EpochOptions, EpochState, Mix, TypedBatch};

use crate::arrangement::{Arrangement, count, read_exclude};
use crate::batches::{Batches, Contents};
use crate::buffer_ring::BufferRing;
use crate::choice::ImageForm;
use crate::dataset::Dataset;
use crate::errors::{self, Result};
use crate::interruptible::{self, Waiter};

/// Working out this many indices is too quick to be worth a thread that looks for signals.
const FEW_INDICES: u64 = 1 << 12;

#[doc = docstring!("Epoch")]
#[pyclass(module = "recshard")]
pub struct Epoch {
    #[pyo3(get, name = "_dataset")]
    pub dataset: Dataset,
    arguments: Arguments,
    /// `None` while a wait has it, and after an interrupted one.
    reading: Option<Box<Reading>>,
    /// The start to report in place of the epoch's own, after a step that did not complete.
    pub held_start: Option<u64>,
    /// The state to report while a wait has the epoch, and after an interrupted one.
    lent_state: Option<EpochState>,
    len: u64,
    /// How many gaps, and how many records that could not be decoded, have had their warning.
    warned: (usize, usize),
    #[doc = docstring!("Epoch.warns_at_end")]
    #[pyo3(get, set)]
    warns_at_end: bool,
    /// Stops the scan that an interrupted wait has left behind.
    cancel: Cancel,
    #[doc = docstring!("Epoch.number")]
    #[pyo3(get)]
    pub number: Option<u64>,
    #[doc = docstring!("Epoch.is_filler")]
    #[pyo3(get)]
    pub is_filler: bool,
}

/// What a wait takes to another thread.
struct Reading {
    epoch: recshard::Epoch,
    /// The batcher of the latest batches. A loop that asks for them anew each time keeps what was read ahead.
    batcher: Option<Batcher>,
}

/// What an epoch was made from, so that `batches` can make it again in another arrangement.
#[derive(Clone, Default)]
pub struct Arguments {
    pub options: EpochOptions,
    pub arrangement: Arrangement,
    pub state: Option<EpochState>,
    pub mix: Option<Mix>,
    pub world_size: u32,
}

pub fn read_state(state: &Bound<PyAny>) -> Result<EpochState> {
    let json: String = state.py().import("json")?.call_method1("dumps", (state,))?.extract()?;
    Ok(json.parse()?)
}

impl Epoch {
    pub fn new(py: Python, dataset: &Dataset, arguments: Arguments) -> Result<Self> {
        crate::shutdown::protect_thread();
        let Arguments { options, arrangement, state, mix, .. } = &arguments;
        let waiter = Waiter::new(arrangement.is_planned());
        let mut options =
            arrangement.apply(options.clone(), state.is_some())?.cancel(&waiter.cancel);
        options = state.iter().fold(options, EpochOptions::resume);
        let records = &dataset.inner;
        let epoch = waiter.wait(py, || {
            mix.as_ref().map_or_else(|| records.epoch(&options), |mix| mix.epoch(&options))
        })?;
        Ok(Self {
            dataset: dataset.clone(),
            arguments,
            len: epoch.len(),
            reading: Some(Reading { epoch, batcher: None }.into()),
            held_start: None,
            lent_state: None,
            warned: (0, 0),
            warns_at_end: true,
            cancel: waiter.cancel,
            number: None,
            is_filler: false,
        })
    }

    /// The library's epoch, unless an interrupted wait has taken it away.
    fn inner(&self) -> Option<&recshard::Epoch> {
        self.reading.as_ref().map(|reading| &reading.epoch)
    }

    /// Makes the epoch again if `asked` changes its arrangement, and gives the options of its batches.
    pub fn arrange(
        &mut self,
        py: Python,
        mut asked: Arrangement,
        size: Option<i64>,
    ) -> Result<BatchOptions> {
        let (earlier, drop_last) = (&self.arguments.arrangement, asked.drop_last);
        let is_planned = asked.is_planned() || earlier.is_planned();
        if is_planned {
            asked.batch_size = size.map(count);
        } else {
            let step_size = size.map(|size| count(size).saturating_mul(self.arguments.world_size));
            (asked.group, asked.drop_last) =
                (asked.by_length.as_ref().and(earlier.group.or(step_size)), false);
        }
        let mut arrangement = asked.over(earlier.clone());
        if is_planned && arrangement.batch_size.is_some() {
            arrangement.group = None;
        }
        if arrangement != *earlier {
            if self.inner().is_none_or(|epoch| epoch.remaining() < epoch.len()) {
                return Err(errors::argument(
                    "the epoch has begun, so its batches cannot be arranged anew; resume its state in another",
                ));
            }
            *self =
                Self::new(py, &self.dataset, Arguments { arrangement, ..self.arguments.clone() })?;
        }
        self.reading()?;
        Ok(match size.filter(|_| !is_planned) {
            // The library refuses 0 with a message that names the argument.
            Some(size) => BatchOptions::new(size.max(0) as usize).drop_last(drop_last),
            None => BatchOptions::planned(),
        })
    }

    /// Passes over `count` batches with these `options`.
    pub fn skip_batches(&mut self, options: &Arc<BatchOptions>, count: u64) -> Result<()> {
        self.choose_batches(options)?;
        let Reading { epoch, batcher } = self.reading()?;
        batcher.iter_mut().for_each(|batcher| batcher.skip(epoch, count));
        self.held_start = None;
        Ok(())
    }

    #[inline]
    fn reading(&mut self) -> Result<&mut Reading> {
        if self.arguments.arrangement.lacks_size() {
            return Err(errors::argument("a bucket needs a batch_size or a budget"));
        }
        self.reading.as_deref_mut().ok_or_else(interruptible::was_interrupted)
    }

    fn state(&self, start: Option<u64>) -> Option<EpochState> {
        let own = self.inner().zip(start.or(self.start()));
        own.map(|(epoch, start)| epoch.state_at(start)).or_else(|| self.lent_state.clone())
    }

    /// Runs `work` without the GIL. If it may stall, Ctrl-C ends the wait, and the epoch with it.
    fn wait<T: Send + 'static>(
        &mut self,
        py: Python,
        work: impl FnOnce(&mut Reading) -> recshard::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Reading { epoch, batcher } = self.reading()?;
        let may_stall = epoch.may_stall() || batcher.as_ref().is_some_and(Batcher::decodes);
        self.held_start = self.start();
        self.lent_state = may_stall.then(|| self.state(None)).flatten();
        let outcome = interruptible::lend(py, may_stall, &mut self.reading, work);
        if self.reading.is_none() {
            self.cancel.cancel();
        }
        Ok(outcome??)
    }

    fn warn_of_losses(&mut self, py: Python, has_more: bool) -> Result<()> {
        let Some(Reading { epoch, .. }) = self.reading.as_deref() else { return Ok(()) };
        errors::warn_of_gaps(py, epoch.gaps(), &mut self.warned.0)?;
        errors::warn_of_failures(py, epoch.failures(), &mut self.warned.1)?;
        if !has_more && std::mem::take(&mut self.warns_at_end) {
            errors::warn_of_total(py, epoch.skipped())?;
        }
        Ok(())
    }

    /// Gets ready for batches with these `options`, and returns how many are left.
    pub fn choose_batches(&mut self, options: &Arc<BatchOptions>) -> Result<u64> {
        let Reading { epoch, batcher } = self.reading()?;
        Ok(match batcher {
            Some(kept) if kept.follows(options) => kept.remaining(epoch),
            _ => batcher.insert(Batcher::new(epoch, Arc::clone(options))?).remaining(epoch),
        })
    }

    /// The records of the last batch, if it has no arrays.
    pub fn batch_records(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.reading.iter().flat_map(|reading| &reading.batcher).flat_map(Batcher::records)
    }

    /// The next batch with these `options`. Unless it `reads`, that says only which records it has.
    pub fn next_batch(
        &mut self,
        py: Python,
        options: &Arc<BatchOptions>,
        reads: bool,
    ) -> Result<Option<TypedBatch>> {
        self.choose_batches(options)?;
        let next = if reads { Batcher::next_without_records } else { Batcher::next_unread };
        let take = move |Reading { epoch, batcher }: &mut Reading| {
            batcher.as_mut().map_or(Ok(None), |batcher| next(batcher, epoch))
        };
        let reading = self.reading()?;
        let is_ready = reading.batcher.as_ref().is_some_and(|own| own.is_ready(&reading.epoch));
        let batch = if reads && is_ready { take(reading)? } else { self.wait(py, take)? };
        self.warn_of_losses(py, batch.is_some())?;
        Ok(batch.inspect(|batch| {
            self.number = batch.numbers.last().copied();
            self.is_filler = batch.is_filler.last() == Some(&true);
        }))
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
        if !self.reading()?.epoch.is_ready() {
            let has_more = self.wait(py, |reading| reading.epoch.prepare())?;
            self.warn_of_losses(py, has_more)?;
        }
        self.held_start = None;
        let Some(reading) = &mut self.reading else { return Ok(None) };
        let Some(sample) = reading.epoch.next_sample()? else { return Ok(None) };
        (self.number, self.is_filler) = (Some(sample.number), sample.is_filler);
        self.dataset.to_python(py, sample.index, sample.record).map(Some)
    }

    #[doc = docstring!("Epoch.batches")]
    #[pyo3(signature = (batch_size=None, features=None, labels=None, *, dtype=None, drop_last=false, mark_fillers=false, pad=None, by_length=None, budget=None, bucket=None, exclude=None, on_error="raise"))]
    #[allow(clippy::too_many_arguments)]
    fn batches(
        this: Bound<Self>,
        batch_size: Option<i64>,
        features: Option<Bound<PyAny>>,
        labels: Option<Bound<PyAny>>,
        dtype: Option<Bound<PyAny>>,
        drop_last: bool,
        mark_fillers: bool,
        pad: Option<Bound<PyAny>>,
        by_length: Option<String>,
        budget: Option<f64>,
        bucket: Option<String>,
        exclude: Option<&Bound<PyAny>>,
        on_error: &str,
    ) -> Result<Batches> {
        let contents = Contents::choose(features, labels, dtype, pad, on_error, ImageForm::Arrays)?;
        let exclude =
            read_exclude(exclude, &this.try_borrow().map_err(PyErr::from)?.dataset.inner)?;
        let asked =
            Arrangement { by_length, budget, bucket, drop_last, exclude, ..Arrangement::default() };
        Batches::new(this, batch_size, asked, contents, mark_fillers)
    }

    /// Like `batches` with `mark_fillers`, for a loader. Images come as `Images`, and are still to be
    /// normalized if they are `for_device`. Arrays lie in the buffers of `ring` whenever it has one.
    #[pyo3(signature = (batch_size, features, labels, *, dtype, pad, on_error, drop_last, for_device, ring))]
    #[allow(clippy::too_many_arguments)]
    fn _loader_batches(
        this: Bound<Self>,
        batch_size: Option<i64>,
        features: Option<Bound<PyAny>>,
        labels: Option<Bound<PyAny>>,
        dtype: Option<Bound<PyAny>>,
        pad: Option<Bound<PyAny>>,
        on_error: &str,
        drop_last: bool,
        for_device: bool,
        ring: Option<&BufferRing>,
    ) -> Result<Batches> {
        let images = if for_device { ImageForm::ForDevice } else { ImageForm::ForHost };
        let mut contents = Contents::choose(features, labels, dtype, pad, on_error, images)?;
        if let Contents::Arrays { ring: own, .. } = &mut contents {
            *own = ring.map(|ring| ring.0.clone());
        }
        Batches::new(
            this,
            batch_size,
            Arrangement { drop_last, ..Arrangement::default() },
            contents,
            true,
        )
    }

    #[doc = docstring!("Epoch.raw_batches")]
    #[pyo3(signature = (batch_size, allocate, *, drop_last=false))]
    fn raw_batches(
        this: Bound<Self>,
        batch_size: Option<i64>,
        allocate: Py<PyAny>,
        drop_last: bool,
    ) -> Result<Batches> {
        Batches::new(
            this,
            batch_size,
            Arrangement { drop_last, ..Arrangement::default() },
            Contents::Raw { allocate },
            true,
        )
    }

    #[doc = docstring!("Epoch.index_batches")]
    #[pyo3(signature = (batch_size=None, *, drop_last=false))]
    fn index_batches(
        this: Bound<Self>,
        batch_size: Option<i64>,
        drop_last: bool,
    ) -> Result<Batches> {
        Batches::new(
            this,
            batch_size,
            Arrangement { drop_last, ..Arrangement::default() },
            Contents::Indices,
            true,
        )
    }

    #[doc = docstring!("Epoch.suits_reading_by_index")]
    #[getter]
    fn suits_reading_by_index(&mut self, py: Python) -> Result<bool> {
        let epoch = &mut self.reading()?.epoch;
        Ok(py.detach(move || epoch.suits_reading_by_index()))
    }

    #[doc = docstring!("Epoch.state_dict")]
    #[pyo3(signature = (start=None))]
    pub fn state_dict<'py>(
        &self,
        py: Python<'py>,
        start: Option<u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        crate::decode::json(py, &serde_json::json!(self.state(start)))
    }

    #[doc = docstring!("Epoch.start")]
    #[getter]
    pub fn start(&self) -> Option<u64> {
        self.held_start.or_else(|| self.inner().map(recshard::Epoch::start))
    }

    #[doc = docstring!("Epoch.keeps_fillers")]
    #[getter]
    fn keeps_fillers(&mut self) -> Result<bool> {
        Ok(self.reading()?.epoch.keeps_fillers())
    }

    #[doc = docstring!("Epoch.skipped")]
    #[getter]
    fn skipped(&self) -> u64 {
        self.inner().map_or(0, recshard::Epoch::skipped)
    }

    /// The index and the error of each record that could not be decoded, after the `first` of them.
    #[pyo3(name = "_failures")]
    pub fn failures(&self, first: usize) -> Vec<(u64, String)> {
        let all = self.inner().map_or(&[][..], recshard::Epoch::failures);
        all.iter().skip(first).map(|(index, error)| (*index, error.to_string())).collect()
    }

    /// The seconds that the caller has waited for records to be read.
    #[getter]
    fn _storage_wait(&self) -> f64 {
        self.inner().map_or(0.0, |epoch| epoch.storage_wait().as_secs_f64())
    }

    #[doc = docstring!("Epoch.count_failure")]
    fn count_failure(&mut self, reason: &str) -> Result<()> {
        Ok(self.reading()?.epoch.count_failure(reason)?)
    }

    #[doc = docstring!("Epoch.indices")]
    #[pyo3(signature = (limit=None))]
    fn indices<'py>(&mut self, py: Python<'py>, limit: Option<u64>) -> Result<Bound<'py, PyAny>> {
        let limit = limit.unwrap_or(u64::MAX);
        let indices = if self.dataset.inner.is_remote() {
            self.wait(py, move |reading| reading.epoch.indices(limit))?
        } else {
            let epoch = &mut self.reading()?.epoch;
            let waiter = Waiter::new(limit > FEW_INDICES || epoch.may_stall());
            let cancel = &waiter.cancel;
            waiter.wait(py, move || epoch.indices_with_cancel(limit, cancel))?
        };
        Ok(crate::decode::array(py, "i8", &[indices.len() as u64], bytemuck::cast_slice(&indices))?)
    }

    #[doc = docstring!("Epoch.gaps")]
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        errors::gaps_to_python(py, self.inner().map_or(&[], recshard::Epoch::gaps))
    }
}
