//! What files there are. A folder, a glob, a list of files, a ZIP, a tar, a bucket and a Hub
//! repository each become a [`Tree`] of paths that can be opened. What the files mean is for
//! `layouts/` to say, so it is the same for all of these.

pub mod archive;
mod arguments;
mod braces;
mod file;
mod folder;
mod loose;
pub mod paths;
mod pipe;
#[cfg(feature = "object-store")]
mod remote;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use self::archive::{Archive, Member};
pub use self::arguments::{Argument, expand};
pub use self::file::File;
pub use self::folder::BROKEN_LINK;

/// The files below one root.
#[derive(Debug)]
pub struct Tree {
    /// The folder or the archive, as the user spelled it.
    pub root: PathBuf,
    pub kind: Kind,
    /// The files, in the [order](paths::compare) of their paths.
    entries: Vec<Entry>,
    /// The places in `entries` of the files that the arguments chose, in their order. `None` stands
    /// for all of them.
    chosen: Option<Vec<usize>>,
    /// The folders, empty ones too. A bucket has none.
    pub folders: Vec<String>,
    /// The path and the kind of whatever cannot be read as a file.
    pub unreadable: Vec<(String, &'static str)>,
    /// The archive that holds the files, if one does.
    archive: Option<Archive>,
}

/// How the user gave the files of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A folder on disk, in a bucket or on the Hub.
    Folder,
    Archive,
    /// The matches of globs. Such a tree also has the files that lie beside those or above them,
    /// since they may describe the matches.
    Matches {
        /// Whether each glob asks for certain names, unlike `folder/*`.
        is_specific: bool,
    },
    /// Files that were named one by one, with the files beside them as for `Matches`.
    Named,
    /// Standard input or a pipe, which can be read only once.
    Stream,
}

#[derive(Debug, Default)]
struct Entry {
    /// The path from the root, with forward slashes.
    path: Box<str>,
    /// It is 0 for a file that is neither chosen nor one that may describe others.
    size: u64,
    version: Version,
    /// Where the file is, if `path` does not lead there from the root.
    location: Option<Box<Location>>,
}

/// What changes when a file does.
#[derive(Clone, Debug, Default)]
enum Version {
    #[default]
    Unknown,
    Modified(SystemTime),
    #[cfg(feature = "object-store")]
    ETag(Box<str>),
}

#[derive(Debug)]
enum Location {
    /// A path that is not UTF-8, or a URL with a query.
    Exact(PathBuf),
    Member(Member),
    Stdin,
}

impl Tree {
    fn new(root: &Path, kind: Kind) -> Self {
        let (entries, folders, unreadable) = Default::default();
        Self { root: root.into(), kind, entries, chosen: None, folders, unreadable, archive: None }
    }

    /// Sorts the entries. Of several with one path, the last is kept.
    fn sort(&mut self) {
        self.entries.reverse();
        self.entries.sort_by(|a, b| paths::compare(&a.path, &b.path));
        self.entries.dedup_by(|a, b| a.path == b.path && a.exact_path() == b.exact_path());
        self.entries.shrink_to_fit();
        self.folders.sort_unstable();
        self.unreadable.sort_unstable();
    }

    /// Whether the tree has every file below its root, so that one which it lacks is missing.
    pub fn is_whole(&self) -> bool {
        matches!(self.kind, Kind::Folder | Kind::Archive)
    }

    /// Every file, chosen or not, in the order of the paths.
    pub fn files(self: &Arc<Self>) -> impl Iterator<Item = File> + use<> {
        let tree = Arc::clone(self);
        (0..self.entries.len()).map(move |place| File::new(&tree, place))
    }

    /// The files that the arguments chose, in their order.
    pub fn chosen(self: &Arc<Self>) -> Vec<File> {
        match &self.chosen {
            Some(places) => places.iter().map(|&place| File::new(self, place)).collect(),
            None => self.files().collect(),
        }
    }

    /// The file at `path`, chosen or not.
    pub fn find(self: &Arc<Self>, path: &str) -> Option<File> {
        let place = self.entries.binary_search_by(|entry| paths::compare(&entry.path, path));
        place.ok().map(|place| File::new(self, place))
    }

    /// The path or URL of what lies at `path` in the tree, which also names it in messages.
    pub fn locate(&self, path: &str) -> PathBuf {
        match self.root.to_str().filter(|_| self.is_remote() || self.archive.is_some()) {
            _ if path.is_empty() => self.root.clone(),
            Some(root) => format!("{}/{path}", root.trim_end_matches('/')).into(),
            None => self.root.join(path),
        }
    }

    /// The path that leads to the one file of a stream.
    pub fn stream_location(&self) -> Option<PathBuf> {
        let entry = self.entries.first().filter(|_| self.kind == Kind::Stream)?;
        Some(entry.exact_path().unwrap_or(Path::new("/dev/stdin")).into())
    }

    /// The root, for messages.
    pub fn name(&self) -> String {
        if self.root.as_os_str().is_empty() { ".".into() } else { self.root.display().to_string() }
    }

    /// Whether some file has a path that `holds` for.
    pub fn has_path(&self, holds: impl Fn(&str) -> bool) -> bool {
        self.entries.iter().any(|entry| holds(&entry.path))
    }

    /// Whether reading a file means downloading it.
    pub fn is_remote(&self) -> bool {
        self.archive.is_none() && recshard::internal::local_path(&self.root).is_none()
    }
}

impl Entry {
    fn exact_path(&self) -> Option<&Path> {
        match self.location.as_deref() {
            Some(Location::Exact(path)) => Some(path),
            _ => None,
        }
    }
}
