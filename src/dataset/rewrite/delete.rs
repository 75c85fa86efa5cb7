//! Takes records out of a stored dataset, and leaves their bytes nowhere in its folder.
//!
//! New shards are written beside the old ones and read back, and one new manifest publishes them. Only
//! then is anything removed, so the dataset is always the old one or the new one.

use std::fs;

use serde::Serialize;

use super::cleanup::{DELETE_AGAIN, finish_deletes, publish_in_place};
use super::leftovers;
use super::meter::{Meter, threads_for};
use super::plan::Plan;
use super::reencode::reencode;
use super::summary::remaining_fields;
use crate::dataset::publish::destination::left_unfinished;
use crate::dataset::publish::revision::Revision;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::discover::{Contents, discover};
use crate::dataset::read::open::OpenOptions;
use crate::dataset::side_files::Indexes;
use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::cleanup_note::Deletion;
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::MANIFEST;
use crate::format::revised_name::revised;
use crate::parity::folder::{Parity, share_of};
use crate::parity::plan::ParityShare;
use crate::shard::checked_bytes::read_checked;
use crate::storage::location::Location;
use crate::support::process::unique_name;

/// The settings of [`OpenOptions::delete`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeleteOptions {
    dry_run: bool,
    request: Option<Digest>,
}

impl DeleteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only reports what would be done, and changes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Says in any bytes which records are meant. A delete that finishes an interrupted one with the
    /// same `request` then succeeds, although nothing matches any more. Only a hash is stored, and only
    /// until the delete is finished.
    pub fn request(self, request: impl AsRef<[u8]>) -> Self {
        Self { request: Some(Digest::of(request.as_ref())), ..self }
    }
}

/// What [`OpenOptions::delete`] did or, in a dry run, would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Deleted {
    /// How many records matched.
    pub matched: u64,
    /// How many records stay.
    pub remaining: u64,
    /// The dataset's shards.
    pub shards: u64,
    /// How many of them were written again.
    pub rewritten_shards: u64,
    /// The size that those had.
    pub rewritten_bytes: u64,
    /// What was removed from the folder besides, since it may have held the records.
    pub leftovers: Vec<String>,
    /// The names of the notes that contain a value of a deleted record. Notes are never changed.
    pub quoting_notes: Vec<String>,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// Whether an interrupted run had deleted the records, so that this one only cleaned up.
    pub is_repeat: bool,
}

/// Gives the indices of the records to delete from the dataset, or from a shard that is left over.
pub(crate) type Select<'a, E> = &'a mut dyn FnMut(StoredDataset) -> Result<Vec<u64>, E>;

