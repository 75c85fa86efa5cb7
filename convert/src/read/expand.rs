//! Expands the arguments of `convert` into a list of inputs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use recshard::Cancel;
use recshard::internal::{expand_glob, is_side_file, local_path};

use super::folder::{partitions, warn_if_inside};
use super::location::Input;
use super::part::Part;
use crate::error::{Error, Result};
use crate::formats::dataset::{self, is_shard};

/// Lists the inputs in the order of the arguments. The matches of a glob are sorted by name.
pub fn expand(arguments: &[&Path], cancel: &Cancel) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for &argument in arguments {
        let local = local_path(argument);
        #[cfg(feature = "object-store")]
        if local.is_none() {
            let url =
                argument.to_str().ok_or_else(|| Error::usage("a URL must be UTF-8".into()))?;
            let found = super::remote::expand(url, cancel)?.into_iter();
            inputs.extend(found.map(|input| with_partitions(input, argument, false)));
            continue;
        }
        let argument = local.unwrap_or(argument);
        if argument.as_os_str() == "-" {
            if inputs.contains(&Input::Stdin) {
                return Err(Error::usage("standard input (-) can be given only once".into()));
            }
            inputs.push(Input::Stdin);
        } else {
            for (place, path) in matches(argument)?.into_iter().enumerate() {
                inputs.push(with_partitions(classify(path)?, argument, place == 0));
            }
        }
    }
    drop_companions_of_shards(&mut inputs);
    // Adjacent shards become one input, so that a missing one is noticed.
    inputs.dedup_by(|next, last| match (last, next) {
        (Input::Dataset { paths, .. }, Input::Dataset { paths: next, .. })
            if is_shard(&paths[0]) && is_shard(&next[0]) =>
        {
            paths.append(next);
            true
        }
        _ => false,
    });
    for input in &mut inputs {
        if let Input::Dataset { paths, size } = input {
            *size = dataset::open(paths, cancel)?.shards().iter().map(|shard| shard.bytes).sum();
        }
    }
    Ok(inputs)
}

/// Drops the manifest and the side files of each folder whose shards are inputs, since `train/*`
/// matches all of them.
fn drop_companions_of_shards(inputs: &mut Vec<Input>) {
    let shards = inputs.iter().filter_map(Input::path).filter(|path| is_shard(path));
    let folders: HashSet<PathBuf> = shards.filter_map(Path::parent).map(Path::to_owned).collect();
    let is_companion = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        (name == "manifest.json" || is_side_file(&name))
            && path.parent().is_some_and(|folder| folders.contains(folder))
    };
    inputs.retain(|input| !input.path().is_some_and(is_companion));
}

/// Gives a file that `pattern` has matched the `key=value` folders that its wildcards stand for.
fn with_partitions(input: Input, pattern: &Path, is_first: bool) -> Input {
    let is_file = input.size().is_some() && !matches!(input, Input::Dataset { .. });
    let folder = input.path().filter(|&path| is_file && path != pattern).and_then(Path::parent);
    let Some(folder) = folder else { return input };
    let base = folder.iter().zip(pattern).take_while(|(own, given)| own == given).count();
    let partitions = partitions::below(folder, base);
    let warnings = Vec::from_iter(is_first.then(|| warn_if_inside(folder)).flatten());
    if partitions.is_empty() && warnings.is_empty() {
        return input;
    }
    Input::Part(Part { partitions, warnings, ..Part::new(input) }.into())
}

/// The files that `argument` stands for: itself, unless it is a pattern.
fn matches(argument: &Path) -> Result<Vec<PathBuf>> {
    let pattern = argument.display();
    let paths = expand_glob(argument).map_err(|cause| Error::reading(&pattern, cause))?;
    let Some(paths) = paths else { return Ok(vec![argument.to_owned()]) };
    // As in a shell, wildcards pass over hidden files such as macOS's `._name`.
    let like_a_shell =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let last_part =
        glob::Pattern::new(&argument.file_name().unwrap_or_default().to_string_lossy()).ok();
    let mut found = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let hidden = name.starts_with('.')
            && last_part.as_ref().is_some_and(|part| !part.matches_with(&name, like_a_shell));
        if !hidden {
            found.push(path);
        }
    }
    if found.is_empty() {
        return Err(Error::io(format!("{pattern}: no file matches this pattern"))
            .caused_by(io::ErrorKind::NotFound.into()));
    }
    Ok(found)
}

fn classify(path: PathBuf) -> Result<Input> {
    let metadata = fs::metadata(&path).map_err(|cause| Error::reading(path.display(), cause))?;
    let may_be_dataset = metadata.is_dir() || is_shard(&path) || path.ends_with("manifest.json");
    if may_be_dataset && dataset::is_dataset(&path) {
        return Ok(Input::Dataset { paths: vec![path], size: 0 });
    } else if metadata.is_dir() {
        return Ok(Input::Folder(path));
    }
    // On some systems, opening one of these again goes on from where the last read ended.
    let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stdin");
    Ok(if metadata.is_file() && !is_descriptor {
        Input::File { path, size: metadata.len(), modified: metadata.modified().ok() }
    } else {
        Input::Pipe(path)
    })
}
