//! Reads the records of one shard, and checks each before it is returned.
//!
//! There are four read paths here. A get reads one record alone, and must allocate nothing. `gather`
//! overlaps the cache misses or requests of many scattered records. `whole_chunk` serves scans and
//! solid chunks, and reads again whatever failed on the other two, so it alone reports damage.
//! `stream` reads a pipe, which cannot seek.
//!
//! `layout` hands each of those the code for a chunk's layout, which is in the files named after it.
//!
//! Two more paths bypass the making of records. `packed_cells` unpacks only the wanted fields of a
//! packed chunk, and gives nothing at any doubt. `dataset/read/mapped_copy.rs` copies and checks a
//! raw record in one pass, which halves the time.

pub(crate) mod batch;
pub(crate) mod chunk_decode;
mod direct;
mod direct_runs;
pub(crate) mod fetch;
pub(crate) mod gather;
mod layout;
pub(crate) mod open;
mod packed;
pub(crate) mod packed_cells;
mod packed_head;
mod pick;
mod solid;
pub(crate) mod stream;
pub(crate) mod whole_chunk;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use direct::prefetch_start;
use once_cell::race::OnceBox;
pub(crate) use open::Opening;
use packed_head::KeptHead;
pub(crate) use pick::Pick;
pub(crate) use whole_chunk::CheckLevel;

use crate::error::{Error, ErrorKind, Gap, Result};
use crate::format::chunk::{ChunkHeader, HEADER_LEN};
use crate::format::codec::{Codec, Dictionary};
use crate::format::manifest::ShardInfo;
use crate::format::section::Metadata;
use crate::parity::healer::ShardHealer;
use crate::storage::location::OpenFile;
use crate::support::buffer::Buffer;
use crate::support::range_index::RangeIndex;
use crate::support::stored_bytes::StoredBytes;

/// About how much of a remote shard one request asks for, where there is a choice.
pub(crate) const REMOTE_READ_SIZE: u64 = 4 << 20;

/// An open shard: its file, and where each record is.
pub(crate) struct Shard {
    pub file: OpenFile,
    /// The chunks cover the shard's record numbers with no holes.
    pub chunks: Vec<Chunk>,
    pub ranges: RangeIndex,
    pub dictionary: Option<Arc<Dictionary>>,
    /// The number, in the dataset, of the first record.
    pub base: u64,
    pub info: ShardInfo,
    /// `None` if both copies are lost.
    pub metadata: Option<Metadata>,
    /// Damage found while opening, which need not have cost any record.
    pub faults: Vec<Error>,
    /// Set if records may have followed those that are known.
    pub open_end: Option<Gap>,
    /// Where to turn when a chunk is damaged.
    pub healer: Option<ShardHealer>,
}

/// A run of records: a data chunk, or the place of chunks that are lost.
pub(crate) struct Chunk {
    pub header: ChunkHeader,
    /// Where the header is. Inserted or deleted bytes make this differ from what it states.
    pub position: u64,
    /// How many bytes were inserted or deleted between this chunk's header and the next one's.
    pub slip: i64,
    lost: Option<Box<Gap>>,
    /// The head of a packed chunk, once a row has been read alone.
    head: OnceBox<KeptHead>,
}

impl Chunk {
    pub(crate) fn new(header: ChunkHeader, position: u64) -> Self {
        Self { header, position, slip: 0, lost: None, head: OnceBox::new() }
    }

    pub(crate) fn lost_to(gap: Gap) -> Self {
        let place = Self::new(ChunkHeader::default(), gap.bytes.start);
        Self { lost: Some(gap.into()), ..place }
    }

    /// About how much memory it takes to read.
    pub(crate) fn weight(&self) -> u64 {
        self.header.len().max(self.header.decoded.into())
    }

    pub(crate) fn lost(&self) -> Option<&Gap> {
        self.lost.as_deref()
    }

    #[inline]
    pub(crate) fn body_position(&self) -> u64 {
        self.position + HEADER_LEN as u64
    }

    #[inline]
    fn in_file(&self, in_body: Range<usize>) -> Range<u64> {
        self.body_position() + in_body.start as u64..self.body_position() + in_body.end as u64
    }

    pub(crate) fn extent(&self) -> Range<u64> {
        self.position..self.position + self.header.len()
    }
}

impl Shard {
    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        self.file.usable_map().is_some()
    }

    /// Whether its file is mapped and will not change, so that raw records need no copy.
    #[inline]
    pub(crate) fn lends_records(&self) -> bool {
        self.file.map.as_ref().is_some_and(|map| map.bytes().as_slice().is_some())
    }

    /// Whether another chunk should be read together with those that have this `weight`.
    pub(crate) fn takes_more(&self, weight: u64) -> bool {
        weight == 0 || (self.file.remote && weight < REMOTE_READ_SIZE)
    }

    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        self.file.remote
    }

    #[inline]
    fn coding(&self, chunk: &Chunk) -> (Codec, Option<&Dictionary>) {
        (chunk.header.codec, self.dictionary.as_deref())
    }

    /// The body of `chunk`, or as much as the file has of it, if the file is mapped.
    #[inline]
    fn mapped_body(&self, chunk: &Chunk) -> Option<StoredBytes<'_>> {
        let rest = self.file.usable_map()?.bytes().skip(chunk.body_position() as usize);
        Some(rest.part(0..chunk.header.stored as usize))
    }

    /// Appends as much of `range` as the file has. The caller must have called
    /// [`keep_installed`](crate::storage::sigbus::keep_installed).
    #[inline]
    fn read_range(&self, range: Range<u64>, out: &mut Buffer) -> Result<()> {
        match self.file.usable_map() {
            Some(map) => {
                Ok(map.bytes().part(range.start as usize..range.end as usize).append_to(out)?)
            }
            None => self.file.fetch_into(range, out),
        }
    }

    /// Like [`read_range`](Self::read_range), for a part of the body of `chunk`.
    #[inline]
    fn read_part(&self, chunk: &Chunk, part: Range<usize>, out: &mut Buffer) -> Result<()> {
        self.read_range(chunk.in_file(part), out)
    }

    /// Whether `error` says that the shard's local file was cut or written over while open. Parity
    /// may make up for that.
    pub(crate) fn is_local_change(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Changed && !self.is_remote()
    }
}
