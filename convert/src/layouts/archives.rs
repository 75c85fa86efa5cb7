//! Tells the archives that hold a tree from the tars that are WebDatasets, and puts the parts of each
//! such tree in its archive's place.

use std::sync::Arc;

use super::parts::record_kind;
use super::plan::{Input, Part, Plan};
use crate::detect::{self, Content, by_name};
use crate::error::Result;
use crate::formats::region::TempFiles;
use crate::formats::webdataset;
use crate::input::{Format, Source};
use crate::options::Options;
use crate::tree::{File, Tree, archive, paths};

/// Whether the name is that of a ZIP or a tar.
pub fn may_be_archive(file: &File) -> bool {
    let is_zip =
        file.name().rsplit_once('.').is_some_and(|(_, last)| last.eq_ignore_ascii_case("zip"));
    is_zip || record_kind(file.path()) == Some(webdataset::FORMAT.name)
}

/// Whether `source`, which was taken for `format`, is a tar of a folder and not a WebDataset. Only its
/// first members are looked at.
pub fn holds_tree(source: &mut Source, format: &Format, options: &Options) -> Result<bool> {
    Ok(look_into(source, format, options)? == Tar::Tree)
}

#[derive(PartialEq, Eq)]
enum Tar {
    Tree,
    WebDataset,
    /// Its first members are a sample each, but a later one may be a table or metadata.
    Unknown,
}

fn look_into(source: &mut Source, format: &Format, options: &Options) -> Result<Tar> {
    let Options { labels, blobs, include, subset, .. } = options;
    if format.name != webdataset::FORMAT.name || options.format.as_deref() == Some(format.name) {
        return Ok(Tar::WebDataset);
    } else if *labels
        || *blobs
        || !include.is_empty()
        || subset.is_some()
        || options.format.is_some()
    {
        return Ok(Tar::Tree);
    }
    let names = archive::first_tar_names(source)?;
    let names = Vec::from_iter(names.iter().filter(|name| !paths::split(name).1.starts_with('.')));
    let key = |name: &'_ str| webdataset::split_name(name).map(|(key, _)| key.to_owned());
    let is_sample = |pair: &[&String]| {
        key(pair[0]).is_some()
            && key(pair[0]) == key(pair[1])
            && !pair.iter().all(|name| belongs_to_tree(name))
            && !super::megatron::is_pair(pair[0], pair[1])
    };
    Ok(if names.windows(2).any(is_sample) {
        Tar::WebDataset
    } else if names.iter().any(|name| belongs_to_tree(name)) {
        Tar::Tree
    } else {
        Tar::Unknown
    })
}

fn belongs_to_tree(path: &str) -> bool {
    webdataset::is_no_sample(path)
        || path.ends_with(".idx")
        || super::megatron::is_named_as_tokens(path)
        || super::litdata::is_shard(paths::split(path).1)
        || crate::formats::foreign::Store::by_name(paths::split(path).1).is_some()
        || super::parts::is_named_as_part(path) && !super::media::is_media(path)
}

/// Replaces each archive among the parts with what it holds, and returns whether some are left.
///
/// An archive that is remote or compressed must be copied for that. So that many of them do not fill
/// the disk, all but the first are left until they are read, unless they hold tables that share types.
pub fn expand(
    plan: &mut Plan,
    options: &Options,
    add_tree: fn(&mut Plan, Tree, &Options) -> Result<()>,
) -> Result<bool> {
    let (inputs, temp_files) = (std::mem::take(&mut plan.inputs), TempFiles::default());
    let (is_alone, mut reported) = (inputs.len() == 1, None);
    let (mut may_copy, mut expects_archive, mut has_webdataset) = (true, true, false);
    let mut are_some_left = false;
    for input in inputs {
        let mut tree = None;
        if let Some(Part { file, decoder: None, .. }) = input.part() {
            // A file with no telling name is looked into only if it may be one of a row of archives.
            let is_unnamed = by_name(file.path()).is_none() && !file.tree().is_remote();
            let is_tar = record_kind(file.path()) == Some(webdataset::FORMAT.name);
            if (may_be_archive(file) || is_unnamed && expects_archive)
                && !(is_tar && has_webdataset)
            {
                tree = open(file, is_alone, may_copy, options, &temp_files)?;
                has_webdataset |= tree.is_none() && is_tar;
                are_some_left |= tree.is_none() && !may_copy;
            }
            expects_archive = tree.is_some();
        }
        let (Some(tree), Input::Part(archive, origin)) = (tree, &input) else {
            plan.inputs.push(input);
            continue;
        };
        // What was left out beside the archives is still reported, once.
        if !origin.is_quiet() && !reported.as_ref().is_some_and(|last| Arc::ptr_eq(last, origin)) {
            plan.inputs.push(Input::Nothing(reported.insert(origin.clone()).clone()));
        }
        let first = plan.inputs.len();
        add_tree(plan, tree, options)?;
        let mut parts = plan.inputs[first..].iter().filter_map(Input::part);
        may_copy = parts.any(|part| by_name(part.file.path()).and_then(Format::family).is_some());
        for member in &mut plan.inputs[first..] {
            member.default_to_split(&archive.split);
            if let Input::Part(part, _) = member {
                part.partitions.splice(..0, archive.partitions.iter().cloned());
            }
        }
    }
    Ok(are_some_left)
}

/// The tree in `file`, if it is an archive that holds one and should be opened now.
fn open(
    file: &File,
    is_alone: bool,
    may_copy: bool,
    options: &Options,
    temp_files: &TempFiles,
) -> Result<Option<Tree>> {
    if file.is_stream() || (file.tree().is_remote() && !may_copy) {
        return Ok(None);
    }
    // What cannot be identified is reported when it is read, like any other bad input.
    let Ok((mut source, content)) = detect::identify(file.open(&options.cancel, &|_| {})?, options)
    else {
        return Ok(None);
    };
    let is_on_disk = source.path().is_some();
    let tar = match content {
        Content::Zip => Tar::Tree,
        Content::Records(format) => look_into(&mut source, format, options)?,
        Content::Empty => Tar::WebDataset,
    };
    let is_small = source.window().len() < archive::TAR_PREVIEW;
    let is_listed = match tar {
        Tar::Tree => is_on_disk || may_copy,
        // A large `.bin` may hide its `.idx` from the first look.
        Tar::Unknown
            if archive::first_tar_names(&mut source)?
                .last()
                .is_some_and(|name| name.ends_with(".bin")) =>
        {
            may_copy
        }
        Tar::Unknown => is_alone && (is_on_disk || is_small),
        Tar::WebDataset => false,
    };
    if !is_listed {
        return Ok(None);
    }
    match (tar, archive::list(source, Some(file), temp_files, &options.cancel)) {
        (Tar::Unknown, Ok(tree)) => Ok(tree.has_path(belongs_to_tree).then_some(tree)),
        // The reader of WebDatasets takes more kinds of tar, and says what is wrong with the others.
        (Tar::Unknown, Err(_)) => Ok(None),
        (_, tree) => tree.map(Some),
    }
}
