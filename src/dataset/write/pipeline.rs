//! The steps from records to sealed shards, in order: the chunker, the I/O thread and the rotation
//! of shards.
//!
//! A pool hashes and compresses the chunks and returns them in order, so the bytes do not depend on
//! the threads. One more thread gives each chunk its place in a shard, and writes it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use super::sealed::Sealed;
use crate::dataset::publish::destination::Destination;
use crate::error::{Error, Result};
use crate::format::fields::Field;
use crate::format::manifest::{MAX_SHARDS, Manifest, ShardInfo};
use crate::format::section::Section;
use crate::shard::write::chunk_encode::PendingChunk;
use crate::shard::write::chunker::{ChunkSink, Chunker, ExpectedShardSize};
use crate::shard::write::options::{Sharding, WriteOptions};
use crate::shard::write::shard_writer::FileWriter;
use crate::storage::sink::ShardSink;
use crate::support::cancel::Cancel;
use crate::support::process;

pub(super) struct WritePipeline {
    chunker: Chunker<IoThread>,
    shard_size: ExpectedShardSize,
    /// The sizes of the shards still to come, if those are fixed, last first.
    counts: Vec<u64>,
    /// How many more records the open shard takes.
    room: u64,
}

impl WritePipeline {
    pub(super) fn new(
        mut destination: Box<dyn Destination>,
        options: &WriteOptions,
        total: Option<u64>,
    ) -> Result<Box<Self>> {
        let mut options = options.clone();
        let (shard_size, mut counts) = match (options.sharding, total) {
            (Sharding::Count(shards @ 2..), Some(total)) => {
                let (each, extra) = (total / shards as u64, total % shards as u64);
                let counts = (0..shards as u64).rev().map(|shard| each + u64::from(shard < extra));
                (ExpectedShardSize::Records(each), counts.collect())
            }
            (Sharding::Count(_), _) => (ExpectedShardSize::Bytes(u64::MAX), Vec::new()),
            (Sharding::OnRequest(records), _) => (ExpectedShardSize::Records(records), Vec::new()),
            (Sharding::Size(bytes), _) => {
                // Shards end between chunks, so small ones need small chunks.
                options.chunk_size = (options.chunk_size as u64).min((bytes / 8).max(1)) as usize;
                (ExpectedShardSize::Bytes(bytes), Vec::new())
            }
        };
        // A writer that resumes starts after the shards that an earlier one kept.
        let (kept, dictionary) = destination
            .checkpoints()
            .map(|found| (found.state.shards.clone(), found.state.dictionary.clone()))
            .unwrap_or_default();
        counts.truncate(counts.len().saturating_sub(kept.len()));
        let is_resumed = !kept.is_empty();
        let rotation = ShardRotation::new(destination, &options, kept);
        let io_thread = IoThread::new(rotation, process::threads(options.threads));
        let mut chunker = Chunker::new(&options, shard_size, io_thread);
        if is_resumed {
            chunker.resume(dictionary.as_deref())?;
        }
        let room = counts.pop().unwrap_or(u64::MAX);
        Ok(Box::new(Self { chunker, shard_size, counts, room }))
    }

    #[inline]
    pub(super) fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.room == 0 {
            self.chunker.end_shard()?;
            self.room = self.counts.pop().unwrap_or(u64::MAX);
        }
        self.room -= 1;
        self.chunker.write(record)
    }

    #[inline]
    pub(super) fn has_room(&self, size: usize) -> bool {
        self.room > 0 && self.chunker.has_room(size)
    }

    pub(super) fn flush(&mut self, sync: bool) -> Result<()> {
        self.chunker.drain(false)?;
        self.chunker.sink.rotation()?.flush(sync)
    }

    pub(super) fn end_shard(&mut self) -> Result<()> {
        self.chunker.end_shard()
    }

    /// Between two shards, switches to the codec and the layout of `options`, with a new
    /// dictionary.
    pub(super) fn restart(&mut self, options: &WriteOptions) -> Result<()> {
        self.chunker.drain(true)?;
        let io_thread =
            IoThread::new(self.chunker.sink.take_rotation()?, process::threads(options.threads));
        self.chunker = Chunker::new(options, self.shard_size, io_thread);
        Ok(())
    }

    pub(super) fn finish(mut self: Box<Self>, fields: Option<Vec<Field>>) -> Result<Sealed> {
        // Fewer records than shards leave some empty.
        if !self.counts.is_empty() {
            (0..=self.counts.len()).try_for_each(|_| self.chunker.end_shard())?;
        }
        self.chunker.drain(true)?;
        self.chunker.sink.take_rotation()?.finish(fields)
    }
}

