//! `manifest.json`: the list of a dataset's shards.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::encoding::Encoding;
use super::fields::schema::{self, Field};
use super::hash::{Digest, hash128, hex64};
use super::{DecodeError, MAX_NUMBER, names};
use crate::error::{Error, Result};

pub(super) const VERSION: u32 = 1;
pub(crate) const MAX_MANIFEST_SIZE: u64 = 256 << 20;
/// This many shards fit in [`MAX_MANIFEST_SIZE`], whatever their names.
pub(crate) const MAX_SHARDS: usize = 500_000;
const FORMAT: &str = "recshard";
/// The manifest of a saved view has this in the place of an encoding.
pub(super) const VIEW_ENCODING: &str = "view";
/// What follows the 32 digits of the checksum.
const CLOSING: &str = "\"\n}\n";
/// Put before a manifest, this line makes its dataset unreadable and keeps its list of shards.
pub(crate) const RETIRED: &[u8] =
    b"retired: a writer began to replace this dataset and has not finished\n";
pub(crate) const REBUILD: &str =
    "restore it from a copy, or rebuild the dataset with `recshard repair`";

/// What a manifest says of one shard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShardInfo {
    /// The file's name. Empty from a [`ShardWriter`](crate::ShardWriter), which names no file.
    pub name: String,
    /// How many records it holds.
    pub records: u64,
    /// The size of the file.
    pub bytes: u64,
    /// The size of its records, decoded.
    pub record_bytes: u64,
    /// The content digest of its records.
    pub digest: Digest,
    /// A hash of everything in the file. It depends on order, compression and metadata.
    pub identity: Digest,
    #[serde(with = "hex64")]
    pub(crate) stamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub encoding: Encoding,
    /// A summary of `fields` records.
    pub fields: Option<Vec<Field>>,
    pub shards: Vec<ShardInfo>,
}

#[derive(Deserialize)]
struct StoredManifest {
    format: String,
    version: u32,
    encoding: String,
    fields: Option<Vec<Field>>,
    shards: Vec<ShardInfo>,
}

#[derive(Deserialize)]
struct VersionOnly {
    version: u32,
}

impl Manifest {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let fields = self.fields.as_ref().map_or(String::new(), |fields| list("fields", fields));
        seal(self.encoding.name(), &format!("{fields}{}", list("shards", &self.shards)))
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        verify(bytes)?;
        let stored = serde_json::from_slice::<StoredManifest>(bytes);
        let version = match &stored {
            Ok(stored) => Ok(stored.version),
            Err(_) => serde_json::from_slice(bytes).map(|VersionOnly { version }| version),
        };
        if version.is_ok_and(|version| version != VERSION) {
            return Err(DecodeError::Newer("format version").into());
        }
        let stored = stored.map_err(|error| invalid(format!("is malformed: {error}")))?;
        if stored.format != FORMAT {
            return Err(invalid("is not recshard's"));
        }
        if stored.encoding == VIEW_ENCODING {
            return Err(Error::argument("this is a saved view, which has no shards of its own")
                .with_remedy(
                    "give another folder, or one of the sources that `recshard inspect` lists",
                ));
        }
        let encoding =
            Encoding::from_name(&stored.encoding).ok_or(DecodeError::Newer("record encoding"))?;
        let manifest = Self { encoding, fields: stored.fields, shards: stored.shards };
        manifest.check()?;
        Ok(manifest)
    }

    /// Whether `bytes` are, or once were, a manifest of ours and not another program's file.
    pub(crate) fn resembles(bytes: &[u8]) -> bool {
        let mentions = |word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        mentions("\"format\": \"recshard\"") || mentions(".recs\"") || bytes.iter().all(|&b| b == 0)
    }

    /// Appends the shards of `more`, and checks the result.
    pub(crate) fn extend(&mut self, more: &Self) -> Result<()> {
        self.add(more);
        self.checked()
    }

    pub(crate) fn add(&mut self, more: &Self) {
        let (ours, theirs) = (self.fields.take(), more.fields.clone());
        self.fields = if self.shards.is_empty() { theirs } else { schema::merge(ours, theirs) };
        self.encoding = more.encoding;
        self.shards.extend_from_slice(&more.shards);
    }

    /// Checks a manifest that is about to be written, where a fault is a bad argument, not damage.
    pub(crate) fn checked(&self) -> Result<()> {
        self.check().map_err(|error| Error::argument(error.message()))
    }

    fn check(&self) -> Result<()> {
        if !(1..=MAX_SHARDS).contains(&self.shards.len()) {
            return Err(invalid(format!("must list from 1 to {MAX_SHARDS} shards")));
        }
        let mut seen = HashSet::with_capacity(self.shards.len());
        for ShardInfo { name, .. } in &self.shards {
            if !names::is_plain(name) || !name.ends_with(names::SHARD_SUFFIX) {
                return Err(invalid(format!("names {name:?}, which is not a shard in its folder")));
            } else if !seen.insert(name) {
                return Err(invalid(format!("lists {name:?} twice")));
            }
        }
        let fits = |of: fn(&ShardInfo) -> u64| {
            self.shards.iter().map(of).fold(0, u64::saturating_add) <= MAX_NUMBER
        };
        if fits(|s| s.records) && fits(|s| s.bytes) && fits(|s| s.record_bytes) {
            Ok(())
        } else {
            Err(invalid("states sizes beyond the limits of the format"))
        }
    }

    /// The identity of each shard, in order.
    pub(crate) fn identities(&self) -> Vec<Digest> {
        self.shards.iter().map(|shard| shard.identity).collect()
    }

    pub(crate) fn identity(&self) -> Digest {
        let identities = self.shards.iter().flat_map(|shard| shard.identity.0.to_le_bytes());
        Digest(hash128(&identities.collect::<Vec<u8>>()))
    }
}

/// A manifest with these `entries`, each of which ends with a comma and a line end.
pub(super) fn seal(encoding: &str, entries: &str) -> Vec<u8> {
    let covered = format!(
        "{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"encoding\": \"{encoding}\",\n\
         {entries}  \"checksum\": \""
    );
    format!("{covered}{}{CLOSING}", Digest::of(covered.as_bytes())).into_bytes()
}

/// Formats the manifest's list `key`, with each item on a line of its own.
fn list(key: &str, items: &[impl Serialize]) -> String {
    let json = |item| serde_json::to_string(item).expect("plain fields always serialise");
    let items: Vec<String> = items.iter().map(json).collect();
    format!("  \"{key}\": [\n    {}\n  ],\n", items.join(",\n    "))
}

pub(super) fn verify(bytes: &[u8]) -> Result<()> {
    let parts = bytes.strip_suffix(CLOSING.as_bytes()).and_then(|b| b.split_last_chunk::<32>());
    if parts.is_some_and(|(covered, sum)| Digest::of(covered).to_string().as_bytes() == sum) {
        Ok(())
    } else if bytes.starts_with(RETIRED) {
        Err(Error::corrupt("a writer began to replace this dataset and has not finished")
            .with_remedy("wait for it, or run it again"))
    } else if !Manifest::resembles(bytes) {
        let what = super::sniff::known_type(bytes).unwrap_or("another program's file");
        Err(Error::corrupt(format!("this is {what}, not a recshard manifest")))
    } else if bytes.ends_with(b"\r\n") {
        Err(invalid("has had its line ends changed, as by a text-mode transfer or Git's autocrlf"))
    } else {
        Err(invalid("fails its checksum: it is damaged, cut off or was edited"))
    }
}

fn invalid(what: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the manifest {what}")).with_remedy(REBUILD)
}
