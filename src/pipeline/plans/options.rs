//! The settings of an epoch.

use std::ops::Range;
use std::sync::Arc;

use super::batch_plan::BatchPlan;
use super::state::EpochState;
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::order::by_length::Grouping;
use crate::order::derive;
use crate::order::share::{Share, Tail};
use crate::support::cancel::Cancel;

const MAX_LANES: u32 = 1 << 16;
const MAX_GROUP: u32 = 1 << 20;

/// Which records an [`Epoch`](crate::Epoch) reads, and in what order. The default is all of
/// them, fully shuffled with seed 0, for a single rank.
#[derive(Clone, Debug)]
#[must_use]
pub struct EpochOptions {
    pub(crate) seed: u64,
    pub(crate) epoch: u64,
    pub(crate) shuffle: bool,
    pub(crate) window: Option<u32>,
    pub(crate) lanes: Option<u32>,
    /// The field to group by, and the records of a group.
    pub(crate) by_length: Option<(String, u32)>,
    pub(crate) batches: Option<BatchPlan>,
    /// Sorted indices.
    pub(crate) exclude: Arc<[u64]>,
    pub(crate) range: Option<Range<u64>>,
    pub(crate) step: i64,
    pub(crate) share: Share,
    pub(crate) whole_batches: Option<u32>,
    pub(crate) identity: Option<Digest>,
    /// The positions of a mix before this one follow version 1 of its order.
    pub(crate) periodic_until: u64,
    pub(crate) cancel: Cancel,
}

impl Default for EpochOptions {
    fn default() -> Self {
        Self {
            seed: 0,
            epoch: 0,
            shuffle: true,
            window: None,
            lanes: None,
            by_length: None,
            batches: None,
            exclude: Arc::default(),
            range: None,
            step: 1,
            share: Share::ALL,
            whole_batches: None,
            identity: None,
            periodic_until: 0,
            cancel: Cancel::new(),
        }
    }
}

impl EpochOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The seed, which all ranks must share.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of the epoch. Each has another order.
    pub fn epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Whether to shuffle at all. Without it, the ranks take turns in the dataset's order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Shuffles the chunks, and mixes the records of this many at a time; 64 is a good start.
    /// Each chunk is then read once by each rank, which suits solid chunks and remote storage.
    /// Two windows are held in memory.
    pub fn window(self, chunks: u32) -> Self {
        Self { window: Some(chunks), ..self }
    }

    /// Cuts the shuffled chunks into this many lanes, which take turns. Each mixes the records of
    /// a [`window`](Self::window) of its own chunks, 4 by default. If the number of ranks divides
    /// `lanes`, all the ranks together read each chunk once; any other number gives the same order.
    /// A rank holds two windows for each of its lanes.
    pub fn lanes(self, lanes: u32) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    /// Puts records of about the same length in `field` into groups of `group`, which should be
    /// the records of one step of all the ranks together. A number is its own length.
    pub fn by_length(self, field: impl Into<String>, group: u32) -> Self {
        Self { by_length: Some((field.into(), group)), ..self }
    }

    /// Cuts the epoch into batches by a budget or by buckets, which the ranks then take in turn. The
    /// [`tail`](Self::tail) is about whole batches, and a state counts only those that are over.
    ///
    /// Making the first such epoch of a dataset looks up every record, in the
    /// [index](crate::OpenOptions::index_lengths) if there is one.
    pub fn plan_batches(self, plan: BatchPlan) -> Self {
        Self { batches: Some(plan), ..self }
    }

    /// Leaves out the records at these indices as if they were lost, but with no report and no count
    /// against any budget. All others keep their positions, so a state does not depend on this.
    pub fn exclude(self, indices: impl IntoIterator<Item = u64>) -> Self {
        let mut exclude = Vec::from_iter(indices);
        exclude.sort_unstable();
        Self { exclude: exclude.into(), ..self }
    }

    /// Reads only the records with these numbers.
    pub fn range(self, range: Range<u64>) -> Self {
        Self { range: Some(range), ..self }
    }

    /// Reads every `step`th record of the range: from its first on or, if negative, from its last back.
    pub fn step(self, step: i64) -> Self {
        Self { step, ..self }
    }

    /// Reads the share of `rank`, from 0, of `world_size` ranks.
    pub fn rank(mut self, rank: u32, world_size: u32) -> Self {
        (self.share.rank, self.share.world_size) = (rank.into(), world_size.into());
        self
    }

    /// For ranks whose batches of `size` records are joined after each step, as for an evaluation.
    /// The fillers of the tail then come last in the result, and without shuffling or lanes the
    /// records come in order. Each step still has the same records.
    pub fn whole_batches(self, size: u32) -> Self {
        Self { whole_batches: Some(size), ..self }
    }

    /// What to do when the records do not divide among the ranks.
    pub fn tail(mut self, tail: Tail) -> Self {
        self.share.tail = tail;
        self
    }

    /// Starts after this many records of all the ranks together, without reading those.
    pub fn start(mut self, position: u64) -> Self {
        self.share.start = position;
        self
    }

    /// Lets `cancel` stop the epoch while it scans for lengths or works out indices.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Goes on from `state`, with any number of ranks. It is an error if the dataset has changed.
    pub fn resume(self, state: &EpochState) -> Self {
        let EpochState { identity, seed, epoch, window, lanes, start, .. } = *state;
        let by_length = state.by_length().map(|(field, group)| (field.into(), group));
        let (identity, periodic_until) = (Some(identity), state.periodic_until.unwrap_or(0));
        let batches = self.batches.clone().or_else(|| state.batch_plan().cloned());
        Self { identity, seed, epoch, window, lanes, by_length, batches, periodic_until, ..self }
            .start(start)
    }

    /// The grouping by length, if any, for records whose mean size is `size`.
    pub(super) fn grouping(&self, size: u64) -> Option<Grouping> {
        let (_, group) = self.by_length.as_ref()?;
        Some(Grouping::new((*group).into(), self.lanes.unwrap_or(1).into(), size, self.key()))
    }

    /// The epoch's key, unless nothing is shuffled.
    pub(super) fn key(&self) -> Option<u64> {
        self.shuffle.then(|| derive(self.seed, self.epoch))
    }

    /// `total` is the number of positions in the epoch.
    pub(super) fn check(&self, total: u64) -> Result<()> {
        let Share { start, rank, world_size, .. } = self.share;
        Err(Error::argument(if rank >= world_size {
            format!("there is no rank {rank} among {world_size}; ranks count from 0")
        } else if start > total {
            format!("cannot start at {start}, since the epoch has {total} records")
        } else if self.window == Some(0) {
            "the window must not be zero".into()
        } else if self.whole_batches == Some(0) {
            "the batch size must be at least 1".into()
        } else if self.lanes.is_some_and(|lanes| !(1..=MAX_LANES).contains(&lanes)) {
            format!("the number of lanes must be from 1 to {MAX_LANES}")
        } else if self.by_length.iter().any(|(_, group)| !(1..=MAX_GROUP).contains(group)) {
            format!("the group must be from 1 to {MAX_GROUP} records")
        } else if self.batches.is_some() && self.by_length.is_some() && self.identity.is_none() {
            "batches by budget or by bucket have no group; give by_length to their plan".into()
        } else if self.batches.is_some() && self.whole_batches.is_some() {
            "the ranks take planned batches whole anyway, so leave out whole_batches".into()
        } else {
            return self.batches.as_ref().map_or(Ok(()), BatchPlan::check);
        }))
    }
}
