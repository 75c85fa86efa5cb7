//! Where one input is stored.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::folder::Files;
use super::part::Part;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    /// A regular file, which can be read more than once.
    File {
        path: PathBuf,
        size: u64,
        modified: Option<SystemTime>,
    },
    /// A FIFO or a device, such as the shell's `<(...)`.
    Pipe(PathBuf),
    Stdin,
    #[cfg(feature = "object-store")]
    Remote {
        url: PathBuf,
        size: u64,
        e_tag: Option<String>,
    },
    /// A folder, on disk or in a bucket, that has not been listed yet.
    Folder(PathBuf),
    /// A listed folder, each of whose files is a record.
    Files(Box<Files>),
    /// A file of a table.
    Part(Box<Part>),
    /// The folder of a table that has no files.
    Nothing(PathBuf),
    /// The folder of a dataset, or shards that were named one after another.
    Dataset {
        paths: Vec<PathBuf>,
        size: u64,
    },
}

impl Input {
    /// The stored size. It is `None` unless the input is cheap to read more than once.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::File { size, .. } | Self::Dataset { size, .. } => Some(*size),
            #[cfg(feature = "object-store")]
            Self::Remote { size, .. } => Some(*size),
            Self::Files(files) => Some(files.size()),
            Self::Part(part) => part.file.size(),
            Self::Nothing(_) => Some(0),
            Self::Pipe(_) | Self::Stdin | Self::Folder(_) => None,
        }
    }

    /// What changes when the input does: its modification time or its ETag, if that is known.
    pub fn version(&self) -> Option<String> {
        match self {
            Self::File { modified, .. } => Self::stamp(*modified),
            Self::Files(files) => Some(files.version()),
            Self::Part(part) => {
                Some(format!("{} {:?}", part.file.version().unwrap_or_default(), part.columns))
            }
            #[cfg(feature = "object-store")]
            Self::Remote { e_tag, .. } => e_tag.clone(),
            Self::Nothing(_) => Some(String::new()),
            _ => None,
        }
    }

    /// A modification time as a version.
    pub(super) fn stamp(modified: Option<SystemTime>) -> Option<String> {
        Some(modified?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().to_string())
    }

    pub fn part(&self) -> Option<&Part> {
        if let Self::Part(part) = self { Some(part) } else { None }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } | Self::Pipe(path) | Self::Folder(path) => Some(path),
            Self::Dataset { paths, .. } => paths.first().map(PathBuf::as_path),
            #[cfg(feature = "object-store")]
            Self::Remote { url, .. } => Some(url),
            Self::Files(files) => Some(files.root()),
            Self::Part(part) => part.file.path(),
            Self::Nothing(path) => Some(path),
            Self::Stdin => None,
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => path.display().fmt(f),
            None => f.write_str("standard input"),
        }
    }
}
