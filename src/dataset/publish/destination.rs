//! What a dataset writer needs of the place that it writes to.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::append::{AppendBase, NoteFolder};
use super::resumable::Checkpoints;
use crate::error::{Error, ErrorKind, Result};
use crate::format::checkpoint::Contents;
use crate::format::encoding::Encoding;
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, RETIRED, ShardInfo};
use crate::format::names::ShardName;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::Disk;
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;

pub(super) const MAYBE_PUBLISHED: &str =
    "the dataset may be published all the same; repeating the write doubles no record";
pub(super) const PARTLY_APPENDED: &str =
    "only some of the datasets may be extended; repeat the append to extend the others";

/// Takes shards and then makes them visible all at once. Dropped before that, it removes them.
pub(crate) trait Destination: Send {
    /// The encoding of the existing records when appending, and `None` for a new dataset.
    fn encoding(&self) -> Option<Encoding> {
        self.append_base()?.encoding
    }

    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>>;

    /// A file with no name, for records that must wait.
    fn temporary_file(&self) -> Result<File>;

    /// Makes the names of the shards so far survive a power cut.
    fn sync(&mut self) -> Result<()>;

    /// Names the shards, and does all of publishing that readers cannot see.
    fn prepare(&mut self, written: Manifest) -> Result<Manifest>;

    /// Makes the dataset that is to be replaced unreadable, or readable again.
    fn set_retired(&mut self, is_retired: bool) -> Result<()>;

    /// Makes what was prepared visible, in one step.
    fn publish(&mut self) -> Result<()>;

    /// Whether it is certain, after `publish` has failed, that readers will never see a change.
    fn has_published_nothing(&self) -> bool {
        false
    }

    /// The dataset that `publish` extends, if this is an append.
    fn append_base(&self) -> Option<&AppendBase> {
        None
    }

    /// Makes the file `name` appear whole in the dataset's folder.
    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()>;

    /// The places in the manifest of the shards of an earlier run that could resume, if it wrote
    /// these `contents` and this writer can resume too.
    fn find_finished_run(&self, _contents: Contents) -> Result<Option<Range<usize>>> {
        Ok(None)
    }

    /// Takes the place of `publish` if the dataset has the records already, in `shards`.
    fn adopt(&mut self, _shards: &[ShardInfo]) -> Result<()> {
        Ok(())
    }

    /// What records the writer's progress, if a later writer may go on from it.
    fn checkpoints(&mut self) -> Option<&mut Checkpoints> {
        None
    }
}

/// The destination of a whole dataset, in a folder or in a store. It can also publish shards that a
/// job's tasks, or an earlier run, have stored.
pub(crate) trait Publisher: Destination {
    /// The fingerprint of the manifest that this will replace.
    fn base(&self) -> Result<Option<Digest>>;
    /// Like [`prepare`](Destination::prepare), for shards that lie in `folder` and stay there too.
    fn prepare_stored(&mut self, folder: &Location, written: Manifest) -> Result<Manifest>;
}

/// The dataset that a writer finds at its destination. The default means that there is none.
#[derive(Default)]
pub(super) struct ExistingDataset {
    /// The shards that an append keeps.
    pub kept: Manifest,
    /// The shards that an overwrite deletes.
    pub replaced: Vec<ShardInfo>,
    /// The fingerprint of its manifest.
    pub fingerprint: Option<Digest>,
    /// The manifest as it is stored, if a readable dataset is to be replaced.
    stored: Option<Vec<u8>>,
}

