//! Gives each column one type across all the parts: the one that `--type` names, or the one in which
//! its values meet.
//!
//! Finding that type takes a pass over the records, so it is made only where the stored values would
//! otherwise differ in a way that their reader notices: for the arrays of parsed JSON, and for Parquet
//! and Arrow parts whose schemas differ. JSON's `7` and `3.5` are stored as they are, and meet when they
//! become a batch or an Arrow column.

mod given;
#[cfg(feature = "arrow")]
mod schemas;
mod sinks;

use recshard::fields::{self, MapBuilder};
use recshard::internal::CommonTypes;

use self::given::GivenTypes;
use self::sinks::{Conform, Spool, Survey};
use crate::error::Result;
use crate::input::Sink;
use crate::layouts::Plan;
use crate::options::Options;

/// Reads all the inputs into a sink.
pub type Pass<'a> = &'a dyn Fn(&mut dyn Sink) -> Result<()>;

/// What is to be done to the records of a plan.
pub struct ColumnTypes<'a> {
    plan: &'a Plan,
    options: &'a Options,
    /// The columns whose values differ in type.
    changes: Option<CommonTypes>,
    /// Whether the types must be found on the way, since an input can be read only once.
    spools: bool,
}

impl<'a> ColumnTypes<'a> {
    /// Calls `read` if it takes a pass over the inputs to find the types.
    pub fn find(plan: &'a Plan, options: &'a Options, read: Pass) -> Result<Self> {
        let is_needed = options.parse_json && options.arrays && plan.parts().next().is_some();
        #[cfg(feature = "arrow")]
        let is_needed = is_needed || schemas::differ(plan, options)?;
        let spools = is_needed && plan.size().is_none();
        let mut types = Self { plan, options, changes: None, spools };
        if is_needed && !spools {
            let mut survey = Survey::new(options);
            types.conform(None, &mut survey, read)?;
            types.changes = survey.changes();
        }
        Ok(types)
    }

    /// Calls `read` once, and gives `sink` the records with the types of their columns.
    pub fn read(&self, sink: &mut dyn Sink, read: Pass) -> Result<()> {
        if !self.spools {
            return self.conform(self.changes.as_ref(), sink, read);
        }
        let mut spool = Spool::new(self.options, sink)?;
        self.conform(None, &mut spool, read)?;
        spool.replay()
    }

    fn conform(
        &self,
        changes: Option<&CommonTypes>,
        sink: &mut dyn Sink,
        read: Pass,
    ) -> Result<()> {
        let given = GivenTypes::new(self.plan, self.options);
        if sink.demand().only_counts || (given.is_empty() && changes.is_none()) {
            return read(sink);
        }
        let mut conform = Conform::new(given, changes, sink);
        read(&mut conform)?;
        conform.finish()
    }
}

/// Gives the columns of rows that are held in memory their common types. A row that cannot have them
/// exactly stays as it is.
pub fn unify(files: &mut [Vec<Vec<u8>>]) -> Result<()> {
    let (mut types, mut builder) = (CommonTypes::default(), MapBuilder::new());
    for row in files.iter().flatten() {
        types.observe(fields::parse(row)?);
    }
    let Some(changes) = types.changes(|_| true) else { return Ok(()) };
    for row in files.iter_mut().flatten() {
        if let Ok(conformed) = changes.conform(fields::parse(row)?, &mut builder) {
            *row = conformed.to_vec();
        }
    }
    Ok(())
}
