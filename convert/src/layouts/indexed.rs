//! The folders in which an `index.json` lists the shards, as Streaming and LitData write them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::plan::{Claim, Decoder, Part};
use super::selection::{Selection, is_included};
use super::{card, leftovers, splits};
use crate::error::{Error, Result};
use crate::tree::{File, Kind, paths};

const INDEX: &str = "index.json";

/// How one loader's folders are read.
pub struct Loader {
    /// The name of the layout, such as `a LitData dataset`.
    pub name: &'static str,
    /// The start of each of its indexes has one of these pairs of words, unlike any other `index.json`.
    pub marks: &'static [[&'static str; 2]],
    /// Whether a file is named as this loader names its shards.
    pub is_shard: fn(&str) -> bool,
    pub read_index: fn(&File, &mut Selection) -> Result<Vec<Shard>>,
}

/// The files that each hold one shard, from the folder of the index, with their decoders. A shard may
/// be there with compression, without it, or in both forms.
pub type Shard = Vec<(String, Option<Arc<dyn Decoder>>)>;

pub fn claim(selection: &mut Selection, loader: &Loader) -> Result<Option<Claim>> {
    let tree = Arc::clone(&selection.tree);
    let is_visible = |path: &str| !leftovers::is_leftover_folder(paths::split(path).0);
    let is_shard = |file: &File| {
        (loader.is_shard)(file.name()) && !paths::is_hidden(file.name()) && is_visible(file.path())
    };
    let mut indexes =
        Vec::from_iter(tree.files().filter(|file| file.name() == INDEX && is_visible(file.path())));
    indexes.sort_by_key(|index| index.path().len());
    let mut datasets = Vec::<(String, Vec<Part>)>::new();
    let mut listed = HashSet::new();
    if !indexes.is_empty() {
        let files = selection.files.clone();
        let chosen = HashSet::from_iter(files.iter().map(File::path));
        for index in indexes {
            // The index of a folder above has been merged from this one, or has left it out.
            let folder = paths::split(index.path()).0;
            if datasets.iter().any(|(outer, _)| is_within(folder, outer))
                || !has_marks(&index, loader, selection)?
            {
                continue;
            }
            let shards = (loader.read_index)(&index, selection)?;
            let parts = choose(&index, shards, &chosen, &mut listed, loader, selection)?;
            datasets.extend(parts.map(|parts| (folder.to_owned(), parts)));
        }
    }
    let is_orphan = |file: &&File| {
        is_shard(file) && !datasets.iter().any(|(folder, _)| is_within(file.path(), folder))
    };
    if let Some(orphan) =
        selection.files.iter().find(is_orphan).filter(|_| !selection.options.labels)
    {
        return Err(Error::data(format!(
            "{orphan}: this is a part of {}, but no {INDEX} beside it lists it; get that file or a \
             fresh copy of it, or see --include and --blobs",
            loader.name
        )));
    } else if datasets.is_empty() {
        return Ok(None);
    }
    let parts = join(datasets, selection)?;
    let taken = HashSet::<&str>::from_iter(parts.iter().map(|part| part.file.path()));
    selection.files.retain(|file| !taken.contains(file.path()) && file.name() != INDEX);
    let kind_of = |file: &File| match listed.contains(file.path()) {
        true => "other copy or subset file",
        false => leftovers::kind_of_unlisted(file.path(), "unlisted file"),
    };
    selection.leave_out_loudly(|file| Some(kind_of(file)).filter(|&kind| kind == "unlisted file"));
    selection.leave_out(|file| Some(kind_of(file)));
    Ok(Some(Claim::Parts(loader.name, parts)))
}

fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

fn has_marks(index: &File, loader: &Loader, selection: &Selection) -> Result<bool> {
    let head = index.head(&selection.options.cancel)?;
    let has = |word: &&str| memchr::memmem::find(&head, word.as_bytes()).is_some();
    Ok(loader.marks.iter().any(|pair| pair.iter().all(has)))
}

/// The parts of `index` that the user chose, or `None` if the user chose nothing of its dataset.
fn choose(
    index: &File,
    shards: Vec<Shard>,
    chosen: &HashSet<&str>,
    listed: &mut HashSet<String>,
    loader: &Loader,
    selection: &Selection,
) -> Result<Option<Vec<Part>>> {
    let (tree, options, folder) =
        (&selection.tree, selection.options, paths::split(index.path()).0);
    let (mut parts, mut absent, is_empty) = (Vec::new(), Vec::new(), shards.is_empty());
    for mut forms in shards {
        forms.iter_mut().for_each(|(path, _)| *path = paths::resolve(folder, path));
        listed.extend(forms.iter().map(|(path, _)| path.clone()));
        if let Some((path, decoder)) = forms.iter().find(|(path, _)| chosen.contains(path.as_str()))
        {
            parts.extend(
                tree.find(path).map(|file| Part { decoder: decoder.clone(), ..Part::new(file) }),
            );
        } else if forms.iter().all(|(path, _)| tree.find(path).is_none()) {
            absent.extend(forms.pop().map(|(path, _)| path));
        }
    }
    let has_index = chosen.contains(index.path());
    if parts.is_empty() && !has_index {
        return Ok(None);
    } else if parts.is_empty() && !is_empty && !tree.is_whole() {
        return Err(Error::usage(format!(
            "{index}: this is the index of {}; give the folder that has it and its shards",
            loader.name
        )));
    }
    // A glob may leave folders out, and one shard may be named alone.
    let folders =
        HashSet::<&str>::from_iter(parts.iter().map(|part| paths::split(part.file.path()).0));
    let is_alone = tree.kind == Kind::Named && chosen.len() == 1;
    let is_missing = |path: &&String| {
        (options.include.is_empty() || is_included(path, options))
            && (tree.is_whole() || !is_alone && folders.contains(paths::split(path).0))
    };
    match absent.iter().find(is_missing).filter(|_| !options.partial) {
        Some(path) => Err(Error::data(format!(
            "{index}: it lists {path}, which is missing; get a fresh copy, or give --partial"
        ))),
        None => Ok(Some(parts)),
    }
}

/// The parts of one subset. Datasets are of one subset if their folders differ only in the names of
/// splits, or in numbers such as parallel writers give them.
fn join(mut datasets: Vec<(String, Vec<Part>)>, selection: &mut Selection) -> Result<Vec<Part>> {
    datasets.sort_by(|(a, _), (b, _)| paths::compare(a, b));
    let mut subsets = BTreeMap::<String, Vec<Part>>::new();
    for (folder, parts) in datasets {
        let names_subset = |name: &&str| {
            !splits::is_named(name) && !name.bytes().all(|byte| byte.is_ascii_digit())
        };
        let name = Vec::from_iter(folder.split('/').filter(names_subset)).join("/");
        subsets
            .entry(if name.is_empty() { "default".into() } else { name })
            .or_default()
            .extend(parts);
    }
    let chosen =
        card::choose_subset(selection, &Vec::from_iter(subsets.keys().map(String::as_str)), None)?;
    let mut parts = subsets.into_values().nth(chosen).unwrap_or_default();
    let splits = splits::of_paths(parts.iter().map(|part| part.file.path()), false);
    parts.iter_mut().zip(splits).for_each(|(part, split)| part.split = split);
    Ok(parts)
}

/// Tells the user, once, that some values are pickles.
pub fn warn_of_pickles(selection: &mut Selection, which: &str) {
    let warning = format!("{which} pickles, which are stored as bytes and were not loaded");
    if !selection.warnings.contains(&warning) {
        selection.warnings.push(warning);
    }
}
