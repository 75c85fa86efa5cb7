//! Datasets that are derived from others without copying a record. A view turns its own indices
//! into those of what it was made from, and reads nothing until it is asked for a record.
//! Each kind of view is one file, with a `Source` and the method of `View` that makes it.

mod concat;
mod lengths;
pub(crate) mod pack;
mod pack_layout;
mod pack_record;
mod rebalance;
mod select;
mod select_columns;
pub(crate) mod slice;
pub(crate) mod source;
mod split;
mod stored;
mod stored_order;
mod zip;

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use once_cell::race::OnceBox;

use self::slice::Slice;
use self::source::{Cost, Source, Structure, Summary};
use crate::dataset::read::Dataset;
use crate::dataset::read::loss_budget::LossBudget;
use crate::dataset::read::mapped_copy::Located;
use crate::dataset::read::records::{Records, resolve_range};
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::shard::read::batch::{Batch, check_batch_size};
use crate::support::buffer::try_to_vec;
use crate::support::try_cache::TryCache;

/// How deeply views may nest, since a read takes some of the stack for each level. Slices add no
/// level, and neither do most concats of concats or selections of selections.
pub const MAX_VIEW_DEPTH: usize = 500;
/// From this depth on, a new view takes apart the views of its own kind that it is made of.
const FLATTENING_DEPTH: usize = 8;

/// A dataset, or records that are derived from datasets. Views nest, making one reads no record,
/// and a clone shares the open shards. One of several datasets skips damage only if all of them do.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let mut writer = recshard::Writer::create(&folder)?;
/// # for number in 0..10_u8 { writer.write([number])?; }
/// # writer.finish()?;
/// let odd = recshard::Dataset::open(&folder)?.view().slice(1..)?.step_by(2)?;
/// assert_eq!((odd.len(), odd.get(2)?), (5, vec![5]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct View {
    base: Arc<Base>,
    pub(crate) slice: Slice,
}

/// What a view is a slice of.
struct Base {
    source: Box<dyn Source>,
    summary: Summary,
    /// The source again if it is a dataset, whose fast paths are then used.
    dataset: Option<Dataset>,
    structure: Structure,
    /// These two keep answers of the source. Without them, the work would double with each level of
    /// views that use one parent twice.
    shard_ranges: OnceBox<Vec<Range<u64>>>,
    reduced: TryCache<Option<View>>,
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("View");
        fields.field("name", &self.name()).field("len", &self.len()).finish_non_exhaustive()
    }
}

impl View {
    /// The number of records.
    #[inline]
    pub fn len(&self) -> u64 {
        self.slice.len
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What the records hold.
    pub fn encoding(&self) -> Encoding {
        self.summary().encoding
    }

    /// As [`Dataset::fields`]. The counts are those of the whole datasets that it was made from.
    pub fn fields(&self) -> Option<&[Field]> {
        self.summary().fields.as_deref()
    }

    /// A hash of the datasets that the view was made from, and of how it was made.
    pub fn identity(&self) -> Digest {
        let (whole, Range { start, end }) = (self.summary().identity, self.slice.range());
        if self.is_whole() {
            return whole;
        }
        Digest::of(format!("slice {whole} {start} {end} {}", self.slice.step).as_bytes())
    }

    /// The dataset that this is all of or a slice of, and `None` for any other view.
    pub fn dataset(&self) -> Option<&Dataset> {
        self.base.dataset.as_ref()
    }

    /// The size of the records, decoded. Unless the view is a whole dataset, that is an estimate.
    pub fn record_bytes(&self) -> u64 {
        match self.dataset().filter(|dataset| dataset.len() == self.len()) {
            Some(dataset) => dataset.shards().iter().map(|shard| shard.record_bytes).sum(),
            None => self.record_size().saturating_mul(self.len()),
        }
    }

    /// The [metadata](Dataset::metadata) of the first dataset that the view was made from.
    pub fn metadata(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        self.summary().first_dataset.metadata()
    }

    /// The number that the record at `index` had before any slicing.
    #[inline]
    pub fn number(&self, index: u64) -> Result<u64> {
        if index >= self.len() {
            return Err(self.out_of_range(&format!("there is no record {index}")));
        }
        Ok(self.slice.at(index))
    }

    /// The records in `range`, which must lie within the view.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let range = resolve_range(range, self.len()).map_err(|what| self.out_of_range(&what))?;
        Ok(self.narrow(Slice::of(range, 1)))
    }

