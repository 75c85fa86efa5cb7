//! A tree whose files are samples, such as pictures or sounds. Each becomes a record.

use std::sync::Arc;

use super::card::Card;
use super::classes::{self, Classes};
use super::leftovers::is_description;
use super::parts::record_kind;
use super::plan::Claim;
use super::selection::Selection;
use super::splits;
use crate::error::Result;
use crate::media_names::is_media_extension;
use crate::options::scope::Scope;
use crate::text;
use crate::tree::{File, paths};

#[derive(Debug)]
pub struct Files {
    /// The files in order, each with its split.
    pub items: Vec<(File, Option<Arc<str>>)>,
    /// The files whose rows each describe the sample that `file_name` names.
    pub metadata: Vec<File>,
    pub classes: Option<Classes>,
    /// Whether each record has the field `split`.
    pub marks_splits: bool,
}

impl Files {
    pub fn describe(&self) -> String {
        let files = text::count(self.items.len() as u64, "file");
        format!(
            "{files}, a record each{}",
            if self.metadata.is_empty() { "" } else { ", with metadata" }
        )
    }
}

/// Whether the name is that of a picture, a sound or a video.
pub fn is_media(path: &str) -> bool {
    is_media_extension(&paths::extension(path))
}

pub fn is_metadata(path: &str) -> bool {
    ["metadata.jsonl", "metadata.csv", "metadata.parquet"].contains(&paths::split(path).1)
}

pub fn claim(selection: &mut Selection, card: Option<&Card>) -> Result<Claim> {
    let (options, tree) = (selection.options, Arc::clone(&selection.tree));
    selection.scopes.extend([Scope::Collection, Scope::Samples]);
    let mut metadata = Vec::new();
    if !options.blobs {
        let is_hidden = |path: &str| path.split('/').any(|name| name.starts_with(['.', '_']));
        metadata.extend(
            tree.files().filter(|file| is_metadata(file.path()) && !is_hidden(file.path())),
        );
        selection.files.retain(|file| !is_metadata(file.path()));
        // Among texts, a file that is named `license` may be a sample, unless it lies at the top.
        let has_media = selection.files.iter().any(|file| is_media(file.path()));
        let is_note = |path: &str| is_description(path) && (has_media || !path.contains('/'));
        selection.leave_out(|file| is_note(file.path()).then_some("description"));
        warn_of_tables(selection);
    }
    if !metadata.is_empty() {
        selection.scopes.insert(Scope::Metadata);
    }
    tree.unreadable.iter().for_each(|(path, kind)| selection.unexpected.add(kind, path));
    let levels = classes::levels(selection)?;
    let classes = options.labels.then(|| Classes::new(selection, levels.classes)).transpose()?;
    if let Some(classes) = &classes {
        selection.leave_out_loudly(|file| {
            classes.of(file.path()).is_none().then_some("unlabelled file")
        });
    }
    let files = selection.take_files();
    // The name of a sample, such as `test_tube.png`, says nothing about its split.
    let folders = files.iter().map(|file| {
        let slash = levels.splits.and_then(|depth| file.path().match_indices('/').nth(depth));
        slash.map_or("", |(at, _)| &file.path()[..=at])
    });
    let by_folders = splits::of_paths(folders, false);
    let mut items = Vec::with_capacity(files.len());
    for (file, split) in files.into_iter().zip(by_folders) {
        match card.and_then(|card| card.splits.get(file.path())) {
            Some(splits) => {
                items.extend(splits.iter().map(|split| (file.clone(), Some(split.clone()))))
            }
            None => items.push((file, split.filter(|_| !options.blobs || options.labels))),
        }
    }
    let marks_splits = options.labels && levels.splits.is_some() && !options.unmarked;
    Ok(Claim::Files(Files { items, metadata, classes, marks_splits }))
}

/// Says so if files that have rows of their own become one record each.
fn warn_of_tables(selection: &mut Selection) {
    if let Some(table) = selection.files.iter().find(|file| record_kind(file.path()).is_some()) {
        selection.warnings.push(format!(
            "each file became one record, even {}; to convert the rows in such files, give --from or --include",
            table.path()
        ));
    }
}
