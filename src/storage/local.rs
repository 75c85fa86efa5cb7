//! A file or a folder on a file system.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::disk::{Disk, RealDisk};
use super::file::PooledFile;
use super::glob::expand_glob;
use super::location::{Access, OpenFile};
use super::sink::{FileSink, ShardSink};

#[derive(Clone, Debug)]
pub(crate) struct Local {
    /// The path as the user spelled it, for messages.
    shown: PathBuf,
    /// The absolute path, since shards open lazily and the working folder may change.
    pub path: PathBuf,
}

impl Local {
    pub(super) fn parse(path: &Path) -> io::Result<Self> {
        Ok(Self { shown: path.to_owned(), path: std::path::absolute(path)? })
    }

    pub(super) fn join(&self, name: &str) -> Self {
        Self { shown: self.shown.join(name), path: self.path.join(name) }
    }

    pub(super) fn parent(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        Self { shown: parent(&self.shown), path: parent(&self.path) }
    }

    pub(super) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(super) fn canonical(&self) -> Option<PathBuf> {
        self.path.canonicalize().ok()
    }

    pub(super) fn is_folder(&self) -> io::Result<bool> {
        Ok(fs::metadata(&self.path)?.is_dir())
    }

    pub(super) fn matches(&self) -> io::Result<Option<Vec<Self>>> {
        let paths = expand_glob(&self.shown)?;
        paths.map(|paths| paths.iter().map(|path| Self::parse(path)).collect()).transpose()
    }

    pub(super) fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        RealDisk.read(&self.path, limit)
    }

    pub(super) fn list(&self) -> io::Result<Vec<String>> {
        RealDisk.list(&self.path)
    }

    pub(super) fn open(&self, access: &Access) -> io::Result<OpenFile> {
        let file = PooledFile::open(self.path.clone())?;
        // SAFETY: whoever chose `MapAccess::Lent` promised that the dataset's files stay as they are.
        let map = access.map.and_then(|access| unsafe { file.map(access) }).map(Arc::new);
        Ok(OpenFile { map, ..OpenFile::new(self, file) })
    }

    pub(super) fn create(&self, sync: bool) -> io::Result<Box<dyn ShardSink>> {
        let file = Box::new(File::create_new(&self.path)?);
        Ok(Box::new(FileSink::new(file, self.to_string(), sync)))
    }

    pub(super) fn remove(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| fs::remove_file(self.path.join(name)))
    }
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}