    /// Every `step`th record: from the first on or, if `step` is negative, from the last back.
    pub fn step_by(&self, step: i64) -> Result<Self> {
        if step == 0 {
            return Err(Error::argument("the step must not be zero"));
        }
        Ok(self.narrow(Slice::of(0..self.len(), step)))
    }

    /// The record at `index`.
    pub fn get(&self, index: u64) -> Result<Vec<u8>> {
        self.get_into(index, &mut []).map(Cow::into_owned)
    }

    /// The records at these `indices`, as [`Dataset::get_batch`] reads them.
    pub fn get_batch(&self, indices: &[u64]) -> Result<Batch> {
        check_batch_size(indices.len() as u64)?;
        indices.iter().try_for_each(|&index| self.number(index).map(drop))?;
        let (policy, mut batch) = (self.summary().policy, Batch::default());
        batch.may_borrow = policy.may_borrow;
        batch.gather_in_pieces(indices, |indices, piece| {
            self.gather(indices, policy.threads, piece)
        })?;
        batch.into_intact()
    }
}

/// These are the methods of [`Source`], in terms of the view's own indices.
impl View {
    pub(crate) fn gather(&self, indices: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        self.base.source.gather(&self.numbers(indices), threads, batch)
    }

    #[inline]
    pub(crate) fn cost(&self, index: u64) -> Cost {
        self.base.source.cost(self.slice.at(index))
    }

    pub(crate) fn is_cheap(&self, index: u64) -> bool {
        self.base.source.is_cheap(self.slice.at(index))
    }

    pub(crate) fn shard_ranges(&self) -> Vec<Range<u64>> {
        let all = self.base.shard_ranges.get_or_init(|| self.base.source.shard_ranges().into());
        let Range { start, end } = self.slice.range();
        let from_start = &all[all.partition_point(|range| range.end <= start)..];
        let entered = &from_start[..from_start.partition_point(|range| range.start < end)];
        let mut ranges = self.slice.indices_of(entered.to_vec());
        if self.slice.step < 0 {
            ranges.reverse();
        }
        ranges
    }

    pub(crate) fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        let numbers = |range: &Range<u64>| self.slice.narrow(Slice::of(range.clone(), 1)).range();
        // Going backwards through the ranges, and then through the result, keeps their order.
        let mut numbers = Vec::from_iter(ranges.iter().map(numbers));
        if self.slice.step < 0 {
            numbers.reverse();
        }
        let mut chunks = self.slice.indices_of(self.base.source.chunk_ranges(&numbers)?);
        if self.slice.step < 0 {
            chunks.reverse();
        }
        Ok(chunks)
    }

    pub(crate) fn blame_index(&self, error: Error, index: u64) -> Error {
        self.blame(error, self.slice.at(index))
    }
}

impl View {
    fn of(source: impl Source + 'static, summary: Summary, dataset: Option<Dataset>) -> Self {
        let slice = Slice::of(0..summary.len, 1);
        let base = Base {
            structure: source.structure(),
            source: Box::new(source),
            summary,
            dataset,
            shard_ranges: OnceBox::new(),
            reduced: TryCache::new(1),
        };
        Self { base: Arc::new(base), slice }
    }

    /// The source, if it is of the kind `T`.
    fn source<T: Source>(&self) -> Option<&T> {
        (&*self.base.source as &dyn Any).downcast_ref()
    }

    pub(crate) fn structure(&self) -> Structure {
        self.base.structure
    }

    /// Fails if no further view may be made of this one.
    fn check_depth(&self) -> Result<()> {
        if self.structure().depth < MAX_VIEW_DEPTH {
            return Ok(());
        }
        Err(self.refuse(format!("views may nest at most {MAX_VIEW_DEPTH} deep")).with_remedy(
            "give `concat` or `zip` all the parts at once, combine the indices of selections, \
             or store the view as a dataset",
        ))
    }

    /// That of the unsliced view.
    pub(crate) fn summary(&self) -> &Summary {
        &self.base.summary
    }

    /// For a pass over the records. Shards of unknown length that are lost count from the start.
    pub(crate) fn loss_budget(&self) -> Result<LossBudget> {
        let mut budget = LossBudget::new(self.summary().policy);
        if self.dataset().is_some() && self.is_whole() {
            budget = budget.counting_whole_gaps();
        }
        self.summary().open_ends.iter().try_for_each(|gap| budget.admit(gap.clone()))?;
        Ok(budget)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.len() == self.summary().len && self.slice.step == 1
    }

