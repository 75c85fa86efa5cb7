//! Expands the arguments of `convert` into trees, folders and datasets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use recshard::Cancel;
use recshard::internal::{expand_glob, is_side_file, local_path, pin_commits};

use super::loose::{Choice, LooseFiles};
use super::{Entry, Kind, Location, Tree, braces, paths};
use crate::error::{Error, Result};
use crate::formats::dataset::{self, is_shard};

/// What one argument, or several in a row, stand for.
#[derive(Debug)]
pub enum Argument {
    /// A folder, on disk or in a bucket, that has not been listed yet.
    Folder(PathBuf),
    /// Files that were named or matched one after another, or one stream.
    Files(Tree),
    /// The folder of a dataset, or shards that were named one after another.
    Dataset(Vec<PathBuf>),
}

/// What is at a path.
pub(super) enum Found {
    /// The entry has no path yet.
    File(Entry),
    Folder,
    /// The folder of a Delta table. Only as a whole does it have the log that says which of its
    /// files are current.
    Table,
    Dataset,
    /// A FIFO or a device, such as the shell's `<(...)`.
    Pipe,
    Stdin,
}

/// Keeps the order of the arguments. The matches of a glob are in the order of their paths.
pub fn expand(arguments: &[&Path], cancel: &Cancel) -> Result<Vec<Argument>> {
    let arguments = spell_out(arguments, cancel)?;
    if arguments.iter().filter(|argument| argument.as_os_str() == "-").count() > 1 {
        return Err(Error::usage("standard input (-) can be given only once".into()));
    }
    let mut choices = Vec::new();
    for argument in &arguments {
        choices.extend(choose(argument, cancel)?);
    }
    drop_companions_of_shards(&mut choices);
    let (mut expanded, mut loose) = (Vec::new(), LooseFiles::default());
    for choice in choices {
        let is_loose = match choice.found {
            Found::Dataset | Found::Table | Found::Pipe | Found::Stdin => false,
            Found::Folder => choice.pattern.is_some(),
            _ => true,
        };
        if !is_loose || !loose.may_join(&choice) {
            expanded.extend(std::mem::take(&mut loose).into_tree(cancel)?.map(Argument::Files));
        }
        match (&choice.found, expanded.last_mut()) {
            _ if is_loose => loose.push(choice),
            // Adjacent shards become one input, so that a missing one is noticed.
            (Found::Dataset, Some(Argument::Dataset(shards)))
                if is_shard(&shards[0]) && is_shard(&choice.path) =>
            {
                shards.push(choice.path);
            }
            (Found::Dataset, _) => expanded.push(Argument::Dataset(vec![choice.path])),
            (Found::Folder | Found::Table, _) => expanded.push(Argument::Folder(choice.path)),
            (Found::Stdin, _) => expanded.push(stream(Location::Stdin)),
            _ => expanded.push(stream(Location::Exact(choice.path))),
        }
    }
    expanded.extend(loose.into_tree(cancel)?.map(Argument::Files));
    Ok(expanded)
}

/// The arguments with their braces expanded, and with a commit in each Hub URL.
fn spell_out(arguments: &[&Path], cancel: &Cancel) -> Result<Vec<PathBuf>> {
    let exists = |path: &Path| match path.to_str() {
        #[cfg(feature = "object-store")]
        Some(url) if local_path(path).is_none() => super::remote::exists(url, cancel),
        _ => Ok(path.symlink_metadata().is_ok()),
    };
    let mut all = Vec::new();
    for &argument in arguments {
        let argument = local_path(argument).unwrap_or(argument);
        all.extend(braces::expand(argument, exists)?.unwrap_or_else(|| vec![argument.into()]));
    }
    pin_commits(&mut all, cancel)?;
    Ok(all)
}

/// What `argument` stands for: itself, unless it is a pattern.
fn choose<'a>(argument: &'a Path, cancel: &Cancel) -> Result<Vec<Choice<'a>>> {
    cancel.check()?;
    let Some(mut matched) = matches(argument, cancel)? else {
        let found = look_at(argument, cancel)?;
        return Ok(vec![Choice { path: argument.into(), found, pattern: None }]);
    };
    if matched.is_empty() {
        let message = format!("{}: no file matches this pattern", argument.display());
        return Err(Error::io(message).caused_by(io::ErrorKind::NotFound.into()));
    }
    matched.sort_by(|(a, _), (b, _)| paths::compare(&a.to_string_lossy(), &b.to_string_lossy()));
    let choice = |(path, found)| Choice { path, found, pattern: Some(argument) };
    Ok(matched.into_iter().map(choice).collect())
}

/// The matches of a pattern and what each is, or `None` for a plain name.
fn matches(argument: &Path, cancel: &Cancel) -> Result<Option<Vec<(PathBuf, Found)>>> {
    #[cfg(feature = "object-store")]
    if local_path(argument).is_none() {
        let url = argument.to_str().ok_or_else(|| Error::usage("a URL must be UTF-8".into()))?;
        return super::remote::matches(url, cancel);
    }
    let paths = expand_glob(argument).map_err(|cause| Error::reading(argument.display(), cause))?;
    let Some(paths) = paths else { return Ok(None) };
    let paths = without_contents_of_folders(paths, PathBuf::as_path).into_iter();
    paths
        .map(|path| look_at(&path, cancel).map(|found| (path, found)))
        .collect::<Result<_>>()
        .map(Some)
}

/// Drops the matches that lie in a folder which is a match too, as with `**/*`.
pub(super) fn without_contents_of_folders<T>(mut matches: Vec<T>, path: fn(&T) -> &Path) -> Vec<T> {
    // In this order, what a folder holds comes right after it.
    matches.sort_by(|a, b| path(a).cmp(path(b)));
    matches.dedup_by(|later, earlier| path(later).starts_with(path(earlier)));
    matches
}

#[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
fn look_at(path: &Path, cancel: &Cancel) -> Result<Found> {
    #[cfg(feature = "object-store")]
    if local_path(path).is_none() {
        return super::remote::look_at(&path.to_string_lossy(), cancel);
    }
    let is_dataset_file = is_shard(path) || path.ends_with("manifest.json");
    if path.as_os_str() == "-" {
        return Ok(Found::Stdin);
    }
    let metadata = fs::metadata(path).map_err(|cause| Error::reading(path.display(), cause))?;
    // On some systems, opening one of these again goes on from where the last read ended.
    let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stdin");
    Ok(if (metadata.is_dir() || is_dataset_file) && dataset::is_dataset(path) {
        Found::Dataset
    } else if metadata.is_dir() {
        if path.join("_delta_log").is_dir() { Found::Table } else { Found::Folder }
    } else if metadata.is_file() && !is_descriptor {
        Found::File(Entry::local("", None, &metadata))
    } else {
        Found::Pipe
    })
}

/// Drops the manifest and the side files of each folder whose shards are inputs, since `train/*`
/// matches all of them.
fn drop_companions_of_shards(choices: &mut Vec<Choice>) {
    let shards = choices.iter().map(|choice| &choice.path).filter(|path| is_shard(path));
    let folders =
        HashSet::<PathBuf>::from_iter(shards.filter_map(|path| Some(path.parent()?.into())));
    choices.retain(|Choice { path, .. }| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_companion = name == "manifest.json" || is_side_file(&name);
        !(is_companion && path.parent().is_some_and(|folder| folders.contains(folder)))
    });
}

fn stream(location: Location) -> Argument {
    let mut tree = Tree::new(Path::new(""), Kind::Stream);
    tree.entries.push(Entry { location: Some(location.into()), ..Entry::default() });
    Argument::Files(tree)
}
