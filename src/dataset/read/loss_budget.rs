//! Decides whether an iteration goes on after damage, and lists what was lost.

use std::collections::HashSet;
use std::ops::Range;

use super::policy::ReadPolicy;
use crate::error::{Error, Gap, Result};

pub(crate) struct LossBudget {
    pub gaps: Vec<Gap>,
    /// The gaps that [`admit_once`](Self::admit_once) has seen.
    seen: HashSet<(String, Range<u64>)>,
    lost: u64,
    skip_damaged: bool,
    max_lost: Option<u64>,
}

impl LossBudget {
    pub(crate) fn new(policy: ReadPolicy) -> Self {
        Self {
            gaps: Vec::new(),
            seen: HashSet::new(),
            lost: 0,
            skip_damaged: policy.skip_damaged,
            max_lost: policy.max_lost,
        }
    }

    /// Accepts the loss of `gap`, or returns it as the error that ends the iteration.
    pub(crate) fn admit(&mut self, gap: Gap) -> Result<()> {
        if !self.skip_damaged {
            return Err(gap.into());
        }
        self.lost += gap.lost();
        if let Some(budget) = self.max_lost.filter(|&budget| self.lost > budget || gap.open_ended) {
            let cause = format!("{}, which exceeds the budget of {budget} lost records", gap.cause);
            return Err(Error::from(Gap { cause, ..gap }));
        }
        self.gaps.push(gap);
        Ok(())
    }

    /// Like [`admit`](Self::admit), for a reader that may meet one gap several times.
    pub(crate) fn admit_once(&mut self, gap: &Gap) -> Result<()> {
        let is_new = self.seen.insert((gap.file.clone(), gap.records.clone()));
        if is_new { self.admit(gap.clone()) } else { Ok(()) }
    }
}
