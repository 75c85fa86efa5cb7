//! Writes records as a dataset of shards.

use std::path::Path;

use super::destination::Destination;
use super::publish::Folder;
use super::relay::Relay;
use super::roller::Roller;
use super::spool::{Replay, Spool};
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::shard::encoder::{Encoder, ShardScale, check_size};
use crate::shard::options::{Sharding, WriteOptions};
use crate::storage::disk::RealDisk;
use crate::storage::location::Location;
use crate::support::process::{self, Owner};

/// Writes a dataset, which appears whole at [`finish`](Self::finish) or not at all.
///
/// A writer that is dropped, or has failed, removes what it wrote, and after a failure every
/// call returns that error. Its memory is bounded, whatever the size of the dataset.
///
/// ```
/// use recshard::WriteOptions;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("numbers");
/// let mut writer = WriteOptions::new().shards(3).create(&path)?;
/// for number in 0..100_u32 {
///     writer.write(number.to_le_bytes())?;
/// }
/// let shards = writer.finish()?;
/// assert_eq!(shards[0].records, 34);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer {
    stage: Stage,
    name: String,
    options: WriteOptions,
    written: u64,
    owner: Owner,
}

enum Stage {
    Encoding(Box<Pipeline>),
    /// The records wait, since their number decides where shards end.
    Spooling(Spool, Box<dyn Destination>),
    Failed(Error),
}

impl WriteOptions {
    /// Starts a dataset in the folder `path`, which is created if need be. Fails at once if
    /// another writer is there, or a dataset that is not to be replaced or extended.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<Writer> {
        self.check()?;
        let location = Location::parse(path.as_ref())?;
        let folder = Folder::begin(Box::new(RealDisk), &location, self)?;
        Writer::new(Box::new(folder), location.to_string(), self)
    }
}

impl Writer {
    /// Starts a dataset with the default [`WriteOptions`].
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        WriteOptions::new().create(path)
    }

    pub(super) fn new(
        destination: Box<dyn Destination>,
        name: String,
        options: &WriteOptions,
    ) -> Result<Self> {
        let stage = match (options.sharding, options.expected_records) {
            (Sharding::Count(2..), None) => {
                Stage::Spooling(Spool::new(destination.temporary_file()?), destination)
            }
            (_, total) => Stage::Encoding(Pipeline::new(destination, options, total)),
        };
        Ok(Self { stage, name, options: options.clone(), written: 0, owner: Owner::current() })
    }

    /// Adds a record. One over [`MAX_RECORD_SIZE`](crate::MAX_RECORD_SIZE) is refused, and the
    /// writer stays usable.
    #[inline]
    pub fn write(&mut self, record: impl AsRef<[u8]>) -> Result<()> {
        let (record, number) = (record.as_ref(), self.written);
        check_size(record)
            .map_err(|error| error.in_file(&self.name).for_records(number..number + 1))?;
        let result = match &mut self.stage {
            _ if self.options.expected_records == Some(number) => Err(self.miscounted("more")),
            Stage::Encoding(pipeline) => pipeline.write(record),
            Stage::Spooling(spool, _) => spool.push(record),
            Stage::Failed(error) => Err(error.clone()),
        };
        self.written += 1;
        result.map_err(|error| self.fail(error))
    }

    /// Hands the records so far to the system. If the process is then killed there is still no
    /// dataset, but repair finds them. Records that wait for their count are not covered.
    pub fn flush(&mut self) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.flush(false))
    }

    /// Like [`flush`](Self::flush), and repair finds the records after a power cut too, unless
    /// [`sync`](WriteOptions::sync) is off.
    pub fn sync(&mut self) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.flush(true))
    }

    pub(super) fn end_shard(&mut self) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.encoder.end_shard())
    }

    fn with_pipeline(&mut self, step: impl FnOnce(&mut Pipeline) -> Result<()>) -> Result<()> {
        let result = match &mut self.stage {
            Stage::Encoding(pipeline) => step(pipeline),
            Stage::Spooling(..) => Ok(()),
            Stage::Failed(error) => Err(error.clone()),
        };
        result.map_err(|error| self.fail(error))
    }

    /// Seals the shards and publishes the dataset, which then survives a power cut unless
    /// [`sync`](WriteOptions::sync) is off. Returns the new shards.
    pub fn finish(self) -> Result<Vec<ShardInfo>> {
        self.finish_with(|_, _| Ok(()))
    }

    /// Like [`finish`](Self::finish). While records that waited for their count are put into
    /// shards, `watch` gets the bytes done and the bytes in all; its error abandons the dataset.
    pub fn finish_with<E: From<Error>>(
        mut self,
        mut watch: impl FnMut(u64, u64) -> Result<(), E>,
    ) -> Result<Vec<ShardInfo>, E> {
        self.owner.may_write()?;
        let finished = match self.take_stage() {
            Stage::Failed(error) => Err(error),
            _ if self.options.expected_records.is_some_and(|n| n != self.written) => {
                Err(self.miscounted("fewer"))
            }
            Stage::Encoding(pipeline) => pipeline.finish(),
            Stage::Spooling(mut spool, destination) => {
                let mut pipeline = Pipeline::new(destination, &self.options, Some(self.written));
                let named = |error: Error| error.in_file(&self.name);
                let size = spool.end_block().map_err(named)?;
                let mut replay = spool.replay(0..size);
                while pipeline.write_some(&mut replay).map_err(named)? {
                    watch(size - replay.remaining(), size)?;
                }
                drop(spool);
                pipeline.finish()
            }
        };
        Ok(finished.map_err(|error| error.in_file(&self.name))?)
    }

    #[cold]
    fn miscounted(&self, how: &str) -> Error {
        let expected = self.options.expected_records.unwrap_or_default();
        Error::argument(format!(
            "there are {how} records than the {expected} expected; did the input change?"
        ))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let error = match self.take_stage() {
            Stage::Failed(first) if self.owner.is_current() => first,
            _ => error.in_file(&self.name),
        };
        self.stage = Stage::Failed(error.clone());
        error
    }

    /// In a forked child the stage is leaked: its files and threads are the parent's.
    fn take_stage(&mut self) -> Stage {
        let closed = || Stage::Failed(Error::argument("the writer is closed"));
        let stage = std::mem::replace(&mut self.stage, closed());
        if self.owner.is_current() {
            return stage;
        }
        std::mem::forget(stage);
        closed()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.take_stage();
    }
}

