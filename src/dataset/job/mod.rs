//! One dataset, written by many tasks. Each task writes a part and returns a receipt, and one
//! commit checks the receipts and publishes all the parts.

pub(super) mod local_commit;
#[cfg(feature = "object-store")]
pub(super) mod remote_commit;
pub(crate) mod resumable;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::dataset::publish::append::{NoteFolder, Published};
use crate::dataset::publish::unpublished::Unpublished;
use crate::dataset::read::catalog::missing;
use crate::dataset::read::open::OpenOptions;
use crate::dataset::write::reservation::Reservation;
use crate::dataset::write::writer::{Part, Writer};
use crate::error::{Error, Result};
use crate::format::checkpoint::Contents;
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::JOB_PREFIX;
use crate::shard::read::{Opening, Shard};
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::{Disk, RealDisk, if_present};
use crate::storage::location::{Access, CustomStore, Location};
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;
use crate::support::process::unique_name;
use crate::support::try_cache::TryCache;

/// A write that is spread over tasks, in any processes that share the storage. Send it to them
/// with serde. Each writes a numbered part and returns a [`Receipt`]; one commit publishes all.
///
/// ```
/// use recshard::{Dataset, WriteOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("parts");
/// let options = WriteOptions::new();
/// let job = options.begin_job(&path)?;
/// let task = |part: u32| {
///     let mut writer = job.reserve(part)?.start(&options)?;
///     writer.write(part.to_le_bytes())?;
///     writer.finish_part()
/// };
/// // A task that ran twice counts once.
/// job.commit(2, [task(1)?, task(0)?, task(1)?])?;
/// assert_eq!(Dataset::open(&path)?.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Unlike a `PathBuf`, this serialises even if it is not UTF-8.
    path: OsString,
    id: String,
    name: String,
    if_exists: IfExists,
    sync: bool,
    made_folder: bool,
    #[serde(skip)]
    cancel: Cancel,
    #[serde(skip)]
    store: CustomStore,
}

/// What one task of a [`Job`] wrote. Send it back with serde.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    part: Part,
    encoding: String,
    fields: Option<Vec<Field>>,
    shards: Vec<ShardInfo>,
}

impl Writer {
    /// Ends a writer that came from [`Job::reserve`]. Nothing is published until the receipt is
    /// committed.
    pub fn finish_part(mut self) -> Result<Receipt> {
        let part =
            self.part.take().ok_or_else(|| Error::argument("this writer is no part of a job"))?;
        let Manifest { encoding, fields, shards } =
            self.seal(|_, _| Ok::<(), Error>(()))?.publish()?;
        Ok(Receipt { part, encoding: encoding.name().into(), fields, shards })
    }
}

impl WriteOptions {
    /// Starts a [`Job`]. It takes `name`, `if_exists`, `sync`, `store` and `cancel` from here, and
    /// fails at once as [`create`](Self::create) would. No lock is kept, so the commit checks
    /// again.
    pub fn begin_job(&self, path: impl AsRef<Path>) -> Result<Job> {
        drop(self.reserve(&path)?);
        let job = self.describe_job(path.as_ref())?;
        job.make_parts_folder().map(|()| job)
    }

    /// A new job, for which nothing is checked or written yet.
    fn describe_job(&self, path: &Path) -> Result<Job> {
        let (location, if_exists, sync) = (self.locate(path)?, self.if_exists, self.sync);
        let made_folder = location.path().is_some_and(|path| !path.exists());
        Ok(Job {
            path: location.absolute().into(),
            id: unique_name(),
            name: self.name.clone(),
            if_exists,
            sync,
            made_folder,
            cancel: self.cancel.clone(),
            store: self.store.clone(),
        })
    }
}

