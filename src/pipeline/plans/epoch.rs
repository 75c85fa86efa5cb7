//! What an epoch reads: its records, the options of its order, and one reader's share of that.

use std::sync::Arc;

use super::mix::MixedSources;
use super::options::EpochOptions;
use super::state::EpochState;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::order::by_length::MAX_SPAN;
use crate::order::share::Tail;
use crate::pipeline::source::{Input, LengthLookup};
use crate::support::slice::Slice;

/// A mix keeps track of each source in each lane, so their product is limited.
const MAX_SOURCE_LANES: u64 = 1 << 20;
/// The window of each lane, unless one is given.
const LANE_WINDOW: u32 = 4;

pub(crate) struct EpochPlan {
    /// What the order's indices refer to. For a mix, that is all its sources in turn.
    pub input: Input,
    /// Stands for the dataset in messages.
    pub name: String,
    pub encoding: Encoding,
    pub fields: Option<Arc<[Field]>>,
    /// Where the input lies in the dataset that was asked for, which the options may have cut, and
    /// where it lay before any slicing.
    pub indices: Slice,
    pub numbers: Slice,
    /// A hash of the records and of whether they are shuffled. A scan has none, and so no state.
    pub identity: Option<Digest>,
    pub mix: Option<MixedSources>,
    /// Set if the epoch groups by length.
    pub lengths: Option<LengthLookup>,
    pub options: EpochOptions,
    /// The positions of all the ranks together, and those of this reader.
    pub total: u64,
    pub len: u64,
}

impl EpochPlan {
    /// All the records of `input` in order, for one reader.
    pub(crate) fn in_order(input: Input) -> Self {
        let all = Slice::of(0..input.len, 1);
        Self {
            name: String::new(),
            encoding: Encoding::Bytes,
            fields: None,
            indices: all,
            numbers: all,
            identity: None,
            mix: None,
            lengths: None,
            options: EpochOptions::new().shuffle(false),
            total: input.len,
            len: input.len,
            input,
        }
    }

    /// Checks the options against the records and against a saved state, and works out the share.
    pub(crate) fn checked(mut self) -> Result<Self> {
        self.total = self.mix.as_ref().map_or(self.input.len, |mix| mix.length);
        // The identity of a mix depends on the start, which must therefore be checked first.
        if self.mix.is_some() {
            self.options.check(self.total)?;
        }
        if let Some(saved) = self.options.identity {
            self.accept_state(saved)?;
        }
        self.options.check(self.total)?;
        self.check_memory()?;
        let EpochOptions { shuffle, window, lanes, whole_batches, .. } = self.options;
        if window.is_some() && shuffle && self.numbers.step != 1 && self.lane_layout().is_none() {
            let problem = "a windowed shuffle needs consecutive records, so its step must be 1";
            return Err(Error::argument(problem).with_remedy("give lanes too"));
        }
        if let Some(size) = whole_batches {
            self.options.share.deal_batches(size.into(), self.total, !shuffle && lanes.is_none());
        }
        self.len = self.options.share.len(self.total);
        Ok(self)
    }

    /// The sources of a mix, or else the one input.
    pub(crate) fn sources(&self) -> &[Input] {
        self.mix.as_ref().map_or(std::slice::from_ref(&self.input), |mix| &mix.sources)
    }

    /// The number of lanes and their window, if the order has lanes. In a mix, or with grouping by
    /// length, a window alone means one lane.
    pub(crate) fn lane_layout(&self) -> Option<(u64, usize)> {
        let EpochOptions { shuffle, window, lanes, ref by_length, .. } = self.options;
        let has_one = window.is_some() && shuffle && (self.mix.is_some() || by_length.is_some());
        Some((lanes.or(has_one.then_some(1))?.into(), window.unwrap_or(LANE_WINDOW) as usize))
    }

    /// The position of the record that the reader has after `taken` others. A filler beyond the end
    /// repeats one of the first positions, or in a mix one of the first that have its last weights.
    #[inline]
    pub(crate) fn position(&self, taken: u64) -> u64 {
        let position = self.options.share.position(taken);
        if position < self.total {
            return position;
        }
        let first = self.phase_start(self.total - 1);
        first + (position - self.total) % (self.total - first)
    }

    /// Whether the reader's record after `taken` others lies beyond the end, and so is a filler.
    pub(crate) fn is_padding(&self, taken: u64) -> bool {
        self.options.share.position(taken) >= self.total
    }

    /// The position before which all is taken, once every rank has had `taken` records.
    #[inline]
    pub(crate) fn reached(&self, taken: u64) -> u64 {
        self.total.min(self.options.share.reached(taken))
    }

    /// A lone rank that keeps its tail has nobody to stay in step with, and so needs no fillers.
    pub(crate) fn keeps_fillers(&self) -> bool {
        self.options.share.world_size > 1 || self.options.share.tail != Tail::Keep
    }

