//! One rank's pass over a dataset, in a seeded order.

use super::mix::Mix;
use super::options::EpochOptions;
use super::order::Order;
use super::plan::Plan;
use super::read_ahead::ReadAhead;
use super::stacker::{StackAhead, Stacked};
use super::state::EpochState;
use super::stretch::Stretch;
use crate::dataset::read::Dataset;
use crate::dataset::read::loss_budget::LossBudget;
use crate::dataset::read::policy::ReadPolicy;
use crate::error::{Error, Gap, Result};
use crate::order::share::Tail;
use crate::support::buffer::{NoMemory, try_to_vec};
use crate::support::cancel::Cancel;
use crate::view::View;

/// This many records of a stretch are tried as the filler for a lost one, before a spare is read.
const FILLER_TRIES: usize = 16;

/// One rank's records of an epoch, read and verified ahead on other threads.
///
/// The order is the same on every platform, and a saved state resumes in every later release. With
/// [`skip_damaged`](crate::OpenOptions::skip_damaged), a filler takes the place of each lost
/// record, so that ranks keep in step; only a lone rank with [`Tail::Keep`] just leaves it out.
///
/// ```
/// use recshard::{Dataset, EpochOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("numbers");
/// # let mut writer = recshard::Writer::create(&path)?;
/// # for number in 0..10_u8 { writer.write([number])?; }
/// # writer.finish()?;
/// let dataset = Dataset::open(&path)?;
/// let mut epoch = dataset.epoch(&EpochOptions::new().seed(7).rank(0, 2))?;
/// let sample = epoch.next_sample()?.unwrap();
/// assert_eq!(sample.record, dataset.get(sample.number)?);
///
/// // Two ranks have taken a step, so a single one has eight records left.
/// assert_eq!(dataset.epoch(&EpochOptions::new().resume(&epoch.state()))?.len(), 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Epoch {
    /// Whether the stretches that are started from now on may leave records in a mapped file.
    may_borrow: bool,
    /// The arrays that those stretches should come with.
    stack_ahead: Option<StackAhead>,
    yielded_error: bool,
    pub(super) plan: Plan,
    /// `None` until the first read.
    read_ahead: Option<ReadAhead>,
    stretch: Stretch,
    /// The place in the stretch of the next record.
    next: usize,
    loss_budget: LossBudget,
    /// An intact record and its number, for stretches that have none of their own.
    spare_filler: Option<(Vec<u8>, u64)>,
    failure: Option<Error>,
}

/// A record of an [`Epoch`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// Its bytes.
    pub record: &'a [u8],
    /// Its number in the dataset or view, before any slicing. In a mix, that is its index in
    /// [`Mix::records`].
    pub number: u64,
    /// Whether it is a repeat that pads the tail or stands in for a lost record.
    pub is_filler: bool,
}

impl Dataset {
    /// Plans an epoch, which opens no shard and reads nothing yet.
    pub fn epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        self.view().epoch(options)
    }
}

impl View {
    /// The records in order. Each is checked as it is copied.
    pub fn iter(&self) -> Result<Epoch> {
        self.epoch(&EpochOptions::new().shuffle(false))
    }

    /// Plans an epoch, which opens no shard and reads nothing yet.
    pub fn epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        Epoch::new(self, None, options)
    }
}

impl Epoch {
    pub(super) fn new(view: &View, mix: Option<&Mix>, options: &EpochOptions) -> Result<Self> {
        let loss_budget = view.loss_budget()?;
        Ok(Self {
            may_borrow: view.summary().policy.may_borrow,
            stack_ahead: None,
            yielded_error: false,
            plan: Plan::new(view, mix, options)?,
            read_ahead: None,
            stretch: Stretch::default(),
            next: 0,
            loss_budget,
            spare_filler: None,
            failure: None,
        })
    }

    /// How many records this rank has in all, from its start on.
    pub fn len(&self) -> u64 {
        self.plan.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The next record, or `None` at the end. An error repeats on every later call. An uncompressed
    /// record of a mapped file is not copied, so [that file must not change](crate::OpenOptions::mmap).
    #[inline]
    pub fn next_sample(&mut self) -> Result<Option<Sample<'_>>> {
        if !self.is_ready() && !self.prepare()? {
            return Ok(None);
        }
        let (number, is_filler) = self.describe(self.next);
        self.next += 1;
        Ok(Some(Sample { record: &self.stretch.batch[self.next - 1], number, is_filler }))
    }