impl OpenOptions {
    /// See [`delete`](Self::delete).
    pub(crate) fn delete_stored<E: From<Error>>(
        &self,
        location: &Location,
        settings: &DeleteOptions,
        select: Select<E>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Deleted, E> {
        // No record may be skipped, and the cache must not gain the deleted bytes.
        let options = Self { skip_damaged: false, cache: None, ..self.without_lending() };
        let (folder, mut manifest) = find_dataset(location)?;
        let mut meter = Meter::new(progress, &self.cancel);
        let (mut revision, mut earlier) = (None, Vec::new());
        if !settings.dry_run {
            earlier = finish_deletes(&options, Revision::begin(&folder)?, &mut meter)?;
            let held = revision.insert(Revision::begin(&folder)?);
            let stored = held.stored.as_deref().ok_or_else(|| Error::changed().in_file(&folder))?;
            manifest = Manifest::parse(stored).map_err(|e| e.in_file(folder.join(MANIFEST)))?;
        }
        let dataset = StoredDataset::of(Catalog::new(
            folder.to_string(),
            manifest,
            Some(folder.clone()),
            &options,
        ));
        let numbers = if dataset.len() == 0 { Vec::new() } else { select(dataset.clone())? };
        let report = Deleted {
            remaining: dataset.len(),
            shards: dataset.shards().len() as u64,
            dry_run: settings.dry_run,
            ..Deleted::default()
        };
        if numbers.is_empty() {
            return Ok(without_match(report, settings, &earlier).map_err(|e| e.in_file(&folder))?);
        }

        let plan = Plan::new(&dataset, numbers)?;
        // A leftover that `select` cannot read, as when it lacks the field, has no match.
        let mut has_match = |leftover| select(leftover).is_ok_and(|found| !found.is_empty());
        let report = Deleted {
            matched: plan.numbers.len() as u64,
            remaining: dataset.len() - plan.numbers.len() as u64,
            rewritten_shards: plan.places.len() as u64,
            rewritten_bytes: plan.places.iter().map(|&place| dataset.shards()[place].bytes).sum(),
            leftovers: leftovers::find(&dataset, &folder, &plan, &mut has_match)?,
            quoting_notes: plan.quoting_notes.iter().cloned().collect(),
            ..report
        };
        if let Some(mut revision) = revision {
            Takedown { dataset, plan, report: &report }.publish(
                &mut revision,
                settings,
                &mut meter,
            )?;
            finish_deletes(&options, revision, &mut meter)?;
        }
        Ok(report)
    }
}

/// The folder of the stored dataset at `location`, and its manifest.
fn find_dataset(location: &Location) -> Result<(Location, Manifest)> {
    match discover(location) {
        Ok(Contents::Listed { folder, manifest }) => Ok((folder, manifest)),
        Ok(Contents::Unlisted { folder, fault }) => {
            Err(match Parity::find(&folder)?.manifest_copy()? {
                Ok(_) => fault.restorable(),
                Err(refusal) => refusal.explain(fault),
            })
        }
        Ok(Contents::Files(_)) => {
            let error =
                Error::argument("records are deleted from a whole dataset, not from shards");
            Err(error.in_file(location).with_remedy("give the dataset's folder"))
        }
        Err(error) => {
            let saved = ViewFolder::behind(error, std::slice::from_ref(location))?;
            let mut sources = Vec::new();
            for source in saved.view.sources() {
                sources.extend(
                    saved.locate(source, &OpenOptions::new())?.first().map(Location::to_string),
                );
            }
            let problem =
                format!("this is a saved view, whose records lie in {}", sources.join(" and "));
            let remedy = "delete them there, and then save the view again";
            Err(Error::argument(problem).in_file(&saved.folder).with_remedy(remedy))
        }
    }
}

/// The outcome when no record matches. `earlier` are the deletes that this run has finished.
fn without_match(
    report: Deleted,
    settings: &DeleteOptions,
    earlier: &[Deletion],
) -> Result<Deleted> {
    let repeated =
        earlier.iter().find(|one| one.request.is_some() && one.request == settings.request);
    match (repeated, earlier) {
        (Some(one), _) => Ok(Deleted { matched: one.matched, is_repeat: true, ..report }),
        (None, []) => Err(Error::argument("no record matches, so nothing was deleted")),
        (None, _) => {
            Err(Error::argument("no record matches, but an interrupted delete was finished"))
        }
    }
}

struct Takedown<'a> {
    dataset: StoredDataset,
    plan: Plan,
    report: &'a Deleted,
}

