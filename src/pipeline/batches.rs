//! An epoch in batches, as records or as arrays of their fields.

use std::sync::Arc;

use super::epoch::Epoch;
use super::executor::Executor;
use super::plans::Route;
use super::plans::order::Order;
use super::plans::state::EpochState;
use super::records::until_error;
use super::shared_read::ReadSettings;
use super::stage::{RecordFailure, Samples, Stage};
use super::stages::columns::Columns;
use super::stages::stacker::{StackStage, Stacked, Stacker};
use super::stages::tensor::Tensor;
use super::task::RecordsUse;
use crate::error::{Error, Gap, Result};
use crate::format::encoding::Encoding;
use crate::shard::read::batch::Batch;
use crate::support::buffer::{NoMemory, try_with_capacity};

/// How [`Epoch::batches`] groups records, and which arrays it makes of them.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct BatchOptions {
    /// `None` if the epoch has planned its batches.
    size: Option<usize>,
    drop_last: bool,
    columns: Vec<Columns>,
}

impl BatchOptions {
    /// Batches of `size` records, with no arrays. The size may be beyond
    /// [`MAX_BATCH_RECORDS`](crate::MAX_BATCH_RECORDS) only if the epoch has no more than that.
    pub fn new(size: usize) -> Self {
        Self { size: Some(size), ..Self::planned() }
    }

    /// The batches that the epoch has [planned](crate::EpochOptions::plan_batches), with no arrays.
    pub fn planned() -> Self {
        Self { size: None, drop_last: false, columns: Vec::new() }
    }

    /// Adds an array to each batch. A missing, null, ragged or non-numeric value is an error.
    pub fn tensor(mut self, columns: Columns) -> Self {
        self.columns.push(columns);
        self
    }

    /// Whether to leave out a last batch that is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}

/// One batch of an epoch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TypedBatch {
    /// An array for each call of [`BatchOptions::tensor`], in that order.
    pub tensors: Vec<Tensor>,
    /// The records themselves, if no array was asked for.
    pub records: Batch,
    /// The [index](crate::Sample::index) of each record.
    pub indices: Vec<u64>,
    /// The [position](crate::Samples::position) of each record.
    pub positions: Vec<u64>,
    /// The [number](crate::Sample::number) of each record.
    pub numbers: Vec<u64>,
    /// Whether each record is a [filler](crate::Sample::is_filler).
    pub is_filler: Vec<bool>,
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
}

impl Batcher {
    pub fn new(epoch: &Epoch, options: Arc<BatchOptions>) -> Result<Self> {
        let plan = &epoch.plan;
        if !options.columns.is_empty() && plan.encoding != Encoding::Fields {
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
        let arrays = StackStage::new(&options.columns, plan.fields.as_deref())?;
        let stacker = arrays.stacker();
        let arrays = (!options.columns.is_empty()).then_some(arrays);
        let records_use = if arrays.is_some() { RecordsUse::Dropped } else { RecordsUse::Lent };
        let (route, stage) = (Route::Epoch(plan.clone()), BatchStage { size, arrays });
        let mut executor = Executor::new(plan.input.clone(), route, stage, records_use);
        executor.drops_last = options.drop_last;
        executor.check_batch_size(epoch.remaining())?;
        Ok(Self { executor, options, size, places: Vec::new(), order: None, stacker })
    }

    /// Whether it makes batches by these `options`. Options that pad with NaN equal no copy of theirs.
    pub fn follows(&self, options: &Arc<BatchOptions>) -> bool {
        Arc::ptr_eq(&self.options, options) || self.options == *options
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
        let progress = epoch.cursor.rewind();
        let before = progress.taken;
        let Some((mut batch, arrays, places)) = self.executor.next(progress)? else {
            return Ok(None);
        };
        self.places = places;
        batch.tensors =
            self.stacker.reconcile(arrays).map_err(|RecordFailure { place, error }| {
                progress.taken = before;
                let index = epoch.plan.indices.index_of(batch.indices[place]);
                epoch.plan.input.source.with_record_context(error, index)
            })?;
        Ok(Some(batch))
    }
}

struct BatchStage {
    size: usize,
    /// `None` if the records themselves are wanted.
    arrays: Option<StackStage>,
}

impl Stage for BatchStage {
    /// The batch without its contents, and either its arrays or the places of its records.
    type Output = (TypedBatch, Stacked, Vec<usize>);
    type State = Option<Stacker>;

    fn batch_size(&self) -> Option<usize> {
        Some(self.size)
    }

    fn fields(&self) -> Option<&[String]> {
        self.arrays.as_ref()?.fields()
    }

    fn run(
        &self,
        samples: &Samples,
        stacker: &mut Self::State,
    ) -> Result<Self::Output, RecordFailure> {
        let batch = describe(samples)?;
        Ok(match &self.arrays {
            Some(arrays) => (batch, arrays.run(samples, stacker)?, Vec::new()),
            None => (batch, Stacked::default(), list(samples, Samples::in_task)?),
        })
    }
}

/// A batch that says which records it has, and has no contents.
fn describe(samples: &Samples) -> Result<TypedBatch, NoMemory> {
    Ok(TypedBatch {
        indices: list(samples, Samples::index)?,
        positions: list(samples, Samples::position)?,
        numbers: list(samples, Samples::number)?,
        is_filler: list(samples, Samples::is_filler)?,
        ..TypedBatch::default()
    })
}

#[inline]
fn list<'a, T>(
    samples: &Samples<'a>,
    of: impl Fn(&Samples<'a>, usize) -> T,
) -> Result<Vec<T>, NoMemory> {
    let mut items = try_with_capacity(samples.len())?;
    items.extend((0..samples.len()).map(|place| of(samples, place)));
    Ok(items)
}