    /// The number of the stretch's record `at`, and whether that is a filler.
    #[inline]
    fn describe(&self, at: usize) -> (u64, bool) {
        let Stretch { first, indices, stands_in, .. } = &self.stretch;
        let is_padding = self.plan.options.share.position(first + at as u64) >= self.plan.total;
        (self.plan.view.slice.at(indices[at]), is_padding || stands_in.get(at) == Some(&true))
    }

    /// From now on records are checked as they are copied, and stacked as `stack_ahead` says.
    pub(super) fn read_for_batches(&mut self, stack_ahead: Option<StackAhead>) {
        (self.may_borrow, self.stack_ahead) = (false, stack_ahead);
    }

    /// The arrays of the batch that starts at the next record, if they were made ahead.
    pub(super) fn take_stacked(&mut self) -> Option<Stacked> {
        let stacked = &mut self.stretch.stacked;
        while stacked.pop_front_if(|(at, _)| *at < self.next).is_some() {}
        stacked.pop_front_if(|(at, _)| *at == self.next).map(|(_, arrays)| arrays)
    }

    /// Takes the `count` records of such a batch, and gives their numbers and which are fillers.
    pub(super) fn pass_over(&mut self, count: usize) -> (Vec<u64>, Vec<bool>) {
        self.next += count;
        (self.next - count..self.next).map(|at| self.describe(at)).unzip()
    }

    /// Like [`next_sample`](Self::next_sample), but lends `consume` a record that no change to a
    /// file can reach.
    #[inline]
    pub(super) fn next_copied<T>(
        &mut self,
        consume: impl FnOnce(Sample) -> T,
    ) -> Result<Option<T>> {
        self.may_borrow = false;
        let is_borrowed =
            (self.is_ready() || self.prepare()?) && self.stretch.batch.is_borrowed(self.next);
        if !is_borrowed {
            return Ok(self.next_sample()?.map(consume));
        }
        let record = &self.plan.view.get(self.stretch.indices[self.next])?;
        Ok(self.next_sample()?.map(|sample| consume(Sample { record, ..sample })))
    }

    /// How many of its records are still to come, lost ones included.
    pub fn remaining(&self) -> u64 {
        self.len() - self.taken()
    }

    /// Where the epoch is if every rank has taken as many records as this one. Those that were
    /// only read ahead do not count.
    pub fn state(&self) -> EpochState {
        self.state_at(self.start())
    }

    /// The `start` of [`state`](Self::state), which is cheaper to get.
    #[doc(hidden)]
    #[inline]
    pub fn start(&self) -> u64 {
        self.plan.total.min(self.plan.options.share.reached(self.taken()))
    }

    /// The state once all the ranks together have taken `start` records, or all that there are.
    pub fn state_at(&self, start: u64) -> EpochState {
        self.plan.state_at(start.min(self.plan.total))
    }

    /// The indices of this rank's next records, `limit` at most. This reads no record, unless it is
    /// to learn lengths, and takes none. They index the view, or [`Mix::records`].
    pub fn indices(&self, limit: u64) -> Result<Vec<u64>> {
        self.indices_with_cancel(limit, &self.plan.options.cancel)
    }

    /// Like [`indices`](Self::indices), but `cancel` stops this call alone.
    pub fn indices_with_cancel(&self, limit: u64, cancel: &Cancel) -> Result<Vec<u64>> {
        let (count, mut order, mut indices) =
            (limit.min(self.remaining()), Order::new(&self.plan, cancel), Vec::new());
        indices.try_reserve_exact(count as usize).or(Err(NoMemory(8 * count as usize)))?;
        for at in self.taken()..self.taken() + count {
            cancel.check()?;
            indices.push(self.plan.within_whole.at(order.at(self.plan.position(at))?.index));
        }
        Ok(indices)
    }

    /// The damage that [`skip_damaged`](crate::OpenOptions::skip_damaged) has met so far.
    pub fn gaps(&self) -> &[Gap] {
        &self.loss_budget.gaps
    }

    /// How many of this rank's records those gaps have taken, counting some that were read ahead.
    pub fn skipped(&self) -> u64 {
        self.loss_budget.skipped
    }

