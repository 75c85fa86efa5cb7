//! An epoch in batches, as records or as arrays of their fields.

use std::sync::Arc;
use std::time::Duration;

use super::epoch::Epoch;
use super::executor::Executor;
use super::plans::Route;
use super::plans::order::Order;
use super::plans::state::EpochState;
use super::records::until_error;
use super::shared_read::ReadSettings;
use super::stage::{RecordFailure, Samples};
use super::stages::batch::{ArraySource, BatchStage, Draft, TypedBatch, describe};
use super::stages::buffer_ring::BufferRing;
use super::stages::columns::Columns;
use super::stages::decode::{AnyDecoder, FieldDecoder};
use super::stages::stacker::Stacker;
use super::stages::tensor::Tensor;
use super::task::RecordsUse;
use crate::error::{Error, Gap, Result};
use crate::format::encoding::Encoding;
use crate::shard::read::batch::Batch;
use crate::support::cancel::Cancel;

/// How [`Epoch::batches`] groups records, and which arrays it makes of them.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct BatchOptions {
    /// `None` if the epoch has planned its batches.
    size: Option<usize>,
    drop_last: bool,
    arrays: Vec<ArraySource>,
    skips_failures: bool,
    ring: Option<BufferRing>,
}

impl BatchOptions {
    /// Batches of `size` records, with no arrays. The size may be beyond
    /// [`MAX_BATCH_RECORDS`](crate::MAX_BATCH_RECORDS) only if the epoch has no more than that.
    pub fn new(size: usize) -> Self {
        Self { size: Some(size), ..Self::planned() }
    }

    /// The batches that the epoch has [planned](crate::EpochOptions::plan_batches), with no arrays.
    pub fn planned() -> Self {
        Self { size: None, drop_last: false, arrays: Vec::new(), skips_failures: false, ring: None }
    }

    /// Adds an array to each batch. A missing, null, ragged or non-numeric value is an error.
    pub fn tensor(mut self, columns: Columns) -> Self {
        self.arrays.push(ArraySource::Stacked(columns));
        self
    }

    /// Adds an array to each batch, which `decoder` fills from one field, such as a field of images.
    pub fn decode(mut self, decoder: impl FieldDecoder + PartialEq) -> Self {
        self.arrays.push(ArraySource::Decoded(AnyDecoder::new(decoder)));
        self
    }

    /// Whether a record that cannot be [decoded](Self::decode) is treated as a lost one: it gets a
    /// filler or is left out, is listed in [`Batches::failures`], and counts against
    /// [`max_lost`](crate::OpenOptions::max_lost). By default it is an error.
    pub fn skip_failures(self, skips_failures: bool) -> Self {
        Self { skips_failures, ..self }
    }

    /// Puts the arrays into the buffers of `ring`, such as pinned ones, whenever it has one free.
    pub fn buffers(self, ring: BufferRing) -> Self {
        Self { ring: Some(ring), ..self }
    }

    /// Whether to leave out a last batch that is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}

/// The rest of an epoch in batches. It ends after the first error. Where lost records are left out,
/// their batches are that much shorter.
///
/// ```
/// use recshard::{BatchOptions, Columns, Dataset, EpochOptions};
/// # use recshard::fields::{MapBuilder, Value};
/// # let folder = tempfile::tempdir()?;
/// # let options = recshard::WriteOptions::new().encoding(recshard::Encoding::Fields);
/// # let mut writer = options.create(&folder)?;
/// # for n in 0..10 {
/// #     let mut record = MapBuilder::new();
/// #     for name in ["area", "rooms", "sold"] { record.insert(name, Value::Int(n))?; }
/// #     writer.write(record.finish()?.as_record())?;
/// # }
/// # writer.finish()?;
///
/// let options = BatchOptions::new(5)
///     .tensor(Columns::matrix(["area", "rooms"]).dtype("f4"))
///     .tensor(Columns::field("sold"));
/// for batch in Dataset::open(&folder)?.epoch(&EpochOptions::new())?.batches(&options)? {
///     let batch = batch?;
///     assert_eq!(batch.tensors[0].shape(), [5, 2]);
///     assert_eq!(batch.tensors[1].as_slice::<i64>().unwrap().len(), 5);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Batches {
    epoch: Epoch,
    batcher: Batcher,
    has_failed: bool,
}

