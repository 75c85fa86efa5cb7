//! What a finished conversion has written.

use std::path::PathBuf;

use recshard::{Digest, Encoding, Protection, ShardInfo};

use super::shrink::Shrunk;
use crate::event::Warning;

/// The result of [`convert`](crate::convert).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The encoding of the records.
    pub encoding: Encoding,
    /// The one dataset, or those of a split in the order of their shares.
    pub datasets: Vec<Written>,
    /// What the inputs were taken for, such as `jsonl (gzip)`, without repeats.
    pub formats: Vec<String>,
    /// How many bad rows were left out.
    pub skipped_rows: u64,
    /// What became of the images that this run has read, if they were to be shrunk.
    pub shrunk: Option<Shrunk>,
    /// Whether an earlier run had published all this, so that nothing was changed. That run was
    /// one with [`resume`](crate::Options::resume), or an append that did not finish.
    pub was_finished: bool,
    /// If all the inputs are datasets, the digest that they and the output were found to share.
    pub unchanged_digest: Option<Digest>,
}

/// One dataset that was created or appended to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The dataset's name in a split, or `None` if there is no split.
    pub split: Option<String>,
    /// The dataset's folder.
    pub path: PathBuf,
    /// The shards that it gained.
    pub shards: Vec<ShardInfo>,
    /// Whether an earlier run had published those shards.
    pub was_finished: bool,
    /// What its parity covers, if [`parity`](crate::Options::parity) was asked for.
    pub protection: Option<Protection>,
}

impl Written {
    /// How many records it gained.
    pub fn records(&self) -> u64 {
        self.shards.iter().map(|shard| shard.records).sum()
    }

    /// A warning if some of the new shards are empty, or too large for the parity.
    pub fn warning(&self) -> Option<Warning> {
        match self.records() {
            0 => Some(Warning(format!("{}: there are no records", self.path.display()))),
            records if records < self.shards.len() as u64 => Some(Warning(
                "there are fewer records than shards, so some shards are empty".into(),
            )),
            _ => self.protection.as_ref()?.warning().map(Warning),
        }
    }
}
