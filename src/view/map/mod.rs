//! Stores what a caller's function makes of each record. The caller runs the function, in any
//! processes, and this does the rest.
//!
//! A [`MapRun`] begins a job and cuts the source into parts (`options.rs`). For each part, a task
//! reads [`Blocks`](blocks::Blocks) and gives the results to a [`PartWriter`](part::PartWriter). Further
//! tasks merge the small parts (`merge.rs`), and the run publishes all. Every step depends on the
//! data alone, so the bytes do not depend on the workers or on a resume.
//!
//! Parts under 16 MiB are stored raw and then merged, so that a slow function has many tasks while
//! the result has few shards.

pub(crate) mod blocks;
mod columns;
pub(crate) mod merge;
pub(crate) mod options;
pub(crate) mod part;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::columns::{ColumnsFolder, columns_number};
use self::merge::Merge;
use self::options::{MapOptions, map_parts};
use super::Dataset;
use crate::dataset::job::resumable::FinishedPart;
use crate::dataset::job::{Job, Receipt};
use crate::dataset::publish::local::try_lock;
use crate::dataset::read::discover::discover_folder;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::features::Features;
use crate::format::hash::Digest;
use crate::format::names::SHARD_SUFFIX;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::{Lock, RealDisk};
use crate::storage::location::Location;
use crate::support::cancel::Cancel;

/// The key of the note by which a run that resumes knows its own result.
const REQUEST_NOTE: &str = "map";

/// All that a task needs besides the source. Send it with serde.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapPlan {
    job: Job,
    options: MapOptions,
    /// The source's features, which the results keep as far as they keep the values.
    features: Features,
    request: Digest,
}

impl MapPlan {
    /// The same plan, whose writers stop when `cancel` is set.
    #[must_use]
    pub fn with_cancel(self, cancel: &Cancel) -> Self {
        Self { job: self.job.with_cancel(cancel), ..self }
    }

    /// The features that hold for results that have `kept` and `changed` these fields.
    fn features_after(&self, kept: &BTreeSet<String>, changed: &BTreeSet<String>) -> Features {
        let holds = |name: &String| kept.contains(name) && !changed.contains(name);
        let mut features = self.features.clone();
        features.0.retain(|name, feature| {
            feature.path_field.take_if(|name| !holds(name));
            holds(name) && *feature != Default::default()
        });
        features
    }

    /// How to write shards that are published. The caller's own features come before `features`.
    fn for_shards(&self, encoding: Encoding, features: &Features) -> Result<WriteOptions> {
        let mut options = self.options.for_writing()?.encoding(encoding);
        let notes = &mut options.metadata.user;
        let given =
            notes.get(Features::KEY).map_or(Some(Features::default()), |n| Features::parse(n));
        if let Some(given) = given.filter(|_| !features.is_empty()) {
            let all = Features(features.0.clone().into_iter().chain(given.0).collect());
            notes.insert(Features::KEY.into(), all.to_json().into());
        }
        Ok(options.metadata(REQUEST_NOTE, self.request.to_string()))
    }
}

/// One run of a map, in the process that begins and publishes it.
pub struct MapRun {
    source: Dataset,
    options: MapOptions,
    /// Where the results are stored.
    path: PathBuf,
    columns: Option<ColumnsFolder>,
    /// Whether an earlier run has saved the view of the columns.
    is_saved: bool,
    /// `None` if an earlier run has published the results.
    plan: Option<MapPlan>,
    parts: Vec<Range<u64>>,
    finished: BTreeMap<u32, FinishedPart>,
    receipts: Vec<Receipt>,
    lock: Option<Lock>,
}

impl MapRun {
    /// Begins to map `source` to the folder `out`, or goes on with a run that was stopped there.
    pub fn begin(
        source: &Dataset,
        out: &Path,
        options: MapOptions,
        cancel: &Cancel,
    ) -> Result<Self> {
        options.check()?;
        let input =
            options.fields.as_ref().map_or(Ok(source.clone()), |f| source.select_columns(f))?;
        let parts = map_parts(&input, options.batch_size);
        let request = options.request(source, parts.len());
        let digest = Digest::of(serde_json::json!(request).to_string().as_bytes());
        let writing = options.for_writing()?.cancel(cancel);
        let folder = writing.locate(out)?;
        let sources = source_places(source)?;
        refuse_source(source, &sources, &folder, &writing)?;

        // With overwrite, a result that is there may be that of another function.
        let accepts_published = options.resume && !options.overwrite;
        let is_result = |path: &Path| has_request(path, digest, cancel);
        let columns =
            options.adds_columns.then(|| ColumnsFolder::find(&folder, source)).transpose()?;
        let saved = columns.as_ref().and_then(ColumnsFolder::saved_columns);
        let saved = saved.filter(|path| accepts_published && is_result(path));
        let (path, is_published) = match (&columns, &saved) {
            (None, _) => (out.to_owned(), accepts_published && is_result(out)),
            (Some(_), Some(path)) => (path.clone(), true),
            (Some(columns), None) => {
                columns.prepare(&folder, &sources, options.overwrite)?;
                (columns.next_columns(), options.resume && is_result(&columns.next_columns()))
            }
        };
        let overwrites = options.overwrite || options.adds_columns;
        let writing = writing.if_exists(IfExists::from_switches(overwrites, false)?);
        let (mut plan, mut finished) = (None, BTreeMap::new());
        if is_published {
            Job::clear_stopped(&writing, &path)?;
        } else {
            let has_features = !options.adds_columns && input.encoding() == Encoding::Fields;
            let features =
                if has_features { input.features()?.clone() } else { Features::default() };
            let job;
            (job, finished) = Job::begin_or_resume(&writing, &path, &request, options.resume)?;
            finished.retain(|&number, _| (number as usize) < parts.len());
            plan = Some(MapPlan { job, options: options.clone(), features, request: digest });
        }
        let (source, is_saved, receipts) = (source.clone(), saved.is_some(), Vec::new());
        Ok(Self {
            source,
            options,
            path,
            columns,
            is_saved,
            plan,
            parts,
            finished,
            receipts,
            lock: None,
        })
    }

