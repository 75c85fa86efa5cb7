//! `recshard protect`, which stores parity beside a dataset.

use recshard::{ParityShare, Protection};

use super::folder_job::FolderJob;
use crate::error::Result;
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard protect train
  recshard protect s3://bucket/train --parity 5%";

const DETAILS: &str = "\
The share is from 1% to 100%, and each run sets it anew. Damage stops the run with status 1.
Shards whose parity is older than the last append are not read again; `validate` checks those.

Keys of --json:
  percent      The share that was asked for
  bytes        The size of the parity's files
  max_loss     The most bytes that can be rebuilt
  oversized    The shards that are too large to be rebuilt if all of one is lost
  unprotected  The shards without parity, since their append stopped before it wrote any";

/// Store parity beside a dataset, so that damaged or missing files can be rebuilt
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    /// The size of the parity, as a share of the dataset. Any one file up to that size may be lost
    #[arg(long, value_name = "SHARE", default_value_t)]
    parity: ParityShare,
    /// Print what is protected as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: FolderJob,
}

pub fn run(args: &Args) -> Result<()> {
    args.job.each(None).iter().try_for_each(|job| protect(args, job))
}

fn protect(args: &Args, job: &FolderJob) -> Result<()> {
    let protection = job.run(
        || console::progress("Protecting", Some(0)),
        |options, path, progress| options.protect(path, args.parity, progress),
    )?;
    if let Some(warning) = protection.warning() {
        console::say(format_args!("warning: {warning}"));
    }
    if !job.quiet {
        console::say(format_args!("{}: parity of {}", job.path.display(), describe(&protection)));
    }
    if args.json { console::print_json(&protection) } else { Ok(()) }
}

/// As in `10% (21.3 MiB), which can rebuild up to 20.9 MiB`.
pub fn describe(Protection { share, bytes, max_loss, .. }: &Protection) -> String {
    format!("{share} ({}), which can rebuild up to {}", text::size(*bytes), text::size(*max_loss))
}
