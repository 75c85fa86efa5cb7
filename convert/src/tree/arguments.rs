//! Expands the arguments of `convert` into trees, folders and datasets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use recshard::Cancel;
use recshard::internal::{expand_glob, is_side_file, local_path};

use super::loose::{Choice, LooseFiles};
use super::{Entry, Kind, Location, Tree, paths};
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
    /// An object that a pattern has matched. The listing of its folder has its size.
    #[cfg(feature = "object-store")]
    Object,
    Folder,
    Dataset,
    /// A FIFO or a device, such as the shell's `<(...)`.
    Pipe,
    Stdin,
}

/// Keeps the order of the arguments. The matches of a glob are in the order of their paths.
pub fn expand(arguments: &[&Path], cancel: &Cancel) -> Result<Vec<Argument>> {
    if arguments.iter().filter(|argument| argument.as_os_str() == "-").count() > 1 {
        return Err(Error::usage("standard input (-) can be given only once".into()));
    }
    let mut choices = Vec::new();
    for &argument in arguments {
        choices.extend(choose(local_path(argument).unwrap_or(argument), cancel)?);
    }
    drop_companions_of_shards(&mut choices);
    let (mut expanded, mut loose) = (Vec::new(), LooseFiles::default());
    for choice in choices {
        let is_loose = match choice.found {
            Found::Dataset | Found::Pipe | Found::Stdin => false,
            // Only a table's own folder has the log that says which of its files are current.
            Found::Folder => choice.pattern.is_some() && !choice.path.join("_delta_log").is_dir(),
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
            (Found::Folder, _) => expanded.push(Argument::Folder(choice.path)),
            (Found::Stdin, _) => expanded.push(stream(Location::Stdin)),
            _ => expanded.push(stream(Location::Exact(choice.path))),
        }
    }
    expanded.extend(loose.into_tree(cancel)?.map(Argument::Files));
    Ok(expanded)
}

/// What `argument` stands for: itself, unless it is a pattern.
fn choose<'a>(argument: &'a Path, cancel: &Cancel) -> Result<Vec<Choice<'a>>> {
    let Some(mut matched) = matches(argument, cancel)? else {
        let found = look_at(argument, false, cancel)?;
        return Ok(vec![Choice { path: argument.into(), found, pattern: None }]);
    };
    if matched.is_empty() {
        let message = format!("{}: no file matches this pattern", argument.display());
        return Err(Error::io(message).caused_by(io::ErrorKind::NotFound.into()));
    }
    matched.sort_by(|a, b| paths::compare(&a.to_string_lossy(), &b.to_string_lossy()));
    let choice = |path: PathBuf| {
        Ok(Choice { found: look_at(&path, true, cancel)?, path, pattern: Some(argument) })
    };
    matched.into_iter().map(choice).collect()
}

#[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
fn matches(argument: &Path, cancel: &Cancel) -> Result<Option<Vec<PathBuf>>> {
    #[cfg(feature = "object-store")]
    if local_path(argument).is_none() {
        let url = argument.to_str().ok_or_else(|| Error::usage("a URL must be UTF-8".into()))?;
        return super::remote::matches(url, cancel);
    }
    let paths = expand_glob(argument).map_err(|cause| Error::reading(argument.display(), cause))?;
    // As in a shell, wildcards pass over hidden files such as macOS's `._name`.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|n| n.as_encoded_bytes()[0] == b'.');
    let is_wanted = |path: &PathBuf| is_hidden(argument) || !is_hidden(path);
    Ok(paths.map(|paths| paths.into_iter().filter(is_wanted).collect()))
}

#[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
fn look_at(path: &Path, is_match: bool, cancel: &Cancel) -> Result<Found> {
    let is_dataset_file = is_shard(path) || path.ends_with("manifest.json");
    #[cfg(feature = "object-store")]
    if local_path(path).is_none() {
        if is_match && !is_dataset_file {
            return Ok(Found::Object);
        }
        return super::remote::look_at(&path.to_string_lossy(), cancel);
    }
    if path.as_os_str() == "-" {
        return Ok(Found::Stdin);
    }
    let metadata = fs::metadata(path).map_err(|cause| Error::reading(path.display(), cause))?;
    // On some systems, opening one of these again goes on from where the last read ended.
    let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stdin");
    Ok(if (metadata.is_dir() || is_dataset_file) && dataset::is_dataset(path) {
        Found::Dataset
    } else if metadata.is_dir() {
        Found::Folder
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