    /// Keeps other writers out of a local folder until the run ends. Processes that are forked from
    /// now on share the lock, even if they outlive this one.
    pub fn lock(&mut self) -> Result<()> {
        let folder = WriteOptions::new().locate(&self.path)?;
        if let Some(path) = folder.path().filter(|_| self.plan.is_some()) {
            self.lock = try_lock(&RealDisk, path).map_err(|error| error.in_file(&folder))?;
        }
        Ok(())
    }

    /// What the tasks need. `None` if an earlier run has left nothing to do but [`finish`](Self::finish).
    pub fn plan(&self) -> Option<&MapPlan> {
        self.plan.as_ref()
    }

    /// The number and the records of each part that is not finished.
    pub fn pending_parts(&self) -> Vec<(u32, Range<u64>)> {
        let is_pending = |number: &u32| self.plan.is_some() && !self.finished.contains_key(number);
        (0..).zip(self.parts.iter().cloned()).filter(|(number, _)| is_pending(number)).collect()
    }

    /// Takes what the task of a part has returned.
    pub fn add_part(&mut self, part: FinishedPart) {
        self.finished.insert(part.receipt.number(), part);
    }

    /// The tasks that follow once all the parts are finished.
    pub fn plan_merges(&mut self) -> Result<Vec<Merge>> {
        let Some(plan) = &self.plan else { return Ok(Vec::new()) };
        if let Some((number, _)) = self.pending_parts().first() {
            return Err(Error::argument(format!("part {number} is not finished")));
        }
        let old_names = self.columns.as_ref().map_or(&[][..], |columns| &columns.old_names);
        let parts = self.finished.values().cloned().collect();
        let (ready, merges) = plan.plan_merges(parts, old_names, &self.source)?;
        self.receipts = ready;
        Ok(merges)
    }

    /// Publishes the results, given the receipts of all the merges, and opens them with `reading`.
    pub fn finish(
        &mut self,
        merged: Vec<Receipt>,
        reading: &OpenOptions,
        cancel: &Cancel,
    ) -> Result<Dataset> {
        self.lock = None;
        if let Some(plan) = &self.plan {
            let (job, receipts) =
                (plan.job.with_cancel(cancel), [&self.receipts[..], &merged].concat());
            job.commit(receipts.len() as u32, receipts)?;
            // What stays behind is in no manifest, and the next run deletes it.
            let _ = job.clear();
        }
        let Some(columns) = &self.columns else { return reading.open(&self.path) };
        let reading = reading.clone().skip_damaged(self.source.summary().policy.skip_damaged);
        let view = columns.view(&self.source, reading.open(&self.path)?)?;
        if !self.is_saved {
            columns.save(&view, self.options.overwrite, &WriteOptions::new().cancel(cancel))?;
        }
        Ok(view)
    }

    /// Ends a run that has failed. Unless it may be resumed, all that it wrote is deleted.
    pub fn stop(&mut self, cancel: &Cancel) -> Result<()> {
        self.lock = None;
        if let Some(plan) = self.plan.as_ref().filter(|_| !self.options.resume) {
            plan.job.with_cancel(cancel).clear()?;
            self.columns.iter().for_each(ColumnsFolder::remove_if_new);
        }
        Ok(())
    }
}

/// The folders of the stored datasets of `source`, or else their shards.
fn source_places(source: &Dataset) -> Result<Vec<Location>> {
    let mut places = Vec::new();
    for stored in source.sources()? {
        let catalog = &stored.summary().first_dataset.catalog;
        places.extend(catalog.folder.iter().chain(&catalog.files).cloned());
    }
    Ok(places)
}

/// Fails if publishing in `out` would delete or replace what `source` is read from.
fn refuse_source(
    source: &Dataset,
    places: &[Location],
    out: &Location,
    options: &WriteOptions,
) -> Result<()> {
    let is_replaced = |place: &Location| {
        let name = place.name();
        let is_part = columns_number(&name).is_some() || name.ends_with(SHARD_SUFFIX);
        place.is_same(out) || (is_part && place.parent().is_same(out))
    };
    // A saved view has the name of its folder.
    let is_view = options.locate(source.name()).is_ok_and(|folder| folder.is_same(out));
    if is_view || places.iter().any(is_replaced) {
        let error = Error::argument("the output is where the source is stored");
        return Err(error.in_file(out).with_remedy("choose another folder"));
    }
    Ok(())
}

/// Whether the dataset at `path` is the result of this `request`. A fault there is left for the
/// writer to report.
fn has_request(path: &Path, request: Digest, cancel: &Cancel) -> bool {
    let reading = OpenOptions::new().cancel(cancel);
    let notes = reading.locate(path).and_then(|folder| {
        reading.open_contents(&folder, discover_folder(folder.clone())?)?.metadata()
    });
    notes.is_ok_and(|notes| notes.get(REQUEST_NOTE) == Some(&request.to_string().into_bytes()))
}
