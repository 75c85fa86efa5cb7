//! The one rule for lost records: each is an error, is left out, or gets a filler in its place.
//!
//! Without `skip_damaged` it is an error. With it, ranks must stay in step, so an epoch gives a
//! filler. Only a scan, or a lone rank that keeps its tail, leaves the record out. A record that the
//! caller has excluded is treated likewise, but is never an error and counts against no budget.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::plans::batch_plan::BatchPlan;
use super::plans::epoch::EpochPlan;
use super::plans::schedule::Cuts;
use super::records::Records;
use super::source::{Input, Request};
use super::stage::{EXCLUDED, TaskRecords};
use crate::error::{Error, ErrorKind, Gap, Result};
use crate::shard::read::batch::Batch;
use crate::support::try_cache::TryCache;

/// This many intact neighbours are tried as the filler for a lost record, before a spare is read.
const FILLER_TRIES: usize = 16;
/// In the search for a spare that fits a budget, this many lengths are looked up at once.
const SPARE_LOOKUP: usize = 1 << 14;

/// Gaps, each with how many of the reader's own records it has taken.
pub(super) type Losses = Vec<(Gap, u64)>;

pub(super) struct LossRule {
    skips_damage: bool,
    epoch: Option<Arc<EpochPlan>>,
    /// An intact record and its index, for lost ones that have no intact neighbour.
    spare: TryCache<Option<(Vec<u8>, u64)>>,
}

impl LossRule {
    pub(super) fn new(input: &Input, epoch: Option<&Arc<EpochPlan>>) -> Self {
        Self {
            skips_damage: input.policy.skip_damaged,
            epoch: epoch.cloned(),
            spare: TryCache::new(1),
        }
    }

    /// The epoch, if it gives fillers.
    fn filled_epoch(&self) -> Option<&EpochPlan> {
        self.epoch.as_deref().filter(|epoch| epoch.keeps_fillers())
    }

    /// Notes which of the `records` are lost, and gives those their fillers. A filler is of the same
    /// batch, so it does not depend on how many batches a task has.
    pub(super) fn apply(&self, records: &mut TaskRecords, cuts: Cuts) -> Result<()> {
        records.gaps.clear();
        let excluding = self.epoch.as_deref().filter(|epoch| !epoch.options.exclude.is_empty());
        let is_excluded = |index: &u64| excluding.is_some_and(|epoch| epoch.excludes(*index));
        if records.batch.gaps.is_empty()
            && !(excluding.is_some() && records.indices.iter().any(is_excluded))
        {
            return Ok(());
        }
        for (at, span) in records.batch.spans.iter().enumerate() {
            let excluded = records.indices.get(at).is_some_and(is_excluded).then_some(EXCLUDED);
            records.gaps.push(excluded.or(span.gap_place()));
        }
        let Some(epoch) = self.filled_epoch() else { return Ok(()) };
        let mut start = 0;
        while start < records.len {
            let end = match cuts {
                Cuts::Anywhere => records.len,
                _ => cuts.round_up(records.first, start + 1).min(records.len),
            };
            self.fill(records, start..end, epoch)?;
            start = end;
        }
        Ok(())
    }

