//! The location of a file or a folder: on a file system, or in an object store.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::ByteSource;
use super::cache::Cache;
use super::disk::{Disk, RealDisk};
use super::file::PooledFile;
use super::glob::{HiddenFolders, matches_on_disk};
use super::map::{Map, MapAccess};
#[cfg(feature = "object-store")]
use super::remote::{self, Commits, Remote};
use super::sink::{FileSink, ShardSink};
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::format::names::MANIFEST;
use crate::support::cancel::Cancel;

/// No dataset has a file of this name.
const NO_SUCH_FILE: &str = "recshard.no-such-file";

#[derive(Clone, Debug)]
pub(crate) enum Location {
    Local(Local),
    #[cfg(feature = "object-store")]
    Remote(Remote),
}

/// Evaluates `$body` for either kind of place. `$wrap` makes a `Location` of the same kind.
macro_rules! either {
    ($location:expr, |$place:ident, $wrap:pat_param| $body:expr) => {
        match $location {
            Location::Local($place) => {
                let $wrap = Location::Local;
                $body
            }
            #[cfg(feature = "object-store")]
            Location::Remote($place) => {
                let $wrap = Location::Remote;
                $body
            }
        }
    };
}

/// The object store that a caller has given for all paths, if any.
#[derive(Clone, Debug, Default)]
pub(crate) struct CustomStore {
    /// The wrapper keeps the options that hold this `UnwindSafe`.
    #[cfg(feature = "object-store")]
    store: Option<Arc<std::panic::AssertUnwindSafe<Arc<dyn object_store::ObjectStore>>>>,
}

impl CustomStore {
    pub(crate) fn is_set(&self) -> bool {
        #[cfg(feature = "object-store")]
        return self.store.is_some();
        #[cfg(not(feature = "object-store"))]
        false
    }

    #[cfg(feature = "object-store")]
    pub(crate) fn new(store: Arc<dyn object_store::ObjectStore>) -> Self {
        Self { store: Some(Arc::new(std::panic::AssertUnwindSafe(store))) }
    }

    #[cfg(feature = "object-store")]
    pub(super) fn get(&self) -> Option<Arc<dyn object_store::ObjectStore>> {
        self.store.as_ref().map(|store| Arc::clone(&store.0))
    }
}

/// How to open a file: through a map, through the cache, or neither.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub map: Option<MapAccess>,
    #[cfg_attr(not(feature = "object-store"), expect(dead_code))]
    pub cache: Option<Arc<Cache>>,
}

/// An open shard file.
#[derive(Clone)]
pub(crate) struct OpenFile {
    pub name: String,
    pub source: Arc<dyn ByteSource>,
    pub map: Option<Arc<Map>>,
    /// Whether a request costs so much that few large ones beat many small ones.
    pub remote: bool,
}

impl OpenFile {
    pub(crate) fn new(name: impl fmt::Display, source: impl ByteSource) -> Self {
        Self { name: name.to_string(), source: Arc::new(source), map: None, remote: false }
    }

    /// The map, unless the file has none or reading it has failed.
    #[inline]
    pub(crate) fn usable_map(&self) -> Option<&Arc<Map>> {
        self.map.as_ref().filter(|map| !map.has_failed())
    }
}

/// How much of a remote shard's end should hold its footer, index, metadata and dictionary. Every
/// rank reads it, so it is kept to a small share of a small shard.
pub(crate) fn tail_size(size: u64) -> u64 {
    (size / 256).clamp(4 << 10, (160 << 10) + size / 2048).min(size)
}

/// The path on a file system that `path` means, or `None` if it is the URL of something remote.
/// `file:///a` and Hadoop's `file:/a` both mean `/a`.
pub fn local_path(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let scheme_length = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let local = match bytes.split_at(scheme_length) {
        (b"file", [b':', b'/', b'/', rest @ ..]) => rest,
        (b"file", [b':', rest @ ..]) if rest.starts_with(b"/") => rest,
        // A single letter is a drive.
        ([_, _, ..], [b':', b'/', b'/', ..]) => return None,
        _ => bytes,
    };
    // SAFETY: these are the bytes of an `OsStr`, whole or from just after an ASCII character.
    Some(Path::new(unsafe { OsStr::from_encoded_bytes_unchecked(local) }))
}

impl Location {
    pub(crate) fn parse(path: &Path) -> Result<Self> {
        let Some(local) = local_path(path) else {
            return match path.to_str().and_then(|url| url.split_once("://")) {
                #[cfg(feature = "object-store")]
                Some((scheme, rest)) => Remote::parse(scheme, rest).map(Self::Remote),
                #[cfg(not(feature = "object-store"))]
                Some((scheme, _)) => Err(Error::argument(format!(
                    "{scheme}:// needs recshard's object-store feature"
                ))),
                None => Err(Error::argument("a URL must be UTF-8")),
            };
        };
        Local::parse(local)
            .map(Self::Local)
            .map_err(|error| Error::io("resolve the path", error).in_file(path.display()))
    }

