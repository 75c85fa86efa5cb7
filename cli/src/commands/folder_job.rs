//! What the commands that work inside a dataset's folder have in common.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use recshard::OpenOptions;

use super::dataset::reading;
use crate::error::{Error, Result};
use crate::interrupt;

#[derive(Clone, clap::Args)]
pub struct FolderJob {
    /// A dataset's folder or URL, or a saved view for its sources
    #[arg(value_name = "PATH")]
    pub path: PathBuf,
    /// How many threads to work with [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Show no progress bar and no summary line
    #[arg(short, long)]
    pub quiet: bool,
}

impl FolderJob {
    /// This job or, for a saved view, one for each of its sources. With a `field`, those that lack it
    /// are left out, unless all do.
    pub fn each(&self, field: Option<&str>) -> Vec<Self> {
        // The job itself says what is wrong with a manifest.
        let Ok(Some(steps)) = reading().view_steps(&self.path) else { return vec![self.clone()] };
        let mut paths = Vec::from_iter(steps.into_iter().flat_map(|step| step.paths));
        paths.sort();
        paths.dedup();
        let lacks = |path: &PathBuf| {
            field.is_some_and(|name| {
                reading().open(path).is_ok_and(|source| source.require_field(name).is_err())
            })
        };
        if !paths.iter().all(lacks) {
            paths.retain(|path| !lacks(path));
        }
        paths.into_iter().map(|path| Self { path, ..self.clone() }).collect()
    }

    /// Runs `work` under a progress `bar`, and lets a signal cancel it.
    pub fn run<T>(
        &self,
        bar: impl FnOnce() -> ProgressBar,
        work: impl FnOnce(&OpenOptions, &Path, &dyn Fn(u64, u64)) -> recshard::Result<T>,
    ) -> Result<T> {
        interrupt::catch().map_err(Error::Io)?;
        let options = reading().threads(self.threads.map_or(0, NonZeroUsize::get));
        let bar = if self.quiet { ProgressBar::hidden() } else { bar() };
        let progress = |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        };
        work(&options.cancel(&interrupt::cancel()), &self.path, &progress).map_err(|error| {
            match Error::from(error) {
                Error::Interrupted(signal) => {
                    Error::CutShort(signal, "interrupted; nothing is lost, so run it again".into())
                }
                error => error,
            }
        })
    }
}
