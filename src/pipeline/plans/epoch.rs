//! What an epoch reads: its records, the options of its order, and one reader's share of that.

use std::sync::Arc;

use super::mix::MixedSources;
use super::options::EpochOptions;
use super::schedule::{Schedule, Turns};
use super::state::EpochState;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::order::by_length::{Grouping, MAX_SPAN};
use crate::order::share::Tail;
use crate::pipeline::source::{Input, Lookup};
use crate::support::slice::Slice;

/// A mix keeps track of each source in each lane, so their product is limited.
const MAX_SOURCE_LANES: u64 = 1 << 20;
/// The window of each lane, unless one is given.
const LANE_WINDOW: u32 = 4;
/// The records of a pool of planned batches, in a dataset without lanes.
const POOL_RECORDS: u64 = 1 << 20;

#[derive(Clone)]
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
    /// Set for an epoch of a dataset or a mix, and not for a scan.
    pub lookup: Option<Arc<dyn Lookup>>,
    /// The reader's batches, if they are planned.
    pub turns: Option<Turns>,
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
            lookup: None,
            turns: None,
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
        // The batches of a mix decide its identity too.
        let mut schedule = if self.mix.is_some() { self.schedule()? } else { None };
        if let Some(saved) = self.options.identity {
            self.accept_state(saved, schedule.as_deref())?;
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
        if self.mix.is_none() {
            schedule = self.schedule()?;
        }
        if let Some(schedule) = schedule {
            self.total = schedule.total();
            self.options.check(self.total)?;
            self.len = self.turns.insert(Turns::new(schedule, self.options.share)?).records.total();
        }
        Ok(self)
    }

    /// The batches of all ranks, if they are planned.
    fn schedule(&self) -> Result<Option<Arc<Schedule>>> {
        let Some(rule) = &self.options.batches else { return Ok(None) };
        self.check_memory()?;
        let EpochOptions { seed, epoch, window, lanes, .. } = self.options;
        let of_mix =
            self.mix.as_ref().map(|mix| (mix.identity_before(mix.length), mix.length, epoch));
        let all = format!(
            "{:?} {} {seed} {window:?} {lanes:?} {of_mix:?}",
            self.identity,
            rule.spelling()
        );
        Schedule::of(self, rule, Digest::of(all.as_bytes())).map(Some)
    }

    /// Whether the caller has left out the record `index` of the input.
    #[inline]
    pub(crate) fn excludes(&self, index: u64) -> bool {
        self.options.exclude.binary_search(&self.indices.at(index)).is_ok()
    }

    /// Whether records are sorted by their lengths or buckets, which holds many of them in memory.
    pub(crate) fn sorts_records(&self) -> bool {
        self.options.by_length.is_some() || self.options.batches.is_some()
    }

    pub(super) fn lane_count(&self) -> u64 {
        self.options.lanes.unwrap_or(1).into()
    }

    /// The sources of a mix, or else the one input.
    pub(crate) fn sources(&self) -> &[Input] {
        self.mix.as_ref().map_or(std::slice::from_ref(&self.input), |mix| &mix.sources)
    }

    /// The number of lanes and their window, if the order has lanes. In a mix, or with grouping by
    /// length, a window alone means one lane.
    pub(crate) fn lane_layout(&self) -> Option<(u64, usize)> {
        let EpochOptions { shuffle, window, lanes, .. } = self.options;
        let has_one = window.is_some() && shuffle && (self.mix.is_some() || self.sorts_records());
        Some((lanes.or(has_one.then_some(1))?.into(), window.unwrap_or(LANE_WINDOW) as usize))
    }

    /// The position of the record that the reader has after `taken` others. A filler beyond the end
    /// repeats one of the first positions, or in a mix one of the first that have its last weights.
    #[inline]
    pub(crate) fn position(&self, taken: u64) -> u64 {
        let position = self.raw_position(taken);
        if position < self.total || self.turns.is_some() {
            return position.checked_sub(self.total).unwrap_or(position);
        }
        let first = self.phase_start(self.total - 1);
        first + (position - self.total) % (self.total - first)
    }

    /// Like [`position`](Self::position), but a filler of the tail has one beyond the end.
    #[inline(always)]
    pub(crate) fn raw_position(&self, taken: u64) -> u64 {
        match &self.turns {
            Some(turns) => turns.position(taken),
            None => self.options.share.position(taken),
        }
    }

    /// Whether the reader's record after `taken` others lies beyond the end, and so is a filler.
    pub(crate) fn is_padding(&self, taken: u64) -> bool {
        self.raw_position(taken) >= self.total
    }

    /// The position before which all is taken, once every rank has had `taken` records.
    #[inline]
    pub(crate) fn reached(&self, taken: u64) -> u64 {
        match &self.turns {
            Some(turns) => turns.reached(taken),
            None => self.total.min(self.options.share.reached(taken)),
        }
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
        let schedule = self.turns.as_ref().map(|turns| &*turns.schedule);
        let identity = self.identity_at(self.decided_until(start, schedule), true);
        let batches = self.options.batches.clone();
        let periodic_until = (periodic_until > 0).then_some(periodic_until);
        EpochState {
            identity,
            seed,
            epoch,
            window,
            start,
            lanes,
            by_length,
            group,
            batches,
            periodic_until,
        }
    }

    /// A hash of all that decides the records before `end`, besides the seed, the epoch and the window.
    /// Unless it `is_current`, it is for version 1 of a mix's order. Saved states hold the hash, so the
    /// spelling of its parts must never change.
    fn identity_at(&self, end: u64, is_current: bool) -> Digest {
        let (options, mut identity) = (&self.options, self.identity.unwrap_or_default());
        if let Some(mix) = &self.mix {
            let mix_version =
                if is_current { format!(" 2 {}", options.periodic_until) } else { String::new() };
            // A last span that is short would be sorted differently in a longer mix.
            let cut = if end > mix.length { mix.length } else { 0 };
            let (before, shuffle) = (mix.identity_before(end.min(mix.length)), options.shuffle);
            identity = Digest::of(format!("{before} {cut} {shuffle}{mix_version}").as_bytes());
        }
        if options.lanes.is_some() || options.by_length.is_some() {
            let (field, group) = options.by_length.clone().unwrap_or_default();
            let (lanes, span) = (options.lanes.unwrap_or(0), self.span());
            identity = Digest::of(format!("{identity} {lanes} {span} {group} {field}").as_bytes());
        }
        match &options.batches {
            Some(rule) => {
                Digest::of(format!("{identity} {} {}", self.span(), rule.spelling()).as_bytes())
            }
            None => identity,
        }
    }

    /// Fails unless a state with the identity `saved` belongs to this epoch. A mix whose state is
    /// of version 1 keeps that order for what the state has seen, and for the rest of its span.
    fn accept_state(&mut self, saved: Digest, schedule: Option<&Schedule>) -> Result<()> {
        let end = self.decided_until(self.options.share.start, schedule);
        if saved == self.identity_at(end, true) {
            return Ok(());
        } else if self.mix.is_some() && saved == self.identity_at(end, false) {
            self.options.periodic_until = end;
            return Ok(());
        }
        let message = match self.mix {
            Some(_) => format!(
                "the epoch's state was saved for another mix: the sources, the weights or `shuffle` \
                 differ before position {}",
                end
            ),
            None => {
                "the epoch's state was saved for another dataset, view, slice or `shuffle`".into()
            }
        };
        let batches = if self.options.batches.is_some() {
            ", or with another budget, bucket or batch size"
        } else {
            ""
        };
        let error = Error::new(ErrorKind::Changed, message + batches).in_file(&self.name);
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
    fn decided_until(&self, start: u64, schedule: Option<&Schedule>) -> u64 {
        schedule.map_or(start.next_multiple_of(self.span()), |all| {
            all.rounds_before(start) * self.span()
        })
    }

    /// How many positions are rearranged together.
    pub(super) fn span(&self) -> u64 {
        let size = self.input.record_size;
        match self.options.batches {
            Some(_) if self.mix.is_none() && self.lane_layout().is_none() => POOL_RECORDS,
            Some(_) => Grouping::new(1, self.lane_count(), size, None).span,
            None => self.options.grouping(size).map_or(1, |grouping| grouping.span),
        }
    }
}
