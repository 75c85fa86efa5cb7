//! Lists folders on disk, and hands those in a bucket to `remote.rs`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use recshard::Cancel;

use super::{Entry, Kind, Location, Tree, Version, paths};
use crate::error::{Error, Result};

pub const BROKEN_LINK: &str = "broken link";

impl Tree {
    /// Lists every file below `root`.
    pub fn of_folder(root: &Path, cancel: &Cancel) -> Result<Self> {
        let mut tree = Self::new(root, Kind::Folder);
        tree.add_below("", cancel)?;
        tree.sort();
        Ok(tree)
    }

    /// Adds every file below `top`. Links are followed, but no folder is entered twice, so that a
    /// link neither loops nor repeats files.
    pub(super) fn add_below(&mut self, top: &str, cancel: &Cancel) -> Result<()> {
        #[cfg(feature = "object-store")]
        if self.is_remote() {
            return self.add_objects_below(top, cancel);
        }
        let start = self.locate(top);
        let real_start = start.canonicalize().map_err(failed(&start))?;
        let mut entered = HashSet::from([real_start.clone()]);
        let mut waiting = vec![(start, top.to_owned())];
        while let Some((folder, prefix)) = waiting.pop() {
            let mut subfolders = Vec::new();
            let has_utf8_name = folder.strip_prefix(&self.root).is_ok_and(|p| p.to_str().is_some());
            for child in fs::read_dir(&folder).map_err(failed(&folder))? {
                cancel.check()?;
                let child = child.map_err(failed(&folder))?;
                let name = child.file_name();
                let path = paths::join(&prefix, &name.to_string_lossy());
                let mut metadata = child.metadata().map_err(|e| failed(&child.path())(e))?;
                let is_link = metadata.is_symlink();
                if is_link {
                    let Ok(target) = fs::metadata(child.path()) else {
                        self.unreadable.push((path, BROKEN_LINK));
                        continue;
                    };
                    metadata = target;
                }
                if metadata.is_dir() {
                    subfolders.push((path, child.path(), is_link));
                } else if metadata.is_file() {
                    let is_garbled = !has_utf8_name || name.to_str().is_none();
                    self.entries.push(Entry::local(
                        &path,
                        is_garbled.then(|| child.path()),
                        &metadata,
                    ));
                } else {
                    self.unreadable.push((path, "special file"));
                }
            }
            subfolders.sort_unstable();
            for (path, folder, is_link) in subfolders {
                let real = folder.canonicalize().map_err(failed(&folder))?;
                let inside = real.strip_prefix(&real_start).map(Path::to_string_lossy);
                let leads_back = real_start.starts_with(&real)
                    || inside.is_ok_and(|inside| !paths::is_hidden(&inside));
                if (is_link && leads_back)
                    || !(paths::is_hidden(&path) && !is_link || entered.insert(real))
                {
                    self.unreadable.push((path, "link"));
                } else {
                    self.folders.push(path.clone());
                    waiting.push((folder, path));
                }
            }
        }
        Ok(())
    }

    /// Adds the files that lie directly in `folder`, and returns the names of the folders there. Only
    /// a file whose name `needs_size` is looked at. A folder that may not be listed adds nothing.
    pub(super) fn add_children(
        &mut self,
        folder: &str,
        needs_size: fn(&str) -> bool,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        let (listed, mut subfolders) = (Path::new(".").join(self.locate(folder)), Vec::new());
        let children = match fs::read_dir(&listed) {
            Err(cause) if is_unlistable(cause.kind()) => return Ok(subfolders),
            children => children.map_err(failed(&listed))?,
        };
        for child in children {
            cancel.check()?;
            let child = child.map_err(failed(&listed))?;
            let Ok(name) = child.file_name().into_string() else { continue };
            let path = paths::join(folder, &name);
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                subfolders.push(name);
            } else if !needs_size(&name) {
                self.entries.push(Entry { path: path.into(), ..Entry::default() });
            } else if let Ok(metadata) = fs::metadata(child.path())
                && metadata.is_file()
            {
                self.entries.push(Entry::local(&path, None, &metadata));
            }
        }
        Ok(subfolders)
    }
}

impl Entry {
    /// `exact` is the file's location, if `path` does not lead there.
    pub(super) fn local(path: &str, exact: Option<PathBuf>, metadata: &fs::Metadata) -> Self {
        Self {
            path: path.into(),
            size: metadata.len(),
            version: metadata.modified().map_or(Version::Unknown, Version::Modified),
            location: exact.map(|exact| Location::Exact(exact).into()),
        }
    }
}

/// Whether this failure to list a folder still allows its files to be read by their names.
pub(super) fn is_unlistable(kind: io::ErrorKind) -> bool {
    use io::ErrorKind::{NotFound, PermissionDenied, Unsupported};
    matches!(kind, NotFound | PermissionDenied | Unsupported)
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::reading(path.display(), cause)
}
