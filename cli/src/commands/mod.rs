//! The commands. Each has a file or a folder with its flags, its help and what it prints. The work
//! itself belongs in the `recshard` and `recshard-convert` crates.

mod cat;
mod completions;
mod condition;
mod convert;
mod copy;
mod dataset;
mod delete;
mod diff;
mod folder_job;
mod index;
mod inspect;
mod losses;
mod output_file;
mod output_folder;
mod protect;
mod repair;
mod restore;
mod validate;
#[cfg(feature = "viewer")]
mod view;

use clap::CommandFactory;

use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  recshard convert train.jsonl.gz -o train --shards 8
  recshard view train
  recshard inspect train
  recshard validate train
  recshard cat train --range ..5
  recshard protect train --parity 10%
  recshard restore train
  recshard repair train -o train-repaired

Exit status: 0 fine, 1 damaged or invalid data, 2 wrong usage, 3 could not read or write,
4 finished, but records were lost or skipped.";

/// Checksummed, seekable record shards for training data
#[derive(clap::Parser)]
#[command(name = "recshard", bin_name = "recshard", version)]
#[command(after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Convert(Box<convert::Args>),
    #[cfg(feature = "viewer")]
    View(view::Args),
    Inspect(inspect::Args),
    Validate(validate::Args),
    Cat(cat::Args),
    Diff(diff::Args),
    Copy(copy::Args),
    Delete(delete::Args),
    Index(index::Args),
    Protect(protect::Args),
    Restore(restore::Args),
    Repair(repair::Args),
    Completions(completions::Args),
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Convert(args) => convert::run(&args),
            #[cfg(feature = "viewer")]
            Command::View(args) => view::run(&args),
            Command::Inspect(args) => inspect::run(&args),
            Command::Validate(args) => validate::run(&args),
            Command::Cat(args) => cat::run(&args),
            Command::Diff(args) => diff::run(&args),
            Command::Copy(args) => copy::run(&args),
            Command::Delete(args) => delete::run(&args),
            Command::Index(args) => index::run(&args),
            Command::Protect(args) => protect::run(&args),
            Command::Restore(args) => restore::run(&args),
            Command::Repair(args) => repair::run(&args),
            Command::Completions(args) => completions::run(&args, Self::command()),
        }
    }
}
