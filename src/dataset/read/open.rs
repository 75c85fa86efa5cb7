//! The options for reading, and how they open what is stored.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::StoredDataset;
use super::catalog::Catalog;
use super::discover::{Contents, ShardFile, discover, is_companion, with_missing_shards};
use crate::error::{Error, Result};
use crate::parity::folder::Parity;
use crate::parity::healer::Warner;
use crate::parity::manifest_copy::Refusal;
use crate::storage::ByteSource;
use crate::storage::cache::Cache;
use crate::storage::file::PrivateFile;
use crate::storage::location::{Access, CustomStore, Location, OpenFile};
use crate::storage::map::{self, MapAccess};
use crate::support::cancel::Cancel;

/// How to read. By default: stop at any damage that parity cannot undo, read by position, and use
/// all cores.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    pub(crate) mmap: Mapping,
    /// Whether the caller has promised that mapped files do not change.
    pub(crate) files_are_frozen: bool,
    pub(crate) skip_damaged: bool,
    /// Whether opening a shard looks for every fault, however slow its storage is.
    pub(crate) thorough: bool,
    /// Whether damage is reported even if parity could make up for it.
    pub(crate) ignores_parity: bool,
    pub(crate) warner: Warner,
    pub(crate) max_lost: Option<u64>,
    pub(crate) threads: usize,
    pub(crate) cache: Option<Arc<Cache>>,
    pub(crate) cancel: Cancel,
    pub(crate) store: CustomStore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mapping {
    #[default]
    Never,
    Always,
    IfSuitable,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Maps local files into memory, so that reads need no system call. `None` maps them where that
    /// is faster: on a local disk, and if the dataset takes at most three quarters of the memory
    /// that the process may use.
    ///
    /// Every read copies its bytes out of the map and checks the copy, so a file may be changed or
    /// cut while it is open. For a cut or a failing disk this installs a handler of SIGBUS, which
    /// passes on the signals that are not about a shard. That file is read by position from then on.
    pub fn mmap_and_copy(self, mmap: impl Into<Option<bool>>) -> Self {
        let mmap = match mmap.into() {
            Some(true) => Mapping::Always,
            Some(false) => Mapping::Never,
            None => Mapping::IfSuitable,
        };
        Self { mmap, files_are_frozen: false, ..self }
    }

    /// Like [`mmap_and_copy`](Self::mmap_and_copy), but uncompressed records are checked where they
    /// lie in the map, and lent without a copy. No signal handler is installed, so a failing disk
    /// ends the process with SIGBUS.
    ///
    /// # Safety
    /// No one may change or cut a shard file while the dataset, or an iterator or batch of it,
    /// lives. recshard's own writers never change a finished shard.
    pub unsafe fn mmap(self, mmap: bool) -> Self {
        let mmap = if mmap { Mapping::Always } else { Mapping::Never };
        Self { mmap, files_are_frozen: true, ..self }
    }

    /// Like [`mmap`](Self::mmap), but only where [mapping is faster](Self::mmap_and_copy).
    ///
    /// # Safety
    /// As for [`mmap`](Self::mmap).
    pub unsafe fn mmap_if_suitable(self) -> Self {
        Self { mmap: Mapping::IfSuitable, files_are_frozen: true, ..self }
    }

    /// The same options, but any map is read as with [`mmap_and_copy`](Self::mmap_and_copy).
    pub(crate) fn without_lending(&self) -> Self {
        Self { files_are_frozen: false, ..self.clone() }
    }

    /// How to map files that lie at `places`, if at all. `bytes` gives their size together.
    pub(crate) fn maps(
        &self,
        places: &[Location],
        bytes: impl FnOnce() -> u64,
    ) -> Option<MapAccess> {
        let is_local = |place: &Location| place.path().is_some_and(map::is_on_local_disk);
        let maps = match self.mmap {
            Mapping::IfSuitable => places.iter().all(is_local) && map::fits_in_memory(bytes()),
            mapping => mapping == Mapping::Always,
        };
        maps.then_some(if self.files_are_frozen { MapAccess::Lent } else { MapAccess::Copied })
    }

    /// Reads around damage. Iteration then yields every intact record and reports the rest in
    /// [`Records::gaps`](crate::Records::gaps). Records keep their numbers, so a get of a lost
    /// one is still an error. I/O failures are never skipped.
    pub fn skip_damaged(self, skip_damaged: bool) -> Self {
        Self { skip_damaged, ..self }
    }

    /// With [`skip_damaged`](Self::skip_damaged), fails an iteration once it has lost more than
    /// `records`, or an unknown number.
    pub fn max_lost(self, records: u64) -> Self {
        Self { max_lost: Some(records), ..self }
    }

    /// Calls `warn` once for each damaged file that is read from the dataset's
    /// [parity](Self::protect) instead, on any thread. By default a line goes to standard error.
    pub fn on_rebuild(self, warn: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { warner: Warner::new(Box::new(warn)), ..self }
    }

    /// How many threads decode; 0, the default, is one for each core, or 16 for remote data.
    /// They belong to one iteration or call, and end with it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Keeps what is read of a remote dataset's shards in `folder`, up to about `max_bytes`.
    /// Processes may share the folder, and files that are not the cache's own are left alone.
    pub fn cache(self, folder: impl AsRef<Path>, max_bytes: u64) -> Self {
        Self { cache: Some(Cache::new(folder.as_ref(), max_bytes).into()), ..self }
    }

    /// Lets `cancel` end every wait for an object store, by the datasets that these options open.
    /// It also stops [`validate`](Self::validate) and [`repair`](Self::repair), on any storage.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Reads from a store of your own. Paths are then keys in it, such as `sets/train`, and URLs
    /// are refused. Credentials, retries and timeouts are the store's.
    ///
    /// Its requests run on recshard's own tokio runtime, so the caller needs none. A forked child
    /// must make a new store, since connections do not survive a fork. A serialised
    /// [`Job`](crate::Job) has no store either, so each task calls `with_store`.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use recshard::{OpenOptions, WriteOptions, object_store::memory::InMemory};
    ///
    /// let store = Arc::new(InMemory::new());
    /// let mut writer = WriteOptions::new().store(store.clone()).create("sets/train")?;
    /// writer.write("hello")?;
    /// writer.finish()?;
    /// assert_eq!(OpenOptions::new().store(store).open("sets/train")?.get(0)?, b"hello");
    /// # Ok::<(), recshard::Error>(())
    /// ```
    #[cfg(feature = "object-store")]
    pub fn store(self, store: Arc<dyn object_store::ObjectStore>) -> Self {
        Self { store: CustomStore::new(store), ..self }
    }

    pub(crate) fn locate(&self, path: impl AsRef<Path>) -> Result<Location> {
        Location::resolve(path.as_ref(), &self.store, &self.cancel)?.pinned()
    }

    pub(crate) fn open_location(&self, location: &Location) -> Result<StoredDataset> {
        self.open_contents(location, discover(location)?)?.require_a_shard()
    }

    /// Opens shard files as one dataset, or else the one folder, shard or pattern.
    pub(crate) fn open_locations(&self, mut files: Vec<Location>) -> Result<StoredDataset> {
        if let [only] = &files[..] {
            return self.open_location(only);
        }
        files.retain(|file| !is_companion(file));
        let first = files.first().ok_or_else(|| Error::argument("the list of shards is empty"))?;
        self.open_files(format!("{first}, …"), with_missing_shards(files.clone()))?
            .require_a_shard()
    }

    pub(crate) fn open_one(&self, name: &str, source: impl ByteSource) -> Result<StoredDataset> {
        let file = (name.to_owned(), Ok(OpenFile::new(name, source)));
        Catalog::of_files(name.to_owned(), [file].into_iter(), self).map(StoredDataset::of)
    }

    pub(crate) fn open_contents(
        &self,
        location: &Location,
        contents: Contents,
    ) -> Result<StoredDataset> {
        match contents {
            Contents::Listed { folder, manifest } => {
                let catalog = Catalog::new(location.to_string(), manifest, Some(folder), self);
                Ok(StoredDataset::of(catalog))
            }
            Contents::Unlisted { folder, fault } => {
                let dataset =
                    self.open_from_parity(&folder)?.map_err(|why| why.explain(fault.clone()))?;
                self.warner.warn(fault);
                Ok(dataset)
            }
            Contents::Files(files) => self.open_files(location.to_string(), files),
        }
    }

    /// Opens a folder whose manifest is lost, if its parity has a copy that the folder bears out.
    pub(crate) fn open_from_parity(
        &self,
        folder: &Location,
    ) -> Result<Result<StoredDataset, Refusal>> {
        let manifest = match Parity::find(folder)?.manifest_copy()? {
            Ok((_, manifest)) => manifest,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut catalog = Catalog::new(folder.to_string(), manifest, Some(folder.clone()), self);
        catalog.is_from_parity = true;
        Ok(Ok(StoredDataset::of(catalog)))
    }

    pub(crate) fn open_files(&self, name: String, files: Vec<ShardFile>) -> Result<StoredDataset> {
        let locations = Vec::from_iter(files.iter().map(|file| file.location.clone()));
        let size = |file: &Location| Some(file.path()?.metadata().ok()?.len());
        let map = self.maps(&locations, || locations.iter().filter_map(size).sum());
        let access = Access { map, ..Access::default() };
        let open = |ShardFile { location, absence }| {
            (location.name(), absence.map_or_else(|| location.open(&access, None), Err))
        };
        let mut catalog = Catalog::of_files(name, files.into_iter().map(open), self)?;
        catalog.files = locations;
        Ok(StoredDataset::of(catalog))
    }
}

pub(crate) fn copy_to_file(name: &str, mut stream: impl Read) -> Result<PrivateFile> {
    let copy = tempfile::tempfile().and_then(|mut file| {
        io::copy(&mut stream, &mut file).map(|size| PrivateFile { file, size })
    });
    copy.map_err(|error| Error::io("copy it to a temporary file", error).in_file(name))
}

impl StoredDataset {
    /// Even a tolerant reader must not take a file with no trace of a shard for an empty one.
    pub(crate) fn require_a_shard(self) -> Result<Self> {
        if self.catalog.folder.is_none() && self.shards().len() == 1 {
            let shard = self.catalog.shard(0)?;
            if let ([], None, [fault, ..]) = (&shard.chunks[..], &shard.metadata, &shard.faults[..])
            {
                return Err(fault.clone());
            }
        }
        Ok(self)
    }
}
