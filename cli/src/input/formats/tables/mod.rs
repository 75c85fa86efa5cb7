//! Text that holds rows.

use super::Format;

pub const FORMATS: &[Format] = &[];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "tables")]
#[command(next_help_heading = "Tables and text")]
pub struct Options {}
