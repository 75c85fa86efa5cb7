//! The folder of added columns: a saved view of the source beside a dataset in a subfolder.
//!
//! New columns go into a subfolder that the saved view does not use, so the old view stays whole
//! until the new one takes its place in one step.

use std::fs;
use std::path::{Path, PathBuf};

use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::saved_view::SourcePlace;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::location::Location;
use crate::view::Dataset;

const PREFIX: &str = "recshard.columns-";

/// The number of the subfolder `name`, if it is one of columns.
pub(super) fn columns_number(name: &str) -> Option<u32> {
    let number: u32 = name.strip_prefix(PREFIX)?.parse().ok()?;
    (name == format!("{PREFIX}{number}") && number < u32::MAX).then_some(number)
}

pub(super) struct ColumnsFolder {
    /// The folder as the caller named it, and a path that leads there from any working folder.
    name: String,
    path: PathBuf,
    is_new: bool,
    /// The number of the columns that the saved view uses, or 0.
    in_use: u32,
    /// The fields of the source.
    pub old_names: Vec<String>,
}

impl ColumnsFolder {
    pub(super) fn find(folder: &Location, source: &Dataset) -> Result<Self> {
        source.require_fields()?;
        source.require_known_end()?;
        let saved = match ViewFolder::find(folder) {
            Err(error) if error.is_corrupt() || error.is_not_found() => None,
            saved => saved?,
        };
        let numbers =
            saved.iter().flat_map(|saved| saved.view.sources()).map(|one| match &one.place {
                SourcePlace::Folder(name) => columns_number(name),
                SourcePlace::Files(_) => None,
            });
        Ok(Self {
            name: folder.to_string(),
            path: folder.absolute(),
            is_new: folder.path().is_some_and(|path| !path.exists()),
            in_use: numbers.flatten().max().unwrap_or(0),
            old_names: field_names(source)?,
        })
    }

    fn subfolder(&self, number: u32) -> PathBuf {
        self.path.join(format!("{PREFIX}{number}"))
    }

    /// The columns of the view that is saved there.
    pub(super) fn saved_columns(&self) -> Option<PathBuf> {
        (self.in_use > 0).then(|| self.subfolder(self.in_use))
    }

    pub(super) fn next_columns(&self) -> PathBuf {
        self.subfolder(self.in_use + 1)
    }

    /// Fails now if saving a view of these `sources` in `folder` would fail after all the work.
    pub(super) fn prepare(
        &self,
        folder: &Location,
        sources: &[Location],
        overwrites: bool,
    ) -> Result<()> {
        ViewFolder::prepare(folder, overwrites)?;
        let named = sources.iter().try_for_each(|source| folder.path_to(source).map(drop));
        named.inspect_err(|_| self.remove_if_new())
    }

    /// Removes the folder if it was made for this run, and is empty.
    pub(super) fn remove_if_new(&self) {
        let _ = self.is_new.then(|| fs::remove_dir(&self.path));
    }

    /// The records of `source` with the fields of `columns`, which replace those of the same name.
    pub(super) fn view(&self, source: &Dataset, columns: Dataset) -> Result<Dataset> {
        let new_names = field_names(&columns)?;
        let others = Vec::from_iter(self.old_names.iter().filter(|name| !new_names.contains(name)));
        let mut parts = match others.len() {
            all if all == self.old_names.len() => vec![source.clone()],
            0 => Vec::new(),
            _ => vec![source.select_columns(others)?],
        };
        parts.push(columns);
        let note = format!("add_columns {}", new_names.join(", "));
        Ok(Dataset::zip(parts)?.with_note(note).with_name(self.name.clone()))
    }

    /// Saves `view`, and deletes the columns of the views before it.
    pub(super) fn save(
        &self,
        view: &Dataset,
        overwrites: bool,
        options: &WriteOptions,
    ) -> Result<()> {
        let if_exists = IfExists::from_switches(overwrites, false)?;
        view.save(&self.path, &options.clone().if_exists(if_exists))?;
        // What stays behind does no harm, and the next run tries again.
        let _ = self.remove_old_columns(options);
        Ok(())
    }

    fn remove_old_columns(&self, options: &WriteOptions) -> Result<()> {
        let names = options.locate(&self.path)?.list()?;
        // A store's listing has no folders, so the last few are tried by name.
        let recent = self.in_use.saturating_sub(2).max(1)..=self.in_use;
        let numbers = names.iter().filter_map(|name| columns_number(name)).chain(recent);
        numbers
            .filter(|&number| number <= self.in_use)
            .try_for_each(|number| remove_folder(&self.subfolder(number), options))
    }
}

fn remove_folder(path: &Path, options: &WriteOptions) -> Result<()> {
    let folder = options.locate(path)?;
    let removed = match folder.path() {
        Some(path) => fs::remove_dir_all(path).map_err(|error| folder.error("delete", error)),
        None => folder.list().and_then(|names| folder.remove(&names)),
    };
    removed.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
}

fn field_names(dataset: &Dataset) -> Result<Vec<String>> {
    let fields = match dataset.fields() {
        Some(fields) => Some(fields.to_vec()),
        None => dataset.survey_fields(..)?,
    };
    let too_many = || {
        let problem = "columns need records with at most 50,000 different names";
        Error::new(ErrorKind::TooLarge, problem).in_file(dataset.name())
    };
    Ok(fields.ok_or_else(too_many)?.into_iter().map(|field| field.name).collect())
}
