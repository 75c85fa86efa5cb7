//! Counts the records of the inputs without storing them.

use recshard::Encoding;

use crate::error::{Error, Result};
use crate::input::{Demand, Sink};

pub struct Counter {
    pub records: u64,
    pub skip_bad: bool,
}

impl Sink for Counter {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _: &[u8]) -> Result<()> {
        self.records += 1;
        Ok(())
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if self.skip_bad { Ok(()) } else { Err(error) }
    }

    fn demand(&self) -> Demand {
        Demand { skips_bad_rows: self.skip_bad, only_counts: !self.skip_bad }
    }

    fn offer_count(&mut self, records: u64) -> bool {
        self.records += if self.skip_bad { 0 } else { records };
        !self.skip_bad
    }
}
