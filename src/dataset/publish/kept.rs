//! Reads, writes and clears the files that a writer keeps so that a later one can resume.
//!
//! Each side file names the manifest that its run began with. Kept shards are published only in
//! place of that manifest, so once it has changed, those that are not listed never will be.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::ops::Range;

use super::destination::{fingerprint, unretired};
use crate::error::{Error, ErrorKind, Result};
use crate::format::checkpoint::{AppendNote, Checkpoint, Contents, RunReceipt, SideFile};
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, ShardInfo};
use crate::format::names::{
    APPEND_PREFIX, CHECKPOINT, KEPT, MANIFEST, RECEIPT_PREFIX, SHARD_SUFFIX,
};
use crate::storage::disk::{Disk, RealDisk, if_present};
use crate::storage::location::Location;
use crate::support::process::unique_name;

/// A checkpoint lists inputs besides shards, so it may be larger than a manifest.
const MAX_SIDE_FILE_SIZE: u64 = 4 * MAX_MANIFEST_SIZE;

/// Where the shards for the dataset in `folder` are kept. A store has them in their final place.
pub(crate) fn shard_folder(folder: &Location) -> Location {
    if folder.path().is_some() { folder.join(KEPT) } else { folder.clone() }
}

pub(crate) fn read_if_present(file: &Location, limit: u64) -> Result<Option<Vec<u8>>> {
    match file.read(limit) {
        Err(error) if error.is_not_found() => Ok(None),
        read => read.map(Some),
    }
}

/// The bytes of the dataset's manifest, if it has one.
pub(crate) fn read_manifest(folder: &Location) -> Result<Option<Vec<u8>>> {
    read_if_present(&folder.join(MANIFEST), MAX_MANIFEST_SIZE)
}

pub(crate) fn read<T: SideFile>(file: &Location) -> Result<Option<T>> {
    let bytes = read_if_present(file, MAX_SIDE_FILE_SIZE)?;
    let parsed = bytes.map(|bytes| T::parse(&bytes)).transpose();
    parsed.map_err(|error| Error::from(error).in_file(file))
}

/// Makes the file `name` appear whole in `folder`, once the names of the kept shards are durable.
pub(crate) fn write(folder: &Location, name: &str, bytes: &[u8], sync: bool) -> Result<()> {
    let (file, shards) = (folder.join(name), shard_folder(folder));
    let put = |file: &Location| {
        let mut out = file.create(sync)?;
        out.write_all(bytes).map_err(|error| file.error("write", error))?;
        out.close().map_err(|error| error.in_file(file))
    };
    let Some(path) = folder.path() else { return put(&file) };
    let partial = shards.join(&unique_name());
    put(&partial)?;
    let sync_folder = |path| if sync { RealDisk.sync_folder(path) } else { Ok(()) };
    let shards = shards.absolute();
    sync_folder(&shards)
        .and_then(|()| fs::rename(partial.absolute(), file.absolute()))
        .and_then(|()| sync_folder(path))
        .map_err(|error| file.error("write", error))
}

/// Whether `manifest` lists all of `shards`.
pub(crate) fn lists(manifest: &Manifest, shards: &[ShardInfo]) -> bool {
    let listed: HashSet<_> = manifest.shards.iter().map(|s| (&s.name, s.identity.0)).collect();
    shards.iter().all(|shard| listed.contains(&(&shard.name, shard.identity.0)))
}

/// The places among the `listed` shards of those of a finished run that wrote these `contents`.
pub(super) fn find_receipt(
    folder: &Location,
    listed: &[ShardInfo],
    contents: Contents,
) -> Result<Option<Range<usize>>> {
    for name in folder.list()?.iter().filter(|name| name.starts_with(RECEIPT_PREFIX)) {
        let Some(RunReceipt { shards, .. }) = read_receipt(&folder.join(name))? else { continue };
        if Contents::of(&shards) == contents
            && let Some(start) = listed.iter().position(|shard| Some(shard) == shards.first())
            && listed[start..].starts_with(&shards)
        {
            return Ok(Some(start..start + shards.len()));
        }
    }
    Ok(None)
}

/// A damaged receipt is an error, since to go on without it could add its records twice.
pub(crate) fn read_receipt(file: &Location) -> Result<Option<RunReceipt>> {
    read(file).map_err(|error| match error.kind() {
        ErrorKind::Corrupt => {
            error.with_remedy("delete it, if the dataset lacks this run's records")
        }
        _ => error,
    })
}

/// Deletes what was kept for runs that the dataset has moved on from. Readers ignore what stays
/// after a failure, and the next writer tries again.
pub(crate) fn clear_outdated(folder: &Location) {
    let _ = folder.list().and_then(|names| clear_outdated_among(folder, &names));
}

/// Like [`clear_outdated`], for a folder that holds `names`.
pub(crate) fn clear_outdated_among(folder: &Location, names: &[String]) -> Result<()> {
    let (mut checkpoint, mut receipts, mut outdated) = (None, Vec::new(), Vec::new());
    let mut notes = Vec::new();
    for name in names {
        let file = folder.join(name);
        let outcome = if name == CHECKPOINT {
            read::<Checkpoint>(&file).map(|found| checkpoint = found)
        } else if name.starts_with(RECEIPT_PREFIX) {
            read::<RunReceipt>(&file).map(|found| receipts.extend(found.map(|found| (name, found))))
        } else if name.starts_with(APPEND_PREFIX) {
            read::<AppendNote>(&file).map(|found| notes.extend(found.map(|found| (name, found))))
        } else {
            continue;
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => outdated.push(name.clone()),
            outcome => outcome?,
        }
    }
    if checkpoint.is_some() || !receipts.is_empty() || !notes.is_empty() {
        // The manifest is read last, so that it is no older than any that the side files name.
        let bytes = read_manifest(folder)?;
        let now: Option<Digest> = fingerprint(bytes.as_deref());
        let manifest = bytes.map(|bytes| Manifest::parse(unretired(&bytes))).transpose()?;
        let manifest = manifest.unwrap_or_default();
        for (name, receipt) in receipts {
            if receipt.base != now && !lists(&manifest, &receipt.shards) {
                outdated.push(name.clone());
            }
        }
        for (name, note) in notes {
            // The first dataset is published first, so without it there is none.
            let first = note.datasets.first().and_then(|first| first.find_in(&manifest.shards));
            if note.base != now && first.is_none() {
                outdated.push(name.clone());
            }
        }
        if let Some(Checkpoint { stems, .. }) = checkpoint.take_if(|found| found.base != now) {
            let listed: HashSet<_> = manifest.shards.iter().map(|shard| &shard.name).collect();
            let is_kept = |name: &str| {
                let parts = name.strip_suffix(SHARD_SUFFIX).and_then(|name| name.rsplit_once('-'));
                parts.is_some_and(|(stem, _)| stems.iter().any(|known| known == stem))
            };
            let unlisted = names.iter().filter(|name| is_kept(name) && !listed.contains(name));
            folder.remove(&unlisted.cloned().collect::<Vec<_>>())?;
            outdated.push(CHECKPOINT.into());
        }
    }
    if let (Some(path), None) = (folder.path(), checkpoint) {
        if_present(fs::remove_dir_all(path.join(KEPT)))
            .map_err(|error| folder.error("delete kept shards", error))?;
    }
    folder.remove(&outdated)
}
