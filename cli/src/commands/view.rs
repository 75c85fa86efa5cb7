//! `recshard view`, which serves a page that shows a dataset.

use recshard_viewer::Viewer;

use super::dataset::{Location, Paths};
use crate::console;
use crate::error::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  recshard view photos
  recshard view s3://bucket/train
  recshard view train --port 8765 --no-open    # behind ssh -L 8765:127.0.0.1:8765";

/// Look at a dataset in the browser: its records, its fields and any damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("paths", |paths| paths.help("A dataset's folder, a saved view, shard files or a glob of them")))]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The port to listen on, at 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let Location::Stored(paths) = args.paths.location()? else {
        return Err(Error::Usage("the viewer cannot read a pipe; save the shard to a file".into()));
    };
    let viewer = Viewer::bind(paths.to_vec(), args.port.unwrap_or(0))?;
    console::print(viewer.address() + "\n")?;
    console::say("Anyone on this machine who has the address can read the dataset. Ctrl-C stops.");
    if !args.no_open && viewer.one_time_address().and_then(open::that_detached).is_err() {
        console::say("warning: no browser could be started, so open the address yourself");
    }
    viewer.serve().map_err(|cause| Error::Io(format!("cannot serve the page: {cause}")))
}