impl Takedown<'_> {
    /// Writes the new shards and publishes them. A failure before that leaves nothing behind.
    fn publish(
        self,
        revision: &mut Revision,
        settings: &DeleteOptions,
        meter: &mut Meter,
    ) -> Result<()> {
        meter.expect(self.report.rewritten_bytes);
        let share = self.check_protected(&revision.folder, meter)?;
        let Indexes { lengths, keys } = Indexes::of(&self.dataset)?;
        let (request, matched) = (settings.request, self.report.matched);
        let deletion =
            Deletion { request, matched, parity: share.map(|share| share.0), lengths, keys };

        let (tag, old) =
            (unique_name(), self.plan.places.iter().map(|&at| &self.dataset.shards()[at].name));
        let names = Vec::from_iter(old.clone().map(|name| revised(name, &tag)));
        let files = old.chain(&names).chain(&self.report.leftovers).cloned().collect();
        let note = revision.write_note(files, Some(deletion))?;
        let published = self
            .write_shards(revision, &names, meter)
            .and_then(|manifest| publish_in_place(revision, &manifest, names.clone()));
        match published {
            Err(error) if revision.may_be_published => Err(left_unfinished(error, DELETE_AGAIN)),
            Err(error) => {
                // The claim removes local shards. If this fails, the next delete acts on the note.
                let uploads = if revision.folder.path().is_some() { &[] } else { &names[..] };
                let _ =
                    revision.folder.remove(uploads).and_then(|()| revision.folder.remove(&[note]));
                Err(error)
            }
            Ok(()) => Ok(()),
        }
    }

    /// The share of the dataset's parity, if it has any. That parity is about to go, so no shard that
    /// stays may need it.
    fn check_protected(&self, folder: &Location, meter: &mut Meter) -> Result<Option<ParityShare>> {
        let (parity, catalog) = (Parity::find(folder)?, &self.dataset.catalog);
        parity.refuse_newer()?;
        let share = share_of(&parity.sets_of(&catalog.manifest))
            .or_else(|| (!parity.unreadable.is_empty()).then(ParityShare::default));
        if share.is_some() {
            let kept =
                self.plan.untouched(&self.dataset).map(|at| catalog.manifest.shards[at].clone());
            let kept = Vec::from_iter(kept);
            meter.expect(kept.iter().map(|shard| shard.bytes).sum());
            let checked = meter.for_each(
                &kept,
                threads_for(catalog.options.threads, &kept),
                |shard, advance| {
                    read_checked(&folder.join(&shard.name), shard, None, |piece| {
                        advance(piece.len() as u64)
                    })
                },
            );
            checked.map_err(|error| if error.is_corrupt() { error.restorable() } else { error })?;
        }
        Ok(share)
    }

    /// Stages the new shards, which are to have these `names`, and returns the manifest that lists them.
    fn write_shards(
        &self,
        revision: &Revision,
        names: &[String],
        meter: &mut Meter,
    ) -> Result<Manifest> {
        let Self { dataset, plan, .. } = self;
        let files =
            Vec::from_iter(names.iter().enumerate().map(|(at, name)| revision.staged(at, name)));
        let (written, seen) = reencode(dataset, plan, &files, meter)?;
        let (threads, cancel) = (dataset.catalog.options.threads, &dataset.catalog.options.cancel);
        let staged = Vec::from_iter(files.iter().zip(&written));
        meter.for_each(&staged, threads_for(threads, &written), |(file, shard), advance| {
            read_checked(file, shard, None, |_| advance(0))
                .map_err(|error| stored_wrongly(error, file))
        })?;

        let mut manifest = dataset.catalog.manifest.clone();
        manifest.fields = remaining_fields(dataset, plan, seen)?;
        for (at, (&place, shard)) in plan.places.iter().zip(written).enumerate() {
            let old = revision.folder.join(&manifest.shards[place].name);
            if let (Some(Ok(old)), Some(new)) = (old.path().map(fs::metadata), files[at].path()) {
                // Some mounts have no permissions.
                let _ = fs::set_permissions(new, old.permissions());
            }
            manifest.shards[place] = ShardInfo { name: names[at].clone(), ..shard };
        }
        cancel.check().map(|()| manifest)
    }
}

/// Damage to a `file` that was just written is a failure of the storage.
pub(super) fn stored_wrongly(error: Error, file: &Location) -> Error {
    if !error.is_corrupt() {
        return error;
    }
    let error = Error::new(ErrorKind::Io, "the file reads back differently than it was written");
    error.in_file(file).with_remedy("check the storage, and run again")
}
