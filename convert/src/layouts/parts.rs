//! Tells whether the files of a tree are the parts of a table, and which of them are.

use super::card::Card;
use super::leftovers::is_description;
use super::media::{is_media, is_metadata};
use super::plan::{Claim, Part};
use super::selection::{Selection, is_included};
use super::{archives, numbered, partitions, splits};
use crate::detect::{by_name, given_format};
use crate::error::{Error, Result};
use crate::input::Format;
use crate::tree::{BROKEN_LINK, File, Kind, paths};

/// The formats whose files hold many records, each with the name of those that it mixes with. A file
/// of any other format may as well be one sample.
const RECORD_FORMATS: [(&str, &str); 11] = [
    ("parquet", "parquet"),
    ("arrow", "arrow"),
    ("tfrecord", "tfrecord"),
    ("webdataset", "webdataset"),
    ("mxnet", "mxnet"),
    ("paddle", "paddle"),
    ("frames", "frames"),
    ("recshard", "recshard"),
    ("jsonl", "json"),
    ("csv", "csv"),
    ("tsv", "csv"),
];
/// The extensions of code and settings, which often lie beside a table.
const CODE: [&str; 13] =
    ["yaml", "yml", "toml", "py", "ipynb", "sh", "log", "md", "lock", "cfg", "idx", "index", "lst"];
/// This many other files, such as the figures of a README, may lie beside even one part of what is
/// plainly a table.
const FEW: usize = 8;

/// The parts of the table, or `None` if each file is a sample.
pub fn claim(selection: &mut Selection, card: Option<&Card>) -> Result<Option<Claim>> {
    let is_data = |file: &File| !is_description(file.path());
    let files = Vec::from_iter(selection.files.iter().filter(|file| is_data(file)).cloned());
    let names_its_files =
        matches!(selection.tree.kind, Kind::Named | Kind::Matches { is_specific: true });
    let is_alone = selection.files.len() == 1 && selection.tree.kind == Kind::Named;
    if is_alone || (files.is_empty() && names_its_files) {
        return take_all(selection, card).map(Some);
    }
    let has_media = files.iter().any(|file| is_media(file.path()));
    let is_listed =
        card.is_some_and(|card| card.lists_files) && !files.iter().any(|f| is_metadata(f.path()));
    let is_part: Box<dyn Fn(&File) -> bool> = match given_format(selection.options)? {
        Some(_) if names_its_files => Box::new(|_| true),
        Some(given) => Box::new(of_given_format(&files, given)),
        None if (names_its_files || is_listed) && !has_media => {
            let has_table = files.iter().any(|file| record_kind(file.path()).is_some());
            Box::new(move |file| !(has_table && is_code(file.path())))
        }
        None => match choose_kind(selection, &files, card.is_some())? {
            Some(kind) => Box::new(move |file| kind.holds(file)),
            None => return Ok(None),
        },
    };
    selection.leave_out(|file| (!is_data(file)).then_some("description"));
    selection.leave_out_loudly(|file| (!is_part(file)).then_some("other file"));
    take_all(selection, card).map(Some)
}

/// Takes every selected file for a part.
pub fn take_all(selection: &mut Selection, card: Option<&Card>) -> Result<Claim> {
    for (path, kind) in &selection.tree.unreadable {
        if is_lost_part(path, kind, selection) {
            let link = selection.tree.locate(path);
            let problem = "this part is a link to a missing file; fetch it, or see --include";
            return Err(Error::data(format!("{}: {problem}", link.display())));
        }
        selection.unexpected.add(kind, path);
    }
    numbered::check(selection)?;
    let (files, mut parts) = (selection.take_files(), Vec::new());
    let by_names = splits::of_paths(files.iter().map(File::path), card.is_some());
    for (file, split) in files.into_iter().zip(by_names) {
        let partitions = partitions::parse(paths::split(file.path()).0.split('/'));
        let listed = card.and_then(|card| card.splits.get(file.path()));
        let part = Part { split, partitions, ..Part::new(file) };
        match listed {
            Some(splits) => parts.extend(
                splits.iter().map(|split| Part { split: Some(split.clone()), ..part.clone() }),
            ),
            None => parts.push(part),
        }
    }
    Ok(Claim::Parts(if card.is_some() { "a Hub repository" } else { "a table" }, parts))
}

