//! The settings of batches that are planned from the records' lengths or buckets.

use crate::error::{Error, Result};
use crate::order::planned_batches::MAX_PLANNED_SIZE;

/// Batches that are planned before the ranks are known, for
/// [`EpochOptions::plan_batches`](crate::EpochOptions::plan_batches). It needs a budget, or a bucket
/// and a size.
///
/// ```
/// use recshard::{BatchOptions, BatchPlan, Dataset, EpochOptions};
/// # use recshard::fields::{MapBuilder, Value};
/// # let folder = tempfile::tempdir()?;
/// # let options = recshard::WriteOptions::new().encoding(recshard::Encoding::Fields);
/// # let mut writer = options.create(&folder)?;
/// # for seconds in [30.0, 2.5, 2.0, 29.0, 1.0] {
/// #     let mut record = MapBuilder::new();
/// #     record.insert("seconds", Value::Float(seconds))?;
/// #     writer.write(record.finish()?.as_record())?;
/// # }
/// # writer.finish()?;
///
/// // Clips of 30, 2.5, 2, 29 and 1 seconds, in batches of up to a minute with their padding.
/// let plan = BatchPlan::new().by_length("seconds").budget(60.0);
/// let epoch = Dataset::open(&folder)?.epoch(&EpochOptions::new().shuffle(false).plan_batches(plan))?;
/// let batches = epoch.batches(&BatchOptions::planned())?;
/// let indices = batches.map(|batch| Ok(batch?.indices)).collect::<recshard::Result<Vec<_>>>()?;
/// assert_eq!(indices, [vec![0, 3], vec![1, 2, 4]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct BatchPlan {
    /// The field whose length, or whose number, is a record's length.
    pub by_length: Option<String>,
    /// The most that a batch's records times its longest length may be.
    pub budget: Option<f64>,
    /// The field that has one value in each batch.
    pub bucket: Option<String>,
    /// The most records of a batch.
    pub size: Option<u32>,
    /// Whether the batches of a bucket that have fewer than `size` records are left out.
    pub drop_last: bool,
}

/// A budget that is not a number is refused before any plan is compared.
impl Eq for BatchPlan {}

impl BatchPlan {
    /// A plan with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts records of about one length together. A number in `field` is its own length.
    pub fn by_length(self, field: impl Into<String>) -> Self {
        Self { by_length: Some(field.into()), ..self }
    }

    /// Gives each batch as many records as fit in so many tokens or seconds, padding included. A
    /// record that is longer is an error.
    pub fn budget(self, budget: f64) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Gives each batch records that have one value in `field`.
    pub fn bucket(self, field: impl Into<String>) -> Self {
        Self { bucket: Some(field.into()), ..self }
    }

    /// Gives a batch at most this many records.
    pub fn size(self, size: u32) -> Self {
        Self { size: Some(size), ..self }
    }

    /// Whether to leave out the batches of a bucket that are short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        Err(Error::argument(match *self {
            Self { budget: Some(budget), .. } if !(budget.is_finite() && budget > 0.0) => {
                format!("the budget is {budget}, but must be a number above 0")
            }
            Self { budget: Some(_), by_length: None, .. } => {
                "a budget needs by_length, the field that has each record's length".into()
            }
            Self { budget: Some(_), drop_last: true, .. } => {
                "batches by budget have no one size, so leave out drop_last; see the tail \"drop\""
                    .into()
            }
            Self { budget: None, bucket: None, .. } => {
                "planned batches need a budget or a bucket".into()
            }
            Self { budget: None, size: None, .. } => {
                "a bucket needs a batch_size or a budget".into()
            }
            Self { size: Some(size), .. } if !(1..=MAX_PLANNED_SIZE).contains(&size) => {
                format!(
                    "with a budget or a bucket, the batch size must be from 1 to {MAX_PLANNED_SIZE}"
                )
            }
            _ => return Ok(()),
        }))
    }

    /// Saved states hold a hash of this, so it must never change.
    pub(super) fn spelling(&self) -> String {
        let Self { by_length, budget, bucket, size, drop_last } = self;
        serde_json::json!([by_length, budget.map(f64::to_bits), bucket, size, drop_last])
            .to_string()
    }
}
