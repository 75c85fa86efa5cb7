//! Checks that the parts of a table are each there once: that a set `-of-N` is whole and alone, and
//! that no file lies beside its own compressed copy.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::selection::Selection;
use crate::error::Result;
use crate::tree::{File, Kind, paths};

/// What a name such as `train-00001-of-00004.parquet` says.
pub struct Numbering<'a> {
    pub stem: &'a str,
    number: u64,
    count: u64,
}

pub fn parse(name: &str) -> Option<Numbering<'_>> {
    let (before, after) = name.rsplit_once("-of-").or_else(|| name.rsplit_once("_of_"))?;
    let stem = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let count = after.split(|c: char| !c.is_ascii_digit()).next()?;
    let (number, count) = (before[stem.len()..].parse().ok()?, count.parse().ok()?);
    (number <= count).then(|| Numbering {
        stem: stem.trim_end_matches(['-', '.', '_']),
        number,
        count,
    })
}

/// The extension, less the number in a name such as `train.tfrecord-00000-of-00002`.
fn format_of(file: &File) -> String {
    paths::extension(file.name()).split(['-', '_']).next().unwrap_or_default().into()
}

pub fn check(selection: &mut Selection) -> Result<()> {
    check_twins(selection)?;
    if selection.files.len() > 1 || selection.tree.kind != Kind::Named {
        check_alone(selection)?;
        if !selection.options.partial {
            check_whole(selection)?;
        }
    }
    Ok(())
}

fn check_twins(selection: &mut Selection) -> Result<()> {
    let mut seen = HashMap::new();
    let twins = selection.files.iter().find_map(|file| {
        let earlier = seen.insert(paths::uncompressed(file.path()), file.path())?;
        (earlier != file.path())
            .then(|| format!("{earlier} and {} may hold the same rows", file.path()))
    });
    match twins {
        Some(twins) if selection.tree.kind == Kind::Named => selection.warnings.push(twins),
        Some(twins) => {
            return Err(selection.doubt(format_args!(
                "{twins}; choose one with --include, or name both as inputs"
            )));
        }
        None => {}
    }
    Ok(())
}

fn check_alone(selection: &Selection) -> Result<()> {
    let (mut counts, mut numbers) = (HashMap::new(), HashMap::new());
    for file in &selection.files {
        let Some(Numbering { stem, number, count }) = parse(file.name()) else { continue };
        let set = (paths::split(file.path()).0, stem, format_of(file));
        let &mut (first_count, first) = counts.entry(set.clone()).or_insert((count, file));
        let twin = numbers.insert((set, number), file).filter(|twin| twin.path() != file.path());
        if let Some(other) = twin.or((first_count != count).then_some(first)) {
            return Err(selection.doubt(format_args!(
                "{} and {} are of different sets of parts, so one set is left from an earlier write; \
                 delete it, or choose the other with --include",
                other.path(),
                file.path()
            )));
        }
    }
    Ok(())
}

/// A part that is there but was not chosen is no loss, since the user has left it out.
fn check_whole(selection: &Selection) -> Result<()> {
    let set_of = |file: &File| {
        let Numbering { stem, number, count } = parse(file.name())?;
        Some(((stem.to_owned(), count, format_of(file)), number))
    };
    let mut sets = BTreeMap::<_, BTreeMap<String, BTreeSet<u64>>>::new();
    for file in selection.tree.files() {
        if let Some((set, number)) = set_of(&file) {
            sets.entry(set)
                .or_default()
                .entry(paths::split(file.path()).0.into())
                .or_default()
                .insert(number);
        }
    }
    let mut checked = BTreeSet::new();
    for file in &selection.files {
        let (Some((set, _)), folder) = (set_of(file), paths::split(file.path()).0) else {
            continue;
        };
        let (count, folders) = (set.1, &sets[&set]);
        if !checked.insert((set, folder)) || first_absent(&folders[folder], count).is_none() {
            continue;
        }
        // A large set may be spread over folders, each part in one of them.
        let all = BTreeSet::from_iter(folders.values().flatten().copied());
        let is_spread = folders.values().map(BTreeSet::len).sum::<usize>() == all.len();
        let present = if is_spread { &all } else { &folders[folder] };
        if let Some(absent) = first_absent(present, count) {
            return Err(selection.refusal(format_args!(
                "{} is of a set of {count} parts, but only {} are here, and number {absent} is missing; \
                 fetch the others, or give --partial",
                file.path(),
                present.len()
            )));
        }
    }
    Ok(())
}

/// The first number that a set of `count` parts lacks. It may count from 0 or from 1.
fn first_absent(numbers: &BTreeSet<u64>, count: u64) -> Option<u64> {
    let first = u64::from(numbers.contains(&count) && !numbers.contains(&0));
    (first..count.saturating_add(first)).find(|number| !numbers.contains(number))
}