fn is_lost_part(path: &str, kind: &str, selection: &Selection) -> bool {
    let is_chosen = selection.options.include.is_empty() || is_included(path, selection.options);
    kind == BROKEN_LINK && is_chosen && !paths::is_hidden(path) && record_kind(path).is_some()
}

/// With `--from` every file is a part, unless some are named for that format and it cannot be one.
fn of_given_format(files: &[File], given: &'static Format) -> impl Fn(&File) -> bool + use<> {
    let is_named =
        move |file: &File| by_name(file.path()).is_some_and(|format| format.name == given.name);
    let has_named = files.iter().any(is_named);
    move |file| {
        let is_text = given.is_text && by_name(file.path()).is_some_and(|format| format.is_text);
        !has_named || is_named(file) || is_text || paths::extension(file.path()).is_empty()
    }
}

/// What the parts of a table have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PartKind {
    /// The name of one of the [`RECORD_FORMATS`]. For `json`, `.json` files count too if `true`.
    Records(&'static str, bool),
    Archives,
    /// Every file is a part, and its content tells its format.
    Any,
}

impl PartKind {
    fn holds(self, file: &File) -> bool {
        match self {
            Self::Records(kind, with_json) => {
                record_kind(file.path()) == Some(kind)
                    || (with_json && paths::extension(file.path()) == "json")
            }
            Self::Archives => archives::may_be_archive(file),
            Self::Any => true,
        }
    }
}

/// Which of `files` are parts, or `None` if they are samples. It fails where both are likely.
fn choose_kind(selection: &Selection, files: &[File], is_hub: bool) -> Result<Option<PartKind>> {
    let tree = &selection.tree;
    if files.is_empty() {
        let has_lost_part =
            tree.unreadable.iter().any(|(path, kind)| is_lost_part(path, kind, selection));
        return Ok(has_lost_part.then_some(PartKind::Any));
    } else if files.len() > 1
        && files.iter().any(|file| is_metadata(file.path()))
        && !are_all_tables(files)
    {
        return Ok(None);
    }
    let first_kind = RECORD_FORMATS
        .iter()
        .find(|(_, kind)| files.iter().any(|f| record_kind(f.path()) == Some(kind)));
    let json = Vec::from_iter(files.iter().filter(|file| paths::extension(file.path()) == "json"));
    let kind = match first_kind {
        Some((_, "json")) | None if are_json_parts(&json, selection)? => {
            PartKind::Records("json", true)
        }
        Some(&(_, kind)) => PartKind::Records(kind, false),
        None if files.iter().all(archives::may_be_archive) => PartKind::Archives,
        None => return choose_unnamed(selection, files),
    };
    let (parts, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| kind.holds(file));
    let all = |holds: fn(&str) -> bool| parts.iter().all(|file| holds(file.path()));
    if let Some(rival) = others.iter().find(|file| record_kind(file.path()).is_some())
        && (!all(is_named_as_part) || is_named_as_part(rival.path()))
        && !others.iter().any(|file| is_media(file.path()))
    {
        let (first, rival) = (parts[0].path(), rival.path());
        return Err(selection.doubt(format_args!(
            "{first} and {rival} are tables of different formats; choose with --include or --from"
        )));
    }
    let others = Vec::from_iter(others.into_iter().filter(|file| !is_code(file.path())));
    let is_partitioned = all(|path| paths::split(path).0.contains('='));
    let is_plain = all(is_named_as_part)
        || is_partitioned
        || tree.files().any(|file| file.name() == "_SUCCESS");
    let is_text = matches!(kind, PartKind::Records("csv" | "json", _));
    let media = others.iter().filter(|file| is_media(file.path())).count();
    // A list of the samples beside it, such as `train.csv`, is not the data.
    let may_list_media = is_text && media >= parts.len();
    let allowed_others = match is_plain || is_hub || all(splits::is_named) {
        true => FEW.max(parts.len()),
        false => parts.len() - usize::from(is_text),
    };
    if !is_plain && (may_list_media || others.len() > FEW.max(parts.len())) {
        Ok(None)
    } else if others.len() <= allowed_others {
        Ok(Some(kind))
    } else {
        Err(selection.doubt(format_args!(
            "{} has rows, but {} lies beside it; choose the tables with --include, or make a record of each file with --blobs",
            parts[0].path(),
            others[0].path()
        )))
    }
}

