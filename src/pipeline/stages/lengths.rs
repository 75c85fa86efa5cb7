//! Measures one field of each record.

use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::{self, Value};
use crate::pipeline::stage::{RecordFailure, Samples, Stage};

/// Stands for the length of a record that is lost or has none. Reading it again tells which.
pub(crate) const UNKNOWN: u32 = u32::MAX;

pub(crate) struct LengthStage {
    pub field: String,
    /// Whether a record that has no length is an error. If not, its length is [`UNKNOWN`].
    pub is_strict: bool,
}

impl Stage for LengthStage {
    /// The index of the first record, and the lengths of it and of those that follow it.
    type Output = (u64, Vec<u32>);
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn fields(&self) -> Option<&[String]> {
        Some(std::slice::from_ref(&self.field))
    }

    fn output_size(&self, _: u64) -> u64 {
        size_of::<u32>() as u64
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Self::Output, RecordFailure> {
        let measure = |(place, record)| match length_in(record, &self.field) {
            Err(_) if !self.is_strict => Ok(UNKNOWN),
            length => length.map_err(|error| RecordFailure::from_error(place, error)),
        };
        let lengths = samples.records().enumerate().map(measure).collect::<Result<_, _>>()?;
        Ok((samples.index(0), lengths))
    }
}

/// An array's first dimension, or the items of a list, the characters of text or a count of bytes.
fn length_in(record: &[u8], field: &str) -> Result<u32> {
    let lacking = |what: &str| {
        Error::new(ErrorKind::InvalidRecord, format!("the field {field:?} has no length: {what}"))
    };
    let length = match fields::get(record, field)? {
        Some(Value::Array(array)) => {
            array.shape().next().ok_or_else(|| lacking("it is a scalar"))? as usize
        }
        Some(Value::List(list)) => list.iter().count(),
        Some(Value::Text(text)) => text.chars().count(),
        Some(Value::Bytes(bytes)) => bytes.len(),
        Some(Value::Null) => return Err(lacking("it is null")),
        Some(_) => return Err(lacking("it is no array, list, text or bytes")),
        None => return Err(lacking("it is missing")),
    };
    Ok(length as u32)
}
