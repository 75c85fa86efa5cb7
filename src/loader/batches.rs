//! An epoch in batches, as records or as arrays of their fields.

use super::columns::Columns;
use super::epoch::Epoch;
use super::stacker::{StackAhead, Stacker};
use super::state::EpochState;
use super::tensor::Tensor;
use crate::error::{Error, Gap, Result};
use crate::format::encoding::Encoding;
use crate::shard::read::batch::{Batch, check_batch_size};
use crate::support::buffer::{check_available, try_reserve};
use crate::view::View;

/// A batch of more records than this is put together by its reader alone, from short stretches.
const LARGE_BATCH: u64 = 1 << 17;
/// While such a batch grows, it leaves this much memory for reading ahead, which cannot report a lack.
const READ_AHEAD_ROOM: usize = 32 << 20;

/// How [`Epoch::batches`] groups records, and which arrays it makes of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchOptions {
    size: usize,
    drop_last: bool,
    columns: Vec<Columns>,
}

impl BatchOptions {
    /// Batches of `size` records, with no arrays. The size may be beyond
    /// [`MAX_BATCH_RECORDS`](crate::MAX_BATCH_RECORDS) only if the epoch has no more than that.
    pub fn new(size: usize) -> Self {
        Self { size, drop_last: false, columns: Vec::new() }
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
    /// The [number](crate::Sample::number) of each record.
    pub numbers: Vec<u64>,
    /// Whether each record is a [filler](crate::Sample::is_filler).
    pub is_filler: Vec<bool>,
}

/// The rest of an epoch in batches. It ends after the first error.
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
    /// How far the batches that were returned reach.
    start: u64,
    has_ended: bool,
}

impl Epoch {
    /// The rest of the epoch in batches.
    pub fn batches(self, options: &BatchOptions) -> Result<Batches> {
        let (batcher, start) = (Batcher::new(&self, options)?, self.start());
        Ok(Batches { epoch: self, batcher, start, has_ended: false })
    }
}

impl Batches {
    /// As [`Epoch::state`]. Only the batches that were returned count.
    pub fn state(&self) -> EpochState {
        self.epoch.state_at(self.start)
    }

    /// As [`Epoch::gaps`].
    pub fn gaps(&self) -> &[Gap] {
        self.epoch.gaps()
    }

    fn next_batch(&mut self) -> Result<Option<TypedBatch>> {
        while !self.batcher.fill(&mut self.epoch)? && self.epoch.prepare()? {}
        self.batcher.finish()
    }
}

impl Iterator for Batches {
    type Item = Result<TypedBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.has_ended { None } else { self.next_batch().transpose() };
        match next {
            Some(Ok(_)) => self.start = self.epoch.start(),
            _ => self.has_ended = true,
        }
        next
    }
}

/// Makes batches of an epoch that the caller keeps and waits for, as a binding must.
#[doc(hidden)]
pub struct Batcher {
    view: View,
    options: BatchOptions,
    /// `None` if no array is asked for.
    stacker: Option<Stacker>,
    /// The batch that is being filled.
    pending: TypedBatch,
    len: u64,
}

impl Batcher {
    pub fn new(epoch: &Epoch, options: &BatchOptions) -> Result<Self> {
        let (view, size, encoding) =
            (epoch.plan.view.clone(), options.size as u64, epoch.plan.view.encoding());
        if size == 0 {
            return Err(Error::argument("the batch size must be at least 1"));
        } else if !options.columns.is_empty() && encoding != Encoding::Fields {
            return Err(Error::argument(format!("{encoding} records have no columns"))
                .in_file(view.name())
                .with_remedy("write them as dicts, or leave out features"));
        }
        check_batch_size(size.min(epoch.remaining()))?;
        let stacker = Stacker::new(&options.columns, view.fields())?;
        let (stacker, remaining) =
            ((!options.columns.is_empty()).then_some(stacker), epoch.remaining());
        let len = if options.drop_last { remaining / size } else { remaining.div_ceil(size) };
        Ok(Self { view, options: options.clone(), stacker, pending: TypedBatch::default(), len })
    }

    /// How many batches there are in all, unless lost records are left out.
    pub fn count(&self) -> u64 {
        self.len
    }

    /// Takes the records that the epoch has at hand, and returns whether the batch is full.
    pub fn fill(&mut self, epoch: &mut Epoch) -> Result<bool> {
        let (TypedBatch { tensors, records, numbers, is_filler }, size) =
            (&mut self.pending, self.options.size);
        if numbers.is_empty()
            && let Some(stacker) = &mut self.stacker
            && let Some(adopted) = epoch.take_stacked().and_then(|stacked| stacker.adopt(stacked))
        {
            *tensors = adopted;
            (*numbers, *is_filler) = epoch.pass_over(size);
        }
        if numbers.is_empty() {
            let count = epoch.remaining().min(size as u64) as usize;
            try_reserve(numbers, count)?;
            try_reserve(is_filler, count)?;
            try_reserve(&mut records.spans, count)?;
        }
        while numbers.len() < size && epoch.is_ready() {
            let pushed = epoch.next_copied(|sample| {
                let span = records.push(sample.record)?;
                records.spans.push(span);
                numbers.push(sample.number);
                is_filler.push(sample.is_filler);
                Ok::<_, Error>(())
            });
            pushed?.transpose()?;
        }
        let is_large = (size as u64).min(numbers.len() as u64 + epoch.remaining()) > LARGE_BATCH;
        if numbers.len() < size && is_large {
            check_available(READ_AHEAD_ROOM)?;
            epoch.read_for_batches(None);
        } else if numbers.len() < size {
            let origin = epoch.taken() - numbers.len() as u64;
            let ahead = |stacker| StackAhead { stacker, batch_size: size as u64, origin };
            epoch.read_for_batches(self.stacker.clone().map(ahead));
        }
        Ok(numbers.len() == size)
    }

    /// Whether [`finish`](Self::finish) has arrays to make.
    pub fn has_work(&self) -> bool {
        self.stacker.is_some() && self.pending.tensors.is_empty()
    }

    /// Ends the batch, which is full or the epoch's last. After an error it stays as it is.
    pub fn finish(&mut self) -> Result<Option<TypedBatch>> {
        if self.pending.numbers.len() < if self.options.drop_last { self.options.size } else { 1 } {
            return Ok(None);
        }
        let Some(stacker) = self.stacker.as_mut().filter(|_| self.pending.tensors.is_empty())
        else {
            return Ok(Some(std::mem::take(&mut self.pending)));
        };
        let tensors = stacker
            .stack(self.pending.records.iter())
            .map_err(|(at, error)| self.view.blame(error, self.pending.numbers[at]))?;
        let mut batch = TypedBatch { tensors, ..std::mem::take(&mut self.pending) };
        std::mem::swap(&mut batch.records, &mut self.pending.records);
        self.pending.records.clear();
        Ok(Some(batch))
    }
}
