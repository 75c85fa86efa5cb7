//! Inputs in object stores and on web servers.

use std::collections::HashSet;
use std::io::ErrorKind::{NotFound, TimedOut};

use recshard::internal::Download;
use recshard::{Cancel, ErrorKind};

use super::detect;
use super::location::Input;
use crate::error::{Error, Result};
use crate::formats::dataset;

/// The inputs that `url` stands for.
pub fn expand(url: &str, cancel: &Cancel) -> Result<Vec<Input>> {
    let mut inputs = match_below(url, cancel)?;
    if inputs.is_empty() {
        let urls = Download::expand(url, cancel)?.into_iter();
        inputs = urls.map(|url| classify(url, cancel)).collect::<Result<_>>()?;
    }
    if inputs.is_empty() {
        return Err(
            Error::io(format!("{url}: no object matches this pattern")).caused_by(NotFound.into())
        );
    }
    Ok(inputs)
}

/// The path from `url`, the size and the ETag of every object below it, sorted by path.
pub fn list(url: &str, cancel: &Cancel) -> Result<Vec<(String, u64, Option<String>)>> {
    let mut objects = Download::list(url, usize::MAX, cancel)?;
    objects.sort_unstable();
    // Some tools store an empty object for each folder.
    let parents =
        objects.iter().flat_map(|(path, ..)| path.match_indices('/').map(|m| &path[..m.0]));
    let folders: HashSet<String> =
        HashSet::<&str>::from_iter(parents).into_iter().map(String::from).collect();
    objects.retain(|(path, size, _)| *size > 0 || !folders.contains(path));
    Ok(objects)
}

/// The objects that match, if `url` is a pattern with a wildcard in the name of a folder.
fn match_below(url: &str, cancel: &Cancel) -> Result<Vec<Input>> {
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
    let mut inputs = Vec::new();
    for (path, size, e_tag) in list(root, cancel)? {
        if pattern.matches_with(&path, like_a_shell) {
            inputs.push(Input::Remote { url: format!("{root}/{path}").into(), size, e_tag });
        }
    }
    Ok(inputs)
}

fn is_web(url: &str) -> bool {
    url.starts_with("http")
}

fn classify(url: String, cancel: &Cancel) -> Result<Input> {
    let is_dataset = match detect::by_name(&url).map(|format| format.name) {
        Some(name) if name == dataset::FORMAT.name => true,
        Some(_) if !url.ends_with("/manifest.json") => false,
        _ => match dataset::probe().cancel(cancel).open(&url) {
            // After a timeout, trying the URL as a plain file would only double the wait.
            Err(error) if error.io_error().is_some_and(|io| io.kind() == TimedOut) => {
                return Err(error.into());
            }
            opened => opened.err().is_none_or(|error| error.kind() != ErrorKind::Io),
        },
    };
    Ok(match is_dataset {
        true => Input::Dataset { paths: vec![url.into()], size: 0 },
        false => {
            let file = Download::open(&url, cancel);
            // Where a folder's name is asked for, a store has no object or an empty one.
            let may_be_folder = match &file {
                Ok(file) => file.size() == 0,
                Err(error) => {
                    error.io_error().is_some_and(|io| io.kind() == NotFound)
                        || url.trim_end_matches('/').matches('/').count() == 2
                }
            };
            if may_be_folder
                && !is_web(&url)
                && Download::list(&url, 2, cancel).is_ok_and(|all| !all.is_empty())
            {
                return Ok(Input::Folder(url.into()));
            }
            let file = file?;
            Input::Remote { size: file.size(), e_tag: file.e_tag(), url: url.into() }
        }
    })
}
