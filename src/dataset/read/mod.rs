//! Opens a stored dataset, and reads its records by number or by range. The catalog holds the
//! manifest and opens shards on first use. The public `Dataset` is in `view/`.

pub(crate) mod catalog;
pub(crate) mod describe;
pub(crate) mod discover;
mod get;
pub(crate) mod lengths;
pub(crate) mod mapped_copy;
pub(crate) mod open;
mod source;

use std::sync::Arc;

use self::catalog::Catalog;
use crate::pipeline::source::{Input, Locality};

/// The records of a dataset's folder or of some shard files. A clone shares the open shards.
#[derive(Clone)]
pub(crate) struct StoredDataset {
    pub(crate) catalog: Arc<Catalog>,
}

impl StoredDataset {
    /// The number of records, which includes any that are lost.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.catalog.ranges.total()
    }

    pub(crate) fn input(&self) -> Input {
        let policy = self.catalog.policy();
        Input {
            source: Arc::new(self.clone()),
            len: self.len(),
            record_size: self.catalog.record_size(),
            locality: Locality::Contiguous,
            policy,
            checks: policy.scan_checks(),
            is_whole_dataset: true,
            open_ends: self.catalog.open_ends.clone(),
        }
    }
}