/// Chooses for files whose names do not say that they hold records.
fn choose_unnamed(selection: &Selection, files: &[File]) -> Result<Option<PartKind>> {
    let all = |holds: fn(&str) -> bool| files.iter().all(|file| holds(file.path()));
    let is_bare = all(|path| paths::extension(path).is_empty());
    let are_documents = all(|path| by_name(path).is_some());
    let is_table = match (selection.tree.kind, files.iter().find(|file| file.size() > 0)) {
        _ if all(is_media) => false,
        _ if (is_bare || are_documents) && all(is_named_as_part) => true,
        (Kind::Matches { .. }, _) => is_bare || are_documents,
        (Kind::Archive, _) if files.len() == 1 => true,
        (Kind::Archive, _) if are_documents => {
            return Err(selection.doubt(format_args!(
                "a member such as {} may be one record or hold many; give --blobs for a record of each, or --from {}",
                files[0].path(),
                by_name(files[0].path()).map_or("", |format| format.name)
            )));
        }
        // Hive, Trino and Impala give their Parquet files no extension.
        (_, Some(first)) if is_bare => first.head(&selection.options.cancel)?.starts_with(b"PAR1"),
        _ => false,
    };
    Ok(is_table.then_some(PartKind::Any))
}

/// Whether these `.json` files hold many records each, and are not documents or settings.
fn are_json_parts(files: &[&File], selection: &Selection) -> Result<bool> {
    let Some(largest) = files.iter().max_by_key(|file| file.size()) else { return Ok(false) };
    let is_telling = |path: &str| is_named_as_part(path) || paths::uncompressed(path) != path;
    if files.iter().all(|file| is_telling(file.path()) || splits::is_named(file.name())) {
        return Ok(true);
    }
    let head = largest.head(&selection.options.cancel)?;
    let text = head.strip_prefix(crate::syntax::BOM).unwrap_or(&head).trim_ascii();
    let is_array_of_objects =
        text.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii().starts_with(b"{"));
    Ok(is_array_of_objects
        || (text.starts_with(b"{") && memchr::memmem::find(text, b"\n{").is_some()))
}

fn are_all_tables(files: &[File]) -> bool {
    files.iter().all(|file| record_kind(file.path()).is_some() || is_code(file.path()))
}

/// The kind among the [`RECORD_FORMATS`] that the name suggests, if any.
pub fn record_kind(path: &str) -> Option<&'static str> {
    let format = by_name(path)?.name;
    RECORD_FORMATS.iter().find(|(name, _)| *name == format).map(|&(_, kind)| kind)
}

fn is_code(path: &str) -> bool {
    CODE.contains(&paths::extension(path).as_str())
}

/// Whether the name is one that Spark, Hadoop, Dask, Arrow or the Hub gives to a part of a table.
pub fn is_named_as_part(path: &str) -> bool {
    let name = paths::split(path).1;
    name.starts_with("part-") || name.starts_with("part.") || numbered::parse(name).is_some()
}
