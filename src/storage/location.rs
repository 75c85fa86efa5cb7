//! A place that holds a file or a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use memmap2::Mmap;

use super::ByteSource;
use super::disk::{Disk, RealDisk};
use super::file::{Handles, PooledFile};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// As the user spelled it, for messages.
    shown: PathBuf,
    /// Absolute, since shards open lazily and the working folder may change.
    path: PathBuf,
}

/// What opening a file needs besides its place.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub handles: Arc<Handles>,
    /// Set only through the unsafe `OpenOptions::mmap`.
    pub map: bool,
}

/// An open shard file.
#[derive(Clone)]
pub(crate) struct OpenFile {
    pub name: String,
    pub source: Arc<dyn ByteSource>,
    pub map: Option<Arc<Mmap>>,
    /// Whether a request costs so much that few large ones beat many small ones.
    pub remote: bool,
}

impl OpenFile {
    pub(crate) fn new(name: impl fmt::Display, source: impl ByteSource) -> Self {
        Self { name: name.to_string(), source: Arc::new(source), map: None, remote: false }
    }
}

impl Location {
    pub(crate) fn parse(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path)
            .map_err(|error| Error::io("resolve the path", error).in_file(path.display()))?;
        Ok(Self { shown: path.to_owned(), path: absolute })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        Self { shown: self.shown.join(name), path: self.path.join(name) }
    }

    pub(crate) fn parent(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        Self { shown: parent(&self.shown), path: parent(&self.path) }
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn error(&self, action: &str, error: io::Error) -> Error {
        Error::io(action, error).in_file(self)
    }

    /// Whether both exist and are one place, whatever links lead there.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        matches!((self.path.canonicalize(), other.path.canonicalize()), (Ok(a), Ok(b)) if a == b)
    }

    pub(crate) fn is_folder(&self) -> Result<bool> {
        fs::metadata(&self.path).map(|found| found.is_dir()).map_err(|e| self.error("open", e))
    }

    /// The files that this matches if it is a glob pattern, and `None` if it is a plain name.
    pub(crate) fn matches(&self) -> Result<Option<Vec<Self>>> {
        let is_pattern = |text: &&str| text.contains(['*', '?', '[']) && !self.path.exists();
        let Some(Ok(paths)) = self.shown.to_str().filter(is_pattern).map(glob::glob) else {
            return Ok(None);
        };
        let locate = |path: glob::GlobResult| match path {
            Ok(path) => Self::parse(&path),
            Err(error) => Err(self.error("list", error.into())),
        };
        paths.map(locate).collect::<Result<_>>().map(Some)
    }

    /// At most `limit` bytes of the file.
    pub(crate) fn read(&self, limit: u64) -> Result<Vec<u8>> {
        RealDisk.read(&self.path, limit).map_err(|error| self.error("read", error))
    }

    /// The names in the folder, in no order.
    pub(crate) fn list(&self) -> Result<Vec<String>> {
        RealDisk.list(&self.path).map_err(|error| self.error("list", error))
    }

    pub(crate) fn open(&self, access: &Access) -> Result<OpenFile> {
        let file = PooledFile::open(self.path.clone(), &access.handles);
        let file = file.map_err(|error| self.error("open", error))?;
        // SAFETY: whoever set `map` promised that the dataset's files stay as they are.
        let map = access.map.then(|| unsafe { file.map() }).flatten().map(Arc::new);
        Ok(OpenFile { map, ..OpenFile::new(self, file) })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}
