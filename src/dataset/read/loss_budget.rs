//! Decides whether an iteration goes on after damage, and lists what was lost.

use std::collections::HashSet;
use std::ops::Range;

use super::policy::ReadPolicy;
use crate::error::{Error, Gap, Result};

pub(crate) struct LossBudget {
    pub gaps: Vec<Gap>,
    /// How many of its own records the iteration has lost.
    pub skipped: u64,
    /// The gaps that [`admit_record`](Self::admit_record) has seen.
    seen: HashSet<(String, Range<u64>)>,
    /// The stored records of all the gaps, if each of those is also a record of what is being read.
    known_lost: Option<u64>,
    skip_damaged: bool,
    max_lost: Option<u64>,
}

impl LossBudget {
    /// For an iteration over a view, whose records need not be stored ones. Those of a pack hold
    /// many documents or a part of one, and a selection may have few of the records of a gap.
    pub(crate) fn new(policy: ReadPolicy) -> Self {
        Self {
            gaps: Vec::new(),
            skipped: 0,
            seen: HashSet::new(),
            known_lost: None,
            skip_damaged: policy.skip_damaged,
            max_lost: policy.max_lost,
        }
    }

    /// For an iteration over a whole dataset, where all of a gap counts as soon as it is met.
    pub(crate) fn counting_whole_gaps(self) -> Self {
        Self { known_lost: Some(0), ..self }
    }

    /// Accepts the loss of all the records of `gap`, or returns the error that ends the iteration.
    pub(crate) fn admit(&mut self, gap: Gap) -> Result<()> {
        self.skipped += gap.lost();
        self.check(&gap)?;
        self.gaps.push(gap);
        Ok(())
    }

    /// Like [`admit`](Self::admit), for one record that `gap` has taken. A gap may come many times.
    pub(crate) fn admit_record(&mut self, gap: &Gap) -> Result<()> {
        let is_new = self.gaps.last() != Some(gap)
            && self.seen.insert((gap.file.clone(), gap.records.clone()));
        self.skipped += 1;
        if is_new {
            self.known_lost = self.known_lost.map(|known| known + gap.lost());
        }
        self.check(gap)?;
        self.gaps.extend(is_new.then(|| gap.clone()));
        Ok(())
    }

    fn check(&self, gap: &Gap) -> Result<()> {
        if !self.skip_damaged {
            return Err(gap.clone().into());
        }
        let lost = self.skipped.max(self.known_lost.unwrap_or(0));
        let Some(budget) = self.max_lost.filter(|&budget| lost > budget || gap.open_ended) else {
            return Ok(());
        };
        let cause = format!("{}, which exceeds the budget of {budget} lost records", gap.cause);
        Err(Error::from(Gap { cause, ..gap.clone() }))
    }
}
