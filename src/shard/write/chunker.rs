//! Gathers records into chunks, encodes them on all cores and passes them on in order.

use std::sync::Arc;

use super::chunk_encode::{ChunkEncoding, PendingChunk};
use super::dictionary_training::{self, TRAINING_SIZE, Trained};
use super::options::WriteOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::chunk::Kind;
use crate::format::codec::{Compression, Compressor};
use crate::format::encoding::Encoding;
use crate::format::section::Section;
use crate::format::{MAX_CHUNK_RECORDS, MAX_RECORD_SIZE};
use crate::support::buffer::try_reserve;
use crate::support::pool::Pool;
use crate::support::process;

/// What a record counts toward the chunk size besides its bytes, so that empty ones fill it too.
pub(crate) const RECORD_OVERHEAD: usize = 8;

/// Takes encoded chunks, in order.
pub(crate) trait ChunkSink {
    /// Called once, before any chunk, with the sections that open and close every shard.
    fn begin(&mut self, sections: Vec<Section>) -> Result<()>;

    /// Takes the next chunk. It may return one that it has written, whose buffers are then reused.
    fn accept(&mut self, pending: PendingChunk) -> Result<Option<PendingChunk>>;
}

/// How large a shard will be, which decides whether a dictionary saves more than it costs.
#[derive(Clone, Copy)]
pub(crate) enum ExpectedShardSize {
    Bytes(u64),
    Records(u64),
}

pub(crate) struct Chunker<S> {
    pub sink: S,
    options: WriteOptions,
    shard_size: ExpectedShardSize,
    filling: PendingChunk,
    /// How many more bytes fit in `filling`.
    room: usize,
    /// `None` until `training_chunks` have decided whether there is a dictionary.
    encoding: Option<Arc<ChunkEncoding>>,
    training_chunks: Vec<PendingChunk>,
    training_size: usize,
    pool: Pool<PendingChunk>,
    spare: Option<PendingChunk>,
}

pub(crate) fn check_size(record: &[u8]) -> Result<()> {
    if record.len() <= MAX_RECORD_SIZE {
        return Ok(());
    }
    let message = format!("a record of {} bytes exceeds the limit of 1 GiB", record.len());
    Err(Error::new(ErrorKind::TooLarge, message).with_remedy("split it into several"))
}

impl<S: ChunkSink> Chunker<S> {
    pub(crate) fn new(options: &WriteOptions, shard_size: ExpectedShardSize, sink: S) -> Self {
        // Hashing alone is quickest where the bytes were just copied, while they are in cache.
        let compresses = options.compression != Compression::None;
        Self {
            sink,
            options: options.clone(),
            shard_size,
            filling: PendingChunk::default(),
            room: options.chunk_size,
            encoding: None,
            training_chunks: Vec::new(),
            training_size: 0,
            pool: Pool::new(if compresses { process::threads(options.threads) } else { 1 }),
            spare: None,
        }
    }

    /// Fails in a forked child, which has none of the pool's threads, and after a cancel.
    #[inline]
    pub(crate) fn check_usable(&self) -> Result<()> {
        self.pool.owner().may_write().and_then(|()| self.options.cancel.check())
    }

    /// Whether a record of `size` bytes joins the chunk that is being filled.
    #[inline]
    pub(crate) fn has_room(&self, size: usize) -> bool {
        size.saturating_add(RECORD_OVERHEAD) <= self.room
            && self.filling.ends.len() < MAX_CHUNK_RECORDS
    }

    /// Adds a record that has passed [`check_size`].
    #[inline]
    pub(crate) fn write(&mut self, record: &[u8]) -> Result<()> {
        let size = record.len() + RECORD_OVERHEAD;
        if !self.has_room(record.len()) {
            self.end_chunk()?;
        }
        let pending = &mut self.filling;
        try_reserve(&mut pending.records, record.len())?;
        pending.records.extend_from_slice(record);
        pending.ends.push(pending.records.len() as u32);
        self.room = self.room.saturating_sub(size);
        Ok(())
    }

    pub(crate) fn end_shard(&mut self) -> Result<()> {
        self.filling.ends_shard = true;
        self.end_chunk()
    }

