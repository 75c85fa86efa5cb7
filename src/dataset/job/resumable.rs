//! A job that a later process can find again, with the parts that its tasks have finished.
//!
//! A note in the dataset's folder names the job. It is written before any part and deleted after
//! the last, so the next run can always go on from the parts or delete them. Each task leaves a note
//! of its part beside the shards. A note that was cut short fails its checksum, and counts as absent.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Job, Receipt};
use crate::dataset::publish::kept;
use crate::dataset::read::open::OpenOptions;
use crate::dataset::write::reservation::Reservation;
use crate::error::{Error, Result};
use crate::format::checkpoint::{Request, SideFile};
use crate::format::fields::Field;
use crate::format::fields::features::Features;
use crate::format::manifest::ShardInfo;
use crate::format::names::is_plain;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::location::{Access, Location};
use crate::support::pool::map_in_parallel;
use crate::support::process::unique_name;

const JOB_NOTE: &str = ".recshard-map";
const PART_SUFFIX: &str = ".part";

#[derive(Serialize, Deserialize)]
struct JobNote {
    id: String,
    name: String,
    made_folder: bool,
    request: Request,
}

impl SideFile for JobNote {
    const KIND: &str = "map";
}

/// What a task has made of one part of a map's source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedPart {
    pub(crate) receipt: Receipt,
    /// The features in the shards, if those can be published. `None` if they wait to be merged.
    pub(crate) features: Option<Features>,
    /// The described fields that some record has passed on as they were, and those that one has changed.
    pub(crate) kept: BTreeSet<String>,
    pub(crate) changed: BTreeSet<String>,
    /// How many of the source's records were skipped as damaged.
    pub(crate) lost: u64,
}

impl SideFile for FinishedPart {
    const KIND: &str = "part";
}

impl Receipt {
    pub(crate) fn number(&self) -> u32 {
        self.part.number
    }

    /// The same shards as another part of the job.
    pub(crate) fn renumbered(mut self, number: u32) -> Self {
        self.part.number = number;
        self
    }

    pub(crate) fn encoding(&self) -> &str {
        &self.encoding
    }

    pub(crate) fn fields(&self) -> Option<&[Field]> {
        self.fields.as_deref()
    }

    pub(crate) fn shards(&self) -> &[ShardInfo] {
        &self.shards
    }

    pub(crate) fn records(&self) -> u64 {
        self.shards.iter().map(|shard| shard.records).sum()
    }
}

