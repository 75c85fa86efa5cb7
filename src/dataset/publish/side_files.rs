//! Keeps a folder's side files in step with its manifest.

use std::collections::HashSet;

use super::kept;
use crate::error::{Error, Result};
use crate::format::length_index::Subject;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{MANIFEST, is_side_file};
use crate::format::parity::is_parity_file;
use crate::parity::folder::Parity;
use crate::storage::location::Location;

/// Follows a manifest that was just published. Nothing believes a side file that stays outdated
/// after a failure here, and the next writer tries again.
pub(super) fn update(folder: &Location) {
    if let Ok(names) = folder.list() {
        let _ = kept::clear_outdated_among(folder, &names);
        let _ = update_parity_and_lengths(folder, names);
    }
}

fn update_parity_and_lengths(folder: &Location, names: Vec<String>) -> Result<()> {
    let has_parity = names.iter().any(|name| is_parity_file(name));
    if !has_parity && !names.iter().any(|name| is_side_file(name)) {
        return Ok(());
    }
    // The manifest is read after the listing, so that it is no older than any of the files.
    let bytes = folder.join(MANIFEST).read(MAX_MANIFEST_SIZE)?;
    let manifest = Manifest::parse(&bytes)?;
    let removed = folder.remove(&stale_lengths(&names, &manifest));
    if has_parity {
        Parity::among(folder, Some(names))?.follow_manifest(&bytes, &manifest)?;
    }
    removed
}

/// The side files of lengths whose shards `manifest` does not list, and the totals of each field that
/// has no other.
fn stale_lengths(names: &[String], manifest: &Manifest) -> Vec<String> {
    let listed = HashSet::<_>::from_iter(manifest.identities());
    let files = || names.iter().filter_map(|name| Some((name, Subject::from_file_name(name)?)));
    let is_listed = |subject: &Subject| listed.contains(&subject.shard);
    let fields: HashSet<_> = files()
        .filter(|(_, subject)| is_listed(subject))
        .map(|(_, subject)| subject.field)
        .collect();
    let is_useful =
        |s: &Subject| if s.is_totals() { fields.contains(&s.field) } else { is_listed(s) };
    files().filter(|(_, subject)| !is_useful(subject)).map(|(name, _)| name.clone()).collect()
}

/// Names `restore` in the `error` about a damaged manifest, if that would put it back.
pub(super) fn suggest_restore(folder: &Location, error: Error) -> Error {
    let has_copy = || matches!(Parity::find(folder).and_then(|all| all.manifest_copy()), Ok(Ok(_)));
    if error.is_corrupt() && has_copy() { error.restorable() } else { error }
}
