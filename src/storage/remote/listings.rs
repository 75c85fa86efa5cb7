//! The folders of a bucket or a Hub repository, listed with few requests.
//!
//! Only the folders on a pattern's way are listed. Where those are many, one recursive listing
//! takes their place, unless it runs to 250 objects for each.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;

use futures_util::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::Remote;
use crate::error::{Error, Result};
use crate::storage::glob::{self, Filter, Folders, HiddenFolders};
use crate::support::cancel::Cancel;

/// Up to this many folders are simply listed one by one.
const FEW_FOLDERS: usize = 8;
/// How many objects a recursive listing may have for each folder that it saves a request for. A
/// page has 1,000, so a listing that turns out too long adds a quarter to the requests.
const OBJECTS_PER_FOLDER: usize = 250;

/// An object or a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// The whole URL, with no slash at its end.
    pub url: String,
    /// Whether it is a prefix of other objects.
    pub is_folder: bool,
    /// The size, which is 0 for a folder.
    pub size: u64,
    /// What changes when the object does. On the Hub it is the hash of the contents.
    pub e_tag: Option<String>,
}

impl Listed {
    fn folder(url: String) -> Self {
        Self { url, is_folder: true, ..Self::default() }
    }

    /// The last part of the URL.
    pub fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or_default()
    }
}

/// Lists the folders of one bucket, and remembers them. Each is named by its whole URL.
#[derive(Debug)]
pub struct Listings {
    /// The place that was asked for.
    remote: Remote,
    /// What lies directly in each folder that has been listed, sorted.
    folders: HashMap<String, Vec<Listed>>,
    /// The folders below which `folders` has everything.
    whole: HashSet<String>,
    /// The folders at or above one that was listed alone and is not empty.
    occupied: HashSet<String>,
}

impl Listings {
    /// For the bucket of `url`. Every call ends with `cancel`.
    pub fn new(url: &str, cancel: &Cancel) -> Result<Self> {
        Ok(Self::of(Remote::from_url(url, cancel)?))
    }

    pub(super) fn of(remote: Remote) -> Self {
        Self { remote, folders: HashMap::new(), whole: HashSet::new(), occupied: HashSet::new() }
    }

    /// What the URL that was given matches, sorted, or `None` if it is no pattern.
    pub fn expand_glob(&mut self) -> Result<Option<Vec<Listed>>> {
        self.matches(HiddenFolders::Skipped).map_err(failed(&self.remote.to_string()))
    }

    /// What lies directly in `folder`.
    pub fn list(&mut self, folder: &str) -> Result<&[Listed]> {
        self.list_once(folder.trim_end_matches('/')).map_err(failed(folder))
    }

    /// Up to `limit` objects at any depth below `folder`. These are not remembered.
    pub fn objects_below(&self, folder: &str, limit: usize) -> Result<Vec<Listed>> {
        self.list_recursively(folder, limit).map_err(failed(folder))
    }

    /// Says that `count` folders below `top` are about to be listed, which one recursive listing
    /// may do in fewer requests.
    pub fn list_ahead(&mut self, top: &str, count: usize) -> Result<()> {
        self.prepare(&Listed::folder(top.trim_end_matches('/').into()), count).map_err(failed(top))
    }

    pub(super) fn matches(&mut self, hidden: HiddenFolders) -> io::Result<Option<Vec<Listed>>> {
        let (start, key) = (self.remote.bucket.url.clone(), self.remote.key.clone());
        let names = key.split('/').map(OsStr::new).collect();
        // Where nothing can be listed, only the plain name can work.
        let may_be_plain = |kind| match kind {
            io::ErrorKind::PermissionDenied => !key.contains('*'),
            io::ErrorKind::Unsupported => !key.rsplit('/').next().unwrap_or("").contains('*'),
            _ => false,
        };
        match glob::matches(self, Listed::folder(start), names, hidden) {
            Err(error) if may_be_plain(error.kind()) => Ok(None),
            found => found,
        }
    }

    fn is_in_whole_listing(&self, folder: &str) -> bool {
        ancestors(folder).any(|top| self.whole.contains(top))
    }

    fn list_once(&mut self, folder: &str) -> io::Result<&[Listed]> {
        if !self.folders.contains_key(folder) && !self.is_in_whole_listing(folder) {
            let remote = self.remote.at(folder);
            let listing = remote.listing()?;
            let objects = listing.objects.into_iter().filter_map(|meta| remote.listed_below(meta));
            let prefixes = listing.common_prefixes.iter();
            let subfolders =
                prefixes.map(|key| Listed::folder(format!("{}/{key}", remote.bucket.url)));
            let children = Vec::from_iter(objects.chain(subfolders));
            if !children.is_empty() {
                self.occupied.extend(ancestors(folder).map(String::from));
            }
            self.remember(folder.into(), children);
        }
        Ok(self.folders.get(folder).map_or(&[], Vec::as_slice))
    }

