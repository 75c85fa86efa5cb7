//! Makes records of checked JSON values: their text as it is, or fields with `--parse-json`.

use std::fmt::Display;

use recshard::Encoding;
use recshard::fields::MapBuilder;
use recshard::internal::json::Parser;

use crate::error::{Error, Result};
use crate::input::Sink;
use crate::options::Options;
use crate::row_error::RowError;

pub struct JsonRecords {
    parse_json: bool,
    arrays: bool,
    record: MapBuilder,
}

impl JsonRecords {
    /// Tells `sink` the encoding.
    pub fn begin(options: &Options, sink: &mut dyn Sink) -> Result<Self> {
        let &Options { parse_json, arrays, .. } = options;
        sink.begin(if parse_json { Encoding::Fields } else { Encoding::Json })?;
        Ok(Self { parse_json, arrays, record: MapBuilder::new() })
    }

    /// Another of the same kind, for another thread.
    pub fn fork(&self) -> Self {
        Self { record: MapBuilder::new(), ..*self }
    }

    /// Gives `sink` the record of `json`. `invalid` makes the error for a problem with this value.
    /// A sink that only counts may be given values that were not checked.
    pub fn emit(
        &mut self,
        json: &[u8],
        sink: &mut dyn Sink,
        input: &str,
        invalid: impl FnOnce(&dyn Display) -> Error,
    ) -> Result<()> {
        if !self.parse_json || sink.demand().only_counts {
            return sink.record(json);
        }
        match Parser::new(json, self.arrays).record(&mut self.record).map_err(RowError::from) {
            Ok(record) => sink.record(record),
            Err(RowError::Invalid(problem)) => sink.bad_row(invalid(&format_args!(
                "{problem}; convert it without --parse-json, or see --skip-bad"
            ))),
            Err(error) => Err(error.at(input)),
        }
    }
}