impl Job {
    /// Starts a job for `request`, and deletes what a stopped one has left. With `resumes`, it goes on
    /// with that one instead, and also gives its finished parts.
    pub(crate) fn begin_or_resume(
        options: &WriteOptions,
        path: &Path,
        request: &Request,
        resumes: bool,
    ) -> Result<(Self, BTreeMap<u32, FinishedPart>)> {
        drop(options.reserve(path)?);
        let mut job = options.describe_job(path)?;
        let folder = job.folder()?;
        if let Some((earlier, its_request)) = job.find_stopped()? {
            let parts = if resumes { earlier.finished_parts()? } else { BTreeMap::new() };
            if resumes && its_request == *request {
                earlier.make_parts_folder()?;
                let parts = earlier.intact_parts(parts)?;
                return Ok((earlier, parts));
            } else if !parts.is_empty() {
                return Err(refusal(&its_request, request).in_file(folder));
            }
            job.made_folder = earlier.made_folder;
            earlier.abort()?;
        }
        folder
            .path()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| folder.error("create", error))?;
        remove_job_note(&folder)?;
        let Self { id, name, made_folder, .. } = job.clone();
        let note = JobNote { id, name, made_folder, request: request.clone() };
        write_new(&folder.join(JOB_NOTE), &note.to_bytes(), job.sync)?;
        job.make_parts_folder().map(|()| (job, BTreeMap::new()))
    }

    /// Deletes what a job at `path` has left, after it was stopped just as it had published.
    pub(crate) fn clear_stopped(options: &WriteOptions, path: &Path) -> Result<()> {
        let Some((job, _)) = options.describe_job(path)?.find_stopped()? else { return Ok(()) };
        // A writer that begins finishes the tidying of the commit.
        drop(options.clone().if_exists(IfExists::Append).reserve(path)?);
        job.clear()
    }

    /// The job that the folder's note names, with this one's settings, and its request.
    fn find_stopped(&self) -> Result<Option<(Self, Request)>> {
        let Some(JobNote { id, name, made_folder, request }) =
            read_note(&self.folder()?.join(JOB_NOTE))?
        else {
            return Ok(None);
        };
        let is_usable = is_plain(&id) && is_plain(&name);
        Ok(is_usable.then(|| (Self { id, name, made_folder, ..self.clone() }, request)))
    }

    fn is_current(&self) -> Result<bool> {
        Ok(self.find_stopped()?.is_some_and(|(noted, _)| noted.id == self.id))
    }

    fn finished_parts(&self) -> Result<BTreeMap<u32, FinishedPart>> {
        let (folder, stem) = (self.parts_folder()?, self.stem());
        let mut names = folder.list_if_allowed()?.unwrap_or_default();
        names.retain(|name| name.starts_with(&stem) && name.ends_with(PART_SUFFIX));
        // Of two attempts at one part, the later counts.
        names.sort();
        let mut parts = BTreeMap::new();
        for part in map_in_parallel(&names, 16, |name| read_note(&folder.join(name))) {
            parts.extend(part?.map(|part: FinishedPart| (part.receipt.number(), part)));
        }
        Ok(parts)
    }

    /// Those whose every byte is sound. A part with losses is made again, since its source may be mended.
    fn intact_parts(
        &self,
        mut parts: BTreeMap<u32, FinishedPart>,
    ) -> Result<BTreeMap<u32, FinishedPart>> {
        let (folder, reading) = (self.parts_folder()?, OpenOptions::new().cancel(&self.cancel));
        let is_intact = |shard: &ShardInfo| {
            let file = folder.join(&shard.name).open(&Access::default(), None);
            match file.and_then(|file| reading.is_exactly(file, shard, |_| {})) {
                Err(error) if error.is_corrupt() || error.is_not_found() => Ok(false),
                outcome => outcome,
            }
        };
        parts.retain(|_, FinishedPart { receipt, lost, .. }| {
            let is_own = |shard: &ShardInfo| is_plain(&shard.name);
            *lost == 0 && receipt.part.job == self.id && receipt.shards.iter().all(is_own)
        });
        let shards = parts.iter().flat_map(|(&number, part)| {
            part.receipt.shards.iter().map(move |shard| (number, shard.clone()))
        });
        let shards = Vec::from_iter(shards);
        let verdicts = map_in_parallel(&shards, 8, |(_, shard)| is_intact(shard));
        for ((number, _), is_intact) in shards.iter().zip(verdicts) {
            if !is_intact? {
                parts.remove(number);
            }
        }
        Ok(parts)
    }

    /// Like [`reserve`](Self::reserve), for shards that are never published and so need no sync.
    pub(crate) fn reserve_unsynced(&self, number: u32) -> Result<Reservation> {
        Self { sync: false, ..self.clone() }.reserve(number)
    }

    /// Where a `shard` of one of this job's receipts lies.
    pub(crate) fn locate_shard(&self, shard: &ShardInfo) -> Result<Location> {
        Ok(self.parts_folder()?.join(&shard.name))
    }

    /// Notes that `part` is finished, for a run that resumes.
    pub(crate) fn keep_part(&self, part: &FinishedPart) -> Result<()> {
        let number = part.receipt.number();
        let name = format!("{}{number:05}-{}{PART_SUFFIX}", self.stem(), unique_name());
        write_new(&self.parts_folder()?.join(&name), &part.to_bytes(), false)?;
        self.remove_if_over(&part.receipt, Some(name))
    }

    /// Deletes a task's shards and its `note` if the job has ended meanwhile. In a folder such a task
    /// fails by itself, but a store would keep its objects for ever.
    pub(crate) fn remove_if_over(&self, receipt: &Receipt, note: Option<String>) -> Result<()> {
        let folder = self.parts_folder()?;
        if folder.path().is_some() || self.is_current()? {
            return Ok(());
        }
        let shards = receipt.shards.iter().map(|shard| shard.name.clone());
        folder.remove(&Vec::from_iter(shards.chain(note)))?;
        Err(Error::argument("the job is over").in_file(folder))
    }

    /// Like [`abort`](Self::abort), and deletes the job's note too.
    pub(crate) fn clear(&self) -> Result<()> {
        // A task that still runs may add a file just before the folder goes.
        self.abort().or_else(|_| self.abort()).or_else(|_| self.abort())?;
        if self.is_current()? {
            remove_job_note(&self.folder()?)?;
        }
        // This removes a folder that is empty now, and the objects of a task that saw the note.
        self.abort()
    }
}

fn refusal(earlier: &Request, request: &Request) -> Error {
    let is_shared = |pair: &&(String, String)| earlier.contains(pair) && request.contains(pair);
    let differing = request.iter().chain(earlier).filter(|pair| !is_shared(pair));
    let names = Vec::from_iter(BTreeSet::from_iter(differing.map(|(name, _)| &**name))).join(", ");
    Error::argument(format!("cannot resume the run that was stopped, which differs in: {names}"))
        .with_remedy("give the same source and options, or leave out resume to start again")
}

fn read_note<T: SideFile>(file: &Location) -> Result<Option<T>> {
    match kept::read(file) {
        Err(error) if error.is_corrupt() => Ok(None),
        outcome => outcome,
    }
}

fn write_new(file: &Location, bytes: &[u8], sync: bool) -> Result<()> {
    let mut out = file.create(sync)?;
    out.write_all(bytes).map_err(|error| file.error("write", error))?;
    out.close().map_err(|error| error.in_file(file))
}

fn remove_job_note(folder: &Location) -> Result<()> {
    match folder.remove(&[JOB_NOTE.into()]) {
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome,
    }
}