/// How many chunks, and how many bytes of them, may wait for the disk.
const MAX_WAITING: usize = 4;
const MAX_WAITING_BYTES: usize = 16 << 20;

/// Runs a [`ShardRotation`] on a background thread from the second chunk on, so that the caller
/// never waits for a system call. For a flush or the finish, the thread is joined and the caller
/// does the work.
struct IoThread {
    rotation: Option<ShardRotation>,
    background: Option<Background>,
    /// How many chunks are still to be written in the caller's thread.
    inline: usize,
}

struct Background {
    to_write: SyncSender<PendingChunk>,
    written: Receiver<PendingChunk>,
    waiting: usize,
    waiting_bytes: usize,
    thread: JoinHandle<Result<ShardRotation>>,
}

impl IoThread {
    fn new(rotation: ShardRotation, threads: usize) -> Self {
        let inline = if threads > 1 { 1 } else { usize::MAX };
        Self { rotation: Some(rotation), background: None, inline }
    }

    /// Waits until everything accepted has been written.
    fn rotation(&mut self) -> Result<&mut ShardRotation> {
        if let Some(Background { to_write, written, thread, .. }) = self.background.take() {
            drop(to_write);
            let joined = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            drop(written);
            self.rotation = Some(joined?);
        }
        self.rotation.as_mut().ok_or_else(|| Error::argument("the writer has failed"))
    }

    fn take_rotation(&mut self) -> Result<ShardRotation> {
        self.rotation()?;
        Ok(self.rotation.take().expect("`rotation` has just returned it"))
    }

    fn start(&mut self) -> Result<&mut Background> {
        let mut rotation = self.take_rotation()?;
        let (to_write, incoming) = mpsc::sync_channel::<PendingChunk>(MAX_WAITING);
        let (outgoing, written) = mpsc::channel();
        let write = move || {
            for mut pending in incoming {
                rotation.push(&mut pending)?;
                let _ = outgoing.send(pending);
            }
            Ok(rotation)
        };
        let thread = thread::Builder::new().name("recshard-write".into()).spawn(write);
        let thread = thread.map_err(|error| Error::io("start a thread", error))?;
        let background = Background { to_write, written, waiting: 0, waiting_bytes: 0, thread };
        Ok(self.background.insert(background))
    }
}

impl Background {
    /// Queues a chunk, and returns a written one for reuse if there is any. The outer `None` means
    /// that the thread has stopped at an error.
    fn exchange(&mut self, pending: PendingChunk) -> Option<Option<PendingChunk>> {
        self.waiting += 1;
        self.waiting_bytes += pending.records.len();
        self.to_write.send(pending).ok()?;
        let mut spare = None;
        while self.waiting >= MAX_WAITING || self.waiting_bytes >= MAX_WAITING_BYTES {
            let written = self.written.recv().ok()?;
            spare = Some(self.count_written(written));
        }
        Some(spare.or_else(|| self.written.try_recv().ok().map(|chunk| self.count_written(chunk))))
    }

    fn count_written(&mut self, chunk: PendingChunk) -> PendingChunk {
        self.waiting -= 1;
        self.waiting_bytes -= chunk.records.len();
        chunk
    }
}

impl ChunkSink for IoThread {
    fn begin(&mut self, sections: Vec<Section>) -> Result<()> {
        self.rotation().map(|rotation| rotation.sections = sections.into())
    }

    fn accept(&mut self, mut pending: PendingChunk) -> Result<Option<PendingChunk>> {
        let background = match &mut self.background {
            Some(background) => background,
            None if self.inline == 0 => self.start()?,
            None => {
                self.inline -= 1;
                return self.rotation()?.push(&mut pending).map(|()| Some(pending));
            }
        };
        background.exchange(pending).map_or_else(|| self.rotation().map(|_| None), Ok)
    }
}