/// The way from records to published shards.
struct Pipeline {
    encoder: Encoder<Relay>,
    /// The sizes of the shards still to come, if those are fixed, last first.
    counts: Vec<u64>,
    /// How many more records the open shard takes.
    room: u64,
}

impl Pipeline {
    fn new(
        destination: Box<dyn Destination>,
        options: &WriteOptions,
        total: Option<u64>,
    ) -> Box<Self> {
        let mut options = options.clone();
        let (scale, mut counts) = match (options.sharding, total) {
            (Sharding::Count(shards @ 2..), Some(total)) => {
                let (each, extra) = (total / shards as u64, total % shards as u64);
                let counts = (0..shards as u64).rev().map(|shard| each + u64::from(shard < extra));
                (ShardScale::Records(each), counts.collect())
            }
            (Sharding::Count(_), _) => (ShardScale::Bytes(u64::MAX), Vec::new()),
            (Sharding::OnRequest(records), _) => (ShardScale::Records(records), Vec::new()),
            (Sharding::Size(bytes), _) => {
                // Shards end between chunks, so small ones need small chunks.
                options.chunk_size = (options.chunk_size as u64).min((bytes / 8).max(1)) as usize;
                (ShardScale::Bytes(bytes), Vec::new())
            }
        };
        let relay =
            Relay::new(Roller::new(destination, &options), process::threads(options.threads));
        let room = counts.pop().unwrap_or(u64::MAX);
        Box::new(Self { encoder: Encoder::new(&options, scale, relay), counts, room })
    }

    #[inline]
    fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.room == 0 {
            self.encoder.end_shard()?;
            self.room = self.counts.pop().unwrap_or(u64::MAX);
        }
        self.room -= 1;
        self.encoder.write(record)
    }

    fn flush(&mut self, sync: bool) -> Result<()> {
        self.encoder.drain(false)?;
        self.encoder.sink.roller()?.flush(sync)
    }

    /// Writes about a mebibyte of spooled records, and returns whether there may be more.
    fn write_some(&mut self, replay: &mut Replay) -> Result<bool> {
        let before = replay.remaining();
        while before - replay.remaining() < 1 << 20 {
            let Some(record) = replay.next_record()? else { return Ok(false) };
            self.write(record)?;
        }
        Ok(true)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<ShardInfo>> {
        // Fewer records than shards leave some empty.
        if !self.counts.is_empty() {
            (0..=self.counts.len()).try_for_each(|_| self.encoder.end_shard())?;
        }
        self.encoder.drain(true)?;
        self.encoder.sink.take_roller()?.finish()
    }
}