    /// Whether [`next_sample`](Self::next_sample) has a record at hand and will not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.stretch.batch.spans.get(self.next).is_some_and(|span| !span.is_lost())
    }

    /// Waits until a record is at hand, and returns `false` if there are no more.
    pub fn prepare(&mut self) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance().inspect_err(|error| {
            self.failure = Some(error.clone());
            self.stretch.batch.clear();
            self.stretch.stacked.clear();
        })
    }

    pub(super) fn taken(&self) -> u64 {
        self.stretch.first + self.next as u64
    }

    fn advance(&mut self) -> Result<bool> {
        let skips = self.plan.view.summary().policy.skip_damaged;
        while !self.is_ready() {
            match self.stretch.batch.gap_at(self.next) {
                Some(_) if skips => self.next += 1,
                Some(gap) => return Err(gap.clone().into()),
                None if self.taken() == self.len() => return Ok(false),
                None => {
                    if !self.stretch.gather_more() {
                        self.stretch = self.next_stretch();
                    }
                    self.next = 0;
                    self.stretch.failure.take().map_or(Ok(()), Err)?;
                    if skips && !self.stretch.batch.gaps.is_empty() {
                        self.accept_losses()?;
                    }
                }
            }
        }
        Ok(true)
    }

    fn next_stretch(&mut self) -> Stretch {
        let (taken, mut spare) = (self.taken(), std::mem::take(&mut self.stretch.batch));
        spare.clear();
        spare.may_borrow = self.may_borrow;
        self.read_ahead.take_if(|read_ahead| !read_ahead.is_usable());
        let read_ahead = self.read_ahead.get_or_insert_with(|| ReadAhead::new(&self.plan, taken));
        read_ahead.next(&self.plan, self.stack_ahead.as_ref(), spare)
    }

    /// Reports the stretch's gaps, and puts intact records in the place of the lost ones.
    fn accept_losses(&mut self) -> Result<()> {
        let (plan, Stretch { first, indices, batch, stands_in, .. }) =
            (&self.plan, &mut self.stretch);
        let EpochOptions { share, is_worker, .. } = plan.options;
        // A filler that pads the tail repeats a record that counts in its own place.
        for at in (0..batch.len()).filter(|&at| share.position(*first + at as u64) < plan.total) {
            batch.gap_at(at).map_or(Ok(()), |gap| self.loss_budget.admit_record(gap))?;
        }
        if share.world_size == 1 && share.tail == Tail::Keep && !is_worker {
            return Ok(());
        }
        *stands_in = batch.spans.iter().map(|span| span.is_lost()).collect();
        let intact = Vec::from_iter((0..indices.len()).filter(|&at| !stands_in[at]));
        let mut intact = intact.iter().copied().rev().cycle();
        let may_fill =
            |index, position| plan.mix.as_ref().is_none_or(|mix| mix.uses(index, position));
        let mut spare_span = None;
        for at in (0..indices.len()).filter(|&at| stands_in[at]) {
            let position = plan.position(*first + at as u64);
            let mut others = intact.by_ref().take(FILLER_TRIES);
            if let Some(other) = others.find(|&other| may_fill(indices[other], position)) {
                (batch.spans[at], indices[at]) = (batch.spans[other], indices[other]);
                continue;
            }
            if !self.spare_filler.as_ref().is_some_and(|&(_, index)| may_fill(index, position)) {
                (self.spare_filler, spare_span) = (first_intact_record(plan, position)?, None);
            }
            let (record, index) =
                self.spare_filler.as_ref().ok_or_else(|| Error::from(batch.gaps[0].clone()))?;
            batch.buffer.limit = None;
            let span = spare_span.map_or_else(|| batch.push(record), Ok)?;
            (batch.spans[at], indices[at], spare_span) = (span, *index, Some(span));
        }
        Ok(())
    }
}

/// Yields a copy of each record, fillers too. It ends after the first error.
impl Iterator for Epoch {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.yielded_error {
            return None;
        }
        let copy = self.next_copied(|sample| try_to_vec(sample.record));
        let next = copy.and_then(|copy| Ok(copy.transpose()?));
        self.yielded_error = next.is_err();
        next.transpose()
    }
}

/// The first record that is not lost, and its index. In a mix it is one of a source that has a
/// weight at `position`.
fn first_intact_record(plan: &Plan, position: u64) -> Result<Option<(Vec<u8>, u64)>> {
    let sources = match &plan.mix {
        Some(mix) => Vec::from_iter(mix.sources_at(position)),
        None => vec![(0, &plan.view)],
    };
    for (offset, source) in sources {
        let mut records = source.iter()?;
        // What this search passes over is not lost to the epoch.
        records.loss_budget =
            LossBudget::new(ReadPolicy { max_lost: None, ..source.summary().policy });
        if let Some(record) = records.next().transpose()? {
            return Ok(Some((record, offset + records.taken() - 1)));
        }
    }
    Ok(None)
}