impl ExistingDataset {
    pub(crate) fn from_manifest(bytes: Vec<u8>, file: &Location, mode: IfExists) -> Result<Self> {
        if !Manifest::resembles(&bytes) {
            let message = "this file is not recshard's, so it is never replaced";
            let error = Error::new(ErrorKind::AlreadyExists, message).in_file(file);
            return Err(error.with_remedy("choose another folder"));
        }
        let fingerprint = fingerprint(Some(&bytes));
        if mode != IfExists::Overwrite {
            let old = Manifest::parse(&bytes).map_err(|error| error.in_file(file));
            return Ok(Self { fingerprint, ..Self::from_dataset(old, mode)? });
        }
        let existing = Self::from_dataset(Manifest::parse(unretired(&bytes)), mode)?;
        let stored = (!bytes.starts_with(RETIRED)).then_some(bytes);
        Ok(Self { fingerprint, stored, ..existing })
    }

    /// `old` is the dataset's manifest, or why that cannot be used.
    pub(crate) fn from_dataset(old: Result<Manifest>, mode: IfExists) -> Result<Self> {
        match mode {
            IfExists::Fail => {
                Err(Error::new(ErrorKind::AlreadyExists, "there is already a dataset here")
                    .with_remedy("choose another place, or ask to overwrite or append"))
            }
            // Without a readable manifest, no shard is deleted.
            IfExists::Overwrite => {
                Ok(Self { replaced: old.unwrap_or_default().shards, ..Self::default() })
            }
            IfExists::Append => Ok(Self { kept: old?, ..Self::default() }),
        }
    }

    /// What a writer with these `options` extends, if it appends.
    pub(crate) fn append_base(
        &self,
        disk: Arc<dyn Disk>,
        location: &Location,
        options: &WriteOptions,
    ) -> Option<AppendBase> {
        (options.if_exists == IfExists::Append).then(|| AppendBase {
            folder: NoteFolder { location: location.clone(), disk, sync: options.sync },
            fingerprint: self.fingerprint,
            encoding: self.kept.shards.first().map(|_| self.kept.encoding),
            shards: self.kept.shards.clone(),
        })
    }

    /// The manifest of the dataset that is to be replaced, retired or as it was.
    pub(crate) fn manifest_bytes(&self, is_retired: bool) -> Option<Vec<u8>> {
        let mark = if is_retired { RETIRED } else { b"" };
        self.stored.as_ref().map(|stored| [mark, stored].concat())
    }
}

/// A stored manifest, without the line that retires it.
pub(crate) fn unretired(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(RETIRED).unwrap_or(bytes)
}

/// A digest of the manifest. Once it has changed, no put that was conditional on the earlier
/// manifest can succeed.
pub(crate) fn fingerprint(manifest: Option<&[u8]>) -> Option<Digest> {
    manifest.map(|bytes| Digest::of(unretired(bytes)))
}

/// Marks an error after which readers may see a change. A cancel becomes an I/O error, since
/// `Cancelled` promises that nothing was published.
pub(crate) fn left_unfinished(error: Error, remedy: &'static str) -> Error {
    if error.kind() != ErrorKind::Cancelled {
        return error.with_remedy(remedy);
    }
    let unfinished = Error::io("finish publishing", io::Error::other("cancelled"));
    error.file().into_iter().fold(unfinished, Error::in_file).with_remedy(remedy)
}

/// The batch number that sorts after, and so differs from, all of `names`.
pub(super) fn next_batch<'a>(names: impl Iterator<Item = &'a String>) -> u64 {
    names.filter_map(|name| ShardName::parse(name)).map(|name| name.batch + 1).max().unwrap_or(0)
}

/// Appending no records is no change, whatever encoding their writers had to assume.
pub(crate) fn adds_anything(existing: Option<Encoding>, written: &Manifest) -> Result<bool> {
    if existing.is_some() && written.shards.iter().all(|shard| shard.records == 0) {
        return Ok(false);
    }
    check_append(existing, written.encoding).map(|()| true)
}

pub(crate) fn check_append(existing: Option<Encoding>, new: Encoding) -> Result<()> {
    let Some(old) = existing.filter(|&old| old != new) else { return Ok(()) };
    Err(Error::argument(format!("cannot append {new} records to {old} records"))
        .with_remedy("give them the same encoding"))
}
