//! Makes one tree of the files that a row of arguments names or matches. A glob that the shell has
//! expanded then means what it does in quotes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use recshard::Cancel;
use recshard::internal::local_path;

use super::arguments::Found;
use super::{Entry, Kind, Location, Tree, paths};
use crate::error::{Error, Result};

/// The folders in which a table says which of the files beside them are current.
const LOG_FOLDERS: [&str; 4] = ["_delta_log", "_spark_metadata", ".hoodie", "metadata"];

/// A path that an argument names or matches.
pub(super) struct Choice<'a> {
    pub path: PathBuf,
    pub found: Found,
    /// The argument, if it is a glob.
    pub pattern: Option<&'a Path>,
}

impl Choice<'_> {
    /// The folder above the file or, for a match, above the pattern's first wildcard.
    fn base(&self) -> &Path {
        // A URL's query may have slashes, and says nothing about the file.
        let path = match self.path.to_str().filter(|path| path.starts_with("http")) {
            Some(url) if local_path(&self.path).is_none() => {
                Path::new(url.split('?').next().unwrap_or(url))
            }
            _ => &self.path,
        };
        let mut folders = path.ancestors().skip(1);
        let base = folders.find(|folder| self.pattern.is_none_or(|all| all.starts_with(folder)));
        base.unwrap_or(Path::new(""))
    }

    /// The file system, the bucket or the Hub repository that the path starts from.
    fn store(&self) -> impl Iterator<Item = Component<'_>> {
        let is_url = local_path(&self.path).is_none();
        let url_parts = if self.path.starts_with("hf:") { 4 } else { 2 };
        self.path.components().take(if is_url { url_parts } else { self.path.has_root().into() })
    }
}

#[derive(Default)]
pub(super) struct LooseFiles<'a>(Vec<Choice<'a>>);

impl<'a> LooseFiles<'a> {
    /// Whether `choice` has a folder in common with the files so far.
    pub fn may_join(&self, choice: &Choice) -> bool {
        self.0.last().is_none_or(|last| last.store().eq(choice.store()))
    }

    pub fn push(&mut self, choice: Choice<'a>) {
        self.0.push(choice);
    }

    /// `None` if there are no files.
    pub fn into_tree(mut self, cancel: &Cancel) -> Result<Option<Tree>> {
        let Some(first) = self.0.first() else { return Ok(None) };
        let mut root = first.base();
        for choice in &self.0 {
            let base = choice.base();
            root = root.ancestors().find(|root| base.starts_with(root)).unwrap_or(Path::new(""));
        }
        let mut tree = Tree::new(root, self.kind());
        self.undo_shell_order();
        let (mut chosen, mut known, mut walked) = (Vec::new(), Vec::new(), HashSet::new());
        for Choice { path: location, found, pattern } in self.0 {
            let path = relative(&location, &tree);
            // A pattern such as `**/*` matches a folder and the files in it too.
            if pattern.is_some() && ancestors(&path).any(|folder| walked.contains(folder)) {
                continue;
            }
            match found {
                Found::File(entry) => {
                    let is_exact = tree.locate(&path).as_os_str() == location.as_os_str();
                    let location = (!is_exact).then(|| Location::Exact(location).into());
                    known.push(Entry { path: path.as_str().into(), location, ..entry });
                }
                Found::Folder => {
                    tree.add_below(&path, cancel)?;
                    tree.sort();
                    chosen.extend(tree.entries.iter().map(|entry| (entry.path.clone(), None)));
                    known.append(&mut tree.entries);
                    tree.folders.push(path.clone());
                    walked.insert(path);
                    continue;
                }
                _ => {}
            }
            let last = known.last().filter(|last| *last.path == path);
            chosen.push((path.into(), last.and_then(Entry::exact_path).map(PathBuf::from)));
        }
        // One file that is named alone stands for itself, unless it is half of a pair or an index.
        let is_alone = tree.kind == Kind::Named && chosen.len() == 1;
        if !is_alone
            || ["bin", "idx", "mds", "br", "snappy"]
                .contains(&paths::extension(&chosen[0].0).as_str())
        {
            add_surroundings(&mut tree, chosen.iter().map(|(path, _)| &**path), cancel)?;
        }
        tree.entries.append(&mut known);
        tree.sort();
        let places = chosen.iter().map(|(path, exact)| place_of(&tree, path, exact.as_deref()));
        tree.chosen = Some(places.collect::<Result<_>>()?);
        Ok(Some(tree))
    }

