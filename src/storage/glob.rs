//! The one matcher of glob patterns. It walks any [`Folders`], so a pattern chooses the same files
//! on disk, in a bucket and on the Hub. `glob::glob` would pass over names that are not UTF-8.
//!
//! `*`, `?` and `[…]` match within one name, of a file or a folder. `**` matches any number of
//! folders, and at the end of a pattern everything below. A wildcard does not match the dot that
//! starts a hidden name. A path that exists stands for itself, and so does a folder such as `run[1]`.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern};

/// A tree of folders that a pattern can be matched against.
pub(super) trait Folders {
    /// A file or a folder.
    type Entry: Clone + Ord;

    /// The folder `name` in `folder`, which need not exist. Nothing is read.
    fn subfolder(&self, folder: &Self::Entry, name: &OsStr) -> Self::Entry;

    fn is_folder(&self, entry: &Self::Entry) -> bool;

    /// What has this `name` in `folder`, if anything does.
    fn find(&mut self, folder: &Self::Entry, name: &OsStr) -> io::Result<Option<Self::Entry>>;

    /// What has a `wanted` name in `folder`. A folder that does not exist is empty.
    fn children(&mut self, folder: &Self::Entry, wanted: Filter) -> io::Result<Vec<Self::Entry>>;

    /// `top`, and the folders below it that are reached through `wanted` names.
    fn descendants(&mut self, top: Self::Entry, wanted: Filter) -> io::Result<Vec<Self::Entry>>;

    /// Says that `count` folders below `top` are about to be read.
    fn prepare(&mut self, _top: &Self::Entry, _count: usize) -> io::Result<()> {
        Ok(())
    }
}

pub(super) type Filter<'a> = &'a dyn Fn(&str) -> bool;

/// Whether wildcards lead into hidden folders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HiddenFolders {
    Skipped,
    Entered,
}

/// The pattern for one name, or `None` if `name` has no wildcard or a malformed one.
fn wildcard(name: &OsStr) -> Option<Pattern> {
    let text = name.to_string_lossy();
    text.contains(['*', '?', '[']).then(|| Pattern::new(&text).ok()).flatten()
}

/// What the pattern made of `names` matches below `start`, sorted, or `None` if it is a plain path.
pub(super) fn matches<F: Folders>(
    folders: &mut F,
    start: F::Entry,
    mut names: Vec<&OsStr>,
    hidden: HiddenFolders,
) -> io::Result<Option<Vec<F::Entry>>> {
    let Some(first_wildcard) = names.iter().position(|name| wildcard(name).is_some()) else {
        return Ok(None);
    };
    let follow = |folders: &F, names: &[&OsStr]| {
        names.iter().fold(start.clone(), |folder, name| folders.subfolder(&folder, name))
    };
    let last = names.len() - 1;
    if folders.find(&follow(folders, &names[..last]), names[last])?.is_some() {
        return Ok(None);
    }
    if names[last] == "**" {
        names.push(OsStr::new("*"));
    }
    let mut top = follow(folders, &names[..first_wildcard]);
    let mut found = vec![top.clone()];
    for (place, &name) in names.iter().enumerate().skip(first_wildcard) {
        let is_last = place + 1 == names.len();
        let matches_hidden = !is_last && hidden == HiddenFolders::Entered;
        let options =
            MatchOptions { require_literal_leading_dot: !matches_hidden, ..MatchOptions::new() };
        let (pattern, has_bracket) = (wildcard(name), name.as_encoded_bytes().contains(&b'['));
        if let [only] = &found[..] {
            top = only.clone();
        } else if is_last || pattern.is_some() {
            folders.prepare(&top, found.len())?;
        }
        for folder in std::mem::take(&mut found) {
            match &pattern {
                None if is_last => found.extend(folders.find(&folder, name)?),
                None => found.push(folders.subfolder(&folder, name)),
                Some(_) if name == "**" => {
                    let wanted = |name: &str| matches_hidden || !name.starts_with('.');
                    found.extend(folders.descendants(folder, &wanted)?);
                }
                Some(_) if has_bracket && let Some(literal) = folders.find(&folder, name)? => {
                    found.push(literal);
                }
                Some(pattern) => {
                    let mut children =
                        folders.children(&folder, &|name| pattern.matches_with(name, options))?;
                    children.retain(|child| is_last || folders.is_folder(child));
                    found.append(&mut children);
                }
            }
        }
        found.sort();
        found.dedup();
    }
    Ok(Some(found))
}

