//! The `PATH` argument of the commands that read a dataset.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use recshard::{Dataset, OpenOptions, ViewStep};

use crate::error::{Error, Result};
use crate::{console, text};

/// The options that every command reads with.
pub fn reading() -> OpenOptions {
    OpenOptions::new().on_rebuild(|fault| console::say(format_args!("warning: {fault}")))
}

#[derive(Clone, clap::Args)]
pub struct Paths {
    /// A dataset's folder, shard files, a glob of them, or - for one shard on standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub enum Location<'a> {
    Stored(&'a [PathBuf]),
    /// One shard that can be read only once, and its name.
    Stream(String, Box<dyn Read>),
}

impl Paths {
    /// How the view was made, if the one path is that of a saved view.
    pub fn view_steps(&self) -> Option<Vec<ViewStep>> {
        match &self.paths[..] {
            // Opening it says what is wrong with a manifest.
            [path] if !is_pipe(path) => reading().view_steps(path).ok()?,
            _ => None,
        }
    }

    pub fn location(&self) -> Result<Location<'_>> {
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        match &self.paths[..] {
            [path] if is_stdin(path) && io::stdin().is_terminal() => {
                Err(Error::Usage("standard input is a terminal; pipe a shard into it".into()))
            }
            [path] if is_stdin(path) => {
                Ok(Location::Stream("standard input".into(), Box::new(io::stdin().lock())))
            }
            [path] if is_pipe(path) => {
                let name = path.display().to_string();
                let pipe = File::open(path).map_err(|cause| Error::reading(&name, cause))?;
                Ok(Location::Stream(name, Box::new(pipe)))
            }
            [_, _, ..] if self.paths.iter().any(|p| is_stdin(p) || is_pipe(p) || p.is_dir()) => {
                Err(Error::Usage("give a folder or a pipe alone; only shard files add up".into()))
            }
            paths => Ok(Location::Stored(paths)),
        }
    }
}

impl Location<'_> {
    /// Opens the dataset. A stream is copied to a temporary file first.
    pub fn open(self, options: &OpenOptions) -> Result<Dataset> {
        Ok(match self {
            Self::Stored(paths) => options.open_shards(paths)?,
            Self::Stream(name, stream) => options.open_stream(name, stream)?,
        })
    }
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn no_such_record(number: u64, len: u64) -> Error {
    let records = text::count(len, "record");
    Error::Usage(format!("there is no record {number}: the dataset has {records}, numbered from 0"))
}
