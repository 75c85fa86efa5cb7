//! Files in object stores, on the Hub and on web servers.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::io::ErrorKind::{NotFound, TimedOut};
use std::path::{Path, PathBuf};

use recshard::internal::{Download, Listed, Listings};
use recshard::{Cancel, ErrorKind};

use super::arguments::{Found, without_contents_of_folders};
use super::folder::is_unlistable;
use super::{Entry, Tree, Version, paths};
use crate::detect;
use crate::error::Result;
use crate::formats::dataset::{self, is_shard};

impl Tree {
    pub(super) fn add_objects_below(&mut self, top: &str, cancel: &Cancel) -> Result<()> {
        let url = self.locate(top).to_string_lossy().into_owned();
        let objects = Listings::new(&url, cancel)?.objects_below(&url, usize::MAX)?;
        let start = url.trim_end_matches('/').len() + 1;
        // Some tools store an empty object for each folder.
        let parents = objects.iter().flat_map(|o| o.url.match_indices('/').map(|m| &o.url[..m.0]));
        let folders = HashSet::<&str>::from_iter(parents);
        let files = objects.iter().filter(|o| o.size > 0 || !folders.contains(o.url.as_str()));
        self.entries.extend(files.map(|file| entry(&paths::join(top, &file.url[start..]), file)));
        Ok(())
    }

    /// Adds the objects that lie directly in `folders`, and in their subfolders that are named one
    /// of `also_in`, with any `_sidecars` of a Delta log.
    /// A folder that may not be listed adds nothing.
    pub(super) fn add_objects_in(
        &mut self,
        folders: BTreeSet<&str>,
        also_in: &[&str],
        cancel: &Cancel,
    ) -> Result<()> {
        let root = self.root.to_string_lossy().into_owned();
        let mut listings = Listings::new(&root, cancel)?;
        or_empty_if_unlistable(listings.list_ahead(&root, folders.len()))?;
        let mut waiting = Vec::from_iter(folders.iter().map(|&folder| folder.to_owned()));
        while let Some(folder) = waiting.pop() {
            let url = self.locate(&folder);
            for child in or_empty_if_unlistable(listings.list(&url.to_string_lossy()))? {
                let path = paths::join(&folder, child.name());
                if !child.is_folder {
                    self.entries.push(entry(&path, child));
                } else if child.name() == "_sidecars"
                    || also_in.contains(&child.name()) && folders.contains(folder.as_str())
                {
                    waiting.push(path);
                }
            }
        }
        Ok(())
    }
}

fn or_empty_if_unlistable<T: Default>(listed: recshard::Result<T>) -> Result<T> {
    match listed {
        Err(error) if error.io_error().is_some_and(|io| is_unlistable(io.kind())) => {
            Ok(T::default())
        }
        listed => Ok(listed?),
    }
}

fn entry(path: &str, object: &Listed) -> Entry {
    let version = object.e_tag.as_deref().map_or(Version::Unknown, |tag| Version::ETag(tag.into()));
    Entry { path: path.into(), size: object.size, version, location: None }
}

/// A function that opens the file of `entry` at `url`, for the thread that will read it.
pub(super) fn download(
    url: PathBuf,
    entry: &Entry,
    cancel: &Cancel,
) -> impl FnOnce() -> io::Result<Download> + use<> {
    let e_tag = if let Version::ETag(tag) = &entry.version { Some(tag.to_string()) } else { None };
    let url = url.to_string_lossy().into_owned();
    let (file, cancel) =
        (Listed { url, is_folder: false, size: entry.size, e_tag }, cancel.clone());
    move || Download::open_listed(&file, &cancel).map_err(io::Error::other)
}

