//! The arguments that `epoch` and `batches` share: `by_length`, `budget`, `bucket` and `exclude`.

use pyo3::prelude::*;
use recshard::{BatchPlan, EpochOptions};

use crate::errors::{self, Result};
use crate::indices;

/// How the records of an epoch are arranged in batches, as far as that has been said.
#[derive(Clone, Default, PartialEq)]
pub struct Arrangement {
    pub by_length: Option<String>,
    pub group: Option<u32>,
    pub budget: Option<f64>,
    pub bucket: Option<String>,
    pub batch_size: Option<u32>,
    pub drop_last: bool,
    pub exclude: Option<Vec<u64>>,
}

/// The library refuses 0 with a message that names the argument.
pub fn count(given: i64) -> u32 {
    given.clamp(0, u32::MAX.into()) as u32
}

pub fn read_exclude(
    given: Option<&Bound<PyAny>>,
    dataset: &recshard::Dataset,
) -> Result<Option<Vec<u64>>> {
    let Some(given) = given else { return Ok(None) };
    let name_the_argument = |failure| {
        errors::argument(format_args!("exclude: {}", PyErr::from(failure).value(given.py())))
    };
    indices::many_places(given, dataset).map(Some).map_err(name_the_argument)
}

impl Arrangement {
    pub fn of_plan(plan: &BatchPlan) -> Self {
        let BatchPlan { by_length, budget, bucket, size, drop_last, .. } = plan.clone();
        Self { by_length, budget, bucket, batch_size: size, drop_last, ..Self::default() }
    }

    /// What this says, and what `earlier` says about the rest.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            by_length: self.by_length.or(earlier.by_length),
            group: self.group.or(earlier.group),
            budget: self.budget.or(earlier.budget),
            bucket: self.bucket.or(earlier.bucket),
            batch_size: self.batch_size.or(earlier.batch_size),
            drop_last: self.drop_last || earlier.drop_last,
            exclude: self.exclude.or(earlier.exclude),
        }
    }

    pub fn is_planned(&self) -> bool {
        self.budget.is_some() || self.bucket.is_some()
    }

    /// Whether it has a bucket, and waits for `batches` to give the size.
    pub fn lacks_size(&self) -> bool {
        self.bucket.is_some() && self.budget.is_none() && self.batch_size.or(self.group).is_none()
    }

    /// A state that `options` will resume has its own grouping.
    pub fn apply(&self, mut options: EpochOptions, will_resume: bool) -> Result<EpochOptions> {
        if let Some(exclude) = &self.exclude {
            options = options.exclude(exclude.iter().copied());
        }
        Ok(match (&self.by_length, self.group) {
            _ if self.lacks_size() => options,
            (_, Some(_)) if self.budget.is_some() => {
                return Err(errors::argument("batches by budget have no group, so leave it out"));
            }
            _ if self.is_planned() => {
                let mut plan = BatchPlan::new().drop_last(self.drop_last);
                (plan.by_length, plan.bucket) = (self.by_length.clone(), self.bucket.clone());
                (plan.budget, plan.size) = (self.budget, self.batch_size.or(self.group));
                options.plan_batches(plan)
            }
            _ if self.batch_size.is_some() || self.drop_last => {
                let problem =
                    "an epoch takes batch_size and drop_last only with a budget or a bucket";
                return Err(errors::argument(format_args!("{problem}; give them to batches")));
            }
            (Some(field), Some(group)) => options.by_length(field, group),
            (None, None) => options,
            _ if will_resume => options,
            _ => {
                let problem =
                    "give by_length with a budget, a bucket, or the group of one step of all ranks";
                return Err(errors::argument(problem));
            }
        })
    }
}