impl Job {
    /// The same job, whose writers, commit and abort stop when `cancel` is set. The flag does not
    /// travel with a serialised job.
    #[must_use]
    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self.clone() }
    }

    /// The same job in `store`. One that began with [`WriteOptions::store`] needs this after it
    /// is deserialised, since a store does not travel with it.
    #[cfg(feature = "object-store")]
    #[must_use]
    pub fn with_store(&self, store: Arc<dyn object_store::ObjectStore>) -> Self {
        Self { store: CustomStore::new(store), ..self.clone() }
    }

    fn folder(&self) -> Result<Location> {
        Location::resolve(self.path.as_ref(), &self.store, &self.cancel)
    }

    /// The folder that tasks write to. In an object store it is the dataset's own.
    fn parts_folder(&self) -> Result<Location> {
        let folder = self.folder()?;
        Ok(if folder.path().is_some() {
            folder.join(&format!("{JOB_PREFIX}{}", self.id))
        } else {
            folder
        })
    }

    fn make_parts_folder(&self) -> Result<()> {
        let parts = self.parts_folder()?;
        parts
            .path()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(|error| parts.error("create", error))
    }

    fn stem(&self) -> String {
        format!("{}-{}-", self.name, self.id)
    }

    /// Begins an attempt at the part `number`. End its writer with
    /// [`finish_part`](crate::Writer::finish_part).
    pub fn reserve(&self, number: u32) -> Result<Reservation> {
        self.cancel.check()?;
        let folder = self.parts_folder()?;
        if folder.path().is_some_and(|path| !path.is_dir()) {
            let error =
                Error::argument("the job is over, or this task does not share its file system");
            return Err(error.in_file(folder));
        }
        let stem = format!("{}{number:05}-{}", self.stem(), &unique_name()[8..]);
        let destination = Box::new(Unpublished::new(folder, stem, self.sync));
        let mut reservation = Reservation::new(destination, &self.folder()?, &self.cancel);
        reservation.part = Some(Part { job: self.id.clone(), number });
        Ok(reservation)
    }

    /// Publishes the parts `0..parts` in order, and deletes what other attempts left.
    ///
    /// Each part needs a receipt, and its shards must be as that says. Of several for one part
    /// the first counts. After any failure the job stays, to be committed again or aborted. If
    /// the failed commit did publish, the next one finds that out and adds nothing. So does
    /// another job that appends the same records.
    pub fn commit(
        &self,
        parts: u32,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<Vec<ShardInfo>> {
        Ok(self.commit_unconfirmed(parts, receipts)?.confirm(&self.cancel)?.remove(0).shards)
    }

    /// Like [`commit`](Self::commit), for a caller with more steps that can fail.
    #[doc(hidden)]
    pub fn commit_unconfirmed(
        &self,
        parts: u32,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<Published> {
        let (folder, waiting) = (self.folder()?, self.parts_folder()?);
        let mut receipts = Vec::from_iter(receipts);
        if parts == 0 && receipts.is_empty() {
            receipts.push(self.reserve(0)?.start(&WriteOptions::new())?.finish_part()?);
        }
        let written =
            self.merge_receipts(parts.max(1), receipts).map_err(|error| error.in_file(&folder))?;
        verify(&waiting, &written.shards).map_err(|error| match waiting.path() {
            Some(path) if !path.exists() => {
                Error::argument("the job is over: it was committed or aborted").in_file(&folder)
            }
            _ => error,
        })?;
        let disk: Arc<dyn Disk> = Arc::new(RealDisk);
        let notes = NoteFolder { location: folder.clone(), disk: disk.clone(), sync: self.sync };
        let note =
            (self.if_exists == IfExists::Append).then(|| notes.note(Contents::of(&written.shards)));
        let options = WriteOptions::new()
            .name(&self.name)
            .if_exists(self.if_exists)
            .sync(self.sync)
            .cancel(&self.cancel);
        self.cancel.check()?;
        let published = match &folder {
            Location::Local(_) => {
                local_commit::commit(&disk, &folder, &waiting, written, &options)?
            }
            #[cfg(feature = "object-store")]
            Location::Remote(_) => remote_commit::commit(&folder, &self.stem(), written, &options)?,
        };
        // What stays behind is in no manifest, so it does no harm.
        let _ = self.abort();
        if self.if_exists == IfExists::Append {
            OpenOptions::new().cancel(&self.cancel).protect_appended(&folder);
        }
        Ok(Published::new([published].into_iter()).with_note(note))
    }

    /// Deletes whatever the tasks wrote that has not been published. In an object store, it also
    /// spares the shards of a commit that got no answer, for as long as that could take effect.
    ///
    /// A commit that runs meanwhile, in any process, either fails or publishes the whole dataset.
    pub fn abort(&self) -> Result<()> {
        let folder = self.parts_folder()?;
        match &folder {
            Location::Local(local) => {
                if_present(local_commit::remove_parts(&RealDisk, &local.path))
                    .map_err(|error| folder.error("delete", error))?;
                // This fails, as it should, unless the folder is empty.
                let _ = self.made_folder.then(|| fs::remove_dir(&self.path));
                Ok(())
            }
            #[cfg(feature = "object-store")]
            Location::Remote(_) => remote_commit::abort(&folder, &self.stem()),
        }
    }

    /// One manifest of all the parts that have records, or else of the first.
    fn merge_receipts(&self, parts: u32, receipts: Vec<Receipt>) -> Result<Manifest> {
        let mut by_part = BTreeMap::new();
        for receipt in receipts {
            let Part { job, number } = &receipt.part;
            if *job != self.id || *number >= parts {
                return Err(Error::argument(format!(
                    "a receipt for part {number} is not one of this job's {parts}"
                )));
            }
            by_part.entry(*number).or_insert(receipt);
        }
        if let Some(number) = (0..parts).find(|number| !by_part.contains_key(number)) {
            let error = Error::argument(format!("part {number} of {parts} has no receipt"));
            return Err(error.with_remedy("run its task, and commit again"));
        }
        let has_records = |receipt: &Receipt| receipt.shards.iter().any(|shard| shard.records > 0);
        let any_has = by_part.values().any(has_records);
        let mut all = Manifest::default();
        by_part.retain(|&number, receipt| if any_has { has_records(receipt) } else { number == 0 });
        for (number, receipt) in by_part {
            let encoding = Encoding::from_name(&receipt.encoding);
            let Some(encoding) = encoding.filter(|&e| all.shards.is_empty() || e == all.encoding)
            else {
                return Err(Error::argument(format!(
                    "part {number} holds {} records, but those before it {}",
                    receipt.encoding, all.encoding
                )));
            };
            all.add(&Manifest { encoding, fields: receipt.fields, shards: receipt.shards });
        }
        all.checked().map(|()| all)
    }
}

/// Checks that each shard is there, with the index that its receipt describes.
fn verify(folder: &Location, shards: &[ShardInfo]) -> Result<()> {
    let (access, dictionaries) = (Access::default(), &TryCache::new(16));
    let check = |shard: &ShardInfo| {
        let (location, expected) = (folder.join(&shard.name), Some(shard));
        let file = location
            .open(&access, expected)
            .map_err(|e| if e.is_not_found() { missing(&location) } else { e });
        let opening = Opening { expected, base: 0, tolerant: false, thorough: false, dictionaries };
        file.and_then(|file| Shard::open(&file, opening))
            .map(drop)
            .map_err(|e| e.with_remedy("run its task again"))
    };
    shards.chunks(256).flat_map(|some| map_in_parallel(some, 16, check)).collect()
}
