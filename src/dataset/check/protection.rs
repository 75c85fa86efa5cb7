//! Tells what a dataset's parity protects.

use std::sync::Arc;

use crate::dataset::read::StoredDataset;
use crate::error::Result;
use crate::format::manifest::ShardInfo;
use crate::format::parity::PARTS;
use crate::parity::discover::Parity;
use crate::parity::set::Set;
use crate::parity::share::ParityShare;

/// What a dataset's parity can give back, as long as the parity itself is whole.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Protection {
    /// The share that was asked for.
    pub share: ParityShare,
    /// The size of the parity's files.
    pub bytes: u64,
    /// The most bytes that can be rebuilt. Scattered damage must stay well below this.
    pub max_loss: u64,
    /// The protected shards that are too large to be rebuilt if all of one is lost.
    pub oversized: Vec<String>,
    /// The shards that have no parity, since their append was interrupted or could not write it.
    pub unprotected: Vec<String>,
}

impl Protection {
    /// Says what the loss of a whole shard would cost, if the parity cannot make up for each.
    pub fn warning(&self) -> Option<String> {
        let (first, count) = (self.oversized.first()?, self.oversized.len());
        let others = if count > 1 { format!(" and {} more are", count - 1) } else { " is".into() };
        Some(format!(
            "the shard {first:?}{others} larger than the parity, which can undo damage to such a \
             shard but not its loss; for that, use more shards or a larger share than {}",
            self.share
        ))
    }

    /// `None` if there are no `sets`.
    pub(super) fn of(sets: &[Arc<Set>], shards: &[ShardInfo]) -> Option<Self> {
        let headers = || sets.iter().map(|set| set.layout.header);
        let mut protection = Self {
            share: ParityShare(headers().map(|header| header.share).min()?),
            bytes: sets.iter().map(|set| PARTS as u64 * set.layout.part_size()).sum(),
            max_loss: headers().map(|header| header.capacity()).sum(),
            oversized: Vec::new(),
            unprotected: Vec::new(),
        };
        let mut capacities = vec![None; shards.len()];
        for header in headers().rev() {
            capacities[header.shards()].fill(Some(header.capacity()));
        }
        for (shard, capacity) in shards.iter().zip(capacities) {
            match capacity {
                None => protection.unprotected.push(shard.name.clone()),
                Some(most) if shard.bytes > most => protection.oversized.push(shard.name.clone()),
                Some(_) => {}
            }
        }
        Some(protection)
    }
}

impl StoredDataset {
    /// What the dataset's [parity](crate::OpenOptions::protect) covers, or `None` if it has none.
    /// This lists the folder and reads the parity's headers, but does not check the parity.
    pub(crate) fn protection(&self) -> Result<Option<Protection>> {
        let Some(folder) = &self.catalog.folder else { return Ok(None) };
        Ok(Protection::of(&Parity::find(folder)?.sets_of(&self.catalog.manifest), self.shards()))
    }
}