impl Epoch {
    /// The rest of the epoch in batches.
    pub fn batches(self, options: &BatchOptions) -> Result<Batches> {
        let batcher = Batcher::new(&self, Arc::new(options.clone()))?;
        Ok(Batches { epoch: self, batcher, has_failed: false })
    }
}

impl Batches {
    /// The next batch, or `None` at the end. An error repeats on every later call.
    pub fn next_batch(&mut self) -> Result<Option<TypedBatch>> {
        self.batcher.next(&mut self.epoch)
    }

    /// How many batches are still to come, unless one loses all its records.
    pub fn remaining(&self) -> u64 {
        self.batcher.remaining(&self.epoch)
    }

    /// Passes over the next `count` batches at once, without reading them.
    pub fn skip_batches(&mut self, count: u64) {
        self.batcher.skip(&mut self.epoch, count);
    }

    /// As [`Epoch::state`]. Only the batches that were returned count.
    pub fn state(&self) -> EpochState {
        self.epoch.state()
    }

    /// As [`Epoch::gaps`].
    pub fn gaps(&self) -> &[Gap] {
        self.epoch.gaps()
    }

    /// As [`Epoch::failures`].
    pub fn failures(&self) -> &[(u64, Error)] {
        self.epoch.failures()
    }

    /// As [`Epoch::storage_wait`].
    pub fn storage_wait(&self) -> Duration {
        self.epoch.storage_wait()
    }
}

impl Iterator for Batches {
    type Item = Result<TypedBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        until_error(&mut self.has_failed, || self.batcher.next(&mut self.epoch))
    }
}

/// Makes batches of an epoch that the caller keeps, as a binding must.
#[doc(hidden)]
pub struct Batcher {
    executor: Executor<BatchStage>,
    options: Arc<BatchOptions>,
    /// The size of a batch, or the mean size of planned ones.
    size: usize,
    /// Where the records of the last batch lie in the executor's, if no array was asked for.
    places: Vec<usize>,
    /// The order, once a batch was taken without reading it.
    order: Option<Order>,
    /// The types and shapes of the batches so far.
    stacker: Stacker,
    /// Set when this is dropped, so that no thread finishes a batch for nobody.
    abandoned: Cancel,
}

impl Batcher {
    pub fn new(epoch: &Epoch, options: Arc<BatchOptions>) -> Result<Self> {
        let plan = &epoch.plan;
        if !options.arrays.is_empty() && plan.encoding != Encoding::Fields {
            return Err(Error::argument(format!("{} records have no columns", plan.encoding))
                .in_file(&plan.name)
                .with_remedy("write them as dicts, or leave out features"));
        }
        let size = match (&plan.turns, options.size) {
            (None, Some(size)) => size,
            (Some(turns), None) if !options.drop_last => {
                (plan.len / turns.count.max(1)).max(1) as usize
            }
            (None, None) => return Err(Error::argument("give a batch_size, or a budget")),
            (Some(_), _) => {
                return Err(Error::argument(
                    "the epoch has planned its batches, so give their size and drop_last to its plan",
                ));
            }
        };
        let (ring, abandoned) = (options.ring.clone(), Cancel::new());
        let stage =
            BatchStage::new(plan, size, &options.arrays, options.skips_failures, ring, &abandoned)?;
        let records_use =
            if options.arrays.is_empty() { RecordsUse::Lent } else { RecordsUse::Dropped };
        let (route, stacker) = (Route::Epoch(plan.clone()), stage.stacker());
        let mut executor = Executor::new(plan.input.clone(), route, stage, records_use);
        executor.drops_last = options.drop_last;
        executor.check_batch_size(epoch.remaining())?;
        Ok(Self { executor, options, size, places: Vec::new(), order: None, stacker, abandoned })
    }

    /// Whether it makes batches by these `options`. Options that pad with NaN equal no copy of theirs.
    pub fn follows(&self, options: &Arc<BatchOptions>) -> bool {
        Arc::ptr_eq(&self.options, options) || self.options == *options
    }

    /// Whether it decodes fields, so that a batch can take seconds.
    pub fn decodes(&self) -> bool {
        self.options.arrays.iter().any(|array| matches!(array, ArraySource::Decoded(_)))
    }

    /// As [`Batches::remaining`].
    pub fn remaining(&self, epoch: &Epoch) -> u64 {
        let (remaining, size) = (epoch.remaining(), self.size as u64);
        match &epoch.plan.turns {
            Some(turns) => turns.count - turns.finished(epoch.cursor.taken()),
            None if self.options.drop_last => remaining / size,
            None => remaining.div_ceil(size),
        }
    }

