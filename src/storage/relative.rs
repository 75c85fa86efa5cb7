//! Paths from one place to another that stay true when both are moved together.

use std::path::{Component, Path};

use super::location::{CustomStore, Location, local_path};
use crate::error::{Error, Result};
use crate::support::cancel::Cancel;

/// Nothing that lies under these was necessarily written by the reader's own side.
const PUBLIC_SCHEMES: [&str; 3] = ["http://", "https://", "hf://"];

impl Location {
    /// The way from this existing folder to `target`: names with slashes between them, or else a URL.
    pub(crate) fn path_to(&self, target: &Self) -> Result<String> {
        if self.path().is_some() && target.path().is_none() {
            return Ok(target.to_string());
        }
        let from = self.without_links()?;
        // The target keeps its links where it can, since they may move along.
        for to in [target.clone(), target.without_links()?] {
            if let Some(path) = from.relative_path(&to)
                && from.follow_names(&path).is_ok_and(|found| found.is_same(target))
            {
                return Ok(path);
            }
        }
        match target.path() {
            None => Ok(target.to_string()),
            Some(_) => Err(Error::argument(format!(
                "no relative path in UTF-8 leads from here to {target}"
            ))
            .in_file(self)
            .with_remedy("put the two on one disk, or in buckets")),
        }
    }

    /// The place that a `path` of [`path_to`](Self::path_to) means. It is local only if this folder is,
    /// and from a web server or the Hub it leads nowhere else.
    pub(crate) fn follow(&self, path: &str, store: &CustomStore, cancel: &Cancel) -> Result<Self> {
        if let Some(local) = local_path(path.as_ref()) {
            return self.without_links()?.follow_names(&local.to_string_lossy());
        }
        let own = self.to_string();
        if self.path().is_none() && PUBLIC_SCHEMES.iter().any(|scheme| own.starts_with(scheme)) {
            let error =
                Error::argument(format!("a view on a web server or the Hub may not name {path:?}"));
            return Err(error.in_file(self).with_remedy("download the view if you trust it"));
        }
        Self::resolve(path.as_ref(), store, cancel)?.pinned()
    }

    fn follow_names(&self, path: &str) -> Result<Self> {
        let refusal = || {
            Error::argument(format!("{path:?} is no relative path within its storage"))
                .in_file(self)
        };
        path.split('/').try_fold(self.clone(), |place, name| {
            let mut parts = Path::new(name).components();
            match (parts.next(), parts.next()) {
                (Some(Component::Normal(_)), None) => Ok(place.join(name)),
                (Some(Component::ParentDir), None) => place.above().ok_or_else(refusal),
                _ => Err(refusal()),
            }
        })
    }

    fn relative_path(&self, target: &Self) -> Option<String> {
        let [from, to] = [self, target].map(|place| {
            let mut way = Vec::from_iter(std::iter::successors(Some(place.clone()), Self::above));
            way.reverse();
            way
        });
        let shared = from.iter().zip(&to).take_while(|(a, b)| a.absolute() == b.absolute()).count();
        let names =
            from[shared..].iter().map(|_| "..".into()).chain(to[shared..].iter().map(Self::name));
        (shared > 0).then(|| Vec::from_iter(names).join("/"))
    }

    /// `None` at the root.
    fn above(&self) -> Option<Self> {
        Some(self.parent()).filter(|parent| parent.absolute() != self.absolute())
    }

    fn without_links(&self) -> Result<Self> {
        let Some(path) = self.path() else { return Ok(self.clone()) };
        Self::parse(&path.canonicalize().map_err(|error| self.error("open", error))?)
    }
}
