mod facts;
mod render;

use recshard::OpenOptions;

use self::facts::Facts;
use super::dataset::Paths;
use crate::console;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  recshard inspect train
  recshard inspect train --histogram --record 0
  recshard inspect train --json | jq .records";

/// Show what a dataset holds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// List the chunks of every shard
    #[arg(long)]
    chunks: bool,
    /// Show how large the records are; this reads them all
    #[arg(long)]
    histogram: bool,
    /// Show the start of this record, escaped
    #[arg(long, value_name = "N")]
    record: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    let facts = Facts::gather(&args.paths.place()?.open(&OpenOptions::new())?, args)?;
    if args.json { console::print_json(&facts) } else { console::print(render::report(&facts)) }
}