    fn remember(&mut self, folder: String, mut children: Vec<Listed>) {
        children.sort();
        // Some tools store an empty object for each folder, which sorts just before it.
        children.dedup_by(|later, earlier| {
            let is_repeat = later.url == earlier.url && earlier.size == 0;
            earlier.is_folder |= is_repeat && later.is_folder;
            is_repeat
        });
        self.folders.insert(folder, children);
    }

    fn list_recursively(&self, folder: &str, limit: usize) -> io::Result<Vec<Listed>> {
        let remote = self.remote.at(folder);
        remote.check_listable()?;
        let top = remote.clone();
        let listing = remote.start(move |store, key| {
            let objects = store.list(Some(&key));
            let below =
                objects.try_filter_map(move |meta| std::future::ready(Ok(top.listed_below(meta))));
            below.take(limit).try_collect()
        });
        listing?.wait()
    }

    /// Lists everything below `top`, and remembers it if it is fewer than `limit` objects.
    fn list_whole(&mut self, top: &str, limit: usize) -> io::Result<()> {
        if self.is_in_whole_listing(top) {
            return Ok(());
        }
        let objects = self.list_recursively(top, limit)?;
        if objects.len() == limit {
            return Ok(());
        }
        let mut folders = HashMap::<String, Vec<Listed>>::new();
        for mut entry in objects {
            // The first object of a folder also adds the folder to its parent.
            while let Some((parent, _)) = entry.url.rsplit_once('/') {
                let parent = parent.to_owned();
                let siblings = folders.entry(parent.clone()).or_default();
                siblings.push(entry);
                if siblings.len() > 1 || parent.len() <= top.len() {
                    break;
                }
                entry = Listed::folder(parent);
            }
        }
        folders.into_iter().for_each(|(folder, children)| self.remember(folder, children));
        self.whole.insert(top.into());
        Ok(())
    }
}

/// `folder` and the folders above it.
fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    folder.match_indices('/').map(|(slash, _)| &folder[..slash]).chain([folder])
}

fn failed(url: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::io("list", error).in_file(url)
}

impl Remote {
    /// `None` for the empty object that some tools store for this folder itself.
    fn listed_below(&self, ObjectMeta { location, size, e_tag, .. }: ObjectMeta) -> Option<Listed> {
        let url = format!("{}/{location}", self.bucket.url);
        (location.as_ref() != self.key).then_some(Listed { url, is_folder: false, size, e_tag })
    }
}

impl Folders for Listings {
    type Entry = Listed;

    fn subfolder(&self, folder: &Listed, name: &OsStr) -> Listed {
        Listed::folder(format!("{}/{}", folder.url, name.display()))
    }

    fn is_folder(&self, entry: &Listed) -> bool {
        entry.is_folder
    }

    fn find(&mut self, folder: &Listed, name: &OsStr) -> io::Result<Option<Listed>> {
        let wanted = self.subfolder(folder, name);
        // A role may have the right to list a folder, but not its parent.
        if self.occupied.contains(&wanted.url) {
            return Ok(Some(wanted));
        }
        Ok(self.list_once(&folder.url)?.iter().find(|child| child.url == wanted.url).cloned())
    }

    fn children(&mut self, folder: &Listed, wanted: Filter) -> io::Result<Vec<Listed>> {
        let children = self.list_once(&folder.url)?.iter();
        Ok(children.filter(|child| wanted(child.name())).cloned().collect())
    }

    fn descendants(&mut self, top: Listed, wanted: Filter) -> io::Result<Vec<Listed>> {
        self.list_whole(&top.url, usize::MAX)?;
        let (mut waiting, mut all) = (vec![top], Vec::new());
        while let Some(folder) = waiting.pop() {
            let children = self.list_once(&folder.url)?.iter();
            waiting.extend(children.filter(|one| one.is_folder && wanted(one.name())).cloned());
            all.push(folder);
        }
        Ok(all)
    }

    fn prepare(&mut self, top: &Listed, count: usize) -> io::Result<()> {
        if count <= FEW_FOLDERS {
            return Ok(());
        }
        self.list_whole(&top.url, count.saturating_mul(OBJECTS_PER_FOLDER))
    }
}
