//! What follows the publishing of a delete or a copy: old files go, and side files are renewed.
//!
//! The run stores a note of that work first, and deletes the note last. Every step can be repeated, so
//! a later run finishes what a killed one has left, without knowing which records were deleted.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::sync::Arc;

use super::leftovers::{is_job_folder, may_remove};
use super::meter::Meter;
use crate::dataset::publish::destination::{fingerprint, left_unfinished};
use crate::dataset::publish::kept;
use crate::dataset::publish::revision::{Revision, link};
use crate::dataset::read::catalog::read_manifest;
use crate::dataset::read::open::OpenOptions;
use crate::dataset::side_files::{Indexes, SideFiles};
use crate::error::{Error, Result};
use crate::format::checkpoint::{AppendNote, Contents, RunReceipt, SideFile};
use crate::format::cleanup_note::{CLEANUP_PREFIX, CleanupNote, Deletion};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::{APPEND_PREFIX, RECEIPT_PREFIX};
use crate::format::revised_name::original;
use crate::parity::folder::{Parity, share_of};
use crate::parity::plan::ParityShare;
use crate::parity::set::Set;
use crate::storage::disk::{Disk, RealDisk, if_present};
use crate::storage::location::Location;

pub(super) const DELETE_AGAIN: &str =
    "the records may be deleted, but the clean-up is unfinished; run the same delete again";
const DAMAGED_NOTE: &str = "remove it and the files that `recshard validate` calls unlisted, and then \
                            run `recshard protect` and `recshard index` if the dataset had those";

/// The notes among the `names` in `folder`.
pub(super) fn read_notes(
    folder: &Location,
    names: &[String],
) -> Result<Vec<(String, CleanupNote)>> {
    let mut notes = Vec::new();
    for name in names.iter().filter(|name| name.starts_with(CLEANUP_PREFIX)) {
        let file = folder.join(name);
        match kept::read::<CleanupNote>(&file) {
            Ok(Some(note)) if !note.files.iter().all(|path| may_remove(path)) => {
                let error = Error::corrupt("the note names a file that is not recshard's");
                return Err(error.in_file(file).with_remedy(DAMAGED_NOTE));
            }
            Err(error) if error.is_corrupt() => return Err(error.with_remedy(DAMAGED_NOTE)),
            note => notes.extend(note?.map(|note| (name.clone(), note))),
        }
    }
    Ok(notes)
}

/// Removes the files of each note whose manifest has been replaced. Returns the notes of deletes, which
/// have more work and so stay.
pub(super) fn remove_noted(revision: &Revision) -> Result<Vec<(String, CleanupNote)>> {
    let folder = &revision.folder;
    let notes = read_notes(folder, &folder.list()?)?;
    if notes.is_empty() {
        return Ok(notes);
    }
    // The manifest is read last, so that it is no older than any that the notes name.
    let stored = kept::read_manifest(folder)?;
    let Some(Ok(manifest)) = stored.as_deref().map(Manifest::parse) else { return Ok(Vec::new()) };
    let now = fingerprint(stored.as_deref());
    let (due, waiting): (Vec<_>, Vec<_>) =
        notes.into_iter().partition(|(_, note)| note.base != now);
    let listed = HashSet::<_>::from_iter(manifest.shards.iter().map(|shard| &shard.name));
    let files = due.iter().flat_map(|(_, note)| &note.files).filter(|name| !listed.contains(name));
    remove_unlisted(folder, files.cloned().collect(), &manifest)?;

    let (deletes, mut finished): (Vec<_>, Vec<_>) =
        due.into_iter().partition(|(_, note)| note.deletion.is_some());
    if folder.path().is_some() {
        // The claim has shut their writers out. In a store, they may still publish.
        finished.extend(waiting);
    }
    folder.remove(&Vec::from_iter(finished.into_iter().map(|(name, _)| name)))?;
    Ok(deletes)
}

