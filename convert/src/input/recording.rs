//! A sink that keeps what a reader tells it, so that reading can run ahead on another thread.

use std::ops::Range;

use recshard::Encoding;

use super::report::Report;
use super::sink::{Demand, Sink};
use crate::error::{Error, Result};

/// What a skipped row or a message counts toward the limit.
const CALL_SIZE: usize = 256;

/// The calls that a reader has made, to be [replayed](Self::replay) into the real sink.
///
/// It fails at a bad row that is not skipped, and when it is full. The work is then done again with
/// the real sink, so these errors never reach the user.
#[derive(Default)]
pub struct Recording {
    calls: Vec<Call>,
    bytes: Vec<u8>,
    /// The addresses of a buffer that outlives the recording. Records in it are not copied.
    lent: Range<usize>,
    room: usize,
    demand: Demand,
}

enum Call {
    /// A record in the recording's own bytes.
    Copied(Range<usize>),
    /// A record in the lent buffer.
    Lent(Range<usize>),
    Begin(Encoding),
    BadRow(Error),
    Report(Box<Report>),
}

impl Recording {
    /// Empties the recording. It will answer as `sink` does, and take about `limit` bytes.
    pub fn reset(&mut self, sink: &dyn Sink, limit: usize) {
        self.calls.clear();
        self.bytes.clear();
        self.bytes.shrink_to(limit);
        (self.lent, self.room) = (0..0, limit);
        self.demand = sink.demand();
    }

    /// Promises that `buffer` stays as it is, and will be given to [`replay`](Self::replay).
    pub fn lend(&mut self, buffer: &[u8]) {
        self.lent = addresses(buffer);
    }

    /// Makes the recorded calls on `sink`. `lent` is the buffer that was lent, if one was.
    pub fn replay(&mut self, lent: &[u8], sink: &mut dyn Sink) -> Result<()> {
        for call in self.calls.drain(..) {
            match call {
                Call::Copied(place) => sink.record(&self.bytes[place])?,
                Call::Lent(place) => sink.record(&lent[place])?,
                Call::Begin(encoding) => sink.begin(encoding)?,
                Call::BadRow(error) => sink.bad_row(error)?,
                Call::Report(report) => sink.report(*report),
            }
        }
        Ok(())
    }

    #[inline]
    fn take_room(&mut self, size: usize) -> Result<()> {
        self.room = self.room.checked_sub(size).ok_or_else(full)?;
        self.calls.try_reserve(1).map_err(|_| full())
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    let Range { start, end } = bytes.as_ptr_range();
    start.addr()..end.addr()
}

#[cold]
fn full() -> Error {
    Error::io("there is no room to read further ahead".into())
}

/// Readers of folders, groups and datasets ask more of a sink than this, and are never recorded.
impl Sink for Recording {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.calls.push(Call::Begin(encoding));
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        let Range { start, end } = addresses(record);
        if self.lent.contains(&start) && end <= self.lent.end {
            self.take_room(size_of::<Call>())?;
            self.calls.push(Call::Lent(start - self.lent.start..end - self.lent.start));
        } else {
            self.take_room(size_of::<Call>() + record.len())?;
            self.bytes.try_reserve(record.len()).map_err(|_| full())?;
            self.calls.push(Call::Copied(self.bytes.len()..self.bytes.len() + record.len()));
            self.bytes.extend_from_slice(record);
        }
        Ok(())
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if !self.demand.skips_bad_rows {
            return Err(error);
        }
        self.take_room(CALL_SIZE)?;
        self.calls.push(Call::BadRow(error));
        Ok(())
    }

    fn demand(&self) -> Demand {
        self.demand
    }

    fn report(&mut self, report: Report) {
        self.room = self.room.saturating_sub(CALL_SIZE);
        self.calls.push(Call::Report(report.into()));
    }
}
