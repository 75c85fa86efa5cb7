//! The one rule for lost records: each is an error, is left out, or gets a filler in its place.
//!
//! Without `skip_damaged` it is an error. With it, ranks must stay in step, so an epoch gives a
//! filler. Only a scan, or a lone rank that keeps its tail, leaves the record out.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::plans::epoch::EpochPlan;
use super::records::Records;
use super::source::Input;
use super::stage::TaskRecords;
use crate::error::{Error, ErrorKind, Gap, Result};
use crate::support::try_cache::TryCache;

/// This many intact neighbours are tried as the filler for a lost record, before a spare is read.
const FILLER_TRIES: usize = 16;

/// Gaps, each with how many of the reader's own records it has taken.
pub(super) type Losses = Vec<(Gap, u64)>;

pub(super) enum LossRule {
    Fail,
    LeaveOut,
    Fill {
        epoch: Arc<EpochPlan>,
        /// An intact record and its index, for lost ones that have no intact neighbour.
        spare: TryCache<Option<(Vec<u8>, u64)>>,
    },
}

impl LossRule {
    pub(super) fn new(input: &Input, epoch: Option<&Arc<EpochPlan>>) -> Self {
        match epoch.filter(|epoch| epoch.keeps_fillers()) {
            _ if !input.policy.skip_damaged => Self::Fail,
            Some(epoch) => Self::Fill { epoch: Arc::clone(epoch), spare: TryCache::new(1) },
            None => Self::LeaveOut,
        }
    }

    /// Notes which of the `records` are lost, and gives those their fillers. With a `batch_size`, a
    /// filler is of the same batch, so it does not depend on how many batches a task has.
    pub(super) fn apply(&self, records: &mut TaskRecords, batch_size: Option<usize>) -> Result<()> {
        records.gaps.clear();
        if records.batch.gaps.is_empty() {
            return Ok(());
        }
        records.gaps.extend(records.batch.spans.iter().map(|span| span.gap_place()));
        let Self::Fill { epoch, spare } = self else { return Ok(()) };
        let size = batch_size.unwrap_or(records.len);
        for start in (0..records.len).step_by(size) {
            let places = start..records.len.min(start.saturating_add(size));
            let (lost, intact): (Vec<_>, Vec<_>) = places.partition(|&at| records.is_lost(at));
            let (mut intact, mut last_spare) = (intact.iter().copied().rev().cycle(), None);
            for at in lost {
                let position = epoch.position(records.first + at as u64);
                let mut others = intact.by_ref().take(FILLER_TRIES);
                let other = others.find(|&other| epoch.may_fill(records.indices[other], position));
                let other = other.or(last_spare
                    .filter(|&other: &usize| epoch.may_fill(records.indices[other], position)));
                (records.batch.spans[at], records.indices[at]) = match other {
                    Some(other) => (records.batch.spans[other], records.indices[other]),
                    None => {
                        let key = epoch.phase_start(position).into();
                        let found =
                            spare.get_or_make(key, || first_intact_record(epoch, position))?;
                        let (record, index) =
                            found.as_ref().as_ref().ok_or_else(|| records.batch.gaps[0].clone())?;
                        last_spare = Some(at);
                        (records.batch.push(record)?, *index)
                    }
                };
            }
        }
        Ok(())
    }

    /// The losses among the records in `span`, and the places of those that the stage gets if it
    /// does not get all.
    pub(super) fn account(
        &self,
        records: &TaskRecords,
        span: Range<usize>,
    ) -> (Losses, Result<Option<Vec<usize>>>) {
        let mut losses = Losses::new();
        if records.gaps.is_empty() {
            return (losses, Ok(None));
        }
        for (at, gap) in
            span.clone().filter_map(|at| Some((at, &records.batch.gaps[records.gaps[at]?])))
        {
            match (self, losses.last_mut()) {
                (Self::Fail, _) => return (losses, Err(gap.clone().into())),
                // A filler that pads the tail repeats a record that counts in its own place.
                (Self::Fill { epoch, .. }, _) if epoch.is_padding(records.first + at as u64) => {}
                (_, Some((last, count))) if last == gap => *count += 1,
                _ => losses.push((gap.clone(), 1)),
            }
        }
        let leaves_out = matches!(self, Self::LeaveOut) && !losses.is_empty();
        (losses, Ok(leaves_out.then(|| span.filter(|&at| !records.is_lost(at)).collect())))
    }
}

/// The first record that is not lost, and its index. In a mix it is one of a source that has a
/// weight at `position`.
fn first_intact_record(epoch: &EpochPlan, position: u64) -> Result<Option<(Vec<u8>, u64)>> {
    for (offset, source) in epoch.sources_at(position) {
        let mut records = Records::new(source.clone().with_skip_damaged(true), 0);
        if let Some(record) = records.next().transpose()? {
            return Ok(Some((record, offset + records.next_number() - 1)));
        }
    }
    Ok(None)
}

/// Lists what a pass has lost, and ends it if that is too much.
pub(crate) struct LossBudget {
    pub gaps: Vec<Gap>,
    /// How many of its own records the pass has lost. Those of a view need not be stored ones: a
    /// packed record holds many documents or a part of one.
    pub skipped: u64,
    /// The files and the records of `gaps`.
    seen: HashSet<(String, Range<u64>, bool)>,
    /// The stored records of all the gaps. Of a whole dataset, they count as soon as a gap is met.
    known_lost: Option<u64>,
    skip_damaged: bool,
    max_lost: Option<u64>,
}

impl LossBudget {
    pub(crate) fn new(input: &Input) -> Self {
        Self {
            gaps: Vec::new(),
            skipped: 0,
            seen: HashSet::new(),
            known_lost: input.is_whole_dataset.then_some(0),
            skip_damaged: input.policy.skip_damaged,
            max_lost: input.policy.max_lost,
        }
    }

    /// Accepts that `gap` has taken `count` records, or returns the error that ends the pass. One
    /// gap may come many times.
    pub(crate) fn admit(&mut self, gap: &Gap, count: u64) -> Result<()> {
        if !self.skip_damaged {
            return Err(gap.clone().into());
        }
        let is_new = self.seen.insert((gap.file.clone(), gap.records.clone(), gap.open_ended));
        self.skipped += count;
        if is_new {
            self.known_lost = self.known_lost.map(|known| known + gap.lost());
        }
        let lost = self.skipped.max(self.known_lost.unwrap_or(0));
        if let Some(budget) = self.max_lost.filter(|&budget| lost > budget || gap.open_ended) {
            let cause = format!("{}, which exceeds the budget of {budget} lost records", gap.cause);
            return Err(Gap { cause, ..gap.clone() }.into());
        }
        self.gaps.extend(is_new.then(|| gap.clone()));
        Ok(())
    }

    /// Accepts that the caller could not use one record, for this `reason`.
    pub(super) fn admit_failure(&mut self, reason: &str) -> Result<()> {
        self.skipped += 1;
        let Some(budget) = self.max_lost.filter(|&budget| self.skipped > budget) else {
            return Ok(());
        };
        let problem = format!(
            "{} records are lost, which exceeds the budget of {budget}; {reason}",
            self.skipped
        );
        Err(Error::new(ErrorKind::InvalidRecord, problem))
    }
}
