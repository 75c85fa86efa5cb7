//! Writes one shard to any sink.

use std::io::Write;
use std::sync::Arc;

use super::chunk_encode::PendingChunk;
use super::chunker::{ChunkSink, Chunker, ExpectedShardSize, check_size};
use super::options::WriteOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_CHUNKS;
use crate::format::chunk::{self, Chain, Kind};
use crate::format::codec::Compression;
use crate::format::envelope::{self, Footer};
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::format::section::{self, Section};
use crate::storage::SyncWrite;

/// Writes one shard to any [`Write`], without seeking.
///
/// Only [`finish`](Self::finish) seals the shard; one that is dropped reads as unfinished. Once
/// the sink has failed, every later call returns that error.
///
/// ```
/// use recshard::{ShardWriter, StreamReader};
///
/// let mut shard = Vec::new();
/// let mut writer = ShardWriter::new(&mut shard);
/// writer.write(b"any\0bytes")?;
/// writer.finish()?;
///
/// let mut reader = StreamReader::new("example", &shard[..])?;
/// assert_eq!(reader.next_record()?, Some(&b"any\0bytes"[..]));
/// assert_eq!(reader.next_record()?, None);
/// # Ok::<(), recshard::Error>(())
/// ```
pub struct ShardWriter<W: Write> {
    chunker: Chunker<FileWriter<W>>,
    failure: Option<Error>,
}

impl WriteOptions {
    /// Starts one shard in `sink`.
    pub fn create_shard<W: Write>(&self, sink: W) -> Result<ShardWriter<W>> {
        self.check().map(|()| ShardWriter::with(self, sink))
    }
}

impl<W: Write> ShardWriter<W> {
    /// Starts a shard with the default [`WriteOptions`].
    pub fn new(sink: W) -> Self {
        Self::with(&WriteOptions::new(), sink)
    }

    fn with(options: &WriteOptions, sink: W) -> Self {
        let chunker =
            Chunker::new(options, ExpectedShardSize::Bytes(u64::MAX), FileWriter::new(sink));
        Self { chunker, failure: None }
    }

    /// Adds a record. One over [`MAX_RECORD_SIZE`](crate::MAX_RECORD_SIZE) is refused, and the
    /// writer stays usable.
    #[inline]
    pub fn write(&mut self, record: impl AsRef<[u8]>) -> Result<()> {
        check_size(record.as_ref())?;
        self.unless_failed(|chunker| chunker.write(record.as_ref()))
    }

    /// Ends the chunk and flushes the sink. In a file, the records so far then survive a killed
    /// process, for repair to find, but not a power cut.
    pub fn flush(&mut self) -> Result<()> {
        self.unless_failed(|chunker| chunker.drain(false).and_then(|()| chunker.sink.flush()))
    }

    /// Writes the index and the footer, and flushes the sink. To survive a power cut, a file
    /// must be synced after this.
    pub fn finish(mut self) -> Result<ShardInfo> {
        self.unless_failed(|chunker| chunker.drain(true).and_then(|()| chunker.sink.finish()))
    }

    #[inline]
    fn unless_failed<T>(
        &mut self,
        step: impl FnOnce(&mut Chunker<FileWriter<W>>) -> Result<T>,
    ) -> Result<T> {
        self.chunker.check_usable()?;
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(&mut self.chunker).inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl<W: SyncWrite> ShardWriter<W> {
    /// Like [`flush`](Self::flush), and the records so far survive a power cut too.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.unless_failed(|chunker| {
            chunker.sink.out.sync().map_err(|error| Error::io("sync", error))
        })
    }
}

impl<W: Write> ChunkSink for FileWriter<W> {
    fn begin(&mut self, sections: Vec<Section>) -> Result<()> {
        FileWriter::begin(self, sections.into());
        Ok(())
    }

    fn accept(&mut self, mut pending: PendingChunk) -> Result<Option<PendingChunk>> {
        self.push(&mut pending).map(|()| Some(pending))
    }
}

/// Lays encoded chunks out as a shard file, front to back.
pub(crate) struct FileWriter<W> {
    pub out: W,
    sections: Arc<[Section]>,
    /// The opening sections. They wait for the first chunk, whose version the file's header states.
    opening: Option<Vec<u8>>,
    chain: Chain,
    index: Vec<u8>,
    info: ShardInfo,
}

impl<W: Write> FileWriter<W> {
    pub(crate) fn new(out: W) -> Self {
        Self {
            out,
            sections: Arc::new([]),
            opening: None,
            chain: Chain::new(),
            index: Vec::new(),
            info: ShardInfo::default(),
        }
    }

    pub(crate) fn begin(&mut self, sections: Arc<[Section]>) {
        self.sections = sections;
        let mut bytes = Vec::new();
        self.push_sections(&mut bytes);
        self.opening = Some(bytes);
    }

    fn write_opening(&mut self) -> Result<()> {
        let Some(sections) = self.opening.take() else { return Ok(()) };
        self.write(&[&envelope::header(self.chain.version)[..], &sections].concat())
    }

    /// Whether `pending` can join the shard without the finished file exceeding `limit` bytes.
    /// The first chunk always can.
    pub(crate) fn has_room(&self, pending: &PendingChunk, limit: u64) -> bool {
        let entries = self.index.len() / section::INDEX_ENTRY_LEN + 1 + self.sections.len();
        let sections: u64 = self.sections.iter().map(|section| section.header.len()).sum();
        let ending = chunk::HEADER_LEN + entries * section::INDEX_ENTRY_LEN + envelope::FOOTER_LEN;
        let size = self.chain.offset + pending.header.len() + sections + ending as u64;
        self.chain.records == 0 || (entries <= MAX_CHUNKS && size <= limit)
    }

    pub(crate) fn push(&mut self, pending: &mut PendingChunk) -> Result<()> {
        if !self.has_room(pending, u64::MAX) {
            let message = format!("a shard holds at most {MAX_CHUNKS} chunks");
            let error = Error::new(ErrorKind::TooLarge, message);
            return Err(error.with_remedy("use larger chunks or more shards, and flush less often"));
        }
        self.chain.append(&mut pending.header);
        section::push_index_entry(&mut self.index, &pending.header);
        self.info.record_bytes += u64::from(pending.header.decoded);
        self.info.digest = self.info.digest + Digest(pending.header.digest);
        self.write_opening()?;
        pending.stored_bytes().into_iter().try_for_each(|part| self.write(part))
    }

    pub(crate) fn finish(&mut self) -> Result<ShardInfo> {
        let mut bytes = Vec::new();
        self.push_sections(&mut bytes);
        let Section { mut header, body } =
            Section::new(Kind::INDEX, &self.index, Compression::None);
        self.chain.append(&mut header);
        bytes.extend(header.to_bytes());
        bytes.extend(body);
        bytes.extend(Footer::after(&header, self.chain.version).to_bytes());
        self.write_opening()?;
        self.write(&bytes)?;
        self.flush()?;
        Ok(ShardInfo {
            records: self.chain.records,
            bytes: self.chain.offset + envelope::FOOTER_LEN as u64,
            identity: Digest(header.digest),
            stamp: self.chain.stamp,
            ..self.info.clone()
        })
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.write_opening()?;
        self.out.flush().map_err(|error| Error::io("write", error))
    }

    fn push_sections(&mut self, bytes: &mut Vec<u8>) {
        for section in self.sections.iter() {
            let mut header = section.header;
            self.chain.append(&mut header);
            section::push_index_entry(&mut self.index, &header);
            bytes.extend(header.to_bytes());
            bytes.extend(&section.body);
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(|error| Error::io("write", error))
    }
}
