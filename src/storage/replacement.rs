//! Writes a file that takes the place of another in one step.

use std::fs;
use std::io::{self, Write};

use super::disk::{Disk, RealDisk};
use super::location::Location;
use super::sink::ShardSink;
use crate::error::Result;
use crate::support::process::unique_name;

/// Follows the target's name in that of a file that is not whole yet.
pub(crate) const PARTIAL: &str = ".partial-";

/// A local file is written under a hidden name, which a killed process leaves behind. An object
/// appears only once it is whole, so it needs none.
pub(crate) struct Replacement {
    pub target: Location,
    /// Where the bytes can be read after [`close`](Self::close), if the target is local.
    pub partial: Option<Location>,
    /// `None` once it is closed.
    sink: Option<Box<dyn ShardSink>>,
}

impl Replacement {
    pub(crate) fn create(target: Location) -> Result<Self> {
        let name = format!(".{}{PARTIAL}{}", target.name().trim_start_matches('.'), unique_name());
        let partial = target.path().map(|_| target.parent().join(&name));
        let sink = Some(partial.as_ref().unwrap_or(&target).create(true)?);
        Ok(Self { target, partial, sink })
    }

    /// Syncs a local file, and leaves an upload to [`install`](Self::install).
    pub(crate) fn close(&mut self) -> Result<()> {
        if self.partial.is_some() { self.close_sink() } else { Ok(()) }
    }

    fn close_sink(&mut self) -> Result<()> {
        let closed = self.sink.take().map_or(Ok(()), |mut sink| sink.close());
        closed.map_err(|error| error.in_file(&self.target))
    }

    /// Puts the file in place for good, with the permissions of the one that it replaces.
    pub(crate) fn install(mut self) -> Result<()> {
        self.close_sink()?;
        let Some(partial) = &self.partial else { return Ok(()) };
        let (from, to) = (partial.absolute(), self.target.absolute());
        if let Ok(old) = fs::metadata(&to) {
            // Some mounts have no permissions.
            let _ = fs::set_permissions(&from, old.permissions());
        }
        fs::rename(from, to)
            .and_then(|()| RealDisk.sync_folder(&self.target.parent().absolute()))
            .map_err(|error| self.target.error("write", error))
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.as_mut().ok_or_else(|| io::Error::other("the file is closed"))?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.sink = None;
        if let Some(partial) = &self.partial {
            // After `install` there is no such file.
            let _ = fs::remove_file(partial.absolute());
        }
    }
}

/// Makes `bytes` the file `target` in one step.
pub(crate) fn replace(target: Location, bytes: &[u8]) -> Result<()> {
    let mut file = Replacement::create(target)?;
    file.write_all(bytes).map_err(|error| file.target.error("write", error))?;
    file.install()
}
