//! A folder that appears whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use recshard_convert::FOLDER_METADATA;
use tempfile::TempDir;

use super::output_file::{cannot_write, require_local};
use crate::error::{Error, Result};

/// Takes files in a hidden folder beside its path or, if that is an empty folder, inside it. Dropping
/// it removes them.
pub struct OutputFolder {
    path: PathBuf,
    temporary: TempDir,
}

impl OutputFolder {
    /// Also returns the folder's file of metadata. `path` must be free, or an empty folder.
    pub fn create(path: &Path) -> Result<(Self, File)> {
        require_local(path)?;
        let is_empty_folder = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if path.symlink_metadata().is_ok() && !is_empty_folder {
            let problem = "exists, and a folder is never replaced; choose another name";
            return Err(Error::Usage(format!("{} {problem}", path.display())));
        }
        let create = || {
            let path = std::path::absolute(path)?;
            let parent = path.parent().filter(|_| !is_empty_folder).unwrap_or(&path);
            let temporary = tempfile::Builder::new().prefix(".recshard-").tempdir_in(parent)?;
            let metadata = File::create_new(temporary.path().join(FOLDER_METADATA))?;
            Ok((Self { path, temporary }, metadata))
        };
        create().map_err(|cause| cannot_write(path, &cause))
    }

    /// Where the files go until the folder is published.
    pub fn staging(&self) -> &Path {
        self.temporary.path()
    }

    /// Gives the folder its name. The file of metadata must be closed, and is removed if it is empty.
    pub fn publish(mut self) -> Result<()> {
        let metadata = self.staging().join(FOLDER_METADATA);
        let publish = || {
            if metadata.metadata()?.len() == 0 {
                fs::remove_file(&metadata)?;
            }
            if !self.staging().starts_with(&self.path) {
                return fs::rename(self.staging(), &self.path);
            }
            // The empty folder stays, since it may be a mount or someone's working folder.
            for entry in self.staging().read_dir()?.collect::<io::Result<Vec<_>>>()? {
                fs::rename(entry.path(), self.path.join(entry.file_name()))?;
            }
            fs::remove_dir(self.staging())
        };
        publish().map_err(|cause| cannot_write(&self.path, &cause))?;
        self.temporary.disable_cleanup(true);
        Ok(())
    }
}
