//! What an epoch reads: its view, its order's options and one reader's share of the positions.

use super::mix::Mix;
use super::options::EpochOptions;
use super::state::{EpochState, FieldName};
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::order::by_length::MAX_SPAN;
use crate::view::View;
use crate::view::slice::Slice;

/// A mix keeps track of each source in each lane, so their product is limited.
const MAX_SOURCE_LANES: u64 = 1 << 20;

pub(super) struct Plan {
    /// What the order's indices refer to.
    pub view: View,
    /// Where that lies in the view that was asked for, which the options may have cut.
    pub within_whole: Slice,
    pub mix: Option<Mix>,
    pub options: EpochOptions,
    /// The positions of all the ranks together.
    pub total: u64,
    /// The positions of this reader.
    pub len: u64,
    /// Where the last weights of a mix start, or 0.
    last_phase: u64,
    /// The state at position 0. For a mix, the identity changes with the position.
    first_state: EpochState,
}

impl Plan {
    pub(super) fn new(whole: &View, mix: Option<&Mix>, options: &EpochOptions) -> Result<Self> {
        let EpochOptions { seed, epoch, shuffle, window, lanes, share, .. } = *options;
        if mix.is_some() && (options.range.is_some() || options.step != 1) {
            return Err(Error::argument("a mix has no range or step; slice its sources"));
        }
        let asked = options.range.clone().unwrap_or(0..whole.len());
        let view = whole.slice(asked.clone())?.step_by(options.step)?;
        let within_whole = Slice::of(asked.clone(), options.step);
        // Saved states hold the bounds of an unsliced dataset as they were given.
        let (range, step) = if whole.is_whole() {
            (asked, options.step)
        } else {
            (view.slice.range(), view.slice.step)
        };
        let reading = format!("{} {range:?} {step} {shuffle}", whole.summary().identity);
        let by_length = match &options.by_length {
            Some((field, group)) => Some((FieldName::new(field)?, *group)),
            None => None,
        };
        let identity = Digest::of(reading.as_bytes());
        let first_state = EpochState {
            identity,
            seed,
            epoch,
            window,
            start: 0,
            lanes,
            by_length,
            periodic_until: None,
        };
        let (total, mix) = (mix.map_or(view.len(), Mix::len), mix.cloned());
        let phase_starts = mix.iter().flat_map(Mix::phases).map(|phase| phase.start);
        let last_phase = phase_starts.filter(|&start| start < total).max().unwrap_or(0);
        let mut plan = Self {
            view,
            within_whole,
            mix,
            options: options.clone(),
            total,
            len: 0,
            last_phase,
            first_state,
        };

        if plan.mix.is_some() {
            options.check(total)?;
        }
        if let Some(saved) = options.identity {
            plan.accept_state(saved)?;
        }
        options.check(total)?;
        plan.check_memory()?;
        if window.is_some() && shuffle && step != 1 && options.lane_layout(false).is_none() {
            let problem = "a windowed shuffle needs consecutive records, so its step must be 1";
            return Err(Error::argument(problem).with_remedy("give lanes too"));
        }
        if let Some((field, _)) = &options.by_length {
            plan.sources().iter().try_for_each(|view| view.require_lengths(field))?;
        }
        plan.len = share.len(total);
        Ok(plan)
    }

    /// The sources of a mix, or else the one view.
    pub(super) fn sources(&self) -> &[View] {
        self.mix.as_ref().map_or(std::slice::from_ref(&self.view), |mix| &mix.sources)
    }

    /// The position of the reader's record `index`. A filler beyond the end repeats one of the
    /// first positions, or in a mix one of the first that have its last weights.
    #[inline]
    pub(super) fn position(&self, index: u64) -> u64 {
        let position = self.options.share.position(index);
        if position < self.total {
            return position;
        }
        self.last_phase + (position - self.total) % (self.total - self.last_phase)
    }

    pub(super) fn state_at(&self, start: u64) -> EpochState {
        let until = self.options.periodic_until;
        let identity = self.identity_at(start, &format!(" 2 {until}"));
        EpochState {
            identity,
            start,
            periodic_until: (until > 0).then_some(until),
            ..self.first_state
        }
    }

    /// A hash of all that decides the records before `start`, besides the seed, the epoch and the
    /// window. `mix_version` is empty for version 1 of a mix's order. Saved states hold the hash,
    /// so the spelling of its parts must never change.
    fn identity_at(&self, start: u64, mix_version: &str) -> Digest {
        let (state, mut identity) = (&self.first_state, self.first_state.identity);
        if let Some(mix) = &self.mix {
            let end = self.decided_until(start);
            // A last span that is short would be sorted differently in a longer mix.
            let cut = if end > self.total { self.total } else { 0 };
            let (before, shuffle) =
                (mix.identity_before(end.min(self.total)), self.options.shuffle);
            identity = Digest::of(format!("{before} {cut} {shuffle}{mix_version}").as_bytes());
        }
        if state.lanes.is_some() || state.by_length.is_some() {
            let (field, group) = state.by_length().unwrap_or_default();
            let (lanes, span) = (state.lanes.unwrap_or(0), self.span());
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
        } else if self.mix.is_none() || saved != self.identity_at(start, "") {
            return Err(self.foreign_state());
        }
        self.options.periodic_until = self.decided_until(start);
        Ok(())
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
        self.options.grouping(self.view.record_size()).map_or(1, |grouping| grouping.span)
    }

    fn foreign_state(&self) -> Error {
        let message = match self.mix {
            Some(_) => format!(
                "the epoch's state was saved for another mix: the sources, the weights or `shuffle` \
                 differ before position {}",
                self.decided_until(self.options.share.start)
            ),
            None => {
                "the epoch's state was saved for another dataset, view, slice or `shuffle`".into()
            }
        };
        let error = Error::new(ErrorKind::Changed, message).in_file(self.view.name());
        error.with_remedy("restore those, or start the epoch afresh")
    }
}