#[cfg_attr(not(feature = "object-store"), expect(unused_variables))]
fn remove_unlisted(folder: &Location, files: Vec<String>, manifest: &Manifest) -> Result<()> {
    match folder {
        Location::Local(local) => {
            for file in files {
                let path = local.path.join(&file);
                let removed = if is_job_folder(&file) {
                    fs::remove_dir_all(path)
                } else {
                    fs::remove_file(path)
                };
                if_present(removed).map_err(|error| folder.join(&file).error("delete", error))?;
            }
            RealDisk.sync_folder(&local.path).map_err(|error| folder.error("sync", error))
        }
        #[cfg(feature = "object-store")]
        Location::Remote(_) => remove_objects(folder, files, manifest),
    }
}

/// A job that has not been committed could publish its parts at any moment. It is aborted instead, which
/// is safe beside a commit.
#[cfg(feature = "object-store")]
fn remove_objects(folder: &Location, files: Vec<String>, manifest: &Manifest) -> Result<()> {
    use super::leftovers::job_stem;

    let committed =
        HashSet::<_>::from_iter(manifest.shards.iter().filter_map(|s| job_stem(&s.name)));
    let is_pending = |name: &String| job_stem(name).is_some_and(|stem| !committed.contains(stem));
    let (parts, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_pending);
    folder.remove(&others)?;
    if parts.is_empty() {
        return Ok(());
    }
    for stem in HashSet::<_>::from_iter(parts.iter().filter_map(|name| job_stem(name))) {
        crate::dataset::job::remote_commit::abort(folder, stem)?;
    }
    let present = HashSet::<_>::from_iter(folder.list()?);
    parts.iter().find(|part| present.contains(*part)).map_or(Ok(()), |part| {
        let problem = "a job is committing this part, which has bytes of the deleted records";
        Err(Error::new(crate::ErrorKind::Busy, problem).in_file(folder.join(part)))
    })
}

/// Finishes each delete that has published, and returns what they were.
pub(super) fn finish_deletes(
    options: &OpenOptions,
    mut revision: Revision,
    meter: &mut Meter,
) -> Result<Vec<Deletion>> {
    let folder = revision.folder.clone();
    let unfinished = |error| left_unfinished(error, DELETE_AGAIN);
    let notes = match remove_noted(&revision) {
        Err(error) if !error.is_corrupt() => return Err(unfinished(error)),
        notes => notes?,
    };
    if notes.is_empty() {
        return Ok(Vec::new());
    }
    let deletions = Vec::from_iter(notes.iter().filter_map(|(_, note)| note.deletion.clone()));
    let replaced = notes.iter().flat_map(|(_, note)| &note.files).collect();
    let share = restore_names(&mut revision, &replaced)
        .and_then(|()| clear_side_files(&folder))
        .map_err(unfinished)?;
    // Parity is written under a lock of its own.
    drop(revision);

    let renewed = renew(options, &folder, &deletions, share, meter);
    // Damage would stop every later run too, and it keeps none of the deleted bytes in the folder.
    if renewed.as_ref().is_err_and(|error| !error.is_corrupt()) {
        return renewed.map(|()| deletions).map_err(unfinished);
    }
    for (name, _) in notes {
        match folder.remove(&[name]) {
            // Another run has finished it too.
            Err(error) if error.is_not_found() => {}
            removed => removed.map_err(unfinished)?,
        }
    }
    let remedy = "the records are deleted, but parity or indexes are missing; mend the file, and then \
                  run `recshard protect` and `recshard index`";
    renewed.map(|()| deletions).map_err(|error| error.with_remedy(remedy))
}

/// Gives the new shards in a local folder the names of those that they have `replaced`, so that any list
/// of the files stays right. A store has no claim that would make it safe to use a name twice.
fn restore_names(revision: &mut Revision, replaced: &HashSet<&String>) -> Result<()> {
    let (mut manifest, mut added) = (revision.listed(), Vec::new());
    let listed = HashSet::<_>::from_iter(manifest.shards.iter().map(|shard| shard.name.clone()));
    for shard in manifest.shards.iter_mut().filter(|_| revision.folder.path().is_some()) {
        let name = original(&shard.name);
        if replaced.contains(&name) && !listed.contains(&name) {
            link(&revision.folder.join(&shard.name), &revision.staged(added.len(), &name))?;
            shard.name.clone_from(&name);
            added.push(name);
        }
    }
    if added.is_empty() { Ok(()) } else { publish_in_place(revision, &manifest, added) }
}

