//! The step of a pipeline that turns records into what the caller gets.

use std::fmt::Display;
use std::ops::Range;

use super::plans::epoch::EpochPlan;
use crate::error::{Error, ErrorKind, Gap};
use crate::format::fields::cells::Cells;
use crate::order::derive;
use crate::shard::read::batch::Batch;

/// Work that the reading threads do on records that they have just checked.
///
/// It runs on all of a dataset's [threads](crate::OpenOptions::threads), a bounded way ahead of
/// the caller, who gets the results in order. See [`Epoch::pipe`](crate::Epoch::pipe).
///
/// ```
/// use recshard::{Dataset, EpochOptions, RecordFailure, Samples, Stage};
///
/// struct ParseNumbers;
///
/// impl Stage for ParseNumbers {
///     type Output = Vec<u32>;
///     type State = ();
///
///     fn batch_size(&self) -> Option<usize> {
///         Some(4)
///     }
///
///     fn run(&self, samples: &Samples, _: &mut ()) -> Result<Vec<u32>, RecordFailure> {
///         let parse = |(place, record)| {
///             String::from_utf8_lossy(record).parse().map_err(|why| RecordFailure::new(place, why))
///         };
///         samples.records().enumerate().map(parse).collect()
///     }
/// }
///
/// # let folder = tempfile::tempdir()?;
/// # let mut writer = recshard::Writer::create(&folder)?;
/// # for number in 0..10 { writer.write(number.to_string())?; }
/// # writer.finish()?;
/// let epoch = Dataset::open(&folder)?.epoch(&EpochOptions::new())?;
/// let batches = epoch.pipe(ParseNumbers)?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!((batches.len(), batches.concat().iter().sum()), (3, 45));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Stage: Send + Sync + 'static {
    /// What one call of [`run`](Self::run) makes.
    type Output: Send + 'static;
    /// What a thread keeps from one call to the next, such as a buffer. A thread gets some of the
    /// batches of a pass, in their order.
    type State: Default + Send;

    /// How many records make one result. The last batch may have fewer, and so may one whose lost
    /// records are left out. With `None`, a call gets as many as suit the reading: about 1 MiB.
    /// If the epoch has [planned](crate::EpochOptions::plan_batches) its batches, any size gives those.
    fn batch_size(&self) -> Option<usize>;

    /// The fields that it reads, if not all. Parts of a zip that have none of them are not read.
    fn fields(&self) -> Option<&[String]> {
        None
    }

    /// About how many bytes of the results are due to one record of `record_size` bytes. The larger
    /// they are, the fewer are made ahead.
    fn output_size(&self, record_size: u64) -> u64 {
        record_size
    }

    /// Makes the result of `samples`, of which there is at least one. A failure ends the pass with
    /// an error that names the record and its file.
    fn run(
        &self,
        samples: &Samples,
        state: &mut Self::State,
    ) -> Result<Self::Output, RecordFailure>;

    /// The fields that [`run_on_cells`](Self::run_on_cells) needs, if it can be of use in this `state`.
    #[doc(hidden)]
    fn cell_fields(&self, _state: &Self::State) -> Option<&[String]> {
        None
    }

    /// Makes what [`run`](Self::run) would, of the `rows` of packed fields. The `samples` have no records.
    /// After `None`, the records are read and `run` is called, which then says what is wrong.
    #[doc(hidden)]
    fn run_on_cells(
        &self,
        _samples: &Samples,
        _columns: &mut [Cells],
        _rows: Range<usize>,
        _state: &Self::State,
    ) -> Option<Self::Output> {
        None
    }
}

/// Why a [`Stage`] could not use one of its records.
#[derive(Clone, Debug)]
pub struct RecordFailure {
    pub(crate) place: usize,
    pub(crate) error: Error,
}

impl RecordFailure {
    /// For the record at `place` of the stage's [`Samples`].
    pub fn new(place: usize, cause: impl Display) -> Self {
        Self { place, error: Error::new(ErrorKind::InvalidRecord, cause.to_string()) }
    }

