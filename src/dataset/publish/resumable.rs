//! A destination whose finished shards outlive the writer, so that a later one can go on from them.
//! It follows the writer's progress, and saves a checkpoint at the ends of shards.

use std::fs::{self, File};
use std::ops::Range;

use super::append::AppendBase;
use super::destination::{Destination, Publisher};
use super::kept;
use crate::error::Result;
use crate::format::checkpoint::{Checkpoint, Contents, Request, RunReceipt, SideFile};
use crate::format::chunk::Kind;
use crate::format::encoding::Encoding;
use crate::format::fields;
use crate::format::fields::schema::Summary;
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::{CHECKPOINT, RECEIPT_PREFIX, SHARD_SUFFIX};
use crate::format::section::{self, Metadata, Section};
use crate::shard::write::options::WriteOptions;
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;
use crate::support::process::unique_name;

pub(crate) struct ResumableDestination {
    /// This field comes before `publisher`, so that it tidies while the lock is still held.
    pub checkpoints: Checkpoints,
    pub publisher: Box<dyn Publisher>,
}

impl Destination for ResumableDestination {
    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        self.checkpoints.create_shard(number)
    }

    fn temporary_file(&self) -> Result<File> {
        self.publisher.temporary_file()
    }

    fn sync(&mut self) -> Result<()> {
        self.publisher.sync()
    }

    fn prepare(&mut self, mut written: Manifest) -> Result<Manifest> {
        self.checkpoints.complete(&mut written);
        // The kept shards stay where they are, in case this run is stopped too.
        let written = self
            .publisher
            .prepare_stored(&kept::shard_folder(&self.checkpoints.folder), written)?;
        self.checkpoints.write_receipt(&written.shards).map(|()| written)
    }

    fn set_retired(&mut self, is_retired: bool) -> Result<()> {
        self.publisher.set_retired(is_retired)
    }

    fn publish(&mut self) -> Result<()> {
        self.publisher.publish()
    }

    fn has_published_nothing(&self) -> bool {
        self.publisher.has_published_nothing()
    }

    fn append_base(&self) -> Option<&AppendBase> {
        self.publisher.append_base()
    }

    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.publisher.write_side_file(name, bytes)
    }

    fn find_finished_run(&self, contents: Contents) -> Result<Option<Range<usize>>> {
        let listed = self.append_base().map_or(&[][..], |base| &base.shards);
        kept::find_receipt(&self.checkpoints.folder, listed, contents)
    }

    fn adopt(&mut self, shards: &[ShardInfo]) -> Result<()> {
        self.checkpoints.adopt(shards)
    }

    fn checkpoints(&mut self) -> Option<&mut Checkpoints> {
        Some(&mut self.checkpoints)
    }
}

/// A checkpoint is put off while it would be this many times larger than the shards that it adds.
/// It lists all shards, so very many tiny ones would otherwise take quadratic time.
const MAX_OVERHEAD: u64 = 16;

/// Knows where a writer's caller was in its inputs. The caller runs ahead of the disk.
pub trait ReaderState: Send {
    /// Says that the first `records` records are in shards.
    fn advance(&mut self, records: u64);

    /// What a later run needs in order to give the records that follow those.
    fn save(&self) -> serde_json::Value;
}

pub(crate) fn receipt_name(request: &Request) -> String {
    let json = serde_json::to_vec(request).expect("strings always serialise");
    format!("{RECEIPT_PREFIX}{}", Digest::of(&json))
}

pub(crate) struct Checkpoints {
    folder: Location,
    sync: bool,
    pub state: Checkpoint,
    reader: Box<dyn ReaderState>,
    stem: String,
    /// The names of all shards so far, the open one included.
    names: Vec<String>,
    /// How many of those a later run may rely on, or a manifest may list.
    promised: usize,
    records: u64,
    /// The size of the last checkpoint, and that of the shards that have ended since.
    saved_size: u64,
    unsaved_size: u64,
}

