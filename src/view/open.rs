//! The ways to open a dataset. All views are made of what is stored.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Dataset;
use super::description::Recipe;
use super::kind::Summary;
use crate::dataset::read::open::{OpenOptions, copy_to_file};
use crate::dataset::view_folder::ViewFolder;
use crate::error::Result;
use crate::format::names::MANIFEST;
use crate::storage::ByteSource;
use crate::storage::location::pin_commits;

impl OpenOptions {
    /// Opens a dataset's folder, a [saved view](Dataset::save), one shard, or a glob pattern of shards. With the feature
    /// `object-store`, each may be an `s3://`, `gs://`, `az://` or `http(s)://` URL.
    ///
    /// A folder costs one read, of its manifest, and its shards open when first needed. Shards
    /// without a manifest are all opened at once, and a pattern must match all `N` of `-of-N`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.open_shards([path])
    }

    /// Opens shard files as one dataset, in the order given. Several must include all `N` of
    /// their `-of-N`. A manifest or side file among several is passed over, since a shell's
    /// `train/*` names those too.
    pub fn open_shards(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Dataset> {
        let paths = self.with_commits(paths)?;
        let locations = paths.iter().map(|path| self.locate(path)).collect::<Result<Vec<_>>>()?;
        let mut summary = match self.open_locations(locations.clone()) {
            Ok(stored) => Summary::of_stored(stored),
            Err(error) => return self.open_view(&ViewFolder::behind(error, &locations)?),
        };
        summary.recipe = Some(Recipe::opened(self, paths, &summary)?);
        Ok(Dataset::from_stored(summary))
    }

    /// Opens `paths` as one dataset. Shards are opened as by [`open_shards`](Self::open_shards).
    /// If any is a dataset's folder, each is opened alone and they are [joined](Dataset::concat).
    pub fn open_all(&self, paths: &[impl AsRef<Path>]) -> Result<Dataset> {
        let paths = &self.with_commits(paths)?;
        let is_dataset = |path| {
            self.locate(path)
                .is_ok_and(|at| at.name() == MANIFEST || at.is_folder().unwrap_or(false))
        };
        if paths.len() < 2 || !paths.iter().any(is_dataset) {
            return self.open_shards(paths);
        }
        Dataset::concat(paths.iter().map(|path| self.open(path)).collect::<Result<Vec<_>>>()?)
    }

    /// `paths`, in which each Hub URL names its commit. A description then leads to that commit too.
    fn with_commits(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::from_iter(paths.into_iter().map(|path| path.as_ref().to_owned()));
        if !self.store.is_set() {
            pin_commits(&mut paths, &self.cancel)?;
        }
        Ok(paths)
    }

    /// Opens one shard from storage of your own, or from a `Vec<u8>`. `name` stands for it in
    /// errors.
    pub fn open_source(&self, name: impl Into<String>, source: impl ByteSource) -> Result<Dataset> {
        let stored = self.open_one(&name.into(), source)?.require_a_shard()?;
        Ok(Dataset::from_stored(Summary::of_stored(stored)))
    }

    /// Copies one shard from a pipe to a temporary file, and opens that. Only to scan it, a
    /// [`StreamReader`](crate::StreamReader) needs no copy.
    pub fn open_stream(&self, name: impl Into<String>, stream: impl Read) -> Result<Dataset> {
        let name = name.into();
        let copy = copy_to_file(&name, stream)?;
        self.open_source(name, copy)
    }
}
