//! Binary columns and arrays, a record for each row.

use super::Format;

pub const FORMATS: &[Format] = &[];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "arrays")]
#[command(next_help_heading = "Arrays")]
pub struct Options {}