impl Checkpoints {
    /// Goes on from `state`, whose shards have been checked.
    pub(crate) fn new(
        folder: &Location,
        options: &WriteOptions,
        mut state: Checkpoint,
        reader: Box<dyn ReaderState>,
    ) -> Result<Self> {
        let stem = format!("{}-{}", options.name, unique_name());
        let names: Vec<String> = state.shards.iter().map(|shard| shard.name.clone()).collect();
        let shards = kept::shard_folder(folder);
        if let Some(path) = shards.path() {
            fs::create_dir_all(path).map_err(|error| shards.error("create the folder", error))?;
            let wanted: std::collections::HashSet<_> = names.iter().collect();
            let mut unfinished = shards.list()?;
            unfinished.retain(|name| !wanted.contains(name));
            shards.remove(&unfinished)?;
        } else {
            // In a store, only its stem tells a later writer that a shard was left by this run.
            state.stems.push(stem.clone());
            kept::write(folder, CHECKPOINT, &state.to_bytes(), options.sync)?;
        }
        Ok(Self {
            folder: folder.clone(),
            sync: options.sync,
            promised: names.len(),
            records: state.records(),
            state,
            reader,
            stem,
            names,
            saved_size: 0,
            unsaved_size: 0,
        })
    }

    /// Gives `options` what the kept shards were written with or, if there are none, notes it.
    pub(crate) fn settle(&mut self, options: &mut WriteOptions) -> Result<()> {
        let state = &mut self.state;
        if state.shards.is_empty() {
            (state.total, state.metadata) = (options.expected_records, options.metadata.to_bytes());
            state.summary = (options.metadata.encoding == Encoding::Fields).then(Summary::new);
        } else {
            options.expected_records = state.total;
            options.metadata = Metadata::parse(&state.metadata)?;
        }
        Ok(())
    }

    pub(super) fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        let name = format!("{}-{number:05}{SHARD_SUFFIX}", self.stem);
        let file = kept::shard_folder(&self.folder).join(&name);
        file.create(self.sync).inspect(|_| self.names.push(name))
    }

    /// Takes the records of a chunk that has joined the open shard.
    pub(crate) fn observe<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        for record in records {
            self.records += 1;
            if let Some(summary) = &mut self.state.summary {
                summary.observe(fields::parse(record)?);
            }
        }
        self.reader.advance(self.records);
        Ok(())
    }

    /// Saves the progress up to the end of `shard`, which has just been closed.
    pub(crate) fn end_shard(&mut self, shard: &ShardInfo, sections: &[Section]) -> Result<()> {
        let name = self.names[self.state.shards.len()].clone();
        self.state.shards.push(ShardInfo { name, ..shard.clone() });
        self.unsaved_size += shard.bytes;
        // A run that resumes must have a record left to write.
        if self.state.total == Some(self.records)
            || self.unsaved_size.saturating_mul(MAX_OVERHEAD) < self.saved_size
        {
            return Ok(());
        }
        if self.state.dictionary.is_none()
            && let Some(found) = sections.iter().find(|s| s.header.kind == Kind::DICTIONARY)
        {
            self.state.dictionary = Some(section::decode(&found.header, &found.body)?.to_vec());
        }
        self.state.reader = self.reader.save();
        let bytes = self.state.to_bytes();
        (self.saved_size, self.unsaved_size) = (bytes.len() as u64, 0);
        self.promised = self.names.len();
        kept::write(&self.folder, CHECKPOINT, &bytes, self.sync)
    }

    /// Gives the run's shards their kept names, and the summary of the fields of them all.
    pub(super) fn complete(&mut self, written: &mut Manifest) {
        for (shard, name) in written.shards.iter_mut().zip(&self.names) {
            shard.name.clone_from(name);
        }
        written.fields = self.state.summary.take().and_then(Summary::finish);
    }

    /// Notes that `shards` are about to be published.
    fn write_receipt(&mut self, shards: &[ShardInfo]) -> Result<()> {
        self.reader.advance(u64::MAX);
        let reader = self.reader.save();
        let receipt = RunReceipt { base: self.state.base, shards: shards.to_vec(), reader };
        // A local dataset is given links to the shards, and a store's is given the shards.
        if self.folder.path().is_none() {
            self.promised = self.names.len();
        }
        let name = receipt_name(&self.state.request);
        kept::write(&self.folder, &name, &receipt.to_bytes(), self.sync)
    }

    /// Notes that the published `shards` hold the run's records, and gives up its own shards.
    pub(super) fn adopt(&mut self, shards: &[ShardInfo]) -> Result<()> {
        self.write_receipt(shards)?;
        match self.folder.remove(&[CHECKPOINT.into()]) {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.promised = 0,
        }
        Ok(())
    }
}

impl Drop for Checkpoints {
    /// Deletes the shards that no checkpoint names. What fails here is left to the next writer.
    fn drop(&mut self) {
        let shards = kept::shard_folder(&self.folder);
        let _ = shards.remove(&self.names[self.promised..]);
        let _ = shards.path().map(fs::remove_dir);
    }
}
