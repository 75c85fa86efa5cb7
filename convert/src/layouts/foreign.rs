//! Recognises the tables and stores that cannot be read, so that their files are not taken for data.

use super::plan::Claim;
use super::selection::Selection;
use super::{leftovers, media, parts};
use crate::error::{Error, Result};
use crate::formats::foreign::Store;
use crate::tree::{File, Kind, paths};

const EXPORT: &str = "only its metadata tells which rows are current, and that is not read; \
                      export it as Parquet, or store its files with --blobs";

/// Claims nothing, and fails for a tree that holds such a table or store.
pub fn refuse(selection: &mut Selection) -> Result<Option<Claim>> {
    refuse_tables(selection)?;
    if selection.options.format.is_none() && !selection.options.labels {
        refuse_stores(selection)?;
    }
    Ok(None)
}

fn refuse_tables(selection: &Selection) -> Result<()> {
    for file in selection.tree.files() {
        let (folder, name) = paths::split(file.path());
        let is_iceberg = name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
        let kind = if is_iceberg && paths::split(folder).1 == "metadata" {
            "an Iceberg"
        } else if folder.split('/').any(|part| part == ".hoodie") {
            "a Hudi"
        } else {
            continue;
        };
        return Err(
            selection.refusal(format_args!("this is {kind} table ({}): {EXPORT}", file.path()))
        );
    }
    Ok(())
}

fn refuse_stores(selection: &Selection) -> Result<()> {
    let is_data = |file: &&File| {
        leftovers::kind_of_unlisted(file.path(), "").is_empty()
            && !leftovers::is_leftover_folder(paths::split(file.path()).0)
    };
    let files = || selection.files.iter().filter(is_data);
    if let Some((file, store)) = files().find_map(|file| Some((file, Store::by_name(file.name())?)))
    {
        return Err(refusal(file, store, selection));
    }
    // Of the files whose names say nothing, the first stands for the rest.
    let is_unknown =
        |file: &&File| parts::record_kind(file.path()).is_none() && !media::is_media(file.path());
    let Some(file) = files().find(is_unknown) else { return Ok(()) };
    let is_bag = file.name().ends_with(".bag");
    if is_bag || selection.tree.is_whole() || selection.files.len() > 1 {
        // A file that cannot be opened is reported when it is read.
        let head = file.head(&selection.options.cancel).unwrap_or_default();
        // Bagz without compression has the extension of ROS's recordings.
        let bagz = (is_bag && !head.starts_with(b"#ROSBAG")).then_some(Store::Bagz);
        if let Some(store) = Store::by_content(&head).or(bagz) {
            return Err(refusal(file, store, selection));
        }
    }
    Ok(())
}

fn refusal(file: &File, store: Store, selection: &Selection) -> Error {
    let (tree, location) = (&selection.tree, file.location());
    let folder = location.parent().filter(|folder| !folder.as_os_str().is_empty());
    let (store, path) = match (store, folder) {
        (Store::Lmdb, _) if file.name().ends_with(".mdb") => {
            (store, folder.unwrap_or(".".as_ref()))
        }
        // The files in `data` may hold rows that were deleted, so the dataset above is what to read.
        (Store::LanceFile, Some(data))
            if data.ends_with("data")
                && (!tree.is_whole() || tree.has_path(|path| path.contains("_versions/"))) =>
        {
            (Store::Lance, data.parent().unwrap_or(data))
        }
        _ => (store, location.as_path()),
    };
    let others = if selection.files.len() > 1 { "see --include and --blobs, or " } else { "" };
    // Python's readers take a local path, so the recipe is for a copy in the current folder.
    let (first, local) = match tree.kind == Kind::Archive || tree.is_remote() {
        true => ("copy it into this folder and ", path.file_name().unwrap_or_default()),
        false => ("", path.as_os_str()),
    };
    let recipe = store.recipe(&local.to_string_lossy());
    Error::data(format!(
        "{}: this is {store}, which is not read; {others}{first}{recipe}",
        path.display()
    ))
}
