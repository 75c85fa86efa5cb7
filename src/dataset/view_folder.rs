//! The folder of a saved view: finds and checks its files and its sources, and publishes them.

use std::io;

use super::check::reports::Report;
use super::read::StoredDataset;
use super::read::discover::{ShardFile, discover_folder};
use super::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{MANIFEST, SHARD_SUFFIX, STAGING};
use crate::format::saved_view::{ListsFile, SavedSource, SavedView, SourcePlace};
use crate::storage::location::Location;
use crate::storage::sink::{PARTIAL, create_new, replace};

pub(crate) struct ViewFolder {
    pub folder: Location,
    pub view: SavedView,
}

impl ViewFolder {
    /// The view at `location`, which is its folder or its manifest. `None` if there is anything else.
    pub(crate) fn find(location: &Location) -> Result<Option<Self>> {
        let folder = if location.name() == MANIFEST { location.parent() } else { location.clone() };
        let manifest = folder.join(MANIFEST);
        let bytes = match manifest.read(MAX_MANIFEST_SIZE) {
            Err(error) if error.is_not_found() || !folder.is_folder()? => return Ok(None),
            bytes => bytes?,
        };
        let view = SavedView::parse(&bytes).map_err(|error| error.in_file(manifest))?;
        Ok(view.map(|view| Self { folder, view }))
    }

    /// The view at the one of `locations`, if that is why opening it as a stored dataset gave `error`.
    pub(crate) fn behind(error: Error, locations: &[Location]) -> Result<Self> {
        match locations {
            [only]
                if error.kind() == ErrorKind::InvalidArgument
                    && error.file() == Some(&manifest_of(only)) =>
            {
                Self::find(only)?.ok_or(error)
            }
            _ => Err(error),
        }
    }

    /// The file of lists, checked.
    pub(crate) fn lists(&self) -> Result<Vec<u8>> {
        let Some(lists) = self.view.lists else { return Ok(Vec::new()) };
        let file = self.folder.join(&lists.name());
        let problem = match file.read(lists.bytes.saturating_add(1)) {
            Ok(bytes) if Digest::of(&bytes) == lists.checksum => return Ok(bytes),
            Ok(_) => "the view's file of indices fails its checksum",
            Err(error) if error.is_not_found() => "the view's file of indices is missing",
            Err(error) => return Err(error),
        };
        Err(Error::corrupt(problem)
            .in_file(file)
            .with_remedy("restore it from a copy, or save the view again"))
    }

    /// The folder of `source`, or else its shards.
    pub(crate) fn locate(
        &self,
        source: &SavedSource,
        options: &OpenOptions,
    ) -> Result<Vec<Location>> {
        let paths = match &source.place {
            SourcePlace::Folder(path) => std::slice::from_ref(path),
            SourcePlace::Files(paths) => paths,
        };
        paths.iter().map(|path| self.folder.follow(path, &options.store, &options.cancel)).collect()
    }

    /// Opens `source`, whose first shards must be those that were saved. No path is taken for a pattern.
    pub(crate) fn open_source(
        &self,
        source: &SavedSource,
        options: &OpenOptions,
    ) -> Result<StoredDataset> {
        let places = self.locate(source, options)?;
        let opened = match (&source.place, &places[..]) {
            (SourcePlace::Folder(_), [folder]) => discover_folder(folder.clone())
                .and_then(|contents| options.open_contents(folder, contents)),
            (_, [first, ..]) => {
                let files = places
                    .iter()
                    .map(|location| ShardFile { location: location.clone(), absence: None });
                options.open_files(first.to_string(), files.collect())
            }
            _ => return Err(crate::format::saved_view::invalid("has a source with no shards")),
        };
        let stored = opened.map_err(|error| match error.is_not_found() {
            true => {
                let problem = format!(
                    "the view {} needs it there, so move or copy the two together",
                    self.folder
                );
                places[0].error("open the source", io::Error::new(io::ErrorKind::NotFound, problem))
            }
            false => error,
        })?;
        let first = stored.shards().get(..source.shards).map(<[_]>::to_vec);
        if first.is_some_and(|shards| {
            Manifest { shards, ..Manifest::default() }.identity() == source.identity
        }) {
            return Ok(stored);
        }
        let problem = format!("its source {} has changed since the view was saved", places[0]);
        Err(Error::new(ErrorKind::Changed, problem)
            .in_file(&self.folder)
            .with_remedy("make the view again"))
    }