    /// As [`Batches::skip_batches`].
    pub fn skip(&mut self, epoch: &mut Epoch, count: u64) {
        let (taken, count) = (epoch.cursor.rewind().taken, count.min(self.remaining(epoch)));
        epoch.cursor.progress.taken = match &epoch.plan.turns {
            _ if count == 0 => taken,
            Some(turns) => turns.records.range((turns.finished(taken) + count - 1) as usize).end,
            None => epoch.len().min(taken.saturating_add(count.saturating_mul(self.size as u64))),
        };
    }

    /// Whether [`next`](Self::next) has a batch at hand and will not wait.
    pub fn is_ready(&self, epoch: &Epoch) -> bool {
        !epoch.is_ready() && self.executor.is_ready(&epoch.cursor.progress)
    }

    /// Takes the next batch of `epoch`, which must be the one that this was made for.
    pub fn next(&mut self, epoch: &mut Epoch) -> Result<Option<TypedBatch>> {
        let Some(batch) = self.next_without_records(epoch)? else { return Ok(None) };
        Ok(Some(TypedBatch { records: Batch::try_from_records(self.records())?, ..batch }))
    }

    /// Takes the next batch without reading it. It says only which records it has, and has none if
    /// all are excluded and left out.
    pub fn next_unread(&mut self, epoch: &mut Epoch) -> Result<Option<TypedBatch>> {
        if self.remaining(epoch) == 0 {
            return Ok(None);
        }
        let first = epoch.cursor.rewind().taken;
        let (plan, cancel) = (&*epoch.plan, &epoch.plan.options.cancel);
        let start = || Order::new(&epoch.plan, &ReadSettings::default(), cancel);
        let order = self.order.get_or_insert_with(start);
        let len = match &plan.turns {
            Some(turns) => turns.records.range(turns.finished(first) as usize).end - first,
            None => epoch.remaining().min(self.size as u64),
        } as usize;
        let (records, kept) = epoch.walk(order, len, self.executor.loss_rule(), cancel)?;
        let batch = describe(&Samples {
            records: &records,
            epoch: Some(plan),
            span: 0..len,
            kept: kept.as_deref(),
        })?;
        epoch.cursor.progress.taken += len as u64;
        Ok(Some(batch))
    }

    /// The records of the last batch, if no array was asked for.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.places.iter().map(|&place| &self.executor.records().batch[place])
    }

    /// Like [`next`](Self::next), but leaves the [`records`](Self::records) where they are.
    pub fn next_without_records(&mut self, epoch: &mut Epoch) -> Result<Option<TypedBatch>> {
        self.places.clear();
        loop {
            let before = epoch.cursor.rewind().taken;
            let Some(draft) = self.executor.next(&mut epoch.cursor.progress)? else {
                return Ok(None);
            };
            // Going back makes the next call meet the same error.
            let batch =
                self.finish(draft, epoch).inspect_err(|_| epoch.cursor.progress.taken = before)?;
            if batch.is_some() {
                return Ok(batch);
            }
        }
    }

    /// `None` if all the records of the batch have failed and are left out.
    fn finish(&mut self, draft: Draft, epoch: &mut Epoch) -> Result<Option<TypedBatch>> {
        let Draft { mut batch, stacked, places, failures } = draft;
        for (index, error) in failures {
            epoch.cursor.progress.losses.admit_undecodable(index, error)?;
        }
        if batch.indices.is_empty() {
            return Ok(None);
        }
        self.places = places;
        let stacked =
            self.stacker.reconcile(stacked).map_err(|RecordFailure { place, error }| {
                let index = epoch.plan.indices.index_of(batch.indices[place]);
                epoch.plan.input.source.with_record_context(error, index)
            })?;
        batch.tensors = self.in_order(stacked, std::mem::take(&mut batch.tensors));
        Ok(Some(batch))
    }

    /// The arrays in the order in which they were asked for.
    fn in_order(&self, stacked: Vec<Tensor>, decoded: Vec<Tensor>) -> Vec<Tensor> {
        let (mut stacked, mut decoded) = (stacked.into_iter(), decoded.into_iter());
        let next = |array: &ArraySource| match array {
            ArraySource::Stacked(_) => stacked.next(),
            ArraySource::Decoded(_) => decoded.next(),
        };
        self.options.arrays.iter().filter_map(next).collect()
    }
}

impl Drop for Batcher {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}
