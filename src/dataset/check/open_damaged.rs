//! Opens whatever is left of a dataset, for validation and repair.

use std::path::Path;

use crate::dataset::publish::staging::is_journal;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::discover::{
    Contents, ShardFile, discover, shards_in, with_missing_shards,
};
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::names::STAGING;

pub(super) struct DamagedDataset {
    pub dataset: StoredDataset,
    /// Why the folder's manifest could not be used.
    pub manifest_fault: Option<Error>,
    /// Whether a writer stopped before it had sealed all its shards.
    pub is_unfinished: bool,
}

impl OpenOptions {
    /// These options, set to read around damage and to look for every fault. They use no cache,
    /// which could hide damage to the stored shards.
    pub(super) fn tolerant(&self) -> Self {
        Self { skip_damaged: true, thorough: true, cache: None, ..self.clone() }
    }

    /// Like [`tolerant`](Self::tolerant), and parity hides no damage.
    pub(super) fn as_stored(&self) -> Self {
        Self { ignores_parity: true, ..self.tolerant() }
    }
}

impl DamagedDataset {
    pub(super) fn of(dataset: StoredDataset) -> Self {
        Self { dataset, manifest_fault: None, is_unfinished: false }
    }

    pub(super) fn open(paths: &[impl AsRef<Path>], options: &OpenOptions) -> Result<Self> {
        let options = options.tolerant();
        let [path] = paths else {
            let locations = paths.iter().map(|path| options.locate(path)).collect::<Result<_>>()?;
            return options.open_locations(locations).map(Self::of);
        };
        let location = options.locate(path)?;
        let (folder, fault) = match discover(&location)? {
            Contents::Unlisted { folder, fault } => (folder, fault),
            contents => return options.open_contents(&location, contents).map(Self::of),
        };
        let fault = match options.open_from_parity(&folder)? {
            Ok(dataset) => {
                return Ok(Self { dataset, manifest_fault: Some(fault), is_unfinished: false });
            }
            Err(refusal) => refusal.explain(fault),
        };
        let staging = folder.join(STAGING);
        let (named, staged) = (shards_in(&folder)?, shards_in(&staging).unwrap_or_default());
        let is_unfinished =
            staging.list().is_ok_and(|names| !names.iter().any(|name| is_journal(name)));
        // A writer that was killed while renaming has the rest of its shards still staged.
        let files = if staged.is_empty() {
            with_missing_shards(named)
        } else {
            let locations = named.into_iter().chain(staged);
            locations.map(|location| ShardFile { location, absence: None }).collect()
        };
        let dataset = options.open_files(location.to_string(), files)?;
        Ok(Self { dataset, manifest_fault: Some(fault), is_unfinished })
    }
}