    /// Checks the view's own files, and every byte of its sources.
    pub(crate) fn validate(
        &self,
        options: &OpenOptions,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Report> {
        let mut all = Report { records: self.view.records, ..Report::default() };
        all.problems.extend(self.lists().err());
        let mut is_restorable = all.is_ok();
        for source in self.view.sources() {
            match self.open_source(source, &options.clone().on_rebuild(|_| {})) {
                Err(error) if !error.is_corrupt() => {
                    all.problems.push(error);
                    is_restorable = false;
                    continue;
                }
                _ => {}
            }
            let paths =
                Vec::from_iter(self.locate(source, options)?.iter().map(Location::absolute));
            let report = options.validate_stored(&paths, &mut *progress)?;
            is_restorable &= report.is_ok() || report.restorable;
            all.lost_records += report.lost_records;
            all.open_ended |= report.open_ended;
            all.problems.extend(report.problems);
            all.unlisted.extend(report.unlisted);
            all.index_problems.extend(report.index_problems);
            all.parity_warnings.extend(report.parity_warnings);
        }
        Ok(Report { restorable: is_restorable && !all.is_ok(), ..all })
    }

    /// Makes the `folder` if need be. It fails if that has a stored dataset, or a view that must be kept.
    pub(crate) fn prepare(folder: &Location, overwrites: bool) -> Result<()> {
        folder.check_writable()?;
        let names = folder.list_if_allowed()?.unwrap_or_default();
        let taken = |problem: &str, remedy| {
            Err(Error::new(ErrorKind::AlreadyExists, problem).in_file(folder).with_remedy(remedy))
        };
        let has_manifest = names.iter().any(|name| name == MANIFEST);
        if names.iter().any(|name| name.ends_with(SHARD_SUFFIX) || name == STAGING)
            || (has_manifest && !Self::may_replace(folder)?)
        {
            return taken(
                "there is a dataset here, which a view never replaces",
                "choose another folder",
            );
        } else if has_manifest && !overwrites {
            return taken(
                "there is a saved view here already",
                "choose another folder, or overwrite it",
            );
        }
        folder
            .path()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| folder.error("create", error))
    }

    /// Whether the folder's manifest is, or was before some damage, that of a view.
    fn may_replace(folder: &Location) -> Result<bool> {
        let bytes = folder.join(MANIFEST).read(MAX_MANIFEST_SIZE)?;
        Ok(memchr::memmem::find(&bytes, b"\n  \"encoding\": \"view\",").is_some())
    }

    /// Writes the lists, and then the manifest in one step. The folder must be [prepared](Self::prepare).
    pub(crate) fn publish(&self, lists: &[u8], overwrites: bool) -> Result<()> {
        let (manifest, kept) = (self.view.to_bytes(), self.view.lists.map(ListsFile::name));
        if manifest.len() as u64 > MAX_MANIFEST_SIZE {
            return Err(Error::new(ErrorKind::TooLarge, "the view has too many steps to be saved")
                .in_file(&self.folder));
        }
        kept.iter().try_for_each(|name| replace(self.folder.join(name), lists))?;
        let write = if overwrites { replace } else { create_new };
        write(self.folder.join(MANIFEST), &manifest)?;
        // What stays behind does no harm, and the next save tries again.
        let _ = self.remove_leftovers();
        Ok(())
    }

    fn remove_leftovers(&self) -> Result<()> {
        let mut names = self.folder.list()?;
        // The manifest is read after the listing, since another view may have taken this one's place.
        let kept =
            Self::find(&self.folder)?.and_then(|current| current.view.lists).map(ListsFile::name);
        let is_own = |name: &str| name == MANIFEST || ListsFile::is_name(name);
        names.retain(|name| {
            match name.strip_prefix('.').and_then(|name| name.split_once(PARTIAL)) {
                Some((whole, _)) => is_own(whole),
                None => ListsFile::is_name(name) && Some(name) != kept.as_ref(),
            }
        });
        self.folder.remove(&names)
    }
}

fn manifest_of(location: &Location) -> String {
    if location.name() == MANIFEST { location.parent() } else { location.clone() }
        .join(MANIFEST)
        .to_string()
}
