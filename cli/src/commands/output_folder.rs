//! A folder that appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use recshard_convert::FOLDER_METADATA;
use tempfile::TempDir;

use super::output_file::{cannot_write, require_local};
use crate::error::{Error, Result};

/// Takes files in a hidden folder beside its path. Dropping it removes them.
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
        if is_empty_folder && path.canonicalize().ok() == Path::new(".").canonicalize().ok() {
            return Err(Error::Usage(
                "the working folder cannot be the output; name a new one".into(),
            ));
        }
        let create = || {
            let path =
                if is_empty_folder { path.canonicalize() } else { std::path::absolute(path) }?;
            let parent = path.parent().unwrap_or(&path);
            let temporary = tempfile::Builder::new().prefix(".recshard-").tempdir_in(parent)?;
            if is_empty_folder {
                fs::set_permissions(temporary.path(), path.metadata()?.permissions())?;
            }
            let metadata = File::create_new(temporary.path().join(FOLDER_METADATA))?;
            Ok((Self { path, temporary }, metadata))
        };
        create().map_err(|cause| cannot_write(path, &cause))
    }

    /// Where the files go until the folder is published.
    pub fn staging(&self) -> &Path {
        self.temporary.path()
    }

    /// Waits for the disk, and gives the folder its name. Empty `metadata` is left out.
    pub fn publish(mut self, metadata: File) -> Result<()> {
        let publish = || {
            let is_empty = metadata.sync_all().and_then(|()| metadata.metadata())?.len() == 0;
            drop(metadata);
            if is_empty {
                fs::remove_file(self.staging().join(FOLDER_METADATA))?;
            }
            // Windows does not rename a folder onto an empty one.
            if cfg!(windows) && self.path.is_dir() {
                fs::remove_dir(&self.path)?;
            }
            fs::rename(self.staging(), &self.path)
        };
        publish().map_err(|cause| cannot_write(&self.path, &cause))?;
        self.temporary.disable_cleanup(true);
        Ok(())
    }
}
