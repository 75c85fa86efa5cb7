//! Files in object stores, on the Hub and on web servers.

use std::collections::HashSet;
use std::io;
use std::io::ErrorKind::{NotFound, TimedOut};
use std::path::PathBuf;

use recshard::internal::{Download, Listed};
use recshard::{Cancel, ErrorKind};

use super::arguments::Found;
use super::folder::is_unlistable;
use super::{Entry, Tree, Version, paths};
use crate::detect;
use crate::error::Result;
use crate::formats::dataset;

impl Tree {
    pub(super) fn add_objects_below(&mut self, top: &str, cancel: &Cancel) -> Result<()> {
        let mut objects = Download::list(&self.locate(top).to_string_lossy(), usize::MAX, cancel)?;
        // Some tools store an empty object for each folder.
        let parents =
            objects.iter().flat_map(|o| o.path.match_indices('/').map(|m| &o.path[..m.0]));
        let folders = HashSet::<String>::from_iter(
            HashSet::<&str>::from_iter(parents).into_iter().map(String::from),
        );
        objects.retain(|object| object.size > 0 || !folders.contains(&object.path));
        self.entries.extend(objects.into_iter().map(|object| entry(top, object)));
        Ok(())
    }

    pub(super) fn add_child_objects(
        &mut self,
        folder: &str,
        cancel: &Cancel,
    ) -> Result<Vec<String>> {
        let (objects, subfolders) =
            match Download::children(&self.locate(folder).to_string_lossy(), cancel) {
                Err(error) if error.io_error().is_some_and(|io| is_unlistable(io.kind())) => {
                    Default::default()
                }
                listed => listed?,
            };
        self.entries.extend(objects.into_iter().map(|object| entry(folder, object)));
        Ok(subfolders)
    }
}

fn entry(folder: &str, Listed { path, size, e_tag }: Listed) -> Entry {
    let version = e_tag.map_or(Version::Unknown, |tag| Version::ETag(tag.into()));
    Entry { path: paths::join(folder, &path).into(), size, version, location: None }
}

/// A function that opens `url`, for the thread that will read it.
pub(super) fn download(
    url: PathBuf,
    cancel: &Cancel,
) -> impl FnOnce() -> io::Result<Download> + use<> {
    let cancel = cancel.clone();
    move || Download::open(&url.to_string_lossy(), &cancel).map_err(io::Error::other)
}

/// What the pattern `url` matches, or `None` if it is a plain name.
pub(super) fn matches(url: &str, cancel: &Cancel) -> Result<Option<Vec<PathBuf>>> {
    let mut urls = match_below(url, cancel)?;
    if urls.is_empty() {
        urls = Download::expand(url, cancel)?;
    }
    let is_plain = !url.contains(['*', '?', '[']) || urls == [url];
    Ok((!is_plain).then(|| urls.into_iter().map(PathBuf::from).collect()))
}

/// The objects that match, if `url` is a pattern with a wildcard in the name of a folder.
fn match_below(url: &str, cancel: &Cancel) -> Result<Vec<String>> {
    let slash = url.find(['*', '?']).and_then(|wildcard| url[..wildcard].rfind('/'));
    let Some((root, rest)) = slash.map(|slash| (&url[..slash], &url[slash + 1..])) else {
        return Ok(Vec::new());
    };
    let pattern = glob::Pattern::new(rest).ok().filter(|_| rest.contains('/') && !is_web(url));
    let Some(pattern) = pattern else { return Ok(Vec::new()) };
    let like_a_shell = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        case_sensitive: true,
    };
    let objects = Download::list(root, usize::MAX, cancel)?.into_iter();
    let matching = objects.filter(|object| pattern.matches_with(&object.path, like_a_shell));
    Ok(matching.map(|object| format!("{root}/{}", object.path)).collect())
}

fn is_web(url: &str) -> bool {
    url.starts_with("http")
}

/// Finds out what is at `url`.
pub(super) fn look_at(url: &str, cancel: &Cancel) -> Result<Found> {
    let is_dataset = match detect::by_name(url).map(|format| format.name) {
        Some(name) if name == dataset::FORMAT.name => true,
        Some(_) if !url.ends_with("/manifest.json") => false,
        _ => match dataset::probe().cancel(cancel).open(url) {
            // After a timeout, trying the URL as a plain file would only double the wait.
            Err(error) if error.io_error().is_some_and(|io| io.kind() == TimedOut) => {
                return Err(error.into());
            }
            opened => opened.err().is_none_or(|error| error.kind() != ErrorKind::Io),
        },
    };
    if is_dataset {
        return Ok(Found::Dataset);
    }
    let file = Download::open(url, cancel);
    // Where a folder's name is asked for, a store has no object or an empty one.
    let may_be_folder = match &file {
        Ok(file) => file.size() == 0,
        Err(error) => {
            error.io_error().is_some_and(|io| io.kind() == NotFound)
                || url.trim_end_matches('/').matches('/').count() == 2
        }
    };
    if may_be_folder
        && !is_web(url)
        && Download::list(url, 2, cancel).is_ok_and(|all| !all.is_empty())
    {
        return Ok(Found::Folder);
    }
    let file = file?;
    Ok(Found::File(entry(
        "",
        Listed { path: String::new(), size: file.size(), e_tag: file.e_tag() },
    )))
}