impl Drop for IoThread {
    /// Waits for the thread, so that an abandoned write is gone when the writer is.
    fn drop(&mut self) {
        if let Some(Background { to_write, thread, .. }) = self.background.take() {
            drop(to_write);
            let _ = thread.join();
        }
    }
}

type OpenShard = FileWriter<Box<dyn ShardSink>>;

/// Writes encoded chunks to the open shard, and starts the next shard when that one is full.
struct ShardRotation {
    /// This field comes before `destination`, so that the file is closed before it is removed.
    open: Option<OpenShard>,
    destination: Box<dyn Destination>,
    sections: Arc<[Section]>,
    /// A shard's largest size. Without one, the chunks say where shards end.
    size_limit: Option<u64>,
    written: Manifest,
    cancel: Cancel,
}

impl ShardRotation {
    /// `shards` are those that are finished already.
    fn new(
        destination: Box<dyn Destination>,
        options: &WriteOptions,
        shards: Vec<ShardInfo>,
    ) -> Self {
        let size_limit = match options.sharding {
            Sharding::Size(bytes) => Some(bytes),
            Sharding::Count(_) | Sharding::OnRequest(_) => None,
        };
        let written = Manifest { encoding: options.metadata.encoding, fields: None, shards };
        Self {
            open: None,
            destination,
            sections: Arc::new([]),
            size_limit,
            written,
            cancel: options.cancel.clone(),
        }
    }

    fn push(&mut self, pending: &mut PendingChunk) -> Result<()> {
        self.cancel.check()?;
        if let (Some(shard), Some(limit)) = (&self.open, self.size_limit)
            && !shard.has_room(pending, limit)
        {
            self.rotate()?;
        }
        if !pending.ends.is_empty() {
            self.with_shard(|shard| shard.push(pending))?;
            if let Some(checkpoints) = self.destination.checkpoints() {
                checkpoints.observe(pending.each_record())?;
            }
        }
        if pending.ends_shard { self.rotate() } else { Ok(()) }
    }

    /// Closes the open shard, before the end of the records.
    fn rotate(&mut self) -> Result<()> {
        self.close_shard()?;
        match (self.destination.checkpoints(), self.written.shards.last()) {
            (Some(checkpoints), Some(shard)) => checkpoints.end_shard(shard, &self.sections),
            _ => Ok(()),
        }
    }

    fn flush(&mut self, sync: bool) -> Result<()> {
        if self.open.is_some() {
            self.with_shard(|shard| {
                shard.flush().and_then(|()| if sync { shard.out.sync() } else { Ok(()) })
            })?;
        }
        if sync { self.destination.sync() } else { Ok(()) }
    }

    /// A dataset of no records still gets a shard, which holds its metadata.
    fn finish(mut self, fields: Option<Vec<Field>>) -> Result<Sealed> {
        if self.open.is_some() || self.written.shards.is_empty() {
            self.close_shard()?;
        }
        Sealed::new(self.destination, Manifest { fields, ..self.written }, self.cancel)
    }

    fn close_shard(&mut self) -> Result<()> {
        let info = self
            .with_shard(|shard| shard.finish().and_then(|info| shard.out.close().map(|()| info)))?;
        self.open = None;
        self.written.shards.push(info);
        Ok(())
    }

    /// Runs `step` on the open shard, starting one if need be.
    fn with_shard<T>(&mut self, step: impl FnOnce(&mut OpenShard) -> Result<T>) -> Result<T> {
        let shard = match &mut self.open {
            Some(shard) => shard,
            none => {
                if self.written.shards.len() == MAX_SHARDS {
                    return Err(Error::argument(format!(
                        "more than {MAX_SHARDS} shards; make them larger"
                    )));
                }
                let file = self.destination.create_shard(self.written.shards.len())?;
                let shard = none.insert(FileWriter::new(file));
                shard.begin(Arc::clone(&self.sections));
                shard
            }
        };
        step(shard).map_err(|error| error.in_file(shard.out.name()))
    }
}
