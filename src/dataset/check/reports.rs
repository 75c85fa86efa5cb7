//! What `validate`, `restore` and `protect` report, also as JSON with the keys that each command's
//! `--help` lists.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::dataset::read::StoredDataset;
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::format::parity::PARTS;
use crate::parity::folder::Parity;
use crate::parity::plan::ParityShare;
use crate::parity::set::Set;

/// The findings of [`OpenOptions::validate`](crate::OpenOptions::validate).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many records there should be, lost ones included.
    pub records: u64,
    /// How many of them cannot be read.
    pub lost_records: u64,
    /// Whether an unknown number more are lost, from a cut or missing shard with no manifest.
    pub open_ended: bool,
    /// All damage, and any failure to read a shard, which leaves its records unjudged.
    pub problems: Vec<Error>,
    /// Shard files in the folder that are not part of the dataset. They are not checked.
    pub unlisted: Vec<String>,
    /// Files of indexes that are stale or damaged. Readers scan instead, so no data is lost.
    pub index_problems: Vec<Error>,
    /// Parity that is stale or unfinished, or that leaves shards out. No data is lost. Parity that
    /// is damaged counts among the `problems`.
    pub parity_warnings: Vec<Error>,
    /// Whether the dataset has parity, and [`OpenOptions::restore`](crate::OpenOptions::restore)
    /// would leave it with no problem.
    pub restorable: bool,
    /// The records whose images cannot be decoded, if that was tried. Each is among the `problems`.
    pub undecodable: Option<Vec<u64>>,
}

impl Report {
    /// Whether every byte is as it was written.
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
    }

    /// The report of a dataset that is too damaged to open. Any other `error` stays one.
    #[doc(hidden)]
    pub fn of_unopened(error: Error) -> Result<Self> {
        if error.is_corrupt() {
            Ok(Self { problems: vec![error], ..Self::default() })
        } else {
            Err(error)
        }
    }
}

/// What [`OpenOptions::restore`](crate::OpenOptions::restore) did, and what it could not do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restored {
    /// The path or URL of each shard or manifest that was put back.
    pub restored: Vec<String>,
    /// The path or URL of each file of parity that was written anew.
    pub renewed: Vec<String>,
    /// The first fault of each file that is still damaged. Those files were not changed.
    pub unrestored: Vec<Error>,
}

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

    /// Gives, for the name of a shard, what the parity can undo: "its loss", "some damage" or "nothing".
    #[doc(hidden)]
    pub fn covers(&self) -> impl Fn(&str) -> &'static str {
        let oversized = self.oversized.iter().map(|name| (name.as_str(), "some damage"));
        let unprotected = self.unprotected.iter().map(|name| (name.as_str(), "nothing"));
        let exceptions = HashMap::<_, _>::from_iter(oversized.chain(unprotected));
        move |name| exceptions.get(name).copied().unwrap_or("its loss")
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

fn describe(problems: &[Error]) -> Value {
    let one = |problem: &Error| {
        json!({
            "file": problem.file(),
            "message": problem.message(),
            "offset": problem.offset(),
            "records": problem.records(),
        })
    };
    problems.iter().map(one).collect()
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = json!({
            "ok": self.is_ok(),
            "records": self.records,
            "lost_records": self.lost_records,
            "open_ended": self.open_ended,
            "restorable": self.restorable,
            "problems": describe(&self.problems),
        });
        if let Some(records) = &self.undecodable {
            json["undecodable"] = json!(records);
        }
        for (key, warnings) in
            [("index_problems", &self.index_problems), ("parity_warnings", &self.parity_warnings)]
        {
            if !warnings.is_empty() {
                json[key] = describe(warnings);
            }
        }
        json.serialize(serializer)
    }
}

impl Serialize for Restored {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "ok": self.unrestored.is_empty(),
            "restored": self.restored,
            "renewed": self.renewed,
            "unrestored": describe(&self.unrestored),
        })
        .serialize(serializer)
    }
}

impl Serialize for Protection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "percent": self.share.percent(),
            "bytes": self.bytes,
            "max_loss": self.max_loss,
            "oversized": self.oversized,
            "unprotected": self.unprotected,
        })
        .serialize(serializer)
    }
}
