//! Measures one field of each record.

use crate::error::{Error, ErrorKind, Result};
use crate::format::fields;
use crate::format::measure::{Measure, UNKNOWN, length_of};
use crate::pipeline::stage::{RecordFailure, Samples, Stage};

pub(crate) struct LengthStage {
    pub field: String,
    pub measures: Vec<Measure>,
    /// Whether a record that lacks a measure is an error. If not, its word is [`UNKNOWN`].
    pub is_strict: bool,
    /// A value with a greater length is not hashed, and its key is [`UNKNOWN`].
    pub longest_keyed: u64,
}

impl LengthStage {
    pub(crate) fn new(field: &str, measure: Measure, is_strict: bool) -> Self {
        Self { field: field.into(), measures: vec![measure], is_strict, longest_keyed: u64::MAX }
    }

    fn measure(&self, record: &[u8], words: &mut Vec<u64>) -> Result<()> {
        let value = match fields::get(record, &self.field) {
            Err(_) if !self.is_strict => None,
            value => value?,
        };
        let length = value.and_then(length_of);
        for &measure in &self.measures {
            let word = match value {
                None => Err("it is missing"),
                _ if measure == Measure::Key && length > Some(self.longest_keyed) => Ok(UNKNOWN),
                Some(value) => measure.word(value, length),
            };
            words.push(match word {
                Err(why) if self.is_strict => {
                    let lacking = if measure == Measure::Key { "bucket" } else { "length" };
                    let problem = format!("the field {:?} has no {lacking}: {why}", self.field);
                    return Err(Error::new(ErrorKind::InvalidRecord, problem));
                }
                word => word.unwrap_or(UNKNOWN),
            });
        }
        Ok(())
    }
}

impl Stage for LengthStage {
    /// The index of the first record, and a word for each measure of it and of those that follow it.
    type Output = (u64, Vec<u64>);
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn fields(&self) -> Option<&[String]> {
        Some(std::slice::from_ref(&self.field))
    }

    fn output_size(&self, _: u64) -> u64 {
        (self.measures.len() * size_of::<u64>()) as u64
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Self::Output, RecordFailure> {
        let mut words = Vec::with_capacity(samples.len() * self.measures.len());
        for (place, record) in samples.records().enumerate() {
            let measured = self.measure(record, &mut words);
            measured.map_err(|error| RecordFailure::from_error(place, error))?;
        }
        Ok((samples.index(0), words))
    }
}