/// The paths on disk that match, sorted, or `None` if `pattern` is a plain path.
pub fn expand_glob(pattern: &Path) -> io::Result<Option<Vec<PathBuf>>> {
    matches_on_disk(pattern, HiddenFolders::Skipped)
}

pub(super) fn matches_on_disk(
    pattern: &Path,
    hidden: HiddenFolders,
) -> io::Result<Option<Vec<PathBuf>>> {
    let is_root = |part: &Component| matches!(part, Component::Prefix(_) | Component::RootDir);
    let start = pattern.components().take_while(is_root).collect();
    let names = pattern.components().skip_while(is_root).map(Component::as_os_str).collect();
    let mut found = matches(&mut LocalFolders, start, names, hidden)?;
    if let Some(paths) = &mut found
        && pattern.to_string_lossy().ends_with(std::path::is_separator)
    {
        paths.retain(|path| path.is_dir());
    }
    Ok(found)
}

/// The file system, in which the empty path is the working folder.
struct LocalFolders;

impl Folders for LocalFolders {
    type Entry = PathBuf;

    fn subfolder(&self, folder: &PathBuf, name: &OsStr) -> PathBuf {
        folder.join(name)
    }

    fn is_folder(&self, path: &PathBuf) -> bool {
        path.is_dir()
    }

    fn find(&mut self, folder: &PathBuf, name: &OsStr) -> io::Result<Option<PathBuf>> {
        Ok(Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok()))
    }

    fn children(&mut self, folder: &PathBuf, wanted: Filter) -> io::Result<Vec<PathBuf>> {
        let (listed, mut children) = (Path::new(".").join(folder), Vec::new());
        if !listed.is_dir() {
            return Ok(children);
        }
        let failed = |error: io::Error| {
            io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
        };
        for entry in fs::read_dir(listed).map_err(failed)? {
            let name = entry.map_err(failed)?.file_name();
            if wanted(&name.to_string_lossy()) {
                children.push(folder.join(name));
            }
        }
        children.sort();
        Ok(children)
    }

    /// No folder is entered twice, so a link neither loops nor repeats files. Links come last, so
    /// that a folder is found under its own name if possible.
    fn descendants(&mut self, top: PathBuf, wanted: Filter) -> io::Result<Vec<PathBuf>> {
        let (mut waiting, mut entered, mut all) = (VecDeque::from([top]), HashSet::new(), vec![]);
        while let Some(folder) = waiting.pop_front() {
            if !Path::new(".").join(&folder).canonicalize().is_ok_and(|real| entered.insert(real)) {
                continue;
            }
            for child in self.children(&folder, wanted)?.into_iter().filter(|path| path.is_dir()) {
                if child.is_symlink() {
                    waiting.push_back(child);
                } else {
                    waiting.push_front(child);
                }
            }
            all.push(folder);
        }
        Ok(all)
    }
}

#[test]
fn it_finds_what_the_glob_crate_finds() {
    let root = tempfile::tempdir().unwrap();
    for name in ["a.x", "a/b.x", "a/c/d.x", "a/c/e.y", "a-b/f.x", "b.x", ".g/h.x", "z/.i.x"] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let like_a_shell = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    for pattern in ["*.x", "*/*.x", "**/*.x", "a/**/*", "*/", "*/c/?.[xy]", "*/b.x", "no/*"] {
        let pattern = root.path().join(pattern);
        let theirs = glob::glob_with(pattern.to_str().unwrap(), like_a_shell).unwrap();
        let mut theirs = Vec::from_iter(theirs.map(Result::unwrap));
        theirs.sort();
        assert_eq!(expand_glob(&pattern).unwrap(), Some(theirs), "{pattern:?}");
    }
}