/// What the pattern `url` matches, or `None` if it is a plain name. The listings say what each
/// match is, so a file needs no request of its own.
pub(super) fn matches(url: &str, cancel: &Cancel) -> Result<Option<Vec<(PathBuf, Found)>>> {
    let mut listings = Listings::new(url, cancel)?;
    let Some(mut matched) = listings.expand_glob()? else { return Ok(None) };
    matched.retain(|one| one.is_folder || !url.ends_with('/'));
    let matched = without_contents_of_folders(matched, |one| Path::new(&one.url));
    let top = url.find(['*', '?', '[']).and_then(|wildcard| url[..wildcard].rsplit_once('/'));
    let folders = matched.iter().filter(|one| one.is_folder).count();
    or_empty_if_unlistable(listings.list_ahead(top.map_or(url, |(top, _)| top), folders))?;
    let mut classify = |one: &Listed| -> Result<Found> {
        if one.is_folder {
            let children = listings.list(&one.url)?;
            let is_view = |child: &Listed| {
                child.name() == "manifest.json" && dataset::is_saved_view(child.url.as_ref())
            };
            if children.iter().any(|child| is_shard(child.url.as_ref()))
                || children.iter().any(is_view)
            {
                return Ok(Found::Dataset);
            }
            let is_table = children.iter().any(|child| child.name() == "_delta_log");
            return Ok(if is_table { Found::Table } else { Found::Folder });
        }
        if is_shard(one.url.as_ref()) || one.name() == "manifest.json" && opens(&one.url, cancel)? {
            return Ok(Found::Dataset);
        }
        Ok(Found::File(entry("", one)))
    };
    let found = matched.into_iter().map(|one| Ok((one.url.as_str().into(), classify(&one)?)));
    found.collect::<Result<_>>().map(Some)
}

fn has_kind(error: &recshard::Error, kind: io::ErrorKind) -> bool {
    error.io_error().is_some_and(|io| io.kind() == kind)
}

/// Whether `url` is that of a bucket or a repository, which is a folder even if it is empty.
fn is_root(url: &str) -> bool {
    let slashes = url.trim_end_matches('/').matches('/').count();
    !url.starts_with("http") && slashes == if url.starts_with("hf:") { 4 } else { 2 }
}

/// Whether some object lies below `url`.
fn is_folder(url: &str, cancel: &Cancel) -> recshard::Result<bool> {
    Ok(!Listings::new(url, cancel)?.objects_below(url, 1)?.is_empty())
}

/// Whether a file or a folder has this very name, with its braces.
pub(super) fn exists(url: &str, cancel: &Cancel) -> Result<bool> {
    // No host or bucket has a brace in its name.
    if url.split('/').nth(2).is_none_or(|host| host.contains('{')) {
        return Ok(false);
    }
    let found = match Download::open(url, cancel) {
        Err(error) if !has_kind(&error, TimedOut) => is_folder(url, cancel),
        opened => opened.map(|_| true),
    };
    cancel.check()?;
    match found {
        Err(error) if has_kind(&error, TimedOut) => Err(error.into()),
        found => Ok(found.unwrap_or(false)),
    }
}

/// Whether `url` opens as a dataset, even a damaged one.
fn opens(url: &str, cancel: &Cancel) -> Result<bool> {
    match dataset::probe().cancel(cancel).open(url) {
        // After a timeout, trying the URL as a plain file would only double the wait.
        Err(error) if has_kind(&error, TimedOut) => Err(error.into()),
        // The error may be about a source of the view that is there.
        Err(error)
            if error.file().is_some_and(|file| !file.starts_with(url))
                && dataset::is_saved_view(url.as_ref()) =>
        {
            Ok(true)
        }
        opened => Ok(opened.err().is_none_or(|error| error.kind() != ErrorKind::Io)),
    }
}

/// Finds out what is at `url`, which is no pattern.
pub(super) fn look_at(url: &str, cancel: &Cancel) -> Result<Found> {
    let is_dataset = match detect::by_name(url).map(|format| format.name) {
        Some(name) if name == dataset::FORMAT.name => true,
        Some(_) if !url.ends_with("/manifest.json") => false,
        _ => opens(url, cancel)?,
    };
    if is_dataset {
        return Ok(Found::Dataset);
    }
    if is_root(url) {
        return Ok(is_folder(url, cancel).map(|_| Found::Folder)?);
    }
    let file = Download::open(url, cancel);
    // Where a folder's name is asked for, a store has no object or an empty one.
    let may_be_folder =
        file.as_ref().map_or_else(|error| has_kind(error, NotFound), |file| file.size() == 0);
    if may_be_folder && or_empty_if_unlistable(is_folder(url, cancel))? {
        return Ok(Found::Folder);
    }
    let file = file?;
    let listed = Listed { size: file.size(), e_tag: file.e_tag(), ..Listed::default() };
    Ok(Found::File(entry("", &listed)))
}