    /// Hands every record so far to the sink. `is_last` says that no more will come.
    pub(crate) fn drain(&mut self, is_last: bool) -> Result<()> {
        self.end_chunk()?;
        if self.encoding.is_none() {
            self.begin(is_last)?;
        }
        while self.send_oldest()? {}
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn end_chunk(&mut self) -> Result<()> {
        if self.filling.ends.is_empty() && !self.filling.ends_shard {
            return Ok(());
        }
        let pending = std::mem::take(&mut self.filling);
        self.room = self.options.chunk_size;
        if let Some(encoding) = self.encoding.clone() {
            self.submit(pending, encoding)?;
        } else {
            self.training_size += pending.records.len() + RECORD_OVERHEAD * pending.ends.len();
            self.training_chunks.push(pending);
            if self.dictionary_level().is_none() || self.training_size >= TRAINING_SIZE {
                self.begin(false)?;
            }
        }
        self.filling = self.spare.take().unwrap_or_default();
        self.filling.clear();
        Ok(())
    }

    fn dictionary_level(&self) -> Option<i32> {
        match self.options.compression {
            Compression::Zstd(level) if !self.options.solid => Some(level),
            _ => None,
        }
    }

    fn may_pack(&self) -> bool {
        self.options.metadata.encoding == Encoding::Fields
            && self.options.compression != Compression::None
    }

    /// Whether all of `chunks` will be packed, so that they need no dictionary.
    fn all_pack(&self, chunks: &[PendingChunk]) -> bool {
        self.may_pack() && {
            let mut compressor = Compressor::new(self.options.compression, None);
            // The last chunk of a shard may have too few records to be packed.
            let largest = chunks.iter().map(|chunk| chunk.records.len()).max().unwrap_or(0);
            let mut large = chunks.iter().filter(|chunk| chunk.records.len() > largest / 8);
            large.all(|chunk| chunk.packs_best(&mut compressor))
        }
    }

    fn begin(&mut self, seen_all: bool) -> Result<()> {
        let training_chunks = std::mem::take(&mut self.training_chunks);
        let level = self.dictionary_level().filter(|_| !self.all_pack(&training_chunks));
        let trained = level.and_then(|level| {
            let mut size = 0;
            let records =
                training_chunks.iter().flat_map(PendingChunk::each_record).take_while(|record| {
                    size += record.len() + RECORD_OVERHEAD;
                    size <= TRAINING_SIZE
                });
            let records: Vec<&[u8]> = records.collect();
            let sampled: u64 = records.iter().map(|record| record.len() as u64).sum();
            let shard_bytes = match self.shard_size {
                ExpectedShardSize::Records(count) => {
                    count.saturating_mul(sampled / (records.len() as u64).max(1))
                }
                ExpectedShardSize::Bytes(bytes) if seen_all => bytes.min(sampled),
                ExpectedShardSize::Bytes(bytes) => bytes,
            };
            dictionary_training::train(&records, level, shard_bytes)
        });
        let encoding = self.begin_with(trained)?;
        training_chunks
            .into_iter()
            .try_for_each(|pending| self.submit(pending, Arc::clone(&encoding)))
    }

    /// Takes the dictionary of earlier shards, or their lack of one, instead of training.
    pub(crate) fn resume(&mut self, dictionary: Option<&[u8]>) -> Result<()> {
        let load = |(bytes, level)| {
            Trained::new(bytes, level).ok_or_else(|| Error::corrupt("the dictionary is unusable"))
        };
        self.begin_with(dictionary.zip(self.dictionary_level()).map(load).transpose()?).map(drop)
    }

    fn begin_with(&mut self, trained: Option<Trained>) -> Result<Arc<ChunkEncoding>> {
        let metadata = self.options.metadata.to_bytes();
        let mut sections = vec![Section::new(Kind::METADATA, &metadata, Compression::None)];
        let dictionary = trained.map(|trained| {
            sections.push(trained.section);
            trained.dictionary
        });
        self.sink.begin(sections)?;
        let WriteOptions { compression, solid, .. } = self.options;
        let encoding = ChunkEncoding { compression, solid, may_pack: self.may_pack(), dictionary };
        Ok(self.encoding.insert(Arc::new(encoding)).clone())
    }

    fn submit(&mut self, mut pending: PendingChunk, encoding: Arc<ChunkEncoding>) -> Result<()> {
        pending.encoding = Some(encoding);
        let memory = 2 * pending.records.len();
        self.pool.push(pending, memory);
        while self.pool.is_full() {
            self.send_oldest()?;
        }
        Ok(())
    }

    fn send_oldest(&mut self) -> Result<bool> {
        let Some(pending) = self.pool.pop() else { return Ok(false) };
        pending.failure.map_or(Ok(()), Err)?;
        let usual = 4 * self.options.chunk_size;
        self.spare =
            self.sink.accept(pending)?.filter(|pending| pending.records.capacity() <= usual);
        Ok(true)
    }
}
