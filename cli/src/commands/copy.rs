//! `recshard copy`, which moves a dataset between disks and buckets byte for byte.

use std::path::PathBuf;

use recshard::{Copied, ErrorKind, IfExists};

use super::folder_job::FolderJob;
use crate::error::{Error, Result};
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard copy train s3://bucket/train
  recshard copy https://example.com/sets/train /scratch/train

Run it again to resume, to mend the copy, or to bring what was appended.";

const DETAILS: &str = "\
Keys of --json:
  files, bytes                  What was copied
  skipped_files, skipped_bytes  What was there already";
const FROM_HELP: &str = "The folder or URL of a dataset or a saved view";
const THREADS_HELP: &str = "How many shards to copy at once [default: 4, or 16 small ones]";

/// Copy a dataset or a saved view byte for byte, with its parity and indexes, and check it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
#[command(mut_arg("path", |path| path.value_name("FROM").index(1).help(FROM_HELP)))]
#[command(mut_arg("threads", |n| n.help(THREADS_HELP)))]
pub struct Args {
    #[command(flatten)]
    job: FolderJob,
    /// The folder or URL of the copy
    #[arg(value_name = "TO", index = 2)]
    to: PathBuf,
    /// Replace another dataset at TO
    #[arg(long)]
    overwrite: bool,
    /// Print what was copied as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let if_exists = IfExists::from_switches(args.overwrite, false)?;
    let copied = args.job.run(
        || console::progress("Copying", Some(0)),
        |options, from, progress| match options.copy(from, &args.to, if_exists, progress) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Err(error)),
            copied => copied.map(Ok),
        },
    )?;
    let copied = copied.map_err(|error| {
        Error::Usage(error.to_string().replace("ask to overwrite it", "add --overwrite"))
    })?;
    if !args.job.quiet {
        let Copied { files, bytes, skipped_files, skipped_bytes, .. } = copied;
        let amount =
            |files, bytes| format!("{} ({})", text::count(files, "file"), text::size(bytes));
        let skipped = match skipped_files {
            0 => String::new(),
            _ => format!(", and found {} there already", amount(skipped_files, skipped_bytes)),
        };
        console::say(format_args!(
            "{}: copied {}{skipped}",
            args.to.display(),
            amount(files, bytes)
        ));
    }
    if args.json { console::print_json(&copied) } else { Ok(()) }
}