    fn kind(&self) -> Kind {
        let mut patterns = self.0.iter().filter_map(|choice| choice.pattern).peekable();
        let is_broad = |pattern: &Path| ["*", "**", "*.*"].iter().any(|any| pattern.ends_with(any));
        let has_folder = self.0.iter().any(|choice| matches!(choice.found, Found::Folder));
        match patterns.peek() {
            Some(_) => Kind::Matches { is_specific: !has_folder && !patterns.any(is_broad) },
            None => Kind::Named,
        }
    }

    /// Sorts by their numbers any three or more named files in a row that differ only in those, if
    /// they come as a shell sorts them: `x_1`, `x_10`, `x_2`.
    fn undo_shell_order(&mut self) {
        let text = |choice: &Choice| choice.path.to_string_lossy().into_owned();
        let words = |choice: &Choice| text(choice).replace(|c: char| c.is_ascii_digit(), "");
        // In most locales, a shell passes over punctuation.
        let letters =
            |choice: &Choice| text(choice).replace(|c: char| c.is_ascii_punctuation(), "");
        let are_alike =
            |a: &Choice, b: &Choice| a.pattern.or(b.pattern).is_none() && words(a) == words(b);
        for run in self.0.chunk_by_mut(are_alike).filter(|run| run.len() > 2) {
            if run.iter().is_sorted_by_key(text) || run.iter().is_sorted_by_key(letters) {
                run.sort_by(|a, b| paths::compare(&text(a), &text(b)));
            }
        }
    }
}

/// The path of `location` from the root of `tree`.
fn relative(location: &Path, tree: &Tree) -> String {
    let below = location.strip_prefix(&tree.root).unwrap_or(location);
    let names = below.components().filter(|name| *name != Component::CurDir);
    let path = Vec::from_iter(names.map(|name| name.as_os_str().to_string_lossy())).join("/");
    match path.split_once('?') {
        Some((file, _query))
            if tree.is_remote() && tree.root.to_string_lossy().starts_with("http") =>
        {
            file.into()
        }
        _ => path,
    }
}

/// The folders above `path`, from the root down.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(slash, _)| &path[..slash]))
}

/// Adds what lies in the folders above the `chosen` files, and the logs of tables there.
fn add_surroundings<'a>(
    tree: &mut Tree,
    chosen: impl Iterator<Item = &'a str>,
    cancel: &Cancel,
) -> Result<()> {
    let may_describe = |name: &str| {
        name.starts_with('_')
            || name.starts_with("metadata.")
            || [".json", ".md", ".idx", ".bin"].iter().any(|extension| name.ends_with(extension))
    };
    let folders = BTreeSet::from_iter(chosen.flat_map(ancestors));
    #[cfg(feature = "object-store")]
    if tree.is_remote() {
        return tree.add_objects_in(folders, &LOG_FOLDERS, cancel);
    }
    for folder in folders {
        for name in tree.add_children(folder, may_describe, cancel)? {
            if LOG_FOLDERS.contains(&name.as_str()) {
                let logs = paths::join(folder, &name);
                if tree.add_children(&logs, |_| true, cancel)?.iter().any(|n| n == "_sidecars") {
                    tree.add_children(&paths::join(&logs, "_sidecars"), |_| true, cancel)?;
                }
            }
        }
    }
    Ok(())
}

fn place_of(tree: &Tree, path: &str, exact: Option<&Path>) -> Result<usize> {
    let first = tree.entries.partition_point(|entry| paths::compare(&entry.path, path).is_lt());
    let mut alike = tree.entries[first..].iter().take_while(|entry| *entry.path == *path);
    let place = alike.position(|entry| exact.is_none() || entry.exact_path() == exact);
    let gone = || {
        Error::io(format!(
            "{}: the file has gone since it was matched",
            tree.locate(path).display()
        ))
    };
    place.map(|place| first + place).ok_or_else(gone)
}