    /// Where the weights that hold at `position` start.
    pub(crate) fn phase_start(&self, position: u64) -> u64 {
        self.mix.as_ref().map_or(0, |mix| mix.phase_at(position).start)
    }

    /// Whether the record `index` may be the filler at `position`. Its source must have a weight.
    pub(crate) fn may_fill(&self, index: u64, position: u64) -> bool {
        let has_weight =
            |mix: &MixedSources| mix.phase_at(position).weights.includes(mix.ranges.find(index));
        self.mix.as_ref().is_none_or(has_weight)
    }

    /// The sources that have a weight at `position`, each with where it starts in the input.
    pub(crate) fn sources_at(&self, position: u64) -> Vec<(u64, &Input)> {
        let Some(mix) = &self.mix else { return vec![(0, &self.input)] };
        let sources = mix.phase_at(position).weights.sources.iter();
        sources.map(|&source| (mix.ranges.range(source).start, &mix.sources[source])).collect()
    }

    pub(crate) fn has_state(&self) -> bool {
        self.identity.is_some()
    }

    pub(crate) fn state_at(&self, start: u64) -> EpochState {
        let EpochOptions { seed, epoch, window, lanes, periodic_until, .. } = self.options;
        let (by_length, group) = self.options.by_length.clone().unzip();
        let identity = self.identity_at(start, &format!(" 2 {periodic_until}"));
        let periodic_until = (periodic_until > 0).then_some(periodic_until);
        EpochState { identity, seed, epoch, window, start, lanes, by_length, group, periodic_until }
    }

    /// A hash of all that decides the records before `start`, besides the seed, the epoch and the
    /// window. `mix_version` is empty for version 1 of a mix's order. Saved states hold the hash,
    /// so the spelling of its parts must never change.
    fn identity_at(&self, start: u64, mix_version: &str) -> Digest {
        let (options, mut identity) = (&self.options, self.identity.unwrap_or_default());
        if let Some(mix) = &self.mix {
            let end = self.decided_until(start);
            // A last span that is short would be sorted differently in a longer mix.
            let cut = if end > self.total { self.total } else { 0 };
            let (before, shuffle) = (mix.identity_before(end.min(self.total)), options.shuffle);
            identity = Digest::of(format!("{before} {cut} {shuffle}{mix_version}").as_bytes());
        }
        if options.lanes.is_some() || options.by_length.is_some() {
            let (field, group) = options.by_length.clone().unwrap_or_default();
            let (lanes, span) = (options.lanes.unwrap_or(0), self.span());
            identity = Digest::of(format!("{identity} {lanes} {span} {group} {field}").as_bytes());
        }
        identity
    }

    /// Fails unless a state with the identity `saved` belongs to this epoch. A mix whose state is
    /// of version 1 keeps that order for what the state has seen, and for the rest of its span.
    fn accept_state(&mut self, saved: Digest) -> Result<()> {
        let start = self.options.share.start;
        if saved == self.state_at(start).identity {
            return Ok(());
        } else if self.mix.is_some() && saved == self.identity_at(start, "") {
            self.options.periodic_until = self.decided_until(start);
            return Ok(());
        }
        let message = match self.mix {
            Some(_) => format!(
                "the epoch's state was saved for another mix: the sources, the weights or `shuffle` \
                 differ before position {}",
                self.decided_until(start)
            ),
            None => {
                "the epoch's state was saved for another dataset, view, slice or `shuffle`".into()
            }
        };
        let error = Error::new(ErrorKind::Changed, message).in_file(&self.name);
        Err(error.with_remedy("restore those, or start the epoch afresh"))
    }

    /// Refuses an order whose bookkeeping alone could use up the memory.
    fn check_memory(&self) -> Result<()> {
        let (lanes, sources) = (self.options.lanes.unwrap_or(1), self.sources().len() as u64);
        let span = self.span().min(self.total);
        if u64::from(lanes) * sources > MAX_SOURCE_LANES {
            let problem = format!(
                "{lanes} lanes for each of {sources} sources exceed the limit of {MAX_SOURCE_LANES} in all"
            );
            return Err(Error::argument(problem).with_remedy("give fewer lanes"));
        } else if span > MAX_SPAN {
            let problem = format!(
                "grouping would sort {span} records at a time, and the limit is {MAX_SPAN}"
            );
            return Err(Error::argument(problem).with_remedy("give a smaller group or fewer lanes"));
        }
        Ok(())
    }

    /// The positions up to this one decide which records come before `start`.
    fn decided_until(&self, start: u64) -> u64 {
        start.next_multiple_of(self.span())
    }

    /// How many positions are rearranged together.
    fn span(&self) -> u64 {
        self.options.grouping(self.input.record_size).map_or(1, |grouping| grouping.span)
    }
}