    /// Like [`new`](Self::new), but keeps the kind of `error`.
    pub fn from_error(place: usize, error: impl Into<Error>) -> Self {
        Self { place, error: error.into() }
    }
}

/// The records that a task has read.
#[derive(Default)]
pub(super) struct TaskRecords {
    /// How many of the reader's records come before them.
    pub first: u64,
    pub len: usize,
    /// Their indices in the source, or nothing if those are consecutive from `first_index` on.
    pub indices: Vec<u64>,
    pub first_index: u64,
    pub batch: Batch,
    /// For each record, the place of the gap that has taken it, or `EXCLUDED`. Empty if none is lost.
    pub gaps: Vec<Option<usize>>,
}

/// Stands in for the gap of a record that the caller has excluded.
pub(super) const EXCLUDED: usize = usize::MAX;

impl TaskRecords {
    /// The gap that has taken the record at `at`, if damage has.
    #[inline]
    pub(super) fn damage(&self, at: usize) -> Option<&Gap> {
        self.batch.gaps.get((*self.gaps.get(at)?)?)
    }

    #[inline]
    pub(super) fn index(&self, at: usize) -> u64 {
        self.indices.get(at).copied().unwrap_or(self.first_index + at as u64)
    }

    #[inline]
    pub(super) fn is_lost(&self, at: usize) -> bool {
        matches!(self.gaps.get(at), Some(Some(_)))
    }
}

/// The checked records that one call of a [`Stage`] gets. Each has a place among them, from 0.
pub struct Samples<'a> {
    pub(super) records: &'a TaskRecords,
    pub(super) epoch: Option<&'a EpochPlan>,
    /// Where they lie in the task's records, and which of those are left if some are left out.
    pub(super) span: Range<usize>,
    pub(super) kept: Option<&'a [usize]>,
}

impl<'a> Samples<'a> {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.kept.map_or(self.span.len(), <[_]>::len)
    }

    /// Whether there are none, which a stage never sees.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of the record at `place`.
    #[inline]
    pub fn record(&self, place: usize) -> &'a [u8] {
        &self.records.batch[self.in_task(place)]
    }

    /// The bytes of each record.
    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        (0..self.len()).map(|place| self.record(place))
    }

    /// Its index in the dataset, or in [`Mix::records`](crate::Mix::records).
    #[inline]
    pub fn index(&self, place: usize) -> u64 {
        let index = self.records.index(self.in_task(place));
        self.epoch.map_or(index, |epoch| epoch.indices.at(index))
    }

    /// Its position in the order that all ranks share. In a scan, that is its index.
    #[inline]
    pub fn position(&self, place: usize) -> u64 {
        let taken = self.records.first + self.in_task(place) as u64;
        self.epoch.map_or(taken, |epoch| epoch.raw_position(taken))
    }

    /// Random bits that depend only on the epoch's seed and number, and on the position. What a
    /// stage draws from them repeats after a resume, on any number of ranks and threads.
    pub fn seed(&self, place: usize) -> u64 {
        let key = self.epoch.map_or(0, |epoch| derive(epoch.options.seed, epoch.options.epoch));
        // The order's own keys derive from this one with smaller or larger numbers.
        derive(derive(key, 1 << 63), self.position(place))
    }

    /// Whether it is a repeat that pads the tail or stands in for a lost record.
    #[inline]
    pub fn is_filler(&self, place: usize) -> bool {
        let is_padding = self.epoch.is_some_and(|epoch| self.position(place) >= epoch.total);
        is_padding || self.records.is_lost(self.in_task(place))
    }

    /// Its [number](crate::Sample::number).
    #[inline]
    pub(super) fn number(&self, place: usize) -> u64 {
        let index = self.records.index(self.in_task(place));
        self.epoch.map_or(index, |epoch| epoch.numbers.at(index))
    }

    #[inline]
    pub(super) fn in_task(&self, place: usize) -> usize {
        assert!(place < self.len(), "there is no sample {place}");
        self.kept.map_or(self.span.start + place, |kept| kept[place])
    }
}