    fn fill(
        &self,
        records: &mut TaskRecords,
        places: Range<usize>,
        epoch: &EpochPlan,
    ) -> Result<()> {
        let size = if epoch.turns.is_some() { places.len() } else { 0 };
        let (mut lost, intact): (Vec<_>, Vec<_>) = places.partition(|&at| records.is_lost(at));
        lost.retain(|&at| self.skips_damage || records.damage(at).is_none());
        let (mut intact, mut last_spare) = (intact.iter().copied().rev().cycle(), None);
        for at in lost {
            let position = epoch.position(records.first + at as u64);
            let mut others = intact.by_ref().take(FILLER_TRIES).chain(last_spare);
            // A planned batch has the sizes and the bucket of its own records, whatever their sources.
            let may_fill = |&other: &usize| {
                epoch.turns.is_some() || epoch.may_fill(records.indices[other], position)
            };
            (records.batch.spans[at], records.indices[at]) = match others.find(may_fill) {
                Some(other) => (records.batch.spans[other], records.indices[other]),
                None => {
                    let key = u128::from(epoch.phase_start(position)) | (size as u128) << 64;
                    let found =
                        self.spare.get_or_make(key, || find_spare(epoch, position, size))?;
                    let Some((record, index)) = &*found else {
                        let all_excluded =
                            || Error::argument("exclude leaves no record to be a filler");
                        return Err(records
                            .damage(at)
                            .map_or_else(all_excluded, |gap| gap.clone().into()));
                    };
                    last_spare = Some(at);
                    (records.batch.push(record)?, *index)
                }
            };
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
        let (mut losses, filled) = (Losses::new(), self.filled_epoch());
        if records.gaps.is_empty() {
            return (losses, Ok(None));
        }
        for (at, gap) in span.clone().filter_map(|at| Some((at, records.damage(at)?))) {
            match losses.last_mut() {
                _ if !self.skips_damage => return (losses, Err(gap.clone().into())),
                // A filler that pads the tail repeats a record that counts in its own place.
                _ if filled.is_some_and(|epoch| epoch.is_padding(records.first + at as u64)) => {}
                Some((last, count)) if last == gap => *count += 1,
                _ => losses.push((gap.clone(), 1)),
            }
        }
        let leaves_out = filled.is_none() && span.clone().any(|at| records.is_lost(at));
        (losses, Ok(leaves_out.then(|| span.filter(|&at| !records.is_lost(at)).collect())))
    }
}

/// A filler for a batch of `size` at `position` that has no intact record. It fits any budget if some
/// record does.
fn find_spare(epoch: &EpochPlan, position: u64, size: usize) -> Result<Option<(Vec<u8>, u64)>> {
    let Some((BatchPlan { budget: Some(budget), by_length: Some(field), .. }, lookup)) =
        epoch.options.batches.as_ref().zip(epoch.lookup.as_ref())
    else {
        return first_intact_record(epoch, position);
    };
    for start in (0..epoch.input.len).step_by(SPARE_LOOKUP) {
        let indices = Vec::from_iter((start..epoch.input.len).take(SPARE_LOOKUP));
        for (&index, length) in
            indices.iter().zip(lookup.lengths(field, &indices, &epoch.options.cancel)?)
        {
            if length * size as f64 <= *budget
                && !epoch.excludes(index)
                && epoch.may_fill(index, position)
            {
                let mut batch = Batch::default();
                epoch.input.source.read(&Request::new(&[index], 1), &mut batch)?;
                if batch.gap_at(0).is_none() {
                    return Ok(Some((batch[0].to_vec(), index)));
                }
            }
        }
    }
    first_intact_record(epoch, position)
}

/// The first record that is neither lost nor excluded, and its index. In a mix it is one of a source
/// that has a weight at `position`.
fn first_intact_record(epoch: &EpochPlan, position: u64) -> Result<Option<(Vec<u8>, u64)>> {
    for (offset, source) in epoch.sources_at(position) {
        let mut records = Records::new(source.clone().with_skip_damaged(true), 0);
        while let Some(record) = records.next().transpose()? {
            let index = offset + records.next_number() - 1;
            if !epoch.excludes(index) {
                return Ok(Some((record, index)));
            }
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
    /// The index and the error of each record that could not be decoded.
    pub failures: Vec<(u64, Error)>,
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
            failures: Vec::new(),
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

    /// Accepts that the record `index` could not be decoded.
    pub(super) fn admit_undecodable(&mut self, index: u64, error: Error) -> Result<()> {
        self.admit_failure(&error.to_string()).inspect_err(|_| self.skipped -= 1)?;
        self.failures.push((index, error));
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
