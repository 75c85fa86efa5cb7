//! Works out which files a path means.

use std::collections::{HashMap, HashSet};
use std::io;

use super::catalog::{missing, read_manifest};
use crate::error::{Error, Result};
use crate::format::manifest::{MAX_SHARDS, Manifest, REBUILD};
use crate::format::names::{self, ShardName, is_side_file};
use crate::format::parity::is_list;
use crate::format::revised_name::original;
use crate::storage::location::Location;

pub(crate) enum Contents {
    Listed {
        folder: Location,
        manifest: Manifest,
    },
    /// A folder whose manifest is missing or damaged, and the error that says so.
    Unlisted {
        folder: Location,
        fault: Error,
    },
    Files(Vec<ShardFile>),
}

/// A shard that no manifest lists.
pub(crate) struct ShardFile {
    pub location: Location,
    /// The error for a shard that is not there, although the `-of-N` of its siblings calls for it.
    pub absence: Option<Error>,
}

pub(crate) fn discover(location: &Location) -> Result<Contents> {
    if let Some(mut matches) = location.matches()? {
        matches.retain(|file| !is_companion(file) && !file.name().starts_with('.'));
        if matches.is_empty() {
            let error = io::Error::new(io::ErrorKind::NotFound, "no file matches");
            return Err(location.error("open", error));
        }
        matches.sort_by_cached_key(|file| (file.parent().to_string(), sort_key(&file.name())));
        return Ok(Contents::Files(with_missing_shards(matches)));
    }
    let folder = if location.name() == names::MANIFEST {
        location.parent()
    } else if location.is_folder()? {
        location.clone()
    } else {
        return Ok(Contents::Files(vec![ShardFile { location: location.clone(), absence: None }]));
    };
    discover_folder(folder)
}

/// Like [`discover`], for what must be a dataset's folder.
pub(crate) fn discover_folder(folder: Location) -> Result<Contents> {
    match read_manifest(&folder) {
        Ok(manifest) => Ok(Contents::Listed { folder, manifest }),
        Err(fault) if fault.is_corrupt() => Ok(Contents::Unlisted { folder, fault }),
        Err(error) if error.is_not_found() => {
            let fault = no_manifest(&folder, error)?;
            Ok(Contents::Unlisted { folder, fault })
        }
        Err(error) => Err(error),
    }
}

/// Whether `file` is one that lies beside shards, so that `train/*` matches it too.
pub(crate) fn is_companion(file: &Location) -> bool {
    let name = file.name();
    name == names::MANIFEST || is_side_file(&name)
}

/// Says why `folder` is no dataset. That is damage only if it shows traces of one.
fn no_manifest(folder: &Location, not_found: Error) -> Result<Error> {
    let names = folder.list_if_allowed()?.unwrap_or_default();
    let fault = if names.iter().any(|name| name == names::STAGING || name == names::CHECKPOINT) {
        Error::corrupt("the manifest is missing, since a writer has not finished")
            .with_remedy("wait for it, run it again, or save what it wrote with `recshard repair`")
    } else if names.iter().any(|name| name.ends_with(names::SHARD_SUFFIX) || is_list(name)) {
        Error::corrupt("the manifest is missing").with_remedy(REBUILD)
    } else {
        return Err(not_found.with_remedy("give the folder of a dataset, or a shard"));
    };
    Ok(fault.in_file(folder.join(names::MANIFEST)))
}

/// Sorts shard names as they were written: by batch, then by number.
fn sort_key(name: &str) -> (u64, String, u32) {
    ShardName::parse(name)
        .map_or((0, name.to_owned(), 0), |n| (n.batch, n.stem.to_owned(), n.number))
}

/// The shards in a folder, in order.
pub(crate) fn shards_in(folder: &Location) -> Result<Vec<Location>> {
    let mut names = folder.list()?;
    names.retain(|name| name.ends_with(names::SHARD_SUFFIX) && names::is_plain(name));
    names.sort_by_cached_key(|name| sort_key(name));
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// Adds the shards that `-of-N` calls for and `files` lack, each before its next sibling.
pub(crate) fn with_missing_shards(files: Vec<Location>) -> Vec<ShardFile> {
    // Paths are compared, not their text, since one folder can be spelled in several ways.
    let untagged = |file: &Location| file.parent().join(&original(&file.name())).absolute();
    let present: HashMap<_, _> = files.iter().map(|file| (untagged(file), file.name())).collect();
    let (mut all, mut seen_sets) = (Vec::new(), HashSet::new());
    for location in files {
        let (folder, name) = (location.parent(), location.name());
        if present[&untagged(&location)] != name {
            let error = Error::corrupt("there are two versions of this shard").in_file(&location);
            let absence = error.with_remedy("open the folder, or finish the delete or the copy");
            all.push(ShardFile { location, absence: Some(absence) });
            continue;
        }
        let Some(name) = ShardName::parse(&name).filter(|name| name.count as usize <= MAX_SHARDS)
        else {
            all.push(ShardFile { location, absence: None });
            continue;
        };
        let sibling = |number| folder.join(&ShardName { number, ..name }.to_string());
        let if_missing = |location: Location| {
            let absence =
                (!present.contains_key(&location.absolute())).then(|| missing(&location))?;
            Some(ShardFile { location, absence: Some(absence) })
        };
        // Each missing shard is added once: with the sibling before it, or with the first of them
        // all.
        if seen_sets.insert(sibling(0).absolute()) {
            all.extend((0..name.count).map(sibling).map_while(if_missing));
        }
        all.push(ShardFile { location, absence: None });
        all.extend((name.number + 1..name.count).map(sibling).map_while(if_missing));
    }
    all
}