/// Publishes a `manifest` whose shards each stand for the one that was in their place.
///
/// The receipts of conversions and the notes of unfinished appends follow. Otherwise a repeat of such a
/// run would add its records again, the deleted ones too.
pub(super) fn publish_in_place(
    revision: &mut Revision,
    manifest: &Manifest,
    added: Vec<String>,
) -> Result<()> {
    manifest.checked()?;
    let (before, mut receipts) = (revision.listed().shards, Vec::new());
    let places: HashMap<_, _> = before.iter().map(|shard| &shard.name).zip(0..).collect();
    let successor = |shard: &ShardInfo| {
        let place: usize = *places.get(&shard.name)?;
        (before[place] == *shard).then(|| manifest.shards[place].clone())
    };
    for name in revision.folder.list()? {
        let file = revision.folder.join(&name);
        if name.starts_with(RECEIPT_PREFIX)
            && let Some(receipt) = read_if_sound::<RunReceipt>(&file)?
            && let Some(shards) = receipt.shards.iter().map(successor).collect::<Option<Vec<_>>>()
            && shards != receipt.shards
        {
            receipts.push((name, RunReceipt { shards, ..receipt }.to_bytes()));
        } else if name.starts_with(APPEND_PREFIX)
            && let Some(mut note) = read_if_sound::<AppendNote>(&file)?
            && let Some(own) = note.datasets.first_mut()
            && let Some(range) = own.find_in(&before)
            && own.find_in(&manifest.shards).is_none()
        {
            own.reduced.push(Contents::of(&manifest.shards[range]));
            revision.write_side_file(&name, &note.to_bytes())?;
        }
    }
    revision.publish((&manifest.to_bytes(), manifest), added)?;
    receipts.iter().try_for_each(|(name, bytes)| revision.write_side_file(name, bytes))
}

fn read_if_sound<T: SideFile>(file: &Location) -> Result<Option<T>> {
    kept::read(file).or_else(|error| if error.is_corrupt() { Ok(None) } else { Err(error) })
}

/// The sets of `parity` that have nothing of another version than `manifest`, not even in their copy
/// of the manifest.
pub(super) fn current_sets(parity: &Parity, manifest: &Manifest) -> Vec<Arc<Set>> {
    let mut sets = parity.sets_of(manifest);
    sets.retain(|set| {
        let header = &set.layout.header;
        let is_current = |(_, copy): (_, Manifest)| manifest.shards.starts_with(&copy.shards);
        header.is_excerpt || header.unpack(&set.packed).is_ok_and(is_current)
    });
    sets
}

/// Deletes the parity, the indexes and the kept shards of earlier versions. Returns the share that the
/// parity had.
pub(super) fn clear_side_files(folder: &Location) -> Result<Option<ParityShare>> {
    let names = folder.list()?;
    kept::clear_outdated_among(folder, &names)?;
    let parity = Parity::among(folder, Some(names))?;
    parity.refuse_newer()?;
    // The manifest is read after the listing, so that it is no older than any of the sets.
    let manifest = read_manifest(folder)?;
    parity.keep_only(&current_sets(&parity, &manifest))?;
    SideFiles::list(folder)?.follow_manifest()?;
    Ok(share_of(&parity.sets))
}

fn renew(
    options: &OpenOptions,
    folder: &Location,
    deletions: &[Deletion],
    share: Option<ParityShare>,
    meter: &mut Meter,
) -> Result<()> {
    // Indexes come first, since one of keys still has the hashes of the deleted ones.
    for Deletion { lengths, keys, .. } in deletions.iter().cloned() {
        Indexes { lengths, keys }.renew(options, folder)?;
    }
    let noted = deletions.iter().filter_map(|deletion| deletion.parity);
    let noted = noted.filter_map(|share| ParityShare::from_percent(f64::from(share) / 100.0).ok());
    match noted.chain(share).max() {
        Some(share) => options.protect(folder.absolute(), share, meter.continued()).map(drop),
        None => Ok(()),
    }
}
