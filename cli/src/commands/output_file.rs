//! A file that appears whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// Takes bytes under a hidden name beside its path. Dropping it removes them.
pub struct OutputFile {
    path: PathBuf,
    overwrite: bool,
    temporary: NamedTempFile,
}

impl OutputFile {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let name = path.display();
        require_local(path)?;
        match path.metadata() {
            Ok(found) if !found.is_file() => {
                return Err(Error::Usage(format!("{name} is no plain file; give a file's name")));
            }
            Ok(_) if !overwrite => {
                return Err(Error::Usage(format!("{name} exists; --overwrite replaces it")));
            }
            _ => {}
        }
        let create = |path: &Path| std::fs::File::create_new(path);
        // Unlike the default, this gives the permissions of any new file.
        let temporary = tempfile::Builder::new()
            .prefix(".recshard-")
            .make_in(path.parent().unwrap_or(Path::new("")), create)
            .map_err(|cause| cannot_write(path, &cause))?;
        Ok(Self { path: path.into(), overwrite, temporary })
    }

    /// Waits for the disk, and gives the file its name.
    pub fn publish(self) -> Result<()> {
        let Self { path, overwrite, temporary } = self;
        temporary.as_file().sync_all().map_err(|cause| cannot_write(&path, &cause))?;
        let renamed =
            if overwrite { temporary.persist(&path) } else { temporary.persist_noclobber(&path) };
        renamed.map(drop).map_err(|failed| cannot_write(&path, &failed.error))
    }
}

pub fn require_local(path: &Path) -> Result<()> {
    match recshard::internal::local_path(path) {
        Some(_) => Ok(()),
        None => Err(Error::Usage(format!("{}: the output must be a local file", path.display()))),
    }
}

pub fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    Error::Io(format!("{}: cannot write: {cause}", path.display()))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.temporary.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the first failure to write a file, which an exporter would put down to standard output.
pub struct WatchedFile<'a, W> {
    pub file: W,
    pub path: &'a Path,
    pub failure: Option<Error>,
}

impl<W: Write> Write for WatchedFile<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_all(bytes).inspect_err(|cause| {
            self.failure.get_or_insert_with(|| cannot_write(self.path, cause));
        });
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
