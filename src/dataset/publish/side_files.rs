//! Keeps a folder's side files in step with its manifest.

use super::kept;
use crate::dataset::side_files::SideFiles;
use crate::error::Error;
use crate::parity::folder::Parity;
use crate::storage::location::Location;

/// Follows a manifest that was just published. Nothing believes a side file that stays outdated
/// after a failure here, and the next writer tries again.
pub(super) fn update(folder: &Location) {
    if let Ok(names) = folder.list() {
        let _ = kept::clear_outdated_among(folder, &names);
        let _ = SideFiles::among(folder, names).follow_manifest();
    }
}

/// Names `restore` in the `error` about a damaged manifest, if that would put it back.
pub(super) fn suggest_restore(folder: &Location, error: Error) -> Error {
    let has_copy = || matches!(Parity::find(folder).and_then(|all| all.manifest_copy()), Ok(Ok(_)));
    if error.is_corrupt() && has_copy() { error.restorable() } else { error }
}