    /// What `path` means: a key if there is a custom `store`, and otherwise a path or a URL.
    /// Waits for this location, and for those that derive from it, end with `cancel`.
    #[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
    pub(crate) fn resolve(path: &Path, store: &CustomStore, cancel: &Cancel) -> Result<Self> {
        #[cfg(feature = "object-store")]
        if store.get().is_some() {
            return Ok(Self::Remote(Remote::in_store(store, path)?.with_cancel(cancel)));
        }
        Ok(match Self::parse(path)? {
            local @ Self::Local(_) => local,
            #[cfg(feature = "object-store")]
            Self::Remote(remote) => Self::Remote(remote.with_cancel(cancel)),
        })
    }

    /// This place, with the commit that it has now if it is on the Hub.
    pub(crate) fn pinned(self) -> Result<Self> {
        match self {
            Self::Local(_) => Ok(self),
            #[cfg(feature = "object-store")]
            Self::Remote(remote) => remote.pinned(&mut Commits::new()).map(Self::Remote),
        }
    }

    /// The absolute path, unless the place is remote.
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Local(local) => Some(&local.path),
            #[cfg(feature = "object-store")]
            Self::Remote(_) => None,
        }
    }

    /// A path or URL that leads here from any working folder.
    pub(crate) fn absolute(&self) -> PathBuf {
        self.path().map_or_else(|| self.to_string().into(), Path::to_owned)
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        either!(self, |place, wrap| wrap(place.join(name)))
    }

    pub(crate) fn parent(&self) -> Self {
        either!(self, |place, wrap| wrap(place.parent()))
    }

    pub(crate) fn name(&self) -> String {
        either!(self, |place, _| place.name())
    }

    pub(crate) fn error(&self, action: &str, error: io::Error) -> Error {
        Error::io(action, error).in_file(self)
    }

    /// Whether both exist and are one place, whatever links lead there.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|one| either!(one, |place, _| place.canonical()));
        ours.is_some() && ours == theirs
    }

    pub(crate) fn is_folder(&self) -> Result<bool> {
        either!(self, |place, _| place.is_folder()).map_err(|error| self.error("open", error))
    }

    /// The files that this matches if it is a glob pattern, and `None` if it is a plain name.
    pub(crate) fn matches(&self) -> Result<Option<Vec<Self>>> {
        either!(self, |place, wrap| place
            .matches()
            .map(|found| found.map(|all| all.into_iter().map(wrap).collect())))
        .map_err(|error| self.error("list", error))
    }

    /// At most `limit` bytes of the file.
    pub(crate) fn read(&self, limit: u64) -> Result<Vec<u8>> {
        either!(self, |place, _| place.read(limit)).map_err(|error| self.error("read", error))
    }

    /// The names in the folder, in no order.
    pub(crate) fn list(&self) -> Result<Vec<String>> {
        either!(self, |place, _| place.list()).map_err(|error| self.error("list", error))
    }

    /// The names in the folder, or `None` on a web server or without the right to list it. Any other
    /// failure is an error.
    pub(crate) fn list_if_allowed(&self) -> Result<Option<Vec<String>>> {
        match self.list() {
            Ok(names) => Ok(Some(names)),
            Err(error) => match kind_of(&error) {
                Some(io::ErrorKind::NotFound) => Ok(Some(Vec::new())),
                Some(io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Whether `error`, from opening a file in this dataset's folder, says that there is no such file.
    ///
    /// S3, and web servers in front of it, answer 403 for a missing key to those who may not list. So a
    /// denial means that only if the server also denies a name that cannot exist, and serves the
    /// manifest.
    pub(crate) fn means_missing(&self, error: &Error) -> bool {
        let open = |name| self.join(name).open(&Access::default(), None);
        error.is_not_found()
            || (is_denied(error)
                && self.path().is_none()
                && open(NO_SUCH_FILE).is_err_and(|error| is_denied(&error))
                && open(MANIFEST).is_ok())
    }

    /// Opens a shard. If it is remote, the manifest's `listed` entry saves a request and keys the
    /// cache.
    #[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
    pub(crate) fn open(&self, access: &Access, listed: Option<&ShardInfo>) -> Result<OpenFile> {
        match self {
            Self::Local(local) => local.open(access),
            #[cfg(feature = "object-store")]
            Self::Remote(remote) => remote.open(access, listed),
        }
        .map_err(|error| self.error("open", error))
    }

    /// Refuses a place that can only be read.
    pub(crate) fn check_writable(&self) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            #[cfg(feature = "object-store")]
            Self::Remote(remote) => remote.check_writable(),
        }
    }

    /// Starts a new file. `sync` is whether closing it waits for the disk.
    pub(crate) fn create(&self, sync: bool) -> Result<Box<dyn ShardSink>> {
        either!(self, |place, _| place.create(sync)).map_err(|error| self.error("create", error))
    }

    /// A file with no name. It lies in this folder if that is local, since the system's temporary
    /// folder is often small.
    pub(crate) fn temporary_file(&self) -> Result<File> {
        let file = self.path().map_or_else(tempfile::tempfile, tempfile::tempfile_in);
        file.map_err(|error| self.error("create a temporary file", error))
    }

    /// Deletes these files of the folder.
    pub(crate) fn remove(&self, names: &[String]) -> Result<()> {
        either!(self, |place, _| place.remove(names))
            .map_err(|error| self.error("delete files", error))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        either!(self, |place, _| place.fmt(f))
    }
}

/// A path or URL that leads to the same place as `path` from any working folder.
pub fn absolute(path: impl AsRef<Path>) -> Result<PathBuf> {
    Ok(Location::parse(path.as_ref())?.absolute())
}

/// Puts a commit in place of the revision of each Hub URL among `paths`, so that all of them, and
/// all that is found through them, show one state of a repository.
#[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
pub fn pin_commits(paths: &mut [PathBuf], cancel: &Cancel) -> Result<()> {
    #[cfg(feature = "object-store")]
    {
        let mut commits = Commits::new();
        for path in paths {
            let Some(rest) = path.to_str().and_then(|url| url.strip_prefix("hf://")) else {
                continue;
            };
            let pinned = Remote::parse("hf", rest)?.with_cancel(cancel).pinned(&mut commits)?;
            // A pattern that ends with a slash matches only folders.
            *path = format!("{pinned}{}", if rest.ends_with('/') { "/" } else { "" }).into();
        }
    }
    Ok(())
}

/// `path` with no revision if it is a Hub URL, which is then the same for every commit.
pub fn without_revision(path: &Path) -> PathBuf {
    #[cfg(feature = "object-store")]
    if let Some(url) = path.to_str().and_then(remote::without_revision) {
        return url.into();
    }
    path.into()
}

fn kind_of(error: &Error) -> Option<io::ErrorKind> {
    error.io_error().map(io::Error::kind)
}

pub(crate) fn is_denied(error: &Error) -> bool {
    kind_of(error) == Some(io::ErrorKind::PermissionDenied)
}

/// A file or a folder on a file system.
#[derive(Clone, Debug)]
pub(crate) struct Local {
    /// The path as the user spelled it, for messages.
    shown: PathBuf,
    /// The absolute path, since shards open lazily and the working folder may change.
    pub path: PathBuf,
}

impl Local {
    fn parse(path: &Path) -> io::Result<Self> {
        Ok(Self { shown: path.to_owned(), path: std::path::absolute(path)? })
    }

    fn join(&self, name: &str) -> Self {
        Self { shown: self.shown.join(name), path: self.path.join(name) }
    }

    fn parent(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        Self { shown: parent(&self.shown), path: parent(&self.path) }
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn canonical(&self) -> Option<PathBuf> {
        self.path.canonicalize().ok()
    }

    fn is_folder(&self) -> io::Result<bool> {
        Ok(fs::metadata(&self.path)?.is_dir())
    }

    fn matches(&self) -> io::Result<Option<Vec<Self>>> {
        let paths = matches_on_disk(&self.shown, HiddenFolders::Entered)?;
        let file = |path: &PathBuf| (!path.is_dir()).then(|| Self::parse(path));
        paths.map(|paths| paths.iter().filter_map(file).collect()).transpose()
    }

    fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        RealDisk.read(&self.path, limit)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        RealDisk.list(&self.path)
    }

    fn open(&self, access: &Access) -> io::Result<OpenFile> {
        let file = PooledFile::open(self.path.clone())?;
        // SAFETY: whoever chose `MapAccess::Lent` promised that the dataset's files stay as they are.
        let map = access.map.and_then(|access| unsafe { file.map(access) }).map(Arc::new);
        Ok(OpenFile { map, ..OpenFile::new(self, file) })
    }

    fn create(&self, sync: bool) -> io::Result<Box<dyn ShardSink>> {
        let file = Box::new(File::create_new(&self.path)?);
        Ok(Box::new(FileSink::new(file, self.to_string(), sync)))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| fs::remove_file(self.path.join(name)))
    }
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}
