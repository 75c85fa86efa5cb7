//! The folders that Hugging Face's `save_to_disk` writes. `state.json` lists the files of a dataset,
//! and `dataset_dict.json` the splits that are current.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::plan::{Claim, Part};
use super::selection::Selection;
use super::{card, leftovers, splits};
use crate::error::{Error, Result};
use crate::tree::{File, paths};

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: String,
}

#[derive(Deserialize)]
struct Dict {
    splits: Vec<String>,
}

pub fn claim(selection: &mut Selection) -> Result<Option<Claim>> {
    let (tree, cancel) = (Arc::clone(&selection.tree), &selection.options.cancel);
    let beside = |file: &File, name| tree.find(&paths::join(paths::split(file.path()).0, name));
    let is_state = |file: &File| {
        file.name() == "state.json"
            && !paths::is_hidden(file.path())
            && beside(file, "dataset_info.json").is_some()
    };
    // Each dataset, or each dict of them, is a subset. The datasets that are named as splits are one.
    let mut subsets = BTreeMap::<String, Vec<(File, Option<Arc<str>>)>>::new();
    for dict in tree.files().filter(|file| file.name() == "dataset_dict.json") {
        let (folder, mut states) = (paths::split(dict.path()).0, Vec::new());
        for split in dict.read_json::<Dict>("the list of a saved dataset's splits", cancel)?.splits
        {
            match tree.find(&paths::resolve(folder, &format!("{split}/state.json"))) {
                Some(state) => states.push((state, Some(split.into()))),
                None if tree.is_whole() && selection.options.include.is_empty() => {
                    let problem = format!("it lists the split {split}, which is missing");
                    return Err(Error::data(format!(
                        "{dict}: {problem}; get a fresh copy, or see --include"
                    )));
                }
                None => {}
            }
        }
        subsets.insert(folder.into(), states);
    }
    for state in tree.files().filter(is_state) {
        let folder = paths::split(state.path()).0;
        let (parent, name) = paths::split(folder);
        if folder.is_empty() || tree.find(&paths::join(parent, "dataset_dict.json")).is_none() {
            let split = splits::is_named(name).then(|| name.into());
            let subset = if split.is_some() { parent } else { folder };
            subsets.entry(subset.into()).or_default().push((state.clone(), split));
        }
    }
    let is_chosen = |(state, _): &(File, _)| {
        let folder = paths::split(state.path()).0;
        selection.files.iter().any(|file| paths::split(file.path()).0 == folder)
    };
    subsets.retain(|_, states| states.iter().any(is_chosen));
    let has_arrow = selection.files.iter().any(|file| file.name().ends_with(".arrow"));
    if subsets.is_empty() || !(has_arrow || tree.is_whole()) {
        return Ok(None);
    }
    let names =
        Vec::from_iter(subsets.keys().map(|name| if name.is_empty() { "default" } else { name }));
    let chosen = card::choose_subset(selection, &names, None)?;
    let mut parts = Vec::new();
    for (state, split) in subsets.values().nth(chosen).into_iter().flatten() {
        let files = state.read_json::<State>("the state of a saved dataset", cancel)?.files;
        let folder = paths::split(state.path()).0;
        let listed =
            Vec::from_iter(files.iter().map(|file| paths::resolve(folder, &file.filename)));
        let files = selection.take_listed(state, listed.iter().map(String::as_str))?;
        parts.extend(
            files
                .into_iter()
                .flatten()
                .map(|file| Part { split: split.clone(), ..Part::new(file) }),
        );
    }
    let others = if subsets.len() > 1 { "other subset file" } else { "unlisted file" };
    let kind_of = |file: &File| {
        if is_state(file) {
            "description"
        } else {
            leftovers::kind_of_unlisted(file.path(), others)
        }
    };
    selection.leave_out_loudly(|file| Some(kind_of(file)).filter(|&kind| kind == "unlisted file"));
    selection.leave_out(|file| Some(kind_of(file)));
    Ok(Some(Claim::Parts("a saved Hugging Face dataset", parts)))
}
