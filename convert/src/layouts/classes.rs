//! Finds the level of folders that are splits, and the level that `--labels` takes its classes from.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::selection::Selection;
use super::splits;
use crate::error::Result;
use crate::tree::paths;

/// Depths of folders, from 0 for those at the top.
pub struct Levels {
    pub splits: Option<usize>,
    pub classes: usize,
}

#[derive(Debug)]
pub struct Classes {
    depth: usize,
    /// Each class with its label, in the order of the names.
    pub labels: Vec<(String, u64)>,
}

/// Goes down from the top, past splits and past folders that only hold the others, such as `data`.
pub fn levels(selection: &Selection) -> Result<Levels> {
    let (options, folders) = (selection.options, folders(selection));
    let mut levels = Levels { splits: None, classes: 0 };
    loop {
        let (names, below) =
            (names_at(&folders, levels.classes), names_at(&folders, levels.classes + 1));
        let split_count = names.iter().filter(|name| splits::is_named(name)).count();
        let are_splits = split_count > 0 && split_count == names.len() && levels.splits.is_none();
        let is_class_level = match options.label_depth {
            Some(depth) => depth.get() == levels.classes + 1 || names.is_empty(),
            None => below.is_empty() || !(are_splits || names.len() == 1),
        };
        if are_splits && !(is_class_level && options.labels) {
            levels.splits = Some(levels.classes);
        }
        if !is_class_level {
            levels.classes += 1;
            continue;
        } else if !options.labels || options.label_depth.is_some() {
            return Ok(levels);
        }
        // One such name alone may well be a class, such as `train` beside `bus`.
        let problem = match recurring_below(&folders, levels.classes) {
            _ if split_count > 1 => {
                "the folders that would be the classes are named like splits".into()
            }
            Some(name) => format!("{name} recurs below the folders that would be the classes"),
            None => return Ok(levels),
        };
        let depth = levels.classes + 1;
        return Err(selection.doubt(format_args!(
            "{problem}; give --label-depth {depth} for the folders such as {}, or {} for those in them",
            names[0],
            depth + 1
        )));
    }
}

impl Classes {
    pub fn new(selection: &Selection, depth: usize) -> Result<Self> {
        let folders = folders(selection);
        let names = names_at(&folders, depth);
        if names.is_empty() {
            return Err(selection
                .doubt("--labels needs a folder for each class, and there is none at that depth"));
        }
        // Folders that are all numbers are labels already.
        let as_number = |name: &&str| name.parse::<u32>().ok().filter(|_| !name.starts_with('+'));
        let numbers = names.iter().map(as_number).collect::<Option<Vec<_>>>();
        let labels = match numbers.filter(|numbers| numbers.is_sorted_by(|a, b| a < b)) {
            Some(numbers) => numbers.into_iter().map(u64::from).collect(),
            None => Vec::from_iter(0..names.len() as u64),
        };
        Ok(Self { depth, labels: names.into_iter().map(String::from).zip(labels).collect() })
    }

    /// The class and the label of the file at `path`.
    pub fn of(&self, path: &str) -> Option<(&str, u64)> {
        let class = paths::split(path).0.split('/').nth(self.depth)?;
        let place = self.labels.binary_search_by(|(name, _)| paths::compare(name, class)).ok()?;
        Some((&self.labels[place].0, self.labels[place].1))
    }
}

/// The folders that may be classes. One whose files are all left out still is, so that the labels do
/// not depend on `--include`.
fn folders(selection: &Selection) -> BTreeSet<String> {
    let tree = &selection.tree;
    let of_files =
        HashSet::<&str>::from_iter(selection.files.iter().map(|file| paths::split(file.path()).0));
    let mut folders = BTreeSet::from_iter(of_files.into_iter().map(String::from));
    let mut others = BTreeSet::from_iter(tree.folders.iter().cloned());
    if tree.is_whole() && !selection.options.include.is_empty() {
        others.extend(tree.files().map(|file| paths::split(file.path()).0.into()));
    }
    folders.extend(others.into_iter().filter(|path| !super::leftovers::is_leftover_folder(path)));
    folders.remove("");
    folders
}

/// The distinct names of the folders at `depth`, in order.
fn names_at(folders: &BTreeSet<String>, depth: usize) -> Vec<&str> {
    let mut names =
        Vec::from_iter(folders.iter().filter_map(|folder| folder.split('/').nth(depth)));
    names.sort_by(|a, b| paths::compare(a, b));
    names.dedup();
    names
}

/// A name that several of the folders at `depth` have below them, if there are two such names. One
/// alone, as in `cat/images` and `dog/images`, cannot be a class.
fn recurring_below(folders: &BTreeSet<String>, depth: usize) -> Option<&str> {
    let mut parents = BTreeMap::<&str, BTreeSet<&str>>::new();
    for folder in folders {
        let mut names = folder.split('/').skip(depth);
        if let (Some(parent), Some(name)) = (names.next(), names.next()) {
            parents.entry(name).or_default().insert(parent);
        }
    }
    parents.into_iter().filter(|(_, parents)| parents.len() > 1).map(|(name, _)| name).nth(1)
}
