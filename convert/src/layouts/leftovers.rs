//! The files that systems and tools leave beside data, and that are never data themselves.

use super::media::is_media;
use super::selection::{Selection, is_included};
use crate::detect::by_name;
use crate::tree::{File, Kind, paths};

/// The names, in lower case, of what desktops and tools make by themselves.
const SYSTEM_NAMES: [&str; 9] = [
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "icon\r",
    "__macosx",
    "__pycache__",
    "$recycle.bin",
    "system volume information",
    "@eadir",
];
const MARKERS: [&str; 5] =
    ["_success", "_metadata", "_common_metadata", "_started_", "_committed_"];
const DESCRIPTIONS: [&str; 3] = ["dataset_info.json", "dataset_infos.json", "dataset_dict.json"];
const NOTES: [&str; 6] = ["readme", "license", "licence", "notice", "changelog", "citation"];

/// Leaves out the hidden files alone, for `--blobs`.
pub fn leave_out_hidden(selection: &mut Selection) {
    let options = selection.options;
    let wants_hidden = options.include.iter().any(|pattern| paths::is_hidden(pattern.as_str()));
    let is_named = selection.tree.kind == Kind::Named;
    let is_hidden = |path: &str| paths::is_hidden(path) || path.starts_with("__MACOSX/");
    selection.leave_out(|file| {
        (is_hidden(file.path()) && !wants_hidden && !is_named).then_some("hidden file")
    });
}

/// Leaves out all leftovers, except those that the user has asked for by their names.
pub fn leave_out(selection: &mut Selection) {
    let (options, kind) = (selection.options, selection.tree.kind);
    let is_private = |name: &str| name.starts_with(['.', '_']);
    let asks_for_private = options.include.iter().any(|p| p.as_str().split('/').any(is_private));
    let is_asked_for = |file: &File| asks_for_private && is_included(file.path(), options);
    let is_left = |file: &File| litter(file.path(), kind).or(working(file.path(), kind)).is_some();
    // If a glob or a list has only such files, then those are what the user means.
    if !selection.tree.is_whole() && selection.files.iter().all(is_left) {
        return;
    }
    selection.leave_out(|file| litter(file.path(), kind).filter(|_| !is_asked_for(file)));
    selection.leave_out_loudly(|file| working(file.path(), kind).filter(|_| !is_asked_for(file)));
}

/// What kind of file this is, if nobody would take it for data.
fn litter(path: &str, kind: Kind) -> Option<&'static str> {
    let path = path.to_ascii_lowercase();
    let name = paths::split(&path).1;
    if MARKERS.iter().any(|marker| name.starts_with(marker)) && !is_media(name)
        || name.ends_with("_$folder$")
    {
        Some("marker")
    } else if paths::is_hidden(&path)
        && (kind != Kind::Named || name.starts_with("._") || name.ends_with(".crc"))
    {
        Some("hidden file")
    } else if path.split('/').any(|part| SYSTEM_NAMES.contains(&part)) {
        Some("system file")
    } else if is_map_cache(name) {
        Some("cache file")
    } else {
        is_checksum(name).then_some("checksum file")
    }
}

/// Whether the file is in the works, as Spark, Hive and pyarrow take those to be that start with `_`.
fn working(path: &str, kind: Kind) -> Option<&'static str> {
    let (folder, name) = paths::split(path);
    let is_working_folder = |name: &str| name.starts_with('_') && !name.contains('=');
    // Cameras and YouTube give names that start with `_`, and no tool leaves pictures behind so.
    let is_working_file = name.starts_with('_') && !is_media(name) && kind != Kind::Named;
    let is_unfinished =
        ["~$", "#"].iter().any(|start| name.starts_with(start) && by_name(name).is_some())
            || [".tmp", ".crdownload", ".incomplete", ".inprogress", "._COPYING_", "~"]
                .iter()
                .any(|end| name.ends_with(end));
    (folder.split('/').any(is_working_folder) || is_working_file || is_unfinished)
        .then_some("working file")
}

fn is_checksum(name: &str) -> bool {
    let (stem, extension) = (name.split('.').next().unwrap_or_default(), paths::extension(name));
    ["crc", "md5", "sha1", "sha256", "sha512"].contains(&extension.as_str())
        || is_prose(&extension)
            && ["md5sums", "sha1sums", "sha256sums", "checksums"].contains(&stem)
}

fn is_prose(extension: &str) -> bool {
    ["", "md", "txt", "rst", "cff"].contains(&extension)
}

/// Whether this is where `datasets` keeps the result of a `map` or a `filter`.
fn is_map_cache(name: &str) -> bool {
    let rest = name.strip_prefix("cache-").filter(|_| name.ends_with(".arrow"));
    rest.is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == 16)
}

/// Whether the file describes a dataset, as a README or a licence does.
pub fn is_description(path: &str) -> bool {
    let name = paths::split(path).1.to_ascii_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    DESCRIPTIONS.contains(&name.as_str())
        || is_prose(&paths::extension(&name)) && NOTES.contains(&stem)
}

/// The noun for a file that a layout's own metadata does not list: `otherwise`, unless it is a
/// leftover or a description.
pub fn kind_of_unlisted(path: &str, otherwise: &'static str) -> &'static str {
    litter(path, Kind::Folder)
        .or(is_description(path).then_some("description"))
        .unwrap_or(otherwise)
}

/// Whether all that the folder at `path` may hold is left over.
pub fn is_leftover_folder(path: &str) -> bool {
    let inside = format!("{path}/file");
    litter(&inside, Kind::Folder).or(working(&inside, Kind::Folder)).is_some()
}