    fn shares_base(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base)
    }

    fn narrow(&self, inner: Slice) -> Self {
        Self { slice: self.slice.narrow(inner), ..self.clone() }
    }

    fn numbers<'a>(&self, indices: &'a [u64]) -> Cow<'a, [u64]> {
        if self.is_whole() {
            return indices.into();
        }
        indices.iter().map(|&index| self.slice.at(index)).collect()
    }

    /// An error about an argument, which names this view.
    pub(crate) fn refuse(&self, problem: impl Into<String>) -> Error {
        Error::argument(problem).in_file(self.name())
    }

    /// The summary of the field `name`, or `None` if no manifest sums up the fields.
    pub(crate) fn field(&self, name: &str) -> Result<Option<&Field>> {
        self.require_fields()?;
        let Some(fields) = self.fields().filter(|_| !self.is_empty()) else { return Ok(None) };
        match fields.binary_search_by(|field| field.name.as_str().cmp(name)) {
            Ok(place) => Ok(Some(&fields[place])),
            Err(_) => Err(self.refuse(format!("there is no field {name:?}"))),
        }
    }

    fn require_fields(&self) -> Result<()> {
        match self.encoding() {
            Encoding::Fields => Ok(()),
            other => Err(self
                .refuse(format!("{other} records have no fields"))
                .with_remedy("write them as dicts")),
        }
    }

    #[cold]
    fn out_of_range(&self, complaint: &str) -> Error {
        let message = format!("{complaint}: the dataset has {} records", self.len());
        Error::new(ErrorKind::OutOfRange, message).in_file(self.name())
    }
}

/// For bindings, which copy each record into memory of their own. None of this is stable.
#[doc(hidden)]
impl View {
    pub fn name(&self) -> &str {
        &self.summary().name
    }

    /// Whether a read may wait for a network.
    pub fn is_remote(&self) -> bool {
        self.summary().policy.is_remote
    }

    /// The mean size of a record, decoded.
    pub fn record_size(&self) -> u64 {
        self.summary().record_size
    }

    /// Like [`get`](Self::get), but a raw record of a mapped file is put in `room` if it fits.
    #[inline]
    pub fn get_into<'a>(
        &self,
        index: u64,
        room: &'a mut [MaybeUninit<u8>],
    ) -> Result<Cow<'a, [u8]>> {
        let number = self.number(index)?;
        match &self.base.dataset {
            Some(dataset) => dataset.get_into(number, room),
            None => self.get_derived(number, room),
        }
    }

    #[inline(never)]
    fn get_derived<'a>(
        &self,
        number: u64,
        room: &'a mut [MaybeUninit<u8>],
    ) -> Result<Cow<'a, [u8]>> {
        if let Some((view, index)) = self.base.source.forward(number) {
            return view.get_into(index, room);
        }
        let mut batch = Batch::default();
        self.base.source.gather(&[number], 1, &mut batch)?;
        Ok(try_to_vec(&batch.into_intact()?[0])?.into())
    }

    /// Whether a full shuffle would cost a request or a whole chunk for each record.
    pub fn needs_windows(&self) -> bool {
        // Parts may differ, so look at a few records.
        let mut samples = (0..self.len()).step_by(self.len().div_ceil(8).max(1) as usize);
        self.is_remote() || samples.any(|index| !self.is_cheap(index))
    }

    /// `None` unless all of these records lie raw in mapped files.
    pub fn locate(&self, indices: &[u64]) -> Result<Option<Located<'_>>> {
        indices.iter().try_for_each(|&index| self.number(index).map(drop))?;
        self.dataset().map_or(Ok(None), |dataset| dataset.locate(&self.numbers(indices)))
    }

    /// A scan by whole chunks, which is the fastest iteration, if the records are consecutive.
    pub fn scan(&self) -> Option<Records> {
        self.dataset()?.range(self.slice.range()).ok().filter(|_| self.slice.step == 1)
    }

    /// Names the record `number`, as [`number`](Self::number) gives it, and its file in `error`.
    pub fn blame(&self, error: Error, number: u64) -> Error {
        self.base.source.blame(error, number)
    }
}
