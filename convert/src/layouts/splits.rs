//! Tells from its path which split, such as `train` or `test`, a file belongs to, and marks the rows
//! where there are several.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::numbered;
use super::plan::{Constant, Input, Plan};
use crate::tree::paths;

/// The words that name a split on the Hugging Face Hub.
const WORDS: [&str; 10] = [
    "train",
    "training",
    "validation",
    "valid",
    "val",
    "dev",
    "test",
    "testing",
    "eval",
    "evaluation",
];

fn is_word(name: &str) -> bool {
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}

/// The word for a split in a name such as `wiki_train2`, `WikiTrain` or `trainset`. A `key=value` folder
/// has none.
fn word_in(name: &str) -> Option<&str> {
    let pieces = name.split(|c: char| "-._ ".contains(c) || c.is_ascii_digit());
    let in_camel_case = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let words = pieces.flat_map(|piece| piece.as_bytes().chunk_by(in_camel_case));
    let mut words =
        words.filter_map(|word| str::from_utf8(word.strip_suffix(b"set").unwrap_or(word)).ok());
    words.find(|word| is_word(word) && !name.contains('='))
}

/// Whether a folder of the path, or the file's name, names a split.
pub fn is_named(path: &str) -> bool {
    path.split('/').any(|name| word_in(name).is_some())
}

/// The split that a folder or an archive is named for, as a whole.
pub fn of_root(root: &Path) -> Option<Arc<str>> {
    let root = recshard::internal::without_revision(root);
    let name = root.file_name()?.to_str()?;
    let name = stem(name);
    word_in(name).map(|word| if is_training(word) { word } else { name }.into())
}

/// A file's name without its extensions and its number.
fn stem(name: &str) -> &str {
    let name = numbered::parse(name).map_or(name, |numbering| numbering.stem);
    let name = paths::uncompressed(name);
    let name = name
        .rsplit_once('.')
        .filter(|(_, last)| word_in(last).is_none())
        .map_or(name, |(stem, _)| stem);
    let words = name.trim_end_matches(|c: char| "-._ ".contains(c) || c.is_ascii_digit());
    // The year in `test2014` is no number of a part.
    let is_year = name[words.len()..].parse().is_ok_and(|year: u32| (1990..2100).contains(&year));
    if is_year { name } else { words }
}

fn is_training(word: &str) -> bool {
    word.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("train"))
}

/// The name in `path` that tells its split, and the word in that name. A name that is such a word and
/// nothing else counts before others, so that `human_eval/train.csv` is `train`.
fn telling_name(path: &str) -> Option<(&str, &str)> {
    let (folder, name) = paths::split(path);
    let names = || folder.split('/').chain([stem(name)]);
    let name = names()
        .find(|name| is_word(name))
        .or_else(|| names().rfind(|name| word_in(name).is_some()))?;
    Some((name, word_in(name)?))
}

/// The split of each file, where its path names one. Files that are held out keep their whole names
/// if they share a word, as `test_easy` and `test_hard` do.
pub fn of_paths<'a>(
    all: impl Iterator<Item = &'a str> + Clone,
    is_hub: bool,
) -> Vec<Option<Arc<str>>> {
    let mut names_of = HashMap::<&str, BTreeSet<&str>>::new();
    for (name, word) in all.clone().filter_map(telling_name) {
        names_of.entry(word).or_default().insert(name);
    }
    // The Hub's own parts spell out any split, as in `unsupervised-00000-of-00001.parquet`.
    let numbered_stem = |path: &'a str| Some(numbered::parse(paths::split(path).1)?.stem);
    let stems_are_splits = is_hub || all.clone().filter_map(numbered_stem).any(is_word);
    let mut known = HashMap::new();
    let split_of = |path| {
        let split = match telling_name(path) {
            Some((name, word)) if names_of[word].len() > 1 && !is_training(word) => name,
            Some((_, word)) => word,
            None => numbered_stem(path).filter(|_| stems_are_splits)?,
        };
        Some(Arc::clone(known.entry(split).or_insert_with(|| Arc::from(split))))
    };
    all.map(split_of).collect()
}

/// Gives each row the column `split`, if the inputs are of more than one or may meet others that are.
pub fn add_column(plan: &mut Plan, has_others: bool) {
    let splits = plan.inputs.iter_mut().flat_map(Input::splits_mut);
    let splits = BTreeSet::from_iter(splits.map(|split| split.as_deref()));
    if splits.len() < 2 && !(has_others && splits.iter().any(Option::is_some)) {
        return;
    }
    for input in &mut plan.inputs {
        match input {
            Input::Part(part, _) if part.columns.iter().all(|(name, _)| name != "split") => {
                let split = part.split.as_deref().map(|split| Constant::Text(split.into()));
                part.columns.push(("split".into(), split.unwrap_or(Constant::Null)));
            }
            Input::Files(files, _) => files.marks_splits = true,
            _ => {}
        }
    }
}
