//! Decides whether the parity's copy of a manifest may stand in for a lost or damaged one.
//!
//! Another version of the dataset may have been copied into the folder since the parity was made, or
//! written by a release that does not know this parity. So a copy counts only if nothing in the folder
//! points to another version.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::folder::Parity;
use super::shard_files::is_shard_name;
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, REBUILD, RETIRED, ShardInfo};
use crate::format::names::{CHECKPOINT, MANIFEST, STAGING};
use crate::storage::location::is_denied;

const OTHER_VERSION: &str = "the folder may hold another version than its parity, so put that \
                             version's manifest back; to go back to the parity's version, move the \
                             other's files away and run `recshard restore`";

/// A manifest as it was stored, and parsed.
pub(crate) type ManifestCopy = (Vec<u8>, Manifest);

/// Why no copy stands in for the manifest.
pub(crate) enum Refusal {
    /// There is no copy, or a writer is about to publish another manifest.
    NoCopy,
    Unlistable,
    /// What points to another version.
    OtherVersion(String),
}

impl Refusal {
    /// Adds the reason to the `fault` of the manifest.
    pub(crate) fn explain(self, fault: Error) -> Error {
        let (reason, remedy) = match self {
            Self::NoCopy => return fault,
            Self::Unlistable => {
                ("the folder cannot be listed to confirm the parity's copy".into(), REBUILD)
            }
            Self::OtherVersion(reason) => (reason, OTHER_VERSION),
        };
        let error = Error::corrupt(format!("{}, and {reason}", fault.message()));
        error.in_file(fault.file().unwrap_or(MANIFEST)).with_remedy(remedy)
    }
}

impl Parity {
    /// The latest copy of the manifest that the folder bears out.
    pub(crate) fn manifest_copy(&self) -> Result<Result<ManifestCopy, Refusal>> {
        let mut sets = Vec::from_iter(self.sets.iter().filter(|set| !set.layout.header.is_excerpt));
        sets.sort_by_key(|set| Reverse(set.listed_shards));
        if sets.is_empty() {
            return Ok(Err(Refusal::NoCopy));
        } else if self.files.names.is_none() {
            return match self.files.folder.list() {
                Err(error) if is_denied(&error) => Err(error),
                _ => Ok(Err(Refusal::Unlistable)),
            };
        }
        let stored = match self.files.folder.join(MANIFEST).read(MAX_MANIFEST_SIZE) {
            Err(error) if error.is_not_found() => Vec::new(),
            stored => stored?,
        };
        if stored.starts_with(RETIRED) {
            return Ok(Err(Refusal::NoCopy));
        }
        let damaged = if Manifest::parse(&stored).is_ok() { &[] } else { &stored[..] };
        let mut files = self.files.identities()?.clone();
        files.retain(|(name, _)| is_shard_name(name));
        let is_written_to = self.has(STAGING) || self.has(CHECKPOINT);
        let (mut best, mut doubt) = (None::<ManifestCopy>, None);
        for set in sets {
            let (bytes, copy) = set.layout.header.unpack(&set.packed)?;
            if best.as_ref().is_some_and(|(_, best)| best.shards.starts_with(&copy.shards)) {
                continue;
            }
            match sign_in_files(&copy, &files).or_else(|| sign_in_manifest(&copy, &bytes, damaged))
            {
                Some(reason) => doubt = doubt.or(Some(reason)),
                None if best.is_some() => {
                    let reason = "the folder fits the parity of two versions";
                    return Ok(Err(Refusal::OtherVersion(reason.into())));
                }
                None => best = Some((bytes, copy)),
            }
        }
        let has_a_shard = files.iter().any(|(_, identity)| identity.is_some());
        Ok(match (best, doubt) {
            (Some(copy), _) if has_a_shard || !is_written_to => Ok(copy),
            (None, Some(reason)) if !is_written_to => Err(Refusal::OtherVersion(reason)),
            _ => Err(Refusal::NoCopy),
        })
    }
}

/// What shows that the folder holds another dataset than `copy`. `files` are the names of its shard
/// files, with the identities in their footers.
fn sign_in_files(copy: &Manifest, files: &[(String, Option<Digest>)]) -> Option<String> {
    let listed: HashMap<_, _> = copy.shards.iter().map(|s| (&s.name, s.identity)).collect();
    let present: HashMap<_, _> = files.iter().map(|(name, identity)| (name, *identity)).collect();
    let identities: HashSet<_> = listed.values().collect();
    let displaced = listed.iter().filter(|&(name, &own)| present.get(name) != Some(&Some(own)));
    let displaced: HashSet<_> = displaced.map(|(_, identity)| identity).collect();
    for (name, identity) in files {
        // A file under another name must be a shard that has left its own.
        let fits = match identity {
            None => listed.contains_key(name),
            Some(identity) if listed.contains_key(name) => identities.contains(identity),
            Some(identity) => displaced.contains(identity),
        };
        if !fits {
            return Some(format!("the parity's copy does not list the shard {name:?}"));
        }
    }
    None
}

/// What shows that the `damaged` manifest was never `copy`, which was stored as `bytes`. Damage may
/// change a few digits of a hash, but it does not make other well-formed hashes.
fn sign_in_manifest(copy: &Manifest, bytes: &[u8], damaged: &[u8]) -> Option<String> {
    let identities = HashSet::<_>::from_iter(copy.identities());
    let stamps: HashSet<_> = copy.shards.iter().map(|shard| (shard.digest, shard.stamp)).collect();
    let is_new = |entry: &ShardInfo| {
        !identities.contains(&entry.identity) && !stamps.contains(&(entry.digest, entry.stamp))
    };
    let entry = |line: &[u8]| serde_json::from_slice(line.strip_suffix(b",").unwrap_or(line)).ok();
    if let Some(ShardInfo { name, .. }) = lines(damaged).filter_map(entry).find(is_new) {
        return Some(format!("it lists another shard {name:?} than the parity's copy"));
    }
    let (theirs, ours) = (stated_checksum(damaged)?, stated_checksum(bytes)?);
    let is_other = theirs.iter().zip(ours).filter(|(a, b)| a != b).count() >= 16;
    is_other.then(|| "it states another checksum than the parity's copy".into())
}

fn lines(manifest: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    manifest.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)
}

/// The 32 digits of the checksum, if that line of the manifest is well-formed.
fn stated_checksum(manifest: &[u8]) -> Option<&[u8]> {
    let line = lines(manifest).rev().find_map(|line| line.strip_prefix(b"\"checksum\": \""))?;
    let digits = line.strip_suffix(b"\"")?;
    (digits.len() == 32 && digits.iter().all(u8::is_ascii_hexdigit)).then_some(digits)
}
