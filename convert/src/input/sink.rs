//! The receiver of the records that a reader finds.

use std::fmt;

use recshard::Encoding;

use super::checkpoints::Checkpoints;
use super::report::Report;
use crate::error::{Error, Result};
use crate::row_error::RowError;

/// Takes the records that a reader finds. What else the reader learns is a [`Report`], and where it
/// is in its inputs is a matter for the `Checkpoints`.
pub trait Sink {
    /// Says what the records of this input hold. It comes before the first of them.
    fn begin(&mut self, encoding: Encoding) -> Result<()>;

    /// Takes the next record.
    fn record(&mut self, record: &[u8]) -> Result<()>;

    /// Reports a bad row after which the reader can go on. It returns the error unless bad rows are
    /// skipped.
    fn bad_row(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    /// What the sink needs of a reader.
    fn demand(&self) -> Demand {
        Demand::default()
    }

    /// Offers the number of records in place of the records. If this returns true, the sink only
    /// counts, and the reader must not pass it the records too.
    fn offer_count(&mut self, _records: u64) -> bool {
        false
    }

    /// Takes something that the reader has learned about its input.
    fn report(&mut self, _report: Report) {}

    /// The checkpoints of the run, if it can be resumed.
    fn checkpoints(&mut self) -> Option<&mut dyn Checkpoints> {
        None
    }
}

/// What a sink needs of a reader. By default, that is every record, checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Whether [`Sink::bad_row`] lets the reader go on.
    pub skips_bad_rows: bool,
    /// Whether only the number of records matters, so that a parser may skip costly checks.
    pub only_counts: bool,
}

impl dyn Sink + '_ {
    /// Passes on a row that became no record. A row that only lacks memory is never skipped.
    pub(crate) fn reject_row(&mut self, place: fmt::Arguments, error: RowError) -> Result<()> {
        match error {
            RowError::Invalid(_) => self.bad_row(error.at(place)),
            RowError::NoMemory => Err(error.at(place)),
        }
    }
}

/// Collects records in memory, for tests and fuzz targets.
impl Sink for Vec<Vec<u8>> {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.push(record.to_vec());
        Ok(())
    }
}

/// Gives each record to a function. It suits files that are read on the way to the records, such
/// as logs.
pub struct EachRecord<F>(pub F);

impl<F: FnMut(&[u8]) -> Result<()>> Sink for EachRecord<F> {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.0(record)
    }
}
