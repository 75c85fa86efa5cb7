//! `recshard restore`, which puts damaged files back from a dataset's parity.

use recshard::Restored;

use super::folder_job::FolderJob;
use crate::error::{Error, Result};
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard restore train
  recshard restore s3://bucket/train --json | jq -r '.unrestored[].file'";

const DETAILS: &str = "\
It also renews damaged parity. The exit status is 1 if a file is still damaged, or stays because
it may belong to a newer version. It needs temporary room for the lost bytes and one shard: beside
the dataset or, for a bucket, in the system's temporary folder.

Keys of --json:
  ok          Whether the dataset is now whole
  restored    The shards and the manifest that were put back
  renewed     The files of parity that were written anew
  unrestored  The first fault of each file that is still damaged, as in validate's problems";

/// Put damaged, swapped and missing files back from the parity of `recshard protect`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: FolderJob,
}

pub fn run(args: &Args) -> Result<()> {
    args.job.each(None).iter().try_for_each(|job| restore(args, job))
}

fn restore(args: &Args, job: &FolderJob) -> Result<()> {
    let outcome = job.run(
        || console::progress("Restoring", Some(0)),
        |options, path, progress| options.restore(path, progress),
    )?;
    let printed = if args.json { console::print_json(&outcome) } else { Ok(()) };
    let Restored { restored, renewed, unrestored, .. } = outcome;
    if !job.quiet {
        restored.iter().for_each(|file| console::say(format_args!("restored: {file}")));
        renewed.iter().for_each(|file| console::say(format_args!("renewed: {file}")));
        if restored.len() + renewed.len() + unrestored.len() == 0 {
            console::say(format_args!("{}: nothing is damaged", job.path.display()));
        }
    }
    unrestored.iter().for_each(|fault| console::say(format_args!("not restored: {fault}")));
    match unrestored.len() as u64 {
        0 => printed,
        left => Err(Error::Data(format!("could not restore {}", text::count(left, "file")))),
    }
}
